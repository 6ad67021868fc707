//! Copies of operands in f32. One is made only for a kernel that needs it, or so that an output that
//! several passes make is rounded once.

use etalon_core::{BufferId, Dtype, Flags, Operand, Result};
use etalon_ops::recipe::{Place, Strided};
use etalon_ops::widening;

use super::pass::Access;
use super::weights;
use crate::Profile;
use crate::launch::Plan;
use crate::plans::map;

/// An operand, and its copy.
pub(super) struct Pair<'a> {
    own: &'a Operand,
    /// What passes are read with. Its buffer is the operand's index in the step.
    pub(super) wide: Operand,
    /// The copy's scratch memory, once it has any.
    scratch: Option<Place>,
    latest: Latest,
}

/// Which of the two has the operand's present values.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Latest {
    Own,
    Both,
    Copy,
}

impl<'a> Pair<'a> {
    pub(super) fn new(own: &'a Operand, buffer: BufferId) -> Result<Pair<'a>> {
        let dtype = if own.dtype.is_low_precision() { Dtype::F32 } else { own.dtype };
        let wide = Operand { buffer, ..widening::operand(own, dtype)? };
        Ok(Pair { own, wide, scratch: None, latest: Latest::Own })
    }

    /// Points a view at the operand or at its copy, which is first filled if need be. If
    /// `is_needed_wide`, a later pass reads the operand or cannot convert it.
    pub(super) fn place(
        &mut self,
        plan: &mut Plan,
        profile: Profile,
        access: &mut Access,
        is_needed_wide: bool,
    ) {
        let Access { reads, writes, converts, .. } = *access;
        let view = &mut *access.view;
        let replaces_all = !reads && view.distinct().count() == self.wide.count();
        let takes_own = converts
            && (replaces_all || self.latest != Latest::Copy)
            && !(writes && is_needed_wide);
        if takes_own || self.own.dtype == self.wide.dtype {
            if self.own.dtype.block().is_some() {
                *view = self.own.into();
            } else {
                (view.place, view.dtype) = (Place::Buffer(self.own.buffer), self.own.dtype);
                view.offset += self.own.span().start;
            }
            self.latest = if writes { Latest::Own } else { self.latest };
            return;
        }
        view.place = *self.scratch.get_or_insert_with(|| plan.temporary(self.wide.span().end));
        if self.latest == Latest::Own && !replaces_all && self.own.flags.contains(Flags::READ) {
            match self.own.dtype.block() {
                Some(_) => weights::dequantise(plan, profile, self.own, view.place),
                None => map::copy(plan, profile, Strided::from(self.own).distinct(), self.copy()),
            }
            self.latest = Latest::Both;
        }
        self.latest = if writes { Latest::Copy } else { self.latest };
    }

    /// Rounds an output that was left in its copy.
    pub(super) fn finish(&self, plan: &mut Plan, profile: Profile) {
        if self.latest == Latest::Copy {
            map::copy(plan, profile, self.copy(), Strided::from(self.own).distinct());
        }
    }

    fn copy(&self) -> Strided {
        let place = self.scratch.expect("a copy that has memory");
        Strided { place, ..(&self.wide).into() }.distinct()
    }
}
