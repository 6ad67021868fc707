//! The ops, one file a family.

pub mod accumulation;
pub mod blas;
pub mod layers;
mod matmul;
mod memory;
pub(crate) mod movement;
pub mod pairwise;
pub mod random;
mod signal;
pub mod transform;

use etalon_core::Dtype;

use crate::view::VIEWS;
use crate::{Error, Fallback, Kind, Op, Param, suggestion};

/// Every op.
pub static OPS: &[&Op] = &[
    &blas::SWAP,
    &blas::SCAL,
    &blas::SCAL_REAL,
    &blas::COPY,
    &blas::AXPY,
    &blas::DOT,
    &blas::DOTC,
    &blas::ROT,
    &blas::ROTG,
    &blas::ROTM,
    &blas::ROTMG,
    &blas::NRM2,
    &blas::ASUM,
    &blas::IAMAX,
    &blas::GEMV,
    &blas::GBMV,
    &blas::SYMV,
    &blas::SBMV,
    &blas::SPMV,
    &blas::HEMV,
    &blas::HBMV,
    &blas::HPMV,
    &blas::TRMV,
    &blas::TBMV,
    &blas::TPMV,
    &blas::TRSV,
    &blas::TBSV,
    &blas::TPSV,
    &blas::GER,
    &blas::GERC,
    &blas::SYR,
    &blas::SPR,
    &blas::SYR2,
    &blas::SPR2,
    &blas::HER,
    &blas::HPR,
    &blas::HER2,
    &blas::HPR2,
    &blas::GEMM,
    &blas::SYMM,
    &blas::HEMM,
    &blas::SYRK,
    &blas::HERK,
    &blas::SYR2K,
    &blas::HER2K,
    &blas::TRMM,
    &blas::TRSM,
    &transform::ABS,
    &transform::NEG,
    &transform::EXP,
    &transform::LOG,
    &transform::SQRT,
    &transform::RECIPROCAL,
    &transform::SIN,
    &transform::COS,
    &transform::TANH,
    &transform::ERF,
    &transform::SIGMOID,
    &transform::RELU,
    &transform::LEAKY_RELU,
    &transform::GELU,
    &transform::FLOOR,
    &transform::CLIP,
    &transform::CAST,
    &pairwise::ADD,
    &pairwise::SUBTRACT,
    &pairwise::MULTIPLY,
    &pairwise::DIVIDE,
    &pairwise::POW,
    &pairwise::MINIMUM,
    &pairwise::MAXIMUM,
    &pairwise::LESS,
    &pairwise::GREATER,
    &pairwise::EQUALS,
    &pairwise::WHERE,
    &accumulation::SUM,
    &accumulation::MEAN,
    &accumulation::PROD,
    &accumulation::REDUCE_MIN,
    &accumulation::REDUCE_MAX,
    &accumulation::NORM1,
    &accumulation::NORM2,
    &accumulation::ARGMAX,
    &accumulation::ARGMIN,
    &accumulation::REDUCE_DOT,
    &accumulation::COSINE_SIMILARITY,
    &accumulation::EUCLIDEAN_DISTANCE,
    &accumulation::MANHATTAN_DISTANCE,
    &accumulation::VARIANCE,
    &accumulation::STANDARD_DEVIATION,
    &random::UNIFORM,
    &random::NORMAL,
    &random::BERNOULLI,
    &movement::TRANSPOSE,
    &movement::CONCAT,
    &movement::SLICE,
    &movement::GATHER,
    &movement::PAD,
    &matmul::BATCH_MATMUL,
    &signal::CONVOLVE,
    &layers::CONV2D,
    &layers::DENSE,
    &layers::MAX_POOL,
    &layers::AVG_POOL,
    &layers::BATCH_NORM,
    &layers::LAYER_NORM,
    &layers::LRN,
    &layers::SOFTMAX,
    &layers::SOFTMAX_CROSS_ENTROPY,
    &layers::IMG_CROP,
    &memory::LINEAR_VIEW,
    &memory::PUT_SCALAR,
];

/// The op with this name, synonym, routine's name or hash, in any letter case.
pub fn find(text: &str) -> Result<&'static Op, Error> {
    let name = text.trim().to_lowercase();
    let hash = name.parse().or_else(|_| name.parse().map(u64::cast_signed)).ok();
    let names = |op: &'static Op| op.synonyms.iter().copied().chain([op.name]);
    let is_it = |op: &&'static Op| {
        names(op).any(|known| known == name)
            || hash == Some(op.hash())
            || op.dtype_of(&name).is_some()
    };
    let named = OPS.iter().copied().find(|op| op.name == name);
    if let Some(op) = named.or_else(|| OPS.iter().copied().find(is_it)) {
        return Ok(op);
    }
    let routines = OPS.iter().filter(|op| op.level().is_some());
    let typed: Vec<_> =
        routines.flat_map(|op| op.dtypes().iter().map(|&dtype| op.routine(dtype))).collect();
    Err(Error::UnknownOp {
        name: text.trim().to_owned(),
        hint: suggestion(
            &name,
            OPS.iter().flat_map(|op| names(op)).chain(typed.iter().map(String::as_str)),
        ),
    })
}

const REAL_DTYPE: Param = Param::new(
    "dtype",
    Kind::Dtype(&[Dtype::F32, Dtype::F64]),
    Fallback::Is("f32"),
    "the type of the elements",
);
const SHAPE: Param = Param::new("shape", Kind::Shape, Fallback::Required, "the shape of x");
const OFFSET_X: Param = Param::offset("offset_x");
const OFFSET_Y: Param = Param::offset("offset_y");
const OFFSET_Z: Param = Param::offset("offset_z");
const IN_PLACE: Param = Param::flag("in_place", "write to x; there is no z");
const VIEW: Param = Param::word("view", VIEWS, "how the inputs lie in memory");

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Case;

    #[test]
    fn names_synonyms_and_hashes_are_unique_and_find_their_op() {
        let mut seen = HashSet::new();
        for op in OPS {
            let hashes = [op.hash().to_string()];
            let typed: Vec<_> = op.dtypes().iter().map(|&dtype| op.routine(dtype)).collect();
            let names = op
                .synonyms
                .iter()
                .copied()
                .chain([op.name, &hashes[0]])
                .chain(typed.iter().map(String::as_str));
            for name in names {
                assert!(seen.insert(name.to_owned()), "{name} is taken");
                assert_eq!(find(name).unwrap().name, op.name);
            }
        }
    }

    #[test]
    fn every_built_in_case_is_valid_and_its_id_reads_back() {
        for op in OPS {
            let usual = op.usual().map(|draft| draft.finish().unwrap());
            for case in usual.chain(op.examples()) {
                for case in case.accumulating_twin().into_iter().chain([case]) {
                    let again: Case = case.id().parse().unwrap();
                    assert_eq!((again.id(), again.signature()), (case.id(), case.signature()));
                }
            }
        }
    }
}
