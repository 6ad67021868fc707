//! What all layers share: a batch, two passes, and which gradients are wanted.

use etalon_core::{Flags, Operand, Step};

use crate::Fallback::{Derived, Is};
use crate::args::Args;
use crate::error::require;
use crate::param::{Arg, MAX_RANK};
use crate::sampler::Sampler;
use crate::{Error, Kind, Numerics, Param, Signature, Tensor, Values};

pub(crate) const BATCH: Param = Param::new("batch", Kind::Size, Is("1"), "the items in the batch");
pub(crate) const BATCH_OF_SHAPES: Param =
    Param::new("batch", Kind::Size, Is("1"), "the items, each of `shape`, along a new first axis");
pub(crate) const PASS: Param =
    Param::new("pass", Kind::Word(&["forward", "backward"]), Derived("forward"), "the direction");
pub(super) const GRAD: Param = Param::word(
    "grad",
    &["all", "input", "weights", "bias"],
    "the gradients of the backward pass, which naming one implies",
);
pub(crate) const OFFSET_W: Param = Param::offset("offset_w");

/// Settles `pass` and `grad`, so that a case has one id however they were given.
pub(crate) fn is_backward(args: &mut Args) -> bool {
    let has_grad = args.has("grad") && args.word("grad") != "all";
    let is_backward = if args.has("pass") { args.word("pass") == "backward" } else { has_grad };
    if is_backward {
        args.0.insert("pass", Arg::Word("backward"));
    } else {
        args.0.retain(|name, _| !["pass", "grad"].contains(name));
    }
    is_backward
}

/// Whether the backward pass makes this gradient: `input`, `weights` or `bias`.
pub(super) fn wants(args: &Args, gradient: &str) -> bool {
    !args.has("grad") || ["all", gradient].contains(&args.word("grad"))
}

/// `shape`, with an axis in front for a batch of several.
pub(crate) fn batched(args: &Args) -> Result<Vec<usize>, Error> {
    let (batch, shape) = (args.at_least_one("batch")?, args.shape("shape"));
    let shape = if batch == 1 { shape } else { [vec![batch], shape].concat() };
    require(shape.len() <= MAX_RANK, || format!("with the batch, that is over {MAX_RANK} axes"))?;
    Ok(shape)
}

/// A batch for items of this many elements.
pub(crate) fn draw_batch(sampler: &mut Sampler, elements: f64) -> String {
    format!("/batch={}", if elements > 1e4 { 1 } else { sampler.draw("batch", &[1, 2, 3, 5]) })
}

/// The placement of a layer with weights. Not every gradient needs x and w.
pub(super) fn draw_placement(sampler: &mut Sampler, choices: &Args) -> String {
    sampler.placement(if choices.word("grad") == "all" { &["x", "w", "z"] } else { &["z"] })
}

/// The operands of a layer's forward pass: inputs, and then outputs.
pub(crate) struct Layer(Vec<Tensor>);

impl Layer {
    pub(crate) fn new(x: Tensor, z: Tensor) -> Layer {
        Layer(vec![x.of_items(), z.of_items()])
    }

    pub(super) fn with(mut self, tensors: impl IntoIterator<Item = Tensor>) -> Layer {
        self.0.extend(tensors);
        self.0.sort_by_key(|tensor| tensor.flags.contains(Flags::WRITE));
        self
    }

    /// For a layer whose items affect one another.
    pub(super) fn mixing_items(mut self) -> Layer {
        self.0.iter_mut().for_each(|tensor| tensor.per_item = false);
        self
    }

    pub(crate) fn forward(self, args: &Args, flops: f64, numerics: Numerics) -> Signature {
        Signature { items: Some(args.size("batch")), ..Signature::new(self.0, flops, numerics) }
    }

    /// The operands are dz, those of the forward pass that are `needed`, and the gradients.
    pub(crate) fn backward(
        self,
        args: &Args,
        needed: &[&str],
        flops: f64,
        numerics: Numerics,
    ) -> Signature {
        let like = |of: &str, name, flags| {
            let tensor = self.0.iter().find(|tensor| tensor.name == of)?;
            Some(Tensor { name, flags, ..tensor.clone() })
        };
        let kept =
            self.0.iter().filter(|tensor| needed.contains(&tensor.name)).map(|tensor| match tensor
                .flags
                .contains(Flags::WRITE)
            {
                true => Tensor { flags: Flags::READ, ..tensor.clone() }.holding(Values::Saved),
                false => tensor.clone(),
            });
        let gradients = [("input", "x", "dx"), ("weights", "w", "dw"), ("bias", "b", "db")]
            .into_iter()
            .filter(|(gradient, ..)| wants(args, gradient))
            .filter_map(|(_, of, name)| like(of, name, Flags::WRITE));
        let tensors = like("z", "dz", Flags::READ).into_iter().chain(kept).chain(gradients);
        Layer(tensors.collect()).forward(args, flops, numerics)
    }
}

/// Those of a layer's usual operands that a step has.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is the operand of that name")]
pub struct Operands {
    pub x: Option<Operand>,
    pub w: Option<Operand>,
    pub b: Option<Operand>,
    pub z: Option<Operand>,
    /// Only a backward step has it.
    pub dz: Option<Operand>,
    pub dx: Option<Operand>,
    pub dw: Option<Operand>,
    pub db: Option<Operand>,
}

impl Operands {
    /// Reads a step.
    pub fn read(step: &Step) -> Operands {
        let [x, w, b, z, dz, dx, dw, db] =
            ["x", "w", "b", "z", "dz", "dx", "dw", "db"].map(|name| step.optional(name).cloned());
        Operands { x, w, b, z, dz, dx, dw, db }
    }

    /// x or dx, which have one shape.
    pub fn input(&self) -> Option<&Operand> {
        self.x.as_ref().or(self.dx.as_ref())
    }

    /// w or dw.
    pub fn weights(&self) -> Option<&Operand> {
        self.w.as_ref().or(self.dw.as_ref())
    }

    /// dz or z.
    ///
    /// # Panics
    /// If the step is not a layer's.
    pub fn output(&self) -> &Operand {
        self.dz.as_ref().or(self.z.as_ref()).expect("a layer has z or dz")
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    fn operands(rest: &str) -> String {
        let case: Case = format!("dense/inputs=3/outputs=2/{rest}").parse().unwrap();
        Vec::from_iter(case.signature().tensors.iter().map(|tensor| tensor.name)).join(" ")
    }

    #[test]
    fn each_gradient_has_only_the_operands_that_it_needs() {
        assert_eq!(operands("bias=true"), "x w b z");
        assert_eq!(operands("pass=forward/grad=input"), "x w z");
        assert_eq!(operands("bias=true/pass=backward"), "dz x w dx dw db");
        assert_eq!(operands("grad=input"), "dz w dx");
        assert_eq!(operands("grad=weights"), "dz x dw");
        assert_eq!(operands("grad=bias"), "dz db");
    }
}
