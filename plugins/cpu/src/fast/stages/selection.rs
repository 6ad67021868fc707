//! The first few elements of each line, after a stable sort.

use etalon_ops::recipe::Selection;

use super::rows::Rows;
use super::{Pass, Site, share};
use crate::fast::real::Real;

/// Rises with the value. Both zeros have the same, and NaN the highest.
#[inline(always)]
fn key(value: f64) -> u64 {
    let bits = if value.is_nan() { u64::MAX >> 1 } else { (value + 0.0).to_bits() };
    bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63)
}

pub fn prepare<T: Real>(site: &Site, Selection { x, outputs, descends }: Selection) -> Pass {
    let ([z, indices], last) = (&outputs, x.shape.len() - 1);
    let (len, kept, flip) = (x.shape[last], z.shape[last], if descends { u64::MAX } else { 0 });
    let (lines, steps) = (x.count() / len, [&x, z, indices].map(|view| view.strides[last]));
    let firsts = [&x, z, indices].map(|view| view.part(last, 0, 1, 1));
    let rows = Rows::of(firsts.each_ref().map(Some), &Vec::from_iter(0..=last));
    let parts = site.cpu.pool.parts(x.count() as f64).min(lines);
    let (x, z, indices) = (site.memory::<T>(&x), site.memory::<T>(z), site.memory::<u64>(indices));
    Box::new(move |pool| {
        pool.run(parts, |part, _| {
            // Keys and places. It is cut to the best whenever it fills, which sets the bar for later ones.
            let mut best: Vec<(u64, usize)> = Vec::with_capacity(2 * kept + 32);
            // SAFETY: each view has each line, of its own length, and no other thread has those of the outputs.
            rows.for_each_block(share(lines, parts, 1, part), [1, 1], |at, _, _| unsafe {
                let element = |place: usize| *x.at(at[0]).offset(place as isize * steps[0]);
                let mut bar = None;
                best.clear();
                for place in 0..len {
                    let own = key(element(place).wide()) ^ flip;
                    if bar.is_none_or(|bar| own < bar) {
                        best.push((own, place));
                        if best.len() == best.capacity() {
                            bar = Some(best.select_nth_unstable(kept - 1).1.0);
                            best.truncate(kept);
                        }
                    }
                }
                best.sort_unstable();
                for (rank, &(_, place)) in (0..).zip(&best[..kept]) {
                    *z.at(at[1]).offset(rank * steps[1]) = element(place);
                    *indices.at(at[2]).offset(rank * steps[2]) = place as u64;
                }
            });
        });
    })
}
