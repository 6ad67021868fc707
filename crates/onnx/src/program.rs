//! Cases from the registry, over stores that are each written once.

use std::collections::HashSet;
use std::sync::Arc;

use etalon_core::{Dtype, Flags, Step};
use etalon_ops::recipe::Strided;
use etalon_ops::{Case, Tensor};

use crate::{Data, Element, Memory, Origin, view};

/// The memory of a constant, an input, or one result of one instruction.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub(crate) bytes: usize,
    /// Of a constant or an input, and of what is small and follows from such.
    pub(crate) contents: Option<Arc<Memory>>,
}

impl Store {
    /// The elements of a view of it in row-major order, if it has contents.
    pub(crate) fn values(&self, view: &Strided) -> Option<Vec<f64>> {
        let operand = view::operand(view, "", 0, Flags::READ);
        Some(etalon_reference::Array::new(&operand, &[self.contents.as_ref()?]).to_vec())
    }
}

/// A tensor of the model. Its view has the element's own dtype, or one that holds its values.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) element: Element,
    pub(crate) view: Strided,
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub(crate) case: Case,
    /// One for each tensor of the case, and of its shape. An input's strides may differ.
    pub(crate) views: Vec<Strided>,
    pub(crate) origin: Origin,
    /// The other nodes whose work it does.
    pub(crate) fused: Vec<Origin>,
}

impl Instruction {
    pub(crate) fn operands(&self) -> impl Iterator<Item = (&Tensor, &Strided)> {
        self.case.signature().tensors.iter().zip(&self.views)
    }

    pub(crate) fn view(&self, name: &str) -> Option<&Strided> {
        self.operands().find(|(tensor, _)| tensor.name == name).map(|(_, view)| view)
    }

    /// The stores of its operands that have this flag.
    pub(crate) fn stores(&self, flag: Flags) -> impl Iterator<Item = usize> {
        let flagged = self.operands().filter(move |(tensor, _)| tensor.flags.contains(flag));
        flagged.map(|(_, view)| view::store(view))
    }

    /// As a step. `place` gives an operand's buffer, and the bytes ahead of its store there.
    pub(crate) fn step(&self, place: impl Fn(usize, &Strided) -> (usize, usize)) -> Step {
        let operand = |(index, (tensor, view)): (usize, (&Tensor, &Strided))| {
            let flags =
                if view.is_constant { tensor.flags | Flags::CONSTANT } else { tensor.flags };
            let (buffer, ahead) = place(index, view);
            let mut operand = view::operand(view, tensor.name, buffer, flags);
            operand.offset += ahead / view.dtype.size();
            operand
        };
        let operands = self.operands().enumerate().map(operand).collect();
        Step::new(self.case.op().name, self.case.signature().attributes.clone(), operands)
    }
}

/// A model with its shapes fixed and its constants folded.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(crate) stores: Vec<Store>,
    pub(crate) instructions: Vec<Instruction>,
    /// These and the outputs are row-major, and in the order of the graph's.
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: Vec<Value>,
    pub(crate) targets: Vec<Value>,
    /// The nodes whose branch, trips or result it has taken from the values of the inputs that it was lowered for.
    pub fixed: Vec<Origin>,
}

impl Program {
    /// The floating-point operations of a run.
    pub fn flops(&self) -> f64 {
        self.instructions.iter().map(|one| one.case.signature().cost.flops).sum()
    }

    /// The shape of the output with this index.
    pub fn output_shape(&self, index: usize) -> &[usize] {
        &self.outputs[index].view.shape
    }

    /// The case of each step, with its node.
    pub fn steps(&self) -> impl Iterator<Item = (&Case, &Origin)> {
        self.instructions.iter().map(|one| (&one.case, &one.origin))
    }

    /// The distinct cases, in the order of their first use.
    pub fn cases(&self) -> Vec<&Case> {
        let mut seen = HashSet::new();
        self.instructions
            .iter()
            .map(|one| &one.case)
            .filter(|case| seen.insert(case.id()))
            .collect()
    }

    /// A new store, as a row-major view of all of it.
    pub(crate) fn add(
        &mut self,
        dtype: Dtype,
        shape: &[usize],
        contents: Option<Arc<Memory>>,
    ) -> Strided {
        let view = view::dense(self.stores.len(), dtype, shape);
        self.stores.push(Store { bytes: view.count() * dtype.size(), contents });
        view
    }

    /// The same for a constant, from the value at each flat index.
    pub(crate) fn add_constant(
        &mut self,
        dtype: Dtype,
        shape: &[usize],
        value: impl Fn(usize) -> f64,
    ) -> Strided {
        let contents = Data::from_fn(Element::of(dtype), shape, value).memory;
        Strided { is_constant: true, ..self.add(dtype, shape, Some(contents)) }
    }

    /// The elements of a view in row-major order, if its store has contents.
    pub(crate) fn values(&self, view: &Strided) -> Option<Vec<f64>> {
        self.stores[view::store(view)].values(view)
    }

    /// The stores that must outlast a run.
    pub(crate) fn results(&self) -> impl Iterator<Item = usize> {
        self.outputs.iter().chain(&self.targets).map(|value| view::store(&value.view))
    }

    /// Drops the instructions that no result needs, and the contents that nothing reads.
    pub(crate) fn prune(&mut self) {
        let mut needed: HashSet<usize> = self.results().collect();
        self.instructions.reverse();
        self.instructions.retain(|one| {
            let is_needed = one.stores(Flags::WRITE).any(|store| needed.contains(&store));
            needed.extend(one.stores(Flags::READ).filter(|_| is_needed));
            is_needed
        });
        self.instructions.reverse();
        let idle = self.stores.iter_mut().enumerate().filter(|(index, _)| !needed.contains(index));
        idle.for_each(|(_, store)| store.contents = None);
    }

    /// For each instruction, the computed stores that nothing needs after it.
    pub(crate) fn last_uses(&self) -> Vec<Vec<usize>> {
        let computed = self.instructions.iter().flat_map(|one| one.stores(Flags::WRITE));
        let mut live: HashSet<usize> = computed.collect();
        self.results().for_each(|store| _ = live.remove(&store));
        let ends = |one: &Instruction| {
            one.views.iter().map(view::store).filter(|store| live.remove(store)).collect()
        };
        let mut all: Vec<_> = self.instructions.iter().rev().map(ends).collect();
        all.reverse();
        all
    }
}

/// A number for a case's id, with no more digits than its dtype has.
pub(crate) fn number_text(dtype: Dtype, value: f64) -> String {
    if dtype == Dtype::F32 { (value as f32).to_string() } else { value.to_string() }
}

/// The same for what is added to a variance, which cannot be 0.
pub(crate) fn epsilon_text(dtype: Dtype, value: f64) -> String {
    number_text(dtype, value.max(2e-30))
}
