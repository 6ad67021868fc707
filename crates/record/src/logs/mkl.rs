//! `MKL_VERBOSE DGEMM(N,T,4,5,6,0x7ffd1,0x55a0,4,0x55b0,5,0x7ffd2,0x55c0,4) 1.25us CNR:OFF ...`
//!
//! A call through CBLAS is shown as the column-major call that it comes to, and a scalar by its address.

use crate::recording::{Recording, Tally};
use crate::routine::{Argument, Routine, UNKNOWN, Words};

pub(super) fn read(line: &str, recording: &mut Recording) {
    let Some((name, arguments, ns)) = split(line) else { return };
    let name = name.trim_end_matches("_64").to_ascii_lowercase();
    let values = arguments.split(',').filter(|value| !value.starts_with("0x") && *value != "(nil)");
    let draft =
        Routine::named(&name).and_then(|routine| Some(routine.draft(&words(routine, values)?)));
    recording.add(&name, draft, Tally { count: 1, ns });
}

fn split(line: &str) -> Option<(&str, &str, f64)> {
    let (name, rest) = line.split_once('(').filter(|(name, _)| !name.contains(' '))?;
    let (arguments, rest) = rest.split_once(") ")?;
    let time = rest.split_whitespace().next()?;
    let units = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];
    let ns = units
        .iter()
        .find_map(|(unit, size)| Some(time.strip_suffix(unit)?.parse::<f64>().ok()? * size));
    // The line that names the version has brackets too, but no time.
    Some((name, arguments, ns?))
}

/// From a call's choices and integers, in the order of Fortran's interface.
fn words<'a>(routine: &Routine, mut values: impl Iterator<Item = &'a str>) -> Option<Words> {
    let mut words = Words::default();
    for ((_, argument), word) in routine.noted().zip(&mut words) {
        *word = match argument {
            Argument::Order => 102,
            Argument::Choice => values.next()?.bytes().next()?.to_ascii_uppercase().into(),
            Argument::Integer => values.next()?.parse().ok()?,
            _ => UNKNOWN,
        };
    }
    Some(words)
}
