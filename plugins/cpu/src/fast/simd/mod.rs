//! Instruction sets: which the processor has, and how to compile code for one.

#[cfg(target_arch = "x86_64")]
pub mod half;
pub mod hints;
mod lanes;
mod math;
#[cfg(all(test, target_arch = "x86_64"))]
pub mod model;
pub mod portable;
#[cfg(target_arch = "x86_64")]
mod transpose;
mod vector;
#[cfg(target_arch = "x86_64")]
mod words;
#[cfg(target_arch = "x86_64")]
pub mod x86;
#[cfg(target_arch = "x86_64")]
pub mod x86_words;

use std::fmt;

use etalon_core::{Error, Result};

pub use self::lanes::Lanes;
pub(super) use self::lanes::along;
pub use self::vector::{Vector, square};
#[cfg(target_arch = "x86_64")]
pub use self::words::Words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

/// What low-precision products use beyond AVX-512 itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extensions {
    None,
    Vnni,
    VnniAndBf16,
}

/// A path that this processor can run. Kernels rely on there being no other way to make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Path, Extensions);

const NAMES: [&str; 5] = ["avx512bf16", "avx512vnni", "avx512", "avx2", "portable"];

impl Simd {
    /// The paths that this processor can run, the fastest first.
    pub fn available() -> Vec<Simd> {
        let mut paths = vec![Simd(Path::Portable, Extensions::None)];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
        {
            paths.insert(0, Simd(Path::Avx2, Extensions::None));
            if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw") {
                paths.insert(0, Simd(Path::Avx512, Extensions::None));
                if is_x86_feature_detected!("avx512vnni") {
                    paths.insert(0, Simd(Path::Avx512, Extensions::Vnni));
                    if is_x86_feature_detected!("avx512bf16") {
                        paths.insert(0, Simd(Path::Avx512, Extensions::VnniAndBf16));
                    }
                }
            }
        }
        paths
    }

    pub fn best() -> Simd {
        Simd::available()[0]
    }

    pub fn named(name: &str) -> Result<Simd> {
        let name = name.to_lowercase();
        if !NAMES.contains(&name.as_str()) {
            return Err(Error::bad_option(format!(
                "simd is `{name}`, but must be {}",
                NAMES.join(" or ")
            )));
        }
        let found = Simd::available().into_iter().find(|simd| simd.to_string() == name);
        found.ok_or_else(|| {
            Error::unavailable(format!("this processor has no {name}; leave simd out"))
        })
    }

    pub fn path(self) -> Path {
        self.0
    }

    pub fn extensions(self) -> Extensions {
        self.1
    }

    /// Runs `work` compiled for this path, so that its plain loops are vectorised. The closure, and
    /// whatever it calls, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            // SAFETY: the processor has the path.
            #[cfg(target_arch = "x86_64")]
            Path::Avx512 => unsafe { x86::F32x16::enabled(work) },
            // SAFETY: the processor has the path.
            #[cfg(target_arch = "x86_64")]
            Path::Avx2 => unsafe { x86::F32x8::enabled(work) },
            Path::Portable => work(),
        }
    }
}

/// Calls a function that is generic in a [`Vector`], with the one of this real type on a path.
macro_rules! on_path {
    ($simd:expr, $real:ty, $function:ident($($argument:expr),*)) => {
        match $simd.path() {
            #[cfg(target_arch = "x86_64")]
            $crate::fast::simd::Path::Avx512 => $function::<<$real as $crate::fast::real::Real>::Avx512>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $crate::fast::simd::Path::Avx2 => $function::<<$real as $crate::fast::real::Real>::Avx2>($($argument),*),
            $crate::fast::simd::Path::Portable => $function::<<$real as $crate::fast::real::Real>::Portable>($($argument),*),
        }
    };
}
pub(super) use on_path;

impl fmt::Display for Simd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extension = match self.1 {
            Extensions::None => "",
            Extensions::Vnni => "vnni",
            Extensions::VnniAndBf16 => "bf16",
        };
        f.write_str(&format!("{:?}{extension}", self.0).to_lowercase())
    }
}
