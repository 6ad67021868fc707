//! The recipes of ops that move or pick elements.

use etalon_core::{Result, Step};

use super::{Function, Recipe, Selection, Stage, Strided};
use crate::families::movement::JOINED;

impl Recipe {
    /// Whether the step is of one of these ops.
    pub(super) fn movement(&mut self, step: &Step) -> Result<bool> {
        let view = |name| step.operand(name).map(Strided::from);
        let sizes = |name| Ok(Vec::from_iter(step.ints(name)?.iter().map(|&size| size as usize)));
        match step.op() {
            "transpose" => self.copy(&view("x")?.permuted(&sizes("permutation")?), &view("z")?),
            "concat" => {
                let (axis, z, mut start) = (sizes("axis")?[0], view("z")?, 0);
                for input in JOINED.into_iter().filter_map(|name| step.optional(name)) {
                    self.copy(&input.into(), &z.part(axis, start, 1, input.shape[axis]));
                    start += input.shape[axis];
                }
            }
            "slice" => {
                let (mut x, z) = (view("x")?, view("z")?);
                for (axis, (start, &apart)) in
                    sizes("start")?.into_iter().zip(step.ints("step")?).enumerate()
                {
                    x = x.part(axis, start, apart as isize, z.shape[axis]);
                }
                self.copy(&x, &z);
            }
            "pad" => self.surround(&view("x")?, &sizes("before")?, step.real("value")?, view("z")?),
            "img_crop" => {
                let [from, to] =
                    if step.optional("dz").is_some() { ["dz", "dx"] } else { ["x", "z"] };
                // Truncating toward zero makes the backward pass the same crop, the other way.
                let (mut x, z, mut before) = (view(from)?, view(to)?, [0; 4]);
                for axis in [2, 3] {
                    let (from, to) = (x.shape[axis], z.shape[axis]);
                    before[axis] = to.saturating_sub(from) / 2;
                    x = x.part(axis, from.saturating_sub(to) / 2, 1, from.min(to));
                }
                self.surround(&x, &before, 0.0, z);
            }
            "gather" => {
                let (axis, x, z) = (sizes("axis")?[0], view("x")?, view("z")?);
                let others: Vec<usize> =
                    (0..z.shape.len()).filter(|&other| other != axis).collect();
                self.gather(&x, axis, &view("indices")?.with_axes(&others), &z, false);
            }
            "resample" => {
                let (axis, z) = (sizes("axis")?[0], view("z")?);
                let others = Vec::from_iter(
                    (0..=z.shape.len()).filter(|own| ![axis, axis + 1].contains(own)),
                );
                let [indices, w] = [view("indices")?, view("w")?].map(|own| own.with_axes(&others));
                let (x, sums) = (view("x")?.with_axes(&[axis + 1]), z.with_axes(&[axis + 1]));
                let mut all = sums.clone();
                // The taps lie outermost, so that the sum runs over whole planes.
                (all.shape[axis + 1], all.strides[axis + 1]) = (w.shape[axis + 1], isize::MAX);
                let terms = self.temporary(&all);
                self.gather(&x, axis, &indices, &terms, false);
                self.fold(super::DOT, &[&terms, &w], 1.0, &sums);
            }
            "top_k" => {
                let (axis, x) = (sizes("axis")?[0], view("x")?);
                let mut order = Vec::from_iter(0..x.shape.len());
                order[axis..].rotate_left(1);
                let outputs = [view("z")?, view("indices")?].map(|own| own.permuted(&order));
                let (x, descends) = (x.permuted(&order), step.text("keep")? == "largest");
                if x.count() > 0 {
                    self.stages.push(Stage::Selection(Box::new(Selection {
                        x,
                        outputs,
                        descends,
                    })));
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn copy(&mut self, x: &Strided, z: &Strided) {
        self.map(Function::Copy, &[x], &[], z);
    }

    /// Puts x into z at `before`, and fills the rest, one border after another.
    fn surround(&mut self, x: &Strided, before: &[usize], value: f64, mut z: Strided) {
        for (axis, (&start, &len)) in before.iter().zip(&x.shape).enumerate() {
            for (start, len) in [(0, start), (start + len, z.shape[axis] - start - len)] {
                self.map(Function::Copy, &[], &[value], &z.part(axis, start, 1, len));
            }
            z = z.part(axis, start, 1, len);
        }
        self.copy(x, &z);
    }

    /// The indices pick along an axis of x.
    pub(super) fn gather(
        &mut self,
        x: &Strided,
        axis: usize,
        indices: &Strided,
        z: &Strided,
        subtracts: bool,
    ) {
        let mut first = x.part(axis, 0, 1, 1).stretched(&z.shape);
        first.strides[axis] = 0;
        if z.count() > 0 {
            self.stages.push(Stage::Gather {
                x: first,
                indices: indices.stretched(&z.shape),
                step: x.strides[axis],
                choices: x.shape[axis],
                z: z.clone(),
                subtracts,
            });
        }
    }
}
