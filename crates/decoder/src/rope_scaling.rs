//! The frequencies of a rotary embedding, and the ways to stretch them over a longer context.

use std::f64::consts::TAU;

/// Each but the first has the factor by which the context is longer than in training.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scaling {
    None,
    Linear(f64),
    /// The turns that a pair makes over the original context decide how far it is slowed: wholly below the first of
    /// `turns`, and not at all above the second.
    Llama3 {
        factor: f64,
        context: f64,
        turns: [f64; 2],
    },
    /// Likewise, but by a ramp over the pairs' indices, whose ends are whole if it is `truncated`.
    Yarn {
        factor: f64,
        context: f64,
        turns: [f64; 2],
        truncated: bool,
    },
}

/// YaRN's `beta_slow` and `beta_fast`, where a file has none.
pub(crate) const YARN_TURNS: [f64; 2] = [1.0, 32.0];

/// What YaRN multiplies q and k by, unless a file says otherwise.
pub(crate) fn yarn_attention_factor(factor: f64, mscale: f64) -> f64 {
    1.0 + 0.1 * mscale * factor.max(1.0).ln()
}

impl Scaling {
    /// One for each pair of a head, in radians a position.
    pub(crate) fn frequencies(self, base: f64, head_dim: usize) -> Vec<f64> {
        let dim = head_dim as f64;
        let frequency = |pair: usize| {
            let plain = base.powf(-2.0 * pair as f64 / dim);
            let (factor, slowed) = match self {
                Scaling::None => (1.0, 0.0),
                Scaling::Linear(factor) => (factor, 1.0),
                Scaling::Llama3 { factor, context, turns: [few, many] } => {
                    (factor, (many - context * plain / TAU) / (many - few))
                }
                Scaling::Yarn { factor, context, turns, truncated } => {
                    let [last, first] =
                        turns.map(|turns| dim * (context / (turns * TAU)).ln() / (2.0 * base.ln()));
                    let (first, last) =
                        if truncated { (first.floor(), last.ceil()) } else { (first, last) };
                    let (first, last) = (first.max(0.0), last.min(dim - 1.0));
                    (
                        factor,
                        (pair as f64 - first) / if last == first { 0.001 } else { last - first },
                    )
                }
            };
            let slowed = slowed.clamp(0.0, 1.0);
            plain * (1.0 - slowed + slowed / factor)
        };
        (0..head_dim / 2).map(frequency).collect()
    }
}
