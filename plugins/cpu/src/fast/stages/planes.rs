//! Images for kernels that treat each channel alone, and so hold neighbouring channels in a vector.
//!
//! A thread takes a few channels of one item at a time. If the channels do not follow one another in
//! memory, it works on a copy in which they do.

use std::ops::Range;

use etalon_ops::recipe::Strided;

use super::copy::{Copier, copier};
use super::{Address, Pass, Site, share};
use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, on_path};

/// The vectors of channels that a kernel holds.
pub const HELD: usize = 2;

/// Some channels of one item.
#[derive(Clone, Copy)]
pub struct Plane<T> {
    /// Of the first channel. The others follow each element.
    pub pixels: Matrix<T>,
    pub size: [usize; 2],
    channels: usize,
}

/// The lanes that a plane's channels fill. A kernel makes it once.
#[derive(Clone, Copy)]
pub struct Channels<V: Vector>([V::Mask; HELD]);

impl<V: Vector> Channels<V> {
    /// # Safety
    /// The processor has `V`.
    #[inline(always)]
    pub unsafe fn of(plane: &Plane<V::Real>) -> Self {
        let end = plane.channels as isize;
        // SAFETY: the caller's promise.
        unsafe { Channels([V::between(0, end), V::between(0, end - V::LANES as isize)]) }
    }

    /// # Safety
    /// The pixel has those channels.
    #[inline(always)]
    pub unsafe fn load(self, pixel: Matrix<V::Real>) -> [Lanes<V>; HELD] {
        // SAFETY: the caller's promise.
        unsafe {
            [
                Lanes::load_masked(pixel.first, self.0[0]),
                Lanes::load_masked(pixel.first.wrapping_add(V::LANES), self.0[1]),
            ]
        }
    }

    /// # Safety
    /// The pixel has those channels, and no other thread uses them.
    #[inline(always)]
    pub unsafe fn store(self, pixel: Matrix<V::Real>, values: [Lanes<V>; HELD]) {
        // SAFETY: the caller's promise.
        unsafe {
            values[0].store_masked(pixel.first, self.0[0]);
            values[1].store_masked(pixel.first.wrapping_add(V::LANES), self.0[1]);
        }
    }
}

/// A view of items, channels, rows and columns.
pub struct Images<T> {
    first: Address<T>,
    strides: [isize; 4],
    size: [usize; 2],
    copy: Copier<T>,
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
        }
    }

    /// Its own memory, or else `copy`, whose contents are then anything.
    pub fn plane(&self, item: usize, channels: &Range<usize>, copy: &mut Vec<T>) -> Plane<T> {
        let (size, len) = (self.size, channels.len());
        if self.strides[1] == 1 {
            let pixels = Matrix {
                first: self.row(item, channels, 0).first,
                down: self.strides[2],
                across: self.strides[3],
            };
            return Plane { pixels, size, channels: len };
        }
        copy.resize(copy.len().max(size[0] * size[1] * len), T::zero());
        let pixels = Matrix {
            first: copy.as_mut_ptr(),
            down: (size[1] * len) as isize,
            across: len as isize,
        };
        Plane { pixels, size, channels: len }
    }

    /// The same, with its contents.
    ///
    /// # Safety
    /// The view has that item and those channels.
    pub unsafe fn read(&self, item: usize, channels: &Range<usize>, copy: &mut Vec<T>) -> Plane<T> {
        let plane = self.plane(item, channels, copy);
        // SAFETY: the caller's promise, and the plane is of its size.
        self.for_each_stretch(item, channels, plane, 0..self.size[0], |own, copy, len| unsafe {
            (self.copy)(own, copy, len, channels.len())
        });
        plane
    }

    /// Puts back the task's rows of a plane, if it is a copy.
    ///
    /// # Safety
    /// The plane is that of the task, and no other thread uses those rows.
    pub unsafe fn write(&self, task: &Task, plane: Plane<T>) {
        // SAFETY: the caller's promise.
        self.for_each_stretch(
            task.item,
            &task.channels,
            plane,
            task.rows.clone(),
            |own, copy, len| unsafe { (self.copy)(copy, own, len, task.channels.len()) },
        );
    }

    /// As a matrix of columns by channels.
    fn row(&self, item: usize, channels: &Range<usize>, row: usize) -> Matrix<T> {
        let away = item as isize * self.strides[0] + channels.start as isize * self.strides[1];
        let first = self.first.0.wrapping_offset(away + row as isize * self.strides[2]);
        Matrix { first, down: self.strides[3], across: self.strides[1] }
    }

    fn for_each_stretch(
        &self,
        item: usize,
        channels: &Range<usize>,
        plane: Plane<T>,
        rows: Range<usize>,
        visit: impl Fn(Matrix<T>, Matrix<T>, usize),
    ) {
        let together =
            if self.strides[2] == self.size[1] as isize * self.strides[3] { rows.len() } else { 1 };
        for row in rows.step_by(together.max(1)).filter(|_| self.strides[1] != 1) {
            let copy = Matrix {
                first: plane.pixels.at(row, 0).first,
                down: plane.pixels.across,
                across: 1,
            };
            visit(self.row(item, channels, row), copy, together * self.size[1]);
        }
    }
}

/// What a thread makes at a time.
pub struct Task {
    pub item: usize,
    pub channels: Range<usize>,
    pub rows: Range<usize>,
}

fn lanes<V: Vector>() -> usize {
    V::LANES
}

/// Shares out an output of so many items, channels and rows. `work` gets memory for its copies.
pub fn share_out<T: Real>(
    site: &Site,
    [items, channels, rows]: [usize; 3],
    (rows_are_apart, terms): (bool, usize),
    work: impl Fn(&Task, &mut [Vec<T>; 4]) + Sync + 'static,
) -> Pass {
    let width = HELD * on_path!(site.cpu.simd, T, lanes());
    let (blocks, parts) =
        (channels.div_ceil(width), site.cpu.pool.parts(terms as f64 / width as f64));
    // Rows are cut only to even out the threads' shares.
    let is_even = (items * blocks).is_multiple_of(parts) || items * blocks >= 8 * parts;
    let bands = if rows_are_apart && !is_even { parts } else { 1 };
    let mut copies: Vec<[Vec<T>; 4]> = (0..parts).map(|_| Default::default()).collect();
    Box::new(move |pool| {
        pool.split(parts, &mut copies, 1, |part, copies| {
            for task in share(bands * items * blocks, parts, 1, part) {
                let (band, item, first) =
                    (task / blocks / items, task / blocks % items, task % blocks * width);
                let task = Task {
                    item,
                    channels: first..channels.min(first + width),
                    rows: share(rows, bands, 1, band),
                };
                work(&task, &mut copies[0]);
            }
        });
    })
}
