//! Makes the roundings of a quantised model fall the other way, wherever those of a sound backend might.
//!
//! One such rounding changes the next layer's inputs by a whole step, so the differences spread until they are as large
//! as the model's own quantisation noise. How far that moves the outputs is all that is known of them.

use etalon_core::Flags;
use etalon_reference::{encode, runs};

use crate::program::{Instruction, Store};
use crate::{Memory, Program, view};

/// How near a tie, in steps, a rounding must be to fall either way. Errors in f32 are far smaller, but runtimes also
/// approximate a quantised softmax, and keep sums in 16 bits.
const NEAR_A_TIE: f64 = 1.0 / 16.0;
/// The activations that share a scale, and their largest code, where a block format has them rounded.
const BLOCK: usize = 32;
const LEVELS: f64 = 127.0;

/// A number from -1 to 1 that looks random.
pub(crate) fn sway(bits: u64) -> f64 {
    let bits = bits.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (bits ^ bits >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).cast_signed() as f64 / 2f64.powi(63)
}

impl Program {
    /// Whether it rounds values that it has computed to integers.
    pub fn is_quantised(&self) -> bool {
        self.instructions.iter().any(|one| one.rounding().is_some())
    }
}

enum Kind {
    /// To multiples of the operand `z_scale`, or else of 1.
    Steps,
    Blocks,
}

impl Instruction {
    fn rounding(&self) -> Option<Kind> {
        match self.case.op().name {
            "quantize" | "round" => Some(Kind::Steps),
            _ => self.view("w")?.dtype.block().map(|_| Kind::Blocks),
        }
    }

    /// The store of x with its values moved, if the instruction rounds them. Each rounding that is near a tie falls the
    /// other way for one of the two signs.
    pub(crate) fn perturbed_input(&self, stores: &[Store], sign: f64) -> Option<Memory> {
        let (kind, x) = (self.rounding()?, self.view("x")?.distinct());
        let store = &stores[view::store(&x)];
        let (mut values, seed) = (store.values(&x)?, (view::store(&x) as u64) << 40);
        let nudge = |at: usize| sign * NEAR_A_TIE.copysign(sway(seed ^ at as u64));
        match kind {
            Kind::Steps => {
                let scale =
                    self.view("z_scale").and_then(|own| stores[view::store(own)].values(own));
                let step = scale.map_or(1.0, |own| own[0]);
                values.iter_mut().enumerate().for_each(|(at, own)| *own += step * nudge(at));
            }
            Kind::Blocks => {
                for (first, block) in (0..).step_by(BLOCK).zip(values.chunks_mut(BLOCK)) {
                    let step =
                        block.iter().fold(f64::MIN_POSITIVE, |most, own| most.max(own.abs()))
                            / LEVELS;
                    (first..)
                        .zip(block)
                        .for_each(|(at, own)| *own = (*own / step + nudge(at)).round() * step);
                }
            }
        }
        let (mut memory, mut done) = (Memory::clone(store.contents.as_ref()?), 0);
        for run in runs(&view::operand(&x, "", 0, Flags::READ), 0..values.len()) {
            encode(x.dtype, &mut memory, run, |at| values[done + at]);
            done += run.len;
        }
        Some(memory)
    }
}
