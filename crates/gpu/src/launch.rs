//! A plan: which kernels to launch, on how many groups, with which arguments.

use std::fmt;

use etalon_core::{BufferId, Dtype};
use etalon_ops::recipe::Place;

use crate::Profile;

/// A language that the kernels can be compiled as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenCL C 1.2.
    Opencl,
    /// CUDA C++.
    Cuda,
}

/// A file of `kernels/`, by its name and its text.
pub(crate) type File = (&'static str, &'static str);

macro_rules! kernel_file {
    ($name:literal) => {
        ($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name)))
    };
}
pub(crate) use kernel_file;

/// A kernel with its macros set. Each is compiled once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The name of its function, and of its last file.
    pub name: &'static str,
    /// The threads in a group.
    pub threads: usize,
    files: Vec<File>,
    macros: Vec<(&'static str, String)>,
    has_low_precision: bool,
}

/// What kernels call a dtype.
pub(crate) fn c_type(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F32 => "float",
        Dtype::F64 => "double",
        Dtype::I8 => "schar",
        Dtype::I32 => "int",
        Dtype::I64 => "long",
        Dtype::BOOL => "uchar",
        _ => unreachable!("no plan takes {dtype}"),
    }
}

impl Kernel {
    /// The kernel of the last file, on vectors of `width` elements. The dtypes are of its inputs and
    /// its output.
    pub(crate) fn new(
        files: &[File],
        profile: Profile,
        dtypes: [Dtype; 2],
        width: usize,
    ) -> Kernel {
        let [real, out] = dtypes.map(c_type);
        let (name, threads) = (files[files.len() - 1].0.trim_end_matches(".c"), profile.threads());
        let (files, macros) = (files.to_vec(), Vec::new());
        let kernel = Kernel { name, threads, files, macros, has_low_precision: false }
            .with("REAL", real)
            .with("OUT", out)
            .with("WIDTH", width)
            .with("THREADS", threads)
            .with("ALIGNED", profile.either(1, 0));
        match dtypes[1] {
            Dtype::I8 => kernel.with("OUT_LIMIT", i8::MAX),
            Dtype::I32 => kernel.with("OUT_LIMIT", i32::MAX),
            Dtype::I64 => kernel.with("OUT_LIMIT", i64::MAX),
            _ => kernel,
        }
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl fmt::Display) -> Kernel {
        self.macros.push((name, value.to_string()));
        self
    }

    /// With the dialect's words for low precision, and `half.h`. Its Real must be float.
    pub(crate) fn with_low_precision(self) -> Kernel {
        Kernel { has_low_precision: true, ..self }
    }

    /// With the dtypes of those among x, y, z and w that are in half precision, as `storage.h` takes them.
    pub(crate) fn storing(self, halves: impl IntoIterator<Item = Option<Dtype>>) -> Kernel {
        let names = ["X_AS", "Y_AS", "Z_AS", "W_AS"].into_iter().zip(halves);
        names.fold(self, |kernel, (name, half)| match half {
            Some(half) => kernel.with(name, half).with_low_precision(),
            None => kernel,
        })
    }

    /// The whole text to compile. A compiler's messages will name the files that it is made from.
    pub(crate) fn source(&self, dialect: Dialect) -> String {
        let [prelude, low_precision] = match dialect {
            Dialect::Opencl => [kernel_file!("opencl.h"), kernel_file!("opencl_low_precision.h")],
            Dialect::Cuda => [kernel_file!("cuda.h"), kernel_file!("cuda_low_precision.h")],
        };
        let mut files = vec![prelude, kernel_file!("common.h"), kernel_file!("storage.h")];
        if self.has_low_precision {
            files.extend([low_precision, kernel_file!("half.h")]);
        }
        let macros = self.macros.iter().map(|(name, value)| format!("#define {name} {value}\n"));
        let files = files.iter().chain(&self.files);
        macros.chain(files.map(|(name, text)| format!("#line 1 \"{name}\"\n{text}"))).collect()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let macros: Vec<_> =
            self.macros.iter().map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "{}<{}>", self.name, macros.join(" "))
    }
}

/// An argument that is passed by value.
#[derive(Clone)]
pub enum Value {
    /// An `Index`, or a structure of them.
    Indices(Vec<i64>),
    /// A `Real`.
    F32(f32),
    /// A `Real`.
    F64(f64),
}

impl Value {
    /// As the kernel takes it.
    pub fn bytes(&self) -> Vec<u8> {
        match self {
            Value::Indices(all) => all.iter().flat_map(|index| index.to_ne_bytes()).collect(),
            Value::F32(value) => value.to_ne_bytes().into(),
            Value::F64(value) => value.to_ne_bytes().into(),
        }
    }
}

/// An argument of a kernel. `M` stands for device memory.
#[derive(Clone)]
pub enum Argument<M> {
    /// A pointer to the start of some memory.
    Memory(M),
    /// Anything else.
    Value(Value),
}

impl<M: fmt::Debug> fmt::Debug for Argument<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Argument::Memory(memory) => memory.fmt(f),
            Argument::Value(Value::F32(value)) => value.fmt(f),
            Argument::Value(Value::F64(value)) => value.fmt(f),
            // As in a C initialiser, what is left out is zero.
            Argument::Value(Value::Indices(all)) => {
                let last = all.iter().rposition(|&index| index != 0).unwrap_or(0);
                f.debug_set().entries(&all[..=last]).finish()
            }
        }
    }
}

impl<M> Argument<M> {
    pub(crate) fn indices(all: impl IntoIterator<Item = i64>) -> Self {
        Argument::Value(Value::Indices(all.into_iter().collect()))
    }

    pub(crate) fn index(index: usize) -> Self {
        Argument::indices([index as i64])
    }

    pub(crate) fn real(dtype: Dtype, value: f64) -> Self {
        Argument::Value(if dtype == Dtype::F32 {
            Value::F32(value as f32)
        } else {
            Value::F64(value)
        })
    }
}

/// One launch, on a grid of one dimension. It touches only its operands' elements, and scratch memory.
#[derive(Clone, Debug)]
pub struct Launch<M> {
    /// What to launch.
    pub kernel: Kernel,
    /// The number of groups, at least one.
    pub groups: usize,
    /// In the order of the kernel's parameters.
    pub arguments: Vec<Argument<M>>,
}

/// Device memory, as a plan names it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage {
    Buffer(BufferId),
    Scratch(usize),
}

impl From<Place> for Storage {
    /// A recipe's temporaries are the first pieces of scratch memory.
    fn from(place: Place) -> Storage {
        match place {
            Place::Buffer(id) => Storage::Buffer(id),
            Place::Temporary(index) => Storage::Scratch(index),
        }
    }
}

/// How to run one step.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) launches: Vec<Launch<Storage>>,
    /// The bytes of each piece of scratch memory.
    pub(crate) scratch: Vec<usize>,
    /// How many of those hold something that a later launch will need.
    pub(crate) taken: usize,
}

impl Plan {
    pub(crate) fn scratch(&mut self, dtype: Dtype, elements: usize) -> Storage {
        self.taken += 1;
        self.scratch.resize(self.scratch.len().max(self.taken), 0);
        let bytes = &mut self.scratch[self.taken - 1];
        *bytes = (elements * dtype.size()).max(*bytes);
        Storage::Scratch(self.taken - 1)
    }

    /// Scratch memory for so many elements of f32, as a recipe's views name it.
    pub(crate) fn temporary(&mut self, elements: usize) -> Place {
        self.scratch(Dtype::F32, elements);
        Place::Temporary(self.taken - 1)
    }
}
