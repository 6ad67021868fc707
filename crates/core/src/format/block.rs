//! ggml's block formats, each described by where its fields lie.
//!
//! A block's weights fall into groups of 16 or 32. Each weight is `scale * level - offset`, with the
//! scale and the offset of its group, and the level that its code stands for.

use half::f16;

/// The layout of one block. Every pattern of bits in its codes and group scales is valid.
#[derive(Debug)]
#[non_exhaustive]
pub struct BlockLayout {
    /// The weights in a block.
    pub weights: usize,
    /// Its bytes.
    pub size: usize,
    /// The factor of all its weights: ggml's `d`.
    pub scale: Scale,
    /// The factor of its groups' minima, if it has those: ggml's `dmin`.
    pub min_scale: Option<Scale>,
    /// Where its groups' scales are.
    pub groups: GroupScales,
    /// The low bits of each code, and any high ones.
    pub planes: (Plane, Option<Plane>),
    /// What its codes stand for.
    pub levels: Levels,
}

/// A field that scales a whole block, with the byte at which it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scale {
    /// A little-endian f16.
    F16(usize),
    /// One byte, `e`, that stands for 2^(e - 127).
    E8M0(usize),
}

/// Consecutive weights of a block that share a scale and an offset.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Group<'a> {
    /// Multiplies each level.
    pub scale: f64,
    /// Is subtracted from each product.
    pub offset: f64,
    /// What each code stands for.
    pub levels: &'a [f32],
}

/// The integers that scale each group, with the byte at which they start.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum GroupScales {
    /// The block is one group.
    None,
    /// An i8 for every 16 weights.
    Signed(usize),
    /// A 6-bit scale and a 6-bit minimum for each of 8 groups, in 12 bytes. Bytes 0 to 3 have the first four scales,
    /// and bytes 4 to 7 their minima. The last four have their low bits in the nibbles of bytes 8 to 11, and their
    /// high bits above those first ones.
    WithMinima(usize),
}

/// Some bits of every code. The first `run` codes have the lowest bits of `run` bytes, the next ones the bits above
/// those, and so on until these bytes are full.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Plane {
    /// The byte at which it starts.
    pub start: usize,
    /// How many bits of each code it has.
    pub bits: usize,
    /// The bytes that consecutive codes take turns in.
    pub run: usize,
}

/// What a code stands for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Levels {
    /// The code is the level.
    Unsigned {
        /// The code of a weight of zero.
        zero: u8,
    },
    /// The code is an i8.
    Signed,
    /// The code is a float with a sign, two bits of exponent and one of mantissa.
    E2M1,
}

const E2M1: [f32; 16] =
    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0];
const MOST_WEIGHTS: usize = 256;

const fn plane(start: usize, bits: usize, run: usize) -> Plane {
    Plane { start, bits, run }
}

pub(super) const Q8_0: BlockLayout = BlockLayout {
    weights: 32,
    size: 34,
    scale: Scale::F16(0),
    min_scale: None,
    groups: GroupScales::None,
    planes: (plane(2, 8, 32), None),
    levels: Levels::Signed,
};
pub(super) const Q4_0: BlockLayout = BlockLayout {
    size: 18,
    planes: (plane(2, 4, 16), None),
    levels: Levels::Unsigned { zero: 8 },
    ..Q8_0
};
pub(super) const Q5_0: BlockLayout = BlockLayout {
    size: 22,
    planes: (plane(6, 4, 16), Some(plane(2, 1, 1))),
    levels: Levels::Unsigned { zero: 16 },
    ..Q8_0
};
pub(super) const MXFP4: BlockLayout = BlockLayout {
    size: 17,
    scale: Scale::E8M0(0),
    planes: (plane(1, 4, 16), None),
    levels: Levels::E2M1,
    ..Q8_0
};
pub(super) const Q4_K: BlockLayout = BlockLayout {
    weights: 256,
    size: 144,
    scale: Scale::F16(0),
    min_scale: Some(Scale::F16(2)),
    groups: GroupScales::WithMinima(4),
    planes: (plane(16, 4, 32), None),
    levels: Levels::Unsigned { zero: 0 },
};
pub(super) const Q5_K: BlockLayout =
    BlockLayout { size: 176, planes: (plane(48, 4, 32), Some(plane(16, 1, 32))), ..Q4_K };
pub(super) const Q6_K: BlockLayout = BlockLayout {
    weights: 256,
    size: 210,
    scale: Scale::F16(208),
    min_scale: None,
    groups: GroupScales::Signed(192),
    planes: (plane(0, 4, 64), Some(plane(128, 2, 32))),
    levels: Levels::Unsigned { zero: 32 },
};

impl Scale {
    /// Its value in a block.
    pub fn get(self, block: &[u8]) -> f64 {
        match self {
            Scale::F16(at) => f16::from_le_bytes([block[at], block[at + 1]]).to_f64(),
            Scale::E8M0(at) if block[at] == u8::MAX => f64::NAN,
            Scale::E8M0(at) => f64::from_bits((u64::from(block[at]) + 1023 - 127) << 52),
        }
    }

    /// Stores the nearest f16, or the power of two that is the value's exponent.
    pub fn set(self, block: &mut [u8], value: f32) {
        match self {
            Scale::F16(at) => block[at..][..2].copy_from_slice(&f16::from_f32(value).to_le_bytes()),
            Scale::E8M0(at) => block[at] = (value.to_bits() >> 23) as u8,
        }
    }
}

impl Plane {
    /// Puts its bits into each code, from bit `lowest` up.
    fn unpack(self, block: &[u8], lowest: usize, codes: &mut [u8]) {
        // The loops below would take a turn for each bit of q5_0's.
        if (self.bits, self.run) == (1, 1) {
            for (codes, byte) in codes.as_chunks_mut::<8>().0.iter_mut().zip(&block[self.start..]) {
                *codes = std::array::from_fn(|bit| codes[bit] | (byte >> bit & 1) << lowest);
            }
            return;
        }
        let mask = u8::MAX >> (8 - self.bits);
        let runs = block[self.start..].chunks(self.run);
        for (codes, bytes) in codes.chunks_mut(self.run * 8 / self.bits).zip(runs) {
            for (codes, shift) in codes.chunks_mut(self.run).zip((0..8).step_by(self.bits)) {
                for (code, byte) in codes.iter_mut().zip(bytes) {
                    *code |= (byte >> shift & mask) << lowest;
                }
            }
        }
    }
}

impl BlockLayout {
    /// The bits of each weight's code.
    pub fn code_bits(&self) -> usize {
        self.planes.0.bits + self.planes.1.map_or(0, |high| high.bits)
    }

    /// The groups in a block.
    pub fn groups(&self) -> usize {
        match self.groups {
            GroupScales::None => 1,
            GroupScales::Signed(_) => 16,
            GroupScales::WithMinima(_) => 8,
        }
    }

    /// The level that a code stands for.
    #[inline]
    pub fn level(&self, code: u8) -> f32 {
        match self.levels {
            Levels::Unsigned { .. } => code.into(),
            Levels::Signed => code.cast_signed().into(),
            Levels::E2M1 => E2M1[usize::from(code & 15)],
        }
    }

    /// The integers by which a group multiplies the block's `scale` and its `min_scale`.
    pub fn group_scales(&self, block: &[u8], group: usize) -> (i8, u8) {
        match self.groups {
            GroupScales::None => (1, 0),
            GroupScales::Signed(at) => (block[at + group].cast_signed(), 0),
            GroupScales::WithMinima(at) => {
                let [scale, min] = [0, 4].map(|part| {
                    let first = block[at + part + group % 4];
                    let nibble = block[at + 8 + group % 4] >> part & 15;
                    if group < 4 { first & 63 } else { first >> 6 << 4 | nibble }
                });
                (scale.cast_signed(), min)
            }
        }
    }

    /// Stores them, where the layout has them. An unsigned scale loses its sign, and each keeps the bits that fit.
    pub fn set_group_scales(&self, block: &mut [u8], group: usize, (scale, min): (i8, u8)) {
        match self.groups {
            GroupScales::None => {}
            GroupScales::Signed(at) => block[at + group] = scale.cast_unsigned(),
            GroupScales::WithMinima(at) => {
                for (part, value) in [(0, scale.unsigned_abs()), (4, min)] {
                    let mut put = |byte: usize, mask: u8, bits: u8| {
                        let byte = &mut block[at + byte + group % 4];
                        *byte = *byte & !mask | bits & mask;
                    };
                    if group < 4 {
                        put(part, 63, value);
                    } else {
                        put(part, !63, value >> 4 << 6);
                        put(8, 15 << part, value << part);
                    }
                }
            }
        }
    }

    /// Stores the code of a weight, in a block where that is still zero.
    pub fn set_code(&self, block: &mut [u8], weight: usize, mut code: u8) {
        for Plane { start, bits, run } in [self.planes.0].into_iter().chain(self.planes.1) {
            let (turn, in_a_byte) = (weight / run, 8 / bits);
            let own = code & u8::MAX >> (8 - bits);
            block[start + turn / in_a_byte * run + weight % run] |=
                own << (turn % in_a_byte * bits);
            code = code.unbounded_shr(bits as u32);
        }
    }

    /// Visits the groups of consecutive blocks, in the order of their weights.
    pub fn for_each_group(&self, blocks: &[u8], visit: &mut dyn FnMut(Group)) {
        let (mut codes, mut levels) = ([0; MOST_WEIGHTS], [0.0; MOST_WEIGHTS]);
        let (codes, levels) = (&mut codes[..self.weights], &mut levels[..self.weights]);
        let zero = if let Levels::Unsigned { zero } = self.levels { zero.into() } else { 0.0 };
        let (low, high) = self.planes;
        for block in blocks.chunks_exact(self.size) {
            codes.fill(0);
            low.unpack(block, 0, codes);
            high.inspect(|high| high.unpack(block, low.bits, codes));
            levels.iter_mut().zip(&*codes).for_each(|(level, &code)| *level = self.level(code));
            let (scale, min_scale) =
                (self.scale.get(block), self.min_scale.map_or(0.0, |field| field.get(block)));
            for (group, levels) in levels.chunks(self.weights / self.groups()).enumerate() {
                let (own, min) = self.group_scales(block, group);
                let scale = scale * f64::from(own);
                visit(Group { scale, offset: zero * scale + min_scale * f64::from(min), levels });
            }
        }
    }

    /// The weights of consecutive blocks.
    pub(super) fn decode(&self, blocks: &[u8], weights: &mut [f64]) {
        let mut weights = weights.chunks_mut(self.weights / self.groups());
        self.for_each_group(blocks, &mut |Group { scale, offset, levels }| {
            for (weight, &level) in weights.next().expect("room for each").iter_mut().zip(levels) {
                *weight = scale * f64::from(level) - offset;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn group_scales_read_back_and_leave_all_else_alone() {
        for layout in [Q4_K, Q5_K, Q6_K] {
            let mut block = vec![0xFF; layout.size];
            let of = |group: usize| {
                (3 + 4 * group as i8, layout.min_scale.map_or(0, |_| 60 - 7 * group as u8))
            };
            let groups = 0..layout.groups();
            groups.clone().for_each(|group| layout.set_group_scales(&mut block, group, of(group)));
            assert!(
                groups.into_iter().all(|group| layout.group_scales(&block, group) == of(group))
            );
            assert!(block.iter().filter(|&&byte| byte != 0xFF).count() <= 16);
        }
    }

    #[test]
    fn the_low_nibbles_of_a_block_are_its_first_half() {
        let (mut block, mut weights) = ([0x88; 18], [0.0; 32]);
        Q4_0.scale.set(&mut block, -0.5);
        block[3] = 0xF1;
        Q4_0.decode(&block, &mut weights);
        assert_eq!((weights[1], weights[17]), (3.5, -3.5));
        assert_eq!(weights.iter().filter(|&&weight| weight == 0.0).count(), 30);
    }
}
