//! What operators build on to move elements. Most of it only makes new views.

use etalon_core::Dtype;
use etalon_ops::join;
use etalon_ops::recipe::Strided;

use super::builder::{Builder, is_moderate};
use super::{Result, ensure};
use crate::program::{Value, number_text};
use crate::{Element, shape_text, view};

/// The operands of `concat`.
const JOINED: [&str; 9] = ["x", "y1", "y2", "y3", "y4", "y5", "y6", "y7", "y8"];

/// The shape that others broadcast to.
pub(super) fn common_shape(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let mut common = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (all, &own) in common.iter_mut().rev().zip(shape.iter().rev()) {
            ensure(own == 1 || *all == 1 || *all == own, || {
                let all = join(shapes.iter().map(|shape| shape_text(shape)), " and ");
                format!("the shapes {all} do not broadcast")
            })?;
            *all = if own == 1 { *all } else { own };
        }
    }
    Ok(common)
}

/// With another size along one axis.
pub(super) fn resized(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

pub(super) fn same_element(values: &[&Value]) -> Result<()> {
    ensure(values.iter().all(|value| value.element == values[0].element), || {
        format!(
            "its inputs are of {}, but must be of one type",
            join(values.iter().map(|value| value.element), " and ")
        )
    })
}

impl Value {
    pub(super) fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    pub(super) fn rank(&self) -> usize {
        self.view.shape.len()
    }

    /// Of the same type, with other elements.
    pub(super) fn like(&self, view: Strided) -> Value {
        Value { element: self.element, view }
    }

    pub(super) fn permuted(&self, order: &[usize]) -> Value {
        self.like(self.view.permuted(order))
    }

    /// With its last two axes swapped.
    pub(super) fn transposed(&self) -> Value {
        let rank = self.rank();
        self.permuted(&Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2])))
    }

    pub(super) fn with_axes(&self, places: &[usize]) -> Value {
        self.like(self.view.with_axes(places))
    }

    pub(super) fn part(&self, axis: usize, start: usize, len: usize) -> Value {
        self.like(self.view.part(axis, start, 1, len))
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Value> {
        ensure(common_shape(&[self.shape(), shape])? == shape, || {
            format!("{} does not broadcast to {}", shape_text(self.shape()), shape_text(shape))
        })?;
        Ok(self.like(self.view.with_axes(&vec![0; shape.len() - self.rank()]).stretched(shape)))
    }
}

impl Builder {
    pub(super) fn reshape(&mut self, x: &Value, shape: &[usize]) -> Result<Value> {
        let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        ensure(count == x.view.count(), || {
            format!("{} cannot be reshaped to {}", shape_text(x.shape()), shape_text(shape))
        })?;
        self.fits(shape, x.view.dtype)?;
        match view::reshaped(&x.view, shape) {
            Ok(view) => Ok(x.like(view)),
            Err(order) => {
                let copy = self.copy(&x.view.permuted(&order))?.permuted(&view::inverse(&order));
                Ok(x.like(view::reshaped(&copy, shape).expect("an order that needs no other copy")))
            }
        }
    }

    /// As a matrix whose rows are made of the axes from this one on.
    pub(super) fn flatten(&mut self, x: &Value, axis: usize) -> Result<Value> {
        let (outer, inner) = x.shape().split_at(axis);
        self.reshape(x, &[outer.iter().product(), inner.iter().product()])
    }

    pub(super) fn row_major(&mut self, x: &Value) -> Result<Value> {
        Ok(if view::is_row_major(&x.view) { x.clone() } else { x.like(self.copy(&x.view)?) })
    }

    /// `len` elements of an axis, `step` apart from `start` on.
    pub(super) fn slice(
        &mut self,
        x: &Value,
        axis: usize,
        [start, len]: [usize; 2],
        step: isize,
    ) -> Result<Value> {
        if step > 0 || len < 2 || x.view.count() == 0 {
            return Ok(x.like(x.view.part(axis, start, step, len)));
        }
        let along = |own: isize, others: isize| {
            join((0..x.rank()).map(|at| if at == axis { own } else { others }), "x")
        };
        let (shape, to) = (join(x.shape(), "x"), join(resized(x.shape(), axis, len), "x"));
        let params = format!(
            "shape={shape}/start={}/step={}/to={to}",
            along(start as isize, 0),
            along(step, 1)
        );
        let real = self.real(x)?;
        Ok(x.like(self.emit_one("slice", &params, &[("x", &real)])?))
    }

    pub(super) fn concat(&mut self, all: &[Value], axis: usize) -> Result<Value> {
        same_element(&Vec::from_iter(all))?;
        let others = resized(all[0].shape(), axis, 0);
        let fits =
            |one: &Value| one.rank() == others.len() && resized(one.shape(), axis, 0) == others;
        ensure(all.iter().all(fits), || {
            let shapes = join(all.iter().map(|one| shape_text(one.shape())), ", ");
            format!("{shapes} cannot be joined along axis {axis}")
        })?;
        let mut left: Vec<Value> =
            all.iter().filter(|one| one.shape()[axis] > 0).cloned().collect();
        // A step joins only so many, so more make a tree. Its first level takes only what the others have no room for.
        while left.len() > 1 {
            let room = JOINED.len().pow((left.len() - 1).ilog(JOINED.len()));
            let excess = left.len() - room;
            let rest = left.split_off(excess + excess.div_ceil(JOINED.len() - 1));
            let joined = left.chunks(JOINED.len()).map(|some| self.join(some, axis));
            left = joined.chain(rest.into_iter().map(Ok)).collect::<Result<_>>()?;
        }
        Ok(left.pop().unwrap_or_else(|| all[0].clone()))
    }

    /// One step of `concat`.
    fn join(&mut self, all: &[Value], axis: usize) -> Result<Value> {
        let lead = all.iter().max_by_key(|one| one.view.distinct().count());
        let order = view::memory_order(&lead.expect("several").view);
        let views = all.iter().map(|one| Ok(self.real(one)?.permuted(&order)));
        let (views, back) = (views.collect::<Result<Vec<_>>>()?, view::inverse(&order));
        let lengths = join(all[1..].iter().map(|one| one.shape()[axis]), "x");
        let params =
            format!("shape={}/axis={}/lengths={lengths}", join(&views[0].shape, "x"), back[axis]);
        let z =
            self.emit_one("concat", &params, &Vec::from_iter(JOINED.into_iter().zip(&views)))?;
        Ok(all[0].like(z.permuted(&back)))
    }

    /// With so many elements of `value` ahead of x and behind it, along each axis.
    pub(super) fn pad(&mut self, x: &Value, sides: &[[usize; 2]], value: f64) -> Result<Value> {
        if sides.concat().iter().all(|&side| side == 0) {
            return Ok(x.clone());
        }
        if !is_moderate(value) || x.view.count() == 0 {
            return (0..x.rank()).try_fold(x.clone(), |x, axis| {
                let [before, after] = sides[axis]
                    .map(|len| self.filled(x.element, &resized(x.shape(), axis, len), value));
                self.concat(&[before?, x, after?], axis)
            });
        }
        let order = view::memory_order(&x.view);
        let real = self.real(x)?.permuted(&order);
        let [before, after] =
            [0, 1].map(|side| join(order.iter().map(|&axis| sides[axis][side]), "x"));
        let (shape, value) = (join(&real.shape, "x"), number_text(real.dtype, value));
        let params = format!("shape={shape}/before={before}/after={after}/value={value}");
        Ok(x.like(self.emit_one("pad", &params, &[("x", &real)])?.permuted(&view::inverse(&order))))
    }

    /// The same along one axis.
    pub(super) fn pad_axis(
        &mut self,
        x: &Value,
        axis: usize,
        own: [usize; 2],
        value: f64,
    ) -> Result<Value> {
        let sides = Vec::from_iter((0..x.rank()).map(|at| if at == axis { own } else { [0, 0] }));
        self.pad(x, &sides, value)
    }

    /// The slices of x along an axis that some indices name, none of which is negative.
    pub(super) fn take(&mut self, x: &Value, axis: usize, indices: &Value) -> Result<Value> {
        let shape = [&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat();
        let count = indices.view.count();
        let taken = match self.known(indices).as_deref() {
            Some([]) => x.part(axis, 0, 0),
            Some(&[index]) if indices.view.is_constant => x.part(axis, index as usize, 1),
            _ => {
                let list = self.reshape(indices, &[count])?;
                let (real, list) = (self.real(x)?, self.stored_as(&list, Dtype::I64)?);
                let params = format!("shape={}/axis={axis}/indices={count}", join(x.shape(), "x"));
                x.like(self.emit_one("gather", &params, &[("x", &real), ("indices", &list)])?)
            }
        };
        self.reshape(&taken, &shape)
    }

    /// The same, by the index at each place of a shape.
    pub(super) fn take_by(
        &mut self,
        x: &Value,
        axis: usize,
        shape: &[usize],
        index: impl Fn(usize) -> usize,
    ) -> Result<Value> {
        let indices = self.constant(Element::I64, shape, |at| index(at) as f64)?;
        self.take(x, axis, &indices)
    }
}
