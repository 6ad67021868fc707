//! Names and sizes for the integer newtypes of the boundary.

use std::fmt;
use std::ops::BitOr;

use crate::{DeviceKind, Dtype, Flags};

const DTYPES: [(Dtype, &str, usize); 7] = [
    (Dtype::F32, "f32", 4),
    (Dtype::F64, "f64", 8),
    (Dtype::C32, "c32", 8),
    (Dtype::C64, "c64", 16),
    (Dtype::I32, "i32", 4),
    (Dtype::I64, "i64", 8),
    (Dtype::BOOL, "bool", 1),
];

impl Dtype {
    /// The dtype that is written `name` in a case id.
    pub fn named(name: &str) -> Option<Dtype> {
        DTYPES.iter().find(|known| known.1 == name).map(|known| known.0)
    }

    /// Whether this version of the crate knows the dtype. A backend is shown no other.
    pub fn is_known(self) -> bool {
        DTYPES.iter().any(|known| known.0 == self)
    }

    /// The bytes in one element.
    ///
    /// # Panics
    /// If the dtype is not known.
    pub fn size(self) -> usize {
        DTYPES.iter().find(|known| known.0 == self).expect("a known dtype").2
    }

    /// The dtype of a complex number's two parts, the real one first. Any other dtype is its own.
    #[inline]
    pub fn part(self) -> Dtype {
        match self {
            Dtype::C32 => Dtype::F32,
            Dtype::C64 => Dtype::F64,
            other => other,
        }
    }

    /// The parts of an element: two if it is complex, and else one.
    #[inline]
    pub fn parts(self) -> usize {
        1 + usize::from(self.is_complex())
    }

    /// Whether it is f32 or f64.
    pub fn is_real(self) -> bool {
        matches!(self, Dtype::F32 | Dtype::F64)
    }

    /// Whether each element has two parts.
    #[inline]
    pub fn is_complex(self) -> bool {
        self.part() != self
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DTYPES.iter().find(|known| known.0 == *self) {
            Some(known) => f.write_str(known.1),
            None => write!(f, "dtype {}", self.0),
        }
    }
}

impl Flags {
    /// Whether every bit of `other` is set.
    pub fn contains(self, other: Flags) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Flags {
    type Output = Flags;

    fn bitor(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            DeviceKind::CPU => "cpu",
            DeviceKind::GPU => "gpu",
            _ => "other",
        })
    }
}
