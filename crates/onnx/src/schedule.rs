//! Gives each store a buffer. One whose contents are dead is used again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use etalon_core::{BufferId, Dtype, Flags, Step};
use etalon_ops::Scheduled;

use crate::program::Value;
use crate::{Data, Element, Error, Memory, Program, Room, view};

/// Steps with their buffers bound.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The bytes of each buffer.
    pub buffers: Vec<usize>,
    /// The bytes at either end of each, which no step uses.
    pub margin: usize,
    /// What is written, behind the margin, before the steps are prepared.
    pub constants: Vec<(BufferId, Arc<Memory>)>,
    /// In the order of a run.
    pub steps: Vec<Scheduled>,
    /// In the order of the graph's.
    pub inputs: Vec<Port>,
    /// Likewise.
    pub outputs: Vec<Port>,
}

/// Where an input or an output is.
#[derive(Clone, Debug)]
pub struct Port {
    /// Its buffer.
    pub buffer: BufferId,
    /// The bytes ahead of it there.
    pub offset: usize,
    dtype: Dtype,
    element: Element,
    shape: Vec<usize>,
}

impl Port {
    /// An input as the steps read it.
    pub fn encode(&self, input: &Data) -> Data {
        input.converted(Element::of(self.dtype))
    }

    /// An output, from all of its buffer.
    pub fn decode(&self, buffer: &[u8]) -> Data {
        let bytes = self.shape.iter().product::<usize>() * self.dtype.size();
        let stored =
            Data::new(Element::of(self.dtype), self.shape.clone(), &buffer[self.offset..][..bytes]);
        stored.expect("as many bytes as the shape has").converted(self.element)
    }
}

impl Schedule {
    /// The steps as one list, in which weights that nothing else reads are discardable.
    pub fn list(&self) -> Vec<Step> {
        let mut uses = vec![0; self.buffers.len()];
        let operands = self.steps.iter().flat_map(|one| one.step.operands()).map(|own| own.buffer);
        operands
            .chain(self.inputs.iter().chain(&self.outputs).map(|port| port.buffer))
            .for_each(|buffer| uses[buffer.0] += 1);
        let marked = |Scheduled { step, .. }: &Scheduled| {
            let mut operands = step.operands().to_vec();
            for own in operands.iter_mut().filter(|own| {
                own.name == "w" && own.flags.contains(Flags::CONSTANT) && uses[own.buffer.0] == 1
            }) {
                own.flags = own.flags | Flags::DISCARDABLE;
            }
            Step::new(step.op(), step.attributes().to_vec(), operands)
        };
        self.steps.iter().map(marked).collect()
    }
}

impl Program {
    /// Binds the steps. `margin` is a multiple of 64, and grows until it is whole elements of every dtype, which may be
    /// blocks of any size. It is refused if that needs too much memory.
    pub fn schedule(&self, mut margin: usize, room: Room) -> Result<Schedule, Error> {
        let views = self.instructions.iter().flat_map(|one| &one.views);
        let units: HashSet<usize> = views.map(|view| view.dtype.size()).collect();
        while !units.iter().all(|&unit| margin.is_multiple_of(unit)) {
            margin += 64;
        }
        let (mut sizes, mut homes, mut constants) = (Vec::new(), HashMap::new(), Vec::new());
        let ports = self.inputs.iter().chain(&self.outputs).map(|value| &value.view);
        let given = self.inputs.iter().map(|input| &input.view);
        let stored = self.instructions.iter().flat_map(|one| &one.views).chain(ports);
        for view in given.chain(stored.filter(|view| view.is_constant)) {
            let store = &self.stores[view::store(view)];
            homes.entry(view::store(view)).or_insert_with(|| {
                let contents = store.contents.clone().filter(|_| view.is_constant);
                constants.extend(contents.map(|contents| (BufferId(sizes.len()), contents)));
                sizes.push(store.bytes);
                sizes.len() - 1
            });
        }
        let mut free: Vec<usize> = Vec::new();
        for (instruction, ends) in self.instructions.iter().zip(self.last_uses()) {
            for store in instruction.stores(Flags::WRITE) {
                // The tightest that is large enough, or else the one that must grow least.
                let bytes = self.stores[store].bytes;
                let misfit =
                    |&at: &usize| (sizes[free[at]] < bytes, sizes[free[at]].abs_diff(bytes));
                let home = (0..free.len()).rev().min_by_key(misfit).map(|at| free.remove(at));
                let home = home.unwrap_or_else(|| {
                    sizes.push(0);
                    sizes.len() - 1
                });
                sizes[home] = sizes[home].max(bytes);
                homes.insert(store, home);
            }
            free.extend(ends.iter().map(|store| homes[store]));
        }
        room.holds(
            || "the model at these sizes".to_owned(),
            sizes.iter().map(|&size| size as f64).sum(),
        )?;

        let port = |Value { element, view }: &Value| Port {
            buffer: BufferId(homes[&view::store(view)]),
            offset: margin + view.offset * view.dtype.size(),
            dtype: view.dtype,
            element: *element,
            shape: view.shape.clone(),
        };
        let steps = self.instructions.iter().map(|one| Scheduled {
            step: one.step(|_, view| (homes[&view::store(view)], margin)),
            case: one.case.clone(),
            origin: one.origin.clone(),
            fused: one.fused.clone(),
        });
        Ok(Schedule {
            buffers: sizes
                .iter()
                .map(|size| size.max(&1).next_multiple_of(64) + 2 * margin)
                .collect(),
            margin,
            constants,
            steps: steps.collect(),
            inputs: self.inputs.iter().map(port).collect(),
            outputs: self.outputs.iter().map(port).collect(),
        })
    }
}
