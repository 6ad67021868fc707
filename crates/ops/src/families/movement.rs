//! Ops that move elements and compute nothing.

use etalon_core::{Dtype, Flags, Value};

use super::{OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::Fallback::{Derived, Required};
use crate::args::Args;
use crate::error::require;
use crate::param::{Arg, MAX_RANK, join};
use crate::{Error, Group, Kind, Numerics, Op, Param, Signature, Tensor, Values};

macro_rules! params {
    ($($own:expr),*) => { &[REAL_DTYPE, SHAPE, $($own,)* VIEW, OFFSET_X, OFFSET_Z] };
}

/// The operands of `concat`, in order.
pub(crate) const JOINED: [&str; MAX_RANK + 1] =
    ["x", "y1", "y2", "y3", "y4", "y5", "y6", "y7", "y8"];

pub(crate) static TRANSPOSE: Op = Op {
    name: "transpose",
    synonyms: &["permute"],
    groups: &[Group::Custom],
    blas: None,
    about: "z = x with its axes reordered: axis i of z is axis permutation[i] of x",
    params: params!(Param::new("permutation", Kind::Axes, Derived("reversed"), "each axis once")),
    shorthands: &[],
    usual: &["shape=1000x1000", "shape=8x128x12x64/permutation=0x2x1x3"],
    example: "shape=2x3",
    accumulating: None,
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        let mut left: Vec<usize> = (0..shape.len()).collect();
        let order =
            join((0..shape.len()).map(|_| left.swap_remove(sampler.below(left.len()))), "x");
        format!("{}/permutation={order}", sampler.array(&shape, &["x", "z"]))
    },
    definition: None,
    shape_rule: transpose,
};

pub(crate) static CONCAT: Op = Op {
    name: "concat",
    synonyms: &["concatenate"],
    about: "z = x, y1, y2 and so on, joined along `axis`",
    params: params!(
        Param::new("axis", Kind::Axes, Derived("0"), "the axis to join along"),
        Param::new("lengths", Kind::Shape, Derived("that of x"), "of y1, y2 and so on, along it")
    ),
    usual: &["shape=1000000", "shape=8x64x56x56/axis=1", "shape=10000x16/axis=1/lengths=32x16"],
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        let (axis, others) = (sampler.below(shape.len()), sampler.draw("others", &[1, 1, 2, 3, 8]));
        let lengths = join((0..others).map(|_| sampler.below(2 * shape[axis] / others + 2)), "x");
        format!("{}/axis={axis}/lengths={lengths}", sampler.array(&shape, &["x", "z"]))
    },
    definition: None,
    shape_rule: concat,
    ..TRANSPOSE
};

pub(crate) static SLICE: Op = Op {
    name: "slice",
    synonyms: &["strided_slice"],
    about: "z[i] = x[start + i * step], along each axis",
    params: params!(
        Param::new(
            "start",
            Kind::Shape,
            Derived("the end that the step leads from"),
            "the first index"
        ),
        Param::new("step", Kind::Steps, Derived("1"), "negative to go backwards"),
        Param::new("to", Kind::Shape, Derived("all that fit"), "the shape of z")
    ),
    usual: &["shape=2000x2000/start=500x500/to=1000x1000", "shape=2000000/step=2"],
    edge_case: |sampler, _| {
        let shape = sampler.filled_shape();
        let start = join(shape.iter().map(|&size| sampler.below(size)), "x");
        let step = join(shape.iter().map(|_| sampler.draw("step", &[1, 1, 1, 2, 3, -1, -2])), "x");
        format!("{}/start={start}/step={step}", sampler.array(&shape, &["x", "z"]))
    },
    definition: None,
    shape_rule: slice,
    ..TRANSPOSE
};

pub(crate) static GATHER: Op = Op {
    name: "gather",
    synonyms: &["take"],
    about: "z = the slices of x along `axis` that `indices`, a vector of i64, names",
    params: params!(
        Param::new("axis", Kind::Axes, Derived("0"), "the axis to pick along"),
        Param::new("indices", Kind::Size, Required, "how many are picked")
    ),
    usual: &["shape=30522x768/indices=512", "shape=1000x1000/axis=1/indices=1000"],
    example: "shape=2x3/indices=2",
    edge_case: |sampler, _| {
        let shape = sampler.filled_shape();
        let axis = sampler.below(shape.len());
        let indices = sampler.below(2 * shape[axis] + 2);
        format!("{}/axis={axis}/indices={indices}", sampler.array(&shape, &["x", "z"]))
    },
    definition: None,
    shape_rule: gather,
    ..TRANSPOSE
};

pub(crate) static PAD: Op = Op {
    name: "pad",
    synonyms: &[],
    about: "z = x, surrounded by `value`",
    params: params!(
        Param::new("before", Kind::Shape, Required, "the elements ahead of x on each axis"),
        Param::new("after", Kind::Shape, Derived("before"), "the elements behind it"),
        Param::real("value", "0", "what fills them")
    ),
    usual: &["shape=1000x1000/before=8x8", "shape=8x64x56x56/before=0x0x1x1"],
    example: "shape=2/before=1",
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        let mut side = || join(shape.iter().map(|&size| sampler.below(size.min(4) + 1)), "x");
        let (before, after, value) = (side(), side(), sampler.draw("value", &[0.0, -1.5]));
        format!(
            "{}/before={before}/after={after}/value={value}",
            sampler.array(&shape, &["x", "z"])
        )
    },
    definition: None,
    shape_rule: pad,
    ..TRANSPOSE
};

/// An op that moves as many elements from its inputs as z has.
fn moved(args: &Args, mut tensors: Vec<Tensor>, z: &[usize]) -> Signature {
    let z = Tensor::output("z", args, z);
    let bytes = z.bytes() + z.bytes().min(tensors.iter().map(Tensor::bytes).sum());
    tensors.push(z);
    let mut signature = Signature::new(tensors, 0.0, Numerics::Elementwise);
    signature.cost.bytes = bytes;
    signature
}

fn one_for_each_axis<T>(name: &str, list: Vec<T>, rank: usize) -> Result<Vec<T>, Error> {
    let why = || format!("{name} has {} numbers, but the shape has {rank} axes", list.len());
    require(list.len() == rank, why).map(|()| list)
}

/// A list of sizes, which the id leaves out if it is the usual one.
fn sizes_or(args: &mut Args, name: &str, usual: Vec<usize>) -> Result<Vec<usize>, Error> {
    match args.differs(name, &Arg::Shape(usual.clone())) {
        true => one_for_each_axis(name, args.shape(name), usual.len()),
        false => Ok(usual),
    }
}

fn transpose(args: &mut Args) -> Result<Signature, Error> {
    let shape = args.shape("shape");
    let reversed: Vec<i64> = (0..shape.len() as i64).rev().collect();
    let is_given = args.differs("permutation", &Arg::Axes(reversed.clone()));
    let order = if is_given { args.axes("permutation") } else { reversed.clone() };
    require(
        order.len() == shape.len() && reversed.iter().all(|axis| order.contains(axis)),
        || format!("permutation must have each axis from 0 to {} once", shape.len() - 1),
    )?;
    let z: Vec<usize> = order.iter().map(|&axis| shape[axis as usize]).collect();
    let x = Tensor::input("x", args, &shape);
    Ok(moved(args, vec![x], &z).with("permutation", Value::Ints(order)))
}

fn concat(args: &mut Args) -> Result<Signature, Error> {
    let mut shape = args.shape("shape");
    let axis = args.settled_axis(shape.len(), 0)?;
    let own = vec![shape[axis]];
    let is_given = args.differs("lengths", &Arg::Shape(own.clone()));
    let lengths = [own.clone(), if is_given { args.shape("lengths") } else { own }].concat();
    let input = |(name, &length)| {
        shape[axis] = length;
        Tensor::input(name, args, &shape)
    };
    let inputs = JOINED.into_iter().zip(&lengths).map(input).collect();
    shape[axis] = lengths.into_iter().fold(0, usize::saturating_add);
    Ok(moved(args, inputs, &shape).with_ints("axis", &[axis]))
}

fn slice(args: &mut Args) -> Result<Signature, Error> {
    let shape = args.shape("shape");
    let ones = vec![1; shape.len()];
    let is_given = args.differs("step", &Arg::Axes(ones.clone()));
    let step =
        one_for_each_axis("step", if is_given { args.axes("step") } else { ones }, shape.len())?;
    let ends = shape
        .iter()
        .zip(&step)
        .map(|(size, &step)| if step < 0 { size.saturating_sub(1) } else { 0 });
    let start = sizes_or(args, "start", ends.collect())?;
    let mut most = Vec::new();
    for (axis, ((&size, &start), &step)) in shape.iter().zip(&start).zip(&step).enumerate() {
        let reach = step.unsigned_abs() as usize;
        require(start < size, || format!("axis {axis} has {size} elements, so none at {start}"))?;
        require((1..=1 << 31).contains(&reach), || {
            format!("a step is {step}, but must be from 1 to 2^31, of either sign")
        })?;
        most.push(if step < 0 { start } else { size - 1 - start } / reach + 1);
    }
    let to = sizes_or(args, "to", most.clone())?;
    require(to.iter().zip(&most).all(|(size, most)| size <= most), || {
        format!("to is {}, but only {} fit", join(&to, "x"), join(&most, "x"))
    })?;
    let x = Tensor::input("x", args, &shape);
    Ok(moved(args, vec![x], &to).with_ints("start", &start).with("step", Value::Ints(step)))
}

fn gather(args: &mut Args) -> Result<Signature, Error> {
    let mut shape = args.shape("shape");
    let (axis, picked) = (args.settled_axis(shape.len(), 0)?, args.size("indices"));
    require(shape[axis] > 0, || format!("axis {axis} has no elements to pick"))?;
    let indices = Tensor::dense("indices", Dtype::I64, Flags::READ, &[picked]);
    let inputs =
        vec![Tensor::input("x", args, &shape), indices.holding(Values::Below(shape[axis]))];
    shape[axis] = picked;
    Ok(moved(args, inputs, &shape).with_ints("axis", &[axis]))
}

fn pad(args: &mut Args) -> Result<Signature, Error> {
    let shape = args.shape("shape");
    let before = one_for_each_axis("before", args.shape("before"), shape.len())?;
    let after = sizes_or(args, "after", before.clone())?;
    let grown = |axis: usize| shape[axis].saturating_add(before[axis]).saturating_add(after[axis]);
    let z: Vec<usize> = (0..shape.len()).map(grown).collect();
    let x = Tensor::input("x", args, &shape);
    Ok(moved(args, vec![x], &z).with_ints("before", &before).with_scalars(args, &["value"]))
}

#[cfg(test)]
mod tests {
    use crate::Case;
    use crate::param::join;

    fn z(id: &str) -> String {
        let shape = |case: Case| join(&case.signature().tensors.last().unwrap().shape, "x");
        id.parse().map_or_else(|error: crate::Error| error.to_string(), shape)
    }

    #[test]
    fn each_shape_follows_or_the_cause_is_named() {
        assert_eq!(z("transpose/shape=2x3x4/permutation=1x2x0"), "3x4x2");
        assert_eq!(z("concat/shape=2x3/axis=-1/lengths=0x5"), "2x8");
        assert_eq!(z("slice/shape=7x7/start=1x5/step=2x-3"), "3x2");
        assert_eq!(z("gather/shape=5x3/indices=9"), "9x3");
        assert_eq!(z("pad/shape=2x3/before=1x0/after=0x4"), "3x7");
        assert_eq!(z("slice/shape=7/start=3/to=5"), "to is 5, but only 4 fit");
        assert_eq!(z("pad/shape=2x3/before=1"), "before has 1 numbers, but the shape has 2 axes");
        assert!(z("transpose/shape=2x3/permutation=1x1").contains("each axis from 0 to 1 once"));
    }
}
