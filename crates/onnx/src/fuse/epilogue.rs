//! A layer takes over what is done next to each of its results.

use etalon_core::Dtype;
use etalon_ops::Draft;
use etalon_ops::recipe::Strided;

use super::{Fuser, Merger, Other, number};
use crate::program::Instruction;
use crate::view;

const LAYERS: [&str; 5] = ["conv2d", "dense", "qconv2d", "qdense", "batch_norm"];
const FOLLOWERS: [&str; 8] =
    ["batch_norm", "add", "subtract", "multiply", "divide", "relu", "clip", "gelu"];

/// What a layer's step gains: parameters, and operands that are new or replaced.
type Change = (&'static str, Vec<(&'static str, Strided)>);

pub(super) fn find(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    let layer = fuser.get(at, &LAYERS).filter(|one| !one.case.is_backward())?.clone();
    let next = fuser.next(at, &FOLLOWERS)?;
    let (z, follower) = (fuser.z(at).clone(), fuser.get(next, &FOLLOWERS)?.clone());
    let has = |text| layer.case.id().contains(text);
    if has("activation=") || (layer.case.op().name == "batch_norm" && !has("statistics=running")) {
        return None;
    }
    let has_epilogue = layer.case.op().takes("activation");
    let (params, mut views) = match scale_and_shift(fuser, next, &follower, &z) {
        Some(affine) if !has("residual=") => folded(fuser, &layer, affine)?,
        _ if !has_epilogue => return None,
        _ => match follower.case.op().name {
            "add" => match fuser.other(next, &z)? {
                Other::Array(r) if view::is_row_major(&r) && !has("residual=") => (
                    "residual=true",
                    vec![(
                        "r",
                        Strided { shape: z.shape.clone(), strides: z.strides.clone(), ..r },
                    )],
                ),
                _ => return None,
            },
            _ => (fuser.next_on_x(at, &FOLLOWERS).and(activation(&follower))?, Vec::new()),
        },
    };
    views.push(("z", Strided { place: fuser.z(next).place, ..z }));
    views.extend(layer.operands().map(|(tensor, view)| (tensor.name, view.clone())));
    let case =
        layer.case.id().parse::<Draft>().and_then(|draft| draft.assign(params)?.finish()).ok()?;
    Some(Merger { parts: vec![at, next], case, views, kind: None })
}

fn activation(follower: &Instruction) -> Option<&'static str> {
    match (follower.case.op().name, number(follower, "min"), number(follower, "max")) {
        ("relu", ..) => Some("activation=relu"),
        ("gelu", ..) => Some("activation=gelu"),
        ("clip", Some(0.0), Some(6.0)) => Some("activation=relu6"),
        _ => None,
    }
}

/// What the follower multiplies each channel of z by, and then adds, if that is all it does.
fn scale_and_shift(
    fuser: &Fuser,
    at: usize,
    follower: &Instruction,
    z: &Strided,
) -> Option<Vec<[f64; 2]>> {
    let (channels, apart, op) = (z.shape[1], z.strides[1], follower.case.op().name);
    let all: Vec<[f64; 2]> = if op == "batch_norm" {
        let x = follower.view("x")?;
        if (x.place, x.count(), x.shape[1], x.strides[1]) != (z.place, z.count(), channels, apart) {
            return None;
        }
        let constant =
            |name| fuser.program.values(follower.view(name).filter(|view| view.is_constant)?);
        let (w, b, mean, variance) =
            (constant("w")?, constant("b")?, constant("mean")?, constant("variance")?);
        let epsilon = number(follower, "epsilon")?;
        let scale = |at: usize| w[at] / (variance[at] + epsilon).sqrt();
        (0..channels).map(|at| [scale(at), b[at] - mean[at] * scale(at)]).collect()
    } else {
        let affine = |value: f64| match op {
            "add" => [1.0, value],
            "subtract" => [1.0, -value],
            "multiply" => [value, 0.0],
            _ => [value.recip(), 0.0],
        };
        fuser.per_place(&fuser.other(at, z)?, channels, apart)?.into_iter().map(affine).collect()
    };
    // Weights must neither overflow nor lose their bits.
    let (float, reach) = (z.dtype.float()?, if z.dtype == Dtype::F16 { 64.0 } else { 1e20 });
    let is_tame = |&[scale, shift]: &[f64; 2]| {
        float.round(shift).is_finite()
            && (scale == 0.0 || (1.0 / reach..reach).contains(&scale.abs()))
    };
    all.iter().all(is_tame).then_some(all)
}

fn folded(fuser: &mut Fuser, layer: &Instruction, affine: Vec<[f64; 2]>) -> Option<Change> {
    let (program, w) = (&mut fuser.program, layer.view("w")?);
    let bias = match layer.view("b") {
        Some(b) => program.values(Some(b).filter(|b| b.is_constant)?)?,
        None => vec![0.0; affine.len()],
    };
    let mut views = Vec::new();
    if affine.iter().any(|own| own[0] != 1.0) {
        let largest = w.dtype.float()?.largest;
        // In every layout, the weights of a channel lie together.
        let flat = Strided { shape: vec![w.count()], strides: vec![1], ..w.clone() };
        let (old, each) =
            (program.values(&flat).filter(|_| w.is_constant)?, w.count() / affine.len());
        let scaled = |at: usize| old[at] * affine[at / each][0];
        if (0..old.len()).any(|at| scaled(at).abs() > largest && old[at].is_finite()) {
            return None;
        }
        let new = program.add_constant(w.dtype, &flat.shape, scaled);
        views.push(("w", Strided { place: new.place, offset: 0, ..w.clone() }));
    }
    views.push((
        "b",
        program.add_constant(layer.view("z")?.dtype, &[affine.len()], |at| {
            bias[at] * affine[at][0] + affine[at][1]
        }),
    ));
    Some((if layer.case.op().takes("bias") { "bias=true" } else { "" }, views))
}
