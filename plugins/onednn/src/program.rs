//! Puts primitives in a row, with a reorder wherever one wants another layout or type than it is given.

use std::ptr::null_mut;

use etalon_core::{Buffers, Dtype, Flags, HostBuffer, Operand, Result};

use crate::api::{self, Argument, Handle, Raw, arg, make};
use crate::backend::Onednn;

/// Some numbers in memory.
#[derive(Clone)]
pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub data: Raw,
    pub flags: Flags,
}

/// Strides with no gaps, for axes in this order from the outermost on.
fn compact(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Vec<isize> {
    let (mut strides, mut next) = (vec![0; shape.len()], 1);
    for axis in order.rev() {
        strides[axis] = next;
        next *= shape[axis].max(1) as isize;
    }
    strides
}

impl Tensor {
    /// A row-major one as another shape.
    pub fn reshaped(self, shape: &[usize]) -> Tensor {
        Tensor { shape: shape.to_vec(), strides: compact(shape, 0..shape.len()), ..self }
    }
}

/// How a layer's tensors are given to the library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    RowMajor,
    ChannelsLast,
}

impl Layout {
    /// That of an image.
    pub fn of(image: &Operand) -> Layout {
        if image.shape[1] > 1 && image.strides[1] == 1 {
            Layout::ChannelsLast
        } else {
            Layout::RowMajor
        }
    }

    pub fn strides(self, shape: &[usize]) -> Vec<isize> {
        match self {
            Layout::ChannelsLast if shape.len() == 4 => compact(shape, [0, 2, 3, 1].into_iter()),
            _ => compact(shape, 0..shape.len()),
        }
    }
}

struct Call {
    primitive: Handle,
    arguments: Vec<Argument>,
}

impl Call {
    #[inline]
    fn run(&self, Onednn { api, stream, .. }: &Onednn) -> Result<()> {
        let (primitive, count) = (self.primitive.raw, self.arguments.len() as i32);
        // SAFETY: the arguments are the primitive's own, and their memory is kept with it.
        api.check("primitive_execute", unsafe {
            (api.primitive_execute)(primitive, stream.raw, count, self.arguments.as_ptr())
        })
    }
}

/// A prepared step.
#[derive(Default)]
pub struct Calls {
    calls: Vec<Call>,
    kept: Vec<Handle>,
    copies: Vec<HostBuffer>,
}

impl Calls {
    pub fn run(&self, library: &Onednn) -> Result<()> {
        self.calls.iter().try_for_each(|call| call.run(library))
    }
}

/// What a program is put together for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// To learn whether the library takes a step. It says so when a primitive is described, and
    /// generates code only when one is created.
    Ask,
}

pub struct Program<'a> {
    purpose: Purpose,
    pub library: &'a Onednn,
    /// The step's own.
    pub dtype: Dtype,
    pub buffers: &'a Buffers<HostBuffer>,
    made: Calls,
    /// Reorders into the outputs.
    last: Vec<Call>,
}

impl<'a> Program<'a> {
    pub fn new(
        library: &'a Onednn,
        buffers: &'a Buffers<HostBuffer>,
        dtype: Dtype,
        purpose: Purpose,
    ) -> Program<'a> {
        Program { purpose, library, dtype, buffers, made: Calls::default(), last: Vec::new() }
    }

    pub fn finish(mut self) -> Calls {
        self.made.calls.extend(self.last.into_iter().rev());
        self.made
    }

    /// Keeps a handle for as long as the step lasts.
    pub fn keep(&mut self, handle: Handle) -> Raw {
        self.made.kept.push(handle);
        self.made.kept[self.made.kept.len() - 1].raw
    }

    /// The description of a shape with these strides or, with none, in any layout.
    pub fn describe(
        &mut self,
        dtype: Dtype,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<Raw> {
        let (api, rank) = (&self.library.api, shape.len() as i32);
        let (sizes, number) =
            (Vec::from_iter(shape.iter().map(|&size| size as i64)), api::data_type(dtype)?);
        let described = match strides
            .map(|strides| Vec::from_iter(strides.iter().map(|&stride| stride as i64)))
        {
            Some(strides) => make!(
                api,
                memory_desc_create_with_strides(rank, sizes.as_ptr(), number, strides.as_ptr()),
                memory_desc_destroy
            ),
            None => make!(
                api,
                memory_desc_create_with_tag(rank, sizes.as_ptr(), number, api::ANY_FORMAT),
                memory_desc_destroy
            ),
        };
        Ok(self.keep(described?))
    }

    /// In the step's dtype.
    pub fn plain(&mut self, shape: &[usize], layout: Layout) -> Result<Raw> {
        self.describe(self.dtype, shape, Some(&layout.strides(shape)))
    }

    /// An operand, if the step has it, with no gaps and in a layout: as it lies, or else as a copy.
    pub fn tensor(&mut self, operand: Option<&Operand>, layout: Layout) -> Result<Option<Tensor>> {
        let Some(operand @ &Operand { dtype, ref shape, ref strides, flags, .. }) = operand else {
            return Ok(None);
        };
        let data = self.buffers.get(operand.buffer).lowest_address(operand).cast();
        let mut tensor =
            Tensor { dtype, shape: shape.clone(), strides: layout.strides(shape), data, flags };
        if operand.count() > 0
            && (0..shape.len()).any(|axis| shape[axis] > 1 && strides[axis] != tensor.strides[axis])
        {
            self.made.copies.push(HostBuffer::new(operand.count() * dtype.size())?);
            tensor.data = self.made.copies[self.made.copies.len() - 1].start().cast();
            let [own, copy] = [
                self.describe(dtype, shape, Some(strides))?,
                self.describe(dtype, shape, Some(&tensor.strides))?,
            ];
            self.link((own, data), (copy, tensor.data), flags)?;
        }
        Ok(Some(tensor))
    }

    fn memory(&mut self, description: Raw, data: Raw) -> Result<Raw> {
        let Onednn { api, engine, .. } = self.library;
        Ok(self.keep(make!(api, memory_create(description, engine.raw, data), memory_destroy)?))
    }

    /// None if the program is only asked about.
    fn reorder(&self, from: (Raw, Raw), to: (Raw, Raw)) -> Result<Option<Call>> {
        let Onednn { api, engine, .. } = self.library;
        let reorder = make!(
            api,
            reorder_primitive_desc_create(from.0, engine.raw, to.0, engine.raw, null_mut()),
            primitive_desc_destroy
        )?;
        if self.purpose == Purpose::Ask {
            return Ok(None);
        }
        Ok(Some(Call {
            primitive: make!(api, primitive_create(reorder.raw), primitive_destroy)?,
            arguments: vec![
                Argument { which: arg::SRC, memory: from.1 },
                Argument { which: arg::DST, memory: to.1 },
            ],
        }))
    }

    /// Makes an inner memory follow an outer: a constant now, any other input before each call, and
    /// an output after it. Each is a description and its data. Gives the inner.
    fn link(&mut self, outer: (Raw, Raw), inner: (Raw, Raw), flags: Flags) -> Result<Raw> {
        let outer = (outer.0, self.memory(outer.0, outer.1)?);
        let inner = (inner.0, self.memory(inner.0, inner.1)?);
        if flags.contains(Flags::READ) {
            match self.reorder(outer, inner)? {
                Some(call) if flags.contains(Flags::CONSTANT) => call.run(self.library)?,
                call => self.made.calls.extend(call),
            }
        }
        if flags.contains(Flags::WRITE) {
            self.last.extend(self.reorder(inner, outer)?);
        }
        Ok(inner.1)
    }

    /// Adds a primitive. An argument that it has and is given no tensor for gets memory of its own.
    /// Gives its workspace, if it has one, for the backward pass to take.
    pub fn call(
        &mut self,
        described: Raw,
        given: &[(i32, &Option<Tensor>)],
        mut workspace: Option<Raw>,
    ) -> Result<Option<Raw>> {
        let (api, mut arguments) = (&self.library.api, Vec::new());
        for &(which, tensor) in given.iter().chain([&(arg::WORKSPACE, &None)]) {
            // SAFETY: the description is live, and so is what this gives for as long.
            let wanted =
                unsafe { (api.primitive_desc_query_md)(described, api::QUERY_ARGUMENT, which) };
            // SAFETY: `wanted` is not null here, and lives as long as the description that gave it.
            let is_unused = wanted.is_null() || unsafe { (api.memory_desc_get_size)(wanted) } == 0;
            let memory = match (tensor, workspace) {
                (None, _) if is_unused => continue,
                (None, Some(workspace)) if which == arg::WORKSPACE => workspace,
                (None, _) => self.memory(wanted, api::ALLOCATE)?,
                (Some(Tensor { dtype, shape, strides, data, flags }), _) => {
                    let own = self.describe(*dtype, shape, Some(strides))?;
                    // SAFETY: `own` has just been made and is kept, and `wanted` is null, which this allows, or lives
                    // as long as the description that gave it.
                    match unsafe { (api.memory_desc_equal)(own, wanted) } {
                        0 => self.link((own, *data), (wanted, api::ALLOCATE), *flags)?,
                        _ => self.memory(wanted, *data)?,
                    }
                }
            };
            workspace = workspace.or(Some(memory).filter(|_| which == arg::WORKSPACE));
            arguments.push(Argument { which, memory });
        }
        if self.purpose == Purpose::Run {
            let primitive = make!(api, primitive_create(described), primitive_destroy)?;
            self.made.calls.push(Call { primitive, arguments });
        }
        Ok(workspace)
    }
}

/// Describes a primitive on the program's engine, with no attributes.
macro_rules! primitive {
    ($program:ident, $create:ident($($argument:expr),*)) => {{
        let $crate::backend::Onednn { api, engine, .. } = $program.library;
        let made = $crate::api::make!(api, $create(engine.raw, $($argument,)* std::ptr::null_mut()), primitive_desc_destroy);
        $program.keep(made?)
    }};
}
pub(crate) use primitive;
