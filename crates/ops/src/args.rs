//! The parameter values of a case, as its op's shape rule reads them.

use std::collections::BTreeMap;

use etalon_core::Dtype;

use crate::blas::Scalar;
use crate::param::Arg;

/// Values by parameter name. An accessor panics if the op has no such parameter of that kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Args(pub(crate) BTreeMap<&'static str, Arg>);

macro_rules! accessor {
    ($name:ident, $variant:ident, $type:ty) => {
        pub(crate) fn $name(&self, name: &str) -> $type {
            match self.0.get(name) {
                Some(Arg::$variant(value)) => Clone::clone(value),
                other => panic!("{name} is {other:?}"),
            }
        }
    };
}

impl Args {
    accessor!(size, Size, usize);
    accessor!(word, Word, &'static str);
    accessor!(shape, Shape, Vec<usize>);
    accessor!(axes, Axes, Vec<i64>);
    accessor!(increment, Increment, isize);
    accessor!(exact_scalar, Scalar, Scalar);
    accessor!(dtype_of, Dtype, Dtype);

    pub(crate) fn dtype(&self) -> Dtype {
        self.dtype_of("dtype")
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.word(name) == "true"
    }

    /// A scalar as the case's dtype holds it, so that backend and reference use the same number.
    pub(crate) fn complex(&self, name: &str) -> Scalar {
        let Scalar { re, im } = self.exact_scalar(name);
        let held = |part: f64| {
            if self.dtype().part() == Dtype::F32 { f64::from(part as f32) } else { part }
        };
        Scalar::new(held(re), held(im))
    }

    /// The same, for one that is real.
    pub(crate) fn scalar(&self, name: &str) -> f64 {
        self.complex(name).re
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether a parameter differs from its derived default. If it does not, the id leaves it out.
    pub(crate) fn differs(&mut self, name: &str, derived: &Arg) -> bool {
        self.0.retain(|key, value| *key != name || value != derived);
        self.has(name)
    }
}
