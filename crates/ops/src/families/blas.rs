//! Routines of BLAS.

use etalon_core::{Dtype, Flags, Operand, Step, Value};

use super::REAL_DTYPE;
use crate::Fallback::{Derived, Is, Required};
use crate::args::Args;
use crate::awkward::Dealer;
use crate::param::Arg;
use crate::signature::stride;
use crate::{Error, Group, Kind, Numerics, Op, Param, Rate, Signature, Tensor};

const TRANSPOSE: Kind = Kind::Word(&["n", "t", "c"]);

pub(super) static GEMM: Op = Op {
    name: "gemm",
    synonyms: &["matmul", "mmul"],
    groups: &[Group::Blas],
    level: Some(3),
    about: "c = alpha * op(a) * op(b) + beta * c; c is not read if beta is 0",
    params: &[
        REAL_DTYPE,
        Param::new("order", Kind::Word(&["row", "col"]), Is("row"), "how matrices are stored"),
        Param::new("m", Kind::Size, Required, "the rows of op(a) and c"),
        Param::new("n", Kind::Size, Required, "the columns of op(b) and c"),
        Param::new("k", Kind::Size, Required, "the columns of op(a) and rows of op(b)"),
        Param::new("trans_a", TRANSPOSE, Is("n"), "op(a): as stored, transposed or conjugate"),
        Param::new("trans_b", TRANSPOSE, Is("n"), "op(b), likewise"),
        Param::new("alpha", Kind::Scalar, Is("1"), "scales the product"),
        Param::new("beta", Kind::Scalar, Is("0"), "scales c"),
        Param::new("lda", Kind::Size, Derived("tight"), "the leading dimension of a"),
        Param::new("ldb", Kind::Size, Derived("tight"), "the leading dimension of b"),
        Param::new("ldc", Kind::Size, Derived("tight"), "the leading dimension of c"),
        Param::offset("offset_a"),
        Param::offset("offset_b"),
        Param::offset("offset_c"),
    ],
    shorthands: &[("size", &["m", "n", "k"])],
    usual: &["size=64", "size=256", "size=1024"],
    example: "size=4",
    accumulating: Some("m=2/n=3/k=3/alpha=1/beta=1"),
    awkward: awkward_gemm,
    shape_rule: gemm,
};

fn awkward_gemm(dealer: &mut Dealer, choices: &Args) -> String {
    let [m, n, k] = dealer.sizes(3, &[511, 513, 1021, 2053], 1 << 22)[..] else {
        unreachable!("three sizes")
    };
    let alpha = dealer.deal("alpha", &[1.0, 1.0, 1.0, 0.0, -1.0, 2.0, 0.7]);
    let beta = dealer.deal("beta", &[0.0, 0.0, 1.0, -2.0, 0.3]);
    let mut text = format!("m={m}/n={n}/k={k}/alpha={alpha}/beta={beta}");
    if !dealer.is_plain() {
        for (name, shape) in
            ["lda", "ldb", "ldc"].into_iter().zip(stored_shapes(choices, [m, n, k]))
        {
            text += &format!(
                "/{name}={}",
                tight(choices, shape) + dealer.deal("padding", &[0, 1, 3, 4, 16])
            );
        }
        text += &dealer.offsets(&["a", "b", "c"]);
    }
    text
}

/// The shapes of A, B and C.
fn stored_shapes(args: &Args, [m, n, k]: [usize; 3]) -> [[usize; 2]; 3] {
    let stored =
        |trans, rows, cols| if args.word(trans) == "n" { [rows, cols] } else { [cols, rows] };
    [stored("trans_a", m, k), stored("trans_b", k, n), [m, n]]
}

/// The least leading dimension of a matrix.
fn tight(args: &Args, [rows, cols]: [usize; 2]) -> usize {
    if args.word("order") == "row" { cols } else { rows }.max(1)
}

fn gemm(args: &mut Args) -> Result<Signature, Error> {
    let [m, n, k] = ["m", "n", "k"].map(|name| args.size(name));
    let (alpha, beta) = (args.scalar("alpha"), args.scalar("beta"));
    let [a, b, c] = stored_shapes(args, [m, n, k]);
    let c_flags = if beta == 0.0 { Flags::WRITE } else { Flags::READ | Flags::WRITE };
    let tensors = vec![
        matrix(args, "a", Flags::READ, a)?,
        matrix(args, "b", Flags::READ, b)?,
        matrix(args, "c", c_flags, c)?,
    ];
    let k_axis = usize::from(args.word("trans_a") == "n");
    let flops = 2.0 * m as f64 * n as f64 * k as f64;
    let mut signature =
        Signature::new(tensors, flops, Numerics::Sums { operand: 0, axes: vec![k_axis] })
            .with("alpha", Value::Reals(vec![alpha]))
            .with("beta", Value::Reals(vec![beta]))
            .rated(Rate::Flops);
    for name in ["order", "trans_a", "trans_b"] {
        signature = signature.with(name, Value::Text(args.word(name).to_owned()));
    }
    if beta != 0.0 {
        // Each call multiplies c by beta, and f32 has room for 60 doublings or halvings.
        let calls = (60.0 / beta.abs().log2().abs()) as u64;
        signature.calls_between_restores = signature.calls_between_restores.min(calls);
    }
    Ok(signature)
}

fn matrix(
    args: &mut Args,
    name: &'static str,
    flags: Flags,
    [rows, cols]: [usize; 2],
) -> Result<Tensor, Error> {
    let row_major = args.word("order") == "row";
    let tight = tight(args, [rows, cols]);
    let ld_name = format!("ld{name}");
    let ld = if args.differs(&ld_name, &Arg::Size(tight)) { args.size(&ld_name) } else { tight };
    if ld < tight {
        let order = if row_major { "row" } else { "column" };
        return Err(Error::Inconsistent(format!(
            "gemm needs {ld_name} >= {tight} for a {order}-major {rows}x{cols} {}, but {ld_name} is {ld}",
            name.to_uppercase()
        )));
    }
    let strides = if row_major { vec![stride(ld), 1] } else { vec![1, stride(ld)] };
    Ok(Tensor { name, dtype: args.dtype(), flags, shape: vec![rows, cols], strides, offset: 0 })
}

/// A `gemm` step.
#[derive(Clone, Debug)]
pub struct Gemm {
    /// op(A), m by k: a transposition is already in its shape and strides.
    pub a: Operand,
    /// op(B), k by n, likewise.
    pub b: Operand,
    /// C, m by n.
    pub c: Operand,
    /// Scales the product.
    pub alpha: f64,
    /// Scales C, which must not be read if this is zero.
    pub beta: f64,
    /// Whether the case is stated in row-major order. The strides already say the same.
    pub row_major: bool,
    /// Whether the case states A and B transposed. The strides already say the same.
    pub transposed: [bool; 2],
}

impl Gemm {
    /// Reads a step of a real dtype, where conjugating changes nothing.
    pub fn read(step: &Step) -> etalon_core::Result<Gemm> {
        let transposed = [step.text("trans_a")? != "n", step.text("trans_b")? != "n"];
        let [mut a, mut b] = [step.operand("a")?.clone(), step.operand("b")?.clone()];
        if ![Dtype::F32, Dtype::F64].contains(&a.dtype) {
            return Err(step.unsupported());
        }
        for (matrix, _) in [&mut a, &mut b].into_iter().zip(transposed).filter(|pair| pair.1) {
            matrix.shape.reverse();
            matrix.strides.reverse();
        }
        Ok(Gemm {
            a,
            b,
            c: step.operand("c")?.clone(),
            alpha: step.real("alpha")?,
            beta: step.real("beta")?,
            row_major: step.text("order")? == "row",
            transposed,
        })
    }

    /// lda, ldb and ldc, for a BLAS library. Strides that those cannot express are unsupported.
    pub fn leading_dimensions(&self) -> etalon_core::Result<[usize; 3]> {
        // A transposed operand has had its strides swapped, so its leading dimension is the other one.
        let leading = |matrix: &Operand, transposed: bool| {
            let (outer, inner) = if self.row_major != transposed { (0, 1) } else { (1, 0) };
            match (usize::try_from(matrix.strides[outer]), matrix.strides[inner]) {
                (Ok(leading), 1) if leading >= matrix.shape[inner].max(1) => Ok(leading),
                _ => Err(etalon_core::Error::unsupported(format!(
                    "BLAS cannot take the strides of `{}`",
                    matrix.name
                ))),
            }
        };
        let [trans_a, trans_b] = self.transposed;
        Ok([leading(&self.a, trans_a)?, leading(&self.b, trans_b)?, leading(&self.c, false)?])
    }

    /// m, n and k.
    pub fn sizes(&self) -> [usize; 3] {
        [self.c.shape[0], self.c.shape[1], self.a.shape[1]]
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    #[test]
    fn a_short_leading_dimension_is_refused_with_the_least_that_fits() {
        let error = "gemm/m=64/n=8/k=512/lda=64".parse::<Case>().unwrap_err().to_string();
        assert_eq!(error, "gemm needs lda >= 512 for a row-major 64x512 A, but lda is 64");
    }

    #[test]
    fn operands_are_described_as_stored() {
        let case: Case = "gemm/order=col/m=2/n=3/k=5/trans_a=t/lda=7/beta=1".parse().unwrap();
        let signature = case.signature();
        let layouts: Vec<_> =
            signature.tensors.iter().map(|t| (&t.shape[..], &t.strides[..])).collect();
        assert_eq!(layouts, [(&[5, 2][..], &[1, 7][..]), (&[5, 3], &[1, 5]), (&[2, 3], &[1, 2])]);
        assert_eq!(
            (signature.cost.flops, signature.cost.bytes),
            (60.0, 4.0 * (10 + 15 + 12) as f64)
        );
    }

    #[test]
    fn a_growing_or_shrinking_c_is_restored_sooner() {
        let calls = |beta| {
            let case: Case = format!("gemm/size=2/beta={beta}").parse().unwrap();
            case.signature().calls_between_restores
        };
        assert_eq!([calls(2.0), calls(-0.25), calls(1e9), calls(1.0)], [60, 30, 2, 1 << 20]);
    }
}
