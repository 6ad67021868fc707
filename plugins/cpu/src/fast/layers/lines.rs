//! Operands as lines of neighbouring elements, and loops along those.

use std::ops::Range;

use bytemuck::Pod;
use etalon_core::{Buffers, HostBuffer, Operand};

use crate::fast::gemm::Matrix;
use crate::fast::pool::{NANOSECONDS_A_BYTE, Pool, share};
use crate::fast::real::Real;
use crate::fast::simd::hints::prefetch;
use crate::fast::simd::{Lanes, Vector};
use crate::fast::stages::rows::Rows;
use crate::fast::{Call, Cpu};

/// The axes that number the lines of a layer's operands, and those along each line.
pub struct Axes<'a> {
    pub across: Vec<usize>,
    pub along: Vec<usize>,
    pub buffers: &'a Buffers<HostBuffer>,
}

/// Lines that are evenly spaced.
#[derive(Clone, Copy)]
pub struct Lines<T>(Matrix<T>);

impl Axes<'_> {
    /// The number of lines, and the length of each; none if there is no element.
    pub fn size(&self, operand: &Operand) -> Option<[usize; 2]> {
        let count = |axes: &Vec<usize>| axes.iter().map(|&axis| operand.shape[axis]).product();
        (operand.count() > 0).then(|| [&self.across, &self.along].map(count))
    }

    /// None unless the operand is there, and lies so.
    #[inline(never)]
    pub fn lines<T: Pod>(&self, operand: &Option<Operand>) -> Option<Lines<T>> {
        let operand = operand.as_ref()?;
        let merged = |axes: &[usize]| Rows::of([Some(&operand.into())], axes).only_axis();
        let ((_, [down]), (len, [across])) = (merged(&self.across)?, merged(&self.along)?);
        let first = self.buffers.get(operand.buffer).address(operand);
        (len == 1 || across == 1).then_some(Lines(Matrix { first, down, across: 1 }))
    }

    /// The same of a norm's mean and variance, which need not be there.
    pub fn moments<T: Pod>(&self, both: &Option<[Operand; 2]>) -> Option<Option<[Lines<T>; 2]>> {
        let Some(both) = both.clone() else { return Some(None) };
        let [mean, variance] = both.map(|moment| self.lines(&Some(moment)));
        Some(Some([mean?, variance?]))
    }

    /// The same of an operand that need not be there.
    pub fn any_lines<T: Pod>(&self, operand: &Option<Operand>) -> Option<Option<Lines<T>>> {
        if operand.is_some() { self.lines(operand).map(Some) } else { Some(None) }
    }
}

impl<T> Lines<T> {
    /// One line, which stands for all.
    pub fn only(first: *mut T) -> Lines<T> {
        Lines(Matrix { first, down: 0, across: 1 })
    }

    #[inline(always)]
    pub fn at(self, line: usize, element: usize) -> *mut T {
        self.0.at(line, 0).first.wrapping_add(element)
    }
}

impl<T: Real> Lines<T> {
    /// Prefetches what is a page further on. Hardware stops at the end of each, and does not follow a walk down short lines.
    #[inline(always)]
    pub fn prefetch(self, line: usize, element: usize) {
        prefetch::<false>(self.at(line, element).wrapping_byte_add(4096), 1);
    }

    /// Up to a vector of elements of a line.
    #[inline(always)]
    pub unsafe fn load<V: Vector<Real = T>>(
        self,
        line: usize,
        (at, count): (usize, usize),
    ) -> Lanes<V> {
        // SAFETY: the processor has `V`. The line lies in its buffer, and has the elements from `at` on that are read:
        // `count` of them, or a vector if that is fewer.
        unsafe { Lanes::load(self.at(line, at), count) }
    }

    #[inline(always)]
    pub unsafe fn store<V: Vector<Real = T>>(
        self,
        line: usize,
        (at, count): (usize, usize),
        value: Lanes<V>,
    ) {
        // SAFETY: the line lies in its buffer, and has the elements from `at` on that are written: `count` of them, or
        // a vector if that is fewer. No other thread writes those.
        unsafe { value.store(self.at(line, at), count) }
    }
}

/// Combines, lane by lane, an array of terms for each vector along a line.
macro_rules! combined {
    ($V:ty, $len:expr, [$identity:expr; $count:literal], $combine:expr, |$some:ident| $terms:expr) => {{
        // Several totals, so that the operations do not wait for each other.
        let (mut held, mut at) = ([[Lanes::<$V>::splat(Real::of($identity)); $count]; 4], 0);
        while at + held.len() * <$V>::LANES <= $len {
            for held in &mut held {
                let $some = (at, <$V>::LANES);
                let terms = $terms;
                for index in 0..$count {
                    held[index] = $combine(held[index], terms[index]);
                }
                at += <$V>::LANES;
            }
        }
        let [mut totals, b, c, d] = held;
        for (index, total) in totals.iter_mut().enumerate() {
            *total = $combine($combine(*total, b[index]), $combine(c[index], d[index]));
        }
        while at < $len {
            let $some = (at, $len - at);
            let terms = $terms;
            for index in 0..$count {
                let term = terms[index].only_first($len - at, $identity);
                totals[index] = $combine(totals[index], term);
            }
            at += <$V>::LANES;
        }
        totals
    }};
}
pub(super) use combined;

/// How the lines of a layer are shared among threads.
#[derive(Clone, Copy)]
pub struct Shares {
    pub parts: usize,
    lines: usize,
}

impl Shares {
    /// For work that is worth so many passes over the lines. None if they are too few to keep the threads busy.
    pub fn new<T>(cpu: &Cpu, [lines, len]: [usize; 2], passes: usize) -> Option<Shares> {
        let parts =
            cpu.pool.parts((passes * lines * len * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
        // Below some tens of microseconds, a recipe's several passes cost more than a second thread saves.
        let is_large = len * size_of::<T>() >= 256 << 10;
        (lines >= parts || !is_large).then_some(Shares { parts: parts.min(lines), lines })
    }

    pub fn of(self, part: usize) -> Range<usize> {
        share(self.lines, self.parts, 1, part)
    }

    /// Runs an `#[inline(always)]` task on each thread's lines, compiled for `V`.
    pub unsafe fn run<V: Vector>(self, pool: &mut Pool, task: impl Fn(Range<usize>) + Copy + Sync) {
        // SAFETY: the processor has `V`, which is all that `enabled` needs. With a copy of the task, no store can seem
        // to change it.
        pool.run(self.parts, |part, _| unsafe {
            V::enabled(
                #[inline(always)]
                move || task(self.of(part)),
            )
        });
    }

    /// The call that does so for each line.
    pub unsafe fn each<V: Vector>(self, task: impl Fn(usize) + Copy + Sync + 'static) -> Call {
        // SAFETY: the processor has `V`, which is all that `run` needs.
        Box::new(move |cpu, _| unsafe {
            self.run::<V>(
                &mut cpu.pool,
                #[inline(always)]
                move |lines| {
                    for line in lines {
                        task(line);
                    }
                },
            );
        })
    }
}

/// `N` lines of `len` for each thread, which share no cache line with another's.
pub struct Totals<T, const N: usize> {
    all: Vec<T>,
    pitch: usize,
}

impl<T: Real, const N: usize> Totals<T, N> {
    pub fn new(shares: Shares, len: usize) -> Self {
        let pitch = len.next_multiple_of(16) + 32;
        Totals { all: vec![T::zero(); shares.parts * N * pitch], pitch }
    }

    /// Runs a task on each thread's lines of the layer, with its totals at zero.
    pub fn run(
        &mut self,
        pool: &mut Pool,
        shares: Shares,
        task: impl Fn(Range<usize>, [Lines<T>; N]) + Sync,
    ) {
        let each = N * self.pitch;
        pool.split(shares.parts, &mut self.all, each, |start, own| {
            own.fill(T::zero());
            task(shares.of(start / each), Self::lines_of(own));
        });
    }

    /// Those of one thread.
    pub fn of(&mut self, part: usize) -> [Lines<T>; N] {
        Self::lines_of(&mut self.all[part * N * self.pitch..][..N * self.pitch])
    }

    /// Adds all into those of the first thread.
    pub fn added(&mut self) -> [Lines<T>; N] {
        let (first, others) = self.all.split_at_mut(N * self.pitch);
        for other in others.chunks(first.len()) {
            first.iter_mut().zip(other).for_each(|(total, own)| *total += *own);
        }
        Self::lines_of(first)
    }

    fn lines_of(own: &mut [T]) -> [Lines<T>; N] {
        let (first, pitch) = (own.as_mut_ptr(), own.len() / N);
        let aligned = first.map_addr(|address| address.next_multiple_of(64));
        std::array::from_fn(|line| Lines::only(aligned.wrapping_add(line * pitch)))
    }
}
