//! Level 1.

use etalon_core::Dtype;
use etalon_ops::blas::{Change, Measure, Term, View};

use super::Planner;
use super::placed::{BATCH, Placed};
use crate::launch::{File, Storage, kernel_file};
use crate::{Argument, Kernel, Launch};

/// Less is not worth a core's waking up.
const LEAST_FOR_A_CORE: usize = 1 << 14;
/// No `Finding` is larger.
const FINDING_BYTES: usize = 40;

fn memory(view: View) -> Argument<Storage> {
    Placed::from(view).memory()
}

impl Planner {
    /// A `Strided`.
    fn strided(&self, view: View) -> Argument<Storage> {
        let is_aligned = view.origin % self.profile.width(view.dtype) as isize == 0;
        Argument::indices([
            view.origin as i64,
            view.down as i64,
            (view.down == 1 && self.profile.either(is_aligned, true)).into(),
        ])
    }

    /// The numbers that each group takes, if there are to be at most `most` groups.
    fn span(&self, x: View, most: usize) -> usize {
        let at_once = BATCH * self.profile.threads() * self.profile.width(x.dtype);
        x.rows
            .div_ceil(most)
            .max(self.profile.either(1, LEAST_FOR_A_CORE))
            .next_multiple_of(at_once)
    }

    /// With the limits of the dtype: its largest number, and a scale that brings the square of any
    /// number within its range.
    fn with_limits(&self, files: &[File], dtype: Dtype) -> Kernel {
        let [largest, far] = match dtype.part() {
            Dtype::F32 => [f32::MAX, 2f32.powi(85)].map(|limit| format!("{limit:e}f")),
            _ => [f64::MAX, 2f64.powi(682)].map(|limit| format!("{limit:e}")),
        };
        self.kernel(files, dtype).with("LARGEST", largest).with("FAR", far)
    }

    pub(super) fn vectors(&mut self, change: Change, [x, y]: [View; 2]) {
        let factors = change.factors();
        let uses = factors
            .as_flattened()
            .iter()
            .rev()
            .fold(0, |bits, factor| 2 * bits + usize::from(factor.is_some()));
        let [[xx, xy], [yx, yy]] = factors.map(|row| row.map(Option::unwrap_or_default));
        // A GPU does best when each thread takes one batch and ends; a CPU, with a few long stretches.
        let span = self.span(x, self.profile.either(usize::MAX, self.profile.groups_to_fill()));
        let reals = [xx.re, xx.im, xy.re, yx.re, yx.im, yy.re]
            .map(|real| Argument::real(x.dtype.part(), real));
        let vectors = [memory(x), memory(y), self.strided(x), self.strided(y)];
        self.plan.launches.push(Launch {
            kernel: self.kernel(&[kernel_file!("level1.h"), kernel_file!("vectors.c")], x.dtype),
            groups: x.rows.div_ceil(span),
            arguments: vectors
                .into_iter()
                .chain([x.rows, span, uses].map(Argument::index))
                .chain(reals)
                .collect(),
        });
    }

    pub(super) fn dot(&mut self, term: Term, result: View) {
        self.reduce(term.a.conjugated.into(), [term.a.transposed(), term.b], result);
    }

    pub(super) fn measure(&mut self, measure: Measure, x: View, result: View) {
        let kind = match measure {
            Measure::Asum => 2,
            Measure::Nrm2 => 3,
            Measure::Iamax => 4,
        };
        self.reduce(kind, [x, x], result);
    }

    /// `kind` is as `measure.c` numbers them.
    fn reduce(&mut self, kind: usize, [x, y]: [View; 2], result: View) {
        let span = self.span(x, self.profile.units * self.profile.either(8, 1));
        let groups = x.rows.div_ceil(span).max(1);
        let findings = self.plan.scratch(Dtype::BOOL, groups * FINDING_BYTES);
        // Below this, squares that underflow could add up to more than a rounding error.
        let least = if x.dtype.part() == Dtype::F32 {
            f64::from(f32::MIN_POSITIVE / f32::EPSILON)
        } else {
            f64::MIN_POSITIVE / f64::EPSILON
        };
        let passes = [(groups, x.rows, 0), (1, 0, groups)];
        for (groups, count, earlier) in passes.into_iter().take(groups.min(2)) {
            let memories = [
                memory(x),
                memory(y),
                memory(result),
                Argument::Memory(findings),
                self.strided(x),
                self.strided(y),
            ];
            let indices = [count, span, earlier, kind, result.origin as usize].map(Argument::index);
            self.plan.launches.push(Launch {
                kernel: self
                    .with_limits(&[kernel_file!("level1.h"), kernel_file!("measure.c")], x.dtype),
                groups,
                arguments: memories
                    .into_iter()
                    .chain(indices)
                    .chain([Argument::real(x.dtype.part(), least * x.rows as f64)])
                    .collect(),
            });
        }
    }

    pub(super) fn rotation(&mut self, all: [View; 5], is_modified: bool) {
        let starts =
            Argument::indices(all.map(|view| view.origin as i64 * view.dtype.parts() as i64));
        self.plan.launches.push(Launch {
            kernel: self.with_limits(&[kernel_file!("rotation.c")], all[0].dtype),
            groups: 1,
            arguments: all
                .map(memory)
                .into_iter()
                .chain([starts, Argument::index(is_modified.into())])
                .collect(),
        });
    }
}
