//! Ops that a user defines at run time, whose operands come from their definition and not from a shape rule.

use std::collections::BTreeSet;

use etalon_core::Value;

use crate::args::Args;
use crate::definition::{Definition, values};
use crate::families::REAL_DTYPE;
use crate::param::Arg;
use crate::sampler::SIZES;
use crate::{Case, Draft, Error, Fallback, Group, Kind, Op, Param};

/// These mean something of their own in a case id, as does any name that starts with `offset_`.
const RESERVED: [&str; 5] = ["dtype", "view", "pass", "out", "format"];
/// The edge cases that are drawn for a user's op.
const EDGE_CASES: usize = 12;

impl Op {
    /// A user's op, with `dtype` and these parameters, each of which has a default. It is leaked, and its default
    /// case is known to be valid.
    pub fn user(
        name: &'static str,
        about: &'static str,
        params: Vec<Param>,
        definition: &'static dyn Definition,
    ) -> Result<&'static Op, Error> {
        let mut names = BTreeSet::new();
        for param in &params {
            if RESERVED.contains(&param.name) || param.offset_of().is_some() {
                let why = format!("a parameter cannot be called `{}`; rename it", param.name);
                return Err(Error::Inconsistent(why));
            }
            if !names.insert(param.name) {
                return Err(Error::Repeated(param.name.to_owned()));
            }
            let Fallback::Is(default) = param.fallback else {
                return Err(Error::Missing { op: name, name: param.name });
            };
            param.parse(default)?;
        }
        let op: &Op = Box::leak(Box::new(Op {
            name,
            synonyms: &[],
            groups: &[Group::Custom],
            blas: None,
            about,
            params: Vec::from_iter([REAL_DTYPE].into_iter().chain(params)).leak(),
            shorthands: &[],
            usual: &[""],
            example: "",
            accumulating: None,
            edge_case: |_, _| unreachable!("a user's op has `user_edge_cases`"),
            definition: Some(definition),
            shape_rule: |_| unreachable!("a user's op has a definition"),
        }));
        Draft::new(op).finish().map(|_| op)
    }

    /// What stands behind it, if it is a user's.
    pub fn definition(&self) -> Option<&'static dyn Definition> {
        self.definition
    }

    /// Whether this is a size of a user's op. An id lists it even at its default, which shrinking never goes back to.
    pub(crate) fn has_user_size(&self, name: &str) -> bool {
        let is_size = |param: &Param| matches!(param.kind, Kind::Size | Kind::Shape);
        self.definition.is_some() && self.params.iter().any(|own| own.name == name && is_size(own))
    }
}

impl Case {
    /// Its parameters but the dtype, as [`Definition::outline`] gets them. A flag is 0 or 1.
    pub fn values(&self) -> Vec<(&'static str, Value)> {
        values(&self.draft.args)
    }
}

impl Draft {
    /// This case, and some with sizes from 1 to just past their defaults. Draws that the op refuses are left out.
    pub(crate) fn user_edge_cases(&self, below: &mut dyn FnMut(usize) -> usize) -> Vec<Case> {
        let mut near = |usual: usize| match SIZES.partition_point(|&size| size <= usual + 1) {
            _ if usual <= 1 => usual,
            // The default stays in a quarter of the draws, since an integer need not be a size.
            _ if below(4) == 0 => usual,
            fitting => SIZES[1 + below(fitting - 1)],
        };
        let mut drafts = vec![self.clone()];
        for _ in 0..EDGE_CASES {
            let drawn = self.op.params.iter().filter_map(|param| match param.default()? {
                Arg::Size(usual) => Some((param.name, Arg::Size(near(usual)))),
                Arg::Shape(usual) => {
                    Some((param.name, Arg::Shape(usual.into_iter().map(&mut near).collect())))
                }
                _ => None,
            });
            drafts.push(Draft { op: self.op, args: Args(drawn.collect()) }.overlaid(self));
        }
        drafts.into_iter().filter_map(|draft| draft.finish().ok()).collect()
    }
}
