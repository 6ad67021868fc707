//! Windows that slide over images, for convolutions and pools.

use etalon_ops::join;
use etalon_ops::recipe::Strided;

use super::builder::Builder;
use super::{Call, Layouts, Result, ensure};
use crate::view;

/// Far past any use, and small enough that nothing overflows.
const MOST: i64 = 1 << 30;

/// A window along one axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slide {
    pub(super) kernel: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    /// The padding ahead of x and behind it.
    pub(super) pads: [usize; 2],
    /// How far the last window sticks out of that.
    pub(super) overhang: usize,
    /// How many windows there are.
    pub(super) count: usize,
}

impl Slide {
    const POINT: Slide =
        Slide { kernel: 1, stride: 1, dilation: 1, pads: [0, 0], overhang: 0, count: 1 };

    /// One for each of these sizes of x.
    pub(super) fn all(
        call: &Call,
        sizes: &[usize],
        kernel: Vec<i64>,
        rounds_up: bool,
    ) -> Result<Vec<Slide>> {
        let rank = sizes.len();
        let checked = |name: &str, list: Vec<i64>, len: usize, least: i64| {
            ensure(
                list.len() == len && list.iter().all(|value| (least..=MOST).contains(value)),
                || {
                    format!(
                        "its {name} are {list:?}, but must be {len} numbers of at least {least}"
                    )
                },
            )?;
            Ok(Vec::from_iter(list.into_iter().map(|value| value as usize)))
        };
        let list = |name, len, usual| {
            checked(name, call.ints(name).unwrap_or_else(|| vec![usual; len]), len, usual)
        };
        let kernel: Result<Vec<usize>> = checked("kernel's sizes", kernel, rank, 1);
        let (kernel, pads) = (kernel?, list("pads", 2 * rank, 0)?);
        let (strides, dilations) = (list("strides", rank, 1)?, list("dilations", rank, 1)?);
        let mode = call.word("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        let slide = |axis: usize| {
            let (size, kernel, stride, dilation) =
                (sizes[axis], kernel[axis], strides[axis], dilations[axis]);
            let reach = (kernel - 1) * dilation + 1;
            let same =
                (size.div_ceil(stride).saturating_sub(1) * stride + reach).saturating_sub(size);
            let (pads, rounds_up) = match mode {
                "VALID" => ([0, 0], false),
                "SAME_UPPER" => ([same / 2, same.div_ceil(2)], false),
                "SAME_LOWER" => ([same.div_ceil(2), same / 2], false),
                _ => ([pads[axis], pads[axis + rank]], rounds_up),
            };
            let padded = size + pads[0] + pads[1];
            let room = padded + if rounds_up { stride - 1 } else { 0 };
            ensure(reach <= room, || {
                format!("its kernel spans {reach}, but the padded input {padded}")
            })?;
            let mut count = (room - reach) / stride + 1;
            // Rounding up never adds a window that starts behind x.
            count -= usize::from(rounds_up && count > 1 && (count - 1) * stride >= size + pads[0]);
            let overhang = ((count - 1) * stride + reach).saturating_sub(padded);
            Ok(Slide { kernel, stride, dilation, pads, overhang, count })
        };
        (0..rank).map(slide).collect()
    }

    /// As parameters of a case. One slide is along the width of an image of one row.
    pub(super) fn params(slides: &[Slide]) -> String {
        let both = [Slide::POINT, slides[0], slides[slides.len() - 1]];
        let pair =
            |of: fn(&Slide) -> usize| join(both[slides.len() - 1..][..2].iter().map(of), "x");
        format!(
            "kernel={}/stride={}/pad={}/pad_end={}",
            pair(|slide| slide.kernel),
            pair(|slide| slide.stride),
            pair(|slide| slide.pads[0]),
            pair(|slide| slide.pads[1] + slide.overhang)
        )
    }
}

/// The parameters of a case that say the shape of x, which has four axes, and the layout.
pub(super) fn image(x: &Strided, is_channels_last: bool) -> String {
    let [batch, channels, height, width] = x.shape[..] else { unreachable!("four axes") };
    let layout = if is_channels_last { "nhwc" } else { "nchw" };
    format!("batch={batch}/channels={channels}/height={height}/width={width}/layout={layout}")
}

impl Builder {
    /// The same, in the layout that x has.
    pub(super) fn image(&self, x: &Strided) -> String {
        image(x, self.layouts == Layouts::Free && !view::is_row_major(x))
    }
}
