//! Inputs that are made line by line: with extremes at the places where kernels slip, far from zero,
//! or constant. A line is the elements that one reduction, softmax or normalisation is over.
//!
//! Each kind has several variants, and each line takes the next. A case with few lines goes through
//! the rest in further rounds.

use etalon_core::{Dtype, Operand, Value};
use etalon_ops::{Numerics, Reducing, Values};
use etalon_reference::{axes_last, encode, in_parts, runs};

use super::inputs::signed;
use super::{InputKind, attention};
use crate::random::Stream;
use crate::verify::Layout;

/// A case is checked on so many rounds of a kind at most, and on fewer where they would have more
/// elements than this between them.
const MOST_ROUNDS: usize = 16;
const MOST_ELEMENTS: usize = 1 << 17;
/// Short lines have few boundaries, and are in many cases.
const SHORT_LINE: usize = 128;
const MOST_SHORT_ROUNDS: usize = 3;
/// Beyond the range of an f64's exponential, so that a softmax which misses it overflows.
const PEAK: f64 = 1024.0;
/// Beyond the values that stand in for an infinity, such as -1e30. Times log2(e), it is still an f32.
const FARTHEST: f64 = (1u128 << 120) as f64;

/// How an op's result depends on a line.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// It picks an element, exactly.
    Selects,
    Softmax,
    /// It scales by the largest, so that squares do not overflow.
    Scales,
    /// It takes a mean and a variance.
    Moments,
    Sums,
}

/// The input whose lines the op works on, with their axes last.
struct Lines {
    operand: Operand,
    /// The real numbers in each.
    length: usize,
    usage: Use,
    is_backward: bool,
}

impl Lines {
    fn of(layout: &Layout) -> Option<Lines> {
        Lines::along(layout, layout.named("x")?)
    }

    fn along(layout: &Layout, x: &Operand) -> Option<Lines> {
        let signature = layout.case.signature();
        let attribute = |name| signature.attributes.iter().find(|(own, _)| own == name);
        let (axes, usage) = match &signature.numerics {
            Numerics::Reduces { axes, into } => match into {
                Reducing::Extreme => (axes.clone(), Use::Selects),
                Reducing::Spread | Reducing::Moments => (axes.clone(), Use::Moments),
                Reducing::Sum | Reducing::Distance => (axes.clone(), Use::Sums),
                Reducing::Product => return None,
            },
            Numerics::Softmax => match attribute("axis") {
                Some((_, Value::Ints(axis))) => (vec![axis[0] as usize], Use::Softmax),
                _ => (vec![x.shape.len() - 1], Use::Softmax),
            },
            // Pooling, whose windows are parts of a channel's image.
            Numerics::Slope if attribute("kernel").is_some() => (
                vec![2, 3],
                if attribute("count_pad").is_some() { Use::Sums } else { Use::Selects },
            ),
            Numerics::Search => (vec![0], Use::Selects),
            Numerics::Norm => (vec![0], Use::Scales),
            _ => return None,
        };
        let length = axes.iter().map(|&axis| x.shape[axis]).product::<usize>() * x.dtype.parts();
        let (operand, is_backward) = (in_parts(&axes_last(x, &axes)), layout.case.is_backward());
        (x.count() > 0).then_some(Lines { operand, length, usage, is_backward })
    }

    /// For each variant of the shifted or the constant kind, a line's centre and its spread.
    fn levels(&self, inputs: InputKind) -> &'static [(f64, f64)] {
        match (inputs, self.usage) {
            // The bound of an exponential grows with its argument. In f32, e^-100 is subnormal, and a
            // few times e^87 overflow.
            (InputKind::Shifted, Use::Softmax) => {
                &[(-2e3, 4.0), (2e3, 4.0), (-1e5, 4.0), (-100.0, 4.0), (86.0, 1.9)]
            }
            (InputKind::Shifted, Use::Selects) => {
                &[(-2e3, 4.0), (2e3, 4.0), (-FARTHEST, 1e35), (FARTHEST, 1e35), (1.0, 1e-6)]
            }
            (InputKind::Shifted, Use::Moments) => {
                &[(-2e3, 1.0), (1e4, 1.0), (0.0, 1e-3), (0.0, 1e3)]
            }
            // All of one sign, with squares beyond either end of f32.
            (InputKind::Shifted, Use::Scales) => &[(-1e30, 1e29), (-1e-30, 1e-31), (-2e3, 4.0)],
            (InputKind::Shifted, _) => &[(-2e3, 4.0), (1e5, 4.0)],
            (_, Use::Softmax) if !self.is_backward => &[(-FARTHEST, 0.0), (0.0, 0.0)],
            (_, Use::Moments) => &[(1000.1, 0.0), (0.0, 0.0), (-77.7, 0.0)],
            (_, Use::Selects) => &[(0.0, 0.0), (-0.7, 0.0)],
            (_, Use::Scales) => &[(0.0, 0.0)],
            _ => &[],
        }
    }
}

/// The places in a line where kernels slip, the likeliest first: its ends, each side of the start of
/// the remainder after whole vectors, blocks or two threads' shares, each side of the first one's end, and then each lane
/// of the first vectors.
fn places(length: usize) -> Vec<usize> {
    let half = (length / 2).max(1);
    let widths = [16, half, 4096, 1024, 8, 256, 32, 4, 64, 128, 512, 2048, 32_768, 65_536];
    let boundaries = widths.into_iter().flat_map(|width| [(length - 1) / width * width, width]);
    let sides = boundaries.flat_map(|at| [at, at.wrapping_sub(1)]);
    let mut all = Vec::new();
    for place in [length - 1, 0].into_iter().chain(sides).chain(0..64) {
        if place < length && !all.contains(&place) {
            all.push(place);
        }
    }
    all
}

/// The operand that picks among the elements of a line, as labels do, and that line's length.
fn indices(layout: &Layout) -> Option<(&Operand, usize)> {
    let mut all = layout.operands.iter().zip(&layout.case.signature().tensors);
    all.find_map(|(operand, tensor)| match tensor.values {
        Values::Below(length @ 3..) => Some((operand, length)),
        _ => None,
    })
}

/// The calls that a case needs on a kind of input. It is 0 if the kind is of no use to the op.
pub(crate) fn rounds(layout: &Layout, inputs: InputKind) -> usize {
    let case = &layout.case;
    let applies = match inputs {
        // There are only some hundreds of powers and neighbours, so a large case adds nothing.
        InputKind::PowersOfTwo => layout.operands[0].count() <= 1 << 13,
        // Only f32 is ever computed by way of f16.
        InputKind::Scaled => {
            layout.operands.iter().all(|operand| operand.dtype == Dtype::F32) && !case.is_backward()
        }
        InputKind::Kinks => !case.signature().kinks.is_empty(),
        _ => true,
    };
    if !inputs.is_by_line() {
        return usize::from(applies);
    }
    if case.signature().numerics == Numerics::Attention {
        return attention::rounds(layout);
    }
    let Some(lines) = Lines::of(layout) else {
        return match (inputs, indices(layout)) {
            (InputKind::Peaked, Some(_)) => 1,
            (InputKind::Shifted, Some(_)) => 2,
            _ => 0,
        };
    };
    let variants = match (inputs, lines.usage) {
        // Any element that a sum misses shows on small integers.
        (InputKind::Peaked, Use::Sums) => 0,
        (InputKind::Peaked, Use::Scales) => 2,
        (InputKind::Peaked, _) => places(lines.length).len(),
        _ => lines.levels(inputs).len(),
    };
    let elements = lines.operand.count();
    let least = usize::from(inputs != InputKind::Constant);
    let most = if lines.length < SHORT_LINE { MOST_SHORT_ROUNDS } else { MOST_ROUNDS };
    // The reference of a selection takes a fraction of the others' time.
    let affordable = MOST_ELEMENTS * if lines.usage == Use::Selects { 2 } else { 1 } / elements;
    variants.div_ceil(elements / lines.length).min(affordable.clamp(least, most))
}

/// Turns staged dense inputs into one round of a kind that is made line by line.
pub(crate) fn shape_lines(
    layout: &Layout,
    inputs: InputKind,
    round: usize,
    stream: Stream,
    staged: &mut [u8],
) {
    if inputs == InputKind::Peaked && layout.case.signature().numerics == Numerics::Attention {
        return attention::peak(layout, round, stream, staged);
    }
    if let Some((operand, length)) = indices(layout) {
        let count = operand.count();
        let mut all = match inputs {
            InputKind::Peaked => {
                places(length).into_iter().cycle().skip(round).take(count).collect()
            }
            // Consecutive ones, which may have a path of their own, and then nearly so.
            InputKind::Shifted => Vec::from_iter((1..=count).map(|index| index % length)),
            _ => Vec::new(),
        };
        if inputs == InputKind::Shifted && round == 1 && count > 3 {
            all.swap(count / 2 - 1, count / 2);
        }
        layout.store(operand, &Vec::from_iter(all.into_iter().map(|index| index as f64)), staged);
    }
    let Some(x) = inputs.is_by_line().then(|| Lines::of(layout)).flatten() else { return };
    // A distance between lines that are both far from zero is small, and may be lost to cancellation.
    let y = layout.named("y").and_then(|y| Lines::along(layout, y));
    for lines in y.iter().chain([&x]) {
        let (buffer, is_y) = (lines.operand.buffer.0, lines.operand.name == "y");
        let stream = if is_y { stream.branch(u64::MAX) } else { stream };
        reshape(lines, inputs, round, stream, &mut staged[layout.regions[buffer].whole.clone()]);
    }
}

fn reshape(lines: &Lines, inputs: InputKind, round: usize, stream: Stream, buffer: &mut [u8]) {
    let (Lines { operand, length, usage, .. }, levels) = (lines, lines.levels(inputs));
    let (count, places) = (operand.count() / length, places(*length));
    for line in 0..count {
        let (variant, first) = (round * count + line, line * length);
        let own = stream.branch(variant as u64);
        let mut set = |range: std::ops::Range<usize>, value: &dyn Fn(u64) -> f64| {
            let mut done = range.start as u64;
            for run in runs(operand, first + range.start..first + range.end) {
                encode(operand.dtype, buffer, run, |at| value(own.bits(done + at as u64)));
                done += run.len as u64;
            }
        };
        if inputs != InputKind::Peaked {
            let (centre, spread) = levels[variant % levels.len()];
            // f16 ends short of some levels.
            let float = operand.dtype.float().expect("a floating-point operand");
            let within = centre.clamp(-0.9 * float.largest, 0.9 * float.largest);
            let spread = if within == centre { spread } else { spread.min(float.largest / 16.0) };
            set(0..*length, &|bits| within + spread * signed(bits, 0.0));
            continue;
        }
        // Lines beyond the list have theirs anywhere.
        let anywhere = |variant: usize| own.below(*length + variant % 2, *length);
        let place = |variant: usize| places.get(variant).copied().unwrap_or(anywhere(variant));
        let (high, low) = (place(variant), place(variant ^ 1));
        if *usage == Use::Scales {
            set(high..high + 1, &|bits| FARTHEST * signed(bits, 0.5));
            continue;
        }
        // A trough too, for a minimum. Either may be the larger in magnitude.
        let depth = if round % 4 < 2 { 0.5 } else { 2.0 };
        set(low..low + 1, &|bits| -depth * PEAK * signed(bits, 0.75).abs());
        set(high..high + 1, &|bits| PEAK * signed(bits, 0.75).abs());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::verify::stage;

    /// The lines of x in all rounds.
    fn lines(id: &str, inputs: InputKind, seed: u64) -> Vec<Vec<f64>> {
        let layout = Layout::new(id.parse().unwrap(), 0);
        let Lines { operand, length, .. } = Lines::of(&layout).unwrap();
        let mut memory = vec![0u64; layout.extent().end / 8];
        let (memory, mut all) = (bytemuck::cast_slice_mut(&mut memory), Vec::new());
        for round in 0..rounds(&layout, inputs) {
            stage(&layout, inputs, Stream(seed), memory);
            shape_lines(&layout, inputs, round, Stream(seed), memory);
            all.extend(layout.load(&operand, memory).chunks(length).map(<[f64]>::to_vec));
        }
        all
    }

    #[test]
    fn on_every_seed_each_extreme_visits_the_ends_and_both_sides_of_the_boundaries() {
        for (seed, sign) in (0..5).flat_map(|seed| [(seed, 1.0), (seed, -1.0)]) {
            let visited = |id| {
                let peak = |line: &Vec<f64>| line.iter().position(|x| sign * x > 100.0);
                BTreeSet::from_iter(lines(id, InputKind::Peaked, seed).iter().filter_map(peak))
            };
            let some = BTreeSet::from([0, 15, 16, 1023, 1024, 4127, 4128, 4132]);
            assert!(visited("argmax/shape=4133").is_superset(&some));
            let more = BTreeSet::from([7, 255, 256, 2048, 4095, 4096]);
            assert!(visited("softmax/shape=4133x5/axis=0").is_superset(&(&some | &more)));
            assert_eq!(visited("max_pool/channels=7/height=3/width=4").len(), 12);
        }
    }

    #[test]
    fn even_a_single_line_is_shifted_both_ways() {
        for id in ["softmax/shape=9", "reduce_max/shape=9", "layer_norm/shape=9", "sum/shape=9"] {
            let all = lines(id, InputKind::Shifted, 3);
            for sign in [1.0, -1.0] {
                assert!(all.iter().any(|line| line.iter().all(|x| sign * x > 1000.0)), "{id}");
            }
        }
        assert!(lines("scnrm2/n=5", InputKind::Constant, 3).contains(&vec![0.0; 10]));
    }
}
