//! A node, as its operator reads it.

use std::cell::RefCell;

use super::builder::Builder;
use super::{Result, Stop, ensure, unsupported};
use crate::program::Value;
use crate::{Model, proto};

/// It notes which attributes are asked for. If one is left over, the node is not lowered, so that
/// none is ever ignored unseen.
pub(super) struct Call<'a> {
    pub(super) model: &'a Model,
    pub(super) opset: i64,
    node: &'a proto::Node,
    inputs: Vec<Option<Value>>,
    asked: RefCell<Vec<&'static str>>,
}

/// An axis from the start, where a negative one counts from the end.
pub(super) fn settled(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure((-rank..rank).contains(&axis), || {
        format!("a tensor of rank {rank} has no axis {axis}")
    })?;
    Ok(axis.rem_euclid(rank) as usize)
}

/// The same for several, none of which may come twice.
pub(super) fn all_settled(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let all = axes.iter().map(|&axis| settled(axis, rank)).collect::<Result<Vec<_>>>()?;
    let is_new = |at: usize| !all[..at].contains(&all[at]);
    ensure((0..all.len()).all(is_new), || format!("{axes:?} has an axis twice"))?;
    Ok(all)
}

impl<'a> Call<'a> {
    pub(super) fn new(
        model: &'a Model,
        node: &'a proto::Node,
        opset: i64,
        inputs: Vec<Option<Value>>,
    ) -> Self {
        Call { model, opset, node, inputs, asked: RefCell::default() }
    }

    /// Lowers the same node as if it had other inputs.
    pub(super) fn with_inputs<T>(
        &self,
        inputs: Vec<Option<Value>>,
        lower: impl FnOnce(&Call) -> T,
    ) -> T {
        let call = Call::new(self.model, self.node, self.opset, inputs);
        let lowered = lower(&call);
        self.asked.borrow_mut().extend(call.asked.take());
        lowered
    }

    pub(super) fn optional(&self, index: usize) -> Option<&Value> {
        self.inputs.get(index)?.as_ref()
    }

    pub(super) fn input(&self, index: usize) -> Result<&Value> {
        self.optional(index).ok_or_else(|| Stop::Invalid(format!("it lacks its input {index}")))
    }

    /// An input with at least so many axes.
    pub(super) fn ranked(&self, index: usize, least: usize) -> Result<&Value> {
        let (input, rank) = (self.input(index)?, self.input(index)?.rank());
        ensure(rank >= least, || format!("its input {index} has {rank} axes, but needs {least}"))?;
        Ok(input)
    }

    /// All inputs, of which there is at least one.
    pub(super) fn inputs(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index).cloned()).collect()
    }

    /// Those from one on.
    pub(super) fn inputs_from(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.inputs.len()).map(|index| self.input(index).cloned()).collect()
    }

    pub(super) fn outputs(&self) -> usize {
        self.node.outputs.len()
    }

    pub(super) fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub(super) fn attribute(&self, name: &'static str) -> Option<&'a proto::Attribute> {
        self.asked.borrow_mut().push(name);
        self.node.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// Writers may leave out a value of zero.
    pub(super) fn int(&self, name: &'static str, usual: i64) -> i64 {
        self.attribute(name).map_or(usual, |attribute| attribute.int.unwrap_or(0))
    }

    pub(super) fn flag(&self, name: &'static str, usual: bool) -> bool {
        self.int(name, usual.into()) != 0
    }

    pub(super) fn real(&self, name: &'static str, usual: f64) -> f64 {
        self.attribute(name).map_or(usual, |attribute| attribute.float.unwrap_or(0.0).into())
    }

    pub(super) fn ints(&self, name: &'static str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }

    /// One of these words, and by default the first.
    pub(super) fn word(&self, name: &'static str, words: &[&'static str]) -> Result<&'static str> {
        let Some(text) = self.attribute(name).and_then(|attribute| attribute.text.as_ref()) else {
            return Ok(words[0]);
        };
        match words.iter().find(|word| word.as_bytes() == text) {
            Some(word) => Ok(word),
            None => unsupported(format!("{name} is `{}`", String::from_utf8_lossy(text))),
        }
    }

    /// The attribute `axis`.
    pub(super) fn axis(&self, usual: i64, rank: usize) -> Result<usize> {
        settled(self.int("axis", usual), rank)
    }

    /// Whole numbers that are an attribute in early opsets, and an input in later ones.
    pub(super) fn list(
        &self,
        builder: &Builder,
        name: &'static str,
        input: usize,
    ) -> Result<Option<Vec<i64>>> {
        let known = self.optional(input).map(|value| builder.whole_numbers(value, name));
        Ok(self.ints(name).or(known.transpose()?))
    }

    /// The same, where they must be there.
    pub(super) fn required(
        &self,
        builder: &Builder,
        name: &'static str,
        input: usize,
    ) -> Result<Vec<i64>> {
        self.list(builder, name, input)?.ok_or_else(|| Stop::Invalid(format!("it has no {name}")))
    }

    /// Attributes that change nothing in the types that are lowered.
    pub(super) fn ignore(&self, names: &[&'static str]) {
        self.asked.borrow_mut().extend(names);
    }

    pub(super) fn refuse_unasked(&self) -> Result<()> {
        let asked = self.asked.borrow();
        match self.node.attributes.iter().find(|attribute| !asked.contains(&&*attribute.name)) {
            Some(attribute) => {
                unsupported(format!("its attribute `{}` is not lowered", attribute.name))
            }
            None => Ok(()),
        }
    }
}
