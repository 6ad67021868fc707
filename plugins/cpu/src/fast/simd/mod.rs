//! Instruction sets: which the processor has, and how to compile code for one. No other module knows of them.

#[cfg_attr(target_arch = "aarch64", path = "neon/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86/mod.rs")]
pub mod arch;
pub mod half;
pub mod hints;
mod lanes;
mod math;
#[cfg(test)]
pub mod model;
pub mod portable;
mod vector;
mod words;

use std::fmt;

use etalon_core::{Error, Result};

pub use self::arch::{F32x8, Words8};
pub use self::lanes::Lanes;
pub(super) use self::lanes::along;
pub use self::vector::{Vector, square};
pub use self::words::{Convert, OnWords, Words};

/// The width of a path's vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    #[cfg(target_arch = "x86_64")]
    Bits512,
    /// A register of AVX2, or two of NEON.
    Bits256,
    Portable,
}

/// A path that this processor can run. Kernels rely on there being no other way to make one. Any but `portable` also
/// has [`F32x8`] and [`Words8`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(&'static str, Width);

/// Calls a function that is generic in a [`Vector`], and then in any further types, with the vector of this real type on
/// a path. With `else`, that is the value on the portable path, for which the function is not compiled.
macro_rules! on_path {
    ($simd:expr, $real:ty, $function:ident $(::<$($more:ty),+>)? ($($argument:expr),*)) => {
        $crate::fast::simd::on_path!(
            $simd, $real, $function $(::<$($more),+>)? ($($argument),*),
            else $function::<<$real as $crate::fast::real::Real>::Portable $($(, $more)+)?>($($argument),*)
        )
    };
    ($simd:expr, $real:ty, $function:ident $(::<$($more:ty),+>)? ($($argument:expr),*), else $portable:expr) => {
        match $simd.width() {
            #[cfg(target_arch = "x86_64")]
            $crate::fast::simd::Width::Bits512 => {
                $function::<<$real as $crate::fast::real::Real>::Bits512 $($(, $more)+)?>($($argument),*)
            }
            $crate::fast::simd::Width::Bits256 => {
                $function::<<$real as $crate::fast::real::Real>::Bits256 $($(, $more)+)?>($($argument),*)
            }
            $crate::fast::simd::Width::Portable => $portable,
        }
    };
}
pub(super) use on_path;

/// Every path, the fastest first, and whether the processor has it.
fn all() -> impl Iterator<Item = (Simd, bool)> {
    let own = arch::paths().into_iter().map(|(name, width, has)| (Simd(name, width), has));
    own.chain([(Simd("portable", Width::Portable), true)])
}

impl Simd {
    /// The paths that this processor can run, the fastest first.
    pub fn available() -> Vec<Simd> {
        all().filter_map(|(simd, has)| has.then_some(simd)).collect()
    }

    pub fn best() -> Simd {
        Simd::available()[0]
    }

    pub fn named(name: &str) -> Result<Simd> {
        let name = name.to_lowercase();
        match all().find(|(simd, _)| simd.0 == name) {
            Some((simd, true)) => Ok(simd),
            Some(_) => {
                Err(Error::unavailable(format!("this processor has no {name}; leave simd out")))
            }
            None => {
                let names = Vec::from_iter(all().map(|(simd, _)| simd.0));
                Err(Error::bad_option(format!(
                    "simd is `{name}`, but must be {}",
                    names.join(" or ")
                )))
            }
        }
    }

    pub fn width(self) -> Width {
        self.1
    }

    /// This path with narrower vectors, if lines of so many bytes fit those. The idle half of a wider one would only straddle
    /// cache lines.
    pub fn for_bytes(self, bytes: usize) -> Simd {
        let fits = bytes <= size_of::<F32x8>() && !self.is_portable();
        if fits { Simd(self.0, Width::Bits256) } else { self }
    }

    pub fn is_portable(self) -> bool {
        self.1 == Width::Portable
    }

    /// What `user` makes of this path's words. None on the portable path.
    pub fn on_words<U: OnWords>(self, user: U) -> Option<U::Output> {
        arch::on_words(self.0, user)
    }

    /// Runs `work` compiled for this path, so that its plain loops are vectorised. The closure, and
    /// whatever it calls, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(always)]
        unsafe fn enabled<V: Vector, R, F: FnOnce() -> R>(work: F) -> R {
            // SAFETY: the processor has `V`.
            unsafe { V::enabled(work) }
        }
        // SAFETY: the processor has the path.
        unsafe { on_path!(self, f32, enabled::<R, _>(work), else work()) }
    }
}

impl fmt::Display for Simd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
