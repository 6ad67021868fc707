//! What a backend gets of an op: the operands and attributes of its steps, as seen over its cases.

use std::collections::BTreeSet;

use etalon_core::{Flags, Value};

use crate::{Case, Draft, Op, Tensor, Timed, join};

/// The steps of one pass of an op.
#[derive(Debug)]
pub struct Interface {
    /// A tiny case of that pass.
    pub example: Case,
    /// Its operands, and then its attributes, each in the order of a step.
    pub members: Vec<Member>,
}

/// An operand or an attribute, in words.
#[derive(Debug)]
pub struct Member {
    /// What a step calls it.
    pub name: String,
    /// Whether it is read, written or an attribute, and whether every step has it.
    pub role: String,
    /// Its dtype, or the kind of its value.
    pub kind: String,
    /// Its shape and strides, or its value, in the example; empty if that lacks it.
    pub example: String,
    /// The meaning of the parameter of its name, if it is an attribute and there is one.
    pub about: &'static str,
}

impl Member {
    /// The headings of [`cells`](Member::cells).
    pub const HEADINGS: [&str; 5] = ["name", "role", "type", "in the example", "meaning"];

    /// Its row of a table.
    pub fn cells(&self) -> [&str; 5] {
        [&self.name, &self.role, &self.kind, &self.example, self.about]
    }
}

impl Op {
    /// One for each pass, or none if the op never reaches `prepare`.
    pub fn interfaces(&'static self) -> Vec<Interface> {
        // Any fixed sequence will do, since only the forms of the cases matter.
        let mut draws = 0usize;
        let cases = Draft::new(self).conformance(&mut |limit| {
            draws += 1;
            draws.wrapping_mul(2_654_435_761) / 8 % limit
        });
        let passes: &[&str] = if self.takes("pass") { &["", "/pass=backward"] } else { &[""] };
        let interface = |pass: &&str| {
            let draft = Draft::new(self).assign(&format!("{}{pass}", self.example));
            let example = draft.and_then(Draft::finish).expect("a valid example");
            let alike = cases.iter().filter(|case| case.is_backward() == example.is_backward());
            let all = Vec::from_iter([&example].into_iter().chain(alike));
            let members = operands(&all).chain(attributes(self, &all)).collect();
            Interface { example, members }
        };
        passes
            .iter()
            .map(interface)
            .filter(|own| own.example.signature().timed == Timed::Compute)
            .collect()
    }
}

/// Every name in some lists, each after those that come before it in any.
fn merged<'a>(lists: impl Iterator<Item = Vec<&'a str>>) -> Vec<&'a str> {
    // The longest first, since a short list says little of where its names belong.
    let mut lists = Vec::from_iter(lists);
    lists.sort_by_key(|list| std::cmp::Reverse(list.len()));
    let mut all = Vec::new();
    for list in lists {
        let mut next = 0;
        for name in list {
            next = 1 + all.iter().position(|known| *known == name).unwrap_or_else(|| {
                all.insert(next, name);
                next
            });
        }
    }
    all
}

fn presence(role: &str, found: usize, cases: usize) -> String {
    if found == cases { role.to_owned() } else { format!("{role}; optional") }
}

/// The first case is the example.
fn operands(cases: &[&Case]) -> impl Iterator<Item = Member> {
    let names = merged(
        cases
            .iter()
            .map(|case| Vec::from_iter(case.signature().tensors.iter().map(|own| own.name))),
    );
    names.into_iter().map(|name| {
        let of =
            |case: &Case| case.signature().tensors.iter().find(|own| own.name == name).cloned();
        let all = Vec::from_iter(cases.iter().filter_map(|case| Some((case.dtype(), of(case)?))));
        let how_often = |flag| match all.iter().filter(|own| own.1.flags.contains(flag)).count() {
            0 => None,
            count => Some(if count == all.len() { "" } else { "sometimes " }),
        };
        let uses = [(Flags::READ, "read"), (Flags::WRITE, "written")].into_iter();
        let role =
            join(uses.filter_map(|(flag, word)| Some(format!("{}{word}", how_often(flag)?))), ", ");
        let kind = match all.iter().all(|(dtype, own)| own.dtype == *dtype) {
            true => "dtype".to_owned(),
            false => {
                join(BTreeSet::from_iter(all.iter().map(|own| own.1.dtype.to_string())), " or ")
            }
        };
        let example = of(cases[0])
            .map(|Tensor { shape, strides, .. }| format!("{shape:?}, strides {strides:?}"));
        Member {
            name: name.to_owned(),
            role: presence(&role, all.len(), cases.len()),
            kind,
            example: example.unwrap_or_default(),
            about: "",
        }
    })
}

fn attributes(op: &Op, cases: &[&Case]) -> impl Iterator<Item = Member> {
    let names =
        merged(cases.iter().map(|case| {
            Vec::from_iter(case.signature().attributes.iter().map(|own| own.0.as_str()))
        }));
    names.into_iter().map(|name| {
        let of = |case: &Case| {
            case.signature().attributes.iter().find(|own| own.0 == name).map(|own| in_words(&own.1))
        };
        let all = Vec::from_iter(cases.iter().filter_map(|case| of(case)));
        let texts = BTreeSet::from_iter(all.iter().map(|own| own.1.as_str()));
        Member {
            name: name.to_owned(),
            role: presence("attribute", all.len(), cases.len()),
            kind: if all[0].0 == "text" {
                format!("text: {}", join(texts, " or "))
            } else {
                all[0].0.to_owned()
            },
            example: of(cases[0]).map(|own| own.1).unwrap_or_default(),
            about: op
                .params
                .iter()
                .find(|param| param.name == name)
                .map_or("", |param| param.about),
        }
    })
}

/// Its kind, and itself.
fn in_words(value: &Value) -> (&'static str, String) {
    match value {
        Value::Ints(all) => ("integers", format!("{all:?}")),
        Value::Reals(all) => {
            ("reals", format!("{:?}", Vec::from_iter(all.iter().map(|&real| real as f32))))
        }
        Value::Text(text) => ("text", text.clone()),
        other => ("other", format!("{other:?}")),
    }
}
