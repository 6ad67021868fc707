//! MindsEye's centre crop.

use super::image::{self, CHANNELS, HEIGHT, LAYOUT, WIDTH};
use super::passes::BATCH;
use super::{Layer, PASS, is_backward};
use crate::Fallback::Required;
use crate::error::require;
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, VIEW};
use crate::{Group, Kind, Numerics, Op, Param};

pub(crate) static IMG_CROP: Op = Op {
    name: "img_crop",
    synonyms: &["crop"],
    groups: &[Group::Custom, Group::Layer],
    blas: None,
    about: "z = the middle of x, from (in - out) / 2 truncated toward zero, with zeros outside x",
    params: &[
        REAL_DTYPE,
        BATCH,
        CHANNELS,
        HEIGHT,
        WIDTH,
        Param::new("to", Kind::Pair, Required, "the height and width of z"),
        LAYOUT,
        PASS,
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: image::SIZE,
    usual: &["channels=1/size=8/to=5", "channels=3/size=1200/to=5", "channels=3/size=224/to=256"],
    example: "channels=1/size=4/to=2",
    accumulating: None,
    edge_case: |sampler, _| {
        let channels = image::draw_channels(sampler, "channels");
        let (sizes, height, width) =
            (image::draw_sizes(sampler, channels, [1, 1]), sampler.below(9), sampler.below(24));
        format!("{sizes}/to={}x{}{}", height + 1, width + 1, sampler.placement(&["x", "z"]))
    },
    definition: None,
    shape_rule: |args| {
        let (x @ [batch, channels, ..], [height, width]) = (image::shape(args)?, args.pair("to"));
        require(height.min(width) > 0, || "to must be at least 1x1".to_owned())?;
        let kept =
            batch as f64 * channels as f64 * height.min(x[2]) as f64 * width.min(x[3]) as f64;
        let [x, z] = image::images(args, x, [batch, channels, height, width]);
        let mut signature = match is_backward(args) {
            true => Layer::new(x, z).backward(args, &[], 0.0, Numerics::Elementwise),
            false => Layer::new(x, z).forward(args, 0.0, Numerics::Elementwise),
        };
        // What is cut away is not read.
        signature.cost.bytes = kept * args.dtype().size() as f64 + signature.tensors[1].bytes();
        Ok(signature)
    },
};
