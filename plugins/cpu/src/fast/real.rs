//! The two floating-point types, and what kernels need to know of each.

use bytemuck::Pod;
use etalon_core::Dtype;
use num_traits::{Float, NumAssign};

use super::simd::{Vector, arch, portable};

/// `matrixmultiply`'s sgemm or dgemm.
type PortableGemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub trait Real: Float + NumAssign + Pod + Send + Sync {
    type Bits256: Vector<Real = Self>;
    #[cfg(target_arch = "x86_64")]
    type Bits512: Vector<Real = Self>;
    type Portable: Vector<Real = Self>;

    const DTYPE: Dtype;
    const PORTABLE_GEMM: PortableGemm<Self>;
    /// The bits of the mantissa, without the implicit one.
    const MANTISSA_BITS: u32;
    /// The exponent of the largest finite number, which is also the exponent's bias.
    const MAX_EXPONENT: u32;

    fn of(value: f64) -> Self;

    fn wide(self) -> f64;
}

macro_rules! real {
    ($type:ident, $dtype:ident, $gemm:ident, $portable:ident, $bits256:ident, $bits512:ident) => {
        impl Real for $type {
            type Bits256 = arch::$bits256;
            #[cfg(target_arch = "x86_64")]
            type Bits512 = arch::$bits512;
            type Portable = portable::$portable;

            const DTYPE: Dtype = Dtype::$dtype;
            const PORTABLE_GEMM: PortableGemm<Self> = matrixmultiply::$gemm;
            const MANTISSA_BITS: u32 = $type::MANTISSA_DIGITS - 1;
            const MAX_EXPONENT: u32 = $type::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
        }
    };
}

real!(f32, F32, sgemm, F32x4, F32x8, F32x16);
real!(f64, F64, dgemm, F64x2, F64x4, F64x8);
