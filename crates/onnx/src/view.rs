//! Arithmetic on the strides of views. Each view is of a store, by its index.

use std::cmp::Reverse;
use std::ops::Range;

use etalon_core::{BufferId, Dtype, Flags, Operand};
use etalon_ops::recipe::{Place, Strided};
use etalon_reference::runs;

use crate::Memory;

/// The start of a store, row-major and with no gaps.
pub(crate) fn dense(store: usize, dtype: Dtype, shape: &[usize]) -> Strided {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
    }
    let (place, shape) = (Place::Temporary(store), shape.to_vec());
    Strided { place, dtype, shape, strides, offset: 0, is_constant: false }
}

pub(crate) fn store(view: &Strided) -> usize {
    match view.place {
        Place::Temporary(store) | Place::Buffer(BufferId(store)) => store,
    }
}

pub(crate) fn operand(view: &Strided, name: &str, buffer: usize, flags: Flags) -> Operand {
    let Strided { dtype, shape, strides, offset, .. } = view.clone();
    Operand {
        name: name.to_owned(),
        buffer: BufferId(buffer),
        dtype,
        flags,
        shape,
        strides,
        offset,
    }
}

/// Whether it has these strides, along the axes where a stride means anything.
pub(crate) fn has_strides(view: &Strided, strides: &[isize]) -> bool {
    let same = |axis: usize| view.shape[axis] == 1 || view.strides[axis] == strides[axis];
    view.count() == 0 || (0..strides.len()).all(same)
}

pub(crate) fn is_row_major(view: &Strided) -> bool {
    has_strides(view, &dense(0, view.dtype, &view.shape).strides)
}

/// Its axes from the outermost in memory to the innermost. Those that move nothing keep their places.
pub(crate) fn memory_order(view: &Strided) -> Vec<usize> {
    let (mut order, sizes) = (Vec::from_iter(0..view.shape.len()), view.distinct().shape);
    let places: Vec<usize> = order.iter().copied().filter(|&axis| sizes[axis] > 1).collect();
    let mut sorted = places.clone();
    sorted.sort_by_key(|&axis| Reverse(view.strides[axis]));
    places.into_iter().zip(sorted).for_each(|(place, axis)| order[place] = axis);
    order
}

/// The permutation that undoes one.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
    inverse
}

/// The shortest runs of axes of `from` and of `to` that have as many elements as each other.
fn matching(from: &[usize], to: &[usize]) -> Vec<(Vec<usize>, Range<usize>)> {
    let mut axes = (0..from.len()).filter(|&axis| from[axis] > 1);
    let (mut groups, mut next) = (Vec::new(), 0);
    while let Some(first) = axes.next() {
        let (mut old, start, mut counts) = (vec![first], next, [from[first], 1]);
        while counts[0] != counts[1] {
            if counts[0] < counts[1] {
                old.extend(axes.next());
                counts[0] *= from[old[old.len() - 1]];
            } else {
                counts[1] *= to[next];
                next += 1;
            }
        }
        groups.push((old, start..next));
    }
    groups
}

/// The same elements in another shape of as many, if strides can say that. If not, the order of its
/// axes that is nearest to the present one, and in which they could.
pub(crate) fn reshaped(view: &Strided, shape: &[usize]) -> Result<Strided, Vec<usize>> {
    let mut strides = vec![0; shape.len()];
    let mut groups = if view.count() == 0 { Vec::new() } else { matching(&view.shape, shape) };
    let continues = |pair: &[usize]| {
        view.strides[pair[0]] == view.strides[pair[1]] * view.shape[pair[1]] as isize
    };
    if !groups.iter().all(|(old, _)| old.windows(2).all(continues)) {
        let least =
            |old: &[usize]| old.iter().map(|&axis| view.strides[axis]).filter(|&s| s != 0).min();
        groups.sort_by_key(|(old, _)| Reverse(least(old).unwrap_or(isize::MAX)));
        let single = (0..view.shape.len()).filter(|&axis| view.shape[axis] == 1);
        return Err(single.chain(groups.into_iter().flat_map(|(old, _)| old)).collect());
    }
    for (old, new) in groups {
        let mut stride = view.strides[old[old.len() - 1]];
        for axis in new.rev() {
            strides[axis] = stride;
            stride *= shape[axis] as isize;
        }
    }
    Ok(Strided { shape: shape.to_vec(), strides, ..view.clone() })
}

/// Its elements, each of `size` bytes, in row-major order.
pub(crate) fn gathered(view: &Strided, size: usize, store: &[u8]) -> Memory {
    fn copy<const SIZE: usize>(operand: &Operand, from: &[u8], to: &mut [u8]) {
        let (from, mut to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0.iter_mut());
        for run in runs(operand, 0..operand.count()) {
            (0..run.len).zip(&mut to).for_each(|(index, to)| *to = from[run.position(index)]);
        }
    }
    let mut memory = Memory::zeroed(view.count() * size);
    let copy = match size {
        1 => copy::<1>,
        2 => copy::<2>,
        4 => copy::<4>,
        _ => copy::<8>,
    };
    copy(&operand(view, "", 0, Flags::READ), store, &mut memory);
    memory
}

/// The other way round.
pub(crate) fn scatter(elements: &[u8], operand: &Operand, store: &mut [u8]) {
    fn copy<const SIZE: usize>(operand: &Operand, from: &[u8], to: &mut [u8]) {
        let (mut from, to) = (from.as_chunks::<SIZE>().0.iter(), to.as_chunks_mut::<SIZE>().0);
        for run in runs(operand, 0..operand.count()) {
            (0..run.len).zip(&mut from).for_each(|(index, from)| to[run.position(index)] = *from);
        }
    }
    let all = [copy::<1>, copy::<2>, copy::<4>, copy::<8>];
    all[operand.dtype.size().ilog2() as usize](operand, elements, store);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn positions(view: &Strided) -> Vec<usize> {
        let operand = operand(view, "", 0, Flags::READ);
        let all = runs(&operand, 0..view.count());
        all.flat_map(|run| (0..run.len).map(move |index| run.position(index))).collect()
    }

    /// A shape, an order of its axes, and its sizes in another order with two of them merged.
    fn problems() -> impl Strategy<Value = (Vec<usize>, Vec<usize>, Vec<usize>)> {
        prop::collection::vec(1..5usize, 2..6).prop_flat_map(|shape| {
            let merged = Just(shape.clone()).prop_shuffle().prop_map(|mut sizes| {
                sizes[1] *= sizes[0];
                sizes.split_off(1)
            });
            (Just(shape.clone()), Just(Vec::from_iter(0..shape.len())).prop_shuffle(), merged)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_reshape_keeps_the_order_of_the_elements((shape, order, to) in problems()) {
            let view = dense(0, Dtype::F32, &shape).permuted(&order);
            let view = match reshaped(&view, &to) {
                Ok(_) => view,
                Err(order) => {
                    dense(0, Dtype::F32, &view.permuted(&order).shape).permuted(&inverse(&order))
                }
            };
            let found = reshaped(&view, &to).expect("the order that was offered needs no copy");
            prop_assert_eq!(positions(&found), positions(&view));
        }
    }
}
