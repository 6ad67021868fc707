//! Which of a library's symbols are routines of BLAS or LAPACK, in all the ways in which builds spell them.

use crate::routine::Routine;

/// The second and third letters of LAPACK's names, which are the kind of matrix or of helper.
const LAPACK_KINDS: &str = "bb bd di gb ge gg gt hb he hf hg hp hs la op or pb pf po pp ps pt sb sf sp st sy tb tf tg tp tr tz un up";
/// How other routines go on after their first letter.
const EXTENSIONS: [&str; 12] = [
    "axpby", "sdot", "dsdot", "imatcopy", "omatcopy", "bgem", "hgem", "samin", "damin", "camin",
    "zamin", "rscl",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interface {
    /// Scalars by value: CBLAS and LAPACKE.
    C,
    /// Everything by reference.
    Fortran,
    /// The same, under a name with no underscore, which any other function could have too.
    Bare,
}

/// What a symbol's name says.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Spelling {
    /// Such as `dgemm` or `dgetrf`.
    pub(crate) routine: String,
    pub(crate) interface: Interface,
    /// Whether it marks 64-bit integers.
    pub(crate) is_wide: bool,
}

impl Spelling {
    /// None unless it could be a routine's.
    pub(crate) fn of(symbol: &str) -> Option<Spelling> {
        // NumPy's and SciPy's wheels add the prefix.
        let whole = symbol.strip_prefix("scipy_").unwrap_or(symbol);
        let narrow =
            ["_64_", "64_", "_64"].into_iter().find_map(|suffix| whole.strip_suffix(suffix));
        let (name, is_wide) = (narrow.unwrap_or(whole), narrow.is_some());
        if let Some(name) = name.strip_prefix("cblas_").or(name.strip_prefix("LAPACKE_")) {
            let routine = name.trim_end_matches("_sub").trim_end_matches("_work").to_owned();
            return Some(Spelling { routine, interface: Interface::C, is_wide });
        }
        let name = name.strip_suffix('_').unwrap_or(name);
        if !(4..=24).contains(&name.len()) || !name.starts_with(|c| "sdcziSDCZI".contains(c)) {
            return None;
        }
        let routine = name.to_ascii_lowercase();
        let is_lapack = !routine.starts_with('i')
            && LAPACK_KINDS.split(' ').any(|kind| routine[1..].starts_with(kind));
        let is_extension = EXTENSIONS.iter().any(|stem| routine[1..].starts_with(stem));
        let interface = if whole.ends_with('_') { Interface::Fortran } else { Interface::Bare };
        (is_lapack || is_extension || Routine::named(&routine).is_some()).then_some(Spelling {
            routine,
            interface,
            is_wide,
        })
    }

    /// Whether only a BLAS or a LAPACK would define it.
    pub(crate) fn is_telltale(&self) -> bool {
        self.interface != Interface::Bare
            && (Routine::named(&self.routine).is_some() || self.routine.ends_with("getrf"))
    }
}

#[cfg(test)]
mod tests {
    use super::Interface::{Bare, C, Fortran};
    use super::*;

    #[test]
    fn each_builds_spelling_is_read_and_other_names_are_let_be() {
        for (symbol, routine, interface, is_wide) in [
            ("cblas_dgemm", "dgemm", C, false),
            ("scipy_cblas_zdotc_sub64_", "zdotc", C, true),
            ("cblas_isamax_64", "isamax", C, true),
            ("LAPACKE_dgesv_work", "dgesv", C, false),
            ("dnrm2_", "dnrm2", Fortran, false),
            ("scipy_dgemm_", "dgemm", Fortran, false),
            ("scipy_dsyevd_64_", "dsyevd", Fortran, true),
            ("saxpby_", "saxpby", Fortran, false),
            ("DGEMM_64", "dgemm", Bare, true),
        ] {
            let routine = routine.to_owned();
            assert_eq!(Spelling::of(symbol), Some(Spelling { routine, interface, is_wide }));
        }
        for symbol in ["solve_", "step_", "lsame_", "xerbla_", "init_", "_ZN3foo", "sé", "d"] {
            assert_eq!(Spelling::of(symbol), None, "{symbol}");
        }
    }
}
