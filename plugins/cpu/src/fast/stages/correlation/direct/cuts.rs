//! The sizes of blocks and tasks, from those of the problem, the cache and the pool.

use etalon_ops::recipe::Correlation;

use crate::fast::Cpu;
use crate::fast::gemm::even;
use crate::fast::gemm::sums::tile_shape;
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::simd::Vector;

/// How much of a pixel's terms a tile takes: enough to make loading and storing C a small part.
const TERM_BYTES: usize = 3072;
/// The most in a block of the packed filter, and in a buffer of sums. Each fits a quarter of scratch memory.
pub const MOST_BYTES: usize = 512 << 10;
/// So many tiles, one above another, take about as long as the next block of the filter takes to come.
const FEWEST_STRIPS: usize = 16;
/// With so many tasks for each thread, a slow one can leave some to the others.
const TASKS_EACH: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    /// The pixels, the filters and the terms of one group.
    pub sizes: [usize; 3],
    /// The most rows, and the columns.
    pub tile: [usize; 2],
    /// The most pixels and filters of a task, and about the most terms of a block.
    pub most: [usize; 3],
    pub parts: usize,
}

impl Cuts {
    pub fn new<V: Vector>(
        cpu: &Cpu,
        Correlation { image, filter, z, .. }: &Correlation,
        is_buffered: bool,
    ) -> Cuts {
        let (size, groups) = (size_of::<V::Real>(), z.shape[0]);
        let (m, n, k) = (
            z.shape[1] * z.shape[3] * z.shape[4],
            z.shape[2],
            filter.count() / groups / z.shape[2],
        );
        let (tile, terms) = (tile_shape::<V>(n), k.min(TERM_BYTES / size));
        let row_bytes = (groups * n.next_multiple_of(V::LANES) * size) as f64;
        // With few pixels, reading the filter takes longer than the arithmetic.
        let parts = cpu
            .pool
            .parts(row_bytes * ((m * (k + 8)) as f64 / 256.0 + k as f64 * NANOSECONDS_A_BYTE));

        // A block of the filter and the next one stay in the second-level cache, beside a band of the
        // image and whatever is summed in several goes.
        let columns =
            even(n, (cpu.l2_bytes / 6).min(MOST_BYTES / 2) / (terms.max(64) * size), tile[1]);
        let kept = if is_buffered || terms < k { columns } else { 0 };
        let each_row = ((image.count() / groups / m).clamp(1, k) + kept) * size;
        let rows = (cpu.l2_bytes / 3 / each_row).max(FEWEST_STRIPS * tile[0]);
        let rows = if is_buffered { rows.min(MOST_BYTES / (columns * size)) } else { rows };

        let (mut bands, mut columns) = (m.div_ceil(rows), columns);
        let tasks = |bands: usize, columns: usize| groups * bands * n.div_ceil(columns);
        while parts > 1 && tasks(bands, columns) < 4 * TASKS_EACH * parts {
            let (count, rows) = (tasks(bands, columns), m / bands);
            let is_small = rows < 2 * FEWEST_STRIPS * tile[0] && columns == tile[1];
            if count.is_multiple_of(parts) && (count >= TASKS_EACH * parts || is_small) {
                break;
            } else if columns > tile[1] && columns > rows {
                columns = even(n, columns - tile[1], tile[1]).min(columns - tile[1]);
            } else if rows >= 2 * tile[0] {
                bands += 1;
            } else {
                break;
            }
        }
        Cuts { sizes: [m, n, k], tile, most: [m.div_ceil(bands), columns, terms], parts }
    }
}
