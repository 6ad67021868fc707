//! Sums and other reductions, along any axes.

use etalon_core::Dtype;
use etalon_ops::recipe::{self, Combine, Term};

use super::walk::{
    Axis, BATCH, Operands, Split, X, Y, Z, axes_argument, count, merged, team_for, usable_width,
};
use crate::launch::{File, Plan, Storage, kernel_file};
use crate::{Argument, Kernel, Launch, Profile};

/// z = alpha * (the terms of x and any y, combined) + beta * z.
#[derive(Clone, Debug)]
pub(super) struct Fold {
    pub(super) dtype: Dtype,
    pub(super) operands: Operands,
    pub(super) how: How,
    /// The axes of the output.
    pub(super) kept: Vec<Axis>,
    /// The axes of each sum, along which z has no step.
    pub(super) summed: Vec<Axis>,
    pub(super) alpha: f64,
    pub(super) beta: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct How {
    combine: Combine,
    term: Term,
    has_y: bool,
}

impl How {
    const SUM: How = How { combine: Combine::Add, term: Term::X, has_y: false };
    pub(super) const DOT: How = How { term: Term::Product, has_y: true, ..How::SUM };

    fn indices(self) -> [i64; 3] {
        [self.combine as i64, self.term as i64, self.has_y.into()]
    }
}

impl From<recipe::Fold> for Fold {
    fn from(recipe::Fold { combine, term, x, y, z, scale }: recipe::Fold) -> Fold {
        let (views, has_y) = ([&x, y.as_ref().unwrap_or(&x), &z], y.is_some());
        let still = |Axis { size, step }: Axis| Axis {
            size,
            step: [step[X], step[Y] * i64::from(has_y), step[Z]],
        };
        let (summed, kept) = Axis::all(views).map(still).partition(|axis| axis.step[Z] == 0);
        let (operands, how) = (Operands::of(views), How { combine, term, has_y });
        Fold { dtype: x.dtype.accumulator(), operands, how, kept, summed, alpha: scale, beta: 0.0 }
    }
}

impl Fold {
    pub(super) fn add_to(mut self, plan: &mut Plan, profile: Profile) {
        let terms = count(&self.summed);
        if count(&self.kept) == 0 {
            return;
        }
        // The largest operand decides the order of the walk.
        let elements = |which: usize| -> usize {
            let axes = self.kept.iter().chain(&self.summed);
            axes.filter(|axis| axis.step[which] != 0).map(|axis| axis.size).product()
        };
        if elements(Y) > elements(X) {
            self.swap_inputs();
        }
        let lead = if terms <= 1 { Z } else { X };
        (self.kept, self.summed) = (merged(self.kept, lead), merged(self.summed, lead));
        self.kept.sort_by_key(|axis| axis.step[lead] != 0);

        let width = self.width(profile);
        let is_across = self.kept.last().is_some_and(|line| {
            let nearest_term = self.summed.last().map_or(i64::MAX, |axis| axis.step[lead].abs());
            let is_nearer = lead == Z || (1..nearest_term).contains(&line.step[lead].abs());
            let fills_a_group = line.size * terms.max(1) >= profile.threads() * width;
            is_nearer && profile.either(fills_a_group, line.size >= width / 2)
        });
        let rest = if is_across { self.across(plan, profile) } else { self.along(plan, profile) };
        if let Some(rest) = rest {
            rest.add_to(plan, profile);
        }
    }

    pub(super) fn swap_inputs(&mut self) {
        self.operands.storage.swap(X, Y);
        self.operands.start.swap(X, Y);
        self.operands.halves.swap(X, Y);
        self.kept.iter_mut().chain(&mut self.summed).for_each(|axis| axis.step.swap(X, Y));
    }

    /// If there are several parts, sends them to scratch memory, each in row-major order and one
    /// after another, and returns the fold that adds them up.
    pub(super) fn divert(&mut self, plan: &mut Plan, parts: usize) -> Option<Fold> {
        if parts == 1 {
            return None;
        }
        let outputs = count(&self.kept);
        let scratch = plan.scratch(self.dtype, parts * outputs);
        let mut rest = Fold {
            operands: self.operands.with(X, scratch),
            how: How { combine: self.how.combine, ..How::SUM },
            summed: vec![Axis { size: parts, step: [outputs as i64, 0, 0] }],
            ..self.clone()
        };
        let mut stride = 1;
        for (first, second) in self.kept.iter_mut().zip(&mut rest.kept).rev() {
            (first.step[Z], second.step[X], second.step[Y]) = (stride, stride, 0);
            stride *= first.size as i64;
        }
        (self.operands, self.alpha, self.beta) = (self.operands.with(Z, scratch), 1.0, 0.0);
        Some(rest)
    }

    fn along(mut self, plan: &mut Plan, profile: Profile) -> Option<Fold> {
        let (outputs, terms) = (count(&self.kept), count(&self.summed));
        let line = self.summed.pop().unwrap_or(Axis::ONE);
        let width = self.width_along(profile, line);
        let team = team_for(profile, line.size, width * BATCH);
        let parts = parts(profile, outputs * team, terms, team * width * BATCH, 1);
        let split = Split::new(parts, count(&self.summed), line.size, team, width);
        let rest = self.divert(plan, split.pieces());
        plan.launches.push(Launch {
            kernel: self
                .kernel(kernel_file!("fold_along.c"), profile, width)
                .with("LINE_STEP", line.step_macro([1, (self.how == How::DOT).into(), 0], width)),
            groups: (outputs * split.pieces() * team).div_ceil(profile.threads()),
            arguments: self.arguments(line, split, outputs),
        });
        rest
    }

    fn across(mut self, plan: &mut Plan, profile: Profile) -> Option<Fold> {
        let (outputs, terms) = (count(&self.kept), count(&self.summed).max(1));
        let length = self.kept[self.kept.len() - 1].size;
        // A warp reads whole cache lines. Teams are wider only if there are too few rows to go round.
        let widest = (profile.threads() / terms.div_ceil(BATCH).next_power_of_two()).max(32);
        let held = profile.either(1, 64);
        let cut = |width: usize| {
            let team = team_for(profile, length, width).min(widest);
            let most = team * width * held;
            let even = length.div_ceil(length.div_ceil(most).next_multiple_of(profile.units));
            let span = even.next_multiple_of(width).max(team * width * held.min(16));
            (team, span, outputs / length * length.div_ceil(span))
        };
        // Parts come first, since the alignment of their scratch memory has a say in the width.
        let (team, span, groups) = cut(self.width(profile));
        let at_once = profile.threads() / team * BATCH;
        let rows = terms.div_ceil(parts(profile, groups * profile.threads(), terms, at_once, span));
        let blocks = terms.div_ceil(rows);
        let rest = self.divert(plan, blocks);
        let line = self.kept.pop().expect("an axis to go across");
        // A part starts at a multiple of the line's length, like any other row of z.
        let width = if blocks > 1 && !length.is_multiple_of(self.width(profile)) {
            profile.either(1, self.width(profile))
        } else {
            self.width_along(profile, line)
        };
        let (team, span, groups) = cut(width);
        let split = Split { team, blocks, rows, spans: length.div_ceil(span), span };
        plan.launches.push(Launch {
            kernel: self
                .kernel(kernel_file!("fold_across.c"), profile, width)
                .with("LINE_STEP", line.step_macro([1, 0, 1], width))
                .with("HELD", held),
            groups: groups * blocks,
            arguments: self.arguments(line, split, outputs),
        });
        rest
    }

    fn width(&self, profile: Profile) -> usize {
        profile.width_as(self.operands.halves[X], self.dtype)
    }

    /// The width for a line that has been taken out of the axes.
    fn width_along(&self, profile: Profile, line: Axis) -> usize {
        let others = [&self.kept[..], &self.summed].concat();
        usable_width(profile, self.width(profile), self.operands.start, &others, line)
    }

    fn kernel(&self, file: File, profile: Profile, width: usize) -> Kernel {
        let ([combine, term, has_y], is_usual) =
            (self.how.indices(), [How::SUM, How::DOT].contains(&self.how));
        let [x, y, z] = self.operands.halves;
        Kernel::new(&[kernel_file!("fold.h"), file], profile, [self.dtype; 2], width)
            .storing([x, y.filter(|_| self.how.has_y), z])
            .with(
                "HOW",
                if is_usual { format!("{{{combine},{term},{has_y}}}") } else { "given".to_owned() },
            )
            .with("BATCH", BATCH)
    }

    fn arguments(&self, line: Axis, split: Split, part_step: usize) -> Vec<Argument<Storage>> {
        self.operands.and([
            Argument::indices(self.operands.start),
            axes_argument(&self.kept),
            axes_argument(&self.summed),
            Argument::indices(line.indices()),
            split.argument(),
            Argument::index(part_step),
            Argument::indices(self.how.indices()),
            Argument::real(self.dtype, self.how.combine.identity()),
            Argument::real(self.dtype, self.alpha),
            Argument::real(self.dtype, self.beta),
        ])
    }
}

/// How many parts to cut each sum into, if whole sums would keep only this many threads busy. Those
/// that share a sum take `at_once` of its terms at a time, for each of `abreast` outputs.
fn parts(profile: Profile, threads: usize, terms: usize, at_once: usize, abreast: usize) -> usize {
    let wanted = profile.either(profile.groups_to_fill() * profile.threads(), profile.units);
    // A second launch costs about as much as this many terms.
    let worth_it = profile.either(8 * at_once, ((1 << 18) / abreast).max(8));
    if terms < worth_it { 1 } else { wanted.div_ceil(threads).min(4 * terms / worth_it) }
}
