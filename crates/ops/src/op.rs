use std::fmt;

use crate::args::Args;
use crate::{Case, Draft, Error, Param, Signature};

/// A named computation with typed parameters, a shape rule and a cost.
#[derive(Debug)]
pub struct Op {
    /// Its name, which no other op has, not even as a synonym.
    pub name: &'static str,
    /// Other names that find it.
    pub synonyms: &'static [&'static str],
    /// The groups that list it, the main one first.
    pub groups: &'static [Group],
    /// What it computes, from which operands.
    pub about: &'static str,
    /// Its parameters, in the order of an id.
    pub params: &'static [Param],
    /// Names that set several parameters at once.
    pub shorthands: &'static [(&'static str, &'static [&'static str])],
    /// The parameters of its few usual cases.
    pub(crate) usual: &'static [&'static str],
    /// The parameters of a tiny case, for asking a backend whether it has the op.
    pub(crate) example: &'static str,
    /// The parameters that make a case tiny and add each call's result to its output.
    pub(crate) accumulating: Option<&'static str>,
    pub(crate) shape_rule: fn(&mut Args) -> Result<Signature, Error>,
}

impl Op {
    /// The op's hash, as libnd4j would give it.
    pub fn hash(&self) -> i64 {
        crate::hash(self.name)
    }

    /// Whether a parameter or a shorthand has this name.
    pub fn takes(&self, key: &str) -> bool {
        self.keys().any(|known| known == key)
    }

    /// The names of all parameters and shorthands.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        let shorthands = self.shorthands.iter().map(|shorthand| shorthand.0);
        self.params.iter().map(|param| param.name).chain(shorthands)
    }

    /// The cases that the op's bare name stands for.
    pub fn usual(&'static self) -> impl Iterator<Item = Draft> {
        self.usual
            .iter()
            .map(move |text| Draft::new(self).assign(text).expect("a valid usual case"))
    }

    /// A tiny case for each dtype of the op.
    pub fn examples(&'static self) -> impl Iterator<Item = Case> {
        let crate::Kind::Dtype(dtypes) = self.params[0].kind else {
            panic!("the first parameter of {} is its dtype", self.name)
        };
        dtypes.iter().map(move |dtype| {
            let draft = Draft::new(self).assign(&format!("dtype={dtype}/{}", self.example));
            draft.and_then(Draft::finish).expect("a valid example")
        })
    }
}

/// A family of ops, as libnd4j sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Routines of BLAS.
    Blas,
    /// A function of each element.
    Transform,
    /// Each element with one number.
    Scalar,
    /// Two arrays of one shape.
    Pairwise,
    /// Two arrays whose shapes broadcast.
    Broadcast,
    /// A reduction along axes.
    Accumulation,
    /// Anything with a shape rule of its own.
    Custom,
    /// Allocations and transfers.
    Memory,
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Group::Blas => "blas",
            Group::Transform => "transform",
            Group::Scalar => "scalar",
            Group::Pairwise => "pairwise",
            Group::Broadcast => "broadcast",
            Group::Accumulation => "accumulation",
            Group::Custom => "custom",
            Group::Memory => "memory",
        })
    }
}
