//! Images for kernels that treat each channel alone, and so hold neighbouring channels in a vector.
//!
//! A thread takes some rows and channels of one item at a time. If the channels do not follow one another
//! in memory, it works on a copy in which they do.

use std::ops::Range;

use etalon_ops::recipe::Strided;

use super::copy::{Copier, copier};
use super::{Address, Pass, Site};
use crate::fast::gemm::{Matrix, steps};
use crate::fast::real::Real;
use crate::fast::simd::hints::LINE_BYTES;
use crate::fast::simd::{Lanes, Vector, on_path};

/// The vectors of channels that a kernel holds.
pub const HELD: usize = 2;
/// About the most in a copy of some rows, which then stays in the second-level cache.
const BAND_BYTES: usize = 128 << 10;

/// Some channels of one item.
#[derive(Clone, Copy)]
pub struct Plane<T> {
    /// Of the first channel. The others follow each element.
    pub pixels: Matrix<T>,
    pub size: [usize; 2],
    pub channels: usize,
}

/// The lanes that a plane of up to [`HELD`] vectors fills. A kernel makes it once.
#[derive(Clone, Copy)]
pub struct Channels<V: Vector> {
    masks: [V::Mask; HELD],
    /// Then no mask is used: a load soon after a masked store has to wait for it to reach the cache.
    are_whole: bool,
}

impl<V: Vector> Channels<V> {
    /// # Safety
    /// The processor has `V`.
    #[inline(always)]
    pub unsafe fn of(plane: &Plane<V::Real>) -> Self {
        let end = plane.channels as isize;
        // SAFETY: the processor has `V`, which is all that making a mask needs.
        let masks = unsafe { [V::between(0, end), V::between(0, end - V::LANES as isize)] };
        Channels { masks, are_whole: plane.channels == HELD * V::LANES }
    }

    /// # Safety
    /// The pixel has those channels.
    #[inline(always)]
    pub unsafe fn load(self, pixel: Matrix<V::Real>) -> [Lanes<V>; HELD] {
        // SAFETY: the processor has `V`, since these masks exist. The pixel has the plane's channels, which fill both
        // vectors if `are_whole`; otherwise the lanes past them are masked off.
        unsafe {
            let (first, second) = (pixel.first, pixel.first.wrapping_add(V::LANES));
            match self.are_whole {
                true => [Lanes::load(first, V::LANES), Lanes::load(second, V::LANES)],
                false => [
                    Lanes::load_masked(first, self.masks[0]),
                    Lanes::load_masked(second, self.masks[1]),
                ],
            }
        }
    }

    /// # Safety
    /// The pixel has those channels, and no other thread uses them.
    #[inline(always)]
    pub unsafe fn store(self, pixel: Matrix<V::Real>, values: [Lanes<V>; HELD]) {
        // SAFETY: the pixel has the plane's channels, and no other thread uses them. They fill both vectors if
        // `are_whole`; otherwise the lanes past them are masked off.
        unsafe {
            for (vector, value) in values.into_iter().enumerate() {
                let to = pixel.first.wrapping_add(vector * V::LANES);
                if self.are_whole {
                    value.store(to, V::LANES)
                } else {
                    value.store_masked(to, self.masks[vector])
                }
            }
        }
    }
}

/// A view of items, channels, rows and columns.
pub struct Images<T> {
    first: Address<T>,
    strides: [isize; 4],
    size: [usize; 2],
    copy: Copier<T>,
    /// The memory that it is in, if that is no operand's.
    _own: Vec<T>,
}

impl<T: Real> Images<T> {
    /// Along these axes of a view, and at the start of any other.
    pub fn new(site: &Site, view: &Strided, axes: [usize; 4]) -> Images<T> {
        let mut strides = axes.map(|axis| view.strides[axis]);
        strides[1] = if view.shape[axes[1]] == 1 { 1 } else { strides[1] };
        let size = [view.shape[axes[2]], view.shape[axes[3]]];
        Images {
            first: Address(site.first(view)),
            strides,
            size,
            copy: on_path!(site.cpu.simd, T, copier()),
            _own: Vec::new(),
        }
    }

    /// For a view of one item that never changes, and that has so many channels: a copy that kernels use as it is.
    pub fn copied_once(self, channels: usize) -> Images<T> {
        if !self.is_copied() {
            return self;
        }
        let (all, mut own) =
            (Task { item: 0, channels: 0..channels, rows: 0..self.size[0] }, Vec::new());
        // SAFETY: the view has that item, and those channels and rows.
        let Matrix { first, down, across } = unsafe { self.read(&all, &mut own) }.pixels;
        Images { first: Address(first), strides: [0, 1, down, across], _own: own, ..self }
    }

    /// Whether kernels work on copies of it.
    pub fn is_copied(&self) -> bool {
        self.strides[1] != 1
    }

    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Its own memory, or else `copy`, which then has only the task's rows, with any contents.
    pub fn plane(&self, Task { item, channels, rows }: &Task, copy: &mut Vec<T>) -> Plane<T> {
        let (size, len) = (self.size, channels.len());
        if !self.is_copied() {
            let first = self.row(*item, channels, 0).first;
            return Plane {
                pixels: Matrix { first, down: self.strides[2], across: self.strides[3] },
                size,
                channels: len,
            };
        }
        let spare = LINE_BYTES / size_of::<T>();
        copy.resize(copy.len().max(rows.len() * size[1] * len + spare), T::zero());
        let aligned = copy.as_mut_ptr().map_addr(|address| address.next_multiple_of(LINE_BYTES));
        let first = aligned.wrapping_sub(rows.start * size[1] * len);
        Plane {
            pixels: Matrix { first, down: (size[1] * len) as isize, across: len as isize },
            size,
            channels: len,
        }
    }

    /// The same, with its contents.
    ///
    /// # Safety
    /// The view has the task's item, channels and rows.
    pub unsafe fn read(&self, task: &Task, copy: &mut Vec<T>) -> Plane<T> {
        let plane = self.plane(task, copy);
        // SAFETY: `self.copy` is of the processor's path. The view has the task's item, channels and rows, and `plane`
        // has made room for them in memory that is apart from it.
        self.for_each_stretch(task, plane, |own, copy, len| unsafe {
            (self.copy)(own, copy, len, plane.channels)
        });
        plane
    }

    /// Puts back the task's rows of a plane, if it is a copy.
    ///
    /// # Safety
    /// The plane is that of the task, and no other thread uses those rows.
    pub unsafe fn write(&self, task: &Task, plane: Plane<T>) {
        // SAFETY: `self.copy` is of the processor's path. A plane that is visited is a separate copy of the task's
        // rows, which the view has and no other thread uses.
        self.for_each_stretch(task, plane, |own, copy, len| unsafe {
            (self.copy)(copy, own, len, plane.channels)
        });
    }

    /// As a matrix of columns by channels.
    fn row(&self, item: usize, channels: &Range<usize>, row: usize) -> Matrix<T> {
        let away = item as isize * self.strides[0] + channels.start as isize * self.strides[1];
        let first = self.first.0.wrapping_offset(away + row as isize * self.strides[2]);
        Matrix { first, down: self.strides[3], across: self.strides[1] }
    }

    fn for_each_stretch(
        &self,
        Task { item, channels, rows }: &Task,
        plane: Plane<T>,
        visit: impl Fn(Matrix<T>, Matrix<T>, usize),
    ) {
        let together =
            if self.strides[2] == self.size[1] as isize * self.strides[3] { rows.len() } else { 1 };
        for row in rows.clone().step_by(together.max(1)).filter(|_| self.is_copied()) {
            let copy = Matrix {
                first: plane.pixels.at(row, 0).first,
                down: plane.pixels.across,
                across: 1,
            };
            visit(self.row(*item, channels, row), copy, together * self.size[1]);
        }
    }
}

/// What a thread makes at a time.
pub struct Task {
    pub item: usize,
    pub channels: Range<usize>,
    pub rows: Range<usize>,
}

impl Task {
    /// The same channels, in these rows of another image.
    pub fn with_rows(&self, rows: Range<usize>) -> Task {
        Task { item: self.item, channels: self.channels.clone(), rows }
    }
}

/// What a task may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    /// Any rows and channels: nothing is copied.
    Any,
    /// [`HELD`] vectors of channels, in rows that each need so many pixels to be copied.
    Bands(usize),
    /// That many channels, in at most so many rows.
    Rows(usize),
}

/// The tasks for each thread, of an output of so many items, channels and rows that has so many terms.
pub fn tasks<T: Real>(
    site: &Site,
    [items, channels, rows]: [usize; 3],
    grain: Grain,
    terms: usize,
) -> Vec<Vec<Task>> {
    fn lanes<V: Vector>() -> usize {
        V::LANES
    }
    let held = HELD * on_path!(site.cpu.simd, T, lanes());
    let parts = site.cpu.pool.parts(terms as f64 / held as f64);
    let width = if grain == Grain::Any && items * rows >= parts { channels } else { held };
    let planes = items * channels.div_ceil(width);
    let bands = match grain {
        Grain::Any => 1,
        Grain::Rows(most) => rows.div_ceil(most),
        Grain::Bands(pixels) => (rows * pixels * held * size_of::<T>()).div_ceil(BAND_BYTES).max(1),
    };
    // Otherwise, rows are cut only to even out the threads' shares.
    let is_even = (planes * bands).is_multiple_of(parts) || planes * bands >= 8 * parts;
    let bands = if is_even || matches!(grain, Grain::Rows(_)) {
        bands
    } else {
        bands.next_multiple_of(parts)
    };
    let all = (0..items).flat_map(|item| {
        let bands = steps(rows, rows.div_ceil(bands));
        bands.flat_map(move |rows| {
            steps(channels, width).map(move |channels| Task { item, channels, rows: rows.clone() })
        })
    });
    let mut all = Vec::from_iter(all).into_iter();
    let each = all.len().div_ceil(parts);
    std::iter::from_fn(|| {
        Some(Vec::from_iter(all.by_ref().take(each))).filter(|own| !own.is_empty())
    })
    .collect()
}

/// Does each task on its thread. `work` gets memory for its copies.
pub fn share_out<T: Real>(
    tasks: Vec<Vec<Task>>,
    work: impl Fn(&Task, &mut [Vec<T>; 4]) + Sync + 'static,
) -> Pass {
    let mut copies: Vec<[Vec<T>; 4]> = tasks.iter().map(|_| Default::default()).collect();
    Box::new(move |pool| {
        pool.split(tasks.len(), &mut copies, 1, |part, copies| {
            tasks[part].iter().for_each(|task| work(task, &mut copies[0]));
        });
    })
}
