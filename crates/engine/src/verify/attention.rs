//! Peaked inputs for attention. On dense ones every output is nearly a mean of all values, which hides most faults.
//!
//! Keys are random but for one element, and so nearly orthogonal. Each query is made from one or two of them, to give those known scores
//! that are far above the rest.

use etalon_ops::transformer::{Attention, Mask};

use super::Layout;
use super::inputs::signed;
use crate::random::Stream;

/// The ways in which a query picks keys. Each row of q takes the next.
const PICKS: usize = 3;
/// A larger case has rows enough for one round.
const MOST_FLOPS: f64 = 1e8;
/// The score of a key that is picked. Among 4,096 keys of 64 elements, the next is seldom above two thirds of it.
const PEAK: f64 = 32.0;
/// A score whose exponential overflows f32, unless the largest is subtracted first.
const OVERFLOWING: f64 = 96.0;
/// One whose exponential underflows, likewise.
const UNDERFLOWING: f64 = -112.0;
/// The first element of every key, through which a query moves all its scores alike.
const COMMON: f64 = 0.5;

pub(super) fn rounds(layout: &Layout) -> usize {
    let q = layout.named("q").expect("an operand of attention");
    let rows = q.count() / q.shape[3];
    if layout.case.signature().cost.flops > MOST_FLOPS && rows >= 16 * PICKS { 1 } else { PICKS }
}

/// The keys that a query picks, each with its score.
fn picks(way: usize, mask: Mask, query: usize, stream: Stream) -> Vec<(usize, f64)> {
    let visible = mask.visible(query);
    let (first, last) = (visible.start, visible.end - 1);
    let any = visible.start + stream.below(0, visible.len());
    // A hidden key beside the visible ones would outweigh them.
    let hidden = |key: usize| (key < mask.keys).then_some((key, PEAK + 4.0));
    let (seen, other) = match way {
        // The last key is in the last block, and at the edge of a causal mask.
        0 => ((last, PEAK), hidden(last + 1)),
        1 if first > 0 && stream.below(1, 2) == 0 => ((first, PEAK), hidden(first - 1)),
        // A running maximum rises after the first key has been summed, and the two weights depend on the scale.
        1 => ((first, PEAK - 1.0), (any > first).then_some((any, PEAK))),
        _ => ((any, OVERFLOWING), None),
    };
    [seen].into_iter().chain(other).collect()
}

/// Turns staged dense inputs into one round of peaked ones.
pub(super) fn peak(layout: &Layout, round: usize, stream: Stream, staged: &mut [u8]) {
    let attention = Attention::read(&layout.step()).expect("a step of attention");
    let (Attention { q, k, mask, scale, .. }, head_dim) = (&attention, attention.q.shape[3]);
    let (of_keys, of_picks) = (stream.branch(u64::MAX), stream.branch(u64::MAX - 1 - round as u64));
    let element = |at: usize| match at % head_dim {
        0 => COMMON,
        _ => signed(of_keys.bits(at as u64), 0.5),
    };
    layout.store(k, &Vec::from_iter((0..k.count()).map(element)), staged);
    let (keys, mut queries) = (layout.load(k, staged), vec![0.0; q.count()]);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for (row, own) in queries.chunks_mut(head_dim).enumerate() {
        let (head, query) = (row / mask.queries, row % mask.queries);
        let way = (head + query + round) % PICKS;
        let picked = picks(way, *mask, query, of_picks.branch(row as u64));
        // Kaczmarz's method. Where a head is too short to have a solution, any query will do.
        for &(key, score) in picked.iter().cycle().take(8) {
            let key = &keys[(head / attention.group() * mask.keys + key) * head_dim..][..head_dim];
            let step = (score / scale - dot(own, key)) / dot(key, key);
            own.iter_mut().zip(key).for_each(|(own, key)| *own += step * key);
        }
        if picked[0].1 == OVERFLOWING && of_picks.branch(row as u64).below(2, 2) == 0 {
            own[0] += (UNDERFLOWING - OVERFLOWING) / scale / COMMON;
        }
    }
    // A tiny scale would otherwise take f16 out of its range.
    queries.iter_mut().for_each(|own| *own = own.clamp(-1e4, 1e4));
    layout.store(q, &queries, staged);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::{InputKind, expected, stage};

    #[test]
    fn among_4096_keys_a_query_that_picks_the_last_gets_its_value() {
        let id = "attention/heads=1/queries=1/keys=4096/head_dim=64/causal=true";
        let layout = Layout::new(id.parse().unwrap(), 0);
        let mut memory = vec![0u64; layout.extent().end / 8];
        let staged = bytemuck::cast_slice_mut(&mut memory);
        stage(&layout, InputKind::Peaked, Stream(1), staged);
        peak(&layout, 0, Stream(1), staged);
        let v = layout.load(layout.named("v").unwrap(), staged);
        for (z, v) in expected(&layout, staged, "z").into_iter().zip(&v[4095 * 64..]) {
            assert!((z.value - v).abs() < 1e-5 && z.bound < 1e-4, "{z:?}, not {v}");
        }
    }
}
