//! Every routine, with its parameters in the order of an id and its arguments in that of CBLAS.

use etalon_core::Dtype;

use super::edge_cases::draw;
use super::mixed::OUT;
use super::operands::signature;
use crate::Fallback::{Derived, Is, Required};
use crate::blas_form::{Family, Form};
use crate::families::{OFFSET_X, OFFSET_Y, WIDE_DTYPE as REAL};
use crate::{Group, Kind, Op, Param};

const ANY: Param =
    Param { kind: Kind::Dtype(&[Dtype::F32, Dtype::F64, Dtype::C32, Dtype::C64]), ..REAL };
const COMPLEX: Param =
    Param { kind: Kind::Dtype(&[Dtype::C32, Dtype::C64]), fallback: Is("c32"), ..REAL };
const GEMM_DTYPES: &[Dtype] =
    &[Dtype::F32, Dtype::F64, Dtype::C32, Dtype::C64, Dtype::F16, Dtype::BF16, Dtype::I8];
const ANY_OR_I8: Param = Param { kind: Kind::Dtype(GEMM_DTYPES), ..REAL };
const ANY_OR_HALF: Param = Param { kind: Kind::Dtype(GEMM_DTYPES.split_at(6).0), ..REAL };

const ORDER: Param = Param::word("order", &["row", "col"], "how matrices are stored");
const TRANS: Param =
    Param::word("trans", &["n", "t", "c"], "op(a): as stored, transposed or conjugate");
const TRANS_A: Param = Param { name: "trans_a", ..TRANS };
const TRANS_B: Param = Param { name: "trans_b", about: "op(b), likewise", ..TRANS };
const TRANS_T: Param = Param::word("trans", &["n", "t"], "op(a): as stored, or transposed");
const TRANS_C: Param =
    Param::word("trans", &["n", "c"], "op(a): as stored, or its conjugate transpose");
const SIDE: Param = Param::word("side", &["left", "right"], "the side of b that a stands on");
const UPLO: Param = Param::word("uplo", &["upper", "lower"], "the triangle that is stored");
const DIAG: Param =
    Param::word("diag", &["non_unit", "unit"], "a unit diagonal is ones, and is not read");

const fn size(name: &'static str, about: &'static str) -> Param {
    Param::new(name, Kind::Size, Required, about)
}
const LENGTH: Param = size("n", "the elements of each vector");
const ROWS: Param = size("m", "the rows of a");
const COLUMNS: Param = size("n", "the columns of a");
const SQUARE: Param = size("n", "the rows and columns of the matrix");
const KL: Param = size("kl", "the diagonals below the main one");
const KU: Param = size("ku", "the diagonals above the main one");
const BAND: Param = size("k", "the diagonals on one side of the main one");
const M: Param = size("m", "the rows of the result");
const N: Param = size("n", "the columns of the result");
const K: Param = size("k", "the columns of op(a)");

const ALPHA: Param = Param::new("alpha", Kind::Complex, Is("1"), "scales the product");
const BETA: Param =
    Param::new("beta", Kind::Complex, Is("0"), "scales the output; 0 leaves it unread");
const REAL_ALPHA: Param = Param { kind: Kind::Scalar, ..ALPHA };
const REAL_BETA: Param = Param { kind: Kind::Scalar, ..BETA };
/// A library may skip a scaling by 1, which would leave nothing to time.
const FACTOR: Param = Param::new("alpha", Kind::Complex, Is("-1"), "scales x");
const REAL_FACTOR: Param = Param { kind: Kind::Scalar, ..FACTOR };

const fn real(name: &'static str, default: &'static str, about: &'static str) -> Param {
    Param::new(name, Kind::Scalar, Is(default), about)
}
const COSINE: Param = real("c", "0.6", "the cosine");
const SINE: Param = real("s", "0.8", "the sine");
const FLAG: Param = Param::word(
    "flag",
    &["-1", "0", "1", "-2"],
    "0: h11 = h22 = 1; 1: h12 = 1, h21 = -1; -2: no change",
);
const H11: Param = real("h11", "0.6", "what x takes of x");
const H21: Param = real("h21", "-0.8", "what y takes of x");
const H12: Param = real("h12", "0.8", "what x takes of y");
const H22: Param = real("h22", "0.6", "what y takes of y");

const fn scale(name: &'static str) -> Param {
    real(name, "1", "multiplies the generated input")
}
const fn leading(name: &'static str) -> Param {
    Param::new(name, Kind::Size, Derived("tight"), "the matrix's leading dimension")
}
const LDA: Param = leading("lda");
const LDB: Param = leading("ldb");
const LDC: Param = leading("ldc");
const INCX: Param = Param::new("incx", Kind::Increment, Is("1"), "the step between elements of x");
const INCY: Param = Param::new("incy", Kind::Increment, Is("1"), "the step between elements of y");
const OFFSET_A: Param = Param::offset("offset_a");
const OFFSET_B: Param = Param::offset("offset_b");
const OFFSET_C: Param = Param::offset("offset_c");

type Shorthands = &'static [(&'static str, &'static [&'static str])];
const SIZE_N: Shorthands = &[("size", &["n"])];
const SIZE_MN: Shorthands = &[("size", &["m", "n"])];

/// The usual cases, and a tiny one.
struct Sizes(&'static [&'static str], &'static str);
const NO_SIZES: Sizes = Sizes(&[""], "");
const VECTORS: Sizes = Sizes(&["n=1000", "n=1000000"], "n=4");
const MATRICES: Sizes = Sizes(&["size=256", "size=2048"], "size=4");
const BANDS: Sizes = Sizes(&["n=1000/k=16", "n=20000/k=128"], "n=4/k=1");
const GENERAL_BANDS: Sizes =
    Sizes(&["size=1000/kl=16/ku=16", "size=20000/kl=64/ku=64"], "size=4/kl=1/ku=1");
const PRODUCTS: Sizes = Sizes(&["size=64", "size=256", "size=1024"], "size=4");

/// Each row is a family with what its routines share, and then each routine with its own parameters.
macro_rules! routines {
    ($(
        $family:ident, $sizes:expr, $shorthands:expr, $accumulating:expr, $arguments:tt {
            $($op:ident $name:literal $(or $synonyms:tt)? [$($param:expr),+] $about:literal;)+
        }
    )+) => {
        pub(super) static ROUTINES: &[&Op] = &[$($(&$op),+),+];
        $($(
            pub(crate) static $op: Op = {
                const FORM: Form = Form { name: $name, family: Family::$family, arguments: routines!(@words $arguments) };
                Op {
                    name: $name,
                    synonyms: routines!(@list $($synonyms)?),
                    groups: &[Group::Blas],
                    blas: Some(FORM),
                    about: $about,
                    params: &[$($param),+],
                    shorthands: $shorthands,
                    usual: $sizes.0,
                    example: $sizes.1,
                    accumulating: $accumulating,
                    edge_case: |sampler, choices| draw(&$op, FORM, sampler, choices),
                    definition: None,
                    shape_rule: |args| signature(&$op, FORM, args),
                }
            };
        )+)+
    };
    (@words ($($word:ident)+)) => { &[$(stringify!($word)),+] };
    (@list) => { &[] };
    (@list $list:tt) => { &$list };
}

routines! {
    Vectors, VECTORS, SIZE_N, None, (n x y) {
        SWAP "swap" [ANY, LENGTH, INCX, INCY, OFFSET_X, OFFSET_Y] "exchanges x and y";
        COPY "copy" [ANY, LENGTH, INCX, INCY, OFFSET_X, OFFSET_Y] "y = x";
    }
    Vectors, VECTORS, SIZE_N, None, (n alpha x) {
        SCAL "scal" [ANY, LENGTH, FACTOR, INCX, OFFSET_X] "x = alpha * x";
        SCAL_REAL "scal_real" [COMPLEX, LENGTH, REAL_FACTOR, INCX, OFFSET_X] "x = alpha * x, for a real alpha";
    }
    Vectors, VECTORS, SIZE_N, Some("n=3/alpha=1"), (n alpha x y) {
        AXPY "axpy" [ANY, LENGTH, Param { fallback: Is("1"), ..FACTOR }, INCX, INCY, OFFSET_X, OFFSET_Y]
            "y = alpha * x + y";
    }
    Vectors, VECTORS, SIZE_N, None, (n x y c s) {
        ROT "rot" [ANY, LENGTH, COSINE, SINE, INCX, INCY, OFFSET_X, OFFSET_Y]
            "x, y = c * x + s * y, c * y - s * x";
    }
    Vectors, VECTORS, SIZE_N, None, (n x y h) {
        ROTM "rotm" [REAL, LENGTH, FLAG, H11, H21, H12, H22, INCX, INCY, OFFSET_X, OFFSET_Y]
            "x, y = h11 * x + h12 * y, h21 * x + h22 * y";
    }
    Dot, VECTORS, SIZE_N, None, (n x y result) {
        DOT "dot" or ["dotu"] [ANY, LENGTH, INCX, INCY, OFFSET_X, OFFSET_Y] "result = the sum of x * y";
        DOTC "dotc" [COMPLEX, LENGTH, INCX, INCY, OFFSET_X, OFFSET_Y] "result = the sum of conj(x) * y";
    }
    Measure, VECTORS, SIZE_N, None, (n x result) {
        NRM2 "nrm2" [ANY, LENGTH, INCX, OFFSET_X]
            "result = the Euclidean norm of x, with no overflow or underflow on the way";
        ASUM "asum" [ANY, LENGTH, INCX, OFFSET_X] "result = the sum of |re| + |im| over x";
        IAMAX "iamax" or ["amax"] [ANY, LENGTH, INCX, OFFSET_X]
            "result = the first place in x of the largest |re| + |im|, counted from 1; 0 if n is 0";
    }
    Rotg, NO_SIZES, &[], None, (a b c s) {
        ROTG "rotg" [ANY, scale("scale_a"), scale("scale_b"), OFFSET_A]
            "c and s = the rotation that takes (a, b) to (r, 0); a = r, and a real b = z, which encodes c and s";
    }
    Rotmg, NO_SIZES, &[], None, (d1 d2 x1 y1 param) {
        ROTMG "rotmg"
            [REAL, scale("scale_d1"), scale("scale_d2"), scale("scale_x1"), scale("scale_y1"), Param::offset("offset_param")]
            "param = the flag and h of the rotm that zeroes y1 under the weights d1 and d2; updates d1, d2 and x1";
    }

    MatrixVector, MATRICES, SIZE_MN, Some("m=2/n=3/alpha=1/beta=1"), (order trans m n alpha a x beta y) {
        GEMV "gemv" [ANY_OR_HALF, OUT, ORDER, ROWS, COLUMNS, TRANS, ALPHA, BETA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * op(a) * x + beta * y; an empty a leaves y as it is";
    }
    MatrixVector, GENERAL_BANDS, SIZE_MN, Some("m=2/n=3/kl=1/ku=1/alpha=1/beta=1"), (order trans m n kl ku alpha a x beta y) {
        GBMV "gbmv" [ANY, ORDER, ROWS, COLUMNS, KL, KU, TRANS, ALPHA, BETA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * op(a) * x + beta * y, for a band a; an empty a leaves y as it is";
    }
    MatrixVector, MATRICES, SIZE_N, Some("n=3/alpha=1/beta=1"), (order uplo n alpha a x beta y) {
        SYMV "symv" [REAL, ORDER, SQUARE, UPLO, ALPHA, BETA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * a * x + beta * y, for a symmetric a";
        SPMV "spmv" [REAL, ORDER, SQUARE, UPLO, ALPHA, BETA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * a * x + beta * y, for a symmetric packed a";
        HEMV "hemv" [COMPLEX, ORDER, SQUARE, UPLO, ALPHA, BETA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * a * x + beta * y, for a Hermitian a";
        HPMV "hpmv" [COMPLEX, ORDER, SQUARE, UPLO, ALPHA, BETA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * a * x + beta * y, for a Hermitian packed a";
    }
    MatrixVector, BANDS, SIZE_N, Some("n=3/k=1/alpha=1/beta=1"), (order uplo n k alpha a x beta y) {
        SBMV "sbmv" [REAL, ORDER, SQUARE, BAND, UPLO, ALPHA, BETA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * a * x + beta * y, for a symmetric band a";
        HBMV "hbmv" [COMPLEX, ORDER, SQUARE, BAND, UPLO, ALPHA, BETA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "y = alpha * a * x + beta * y, for a Hermitian band a";
    }
    TriangleVector, MATRICES, SIZE_N, None, (order uplo trans diag n a x) {
        TRMV "trmv" [ANY, ORDER, SQUARE, UPLO, TRANS, DIAG, LDA, INCX, OFFSET_A, OFFSET_X]
            "x = op(a) * x, for a triangular a";
        TPMV "tpmv" [ANY, ORDER, SQUARE, UPLO, TRANS, DIAG, INCX, OFFSET_A, OFFSET_X]
            "x = op(a) * x, for a triangular packed a";
        TRSV "trsv" [ANY, ORDER, SQUARE, UPLO, TRANS, DIAG, LDA, INCX, OFFSET_A, OFFSET_X]
            "x = inverse(op(a)) * x, for a triangular a";
        TPSV "tpsv" [ANY, ORDER, SQUARE, UPLO, TRANS, DIAG, INCX, OFFSET_A, OFFSET_X]
            "x = inverse(op(a)) * x, for a triangular packed a";
    }
    TriangleVector, BANDS, SIZE_N, None, (order uplo trans diag n k a x) {
        TBMV "tbmv" [ANY, ORDER, SQUARE, BAND, UPLO, TRANS, DIAG, LDA, INCX, OFFSET_A, OFFSET_X]
            "x = op(a) * x, for a triangular band a";
        TBSV "tbsv" [ANY, ORDER, SQUARE, BAND, UPLO, TRANS, DIAG, LDA, INCX, OFFSET_A, OFFSET_X]
            "x = inverse(op(a)) * x, for a triangular band a";
    }
    Update, MATRICES, SIZE_MN, Some("m=2/n=3/alpha=1"), (order m n alpha x y a) {
        GER "ger" or ["geru"] [ANY, ORDER, ROWS, COLUMNS, ALPHA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "a = alpha * x * y^T + a";
        GERC "gerc" [COMPLEX, ORDER, ROWS, COLUMNS, ALPHA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "a = alpha * x * y^H + a";
    }
    Update, MATRICES, SIZE_N, Some("n=3/alpha=1"), (order uplo n alpha x a) {
        SYR "syr" [REAL, ORDER, SQUARE, UPLO, ALPHA, LDA, INCX, OFFSET_A, OFFSET_X]
            "a = alpha * x * x^T + a, for a symmetric a";
        SPR "spr" [REAL, ORDER, SQUARE, UPLO, ALPHA, INCX, OFFSET_A, OFFSET_X]
            "a = alpha * x * x^T + a, for a symmetric packed a";
        HER "her" [COMPLEX, ORDER, SQUARE, UPLO, REAL_ALPHA, LDA, INCX, OFFSET_A, OFFSET_X]
            "a = alpha * x * x^H + a, for a Hermitian a";
        HPR "hpr" [COMPLEX, ORDER, SQUARE, UPLO, REAL_ALPHA, INCX, OFFSET_A, OFFSET_X]
            "a = alpha * x * x^H + a, for a Hermitian packed a";
    }
    Update, MATRICES, SIZE_N, Some("n=3/alpha=1"), (order uplo n alpha x y a) {
        SYR2 "syr2" [REAL, ORDER, SQUARE, UPLO, ALPHA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "a = alpha * x * y^T + alpha * y * x^T + a, for a symmetric a";
        SPR2 "spr2" [REAL, ORDER, SQUARE, UPLO, ALPHA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "a = alpha * x * y^T + alpha * y * x^T + a, for a symmetric packed a";
        HER2 "her2" [COMPLEX, ORDER, SQUARE, UPLO, ALPHA, LDA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "a = alpha * x * y^H + conj(alpha) * y * x^H + a, for a Hermitian a";
        HPR2 "hpr2" [COMPLEX, ORDER, SQUARE, UPLO, ALPHA, INCX, INCY, OFFSET_A, OFFSET_X, OFFSET_Y]
            "a = alpha * x * y^H + conj(alpha) * y * x^H + a, for a Hermitian packed a";
    }

    Gemm, PRODUCTS, &[("size", &["m", "n", "k"])], Some("m=2/n=3/k=3/alpha=1/beta=1"), (order trans_a trans_b m n k alpha a b beta c) {
        GEMM "gemm" or ["matmul", "mmul"]
            [ANY_OR_I8, OUT, ORDER, M, N, K, TRANS_A, TRANS_B, ALPHA, BETA, LDA, LDB, LDC, OFFSET_A, OFFSET_B, OFFSET_C]
            "c = alpha * op(a) * op(b) + beta * c; c is not read if beta is 0";
    }
    Symm, PRODUCTS, SIZE_MN, Some("m=2/n=3/alpha=1/beta=1"), (order side uplo m n alpha a b beta c) {
        SYMM "symm" [ANY, ORDER, M, N, SIDE, UPLO, ALPHA, BETA, LDA, LDB, LDC, OFFSET_A, OFFSET_B, OFFSET_C]
            "c = alpha * a * b + beta * c, or with b * a, for a symmetric a";
        HEMM "hemm" [COMPLEX, ORDER, M, N, SIDE, UPLO, ALPHA, BETA, LDA, LDB, LDC, OFFSET_A, OFFSET_B, OFFSET_C]
            "c = alpha * a * b + beta * c, or with b * a, for a Hermitian a";
    }
    RankK, PRODUCTS, &[("size", &["n", "k"])], Some("n=2/k=3/alpha=1/beta=1"), (order uplo trans n k alpha a beta c) {
        SYRK "syrk" [ANY, ORDER, SQUARE, K, UPLO, TRANS_T, ALPHA, BETA, LDA, LDC, OFFSET_A, OFFSET_C]
            "c = alpha * op(a) * op(a)^T + beta * c, for a symmetric c";
        HERK "herk" [COMPLEX, ORDER, SQUARE, K, UPLO, TRANS_C, REAL_ALPHA, REAL_BETA, LDA, LDC, OFFSET_A, OFFSET_C]
            "c = alpha * op(a) * op(a)^H + beta * c, for a Hermitian c";
    }
    RankK, PRODUCTS, &[("size", &["n", "k"])], Some("n=2/k=3/alpha=1/beta=1"), (order uplo trans n k alpha a b beta c) {
        SYR2K "syr2k" [ANY, ORDER, SQUARE, K, UPLO, TRANS_T, ALPHA, BETA, LDA, LDB, LDC, OFFSET_A, OFFSET_B, OFFSET_C]
            "c = alpha * op(a) * op(b)^T + alpha * op(b) * op(a)^T + beta * c, for a symmetric c";
        HER2K "her2k" [COMPLEX, ORDER, SQUARE, K, UPLO, TRANS_C, ALPHA, REAL_BETA, LDA, LDB, LDC, OFFSET_A, OFFSET_B, OFFSET_C]
            "c = alpha * op(a) * op(b)^H + conj(alpha) * op(b) * op(a)^H + beta * c, for a Hermitian c";
    }
    TriangleMatrix, PRODUCTS, &[("size", &["m", "n"]), ("trans_a", &["trans"])], None, (order side uplo trans diag m n alpha a b) {
        TRMM "trmm" [ANY, ORDER, M, N, SIDE, UPLO, TRANS, DIAG, ALPHA, LDA, LDB, OFFSET_A, OFFSET_B]
            "b = alpha * op(a) * b, or with b * op(a), for a triangular a";
        TRSM "trsm" [ANY, ORDER, M, N, SIDE, UPLO, TRANS, DIAG, ALPHA, LDA, LDB, OFFSET_A, OFFSET_B]
            "b = alpha * inverse(op(a)) * b, or with b * inverse(op(a)), for a triangular a";
    }
}
