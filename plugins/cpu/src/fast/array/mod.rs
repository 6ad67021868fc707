//! Array ops: plain loops over contiguous rows, which the compiler vectorises for each path.

mod convolve;
mod elementwise;
mod rows;
mod sigmoid;
mod sum;

pub use convolve::convolve;
pub use elementwise::{arithmetic, comparison};
pub use sigmoid::sigmoid;
pub use sum::sum;

use super::pool::NANOSECONDS_A_BYTE;

/// Threads get multiples of this many elements, so that no two write to one cache line.
const LINE: usize = 64;
