//! swap, scal, copy, axpy, rot and rotm.

use etalon_ops::blas::Change;

use super::NANOSECONDS_A_BYTE;
use super::number::{Factor, Number, for_vectors};
use super::placed::Column;
use super::shares::evenly;
use crate::fast::real::Real;
use crate::fast::simd::Vector;
use crate::fast::{Call, Cpu};

/// For scal, y is x.
pub unsafe fn prepare<V: Vector<Real = N::Part>, N: Number>(
    cpu: &Cpu,
    change: Change,
    mut both: [Column<N>; 2],
) -> Call {
    let len = both[0].len;
    // The order of the pairs does not matter.
    if both.iter().all(|vector| vector.step < 0) {
        both = both.map(|vector| Column { first: vector.at(len - 1), step: -vector.step, len });
    }
    let passes = change.factors().as_flattened().iter().flatten().count() + 1;
    let parts = cpu.pool.parts((len * size_of::<N>() * passes.min(4)) as f64 * NANOSECONDS_A_BYTE);
    // SAFETY: as the module requires.
    unsafe {
        match change {
            Change::Swap => shared(parts, both, |both| each::<V, N>(both, |x, y| (y, x), Swap)),
            Change::Copy => shared(parts, both, |both| copy(both)),
            Change::Scale(alpha) => {
                let alpha = N::of_scalar(alpha);
                shared(parts, both, move |[x, _]| scale::<V, N>(alpha, x))
            }
            Change::Add(alpha) => {
                let alpha = N::of_scalar(alpha);
                shared(parts, both, move |both| add::<V, N>(alpha, both))
            }
            Change::Rotate(rows) => {
                let h @ [[a, b], [c, d]] = rows.map(|row| row.map(<N::Part as Real>::of));
                let one = move |x: N, y: N| (x.scaled(a) + y.scaled(b), x.scaled(c) + y.scaled(d));
                shared(parts, both, move |both| each::<V, N>(both, one, Rotate(h)))
            }
        }
    }
}

fn shared<N: Number>(
    parts: usize,
    both: [Column<N>; 2],
    apply: impl Fn([Column<N>; 2]) + Sync + 'static,
) -> Call {
    Box::new(move |cpu, _| {
        cpu.pool.run(parts, |part, _| {
            apply(both.map(|vector| vector.part(evenly(vector.len, parts, part))))
        });
    })
}

/// A change of two vectors of reals. Closures would not be compiled for the instruction set.
trait Mix<V> {
    unsafe fn apply(&self, x: V, y: V) -> (V, V);
}

struct Swap;
struct Rotate<T>([[T; 2]; 2]);

impl<V> Mix<V> for Swap {
    #[inline(always)]
    unsafe fn apply(&self, x: V, y: V) -> (V, V) {
        (y, x)
    }
}

impl<V: Vector> Mix<V> for Rotate<V::Real> {
    #[inline(always)]
    unsafe fn apply(&self, x: V, y: V) -> (V, V) {
        let [[a, b], [c, d]] = self.0;
        // SAFETY: as the module requires.
        unsafe {
            (x.mul_add(V::splat(a), y.mul(V::splat(b))), x.mul_add(V::splat(c), y.mul(V::splat(d))))
        }
    }
}

/// Changes both vectors, by `one` if either has gaps.
unsafe fn each<V: Vector<Real = N::Part>, N: Number>(
    [x, y]: [Column<N>; 2],
    one: impl Fn(N, N) -> (N, N),
    mix: impl Mix<V>,
) {
    // SAFETY: as the module requires.
    unsafe {
        if (x.step, y.step) != (1, 1) {
            return (0..x.len)
                .for_each(|index| (*x.at(index), *y.at(index)) = one(*x.at(index), *y.at(index)));
        }
        V::enabled(
            #[inline(always)]
            move || {
                let (len, x, y, mix) =
                    (x.len * N::PARTS, x.first.cast::<N::Part>(), y.first.cast::<N::Part>(), mix);
                for_vectors!(V, len, 4, |at, mask, _| {
                    let new =
                        mix.apply(V::load_some(x.add(at), mask), V::load_some(y.add(at), mask));
                    new.0.store_some(x.add(at), mask);
                    new.1.store_some(y.add(at), mask);
                });
            },
        );
    }
}

/// y = x.
pub unsafe fn copy<N: Number>([x, y]: [Column<N>; 2]) {
    // SAFETY: as the module requires.
    unsafe {
        match (x.step, y.step) {
            (1, 1) => y.first.copy_from_nonoverlapping(x.first, x.len),
            _ => (0..x.len).for_each(|index| *y.at(index) = *x.at(index)),
        }
    }
}

/// x = alpha * x.
pub unsafe fn scale<V: Vector<Real = N::Part>, N: Number>(alpha: N, x: Column<N>) {
    #[inline(always)]
    unsafe fn contiguous<V: Vector>(factor: Factor<V>, x: *mut V::Real, len: usize) {
        // SAFETY: as the module requires.
        unsafe {
            for_vectors!(V, len, 4, |at, mask, _| {
                factor.times(V::load_some(x.add(at), mask)).store_some(x.add(at), mask)
            })
        }
    }
    // SAFETY: as the module requires.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || match (x.step, alpha.is_real()) {
                (1, true) => {
                    contiguous::<V>(Factor::new(alpha, false), x.first.cast(), x.len * N::PARTS)
                }
                (1, false) => {
                    contiguous::<V>(Factor::new(alpha, true), x.first.cast(), x.len * N::PARTS)
                }
                _ => (0..x.len).for_each(|index| *x.at(index) = (*x.at(index)).times(alpha)),
            },
        );
    }
}

/// y = alpha * x + y.
pub unsafe fn add<V: Vector<Real = N::Part>, N: Number>(alpha: N, [x, y]: [Column<N>; 2]) {
    #[inline(always)]
    unsafe fn contiguous<V: Vector>(
        factor: Factor<V>,
        x: *mut V::Real,
        y: *mut V::Real,
        len: usize,
    ) {
        // SAFETY: as the module requires.
        unsafe {
            for_vectors!(V, len, 4, |at, mask, _| {
                factor
                    .add_times(V::load_some(x.add(at), mask), V::load_some(y.add(at), mask))
                    .store_some(y.add(at), mask)
            });
        }
    }
    // SAFETY: as the module requires.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || match (x.step, y.step, alpha.is_real()) {
                (1, 1, true) => contiguous::<V>(
                    Factor::new(alpha, false),
                    x.first.cast(),
                    y.first.cast(),
                    x.len * N::PARTS,
                ),
                (1, 1, false) => contiguous::<V>(
                    Factor::new(alpha, true),
                    x.first.cast(),
                    y.first.cast(),
                    x.len * N::PARTS,
                ),
                _ => (0..x.len).for_each(|index| *y.at(index) += (*x.at(index)).times(alpha)),
            },
        );
    }
}
