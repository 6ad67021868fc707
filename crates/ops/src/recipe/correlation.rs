//! One sum of products that is each pass of a convolution, a dense layer and a batch of products.

use etalon_core::Operand;

use super::{Function, Map, Recipe, SUM, Stage, Strided};
use crate::layers::{Activation, Convolution, Epilogue, Operands, Window};

/// Along one axis, tap `t` of output `o` is at `start + o * stride + t * dilation` in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the formula defines them")]
pub struct Slide {
    pub start: isize,
    pub stride: isize,
    pub dilation: isize,
}

impl From<Window> for Slide {
    fn from(Window { pad, stride, dilation, .. }: Window) -> Slide {
        Slide { start: -(pad as isize), stride: stride as isize, dilation: dilation as isize }
    }
}

/// `z[g, n, f, i, j] = bias[g, f] +` the sum over c, r and s of
/// `image[g, n, c, tap r of i, tap s of j] * filter[g, f, c, r, s]`. The image is zero outside itself.
/// Any residual is added to that, and any activation applied.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the formula defines them")]
pub struct Correlation {
    pub image: Strided,
    /// It is not empty.
    pub filter: Strided,
    /// In the shape of z, as is the next.
    pub bias: Option<Strided>,
    pub residual: Option<Strided>,
    pub activation: Option<Activation>,
    pub z: Strided,
    /// Along the height, and along the width.
    pub slides: [Slide; 2],
}

impl Correlation {
    /// The sums alone.
    pub fn bare(image: Strided, filter: Strided, z: Strided, slides: [Slide; 2]) -> Correlation {
        Correlation { image, filter, bias: None, residual: None, activation: None, z, slides }
    }

    /// A batch of matrix products, from x, y and z. Each is a group.
    pub(super) fn of_products([x, y, z]: [Strided; 3]) -> Correlation {
        let [image, filter, z] = [x, y.permuted(&[0, 2, 1]), z].map(|view| view.with_axes(&[3, 4]));
        Correlation::bare(image, filter, z, [Window::POINT.into(); 2])
    }

    /// The forward pass of a layer, if the step is that.
    pub(super) fn forward(
        Convolution { operands, windows, groups }: &Convolution,
        Epilogue { residual, activation }: Epilogue,
    ) -> Option<Correlation> {
        let grouped = |own: &Option<Operand>, axis| {
            own.as_ref().map(|own| Strided::from(own).grouped(axis, *groups))
        };
        let Operands { x, w, b, z, .. } = operands;
        let (image, filter, z) = (grouped(x, 1)?, grouped(w, 0)?, grouped(z, 1)?);
        let sums = Correlation::bare(image, filter, z, windows.map(Slide::from));
        let residual = residual.as_ref().map(|r| {
            let pixel = Vec::from_iter(r.shape.len()..4);
            Strided::from(r).with_axes(&pixel).grouped(1, *groups)
        });
        let bias = b.as_ref().map(|b| sums.by_filter(&b.into()));
        Some(Correlation { bias, residual, activation, ..sums })
    }

    /// A vector with an element for each filter of the step, as a view like z. One of one element stands for all.
    pub fn by_filter(&self, vector: &Strided) -> Strided {
        let groups = if vector.shape[0] > self.z.shape[2] { self.z.shape[0] } else { 1 };
        vector.with_axes(&[0, 2, 3]).grouped(1, groups).stretched(&self.z.shape)
    }

    /// What turns the bare sums in z into the result, for a kernel that makes no more than those.
    pub fn finishing(&self) -> Vec<Map> {
        let z = &self.z;
        let map = |function, other: Option<&Strided>, scalars| Map {
            function,
            inputs: [z].into_iter().chain(other).cloned().collect(),
            scalars,
            z: z.clone(),
        };
        let added = self.bias.iter().chain(&self.residual);
        let activation = self.activation.map(|activation| match activation {
            Activation::Relu => map(Function::Maximum, None, [0.0; 3]),
            Activation::Relu6 => map(Function::Clip, None, [0.0, 6.0, 0.0]),
            Activation::Gelu => map(Function::Gelu, None, [0.0; 3]),
        });
        added.map(|other| map(Function::Add, Some(other), [0.0; 3])).chain(activation).collect()
    }

    /// Whether any tap is outside the image: along the height for side 0, and the width for 1.
    pub fn leaves_image(&self, side: usize) -> bool {
        let (Slide { start, stride, dilation }, axis) = (self.slides[side], 3 + side);
        let reach = |view: &Strided, step| (view.shape[axis] as isize - 1) * step;
        let reaches = [reach(&self.z, stride), reach(&self.filter, dilation)];
        let [low, high] =
            [isize::min, isize::max].map(|end| start + end(reaches[0], 0) + end(reaches[1], 0));
        low < 0 || high >= self.image.shape[axis] as isize
    }
}

/// Exchanges the second axis and the third.
pub(super) const SWAPPED: [usize; 5] = [0, 2, 1, 3, 4];

impl Recipe {
    pub(super) fn correlate(&mut self, correlation: Correlation) {
        if correlation.filter.count() == 0 {
            self.map(Function::Copy, &[], &[0.0], &correlation.z);
        } else if correlation.z.count() > 0 {
            self.stages.push(Stage::Correlation(Box::new(correlation)));
        }
    }

    pub(super) fn products(&mut self, views: [Strided; 3]) {
        self.correlate(Correlation::of_products(views));
    }

    pub(super) fn convolution(&mut self, layer: Convolution, epilogue: Epilogue) {
        if let Some(forward) = Correlation::forward(&layer, epilogue) {
            return self.correlate(forward);
        }
        let Convolution { operands: Operands { x, w, dz, dx, dw, db, .. }, windows, groups } =
            layer;
        if let (Some(dz), Some(db)) = (&dz, &db) {
            self.fold(SUM, &[&dz.into()], 1.0, &Strided::from(db).with_axes(&[0, 2, 3]));
        }
        let [x, dz, dx] = [x, dz, dx].map(|image| Some(Strided::from(&image?).grouped(1, groups)));
        let [w, dw] = [w, dw].map(|filter| Some(Strided::from(&filter?).grouped(0, groups)));
        let slides = windows.map(Slide::from);
        if let (Some(x), Some(dz), Some(dw)) = (x, &dz, dw) {
            // The items are summed as channels would be, and dz slides over x as a filter.
            let [image, filter, z] = [&x, dz, &dw].map(|view| view.permuted(&SWAPPED));
            let slides =
                slides.map(|own| Slide { stride: own.dilation, dilation: own.stride, ..own });
            self.correlate(Correlation::bare(image, filter, z, slides));
        }
        if let (Some(dz), Some(w), Some(dx)) = (dz, w, dx) {
            let [downs, acrosses] = [0, 1].map(|side| phases(windows[side], dx.shape[3 + side]));
            // A stride may pass over elements altogether.
            let elements =
                |phases: &[Phase]| phases.iter().map(|phase| phase.elements.2).sum::<usize>();
            if [elements(&downs), elements(&acrosses)] != dx.shape[3..] {
                self.map(Function::Copy, &[], &[0.0], &dx);
            }
            for down in downs {
                for across in &acrosses {
                    let (filter, z) = down.cut(3, &w.permuted(&SWAPPED), &dx);
                    let (filter, z) = across.cut(4, &filter, &z);
                    let slides = [down.slide, across.slide];
                    self.correlate(Correlation::bare(dz.clone(), filter, z, slides));
                }
            }
        }
    }
}

/// The elements of dx along one axis that are a stride apart. All get their terms through the same
/// taps, from neighbouring elements of dz.
#[derive(Clone, Copy)]
struct Phase {
    /// The start, the step and the number of those elements, and of those taps.
    elements: (usize, isize, usize),
    taps: (usize, isize, usize),
    slide: Slide,
}

impl Phase {
    fn cut(self, axis: usize, filter: &Strided, dx: &Strided) -> (Strided, Strided) {
        let part = |view: &Strided, (start, step, len)| view.part(axis, start, step, len);
        (part(filter, self.taps), part(dx, self.elements))
    }
}

/// Those that have any tap.
fn phases(Window { kernel, pad, stride, dilation, .. }: Window, size: usize) -> Vec<Phase> {
    let apart =
        (1..=stride).find(|taps| (taps * dilation).is_multiple_of(stride)).unwrap_or(stride);
    let phase = |tap: usize| {
        let reach = (tap * dilation) as isize - pad as isize;
        let first = reach.rem_euclid(stride as isize) as usize;
        (first < size).then(|| Phase {
            elements: (first, stride as isize, (size - first).div_ceil(stride)),
            taps: (tap, apart as isize, (kernel - tap).div_ceil(apart)),
            slide: Slide {
                start: -reach.div_euclid(stride as isize),
                stride: 1,
                dilation: -((apart * dilation / stride) as isize),
            },
        })
    };
    (0..kernel.min(apart)).filter_map(phase).collect()
}
