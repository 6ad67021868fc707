//! The largest or the mean of each window of each channel.

use etalon_core::{Step, Value};

use super::image::{self, CHANNELS, HEIGHT, LAYOUT, PAD, PAD_END, STRIDE, WIDTH, Window};
use super::passes::BATCH;
use super::{Layer, Operands, PASS, is_backward};
use crate::Fallback::Derived;
use crate::args::Args;
use crate::error::require;
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, VIEW};
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Group, Kind, Numerics, Op, Param, Signature};

macro_rules! params {
    ($($own:expr),*) => {
        &[
            REAL_DTYPE, BATCH, CHANNELS, HEIGHT, WIDTH,
            Param::new("kernel", Kind::Pair, Derived("the whole image: global pooling"), "the window"),
            PAD, PAD_END, STRIDE, $($own,)* LAYOUT, PASS, VIEW, OFFSET_X, OFFSET_Z,
        ]
    };
}

pub(crate) static MAX_POOL: Op = Op {
    name: "max_pool",
    synonyms: &["max_pool2d", "maxpool"],
    groups: &[Group::Custom, Group::Layer],
    blas: None,
    about: "z = the largest of x in each window; backward, dz goes to the first largest",
    params: params!(),
    shorthands: image::SIZE,
    usual: &["channels=64/size=112/kernel=3/pad=1/stride=2", "channels=2048/size=7"],
    example: "channels=2/size=4/kernel=2",
    accumulating: None,
    edge_case,
    definition: None,
    shape_rule: |args| pooling(args, &["x"]),
};

pub(crate) static AVG_POOL: Op = Op {
    name: "avg_pool",
    synonyms: &["avg_pool2d", "avgpool", "average_pool"],
    about: "z = the mean of x in each window",
    params: params!(Param::flag("count_pad", "padding counts as zeros, and is not left out")),
    definition: None,
    shape_rule: |args| {
        Ok(pooling(args, &[])?.with("count_pad", Value::Ints(vec![args.flag("count_pad").into()])))
    },
    ..MAX_POOL
};

fn edge_case(sampler: &mut Sampler, _: &Args) -> String {
    let (window, least) = sampler.draw(
        "window",
        &[
            ("", [1, 1]),
            ("kernel=2/stride=2", [2, 2]),
            ("kernel=3/pad=1/stride=2", [1, 1]),
            ("kernel=3/pad=1", [1, 1]),
            ("kernel=1x2/stride=2x3", [1, 2]),
            ("kernel=5x3/pad=2x0/stride=3x1", [1, 3]),
            ("kernel=4x7/pad=1x3", [2, 1]),
            ("kernel=3/pad_end=1x2/stride=2", [2, 1]),
        ],
    );
    let channels = image::draw_channels(sampler, "channels");
    format!(
        "{}/{window}{}",
        image::draw_sizes(sampler, channels, least),
        sampler.placement(&["x", "z"])
    )
}

/// The backward pass has the operands that are `needed`.
fn pooling(args: &mut Args, needed: &[&str]) -> Result<Signature, Error> {
    let x @ [batch, channels, height, width] = image::shape(args)?;
    let is_local = args.differs("kernel", &Arg::Pair([height, width]));
    let kernel = if is_local { args.pair("kernel") } else { [height, width] };
    let [height, width] = image::slid(args, kernel, [1, 1])?;
    let fits = |pad: [usize; 2]| pad[0] < kernel[0] && pad[1] < kernel[1];
    require(image::padding(args).into_iter().all(fits), || {
        "the padding must be smaller than the kernel, or a window would be empty".to_owned()
    })?;
    let z = [batch, channels, height, width];
    let (flops, [x, z]) = (count(&z) * count(&kernel), image::images(args, x, z));
    let signature = match is_backward(args) {
        true => Layer::new(x, z).backward(args, needed, flops, Numerics::Slope),
        false => Layer::new(x, z).forward(args, flops, Numerics::Slope),
    };
    Ok(image::with_window(signature, args, kernel))
}

/// What is made of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooled {
    /// Its largest element.
    Largest,
    /// The mean of its elements that lie inside x.
    Mean,
    /// Their sum over all its taps.
    MeanWithPadding,
}

/// A step of `max_pool` or `avg_pool`.
#[derive(Clone, Debug)]
pub struct Pooling {
    /// Forward, x and z. Backward, dz and dx, and x for the largest.
    pub operands: Operands,
    /// Along the height, and along the width. No window lies all in the padding.
    pub windows: [Window; 2],
    /// What is made of each.
    pub pooled: Pooled,
}

impl Pooling {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Pooling> {
        let pooled = match step.op() {
            "max_pool" => Pooled::Largest,
            _ if step.ints("count_pad")? == [0] => Pooled::Mean,
            _ => Pooled::MeanWithPadding,
        };
        Ok(Pooling { operands: Operands::read(step), windows: Window::read(step)?, pooled })
    }
}
