//! A case as the user wrote it, which a sweep may still change or complete.

use std::rc::Rc;

use etalon_ops::{Draft, Op};
use etalon_results::Weight;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) name: Option<String>,
    pub(super) op: &'static Op,
    /// As text, so that a long list stays small.
    params: String,
    /// Where the user wrote it.
    pub(super) place: String,
    /// Whether that is in a built-in suite.
    pub(super) is_builtin: bool,
    /// What its row says of its count and its time.
    pub(super) weight: Option<Weight>,
    /// The heading of each ignored cell of its row, with a hash of that cell.
    pub(super) ignored: Vec<(Rc<str>, u64)>,
}

impl Entry {
    pub(super) fn new(name: Option<String>, draft: &Draft, place: &str) -> Entry {
        let (op, params, place) = (draft.op(), params(draft), place.to_owned());
        Entry { name, op, params, place, is_builtin: false, weight: None, ignored: Vec::new() }
    }

    pub(super) fn set(&mut self, draft: &Draft) {
        (self.op, self.params) = (draft.op(), params(draft));
    }

    pub(super) fn draft(&self) -> Draft {
        Draft::new(self.op).assign(&self.params).expect("a draft reads back")
    }

    /// Its id, if it is complete as it stands.
    pub(super) fn id(&self) -> Option<String> {
        self.draft().finish().ok().map(|case| case.id().to_owned())
    }
}

fn params(draft: &Draft) -> String {
    draft.to_string().split_off(draft.op().name.len())
}
