//! NaN and infinities in BLAS, the layers and the ops that move data.
//!
//! Something is required of an element only where IEEE 754 and the reference BLAS agree on it, and
//! every sound algorithm gives it. The array ops have rules of their own, in their references.

mod allowed;
mod rules;
mod solve;

use etalon_core::{Result, Step};
use etalon_ops::Timed;
use etalon_ops::blas::Routine;

pub use self::allowed::Allowed;
use self::rules::Latitude;
pub use self::rules::Special;
use crate::{Allowance, Claim, Expected, Output, claim};

/// What each value of each output may be, when `buffers` hold dense inputs with these special values.
pub fn allowed(
    step: &Step,
    special: Special,
    allowance: impl Into<Allowance>,
    buffers: &[&[u8]],
) -> Result<Vec<Vec<Allowed>>> {
    let latitude = Latitude::of(step, special);
    let routine = Routine::read(step).ok();
    if let Some(Routine::TriangleVector(problem) | Routine::TriangleMatrix(problem)) = routine
        && problem.solves
    {
        return Ok(vec![solve::allowed(problem, latitude, buffers)?]);
    }
    if (step.op(), special) == ("iamax", Special::Nan) {
        // The reference passes over NaN, and LAPACK's proposed rule returns the first. Both give a place.
        let n = step.operand("x")?.count() as f64;
        let place = Expected { value: (n + 1.0) / 2.0, bound: (n - 1.0) / 2.0 };
        return Ok(vec![vec![Allowed::Near(place)]]);
    }
    let Claim::Elements(references) = claim(step, Timed::Compute, allowance, buffers)? else {
        return Err(step.unsupported());
    };
    let each = references.iter().zip(Output::all(step)).map(|(reference, output)| {
        let mut all = vec![Expected::default(); output.count()];
        for some in output.stored(0..all.len()) {
            reference.elements(some.start, &mut all[some]);
        }
        let elements = all.chunks(output.parts());
        elements.flat_map(|parts| parts.iter().map(|&part| latitude.allowed(part, parts))).collect()
    });
    Ok(each.collect())
}

#[cfg(test)]
mod tests {
    use super::Special::{Infinity, Masked, Nan};
    use super::*;
    use crate::testing::step;

    const INF: f32 = f32::INFINITY;
    const NAN: f32 = f32::NAN;

    /// For each value of the first output, which of 0, 2, inf, -inf and NaN are allowed.
    fn admitted(id: &str, special: Special, data: &[&[f32]]) -> String {
        let buffers = Vec::from_iter(data.iter().map(|data| bytemuck::cast_slice(data)));
        let all = allowed(&step(id), special, crate::Math::Strict, &buffers).unwrap();
        let words = all[0].iter().map(|allowed| {
            let tried = [0.0, 2.0, INF, -INF, NAN].map(f64::from).into_iter();
            etalon_ops::join(tried.filter(|&value| allowed.admits(value, &[value])), " ")
        });
        etalon_ops::join(words, ", ")
    }

    #[test]
    fn a_real_result_is_what_ieee_754_gives() {
        let x = [INF, 1.0, -INF];
        assert_eq!(admitted("scal/n=3/alpha=0", Infinity, &[&x]), "NaN, 0, NaN");
        assert_eq!(admitted("nrm2/n=3", Infinity, &[&x, &[]]), "inf");
        assert_eq!(admitted("nrm2/n=1", Nan, &[&[NAN], &[]]), "NaN");
        assert_eq!(admitted("dot/n=3", Infinity, &[&x, &[1.0; 3], &[]]), "NaN");
        assert_eq!(
            admitted("gemm/m=3/n=1/k=1/alpha=2", Infinity, &[&x, &[1.0], &[]]),
            "inf, 2, -inf"
        );
    }

    #[test]
    fn a_complex_product_and_a_convolution_may_turn_an_infinity_into_nan() {
        assert_eq!(
            admitted("cscal/n=2/alpha=2", Infinity, &[&[INF, 1.0, 1.0, 0.0]]),
            "inf -inf NaN, inf -inf NaN, 2, 0"
        );
        assert_eq!(
            admitted("convolve/m=2/n=1", Infinity, &[&[INF, 1.0], &[2.0], &[]]),
            "inf -inf NaN, 2 inf -inf NaN"
        );
    }

    #[test]
    fn nan_reaches_every_later_unknown_of_its_own_system() {
        let (a, b) = ([1.0; 9], [1.0, 1.0, NAN, 1.0, 1.0, 1.0]);
        assert_eq!(
            admitted("trsm/m=3/n=2/uplo=lower", Nan, &[&a, &b]),
            "0 2 inf -inf NaN, 0 2, NaN, 0 2, NaN, 0 2"
        );
    }

    #[test]
    fn a_masked_logit_gives_zero_unless_its_whole_row_is_masked() {
        assert_eq!(
            admitted("softmax/shape=2x2", Masked, &[&[-INF, 1.0, -INF, -INF], &[]]),
            "0, , 0 2 inf -inf NaN, 0 2 inf -inf NaN"
        );
    }
}
