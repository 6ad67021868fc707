//! The error of a transform-based convolution, such as Winograd's. Each of its products mixes the inputs of a whole tile,
//! so an output's error follows from the largest of those, and not from its own terms.

use std::ops::Range;

use etalon_ops::layers::Window;

/// For each output pixel, the largest magnitude in each channel of any tile that it can be in.
pub(super) struct Tiles {
    peaks: Vec<f64>,
    /// The rows and columns of the output, and the channels of the input.
    sizes: [usize; 3],
    /// The channels of the output in a group, and those of the input.
    group: [usize; 2],
    /// What the transforms multiply a rounding by. F(4x4, 3x3) at 0, ±1 and ±2 reaches half of it, and TF32 exceeds it.
    pub(super) roundings: usize,
}

impl Tiles {
    /// `input` has its channels last. With `is_backward`, it is dz, and the output is dx.
    pub(super) fn new(
        (input, [batch, channels, height, width]): (&[f64], [usize; 4]),
        [_, outputs, rows, columns]: [usize; 4],
        (windows, groups): ([Window; 2], usize),
        (tile, is_backward): (usize, bool),
    ) -> Tiles {
        let reach = |Window { kernel, pad, stride, dilation, .. }: Window, at: usize| {
            let (first, last, span) =
                (at.saturating_sub(tile - 1), at + tile - 1, (kernel - 1) * dilation);
            match is_backward {
                true => (first + pad).saturating_sub(span) / stride..(last + pad) / stride + 1,
                false => {
                    (first * stride).saturating_sub(pad)
                        ..(last * stride + span + 1).saturating_sub(pad)
                }
            }
        };
        let across =
            largest(input, [batch * height, width, channels], columns, |at| reach(windows[1], at));
        let peaks =
            largest(&across, [batch, height, columns * channels], rows, |at| reach(windows[0], at));
        Tiles {
            peaks,
            sizes: [rows, columns, channels],
            group: [outputs / groups, channels / groups],
            roundings: 32 * tile * tile,
        }
    }

    /// The sum of the weights' sizes, which are by tap and then by channel, each times its channel's peak.
    pub(super) fn magnitude(&self, [item, output, row, column]: [usize; 4], sizes: &[f64]) -> f64 {
        let ([rows, columns, channels], [outputs, own]) = (self.sizes, self.group);
        let peaks = &self.peaks
            [((item * rows + row) * columns + column) * channels + output / outputs * own..][..own];
        let of_tap = |sizes: &[f64]| {
            sizes.iter().zip(peaks).map(|(size, peak)| size.abs() * peak).sum::<f64>()
        };
        sizes.chunks(own.max(1)).map(of_tap).sum()
    }
}

/// The largest magnitudes along the middle axis of an array, within the reach of each of so many places.
fn largest(
    all: &[f64],
    [outer, len, inner]: [usize; 3],
    places: usize,
    reach: impl Fn(usize) -> Range<usize>,
) -> Vec<f64> {
    let mut peaks = vec![0.0f64; outer * places * inner];
    for (index, peaks) in peaks.chunks_mut(inner.max(1)).enumerate() {
        for at in reach(index % places).take_while(|&at| at < len) {
            let line = &all[(index / places * len + at) * inner..][..inner];
            peaks.iter_mut().zip(line).for_each(|(peak, value)| *peak = peak.max(value.abs()));
        }
    }
    peaks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_counts_for_each_output_that_can_share_a_tile_with_one_of_its_own() {
        let mut input = [0.0; 20];
        input[10] = -3.0;
        let windows = [Window::POINT, Window { kernel: 3, pad: 1, ..Window::POINT }];
        for is_backward in [false, true] {
            let tiles =
                Tiles::new((&input, [1, 1, 1, 20]), [1, 1, 1, 20], (windows, 1), (4, is_backward));
            let reached =
                (0..20).filter(|&at| tiles.magnitude([0, 0, 0, at], &[1.0, 0.0, -1.0]) == 6.0);
            assert_eq!(Vec::from_iter(reached), Vec::from_iter(6..=14));
        }
    }
}
