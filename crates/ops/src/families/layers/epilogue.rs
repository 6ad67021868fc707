//! What a convolution or a dense layer does to each sum before it writes it.

use etalon_core::{Flags, Operand, Step, Value};

use crate::args::Args;
use crate::error::require;
use crate::sampler::Sampler;
use crate::{Error, Param, Tensor};

pub(crate) const RESIDUAL: Param = Param::flag("residual", "then add r, which has the shape of z");
pub(crate) const ACTIVATION: Param =
    Param::word("activation", &["none", "relu", "relu6", "gelu"], "then apply this");

type Attribute = (String, Value);

/// The operand r and the attribute `activation`, where the case has them.
pub(super) fn of(
    args: &Args,
    z: &Tensor,
    is_backward: bool,
) -> Result<(Option<Tensor>, Option<Attribute>), Error> {
    let r = args.flag("residual").then(|| Tensor { name: "r", flags: Flags::READ, ..z.clone() });
    let activation = Some(args.word("activation")).filter(|word| *word != "none");
    require(!is_backward || (r.is_none() && activation.is_none()), || {
        "only the forward pass has a residual or an activation".to_owned()
    })?;
    let attribute = |word: &str| ("activation".to_owned(), Value::Text(word.to_owned()));
    Ok((r.map(Tensor::of_items), activation.map(attribute)))
}

/// Most cases have none, since a backend need not.
pub(super) fn draw(sampler: &mut Sampler, choices: &Args) -> String {
    if choices.word("pass") == "backward" {
        return String::new();
    }
    let residual = sampler.draw("residual", &[false, false, false, false, true]);
    let activation =
        sampler.draw("activation", &[["none"; 8].as_slice(), &["relu", "relu6", "gelu"]].concat());
    format!("/residual={residual}/activation={activation}")
}

/// A function that a layer applies to its own outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// As the op `relu`.
    Relu,
    /// As `clip`, from 0 to 6.
    Relu6,
    /// As `gelu`.
    Gelu,
}

/// What follows the sum and the bias in a step of `conv2d` or `dense`. A backend that does not read
/// it answers "unsupported" to a step that has any, and a model then gives it separate steps.
#[derive(Clone, Debug)]
pub struct Epilogue {
    /// Added first. It has the shape of z.
    pub residual: Option<Operand>,
    /// Applied last.
    pub activation: Option<Activation>,
}

impl Epilogue {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Epilogue> {
        let activation = match step.text("activation") {
            Ok("relu") => Some(Activation::Relu),
            Ok("relu6") => Some(Activation::Relu6),
            Ok("gelu") => Some(Activation::Gelu),
            Ok(_) => return Err(step.unsupported()),
            Err(_) => None,
        };
        Ok(Epilogue { residual: step.optional("r").cloned(), activation })
    }
}
