//! Builds the ggml graph of a step, or of several.
//!
//! A value is a [`Strided`] view of an operand's buffer or of one of the graph's tensors. It becomes
//! a ggml tensor only when an op takes it, so slicing, permuting and broadcasting add no node.

use std::cell::RefCell;
use std::collections::HashMap;
use std::str::FromStr;

use etalon_core::{BufferId, Buffers, Dtype, Error, Flags, Result, Step, trace};
use etalon_ops::recipe::{Place, Strided};

use crate::api::{self, Api, Handle, MAX_DIMS, Raw, call};
use crate::buffer::Buffer;
use crate::device::Device;
use crate::{layout, types};

/// Of one step.
const MAX_TENSORS: usize = 4096;
/// More than the steps of a model have on average.
const USUAL_TENSORS: usize = 16;
/// More than one op and the views of its inputs make between two checks of that limit.
const SPARE_TENSORS: usize = 16;

/// The option `math`: what a product may round its factors to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Math(pub Option<Dtype>);

impl FromStr for Math {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Math, &'static str> {
        match word {
            // ggml has no switch for TF32, which its CUDA backend uses unasked.
            "strict" | "tf32" => Ok(Math(None)),
            "f16" | "bf16" => Ok(Math(Dtype::named(word))),
            _ => Err("it must be strict, tf32, bf16 or f16"),
        }
    }
}

/// A tensor of the graph's own.
struct Temporary {
    raw: Raw,
    /// In the order of its memory.
    shape: Vec<usize>,
    /// The op that writes it whole, while that has no memory yet.
    writer: Option<Raw>,
}

#[derive(Default)]
struct Parts {
    temporaries: Vec<Temporary>,
    /// The ops, in the order in which they run.
    nodes: Vec<Raw>,
    /// Tensors that are written once, before the first call, and what they get.
    constants: Vec<(Raw, Constant)>,
    /// The buffers of weights, each with its type's name.
    weights: Vec<(Handle, String)>,
    /// Constants that steps share, by what they hold.
    tables: HashMap<String, Strided>,
    /// Operands whose memory may be given back once they are copied.
    discardable: Vec<BufferId>,
    /// How many tensors the steps before the latest have.
    earlier_tensors: usize,
}

pub enum Constant {
    Bytes(Vec<u8>),
    /// The elements of a view of a constant operand, in row-major order.
    Operand(Strided),
}

pub struct Graph<'a> {
    pub device: &'a Device,
    pub api: &'a Api,
    pub math: Math,
    pub context: Handle,
    /// The tensors that the context has room for, beyond those of one step.
    room: usize,
    buffers: &'a Buffers<Buffer>,
    parts: RefCell<Parts>,
}

/// Makes a tensor in a graph's context, by `ggml_NAME`.
macro_rules! op {
    ($graph:expr, $name:ident($($argument:expr),*)) => {
        $crate::api::call!($graph.api.$name, $graph.context.raw $(, $argument)*)
    };
}
pub(crate) use op;

/// ggml's `ne` for a shape: the innermost size first, and in weights where an element is a block.
pub fn dimensions(dtype: Dtype, shape: &[usize]) -> [i64; MAX_DIMS] {
    let mut sizes = [1; MAX_DIMS];
    sizes.iter_mut().zip(shape.iter().rev()).for_each(|(ne, &size)| *ne = size as i64);
    sizes[0] *= dtype.format().numbers() as i64;
    sizes
}

impl<'a> Graph<'a> {
    /// With room for at least one step, and usually for `steps`.
    pub fn new(
        device: &'a Device,
        math: Math,
        buffers: &'a Buffers<Buffer>,
        steps: usize,
    ) -> Result<Graph<'a>> {
        let room = steps.saturating_sub(1) * USUAL_TENSORS;
        let (api, most) = (&device.api, room + MAX_TENSORS + SPARE_TENSORS);
        let bytes =
            most * call!(api.tensor_overhead) + call!(api.graph_overhead_custom, most, false);
        Ok(Graph {
            device,
            api,
            math,
            context: api.context(bytes)?,
            room,
            buffers,
            parts: RefCell::default(),
        })
    }

    /// Whether another step might not fit.
    pub fn is_full(&self) -> bool {
        self.tensor_count() > self.room
    }

    /// Notes that the next nodes are this step's.
    pub fn begin(&self, step: &Step) {
        let parts = &mut *self.parts.borrow_mut();
        parts.earlier_tensors = self.tensor_count();
        let discardable =
            step.operands().iter().filter(|own| own.flags.contains(Flags::DISCARDABLE));
        parts.discardable.extend(discardable.map(|own| own.buffer));
    }

    fn tensor_count(&self) -> usize {
        call!(self.api.used_mem, self.context.raw) / call!(self.api.tensor_overhead)
    }

    fn has_room(&self) -> Result<()> {
        match self.tensor_count() - self.parts.borrow().earlier_tensors < MAX_TENSORS {
            true => Ok(()),
            false => {
                Err(Error::unsupported(format!("its graph would have over {MAX_TENSORS} tensors")))
            }
        }
    }

    /// A contiguous tensor of at most four axes, with no memory and no op.
    pub fn new_tensor(&self, dtype: Dtype, shape: &[usize]) -> Result<Raw> {
        self.has_room()?;
        let (number, [a, b, c, d]) = (types::number(dtype)?, dimensions(dtype, shape));
        Ok(op!(self, new_tensor_4d(number, a, b, c, d)))
    }

    fn register(
        &self,
        (raw, writer): (Raw, Option<Raw>),
        dtype: Dtype,
        shape: &[usize],
    ) -> Result<Strided> {
        let temporaries = &mut self.parts.borrow_mut().temporaries;
        let whole = layout::dense(Place::Temporary(temporaries.len()), dtype, shape);
        temporaries.push(Temporary { raw, shape: shape.to_vec(), writer });
        within_int(&whole).map(|()| whole)
    }

    /// Row-major memory for [`copy`](Graph::copy) to fill.
    pub fn temporary(&self, dtype: Dtype, shape: &[usize]) -> Result<Strided> {
        let count = [shape.iter().product()];
        let own = if shape.len() <= MAX_DIMS { shape } else { &count };
        let whole = self.register((self.new_tensor(dtype, own)?, None), dtype, own)?;
        Ok(layout::reshaped(&whole, shape))
    }

    /// A constant of the graph's own. `contents` names its bytes, so that they are made once.
    pub fn table(
        &self,
        contents: String,
        dtype: Dtype,
        shape: &[usize],
        bytes: impl FnOnce() -> Vec<u8>,
    ) -> Result<Strided> {
        if let Some(known) = self.parts.borrow().tables.get(&contents) {
            return Ok(known.clone());
        }
        let raw = self.new_tensor(dtype, shape)?;
        // Together, these keep the allocator from sharing its memory.
        call!(self.api.set_input, raw);
        call!(self.api.set_output, raw);
        let (table, bytes) = (self.register((raw, None), dtype, shape)?, bytes());
        let parts = &mut *self.parts.borrow_mut();
        parts.constants.push((raw, Constant::Bytes(bytes)));
        Ok(parts.tables.entry(contents).or_insert(table).clone())
    }

    /// A number in f32, broadcast to a shape.
    pub fn scalar(&self, value: f64, shape: &[usize]) -> Result<Strided> {
        let bytes = (value as f32).to_ne_bytes();
        let one = self.table(format!("{bytes:?}"), Dtype::F32, &[1], || bytes.into())?;
        Ok(Strided { shape: shape.to_vec(), strides: vec![0; shape.len()], ..one })
    }

    /// Takes over a tensor in a buffer of its own, which is to hold a constant operand.
    pub fn adopt(&self, raw: Raw, buffer: (Handle, String), of: &Strided) -> Result<Strided> {
        self.parts.borrow_mut().weights.push(buffer);
        self.parts.borrow_mut().constants.push((raw, Constant::Operand(of.clone())));
        self.register((raw, None), of.dtype, &of.shape)
    }

    fn schedule(&self, node: Raw, dtype: Dtype) -> Result<()> {
        if !self.device.supports(node) {
            let op = api::name(call!(self.api.op_desc, node));
            return Err(Error::unsupported(format!(
                "this ggml device has no such {op} in {dtype}"
            )));
        }
        self.parts.borrow_mut().nodes.push(node);
        Ok(())
    }

    /// Adds an op if the device has it, and gives its result, which is contiguous in this shape.
    pub fn node(&self, node: Raw, dtype: Dtype, shape: &[usize]) -> Result<Strided> {
        self.schedule(node, dtype)?;
        self.register((node, Some(node)), dtype, shape)
    }

    /// The same for an op whose result is not contiguous, but for which `ordered` is a permutation that is.
    pub fn permuted_node(&self, node: Raw, ordered: Raw, shape: &[usize]) -> Result<Strided> {
        self.schedule(node, Dtype::F32)?;
        self.register((ordered, Some(node)), Dtype::F32, shape)
    }

    /// Adds a copy between two tensors, which converts the type.
    pub fn cpy(&self, from: &Strided, to: &Strided) -> Result<()> {
        let [source, target] = [self.tensor(from)?, self.tensor(to)?];
        self.schedule(op!(self, cpy(source, target)), to.dtype)
    }

    /// Has the op that makes `x` write straight into an operand, if they have one layout.
    pub fn redirect(&self, x: &Strided, to: &Strided) -> Result<bool> {
        let (Place::Temporary(index), Place::Buffer(buffer)) = (x.place, to.place) else {
            return Ok(false);
        };
        let own = &mut self.parts.borrow_mut().temporaries[index];
        let count = own.shape.iter().product();
        let is_whole = x.count() == count && layout::span(x) == count;
        let fits = is_whole && layout::have_same_layout(x, to) && self.is_aligned(to);
        let Some(writer) = own.writer.take_if(|_| fits) else { return Ok(false) };
        self.api.place(writer, &self.buffers.get(buffer).handle, to.offset * to.dtype.size())?;
        Ok(true)
    }

    pub fn is_aligned(&self, x: &Strided) -> bool {
        (x.offset * x.dtype.size()).is_multiple_of(self.device.alignment)
    }

    /// The ggml tensor for a view that is neither empty nor broadcast, and [fits one](layout::fits_a_tensor).
    pub fn tensor(&self, x: &Strided) -> Result<Raw> {
        self.has_room()?;
        let size = x.dtype.size();
        let (base, offset) = match x.place {
            Place::Temporary(index) => {
                let own = &self.parts.borrow().temporaries[index];
                let is_whole = dimensions(x.dtype, &own.shape) == dimensions(x.dtype, &x.shape);
                if is_whole && layout::is_contiguous(x) {
                    return Ok(own.raw);
                }
                (own.raw, x.offset)
            }
            Place::Buffer(buffer) => {
                let buffer = &self.buffers.get(buffer).handle;
                if layout::is_contiguous(x) && self.is_aligned(x) {
                    let leaf = self.new_tensor(x.dtype, &x.shape)?;
                    return self.api.place(leaf, buffer, x.offset * size).map(|()| leaf);
                }
                // Only a view may start anywhere.
                let ahead = x.offset * size % self.device.alignment / size;
                let leaf = self.new_tensor(x.dtype, &[ahead + layout::span(x)])?;
                self.api.place(leaf, buffer, (x.offset - ahead) * size)?;
                (leaf, ahead)
            }
        };
        Ok(self.view(base, x, offset * size))
    }

    /// A view whose first dimension is any with a stride of 1, which is then permuted to its place.
    fn view(&self, base: Raw, x: &Strided, offset: usize) -> Raw {
        let mut sizes = dimensions(Dtype::F32, &x.shape);
        let mut strides = [0; MAX_DIMS];
        strides.iter_mut().zip(x.strides.iter().rev()).for_each(|(nb, &own)| *nb = own as usize);
        let is_unit = |&axis: &usize| sizes[axis] == 1 || strides[axis] == 1;
        let first = (0..MAX_DIMS).find(is_unit).expect("a view that fits a tensor");
        let mut axes = [0, 1, 2, 3];
        axes.swap(0, first);
        sizes.swap(0, first);
        strides.swap(0, first);
        strides[0] = 1;
        // Kernels assert that strides rise, even along a dimension of one element.
        for axis in (1..MAX_DIMS).filter(|&axis| sizes[axis] == 1) {
            strides[axis] = strides[axis - 1] * sizes[axis - 1] as usize;
        }
        let ([a, b, c, d], [_, nb1, nb2, nb3]) = (sizes, strides.map(|own| own * x.dtype.size()));
        let a = a * x.dtype.format().numbers() as i64;
        let view = op!(self, view_4d(base, a, b, c, d, nb1, nb2, nb3, offset));
        if first == 0 { view } else { op!(self, permute(view, axes[0], axes[1], axes[2], axes[3])) }
    }

    /// Allocates the temporaries, and loads the constants, which repacks those in an extra buffer.
    pub fn finish(self) -> Result<Compiled> {
        let (api, size) = (self.api, self.tensor_count().max(1));
        let graph = op!(self, new_graph_custom(size, false));
        let Parts { nodes, constants, weights, discardable, .. } = self.parts.take();
        nodes.iter().for_each(|&node| call!(api.build_forward_expand, graph, node));
        let allocator = call!(api.gallocr_new, self.device.buffer_type);
        let allocator = Handle::new("gallocr_new", allocator, api.gallocr_free)?;
        if !nodes.is_empty() && !call!(api.gallocr_alloc_graph, allocator.raw, graph) {
            return Err(api::out_of_memory("gallocr_alloc_graph"));
        }
        for (tensor, constant) in constants {
            let bytes = match constant {
                Constant::Bytes(bytes) => bytes,
                Constant::Operand(x) => {
                    let bytes = self.read(&x);
                    let buffer =
                        discardable.iter().find(|&&buffer| x.place == Place::Buffer(buffer));
                    buffer.inspect(|&&buffer| self.buffers.get(buffer).discard());
                    bytes
                }
            };
            call!(api.backend_tensor_set, tensor, bytes.as_ptr(), 0, bytes.len());
        }
        Ok(Compiled { graph, nodes, _allocator: allocator, weights, _context: self.context })
    }

    /// The bytes of a view of an operand, in row-major order.
    pub fn read(&self, x: &Strided) -> Vec<u8> {
        let Place::Buffer(buffer) = x.place else { unreachable!("only an operand is constant") };
        let size = x.dtype.size();
        let mut stored = vec![0; layout::span(x) * size];
        self.buffers.get(buffer).get(self.device, x.offset * size, &mut stored);
        if layout::is_contiguous(x) {
            return stored;
        }
        let mut ordered = Vec::with_capacity(x.count() * size);
        for mut index in 0..x.count() {
            let mut position = 0;
            for (len, &stride) in x.shape.iter().zip(&x.strides).rev() {
                position += index % len * stride as usize;
                index /= len;
            }
            ordered.extend_from_slice(&stored[position * size..][..size]);
        }
        ordered
    }
}

/// Refuses a tensor that is too large for ggml's kernels, most of which count in `int`.
pub fn within_int(x: &Strided) -> Result<()> {
    match i32::try_from(x.count().saturating_mul(x.dtype.format().numbers())) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::unsupported("ggml's kernels take fewer than 2^31 elements")),
    }
}

/// A prepared step, or several.
pub struct Compiled {
    graph: Raw,
    nodes: Vec<Raw>,
    _allocator: Handle,
    weights: Vec<(Handle, String)>,
    _context: Handle,
}

impl Compiled {
    #[inline]
    pub fn run(&self, Device { api, backend, .. }: &Device) -> Result<()> {
        if self.nodes.is_empty() {
            return Ok(());
        }
        let shown = || {
            let ops = self.nodes.iter().map(|&node| api::name(call!(api.op_desc, node)));
            let weights = Vec::from_iter(self.weights.iter().map(|(_, name)| name.as_str()));
            format!("nodes=[{}], weights=[{}]", Vec::from_iter(ops).join(" "), weights.join(" "))
        };
        let compute = || call!(api.backend_graph_compute_async, backend.raw, self.graph);
        let status =
            trace::call("ggml_backend_graph_compute_async", shown, compute, i32::to_string);
        api::check("backend_graph_compute_async", status)
    }
}
