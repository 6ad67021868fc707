//! Each op as nodes of a graph.
//!
//! An op of several nodes computes in f32, and rounds to f16 or bf16 once, when it stores its result.

mod attention;
mod blas;
mod convolution;
mod copy;
mod elementwise;
mod layers;
mod movement;
mod product;
mod reduction;
mod transformer;

use etalon_core::{Dtype, Error, Flags, Result, Step};
use etalon_ops::recipe::Strided;

use crate::graph::{Graph, within_int};

/// Adds the nodes of a step, or says why ggml cannot compute it.
pub fn add(graph: &Graph, step: &Step) -> Result<()> {
    let add = match step.op() {
        op @ ("leaky_relu" | "gelu" | "clip" | "batch_norm" | "layer_norm")
            if step.optional("dz").is_some() =>
        {
            return Err(Error::unsupported(format!("ggml has no gradient of {op}")));
        }
        "pow" if step.real("scalar") != Ok(2.0) => {
            return Err(Error::unsupported("ggml has no power but the square"));
        }
        "abs" | "neg" | "exp" | "log" | "sqrt" | "reciprocal" | "sin" | "cos" | "tanh"
        | "sigmoid" | "relu" | "leaky_relu" | "gelu" | "floor" | "clip" => elementwise::transform,
        "add" | "subtract" | "multiply" | "divide" | "pow" => elementwise::pairwise,
        "sum" | "mean" | "norm1" | "norm2" | "reduce_dot" | "cosine_similarity"
        | "euclidean_distance" | "manhattan_distance" | "variance" | "standard_deviation" => {
            reduction::add
        }
        "cast" => movement::cast,
        "transpose" | "slice" => movement::view,
        "concat" => movement::concat,
        "pad" | "img_crop" => movement::pad,
        "gather" => movement::gather,
        "swap" | "scal" | "copy" | "axpy" | "dot" | "asum" | "gemv" | "ger" | "trsv" | "gemm"
        | "trsm" => blas::add,
        "batch_matmul" => product::batch_matmul,
        "dense" => product::dense,
        "conv2d" => convolution::conv2d,
        "convolve" => convolution::convolve,
        "max_pool" | "avg_pool" => layers::pooling,
        "softmax" => layers::softmax,
        "batch_norm" | "layer_norm" => layers::normalisation,
        "attention" => attention::add,
        "rms_norm" => transformer::rms_norm,
        "rope" => transformer::rope,
        "swiglu" => transformer::swiglu,
        other => return Err(absence(other)),
    };
    for operand in step.operands() {
        let dtype = operand.dtype;
        let is_taken = dtype.accumulator() == Dtype::F32 && !dtype.is_complex()
            || matches!((step.op(), dtype), ("gather" | "rope", Dtype::I64) | ("cast", Dtype::I32));
        if !is_taken {
            return Err(Error::unsupported(format!("ggml has no {} in {dtype}", step.op())));
        }
        within_int(&operand.into())?;
    }
    let mut outputs = step.operands().iter().filter(|own| own.flags.contains(Flags::WRITE));
    if outputs.all(|output| output.count() == 0) {
        step.operands().iter().for_each(|operand| step.ignore(&operand.name));
        step.attributes().iter().for_each(|(name, _)| step.ignore(name));
        return Ok(());
    }
    for operand in step.operands() {
        forwards(operand.into())?;
    }
    graph.begin(step);
    add(graph, step)
}

fn absence(op: &str) -> Error {
    Error::unsupported(match op {
        "argmax" => "ggml_argmax gives the last of any ties, and not the first".to_owned(),
        "softmax_cross_entropy" => "ggml's cross-entropy is only a batch's mean".to_owned(),
        _ => format!("ggml has no {op}"),
    })
}

/// Refuses a view that runs backwards.
fn forwards(x: Strided) -> Result<Strided> {
    match x.shape.iter().zip(&x.strides).any(|(&size, &stride)| size > 1 && stride < 0) {
        true => Err(Error::unsupported("ggml has no negative strides")),
        false => Ok(x),
    }
}

fn operand(step: &Step, name: &str) -> Result<Strided> {
    step.operand(name).map(Strided::from)
}

fn optional(step: &Step, name: &str) -> Option<Strided> {
    step.optional(name).map(Strided::from)
}
