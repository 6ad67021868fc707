//! Products of matrices on the real product's kernels, and triangular solves on those.
//!
//! A matrix that is not plain is first written out. A complex product is a real one of twice the
//! terms and columns: rows of A and of C are taken as they lie, and each row of B is followed by
//! itself times i.

use etalon_core::{Result, Step};
use etalon_ops::blas::{Product, Scalar, Term, Triangular, View};

use super::Planner;
use super::placed::{Placed, matrix};
use crate::launch::kernel_file;
use crate::plans::fold::{Fold, How};
use crate::plans::gemm::{self, Zeros};
use crate::plans::walk::{Axis, Operands};
use crate::{Argument, Launch};

/// A triangle or a band up to this wide is solved by one launch.
const NARROW: usize = 128;
/// The right-hand sides that a group of `substitute.c` takes, if there are several.
const ABREAST: usize = 8;

/// 1 if it has only zeros below its diagonal, -1 if above, and else 0.
fn side([lowest, highest]: [isize; 2], view: View) -> i64 {
    if view.is_plain() { 0 } else { i64::from(lowest >= 0) - i64::from(highest <= 0) }
}

impl Planner {
    /// Of plain, real views.
    pub(super) fn real_product(&mut self, alpha: f64, all: [Placed; 3], beta: f64, zeros: Zeros) {
        let [a, b, c] = all.map(|placed| placed.view);
        let axis = |size, step: [isize; 3]| Axis { size, step: step.map(|step| step as i64) };
        let product = Fold {
            dtype: c.dtype,
            operands: Operands {
                storage: all.map(|placed| placed.storage),
                start: [a, b, c].map(|view| view.origin as i64),
                halves: [None; 3],
            },
            how: How::DOT,
            kept: vec![axis(c.rows, [a.down, 0, c.down]), axis(c.columns, [0, b.across, c.across])],
            summed: vec![axis(a.columns, [a.across, b.down, 0])],
            alpha,
            beta,
        };
        gemm::add_to(&mut self.plan, self.profile, product, zeros);
    }

    /// A plain copy. That of a real matrix lies as it does.
    fn written_out(&mut self, source: Placed) -> Placed {
        if !source.view.dtype.is_complex()
            && !source.view.lies_in_rows()
            && source.view.transposed().lies_in_rows()
        {
            return self.written_out(source.transposed()).transposed();
        }
        let copy = self.dense_like(source.view, 1);
        self.assign(Scalar::ONE, (source, 1), Scalar::ZERO, copy);
        copy
    }

    /// c is plain. If it is complex, it lies in rows or in columns. `c_side` is the triangle that is wanted.
    fn multiply(&mut self, alpha: Scalar, all: [Placed; 3], beta: f64, c_side: i64) {
        // Vectors run along the rows of C, so a column-major C = A B is made as C' = B' A'.
        let [a, b, c] = all;
        if !c.view.lies_in_rows() && c.view.down == 1 {
            return self.multiply(alpha, [b, a, c].map(Placed::transposed), beta, -c_side);
        }
        let [a_side, b_side] = [a.view, b.view].map(|view| side(view.filled(), view));
        let zeros = Zeros { sides: [a_side, b_side, c_side], parts: c.view.dtype.parts() };
        let is_complex = c.view.dtype.is_complex();
        self.scoped(|planner| {
            let serves = |own: Placed| {
                own.view.is_plain()
                    && !own.view.conjugated
                    && (!is_complex || own.view.lies_in_rows())
            };
            let a = if serves(a) { a } else { planner.written_out(a) };
            if !is_complex {
                let b = if serves(b) { b } else { planner.written_out(b) };
                return planner.real_product(alpha.re, [a, b, c], beta, zeros);
            }
            let doubled = planner.dense_like(b.view, 2);
            planner.assign_turned(
                alpha,
                (b, 1),
                Scalar::ZERO,
                doubled,
                doubled.view.down as usize / 2,
            );
            let in_parts = |Placed { storage, view }: Placed, rows: usize| {
                let (origin, down, columns) =
                    (2 * view.origin, 2 * view.down / rows as isize, 2 * view.columns);
                Placed {
                    storage,
                    view: View {
                        dtype: view.dtype.part(),
                        origin,
                        down,
                        rows: rows * view.rows,
                        columns,
                        ..view
                    },
                }
            };
            planner.real_product(
                1.0,
                [in_parts(a, 1), in_parts(doubled, 2), in_parts(c, 1)],
                beta,
                zeros,
            );
        });
    }

    pub(super) fn matrix_matrix(&mut self, product: Product, step: &Step) -> Result<()> {
        let Product { terms, mut beta, c } =
            if product.c.lies_in_rows() { product } else { product.transposed() };
        if c.dtype.is_complex() && !c.lies_in_rows() {
            return Err(step.unsupported());
        }
        if c.is_mirrored() {
            let whole = self.dense_like(c, 1);
            for (index, Term { alpha, a, b }) in terms.into_iter().enumerate() {
                self.multiply(
                    alpha,
                    [a.into(), b.into(), whole],
                    index as f64,
                    side(c.diagonals, c),
                );
            }
            self.assign(Scalar::ONE, (whole, 1), beta, c.into());
            return Ok(());
        }
        if beta.im != 0.0 {
            self.scale(c.into(), std::mem::replace(&mut beta, Scalar::ONE));
        }
        self.multiply(terms[0].alpha, [terms[0].a, terms[0].b, c].map(Placed::from), beta.re, 0);
        Ok(())
    }

    pub(super) fn triangle_matrix(&mut self, problem: Triangular) {
        let [a, b] = [problem.a, problem.b].map(Placed::from);
        let old = if b.view.lies_in_rows() {
            self.written_out(b)
        } else {
            self.written_out(b.transposed()).transposed()
        };
        self.multiply(
            problem.alpha,
            if problem.on_the_right { [old, a, b] } else { [a, old, b] },
            0.0,
            0,
        );
    }

    /// With a on the left.
    pub(super) fn solve(&mut self, problem: Triangular) {
        let Triangular { alpha, a, b, .. } = problem;
        if alpha != Scalar::ONE {
            self.scale(b.into(), alpha);
        }
        self.solve_by_halves(a, b);
    }

    fn solve_by_halves(&mut self, a: View, b: View) {
        let width = a.filled()[1].abs_diff(a.filled()[0]).min(a.rows);
        if width <= NARROW {
            let abreast = if b.columns == 1 { 1 } else { ABREAST };
            let views = [Placed::from(a).memory(), Placed::from(b).memory(), matrix(a), matrix(b)];
            let indices = [a.lies_in_rows().into(), abreast.ilog2() as usize].map(Argument::index);
            return self.plan.launches.push(Launch {
                kernel: self.kernel(&[kernel_file!("substitute.c")], a.dtype),
                groups: b.columns.div_ceil(abreast),
                arguments: views.into_iter().chain(indices).collect(),
            });
        }
        let (len, half) = (a.rows, (a.rows / 2).next_multiple_of(NARROW));
        let [first, second] =
            if a.is_upper() { [half..len, 0..half] } else { [0..half, half..len] };
        let rows = |some: &std::ops::Range<usize>| b.block(some.clone(), 0..b.columns);
        self.solve_by_halves(a.block(first.clone(), first.clone()), rows(&first));
        // Of a band, only a corner joins the halves.
        let [solved, rest] = [&first, &second]
            .map(|some| some.start.max(half.saturating_sub(width))..some.end.min(half + width));
        let between = Term {
            alpha: -Scalar::ONE,
            a: a.block(rest.clone(), solved.clone()),
            b: rows(&solved),
        };
        self.scoped(|planner| match b.columns {
            1 => planner.matrix_vector(between, Scalar::ONE, rows(&rest)),
            _ => planner.multiply(
                between.alpha,
                [between.a, between.b, rows(&rest)].map(Placed::from),
                1.0,
                0,
            ),
        });
        self.solve_by_halves(a.block(second.clone(), second.clone()), rows(&second));
    }
}
