//! What operators build on to compute. Each result lies in memory as its largest input does.

use etalon_core::Dtype;
use etalon_ops::join;
use etalon_ops::recipe::Strided;

use super::arrays::{common_shape, same_element};
use super::builder::{Builder, is_moderate};
use super::{Result, unsupported};
use crate::program::{Value, number_text};
use crate::{Element, view};

const COMMUTE: [&str; 5] = ["add", "multiply", "minimum", "maximum", "equals"];
const COMPARE: [&str; 3] = ["less", "greater", "equals"];

impl Builder {
    /// An op on each element of some inputs of one shape. What all broadcast is computed once.
    fn each(&mut self, op: &str, params: &str, inputs: &[(&str, Strided)]) -> Result<Strided> {
        let shape = &inputs[0].1.shape;
        if shape.contains(&0) {
            let dtype = Element::of(inputs[0].1.dtype).carrier();
            return Ok(self.program.add_constant(dtype, shape, |_| 0.0));
        }
        if shape.is_empty() {
            let wider =
                Vec::from_iter(inputs.iter().map(|(name, view)| (*name, view.with_axes(&[0]))));
            return Ok(self.each(op, params, &wider)?.permuted(&[]));
        }
        let distinct = Vec::from_iter(inputs.iter().map(|(_, view)| view.distinct()));
        let own = common_shape(&Vec::from_iter(distinct.iter().map(|view| &view.shape[..])))?;
        let lead = distinct.iter().rev().max_by_key(|view| (view.count(), !view.is_constant));
        let order = view::memory_order(lead.expect("an input"));
        let ordered = |shape: &[usize]| join(order.iter().map(|&axis| shape[axis]), "x");
        // A condition has the shape of x, so x stands for all.
        let x = ordered(if inputs.len() > 2 { &own } else { &distinct[0].shape });
        let with =
            distinct.get(1).map(|y| format!("/with={}", ordered(&y.shape))).unwrap_or_default();
        let views =
            Vec::from_iter(distinct.iter().map(|view| view.stretched(&own).permuted(&order)));
        let named = Vec::from_iter(inputs.iter().map(|input| input.0).zip(&views));
        let z = self.emit_one(op, &format!("shape={x}{with}/{params}"), &named)?;
        Ok(z.permuted(&view::inverse(&order)).stretched(shape))
    }

    /// Its values in a dtype.
    pub(super) fn stored_as(&mut self, x: &Value, dtype: Dtype) -> Result<Strided> {
        match x.view.dtype {
            same if same == dtype => Ok(x.view.clone()),
            _ if x.view.count() == 0 => Ok(self.program.add_constant(dtype, x.shape(), |_| 0.0)),
            from => {
                let real =
                    if from.is_real() || dtype.is_real() { x.view.clone() } else { self.real(x)? };
                self.each("cast", &format!("to={dtype}"), &[("x", real)])
            }
        }
    }

    /// Its values in f32, to be rounded to half precision. A constant is rounded now, and any other gets a store of its
    /// own, which `Program::narrow` rounds.
    pub(super) fn rounded(&mut self, x: &Value, half: Dtype) -> Result<Strided> {
        let mut real = self.real(x)?;
        if real.is_constant && real.count() > 0 {
            real = self.each("cast", &format!("to={half}"), &[("x", real)])?;
        }
        self.each("cast", "to=f32", &[("x", real)])
    }

    /// Its values in the real dtype that holds them.
    pub(super) fn real(&mut self, x: &Value) -> Result<Strided> {
        self.stored_as(x, x.element.carrier())
    }

    /// The same, to compute with. Narrower integers would have to wrap.
    pub(super) fn number(&mut self, x: &Value) -> Result<Strided> {
        match x.element.dtype().or(x.element.half()) {
            Some(_) => self.real(x),
            None => unsupported(format!("it computes in {}", x.element)),
        }
    }

    /// The same, where results are not whole.
    pub(super) fn float(&mut self, x: &Value) -> Result<Strided> {
        if x.element.is_float() {
            self.number(x)
        } else {
            unsupported(format!("it computes in {}", x.element))
        }
    }

    /// A transform, with its parameters.
    pub(super) fn map_with(
        &mut self,
        op: &str,
        params: &[(&str, f64)],
        x: &Value,
    ) -> Result<Value> {
        let real =
            if ["abs", "neg", "relu"].contains(&op) { self.number(x)? } else { self.float(x)? };
        let params = params
            .iter()
            .map(|&(name, value)| format!("{name}={}", number_text(real.dtype, value)));
        Ok(x.like(self.each(op, &join(params, "/"), &[("x", real)])?))
    }

    pub(super) fn map(&mut self, op: &str, x: &Value) -> Result<Value> {
        self.map_with(op, &[], x)
    }

    /// The inputs x and y of a pairwise op, or x and the parameter that stands for y.
    fn operands(
        &mut self,
        x: &Value,
        y: &Value,
        shape: &[usize],
    ) -> Result<(String, Vec<(&'static str, Strided)>)> {
        same_element(&[x, y])?;
        let (x, y) = (self.number(&x.broadcast(shape)?)?, self.number(&y.broadcast(shape)?)?);
        let single = y.distinct();
        let scalar = (y.is_constant && single.count() == 1).then(|| self.program.values(&single));
        Ok(match scalar.flatten().map(|values| values[0]).filter(|&value| is_moderate(value)) {
            Some(scalar) => (format!("scalar={}", number_text(x.dtype, scalar)), vec![("x", x)]),
            None => (String::new(), vec![("x", x), ("y", y)]),
        })
    }

    pub(super) fn pair(&mut self, op: &str, x: &Value, y: &Value) -> Result<Value> {
        let shape = common_shape(&[x.shape(), y.shape()])?;
        let weight = |value: &Value| (!value.view.is_constant, value.view.distinct().count());
        let (x, y) = if COMMUTE.contains(&op) && weight(x) < weight(y) { (y, x) } else { (x, y) };
        if ["divide", "pow"].contains(&op) {
            self.float(x)?;
        }
        let (params, inputs) = self.operands(x, y, &shape)?;
        let element = if COMPARE.contains(&op) { Element::BOOL } else { x.element };
        Ok(Value { element, view: self.each(op, &params, &inputs)? })
    }

    /// The same, where y is one number.
    pub(super) fn with(&mut self, op: &str, x: &Value, y: f64) -> Result<Value> {
        if y == 1.0 && op == "multiply" {
            return Ok(x.clone());
        }
        let y = self.filled(x.element, &[], y)?;
        self.pair(op, x, &y)
    }

    /// x where the condition holds, and else y.
    pub(super) fn choose(&mut self, condition: &Value, x: &Value, y: &Value) -> Result<Value> {
        same_element(&[x, y])?;
        let shape = common_shape(&[condition.shape(), x.shape(), y.shape()])?;
        let condition = self.stored_as(&condition.broadcast(&shape)?, Dtype::BOOL)?;
        let [first, second] =
            [self.real(&x.broadcast(&shape)?)?, self.real(&y.broadcast(&shape)?)?];
        Ok(x.like(self.each(
            "where",
            "",
            &[("x", first), ("y", second), ("condition", condition)],
        )?))
    }

    /// The same, where y is one number.
    pub(super) fn choose_or(&mut self, condition: &Value, x: &Value, y: f64) -> Result<Value> {
        let y = self.filled(x.element, &[], y)?;
        self.choose(condition, x, &y)
    }

    /// An op along some axes, at least one. A reduction keeps them, with size 1.
    pub(super) fn along(&mut self, op: &str, x: &Value, axes: &[usize]) -> Result<Value> {
        let order = view::memory_order(&x.view);
        let real = if ["mean", "norm2", "softmax"].contains(&op) {
            self.float(x)?
        } else {
            self.number(x)?
        };
        let (real, back) = (real.permuted(&order), view::inverse(&order));
        let params = format!(
            "shape={}/axis={}",
            join(&real.shape, "x"),
            join(axes.iter().map(|&axis| back[axis]), "x")
        );
        let view = self.emit_one(op, &params, &[("x", &real)])?.permuted(&back);
        Ok(Value { element: if op.starts_with("arg") { Element::I64 } else { x.element }, view })
    }
}
