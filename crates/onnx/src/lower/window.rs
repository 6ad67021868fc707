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

/// A window of a transposed convolution along one axis.
pub(super) struct Transposed {
    /// That of the convolution whose gradient it is.
    pub(super) slide: Slide,
    /// The size of that one's input.
    pub(super) size: usize,
    /// The elements after those, which no window reaches.
    pub(super) zeros: usize,
}

/// What any node with a window says of it.
struct Attributes {
    kernel: Vec<usize>,
    pads: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    mode: &'static str,
}

fn checked(name: &str, list: Vec<i64>, len: usize, least: i64) -> Result<Vec<usize>> {
    ensure(list.len() == len && list.iter().all(|value| (least..=MOST).contains(value)), || {
        format!("its {name} are {list:?}, but must be {len} numbers of at least {least}")
    })?;
    Ok(list.into_iter().map(|value| value as usize).collect())
}

fn listed(call: &Call, name: &'static str, len: usize, least: i64) -> Result<Vec<usize>> {
    checked(name, call.ints(name).unwrap_or_else(|| vec![least; len]), len, least)
}

impl Attributes {
    fn of(call: &Call, rank: usize, kernel: Vec<i64>) -> Result<Attributes> {
        Ok(Attributes {
            kernel: checked("kernel's sizes", kernel, rank, 1)?,
            pads: listed(call, "pads", 2 * rank, 0)?,
            strides: listed(call, "strides", rank, 1)?,
            dilations: listed(call, "dilations", rank, 1)?,
            mode: call.word("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])?,
        })
    }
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
        let Attributes { kernel, pads, strides, dilations, mode } =
            Attributes::of(call, rank, kernel)?;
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

    /// The same for a transposed convolution.
    pub(super) fn transposed(
        call: &Call,
        sizes: &[usize],
        kernel: Vec<i64>,
    ) -> Result<Vec<Transposed>> {
        let rank = sizes.len();
        let Attributes { kernel, pads, strides, dilations, mode } =
            Attributes::of(call, rank, kernel)?;
        let extra = listed(call, "output_padding", rank, 0)?;
        let asked =
            call.ints("output_shape").map(|mut all| all.split_off(all.len().saturating_sub(rank)));
        let asked = asked.map(|own| checked("output's sizes", own, rank, 1)).transpose()?;
        let slide = |axis: usize| {
            let (count, kernel, stride, dilation) =
                (sizes[axis], kernel[axis], strides[axis], dilations[axis]);
            let reached = count.saturating_sub(1) * stride + (kernel - 1) * dilation + 1;
            let (whole, same) =
                (reached + extra[axis], mode.starts_with("SAME").then_some(count * stride));
            let (ahead, size) = match asked.as_ref().map(|own| own[axis]).or(same) {
                Some(size) if mode == "SAME_UPPER" => (whole.saturating_sub(size) / 2, size),
                Some(size) => (whole.saturating_sub(size).div_ceil(2), size),
                None => (pads[axis], whole.saturating_sub(pads[axis] + pads[axis + rank])),
            };
            ensure(size > 0 && ahead < reached, || {
                "its pads leave nothing of its result".to_owned()
            })?;
            // The gradient is zero where the last stride falls short, so that much needs no step of its own.
            let (made, pads) = (
                size.min(reached - ahead + stride - 1),
                [ahead, reached.saturating_sub(ahead + size)],
            );
            let slide = Slide { kernel, stride, dilation, pads, overhang: 0, count };
            Ok(Transposed { slide, size: made, zeros: size - made })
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
