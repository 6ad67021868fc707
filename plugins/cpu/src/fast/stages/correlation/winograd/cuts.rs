//! Whether Winograd's algorithm pays, in which tiles, and how those are cut into tasks.

use etalon_ops::recipe::Correlation;

use crate::fast::Cpu;
use crate::fast::gemm::even;
use crate::fast::gemm::pack::packed_row;
use crate::fast::gemm::sums::tile_shape;
use crate::fast::pool::SCRATCH_BYTES;
use crate::fast::simd::Vector;

/// The most filters whose sums are transformed at a time.
const MOST_COLUMNS: usize = 64;
/// The cycles that a transform takes for each vector of a patch, which are mostly those of the second-level cache.
const TRANSFORM_CYCLES: f64 = 4.5;
/// The bytes of weights that reach a core in a cycle, from beyond that cache.
const BYTES_A_CYCLE: f64 = 5.0;
/// The share of the direct method's time below which the other is worth its larger error and memory.
const WORTH: f64 = 0.85;

#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    /// The side of a tile of outputs.
    pub tile: usize,
    /// The tiles down and across an image, and in all.
    pub grid: [usize; 2],
    pub tiles: usize,
    pub channels: usize,
    pub filters: usize,
    /// The tiles of a task, the filters of a block, and those of a task.
    pub rows: usize,
    pub columns: usize,
    pub share: usize,
    /// The most rows, and the columns, of the micro-kernel.
    pub kernel: [usize; 2],
    /// From one tile's channels to the next's.
    pub pitch: usize,
    pub lanes: usize,
    pub parts: usize,
}

impl Cuts {
    /// None if the direct method is about as fast. The choice does not depend on the threads.
    pub fn best<V: Vector>(cpu: &Cpu, correlation: &Correlation) -> Option<Cuts> {
        let (filter, z) = (&correlation.filter, &correlation.z);
        let both =
            [2, 4].into_iter().filter_map(|tile| Cuts::new::<V>(cpu.l2_bytes, correlation, tile));
        let cycles = |own: &Cuts| own.cycles(cpu.l2_bytes, filter.is_constant);
        let best = both.min_by(|a, b| cycles(a).total_cmp(&cycles(b)))?;
        // The direct method skips the taps that are outside the image, about one of each row and column.
        let taps =
            z.shape[1] as f64 * (3.0 * z.shape[3] as f64 - 1.0) * (3.0 * z.shape[4] as f64 - 1.0);
        let packing = if filter.is_constant { 0.0 } else { 9.0 * best.weights() };
        let direct =
            overlapped(1.1 * taps * best.weights() / (2 * V::LANES) as f64, 36.0 * best.weights())
                + packing;
        (cycles(&best) < WORTH * direct).then(|| best.shared_out(cpu, cycles(&best)))
    }

    fn new<V: Vector>(
        l2_bytes: usize,
        Correlation { image, z, .. }: &Correlation,
        tile: usize,
    ) -> Option<Cuts> {
        let (grid, channels, filters) =
            ([3, 4].map(|axis| z.shape[axis].div_ceil(tile)), image.shape[2], z.shape[2]);
        let (kernel, pitch) = (tile_shape::<V>(filters), packed_row::<V>(channels));
        let (columns, tiles) =
            (even(filters, MOST_COLUMNS, kernel[1]), z.shape[1] * grid[0] * grid[1]);
        let mut cuts = Cuts {
            tile,
            grid,
            tiles,
            channels,
            filters,
            rows: 0,
            columns,
            share: filters,
            kernel,
            pitch,
            lanes: V::LANES,
            parts: 1,
        };
        let each_row = cuts.positions() * (pitch + columns) * size_of::<f32>();
        // Weights that do not stay in cache must serve many tiles.
        let fewest = kernel[0] * if cuts.filter_bytes() > l2_bytes / 3 { 10 } else { 2 };
        let most = (SCRATCH_BYTES / each_row)
            .checked_sub(2 * kernel[0])
            .filter(|&most| most >= kernel[0])?;
        cuts.rows = even(
            tiles,
            (l2_bytes / 2 / each_row).clamp(fewest, 16 * kernel[0]).min(most),
            kernel[0],
        )
        .min(tiles);
        Some(cuts)
    }

    /// Those of a patch.
    pub fn positions(&self) -> usize {
        (self.tile + 2).pow(2)
    }

    pub fn filter_bytes(&self) -> usize {
        self.positions() * self.weights() as usize * size_of::<f32>()
    }

    /// Those of one tap, in whole vectors.
    fn weights(&self) -> f64 {
        (self.channels * self.filters.next_multiple_of(self.lanes)) as f64
    }

    /// Roughly what one thread takes.
    fn cycles(&self, l2_bytes: usize, is_constant: bool) -> f64 {
        let (values, lanes) = ((self.tiles * self.positions()) as f64, self.lanes as f64);
        let products = values * self.weights() / (2.0 * lanes) * (1.1 + 8.0 / self.channels as f64);
        let vectors = self.channels.div_ceil(self.lanes) + self.filters.div_ceil(self.lanes);
        let passes =
            if self.filter_bytes() > l2_bytes / 2 { self.tiles.div_ceil(self.rows) } else { 1 };
        let packing = if is_constant {
            0.0
        } else {
            12.0 * self.weights() + self.filter_bytes() as f64 / BYTES_A_CYCLE
        };
        overlapped(products, (passes * self.filter_bytes()) as f64)
            + values * vectors as f64 * TRANSFORM_CYCLES
            + packing
    }

    /// Threads that share tiles each transform those, and threads that share filters each read them.
    fn shared_out(mut self, cpu: &Cpu, cycles: f64) -> Cuts {
        self.parts = cpu.pool.parts(cycles / 3.0);
        let (bands, blocks) = (self.tiles.div_ceil(self.rows), self.filters.div_ceil(self.columns));
        if bands.is_multiple_of(self.parts) || bands >= 8 * self.parts {
            return self;
        }
        if self.filter_bytes() > cpu.l2_bytes / 3 && blocks.is_multiple_of(self.parts) {
            self.share = blocks / self.parts * self.columns;
        } else {
            self.rows = self.tiles.div_ceil(bands.next_multiple_of(self.parts));
        }
        self
    }
}

/// The cycles of some arithmetic, during which so many bytes of weights arrive.
fn overlapped(arithmetic: f64, bytes: f64) -> f64 {
    let reading = bytes / BYTES_A_CYCLE;
    arithmetic.max(reading) + 0.3 * arithmetic.min(reading)
}
