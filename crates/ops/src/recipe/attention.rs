//! The recipe of attention: products and a softmax on the scores of one block of queries at a time.
//!
//! Each product is a correlation, whose groups are the kv heads and whose rows of pixels are the heads that share one.

use std::ops::Range;

use super::correlation::SWAPPED;
use super::{Correlation, DOT, Function, Place, Recipe, Strided};
use crate::layers::Window;
use crate::transformer::{Attention, Mask};

/// The scores of a block, unless that would leave it too few queries.
const MOST_SCORES: usize = 1 << 22;
const FEWEST_QUERIES: usize = 64;
/// In a view of scores, the axis of the keys.
const KEYS: usize = 2;

/// A tensor of heads as kv heads, tokens, head_dim, the heads of a group, and 1: for all items at once if `item`
/// is none.
fn grouped(heads: &Strided, kv_heads: usize, item: Option<usize>) -> Strided {
    let (&[batch, count, tokens, head_dim], &[_, head, token, element]) =
        (&heads.shape[..], &heads.strides[..])
    else {
        unreachable!("a tensor of heads has four axes")
    };
    let (group, items) = (count / kv_heads, if item.is_some() { 1 } else { batch });
    let apart = if kv_heads == 1 { heads.strides[0] } else { head * group as isize };
    Strided {
        shape: vec![items * kv_heads, tokens, head_dim, group, 1],
        strides: vec![apart, token, element, head, 0],
        ..heads.part(0, item.unwrap_or(0), 1, 1)
    }
}

fn tokens(view: &Strided, some: &Range<usize>) -> Strided {
    view.part(1, some.start, 1, some.len())
}

impl Recipe {
    pub(super) fn attention(&mut self, attention: &Attention) {
        let Attention { q, k, v, z, gradients, .. } = attention;
        let gradients = gradients.iter().flat_map(|all| [&all.dq, &all.dk, &all.dv]);
        let views = Vec::from_iter([q, k, v, z].into_iter().chain(gradients).map(Strided::from));
        let (batch, kv_heads) = (k.shape[0], k.shape[1]);
        let is_even = |view: &Strided| {
            kv_heads == 1 || view.strides[0] == view.strides[1] * view.shape[1] as isize
        };
        let items = match views.iter().all(is_even) {
            true => vec![None],
            false => Vec::from_iter((0..batch).map(Some)),
        };
        let first_temporary = self.temporaries.len();
        for item in items {
            let views = Vec::from_iter(views.iter().map(|view| grouped(view, kv_heads, item)));
            let (heads, Mask { queries, keys, .. }) =
                (views[0].shape[0] * attention.group(), attention.mask);
            let rows = (MOST_SCORES / heads / keys).max(FEWEST_QUERIES);
            // Blocks add to dk and dv.
            views.iter().skip(5).for_each(|sums| self.map(Function::Copy, &[], &[0.0], sums));
            for start in (0..queries).step_by(rows) {
                // Each block takes the same temporaries as the one before.
                let earlier = self.temporaries.split_off(first_temporary);
                self.attend(attention, &views, start..queries.min(start + rows));
                let sizes = self.temporaries[first_temporary..].iter_mut().zip(earlier);
                sizes.for_each(|(size, earlier)| *size = earlier.max(*size));
            }
        }
    }

    /// The views are q, k, v, and z or else dz and the gradients.
    fn attend(&mut self, attention: &Attention, views: &[Strided], queries: Range<usize>) {
        let (keys, scale) = (attention.mask.visible_to_any(&queries), attention.scale);
        let ([q, z], [k, v]) = (
            [0, 3].map(|at| tokens(&views[at], &queries)),
            [1, 2].map(|at| tokens(&views[at], &keys)),
        );
        let (scaled, weights) = (self.temporary(&q), self.scores(&q, keys.len()));
        self.map(Function::Multiply, &[&q], &[scale], &scaled);
        self.product(&scaled, &k, &weights);
        self.hide(attention.mask, &queries, &weights);
        self.softmax_along(&weights, &weights, KEYS);
        let [dq, dk, dv] = &views[4..] else {
            return self.product(&weights, &v.permuted(&SWAPPED), &z);
        };
        let slopes = self.scores(&q, keys.len());
        self.product(&z, &v, &slopes);
        let means = self.folded(DOT, &[&weights, &slopes], 1.0, &[KEYS]);
        self.map(Function::ShiftScale, &[&slopes, &means, &weights], &[], &slopes);
        let share = self.temporary(&k);
        for (scores, factor, sums) in [(&weights, &z, dv), (&slopes, &scaled, dk)] {
            // The heads of a group are summed as the rows of a filter would be.
            self.product(&scores.permuted(&SWAPPED), &factor.permuted(&SWAPPED), &share);
            self.map(Function::Add, &[&tokens(sums, &keys), &share], &[], &tokens(sums, &keys));
        }
        self.product(&slopes, &k.permuted(&SWAPPED), &scaled);
        self.map(Function::Multiply, &[&scaled], &[scale], &tokens(dq, &queries));
    }

    fn product(&mut self, image: &Strided, filter: &Strided, z: &Strided) {
        let slides = [Window::POINT.into(); 2];
        self.correlate(Correlation::bare(image.clone(), filter.clone(), z.clone(), slides));
    }

    /// Memory for the scores of some queries. Before and after each row is room for as many elements as there are rows.
    fn scores(&mut self, q: &Strided, keys: usize) -> Strided {
        let (groups, rows, group) = (q.shape[0], q.shape[1], q.shape[3]);
        let (offset, pitch) = (rows.next_multiple_of(16), (keys + rows).next_multiple_of(16));
        self.temporaries.push(offset + groups * group * rows * pitch);
        Strided {
            place: Place::Temporary(self.temporaries.len() - 1),
            dtype: self.dtype,
            shape: vec![groups, rows, keys, group, 1],
            strides: [group * rows * pitch, pitch, 1, rows * pitch, 0]
                .map(|own| own as isize)
                .into(),
            offset,
            is_constant: false,
        }
    }

    /// Sets the scores of hidden keys to minus infinity. Each triangle of them is part of a parallelogram, which is a
    /// strided view, and whose other part lies in the room between the rows.
    fn hide(&mut self, mask: Mask, queries: &Range<usize>, scores: &Strided) {
        let (keys, rows) = (mask.visible_to_any(queries), queries.len());
        let [first, last] = [queries.start, queries.end - 1].map(|query| mask.visible(query));
        let (before, after) = (last.start - keys.start, keys.end - first.end);
        // The first row, its first column, and the length of each row.
        let triangles = [
            (0, (first.end - keys.start) as isize, after),
            (rows - before, 1 - before as isize, before),
        ];
        for (row, column, len) in triangles {
            let mut hidden = scores.part(1, row, 1, rows - row);
            hidden.offset = hidden.offset.wrapping_add_signed(column);
            (hidden.shape[KEYS], hidden.strides[1]) = (len, scores.strides[1] + 1);
            self.map(Function::Copy, &[], &[f64::NEG_INFINITY], &hidden);
        }
    }
}
