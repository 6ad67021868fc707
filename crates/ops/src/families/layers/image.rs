//! Batches of images, and windows that slide over them.

use std::ops::Range;

use etalon_core::Step;

use crate::Fallback::{Derived, Is};
use crate::args::Args;
use crate::error::require;
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::{Error, Kind, Param, Signature, Tensor};

pub(crate) const CHANNELS: Param = Param::size("channels", "the channels of x");
pub(crate) const HEIGHT: Param = Param::size("height", "the height of x");
pub(crate) const WIDTH: Param = Param::size("width", "the width of x");
pub(crate) const PAD: Param = Param::new("pad", Kind::Pair, Is("0x0"), "the padding on each side");
pub(crate) const PAD_END: Param =
    Param::new("pad_end", Kind::Pair, Derived("pad"), "the padding below and to the right");
pub(crate) const STRIDE: Param =
    Param::new("stride", Kind::Pair, Is("1x1"), "the distance between windows");
pub(crate) const LAYOUT: Param =
    Param::word("layout", &["nchw", "nhwc"], "the order of the axes in memory, of weights too");
pub(super) const SIZE: &[(&str, &[&str])] = &[("size", &["height", "width"])];

/// Far past any use, and small enough that no position in a window can overflow.
const MAX_STEP: usize = 1 << 20;

/// The shape of x.
pub(super) fn shape(args: &Args) -> Result<[usize; 4], Error> {
    let [batch, channels, height, width] =
        ["batch", "channels", "height", "width"].map(|name| args.at_least_one(name));
    Ok([batch?, channels?, height?, width?])
}

/// A tensor of four axes in the case's layout.
pub(super) fn laid_out(tensor: Tensor, args: &Args) -> Tensor {
    if args.word("layout") == "nhwc" { tensor.in_order(&[0, 2, 3, 1]) } else { tensor }
}

/// x and z.
pub(super) fn images(args: &Args, x: [usize; 4], z: [usize; 4]) -> [Tensor; 2] {
    [Tensor::input("x", args, &x), Tensor::output("z", args, &z)].map(|own| laid_out(own, args))
}

pub(super) fn draw_channels(sampler: &mut Sampler, pool: &str) -> usize {
    sampler.draw(pool, &[1, 2, 3, 3, 5, 7, 8, 15, 16, 17, 24, 32, 33, 65])
}

/// The parameters of a small batch of images that are at least this high and wide.
pub(super) fn draw_sizes(sampler: &mut Sampler, channels: usize, least: [usize; 2]) -> String {
    let height = least[0] + sampler.draw("height", &[0, 1, 2, 4, 6]);
    let width = least[1] + sampler.draw("width", &[0, 1, 3, 6, 7, 16, 33]);
    let batch = sampler.draw("batch", &[1, 2, 3]);
    format!("batch={batch}/channels={channels}/height={height}/width={width}")
}

/// A window along one axis. Tap `t` of output `o` is at `o * stride + t * dilation - pad` in x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Its taps.
    pub kernel: usize,
    /// The padding ahead of x.
    pub pad: usize,
    /// That behind it, which the shape of z allows for.
    pub pad_end: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
}

impl Window {
    /// A window of one element.
    pub const POINT: Window = Window { kernel: 1, pad: 0, pad_end: 0, stride: 1, dilation: 1 };

    /// Along the height, and along the width.
    pub(super) fn read(step: &Step) -> etalon_core::Result<[Window; 2]> {
        let [kernel, pad, stride] = [step.ints("kernel")?, step.ints("pad")?, step.ints("stride")?];
        let dilation = if step.op().ends_with("conv2d") { step.ints("dilation")? } else { &[1, 1] };
        let pad_end = step.ints("pad_end").unwrap_or(pad);
        Ok(Window::both(
            [kernel, pad, pad_end, stride, dilation]
                .map(|pair| [0, 1].map(|side| pair[side] as usize)),
        ))
    }

    /// From the kernel, the padding at both ends, the stride and the dilation.
    fn both([kernel, pad, pad_end, stride, dilation]: [[usize; 2]; 5]) -> [Window; 2] {
        [0, 1].map(|side| Window {
            kernel: kernel[side],
            pad: pad[side],
            pad_end: pad_end[side],
            stride: stride[side],
            dilation: dilation[side],
        })
    }

    /// The distance from its first tap to just past its last.
    pub fn reach(self) -> usize {
        (self.kernel - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// Where the taps of an output are that lie inside an axis of this size, if they are adjacent.
    #[inline]
    pub fn inside(self, output: usize, size: usize) -> Range<usize> {
        let start = output * self.stride;
        start.saturating_sub(self.pad)..(start + self.kernel - self.pad).min(size)
    }
}

/// The padding ahead of x, and that behind it.
pub(super) fn padding(args: &mut Args) -> [[usize; 2]; 2] {
    let pad = args.pair("pad");
    [pad, if args.differs("pad_end", &Arg::Pair(pad)) { args.pair("pad_end") } else { pad }]
}

/// The height and the width of z.
pub(super) fn slid(
    args: &mut Args,
    kernel: [usize; 2],
    dilation: [usize; 2],
) -> Result<[usize; 2], Error> {
    let ([pad, pad_end], stride) = (padding(args), args.pair("stride"));
    require(![kernel, stride, dilation].concat().contains(&0), || {
        "the kernel, the stride and the dilation must be at least 1".to_owned()
    })?;
    require(
        [pad, pad_end, stride, dilation].concat().iter().all(|&step| step <= MAX_STEP),
        || format!("the padding, the stride and the dilation may be at most {MAX_STEP}"),
    )?;
    let windows = Window::both([kernel, pad, pad_end, stride, dilation]);
    let [height, width] = [(0, "height"), (1, "width")].map(|(side, name)| {
        let (window, padded) =
            (windows[side], args.size(name).saturating_add(pad[side] + pad_end[side]));
        let why =
            || format!("the kernel spans {}, but the padded {name} is {padded}", window.reach());
        require(window.reach() <= padded, why)
            .map(|()| (padded - window.reach()) / window.stride + 1)
    });
    Ok([height?, width?])
}

pub(super) fn with_window(signature: Signature, args: &Args, kernel: [usize; 2]) -> Signature {
    let signature = signature.with_ints("kernel", &kernel).with_ints("pad", &args.pair("pad"));
    let signature = signature.with_ints("stride", &args.pair("stride"));
    match args.has("pad_end") {
        true => signature.with_ints("pad_end", &args.pair("pad_end")),
        false => signature,
    }
}
