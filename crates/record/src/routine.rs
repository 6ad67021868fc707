//! The routines of BLAS by their typed names: which arguments each takes, and which case they stand for.

use std::collections::HashMap;
use std::sync::LazyLock;

use etalon_core::Dtype;
use etalon_ops::{Draft, Error, Kind, Op, Registry};

/// What is noted of a call: each argument that is not an array, in the order of CBLAS.
pub(crate) type Words = [i64; 11];

/// The kinds of alpha and beta. Libraries have paths of their own for the first three, and no other value is kept.
const SCALARS: [&str; 5] = ["0", "1", "-1", "0.5", "0.5+0.5i"];
/// The word of a scalar that a log does not show.
pub(crate) const UNKNOWN: i64 = SCALARS.len() as i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// Row-major or column-major. Fortran's interface lacks it.
    Order,
    /// A transposition, a triangle, a diagonal or a side: a number of cblas.h, or a letter.
    Choice,
    Integer,
    Real,
    Complex,
    /// rotm's array, of which the first element says which form it has.
    Flag,
    Array,
}

/// One op of BLAS in one dtype.
#[derive(Debug)]
pub(crate) struct Routine {
    op: &'static Op,
    pub(crate) dtype: Dtype,
    /// Each with the name of its parameter.
    pub(crate) arguments: Vec<(&'static str, Argument)>,
}

static ROUTINES: LazyLock<HashMap<String, Routine>> = LazyLock::new(|| {
    let typed = |op: &'static Op| {
        let dtypes = op.dtypes().iter().filter(|dtype| !dtype.is_low_precision());
        dtypes.map(move |&dtype| (op.routine(dtype), Routine::new(op, dtype)))
    };
    Registry::builtin().iter().filter(|op| op.level().is_some()).flat_map(typed).collect()
});

impl Routine {
    /// Such as `dgemm` or `izamax`.
    pub(crate) fn named(name: &str) -> Option<&'static Routine> {
        ROUTINES.get(name)
    }

    fn new(op: &'static Op, dtype: Dtype) -> Routine {
        let param = |name: &str| op.params.iter().find(|param| param.name == name);
        let mut arguments = Vec::new();
        for &name in op.blas_arguments() {
            let argument = match (name, param(name).map(|param| param.kind)) {
                ("order", _) => Argument::Order,
                (_, Some(Kind::Word(_))) => Argument::Choice,
                (_, Some(Kind::Size)) => Argument::Integer,
                ("alpha" | "beta", Some(Kind::Complex)) if dtype.is_complex() => Argument::Complex,
                ("alpha" | "beta", _) => Argument::Real,
                ("h", _) => Argument::Flag,
                // rot's sine and cosine are an operand's values, and come last.
                (_, Some(_)) => break,
                (_, None) => Argument::Array,
            };
            arguments.push((if argument == Argument::Flag { "flag" } else { name }, argument));
            let step =
                ["ld", "inc"].into_iter().find_map(|prefix| param(&format!("{prefix}{name}")));
            arguments.extend(step.map(|param| (param.name, Argument::Integer)));
        }
        Routine { op, dtype, arguments }
    }

    /// Whether it returns a complex number, which Fortran compilers do in two ways.
    pub(crate) fn returns_complex(&self) -> bool {
        self.dtype.is_complex() && self.op.name.starts_with("dot")
    }

    /// The arguments that have a word.
    pub(crate) fn noted(&self) -> impl Iterator<Item = (&'static str, Argument)> {
        self.arguments.iter().copied().filter(|(_, argument)| *argument != Argument::Array)
    }

    pub(crate) fn draft(&self, words: &Words) -> Result<Draft, Error> {
        let text = |((name, argument), &word): ((&'static str, Argument), &i64)| {
            let text = match argument {
                Argument::Order | Argument::Choice => self.choice(name, word).to_owned(),
                Argument::Real | Argument::Complex => (*SCALARS.get(word as usize)?).to_owned(),
                Argument::Flag if word == UNKNOWN => return None,
                _ => word.to_string(),
            };
            Some((name, text))
        };
        let mut pairs = Vec::from_iter(self.noted().zip(words).filter_map(text));
        pairs.push(("dtype", self.dtype.to_string()));
        Draft::new(self.op).set(pairs.iter().map(|(name, text)| (*name, text.as_str())))
    }

    fn choice(&self, name: &str, word: i64) -> &'static str {
        match (name, word as u8) {
            ("order", 101) => "row",
            ("order", 102) => "col",
            ("uplo", 121 | b'U') => "upper",
            ("uplo", 122 | b'L') => "lower",
            ("diag", 131 | b'N') => "non_unit",
            ("diag", 132 | b'U') => "unit",
            ("side", 141 | b'L') => "left",
            ("side", 142 | b'R') => "right",
            (_, 111 | b'N') => "n",
            (_, 113 | b'C') if self.dtype.is_complex() => "c",
            (_, 112 | 113 | b'T' | b'C') => "t",
            _ => "invalid",
        }
    }
}

/// The word of a real, from the bits of an f64 or, if not `is_double`, of an f32. Comparing floating-point numbers could
/// raise an exception flag, which NumPy reads after each call.
pub(crate) fn scalar_word(bits: u64, is_double: bool) -> i64 {
    let (sign, one) =
        if is_double { (1 << 63, 1f64.to_bits()) } else { (1 << 31, 1f32.to_bits().into()) };
    match bits & (sign - 1) {
        0 => 0,
        magnitude if magnitude == one => 1 + i64::from(bits & sign != 0),
        _ => 3,
    }
}

/// The word of a complex number, from those of its parts.
pub(crate) fn complex_word(real: i64, imaginary: i64) -> i64 {
    if imaginary == 0 { real } else { 4 }
}

/// rotm's flag, which is 0, 1, -1 or -2, from its word as a real.
pub(crate) fn flag_word(real: i64) -> i64 {
    [0, 1, -1, -2][real as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_routine_fits_its_words_and_has_a_case() {
        assert_eq!(ROUTINES.len(), 144);
        for (name, routine) in &*ROUTINES {
            let mut words = Words::default();
            assert!(routine.noted().count() <= words.len(), "{name}");
            for ((name, argument), word) in routine.noted().zip(&mut words) {
                *word = match (name, argument) {
                    (_, Argument::Order) => 102,
                    ("uplo" | "side", _) => b'L'.into(),
                    (_, Argument::Choice) => b'N'.into(),
                    _ if name.starts_with("ld") => 9,
                    _ => 1,
                };
            }
            let case = routine.draft(&words).and_then(Draft::finish).unwrap();
            assert_eq!(case.routine(), *name);
        }
    }

    #[test]
    fn a_scalar_is_known_by_its_kind_alone() {
        for (value, word) in [(0.0, 0), (-0.0, 0), (1.0, 1), (-1.0, 2), (1.5, 3), (f64::NAN, 3)] {
            assert_eq!(scalar_word(value.to_bits(), true), word);
            // The rest of a register is undefined.
            assert_eq!(scalar_word(u64::from((value as f32).to_bits()) | 7 << 32, false), word);
        }
    }
}
