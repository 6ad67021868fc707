//! What an op that is defined at run time must say of its cases.

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;

use etalon_core::{Dtype, Flags, Value};

use crate::args::Args;
use crate::param::Arg;
use crate::{Error, Numerics, Signature, Tensor};

/// What stands behind a user's op.
pub trait Definition: Any + Debug + Send + Sync + RefUnwindSafe {
    /// The step of the case with these parameters, or why there is none. Once it has given a step, it always
    /// gives that one.
    fn outline(&self, params: &[(&'static str, Value)]) -> Result<Outline, String>;
}

/// A step of a user's op, in any dtype.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Its operands, which are row-major with no gaps. There is at least one.
    pub operands: Vec<Slot>,
    /// Its attributes.
    pub attributes: Vec<(String, Value)>,
}

/// An operand of an [`Outline`].
#[derive(Clone, Debug)]
pub struct Slot {
    /// Its name within the op.
    pub name: &'static str,
    /// Its dtype, unless that is the case's.
    pub dtype: Option<Dtype>,
    /// Whether it is read or written, and whether it is constant.
    pub flags: Flags,
    /// Its size along each axis.
    pub shape: Vec<usize>,
}

pub(crate) fn values(args: &Args) -> Vec<(&'static str, Value)> {
    let ints = |all: &[usize]| Value::Ints(all.iter().map(|&size| size as i64).collect());
    let value = |arg: &Arg| match arg {
        Arg::Dtype(_) => None,
        Arg::Size(size) => Some(ints(&[*size])),
        Arg::Increment(step) => Some(Value::Ints(vec![*step as i64])),
        Arg::Scalar(scalar) => Some(Value::Reals(vec![scalar.re])),
        Arg::Word(word @ ("true" | "false")) => Some(ints(&[usize::from(*word == "true")])),
        Arg::Word(word) => Some(Value::Text((*word).to_owned())),
        Arg::Shape(shape) => Some(ints(shape)),
        Arg::Pair(pair) => Some(ints(pair)),
        Arg::Axes(axes) => Some(Value::Ints(axes.clone())),
    };
    args.0.iter().filter_map(|(name, arg)| Some((*name, value(arg)?))).collect()
}

pub(crate) fn signature(definition: &dyn Definition, args: &Args) -> Result<Signature, Error> {
    let Outline { operands, mut attributes } =
        definition.outline(&values(args)).map_err(Error::Inconsistent)?;
    // As in any step, reals are rounded to the dtype of its sums.
    let float = args.dtype().accumulator().float().expect("a floating-point dtype");
    for (_, value) in &mut attributes {
        if let Value::Reals(reals) = value {
            reals.iter_mut().for_each(|real| *real = float.round(*real));
        }
    }
    let tensor = |own: &Slot| {
        Tensor::dense(own.name, own.dtype.unwrap_or(args.dtype()), own.flags, &own.shape)
    };
    let tensors = operands.iter().map(tensor).collect();
    Ok(Signature { attributes, ..Signature::new(tensors, 0.0, Numerics::Elementwise) })
}
