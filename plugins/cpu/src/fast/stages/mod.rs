//! Array ops and layers: each stage of a recipe, one file a kind.
//!
//! Stages keep addresses. Each of their views lies in an operand's buffer or in a temporary, both of
//! which outlive the step, and no stage writes an element that it reads at another index.

mod copy;
mod correlation;
mod feed;
mod fold;
mod functions;
mod gather;
pub(super) mod half;
mod half_functions;
mod half_map;
mod map;
mod planes;
mod pooling;
mod random;
pub(super) mod rows;
mod search;
mod selection;
mod sliding;
mod square;
mod window;

use etalon_core::{Buffers, Dtype, Flags, HostBuffer, Result, Step};
use etalon_ops::recipe::{Place, Recipe, Stage, Strided};

use self::correlation::winograd;
use super::pool::{Pool, share};
use super::real::Real;
use super::{Call, Cpu};

/// A prepared stage.
type Pass = Box<dyn FnMut(&mut Pool)>;

/// Threads get multiples of this many elements, so that no two write to one cache line.
const LINE: usize = 64;

/// The side of the tiles in which a step is computed by Winograd's algorithm, or 0 if it is not.
pub fn transform_tile(cpu: &Cpu, step: &Step) -> usize {
    let suits = step.op() == "conv2d" && step.operands().iter().all(|own| own.dtype == Dtype::F32);
    let recipe = suits.then(|| Recipe::read(step).ok()?).flatten();
    recipe.map_or(0, |recipe| winograd::tile(cpu, step, &recipe))
}

pub fn prepare<T: Real>(
    cpu: &Cpu,
    step: &Step,
    recipe: Recipe,
    buffers: &Buffers<HostBuffer>,
) -> Result<Call> {
    prepare_stages::<T>(cpu, (step, false), recipe, buffers)
}

/// For a step that has a [`transform_tile`].
pub fn prepare_transformed(cpu: &Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
    let mut recipe = Recipe::read(step)?.ok_or_else(|| step.unsupported())?;
    winograd::rewrite(cpu, step, &mut recipe);
    prepare_stages::<f32>(cpu, (step, true), recipe, buffers)
}

fn prepare_stages<T: Real>(
    cpu: &Cpu,
    (step, is_transformed): (&Step, bool),
    mut recipe: Recipe,
    buffers: &Buffers<HostBuffer>,
) -> Result<Call> {
    // Each view lies within its operand, and this panics unless that lies within its buffer.
    step.operands()
        .iter()
        .for_each(|operand| _ = buffers.get(operand.buffer).lowest_address(operand));
    correlation::narrow::rewrite(&mut recipe);
    let temporaries =
        recipe.temporaries.iter().map(|&elements| HostBuffer::new(elements * size_of::<T>()));
    let temporaries = temporaries.collect::<Result<Vec<_>>>()?;
    let discardable = step
        .operands()
        .iter()
        .find(|own| own.flags.contains(Flags::DISCARDABLE) && step.optional("dz").is_none());
    let site = Site {
        cpu,
        buffers,
        temporaries: &temporaries,
        discardable: discardable.map(|own| Place::Buffer(own.buffer)),
    };
    let mut passes = Vec::new();
    for stage in recipe.stages {
        passes.push(match stage {
            Stage::Map(map) => map::prepare::<T>(&site, map),
            Stage::Fold(fold) => fold::prepare::<T>(&site, fold),
            Stage::Search { x, extremes, z, axes } => {
                search::prepare::<T>(&site, [x, extremes, z], &axes)
            }
            Stage::Selection(selection) => selection::prepare::<T>(&site, *selection),
            Stage::Correlation(own) => match is_transformed
                .then(|| winograd::prepare(&site, step, &own))
                .transpose()?
                .flatten()
            {
                Some(pass) => pass,
                None => correlation::prepare::<T>(&site, *own)?,
            },
            Stage::Pool(pool) => pooling::prepare::<T>(&site, *pool),
            Stage::Gather { x, indices, step, choices, z, subtracts } => {
                gather::prepare::<T>(&site, [x, indices, z], (step, choices), subtracts)
            }
            Stage::Random { distribution, scalars, seed, z } => {
                random::prepare::<T>(&site, distribution, scalars, seed, z)
            }
        });
    }
    Ok(Box::new(move |cpu, _| {
        let _kept = &temporaries;
        passes.iter_mut().for_each(|pass| pass(&mut cpu.pool));
    }))
}

/// Where a stage will run.
struct Site<'a> {
    cpu: &'a Cpu,
    buffers: &'a Buffers<HostBuffer>,
    temporaries: &'a [HostBuffer],
    /// The weights of a forward pass, if nothing else reads their buffer.
    discardable: Option<Place>,
}

impl Site<'_> {
    /// Gives back the memory of a constant filter that no stage will read again, if that is allowed.
    fn has_repacked(&self, filter: &Strided) {
        if let Some(Place::Buffer(id)) = self.discardable.filter(|&place| place == filter.place) {
            // SAFETY: stages hold only addresses, and none is running.
            unsafe { self.buffers.get(id).discard() };
        }
    }

    /// The same for its first so many filters, if the others all lie beyond those' first elements.
    fn has_repacked_first(&self, filter: &Strided, filters: usize) {
        let is_in_order = filter.shape[0] == 1
            && filter.strides[1] > 0
            && filter.strides[2..].iter().all(|&stride| stride >= 0);
        if let Some(Place::Buffer(id)) =
            self.discardable.filter(|&place| place == filter.place && is_in_order)
        {
            let bytes =
                (filter.offset + filters * filter.strides[1] as usize) * filter.dtype.size();
            // SAFETY: stages hold only addresses, and none is running.
            unsafe { self.buffers.get(id).discard_first(bytes) };
        }
    }

    /// The start of the memory that a view is of.
    fn memory<T>(&self, view: &Strided) -> Address<T> {
        let memory = match view.place {
            Place::Buffer(id) => self.buffers.get(id),
            Place::Temporary(index) => &self.temporaries[index],
        };
        Address(memory.start().cast())
    }

    /// Its element (0, 0, ...).
    fn first<T>(&self, view: &Strided) -> *mut T {
        self.memory::<T>(view).at(view.offset)
    }
}

/// An address that threads share.
struct Address<T>(*mut T);

impl<T> Clone for Address<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Address<T> {}

// SAFETY: threads that share it may read the same elements, which `T: Sync` allows, and each writes
// only elements of its own, which `T: Send` allows.
unsafe impl<T: Send + Sync> Sync for Address<T> {}

impl<T> Address<T> {
    #[inline(always)]
    fn at(self, element: usize) -> *mut T {
        self.0.wrapping_add(element)
    }
}
