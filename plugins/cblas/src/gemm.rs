//! `?gemm`, through CBLAS or else through Fortran's symbols.

use std::ffi::{c_char, c_int};
use std::fmt::Debug;

use bytemuck::Pod;
use etalon_core::{Buffers, Error, HostBuffer, Result, arguments, trace};
use etalon_ops::blas::Gemm;
use num_traits::AsPrimitive;

use crate::backend::Call;
use crate::library::Library;

// The enums of cblas.h.
const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;
const NO_TRANS: c_int = 111;
const TRANS: c_int = 112;

type Cblas<T, I> =
    unsafe extern "C" fn(c_int, c_int, c_int, I, I, I, T, *const T, I, *const T, I, T, *mut T, I);
/// The last two are the lengths of the two strings, which Fortran compilers pass unseen.
type Fortran<T, I> = unsafe extern "C" fn(
    &c_char,
    &c_char,
    &I,
    &I,
    &I,
    &T,
    *const T,
    &I,
    *const T,
    &I,
    &T,
    *mut T,
    &I,
    usize,
    usize,
);

/// `T` is the routine's type of element, and `I` the library's type of integer.
pub fn prepare<T: Pod + Debug, I: Copy + Debug + TryFrom<usize> + 'static>(
    library: &Library,
    routine: &str,
    gemm: Gemm,
    buffers: &Buffers<HostBuffer>,
) -> Result<Call>
where
    f64: AsPrimitive<T>,
{
    let integer = |value: usize| {
        I::try_from(value).map_err(|_| {
            Error::unsupported(format!("{value} is too large for this library's integers"))
        })
    };
    let [m, n, k] = gemm.sizes().map(integer);
    let [lda, ldb, ldc] = gemm.leading_dimensions()?.map(integer);
    let (m, n, k, lda, ldb, ldc, [trans_a, trans_b]) =
        (m?, n?, k?, lda?, ldb?, ldc?, gemm.transposed);
    let (alpha, beta, row_major): (T, T, _) = (gemm.alpha.as_(), gemm.beta.as_(), gemm.row_major);

    let [a, b, c] = [gemm.a, gemm.b, gemm.c].map(|m| buffers.get(m.buffer).address::<T>(&m));
    let shown =
        arguments!(row_major, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    let (cblas, fortran) = (format!("cblas_{routine}"), format!("{routine}_"));
    // SAFETY: BLAS fixes these types. The sizes and leading dimensions that each call passes describe
    // exactly the operands that `address` has checked against their buffers.
    unsafe {
        if let Some(call) = library.function::<Cblas<T, I>>(&cblas) {
            let order = if row_major { ROW_MAJOR } else { COLUMN_MAJOR };
            let [trans_a, trans_b] =
                [trans_a, trans_b].map(|trans| if trans { TRANS } else { NO_TRANS });
            return Ok(traced(cblas, shown, move || {
                call(order, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
            }));
        }
        let Some(call) = library.function::<Fortran<T, I>>(&fortran) else {
            return Err(Error::unsupported(format!(
                "the library has neither {cblas} nor {fortran}"
            )));
        };
        let [trans_a, trans_b] =
            [trans_a, trans_b].map(|trans| if trans { b'T' } else { b'N' } as c_char);
        Ok(traced(fortran, shown, move || match row_major {
            // Fortran is column-major, in which a row-major C = A B reads as C' = B' A'.
            true => {
                call(&trans_b, &trans_a, &n, &m, &k, &alpha, b, &ldb, a, &lda, &beta, c, &ldc, 1, 1)
            }
            false => {
                call(&trans_a, &trans_b, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc, 1, 1)
            }
        }))
    }
}

fn traced(function: String, arguments: String, call: impl Fn() + 'static) -> Call {
    Box::new(move || trace::call(&function, || arguments.clone(), &call, |()| "-".to_owned()))
}
