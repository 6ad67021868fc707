//! Views in device memory, and the kernel that copies, scales and adds them.

use etalon_core::Dtype;
use etalon_ops::blas::{Scalar, Structure, View};

use super::Planner;
use crate::launch::{File, Storage, kernel_file};
use crate::{Argument, Kernel, Launch};

/// The lanes of a group, as `blas.h` has them.
pub(super) const LANES: usize = 256;
/// The numbers, or vectors of them, that a lane loads before it uses the first.
pub(super) const BATCH: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub(super) storage: Storage,
    pub(super) view: View,
}

impl From<View> for Placed {
    fn from(view: View) -> Placed {
        Placed { storage: Storage::Buffer(view.buffer), view }
    }
}

impl Placed {
    pub(super) fn transposed(self) -> Placed {
        Placed { view: self.view.transposed(), ..self }
    }

    pub(super) fn memory(self) -> Argument<Storage> {
        Argument::Memory(self.storage)
    }
}

/// A `Matrix`.
pub(super) fn matrix(view: View) -> Argument<Storage> {
    let structure = match view.structure {
        Structure::General => 0,
        Structure::Unit => 1,
        Structure::Symmetric => 2,
        Structure::Hermitian => 3,
    };
    let View { origin, down, across, bend, rows, columns, diagonals, conjugated, .. } = view;
    let all = [
        origin,
        down,
        across,
        bend[0],
        bend[1],
        rows as isize,
        columns as isize,
        diagonals[0],
        diagonals[1],
    ];
    Argument::indices(
        all.map(|index| index as i64)
            .into_iter()
            .chain([structure, if conjugated { -1 } else { 1 }]),
    )
}

/// The two parts of a number.
pub(super) fn number(dtype: Dtype, value: Scalar) -> [Argument<Storage>; 2] {
    [value.re, value.im].map(|part| Argument::real(dtype.part(), part))
}

/// A `Tiling` whose tiles are at most this wide unless rows are few, and the number of its tiles.
pub(super) fn tiling(view: View, widest: usize) -> (Argument<Storage>, usize) {
    let widest = widest.max(LANES / view.rows.div_ceil(BATCH).next_power_of_two());
    let width = view.columns.next_power_of_two().min(widest);
    let across = view.columns.div_ceil(width);
    (
        Argument::indices([width.ilog2().into(), across as i64]),
        across * view.rows.div_ceil(LANES / width * BATCH),
    )
}

impl Planner {
    pub(super) fn kernel(&self, files: &[File], dtype: Dtype) -> Kernel {
        let (part, files) = (dtype.part(), [&[kernel_file!("blas.h")], files].concat());
        Kernel::new(&files, self.profile, [part; 2], self.profile.width(part))
            .with("PARTS", dtype.parts())
            .with("BATCH", BATCH)
    }

    /// Scratch memory for a plain matrix of this one's shape and dtype, in aligned rows. Each is
    /// followed by room for `copies - 1` more.
    pub(super) fn dense_like(&mut self, view: View, copies: usize) -> Placed {
        let pitch = view.columns.next_multiple_of(self.profile.width(view.dtype)) * copies;
        Placed {
            storage: self.plan.scratch(view.dtype, view.rows * pitch),
            view: view.dense(pitch),
        }
    }

    /// target = alpha * source + beta * target, where the source is the sum of some matrices that
    /// follow one another.
    pub(super) fn assign(
        &mut self,
        alpha: Scalar,
        source: (Placed, usize),
        beta: Scalar,
        target: Placed,
    ) {
        self.assign_turned(alpha, source, beta, target, 0);
    }

    /// The same. Unless `turned_step` is zero, each result times i is also written that much further on.
    pub(super) fn assign_turned(
        &mut self,
        alpha: Scalar,
        (source, count): (Placed, usize),
        beta: Scalar,
        target: Placed,
        turned_step: usize,
    ) {
        let is_in_rows =
            target.view.rows == 1 || (target.view.columns > 1 && target.view.lies_in_rows());
        let [source, target] =
            [source, target].map(|own| if is_in_rows { own } else { own.transposed() });
        // A square tile reads a transposed source in whole sectors of the cache.
        let is_straight = source.view.lies_in_rows() && !source.view.is_mirrored();
        let ((tiling, groups), dtype) =
            (tiling(target.view, if is_straight { LANES } else { 32 }), target.view.dtype);
        let steps =
            [count, source.view.rows * source.view.columns, turned_step].map(Argument::index);
        let views =
            [source.memory(), target.memory(), matrix(source.view), matrix(target.view), tiling];
        self.plan.launches.push(Launch {
            kernel: self.kernel(&[kernel_file!("assign.c")], dtype),
            groups,
            arguments: views
                .into_iter()
                .chain(steps)
                .chain(number(dtype, alpha))
                .chain(number(dtype, beta))
                .collect(),
        });
    }
}
