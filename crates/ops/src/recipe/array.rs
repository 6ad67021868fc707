//! The recipes of transforms, pairwise ops, reductions and random arrays.

use etalon_core::{Result, Step};

use super::{Combine, DOT, Distribution, Function, Recipe, SQUARES, SUM, Stage, Strided, Term};
use crate::accumulation::Reduction;
use crate::pairwise::{Pairwise, Second};
use crate::transform::Transform;

impl Recipe {
    /// Whether the step is of one of these ops.
    pub(super) fn array(&mut self, step: &Step) -> Result<bool> {
        Ok(self.transform(step)?
            || self.pairwise(step)?
            || self.reduction(step)?
            || self.random(step)?)
    }

    fn transform(&mut self, step: &Step) -> Result<bool> {
        let function = match step.op() {
            "cast" if !step.operand("x")?.dtype.is_real() => {
                let [x, z] = [step.operand("x")?, step.operand("z")?].map(Strided::from);
                self.map(Function::Widen, &[&z, &z, &x], &[], &z);
                return Ok(true);
            }
            "cast" => Function::Copy,
            "abs" => Function::Abs,
            "neg" => Function::Neg,
            "exp" => Function::Exp,
            "log" => Function::Log,
            "sqrt" => Function::Sqrt,
            "reciprocal" => Function::Reciprocal,
            "sin" => Function::Sin,
            "cos" => Function::Cos,
            "tanh" => Function::Tanh,
            "erf" => Function::Erf,
            "sigmoid" => Function::Sigmoid,
            "relu" => Function::Maximum,
            "leaky_relu" => Function::LeakyRelu,
            "gelu" => Function::Gelu,
            "floor" => Function::Floor,
            "round" => Function::Round,
            "atan" => Function::Atan,
            "clip" => Function::Clip,
            _ => return Ok(false),
        };
        let [p, q] = match function {
            Function::LeakyRelu => [step.real("alpha")?, 0.0],
            Function::Clip => [step.real("min")?, step.real("max")?],
            _ => [0.0; 2],
        };
        let Some(dz) = step.optional("dz") else {
            let transform = Transform::read(step)?;
            self.map(function, &[&(&transform.x).into()], &[p, q], &transform.output().into());
            return Ok(true);
        };
        let (slope, from, scalars) = match function {
            Function::Maximum | Function::LeakyRelu => {
                (Function::Gate, "x", [0.0, f64::INFINITY, p])
            }
            Function::Clip => (Function::Gate, "x", [p, q, 0.0]),
            Function::Gelu => (Function::GeluSlope, "x", [0.0; 3]),
            Function::Sigmoid => (Function::SigmoidSlope, "z", [0.0; 3]),
            Function::Tanh => (Function::TanhSlope, "z", [0.0; 3]),
            _ => return Err(step.unsupported()),
        };
        self.map(
            slope,
            &[&step.operand(from)?.into(), &dz.into()],
            &scalars,
            &step.operand("dx")?.into(),
        );
        Ok(true)
    }

    fn pairwise(&mut self, step: &Step) -> Result<bool> {
        let function = match step.op() {
            "add" => Function::Add,
            "subtract" => Function::Subtract,
            "multiply" => Function::Multiply,
            "divide" => Function::Divide,
            "pow" => Function::Pow,
            "minimum" => Function::Minimum,
            "maximum" => Function::Maximum,
            "less" => Function::Less,
            "greater" => Function::Greater,
            "equals" => Function::Equals,
            "where" => Function::Where,
            _ => return Ok(false),
        };
        let pairwise = Pairwise::read(step)?;
        let (x, z) = (Strided::from(&pairwise.x), Strided::from(pairwise.output()));
        match (function, &pairwise.y) {
            (Function::Where, second) => {
                let y = match second {
                    Second::Array(y) => y.into(),
                    &Second::Scalar(scalar) => {
                        let y = self.temporary(&x.stretched(&vec![1; x.shape.len()]));
                        self.map(Function::Copy, &[], &[scalar], &y);
                        y
                    }
                };
                self.map(function, &[&x, &y, &step.operand("condition")?.into()], &[], &z);
            }
            (Function::Pow, Second::Scalar(2.0)) => {
                self.map(Function::Multiply, &[&x, &x], &[], &z)
            }
            (_, &Second::Scalar(scalar)) => self.map(function, &[&x], &[scalar], &z),
            (_, Second::Array(y)) => self.map(function, &[&x, &y.into()], &[], &z),
        }
        Ok(true)
    }

    fn reduction(&mut self, step: &Step) -> Result<bool> {
        let op = step.op();
        let how = match op {
            "sum" | "mean" => SUM,
            "prod" => (Combine::Multiply, Term::X),
            "reduce_min" | "argmin" => (Combine::Minimum, Term::X),
            "reduce_max" | "argmax" => (Combine::Maximum, Term::X),
            "norm1" | "manhattan_distance" => (Combine::Add, Term::Distance),
            "norm2" | "euclidean_distance" | "variance" | "standard_deviation" => SQUARES,
            "reduce_dot" | "cosine_similarity" => DOT,
            _ => return Ok(false),
        };
        let reduction = Reduction::read(step)?;
        let (terms, axes) = (reduction.terms() as f64, reduction.axes);
        let (x, z) = (Strided::from(&reduction.x), Strided::from(&reduction.z));
        let y = step.optional("y").map(Strided::from);
        let inputs: Vec<&Strided> = [&x].into_iter().chain(&y).collect();
        match op {
            _ if z.count() == 0 => drop(step.attribute("correction")),
            "mean" => self.fold(how, &inputs, 1.0 / terms, &z),
            "argmin" | "argmax" => {
                let extremes = self.folded(how, &inputs, 1.0, &axes).stretched(&x.shape);
                self.stages.push(Stage::Search { extremes, z: z.stretched(&x.shape), x, axes });
            }
            "variance" | "standard_deviation" => {
                let mean = self.folded(SUM, &inputs, 1.0 / terms, &axes);
                self.fold(
                    how,
                    &[&x, &mean],
                    1.0 / (terms - step.ints("correction")?[0] as f64),
                    &z,
                );
            }
            "cosine_similarity" => {
                self.fold(how, &inputs, 1.0, &z);
                for input in inputs {
                    let squares = self.folded(SQUARES, &[input], 1.0, &axes);
                    self.map(Function::Sqrt, &[&squares], &[], &squares);
                    self.map(Function::Divide, &[&z, &squares], &[], &z);
                }
            }
            _ => self.fold(how, &inputs, 1.0, &z),
        }
        if ["norm2", "euclidean_distance", "standard_deviation"].contains(&op) {
            self.map(Function::Sqrt, &[&z], &[], &z);
        }
        Ok(true)
    }

    fn random(&mut self, step: &Step) -> Result<bool> {
        let (distribution, scalars) = match step.op() {
            "uniform" => {
                (Distribution::Uniform, [step.real("low")?, step.real("high")? - step.real("low")?])
            }
            "normal" => (Distribution::Normal, [step.real("mean")?, step.real("deviation")?]),
            "bernoulli" => (Distribution::Bernoulli, [step.real("p")?, 0.0]),
            _ => return Ok(false),
        };
        let (seed, z) = (step.ints("seed")?[0].cast_unsigned(), step.operand("z")?);
        if !z.is_contiguous() {
            return Err(step.unsupported());
        }
        if z.count() > 0 {
            self.stages.push(Stage::Random { distribution, scalars, seed, z: z.into() });
        }
        Ok(true)
    }
}
