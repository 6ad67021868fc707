//! Network layers.
//!
//! A forward step reads x, and w and b if the layer has them, and writes z. A backward step reads
//! dz, and writes those of dx, dw and db that are wanted. An image is always described as batch,
//! channels, height and width: its strides say which layout it has.

mod convolution;
mod crop;
mod epilogue;
mod image;
mod normalisation;
mod passes;
mod pooling;
mod softmax;
mod weight_format;

pub use convolution::Convolution;
pub(crate) use convolution::{BIAS, CONV2D, DENSE, WEIGHTS};
pub(crate) use crop::IMG_CROP;
pub(crate) use epilogue::{ACTIVATION, RESIDUAL};
pub use epilogue::{Activation, Epilogue};
pub use image::Window;
pub(crate) use image::{CHANNELS, HEIGHT, LAYOUT, PAD, PAD_END, STRIDE, WIDTH};
pub(crate) use normalisation::{BATCH_NORM, LAYER_NORM, LRN};
pub use normalisation::{Lrn, Normalisation};
pub use passes::Operands;
pub(super) use passes::{
    BATCH, BATCH_OF_SHAPES, Layer, OFFSET_W, PASS, batched, draw_batch, is_backward,
};
pub(crate) use pooling::{AVG_POOL, MAX_POOL};
pub use pooling::{Pooled, Pooling};
pub(crate) use softmax::{SOFTMAX, SOFTMAX_CROSS_ENTROPY};
