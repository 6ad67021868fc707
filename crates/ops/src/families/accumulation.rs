//! Reductions along axes.

use etalon_core::{Flags, Operand, Step, Value};

use super::{OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE};
use crate::args::Args;
use crate::param::{Arg, join};
use crate::signature::count;
use crate::{Error, Fallback, Group, Kind, Numerics, Op, Param, Signature, Tensor};

pub(super) static SUM: Op = Op {
    name: "sum",
    synonyms: &["reduce_sum"],
    groups: &[Group::Accumulation],
    blas: None,
    about: "z = the sum of x along `axes`; z keeps those axes, with size 1",
    params: &[
        REAL_DTYPE,
        SHAPE,
        Param::new("axis", Kind::Axes, Fallback::Derived("all"), "the axes to reduce"),
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=1000000", "shape=1000x1000/axis=0", "shape=1000x1000/axis=1"],
    example: "shape=4",
    accumulating: None,
    awkward: |dealer, _| {
        let shape = dealer.shape();
        let some =
            dealer.deal(&format!("axes of {}", shape.len()), &Vec::from_iter(1..1 << shape.len()));
        let axes = (0..shape.len()).filter(|axis| some >> axis & 1 == 1);
        format!("{}/axis={}", dealer.array(&shape, &["x", "z"]), join(axes, "x"))
    },
    shape_rule: reduction,
};

pub(super) static MEAN: Op = Op {
    name: "mean",
    synonyms: &["reduce_mean"],
    about: "z = the sum of x along `axes`, divided by the number of terms",
    shape_rule: |args| {
        let signature = reduction(args)?;
        match (count(&signature.tensors[0].shape), count(&signature.tensors[1].shape)) {
            (0.0, 1.0..) => Err(Error::Inconsistent("the mean of no elements is undefined".into())),
            _ => Ok(signature),
        }
    },
    ..SUM
};

fn reduction(args: &mut Args) -> Result<Signature, Error> {
    let shape = args.shape("shape");
    let rank = shape.len() as i64;
    let mut axes: Vec<i64> = (0..rank).collect();
    if args.has("axis") {
        axes = args.axes("axis");
        if let Some(axis) = axes.iter().find(|axis| !(-rank..rank).contains(axis)) {
            return Err(Error::Inconsistent(format!("a shape of rank {rank} has no axis {axis}")));
        }
        axes.iter_mut().for_each(|axis| *axis = axis.rem_euclid(rank));
        axes.sort_unstable();
        axes.dedup();
        args.0.insert("axis", Arg::Axes(axes.clone()));
    }
    let summed: Vec<usize> = axes.iter().map(|&axis| axis as usize).collect();
    let mut kept = shape.clone();
    summed.iter().for_each(|&axis| kept[axis] = 1);
    let tensors = vec![
        Tensor::dense("x", args.dtype(), Flags::READ, &shape),
        Tensor::dense("z", args.dtype(), Flags::WRITE, &kept),
    ];
    let numerics = Numerics::Sums { operand: 0, axes: summed };
    Ok(Signature::new(tensors, count(&shape), numerics).with("axes", Value::Ints(axes)))
}

/// A step of the accumulation group.
#[derive(Clone, Debug)]
pub struct Reduction {
    /// The input.
    pub x: Operand,
    /// The output, of the same rank, with size 1 along the reduced axes.
    pub z: Operand,
    /// The reduced axes, in rising order.
    pub axes: Vec<usize>,
}

impl Reduction {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Reduction> {
        let axes = step.ints("axes")?.iter().map(|&axis| axis as usize).collect();
        Ok(Reduction { x: step.operand("x")?.clone(), z: step.operand("z")?.clone(), axes })
    }

    /// How many elements go into each output.
    pub fn terms(&self) -> usize {
        self.axes.iter().map(|&axis| self.x.shape[axis]).product()
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    #[test]
    fn axes_count_from_either_end_and_are_checked() {
        let case: Case = "sum/shape=2x3x4/axis=-1x0".parse().unwrap();
        assert_eq!(case.id(), "sum/dtype=f32/shape=2x3x4/axis=0x2");
        assert_eq!(case.signature().tensors[1].shape, [1, 3, 1]);
        let error = "mean/shape=5/axis=1".parse::<Case>().unwrap_err();
        assert_eq!(error.to_string(), "a shape of rank 1 has no axis 1");
    }
}
