//! Products with a vector, and updates.

use etalon_ops::blas::{Product, Scalar, Structure, Term, View};

use super::Planner;
use super::placed::{BATCH, LANES, Placed, matrix, number, tiling};
use crate::launch::kernel_file;
use crate::{Argument, Launch};

/// The kernel counts the columns of a span in 32 bits.
const LONGEST_SPAN: usize = 1 << 29;

/// How the groups of `matrix_vector.c` share a matrix.
#[derive(Clone, Copy)]
struct Cut {
    team: usize,
    blocks: usize,
    parts: usize,
    span: usize,
}

impl Cut {
    fn new(a: View, wanted_groups: usize) -> Cut {
        let longest = a.columns.min((a.diagonals[1] + 1 - a.diagonals[0]).max(1) as usize);
        let by_terms = longest.div_ceil(2 * BATCH).next_power_of_two();
        let for_few_rows = LANES / a.rows.next_power_of_two().min(LANES);
        // A warp reads along one row, or down one column.
        let team = if a.lies_in_rows() { by_terms.clamp(4, 32) } else { by_terms.min(LANES / 32) }
            .max(for_few_rows);
        let (blocks, reach) =
            (a.rows.div_ceil(LANES / team), a.columns.min(longest + LANES / team - 1));
        let span = reach
            .div_ceil(wanted_groups.div_ceil(blocks).min(32))
            .next_multiple_of(4 * BATCH * team)
            .min(LONGEST_SPAN);
        Cut { team, blocks, parts: reach.div_ceil(span), span }
    }
}

impl Planner {
    /// y may be x.
    pub(super) fn matrix_vector(&mut self, term: Term, beta: Scalar, y: View) {
        let Term { alpha, a, b: x } = term;
        if a.is_plain() && !a.dtype.is_complex() && x.buffer != y.buffer {
            return self.real_product(
                alpha.re,
                [a, x, y].map(Placed::from),
                beta.re,
                Default::default(),
            );
        }
        // The other side of a mirrored matrix is a pass of its own, without the diagonal.
        let mirror = a.is_mirrored().then(|| {
            let diagonals = if a.is_upper() { [1, a.diagonals[1]] } else { [a.diagonals[0], -1] };
            let other = View { diagonals, ..a }.transposed();
            if a.structure == Structure::Hermitian { other.conjugate() } else { other }
        });
        let passes: Vec<_> = [a]
            .into_iter()
            .chain(mirror)
            .map(|a| (a, Cut::new(a, self.profile.groups_to_fill())))
            .collect();
        let (count, mut done) = (passes.iter().map(|(_, cut)| cut.parts).sum::<usize>(), 0);
        let sums = Placed { storage: self.plan.scratch(y.dtype, count * y.rows), view: y.dense(1) };
        for (a, cut) in passes {
            let memories =
                [Placed::from(a).memory(), Placed::from(x).memory(), sums.memory(), matrix(a)];
            let vector = [x.origin, x.down].map(|index| Argument::indices([index as i64]));
            let indices = [
                a.lies_in_rows().into(),
                cut.team.ilog2() as usize,
                cut.parts,
                cut.span,
                done * y.rows,
            ];
            self.plan.launches.push(Launch {
                kernel: self.kernel(&[kernel_file!("matrix_vector.c")], a.dtype),
                groups: cut.blocks * cut.parts,
                arguments: memories
                    .into_iter()
                    .chain(vector)
                    .chain(indices.map(Argument::index))
                    .collect(),
            });
            done += cut.parts;
        }
        self.assign(alpha, (sums, count), beta, y.into());
    }

    pub(super) fn update(&mut self, product: Product) {
        let Product { terms, c, .. } =
            if product.c.lies_in_rows() { product } else { product.transposed() };
        let ([first, second], (tiling, groups)) =
            ([terms[0], terms[terms.len() - 1]], tiling(c, 64));
        let memories = [first.a, first.b, c].map(|view| Placed::from(view).memory());
        let views = [first.a, first.b.transposed(), second.a, second.b.transposed(), c].map(matrix);
        let alphas = [first, second].into_iter().flat_map(|term| number(c.dtype, term.alpha));
        self.plan.launches.push(Launch {
            kernel: self.kernel(&[kernel_file!("outer.c")], c.dtype),
            groups,
            arguments: memories
                .into_iter()
                .chain(views)
                .chain([tiling, Argument::index(terms.len())])
                .chain(alphas)
                .collect(),
        });
    }
}
