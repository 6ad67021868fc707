//! What a routine's name and family say about it.

use etalon_core::Dtype;

/// Routines that have the same operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// swap, scal, copy, axpy, rot and rotm.
    Vectors,
    Dot,
    /// nrm2, asum and iamax.
    Measure,
    Rotg,
    Rotmg,
    MatrixVector,
    TriangleVector,
    /// ger, syr, her2 and the like.
    Update,
    Gemm,
    /// symm and hemm.
    Symm,
    /// syrk, herk, syr2k and her2k.
    RankK,
    TriangleMatrix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Full,
    Band,
    Packed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Matrix {
    General,
    Symmetric,
    Hermitian,
    Triangular,
}

/// One routine, in all its dtypes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    pub(super) name: &'static str,
    pub(super) family: Family,
    /// In the order of CBLAS. An array stands for its leading dimension or increment too.
    pub(super) arguments: &'static [&'static str],
}

impl Form {
    pub(crate) fn level(self) -> u8 {
        use Family::*;
        match self.family {
            Vectors | Dot | Measure | Rotg | Rotmg => 1,
            MatrixVector | TriangleVector | Update => 2,
            Gemm | Symm | RankK | TriangleMatrix => 3,
        }
    }

    pub(super) fn has(self, argument: &str) -> bool {
        self.arguments.contains(&argument)
    }

    /// Above level 1, the first letter of a name is the kind of its matrix.
    pub(super) fn matrix(self) -> Matrix {
        match (self.level(), &self.name[..1]) {
            (2.., "s") => Matrix::Symmetric,
            (2.., "h") => Matrix::Hermitian,
            (2.., "t") => Matrix::Triangular,
            _ => Matrix::General,
        }
    }

    /// And the second letter is its storage.
    pub(super) fn storage(self) -> Storage {
        match (self.level(), &self.name[1..2]) {
            (2, "b") => Storage::Band,
            (2, "p") => Storage::Packed,
            _ => Storage::Full,
        }
    }

    pub(super) fn solves(self) -> bool {
        self.matrix() == Matrix::Triangular && self.name.get(2..3) == Some("s")
    }

    /// The operand that the kind and the storage are of.
    pub(super) fn matrix_name(self) -> &'static str {
        if self.family == Family::RankK { "c" } else { "a" }
    }
}

/// What BLAS calls an op in one dtype.
pub(crate) fn typed_name(op: &str, dtype: Dtype) -> String {
    let letter = |dtype| match dtype {
        Dtype::F32 => 's',
        Dtype::F64 => 'd',
        Dtype::C32 => 'c',
        _ => 'z',
    };
    let (own, part) = (letter(dtype), letter(dtype.part()));
    match (op, dtype.is_complex()) {
        ("iamax", _) => format!("i{own}amax"),
        ("dot" | "ger", true) => format!("{own}{op}u"),
        ("nrm2" | "asum", true) => format!("{part}{own}{op}"),
        ("rot", true) => format!("{own}{part}rot"),
        ("scal_real", _) => format!("{own}{part}scal"),
        _ => format!("{own}{op}"),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Case, OPS};

    #[test]
    fn there_are_as_many_typed_routines_in_each_level_as_blas_has() {
        let count = |level| -> usize {
            OPS.iter().filter(|op| op.level() == Some(level)).map(|op| op.dtypes().len()).sum()
        };
        assert_eq!([1, 2, 3].map(count), [48, 66, 30]);
    }

    #[test]
    fn irregular_names_find_their_op_and_dtype() {
        for (name, id) in [
            ("izamax", "iamax/dtype=c64"),
            ("scnrm2", "nrm2/dtype=c32"),
            ("dzasum", "asum/dtype=c64"),
            ("ZDSCAL", "scal_real/dtype=c64"),
            ("csrot", "rot/dtype=c32"),
            ("cdotu", "dot/dtype=c32"),
            ("dotc", "dotc/dtype=c32"),
        ] {
            assert_eq!(format!("{name}/n=2").parse::<Case>().unwrap().id(), format!("{id}/n=2"));
        }
    }
}
