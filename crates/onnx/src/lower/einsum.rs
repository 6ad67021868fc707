//! Einstein summation, as products of matrices from the left.

use etalon_ops::recipe::Strided;

use super::builder::Builder;
use super::{Call, Operator, Result, ensure, one};
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[("Einsum", |b, call| one(einsum(b, call)))];

/// A letter or, below those, an axis of the ellipsis, counted from its end.
type Label = u8;

/// A tensor with a distinct label for each axis.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

/// `dots` is how many axes an ellipsis stands for.
fn labels(text: &str, dots: usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    ensure(
        before.bytes().chain(after.bytes()).all(|own| own.is_ascii_alphabetic()) && dots < 64,
        || format!("`{text}` is no term of an equation"),
    )?;
    let dots = (0..dots as u8).rev().filter(|_| text.contains("..."));
    Ok(before.bytes().chain(dots).chain(after.bytes()).collect())
}

impl Term {
    /// Axes with one label become their diagonal.
    fn new(value: &Value, text: &str) -> Result<Term> {
        let letters = text.bytes().filter(u8::is_ascii_alphabetic).count();
        let all = labels(text, value.rank().saturating_sub(letters))?;
        ensure(all.len() == value.rank(), || {
            format!("`{text}` does not fit {} axes", value.rank())
        })?;
        let (mut view, mut labels) =
            (Strided { shape: Vec::new(), strides: Vec::new(), ..value.view.clone() }, Vec::new());
        for ((label, &size), &stride) in all.into_iter().zip(value.shape()).zip(&value.view.strides)
        {
            if let Some(axis) = labels.iter().position(|&own| own == label) {
                ensure(view.shape[axis] == size, || {
                    format!("`{text}` takes the diagonal of what is not square")
                })?;
                view.strides[axis] += stride;
            } else {
                labels.push(label);
                view.shape.push(size);
                view.strides.push(stride);
            }
        }
        Ok(Term { value: value.like(view), labels })
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// Its size along a label, which is 1 if it lacks that.
    fn size(&self, label: Label) -> usize {
        self.axis(label).map_or(1, |axis| self.value.shape()[axis])
    }

    /// With these axes in this order, summed over all others.
    fn arranged(&self, b: &mut Builder, kept: &[Label]) -> Result<Value> {
        let others = Vec::from_iter(
            (0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis])),
        );
        let order = Vec::from_iter(kept.iter().filter_map(|&label| self.axis(label)));
        let missing =
            Vec::from_iter((0..kept.len()).filter(|&place| self.axis(kept[place]).is_none()));
        Ok(b.reduce("sum", &self.value, &others)?.permuted(&order).with_axes(&missing))
    }

    /// Sums over the labels that are not `needed` later.
    fn times(&self, b: &mut Builder, other: &Term, needed: &[Label]) -> Result<Term> {
        let is_long = |term: &Term, label: Label| term.size(label) != 1;
        let own = self
            .labels
            .iter()
            .chain(other.labels.iter().filter(|&&label| self.axis(label).is_none()));
        let group = |pattern: [bool; 3]| {
            let matches = |label: &Label| {
                [is_long(self, *label), is_long(other, *label), needed.contains(label)] == pattern
            };
            Vec::from_iter(own.clone().copied().filter(matches))
        };
        let [batch, rows, columns, summed, single] = [
            [true, true, true],
            [true, false, true],
            [false, true, true],
            [true, true, false],
            [false, false, true],
        ]
        .map(group);
        ensure(
            [&batch[..], &summed]
                .concat()
                .iter()
                .all(|&label| self.size(label) == other.size(label)),
            || "its inputs differ in the size of a label".to_owned(),
        )?;
        let mut matrices = |term: &Term, groups: [&[Label]; 3]| {
            let shape = groups
                .map(|labels| labels.iter().map(|&label| term.size(label)).product::<usize>());
            let all = term.arranged(b, &groups.concat())?;
            b.reshape(&all, &shape[usize::from(batch.is_empty())..])
        };
        let (left, right) = (
            matrices(self, [&batch, &rows, &summed])?,
            matrices(other, [&batch, &summed, &columns])?,
        );
        let z = if summed.is_empty() {
            b.pair("multiply", &left, &right)
        } else {
            b.matmul(&left, &right, None)
        }?;
        let labels = [batch, rows, columns, single].concat();
        let shape = labels
            .iter()
            .map(|&label| if is_long(self, label) { self.size(label) } else { other.size(label) });
        Ok(Term { value: b.reshape(&z, &Vec::from_iter(shape))?, labels })
    }
}

fn einsum(b: &mut Builder, call: &Call) -> Result<Value> {
    let equation =
        call.attribute("equation").and_then(|own| own.text.as_deref()).unwrap_or_default();
    let (equation, inputs) = (String::from_utf8_lossy(equation).replace(' ', ""), call.inputs()?);
    let (left, right) =
        equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    ensure(left.split(',').count() == inputs.len(), || {
        format!("`{equation}` needs a term for each input")
    })?;
    let terms = inputs.iter().zip(left.split(',')).map(|(value, text)| Term::new(value, text));
    let mut terms = terms.collect::<Result<Vec<_>>>()?;
    let all = Vec::from_iter(terms.iter().flat_map(|term| term.labels.clone()));
    let dots = all
        .iter()
        .filter(|label| !label.is_ascii_alphabetic())
        .max()
        .map_or(0, |&most| usize::from(most) + 1);
    let once = ('A'..='z')
        .filter(|&letter| letter.is_ascii_alphabetic() && left.matches(letter).count() == 1);
    let output = labels(right.unwrap_or(&format!("...{}", String::from_iter(once))), dots)?;
    let is_sound =
        |(at, label): (usize, &Label)| all.contains(label) && !output[..at].contains(label);
    ensure(output.iter().enumerate().all(is_sound), || {
        format!("`{equation}` has an output label twice, or from no input")
    })?;

    let mut product = terms.remove(0);
    for (at, term) in terms.iter().enumerate() {
        let needed = Vec::from_iter(
            terms[at + 1..].iter().flat_map(|later| &later.labels).chain(&output).copied(),
        );
        product = product.times(b, term, &needed)?;
    }
    product.arranged(b, &output)
}
