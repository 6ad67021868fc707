use std::fmt;

use etalon_core::Dtype;

use crate::args::Args;
use crate::blas_form::{Form, typed_name};
use crate::definition::Definition;
use crate::sampler::Sampler;
use crate::{Error, Param, Signature};

/// A named computation with typed parameters, a shape rule and a cost.
#[derive(Debug)]
pub struct Op {
    /// Its name, which no other op has, not even as a synonym.
    pub name: &'static str,
    /// Other names that find it.
    pub synonyms: &'static [&'static str],
    /// The groups that list it, the main one first.
    pub groups: &'static [Group],
    pub(crate) blas: Option<Form>,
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
    /// The other parameters of a conformance case that has this dtype and these words and flags.
    pub(crate) edge_case: fn(&mut Sampler, &Args) -> String,
    /// For a user's op, what stands in for the shape rule.
    pub(crate) definition: Option<&'static dyn Definition>,
    pub(crate) shape_rule: fn(&mut Args) -> Result<Signature, Error>,
}

impl Op {
    /// The same op under another name and with no synonyms, which a registry can hold beside it.
    pub const fn renamed(&self, name: &'static str) -> Op {
        Op { name, synonyms: &[], ..*self }
    }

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

    /// The dtypes that it has.
    pub fn dtypes(&self) -> &'static [Dtype] {
        match self.params[0].kind {
            crate::Kind::Dtype(dtypes) => dtypes,
            _ => panic!("the first parameter of {} is its dtype", self.name),
        }
    }

    /// What people call it in one dtype: `sgemm`, or `add f32`.
    pub fn routine(&self, dtype: Dtype) -> String {
        match self.blas {
            Some(_) if !dtype.is_low_precision() => typed_name(self.name, dtype),
            _ => format!("{} {dtype}", self.name),
        }
    }

    /// The dtype in which this is its name.
    pub(crate) fn dtype_of(&self, routine: &str) -> Option<Dtype> {
        self.dtypes()
            .iter()
            .copied()
            .find(|&dtype| self.routine(dtype).eq_ignore_ascii_case(routine.trim()))
    }

    /// Its level, if it is a routine of BLAS.
    pub fn level(&self) -> Option<u8> {
        self.blas.map(Form::level)
    }

    /// The names of its routine's arguments in the order of CBLAS, where an array stands for its leading dimension or
    /// increment too. Empty unless it is a routine of BLAS.
    pub fn blas_arguments(&self) -> &'static [&'static str] {
        self.blas.map_or(&[], |form| form.arguments)
    }

    /// Its level of BLAS, or else its main group.
    pub fn family(&self) -> String {
        self.level().map_or_else(|| self.groups[0].to_string(), |level| format!("level {level}"))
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
    /// The place of an extreme along axes.
    IndexAccumulation,
    /// A reduction of two arrays.
    Accumulation3,
    /// The spread along axes.
    SummaryStatistics,
    /// Draws from a counter-based generator.
    Random,
    /// Anything with a shape rule of its own.
    Custom,
    /// Whatever has a forward and a backward pass.
    Layer,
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
            Group::IndexAccumulation => "index_accumulation",
            Group::Accumulation3 => "accumulation3",
            Group::SummaryStatistics => "summary_statistics",
            Group::Random => "random",
            Group::Custom => "custom",
            Group::Layer => "layer",
            Group::Memory => "memory",
        })
    }
}
