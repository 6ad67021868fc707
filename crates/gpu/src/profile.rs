//! What plans know of a device.

use std::fmt;
use std::str::FromStr;

use etalon_core::Dtype;

/// The family of tile shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiles {
    /// Groups of 256 threads that work together through shared memory, on aligned 16-byte vectors.
    Gpu,
    /// Groups of one thread that works in wide registers.
    Cpu,
}

impl FromStr for Tiles {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Tiles, Self::Err> {
        let is_it = |tiles: &Tiles| tiles.to_string().eq_ignore_ascii_case(text);
        [Tiles::Gpu, Tiles::Cpu].into_iter().find(is_it).ok_or("it must be gpu or cpu")
    }
}

impl fmt::Display for Tiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Tiles::Gpu { "gpu" } else { "cpu" })
    }
}

/// A device, as far as plans care.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub(crate) tiles: Tiles,
    /// Its multiprocessors or cores.
    pub(crate) units: usize,
    pub(crate) vector_bytes: usize,
}

impl Profile {
    /// For the tiles of a GPU with this many multiprocessors.
    pub fn gpu(units: usize) -> Profile {
        Profile { tiles: Tiles::Gpu, units: units.max(1), vector_bytes: 16 }
    }

    /// For the tiles of a CPU with this many cores, and vector registers of this size.
    pub fn cpu(units: usize, register_bytes: usize) -> Profile {
        let vector_bytes = register_bytes.next_power_of_two().clamp(16, 64);
        Profile { tiles: Tiles::Cpu, units: units.max(1), vector_bytes }
    }

    /// The family of tile shapes.
    pub fn tiles(self) -> Tiles {
        self.tiles
    }

    /// Whichever of the two is for this device.
    pub(crate) fn either<T>(self, gpu: T, cpu: T) -> T {
        if self.tiles == Tiles::Gpu { gpu } else { cpu }
    }

    /// The threads in a group.
    pub(crate) fn threads(self) -> usize {
        self.either(256, 1)
    }

    /// The elements in a vector.
    pub(crate) fn width(self, dtype: Dtype) -> usize {
        self.vector_bytes / dtype.size()
    }

    /// The same where the kernel computes in `dtype`, on elements that may be stored in half precision.
    /// A GPU's vectors are as wide as a load, and a CPU's as a register.
    pub(crate) fn width_as(self, half: Option<Dtype>, dtype: Dtype) -> usize {
        self.width(self.either(half.unwrap_or(dtype), dtype))
    }

    /// The groups for a `FOR_EACH` over so many items, of which there is at least one.
    pub(crate) fn groups_for(self, items: usize) -> usize {
        items.div_ceil(self.threads()).min(self.groups_to_fill())
    }

    /// How many groups keep the device busy while some wait for memory, with little idling at the end.
    pub(crate) fn groups_to_fill(self) -> usize {
        self.units * self.either(32, 4)
    }
}
