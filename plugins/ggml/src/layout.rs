//! Shapes and strides, with the outermost axis first. ggml lists its dimensions the other way round.

use etalon_core::Dtype;
use etalon_ops::recipe::{Place, Strided};

use crate::api::MAX_DIMS;

/// A row-major view with no gaps.
pub fn dense(place: Place, dtype: Dtype, shape: &[usize]) -> Strided {
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    let strides = (0..shape.len()).map(stride).collect();
    Strided { place, dtype, shape: shape.to_vec(), strides, offset: 0, is_constant: false }
}

/// The sizes and strides of the axes that have several elements.
fn long_axes(x: &Strided) -> impl DoubleEndedIterator<Item = (usize, isize)> {
    x.shape.iter().copied().zip(x.strides.iter().copied()).filter(|axis| axis.0 > 1)
}

/// Whether the elements lie in row-major order with no gaps.
pub fn is_contiguous(x: &Strided) -> bool {
    let mut next = 1;
    long_axes(x)
        .rev()
        .all(|(size, stride)| stride == std::mem::replace(&mut next, stride * size as isize))
}

/// Whether each row has no gaps, and none is another's.
pub fn has_contiguous_rows(x: &Strided) -> bool {
    let (&len, &stride) = x.shape.last().zip(x.strides.last()).unwrap_or((&1, &1));
    (len == 1 || stride == 1) && long_axes(x).all(|(_, stride)| stride > 0)
}

/// Whether both put each element at the same distance from their first.
pub fn have_same_layout(x: &Strided, y: &Strided) -> bool {
    x.dtype == y.dtype && x.shape == y.shape && long_axes(x).eq(long_axes(y))
}

/// The elements from its first to its last. No stride is negative.
pub fn span(x: &Strided) -> usize {
    1 + long_axes(x).map(|(size, stride)| (size - 1) * stride as usize).sum::<usize>()
}

/// Whether one ggml tensor can describe it: a view's first dimension always has a stride of 1.
pub fn fits_a_tensor(x: &Strided) -> bool {
    let rank = x.shape.len();
    rank < MAX_DIMS || rank == MAX_DIMS && (x.shape.contains(&1) || x.strides.contains(&1))
}

/// A contiguous view in another shape.
pub fn reshaped(x: &Strided, shape: &[usize]) -> Strided {
    Strided { offset: x.offset, is_constant: x.is_constant, ..dense(x.place, x.dtype, shape) }
}

/// With the last two axes exchanged.
pub fn transposed(x: &Strided) -> Strided {
    let mut order = Vec::from_iter(0..x.shape.len());
    order.swap(x.shape.len() - 2, x.shape.len() - 1);
    x.permuted(&order)
}

pub fn is_broadcast(x: &Strided) -> bool {
    long_axes(x).any(|(_, stride)| stride == 0)
}

/// With one element along each axis that is broadcast.
pub fn without_repeats(x: &Strided) -> Strided {
    let size = |(&size, &stride): (&usize, &isize)| if stride == 0 { size.min(1) } else { size };
    Strided { shape: x.shape.iter().zip(&x.strides).map(size).collect(), ..x.clone() }
}

/// The order that undoes `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = Vec::from_iter(0..order.len());
    inverse.sort_by_key(|&place| order[place]);
    inverse
}

/// Views of one shape, with neighbouring axes merged wherever all allow it, and at least one axis left.
pub fn coalesced<const N: usize>(views: [Strided; N]) -> [Strided; N] {
    let mut merged = views.clone().map(|x| Strided { shape: vec![1], strides: vec![1], ..x });
    for (axis, &size) in views[0].shape.iter().enumerate().filter(|(_, size)| **size > 1) {
        let last = merged[0].shape.len() - 1;
        let continues = |(so_far, x): (&Strided, &Strided)| {
            so_far.shape[last] == 1 || so_far.strides[last] == x.strides[axis] * size as isize
        };
        let is_merged = merged.iter().zip(&views).all(continues);
        for (so_far, x) in merged.iter_mut().zip(&views) {
            let outer = if is_merged { so_far.strides.pop().and(so_far.shape.pop()) } else { None };
            so_far.shape.push(outer.unwrap_or(1) * size);
            so_far.strides.push(x.strides[axis]);
        }
    }
    merged
}

/// ggml shares rows among its threads, so vectors are cut into rows if their length has a suitable factor.
pub fn in_rows<const N: usize>(views: [Strided; N], threads: usize) -> [Strided; N] {
    const SHORTEST_ROW: usize = 1024;
    let &[len] = &views[0].shape[..] else { return views };
    let mut counts =
        (threads..=(64 * threads).min(len / SHORTEST_ROW)).filter(|&rows| len.is_multiple_of(rows));
    let even = counts.clone().find(|rows| rows.is_multiple_of(threads));
    let Some(rows) = even.or(counts.next_back()) else { return views };
    views.map(|x| Strided {
        shape: vec![rows, len / rows],
        strides: vec![x.strides[0] * (len / rows) as isize, x.strides[0]],
        ..x
    })
}
