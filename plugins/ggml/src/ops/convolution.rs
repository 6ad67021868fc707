//! Convolutions. `ggml_conv_2d` is not used, because it rounds the image to f16.

use etalon_core::{Dtype, Error, Result, Step};
use etalon_ops::layers::{Convolution, Window};
use etalon_ops::recipe::Strided;

use super::{operand, optional};
use crate::graph::{Graph, dimensions, op};
use crate::layout::{self, transposed};
use crate::types;

/// From batch, channels, height and width to channels last, and back.
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
/// `ggml_conv_2d_direct` aborts unless a patch and its outputs fit its workspace of 16 MiB.
const LARGEST_PATCH: usize = 1 << 21;

/// The strides, the padding and the dilations, each along the width and then along the height.
fn parameters([down, across]: [Window; 2]) -> [i32; 6] {
    [across.stride, down.stride, across.pad, down.pad, across.dilation, down.dilation]
        .map(|size| size as i32)
}

/// One of `groups` equal parts of an axis.
fn group(x: &Strided, axis: usize, index: usize, groups: usize) -> Strided {
    let len = x.shape[axis] / groups;
    x.part(axis, index * len, 1, len)
}

/// One group of a convolution.
struct Layer<'a> {
    graph: &'a Graph<'a>,
    windows: [Window; 2],
}

impl<'a> Layer<'a> {
    /// ggml pads both ends alike, so an image is padded beforehand if they differ.
    fn evenly_padded(&self, x: &Strided) -> Result<(Layer<'a>, Strided)> {
        let Layer { graph, windows } = *self;
        if windows.iter().all(|own| own.pad == own.pad_end) {
            return Ok((Layer { graph, windows }, x.clone()));
        }
        let size = |side: usize| x.shape[2 + side] + windows[side].pad + windows[side].pad_end;
        let shape = [x.shape[0], x.shape[1], size(0), size(1)];
        let padded = graph.zero_padded(x, &[0, 0, windows[0].pad, windows[1].pad], &shape)?;
        Ok((
            Layer { graph, windows: windows.map(|own| Window { pad: 0, pad_end: 0, ..own }) },
            padded,
        ))
    }

    /// A row in f32 for each output pixel, with the taps of a filter of this shape.
    fn im2col(&self, x: &Strided, filters: &[usize], z: &[usize]) -> Result<Strided> {
        let (graph, [s0, s1, p0, p1, d0, d1]) = (self.graph, parameters(self.windows));
        let (kernel, f32) = (graph.new_tensor(Dtype::F32, filters)?, types::number(Dtype::F32)?);
        let image = graph.tensor(&graph.contiguous(within_int_bytes(x)?, Dtype::F32)?)?;
        let node = op!(graph, im2col(kernel, image, s0, s1, p0, p1, d0, d1, true, f32));
        let taps = filters[1..].iter().product();
        let patches = graph.node(node, Dtype::F32, &[z[0], z[2], z[3], taps])?;
        Ok(layout::reshaped(&patches, &[patches.count() / taps, taps]))
    }

    fn forward(&self, x: &Strided, w: &Strided, z: &[usize]) -> Result<Strided> {
        let (graph, [s0, s1, p0, p1, d0, d1]) = (self.graph, parameters(self.windows));
        let dtype = if w.dtype == Dtype::F16 { w.dtype } else { Dtype::F32 };
        let w = graph.contiguous(&graph.preloaded(w)?, dtype)?;
        let (filters, taps) = (w.shape[0], w.count() / w.shape[0]);
        // On the CPU, it gathers its patches through any strides.
        let image = match graph.widened(x)? {
            image if graph.device.is_cpu && layout::fits_a_tensor(&image) => image,
            image => graph.contiguous(&image, Dtype::F32)?,
        };
        let [kernel, data] = [graph.tensor(&w)?, graph.tensor(&image)?];
        let node = op!(graph, conv_2d_direct(kernel, data, s0, s1, p0, p1, d0, d1));
        if taps + filters <= LARGEST_PATCH && graph.device.supports(node) {
            return graph.node(node, Dtype::F32, z);
        }
        let matrix = graph.reshaped(&w, Dtype::F32, &[filters, taps])?;
        let pixels = graph.product(&self.im2col(&image, &w.shape, z)?, &matrix)?;
        Ok(layout::reshaped(&pixels, &[z[0], z[2], z[3], z[1]]).permuted(&CHANNELS_FIRST))
    }

    /// With one filter for each channel, in either of ggml's two layouts.
    fn depthwise(&self, x: &Strided, w: &Strided, z: &[usize]) -> Result<Strided> {
        let (graph, [s0, s1, p0, p1, d0, d1]) = (self.graph, parameters(self.windows));
        let is_channels_last = x.strides[1] == 1 && x.shape[1..].iter().all(|&size| size > 1);
        let [kernel, image] = if is_channels_last {
            let taps =
                graph.contiguous(&graph.preloaded(&w.permuted(&[2, 3, 1, 0]))?, Dtype::F32)?;
            let pixels = graph.contiguous(&x.permuted(&CHANNELS_LAST), Dtype::F32)?;
            let [taps, pixels] = [graph.tensor(&taps)?, graph.tensor(&pixels)?];
            [op!(graph, permute(taps, 3, 2, 0, 1)), op!(graph, permute(pixels, 2, 0, 1, 3))]
        } else {
            let w = graph.contiguous(&graph.preloaded(w)?, Dtype::F32)?;
            [graph.tensor(&w)?, graph.tensor(&graph.contiguous(x, Dtype::F32)?)?]
        };
        let node = op!(graph, conv_2d_dw_direct(kernel, image, s0, s1, p0, p1, d0, d1));
        if !is_channels_last {
            return graph.node(node, Dtype::F32, z);
        }
        let order = CHANNELS_LAST.map(|axis| z[axis]);
        let pixels = graph.permuted_node(node, op!(graph, permute(node, 1, 2, 0, 3)), &order)?;
        Ok(pixels.permuted(&CHANNELS_FIRST))
    }

    /// `dz` is a matrix with a row for each pixel, here and in the next.
    fn input_gradient(&self, dz: &Strided, w: &Strided, z: &[usize], dx: &Strided) -> Result<()> {
        let (graph, [s0, s1, p0, p1, d0, d1]) = (self.graph, parameters(self.windows));
        let taps = w.count() / w.shape[0];
        let matrix = graph.reshaped(w, w.dtype, &[w.shape[0], taps])?;
        let patches = graph.product(dz, &transposed(&matrix))?;
        let patches = graph.tensor(&layout::reshaped(&patches, &[z[0], z[2], z[3], taps]))?;
        let kernel = graph.new_tensor(Dtype::F32, &w.shape)?;
        let sizes = dimensions(Dtype::F32, &within_int_bytes(dx)?.shape);
        let node =
            op!(graph, im2col_back(patches, kernel, sizes.as_ptr(), s0, s1, p0, p1, d0, d1, true));
        graph.store(&graph.node(node, Dtype::F32, &dx.shape)?, dx)
    }

    fn weight_gradient(&self, dz: &Strided, x: &Strided, z: &[usize], dw: &Strided) -> Result<()> {
        let (graph, (layer, x)) = (self.graph, self.evenly_padded(x)?);
        let patches = layer.im2col(&x, &dw.shape, z)?;
        let sums = graph.product(&transposed(&graph.widened(dz)?), &transposed(&patches))?;
        graph.store(&layout::reshaped(&sums, &dw.shape), dw)
    }
}

/// `ggml_im2col` and its gradient hold an offset in bytes in an `int`.
fn within_int_bytes(image: &Strided) -> Result<&Strided> {
    match i32::try_from(image.count() / image.shape[0] * size_of::<f32>()) {
        Ok(_) => Ok(image),
        Err(_) => Err(Error::unsupported("ggml_im2col takes images of under 2 GiB")),
    }
}

pub fn conv2d(graph: &Graph, step: &Step) -> Result<()> {
    let Convolution { windows, groups, .. } = Convolution::read(step)?;
    let (layer, x, w) = (Layer { graph, windows }, operand(step, "x"), operand(step, "w"));
    let Some(dz) = optional(step, "dz") else {
        let ((layer, x), w, z) = (layer.evenly_padded(&x?)?, w?, operand(step, "z")?);
        let sums = if groups == 1 {
            layer.forward(&x, &w, &z.shape)?
        } else if w.shape[..2] == [groups, 1] {
            layer.depthwise(&x, &w, &z.shape)?
        } else {
            let sums = graph.temporary(Dtype::F32, &z.shape)?;
            for index in 0..groups {
                let part = |x, axis| group(x, axis, index, groups);
                let own = part(&sums, 1);
                graph.copy(&layer.forward(&part(&x, 1), &part(&w, 0), &own.shape)?, &own)?;
            }
            sums
        };
        return graph.epilogue(sums, step);
    };
    let (dx, dw) = (optional(step, "dx"), optional(step, "dw"));
    for index in (0..groups).filter(|_| dx.is_some() || dw.is_some()) {
        let part = |x: &Strided, axis| group(x, axis, index, groups);
        let own = part(&dz, 1);
        let shape = [own.count() / own.shape[1], own.shape[1]];
        let pixels = graph.reshaped(&own.permuted(&CHANNELS_LAST), own.dtype, &shape)?;
        if let Some(dx) = &dx {
            layer.input_gradient(&pixels, &part(&w.clone()?, 0), &own.shape, &part(dx, 1))?;
        }
        if let Some(dw) = &dw {
            layer.weight_gradient(&pixels, &part(&x.clone()?, 1), &own.shape, &part(dw, 0))?;
        }
    }
    graph.bias_gradient(&dz, step)
}

/// The full convolution of two vectors is a transposed one with one channel.
pub fn convolve(graph: &Graph, step: &Step) -> Result<()> {
    let vector = |name| graph.tensor(&graph.contiguous(&operand(step, name)?, Dtype::F32)?);
    let (node, z) =
        (op!(graph, conv_transpose_1d(vector("y")?, vector("x")?, 1, 0, 1)), operand(step, "z")?);
    graph.store(&graph.node(node, Dtype::F32, &z.shape)?, &z)
}
