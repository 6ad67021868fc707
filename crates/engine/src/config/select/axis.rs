//! Sweeps: `dtype=f32,f64`, `size=64..4096:x2`, `k=64..512:+64`, `shape=(8,64),(16,64)`, `shape=8x64..512:x2`.

use std::collections::{BTreeSet, HashSet};
use std::str::FromStr;

use etalon_ops::{Draft, Kind, MAX_RANK, Op, excerpt, suggestion};

use super::brackets;
use super::entry::Entry;
use super::limits::{MAX_CASES, check_length, too_many};
use crate::Error;

/// A parameter and the values to give it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    pub(super) key: String,
    pub(crate) values: Vec<String>,
}

impl Axis {
    /// The distinct values of a sweep over whole numbers, such as `0,512..4096:x2`.
    pub fn counts(text: &str) -> Result<Vec<usize>, String> {
        let (axis, mut seen) = (format!("it={text}").parse::<Axis>()?, HashSet::new());
        let count = |value: &String| {
            value
                .replace(',', "")
                .parse()
                .map_err(|_| format!("`{}` is not a whole number", excerpt(value)))
        };
        let all = axis.values.iter().map(count).collect::<Result<Vec<usize>, _>>()?;
        Ok(all.into_iter().filter(|count| seen.insert(*count)).collect())
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Axis, String> {
        let (key, items) =
            text.split_once('=').ok_or("write KEY=VALUES, as in size=64..1024:x2")?;
        let mut values = Vec::new();
        for item in
            split(&without_brackets_around_ranges(items))?.iter().filter(|item| !item.is_empty())
        {
            check_length(key, item)?;
            match item.split_once("..") {
                Some((head, tail)) => {
                    let ([before, first], [rest, after]) = (last_axis(head), first_axis(tail));
                    if after.contains("..") {
                        return Err(format!("only one axis of `{}` can be a range", excerpt(item)));
                    }
                    let range = range(first, rest)?.take(MAX_CASES + 1);
                    values.extend(range.map(|value| format!("{before}{value}{after}")))
                }
                None => values.push(item.to_owned()),
            }
            if values.len() > MAX_CASES {
                return Err(format!("a sweep may have at most {MAX_CASES} cases"));
            }
        }
        if values.is_empty() {
            return Err(format!("{key} has no values"));
        }
        Ok(Axis { key: key.trim().to_lowercase(), values })
    }
}

/// `(8, 64..512:x2)` as `8x64..512:x2`.
fn without_brackets_around_ranges(text: &str) -> String {
    let plain = |part: &str| match part
        .strip_suffix([')', ']'])
        .and_then(|part| part.rsplit_once(['(', '[']))
    {
        Some((before, list)) if list.contains("..") => {
            format!("{before}{}", Vec::from_iter(list.split(',').map(str::trim)).join("x"))
        }
        _ => part.to_owned(),
    };
    text.split_inclusive([')', ']']).map(plain).collect()
}

/// The axes of a shape before its last, with their `x`, and that one.
fn last_axis(text: &str) -> [&str; 2] {
    text.split_at(text.rfind(['x', 'X']).map_or(0, |at| at + 1)).into()
}

/// The end of a range with its step, and the axes that follow. An `x` straight after the colon is the step's.
fn first_axis(text: &str) -> [&str; 2] {
    let mut crosses = text.match_indices(['x', 'X']).map(|(at, _)| at);
    text.split_at(crosses.find(|&at| !text[..at].trim_end().ends_with(':')).unwrap_or(text.len()))
        .into()
}

/// The items between commas, other than those in brackets, and those of a number such as `1,000,000`.
fn split(text: &str) -> Result<Vec<String>, String> {
    let items = brackets::rejoin(&Vec::from_iter(text.split(',').map(str::trim)));
    let digits = |item: &str| item.bytes().take_while(u8::is_ascii_digit).count();
    let is_padded = |item: &String| item.starts_with('0') && digits(item) == 3;
    // Where the first is padded with zeros, so are the others.
    let Some(group) = items[1..].iter().find(|item| is_padded(item) && !is_padded(&items[0]))
    else {
        return Ok(items);
    };
    if items[1..].iter().all(|item| item.len() == 3 && digits(item) == 3) {
        return Ok(vec![items.join(",")]);
    }
    Err(format!(
        "`,{}` could start a value or go on with a number; commas separate values, so write numbers without them",
        excerpt(group)
    ))
}

/// `first..last`, both included, with `:+step` or `:xfactor`.
fn range(first: &str, rest: &str) -> Result<impl Iterator<Item = u64>, String> {
    let (last, step) = rest.split_once(':').unwrap_or((rest, "+1"));
    let whole = |text: &str| {
        text.trim().parse::<u64>().map_err(|_| format!("a range takes whole numbers, not `{text}`"))
    };
    let (first, last) = (whole(first)?, whole(last)?);
    let (factor, step) = match step.trim().strip_prefix(['x', 'X', '*']) {
        Some(factor) => (whole(factor)?, 0),
        None => (1, whole(step)?),
    };
    let next = move |value: &u64| value.checked_mul(factor)?.checked_add(step);
    if first > last {
        return Err(format!("the range {first}..{last} is empty; put the smaller end first"));
    }
    if next(&first).is_some_and(|second| second <= first) {
        return Err(format!(
            "the range never gets past {first}; use a step such as +1, or x2 from 1"
        ));
    }
    Ok(std::iter::successors(Some(first), next).take_while(move |value| *value <= last))
}

fn applying<'a>(axes: &'a [Axis], op: &Op) -> Vec<&'a Axis> {
    axes.iter().filter(|axis| op.takes(&axis.key)).collect()
}

/// How many cases [`sweep`] makes of a draft of this op.
pub(super) fn count(axes: &[Axis], op: &Op) -> f64 {
    applying(axes, op).iter().map(|axis| axis.values.len() as f64).product()
}

/// Refuses an axis that no case has, and a sweep that is too large, before any of it is made.
pub(super) fn check(axes: &[Axis], entries: &[Entry]) -> Result<(), Error> {
    let mut names = HashSet::new();
    let ops =
        Vec::from_iter(entries.iter().map(|entry| entry.op).filter(|op| names.insert(op.name)));
    let (keys, mut swept) =
        (BTreeSet::from_iter(ops.iter().flat_map(|op| op.keys())), HashSet::new());
    for axis @ Axis { key, .. } in axes {
        if !keys.contains(key.as_str()) {
            let (hint, key) = (suggestion(key, keys), excerpt(key));
            let why = format!("none of these cases has a parameter `{key}`{hint}");
            return Err(Error::at("--axis", why));
        }
        if !swept.insert(key) {
            return Err(Error::at("--axis", format!("`{key}` is given twice")));
        }
        if ops.iter().any(|op| could_be_one_list(axis, op)) {
            let (sweep, list) = (axis.values.join(","), axis.values.join("x"));
            let why = format!(
                "{key}={sweep} could mean a case for each number, or the one {key} {list}; write {key}={list}, or each number once"
            );
            return Err(Error::at("--axis", why));
        }
    }
    let total: f64 = entries.iter().map(|entry| count(axes, entry.op)).sum();
    if total > MAX_CASES as f64 { Err(too_many("the selection", total)) } else { Ok(()) }
}

/// `shape=8,64` is a sweep. But nobody sweeps a value twice, so `shape=3,224,224` may be one shape.
fn could_be_one_list(Axis { key, values }: &Axis, op: &Op) -> bool {
    // A pair of equal numbers is what either of them stands for alone.
    let is_list = |kind: Kind| kind.is_list() && !matches!(kind, Kind::Pair);
    op.params.iter().any(|param| param.name == key && is_list(param.kind))
        && values.len() <= MAX_RANK
        && values.iter().all(|value| value.parse::<i64>().is_ok())
        && BTreeSet::from_iter(values).len() < values.len()
}

/// The draft with each combination of those axes that its op has, the last axis fastest.
pub(super) fn sweep(
    axes: &[Axis],
    draft: Draft,
) -> impl Iterator<Item = Result<Draft, etalon_ops::Error>> {
    let (total, axes) = (count(axes, draft.op()) as usize, applying(axes, draft.op()));
    (0..total).map(move |mut combination| {
        let pairs = axes.iter().rev().map(|Axis { key, values }| {
            let value = &values[combination % values.len()];
            combination /= values.len();
            (key.as_str(), value.as_str())
        });
        draft.clone().set(pairs)
    })
}

#[cfg(test)]
mod tests {
    use super::Axis;

    fn values(text: &str) -> String {
        text.parse::<Axis>().map_or_else(|why| why, |axis| axis.values.join(" "))
    }

    #[test]
    fn one_axis_of_a_shape_can_be_a_range() {
        assert_eq!(values("shape=8x16..64:x2"), "8x16 8x32 8x64");
        assert_eq!(values("shape=1..4:x4x512"), "1x512 4x512");
        assert_eq!(values("shape=2X1..2X5,7"), "2X1X5 2X2X5 7");
        assert_eq!(
            values("shape=(8, 16..32:+16, 3),[1..2,9],(4,4)"),
            "8x16x3 8x32x3 1x9 2x9 (4,4)"
        );
        assert_eq!(values("shape=1..2x3..4"), "only one axis of `1..2x3..4` can be a range");
    }
}
