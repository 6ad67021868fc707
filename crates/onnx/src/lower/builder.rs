//! Adds stores and instructions to a program, and folds what needs no backend.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use etalon_core::{Dtype, Flags};
use etalon_ops::recipe::Strided;
use etalon_ops::{Case, Group, Tensor, join};

use super::quantised::Source;
use super::{Layouts, Result, SMALL_INPUT, Stop, ensure, unsupported};
use crate::program::{Instruction, Store, Value};
use crate::{Data, Element, Model, Origin, Program, Room, Rounding, proto, shape_text, view};

pub(super) struct Builder {
    pub(super) program: Program,
    pub(super) layouts: Layouts,
    /// The node that is being lowered.
    pub(super) origin: Origin,
    /// By store of f32, what it was dequantised from.
    pub(super) sources: HashMap<usize, Source>,
    room: Room,
    /// The bytes of all constants.
    held: f64,
    /// The stores as the first so many instructions leave them on the run's inputs, once a node has needed that.
    evaluated: (Vec<Store>, usize),
}

/// Whether a case can have this number as a parameter.
pub(super) fn is_moderate(value: f64) -> bool {
    value.to_bits() == 0 || (2e-9..5e8).contains(&value.abs())
}

/// Integers are computed in f64. The ends of the range pass, since they mean "no limit".
fn refuse_huge(data: &Data) -> Result<()> {
    let is_huge = |value: &f64| value.abs() >= 2f64.powi(53) && value.abs() != 2f64.powi(63);
    match [Element::I64, Element::U64].contains(&data.element())
        && data.values().iter().any(is_huge)
    {
        true => unsupported("it has integers of 2^53 or more"),
        false => Ok(()),
    }
}

fn parsed(op: &str, dtype: Dtype, params: &str) -> Result<Case> {
    format!("{op}/dtype={dtype}/{params}").parse().map_err(|why| match why {
        etalon_ops::Error::TooLarge { .. } => Stop::Fatal(crate::Error::Input(why.to_string())),
        _ => Stop::Unsupported(format!("it is outside what `{op}` takes: {why}")),
    })
}

impl Builder {
    pub(super) fn new(layouts: Layouts, room: Room) -> Builder {
        Builder {
            program: Program::default(),
            layouts,
            origin: Origin::default(),
            sources: HashMap::new(),
            room,
            held: 0.0,
            evaluated: Default::default(),
        }
    }

    /// Refuses a shape that could not be stored.
    pub(super) fn fits(&self, shape: &[usize], dtype: Dtype) -> Result<usize> {
        Ok(self.room.count(&format!("a tensor of {}", self.origin), shape, dtype.size())?)
    }

    fn hold(&mut self, shape: &[usize], dtype: Dtype) -> Result<()> {
        self.held += (self.fits(shape, dtype)? * dtype.size()) as f64;
        Ok(self.room.holds(|| format!("the constants up to {}", self.origin), self.held)?)
    }

    pub(super) fn input(&mut self, data: &Data) -> Result<Value> {
        refuse_huge(data)?;
        let dtype = data.element().dtype().unwrap_or(data.element().carrier());
        let contents = data.converted(Element::of(dtype)).memory;
        let view = self.program.add(dtype, data.shape(), Some(contents));
        self.program.inputs.push(Value { element: data.element(), view: view.clone() });
        Ok(Value { element: data.element(), view })
    }

    /// A tensor of the file.
    pub(super) fn stored(&mut self, model: &Model, tensor: &proto::Tensor) -> Result<Value> {
        let element = Element(tensor.element);
        if element.size().is_none() {
            return unsupported(format!("it has a constant of {element}"));
        }
        let (data, dtype) = (model.data(tensor)?, element.carrier());
        refuse_huge(&data).and_then(|()| self.hold(data.shape(), dtype))?;
        let view =
            self.program.add(dtype, data.shape(), Some(data.converted(Element::of(dtype)).memory));
        Ok(Value { element, view: Strided { is_constant: true, ..view } })
    }

    /// From the value at each flat index.
    pub(super) fn constant(
        &mut self,
        element: Element,
        shape: &[usize],
        value: impl Fn(usize) -> f64,
    ) -> Result<Value> {
        self.hold(shape, element.carrier())?;
        Ok(Value { element, view: self.program.add_constant(element.carrier(), shape, value) })
    }

    /// One number, broadcast.
    pub(super) fn filled(
        &mut self,
        element: Element,
        shape: &[usize],
        value: f64,
    ) -> Result<Value> {
        self.fits(shape, element.carrier())?;
        self.constant(element, &[], |_| value)?.broadcast(shape)
    }

    fn is_known(&self, view: &Strided) -> bool {
        let store = &self.program.stores[view::store(view)];
        store.contents.is_some()
            && (view.is_constant || store.bytes <= SMALL_INPUT * view.dtype.size())
    }

    /// Its elements, if no run can have others.
    pub(super) fn known(&self, value: &Value) -> Option<Vec<f64>> {
        self.is_known(&value.view).then(|| self.program.values(&value.view))?
    }

    /// The same, where a node cannot do without.
    pub(super) fn numbers(&self, value: &Value, what: &str) -> Result<Vec<f64>> {
        let why = || Stop::Unsupported(format!("its {what} would be known only at run time"));
        self.known(value).ok_or_else(why)
    }

    /// Its elements on the run's inputs, by the reference if need be. The program notes that it is only for those.
    pub(super) fn settled(&mut self, value: &Value) -> Result<Vec<f64>> {
        if !value.view.is_constant && self.program.fixed.last() != Some(&self.origin) {
            self.program.fixed.push(self.origin.clone());
        }
        if let Some(values) = self.program.values(&value.view) {
            return Ok(values);
        }
        let (stores, done) = &mut self.evaluated;
        stores.extend_from_slice(&self.program.stores[stores.len()..]);
        let bytes = stores.iter().map(|store| store.bytes as f64).sum();
        self.room.holds(|| format!("the tensors up to {}", self.origin), bytes)?;
        for instruction in
            &self.program.instructions[std::mem::replace(done, self.program.instructions.len())..]
        {
            instruction.evaluate(stores, Rounding::Nearest, &AtomicBool::new(false))?;
        }
        Ok(stores[view::store(&value.view)].values(&value.view).expect("a result"))
    }

    pub(super) fn whole_numbers(&self, value: &Value, what: &str) -> Result<Vec<i64>> {
        Ok(self.numbers(value, what)?.into_iter().map(|number| number as i64).collect())
    }

    /// The same, of a tensor that must have one element.
    pub(super) fn single(&self, value: &Value, what: &str) -> Result<f64> {
        ensure(value.view.count() == 1, || format!("its {what} must be one number"))?;
        Ok(self.numbers(value, what)?[0])
    }

    /// Adds a case in the dtype of its first input, and gives its outputs.
    pub(super) fn emit(
        &mut self,
        op: &str,
        params: &str,
        inputs: &[(&str, &Strided)],
    ) -> Result<Vec<Strided>> {
        let case = parsed(op, inputs[0].1.dtype, params)?;
        let mut views = Vec::new();
        for tensor in case.signature().tensors.iter().filter(|one| one.flags.contains(Flags::READ))
        {
            let (_, given) =
                inputs.iter().find(|input| input.0 == tensor.name).expect("each input");
            ensure(given.shape == tensor.shape && given.dtype == tensor.dtype, || {
                let [has, needs] = [&given.shape, &tensor.shape].map(|shape| shape_text(shape));
                format!(
                    "an input is {has} in {}, where {needs} in {} would fit",
                    given.dtype, tensor.dtype
                )
            })?;
            views.push(self.fitted(given, tensor, &case)?);
        }
        self.push(case, views)
    }

    /// The same, for one output.
    pub(super) fn emit_one(
        &mut self,
        op: &str,
        params: &str,
        inputs: &[(&str, &Strided)],
    ) -> Result<Strided> {
        Ok(self.emit(op, params, inputs)?.swap_remove(0))
    }

    /// A layer gets the strides of its case. Lighter ops would lose more by a copy than they gain.
    fn fitted(&mut self, view: &Strided, tensor: &Tensor, case: &Case) -> Result<Strided> {
        let like = Strided { strides: tensor.strides.clone(), ..view.clone() };
        if view::has_strides(view, &tensor.strides) {
            return Ok(like);
        }
        let (op, own) = (case.op(), like.distinct().shape);
        let stays = match view.distinct().shape == own {
            true => {
                !view.is_constant
                    && (op.groups[0] == Group::Transform || !op.groups.contains(&Group::Layer))
            }
            false => op.groups[0] == Group::Pairwise,
        };
        if stays && self.layouts == Layouts::Free {
            return Ok(view.clone());
        }
        let copy = self
            .copy(&Strided { shape: own, ..view.clone() }.permuted(&view::memory_order(&like)))?;
        Ok(Strided { shape: like.shape, strides: like.strides, ..copy })
    }

    /// The same elements in a store of their own, row-major.
    pub(super) fn copy(&mut self, from: &Strided) -> Result<Strided> {
        if from.is_constant {
            self.hold(&from.shape, from.dtype)?;
            let store =
                self.program.stores[view::store(from)].contents.as_ref().expect("a constant");
            let contents = Arc::new(view::gathered(from, from.dtype.size(), store));
            return Ok(Strided {
                is_constant: true,
                ..self.program.add(from.dtype, &from.shape, Some(contents))
            });
        }
        if from.dtype == Dtype::I8 {
            return self.copy_bytes(from);
        }
        if !from.dtype.is_real() {
            let mut cast = |x: Strided, to| {
                let case =
                    parsed("cast", x.dtype, &format!("shape={}/to={to}", join(&x.shape, "x")))?;
                Ok(self.push(case, vec![x])?.swap_remove(0))
            };
            return cast(from.clone(), Element::of(from.dtype).carrier())
                .and_then(|real| cast(real, from.dtype));
        }
        let order = view::memory_order(from);
        let x = from.permuted(&order);
        let params = format!(
            "shape={}/permutation={}",
            join(&x.shape, "x"),
            join(view::inverse(&order), "x")
        );
        let copy = self.push(parsed("transpose", x.dtype, &params)?, vec![x])?.swap_remove(0);
        self.note_copy(from, &copy).map(|()| copy)
    }

    /// Adds a case on these inputs, whatever their strides.
    pub(super) fn push(&mut self, case: Case, mut views: Vec<Strided>) -> Result<Vec<Strided>> {
        let is_constant = views.iter().all(|view| view.is_constant || view.count() == 0);
        let (mut is_known, inputs) = (views.iter().all(|view| self.is_known(view)), views.len());
        for tensor in &case.signature().tensors[inputs..] {
            is_known &= self.fits(&tensor.shape, tensor.dtype)? <= SMALL_INPUT;
            if is_constant {
                self.hold(&tensor.shape, tensor.dtype)?;
            }
            let view = self.program.add(tensor.dtype, &tensor.shape, None);
            views.push(Strided { strides: tensor.strides.clone(), ..view });
        }
        let mut outputs = views[inputs..].to_vec();
        let instruction =
            Instruction { case, views, origin: self.origin.clone(), fused: Vec::new() };
        let is_empty = outputs.iter().all(|view| view.count() == 0);
        if is_empty {
            outputs.iter().for_each(|view| {
                self.program.stores[view::store(view)].contents = Some(Arc::default())
            });
        } else if is_constant || is_known {
            instruction.evaluate(
                &mut self.program.stores,
                Rounding::Nearest,
                &AtomicBool::new(false),
            )?;
        }
        if is_constant || is_empty {
            outputs.iter_mut().for_each(|view| view.is_constant = true);
        } else {
            self.program.instructions.push(instruction);
        }
        Ok(outputs)
    }
}
