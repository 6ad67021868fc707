//! Any step of BLAS as the arguments of a library's routine.

use etalon_core::{Dtype, Error, Operand, Result, Step, Value};

use super::{ROUTINES, Scalar};
use crate::blas_form::{Family, Form, Matrix, Storage, typed_name};

/// A choice, with the number that `cblas.h` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are BLAS's own")]
pub enum Choice {
    RowMajor = 101,
    ColumnMajor = 102,
    NoTrans = 111,
    Trans = 112,
    ConjTrans = 113,
    Upper = 121,
    Lower = 122,
    NonUnit = 131,
    Unit = 132,
    Left = 141,
    Right = 142,
}

/// One argument, or an array with the one that follows it.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// An order, a transposition, a triangle, a diagonal or a side.
    Choice(Choice),
    /// A size or a bandwidth.
    Size(usize),
    /// A real, a complex number's two parts, or rotm's flag and four elements, of which those that
    /// the flag rules out are NaN. The routine takes them in its own precision.
    Reals(Vec<f64>),
    /// An operand, and its leading dimension or increment if it has one. BLAS takes the address of
    /// its lowest element, at `span().start`.
    Array(Operand, Option<isize>),
}

/// A call of a typed routine.
#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `sgemm` or `izamax`.
    pub routine: String,
    /// The dtype of its vectors and matrices.
    pub dtype: Dtype,
    /// By name, in the order of CBLAS. What a function would return is the last, `result`.
    pub arguments: Vec<(&'static str, Argument)>,
    form: Form,
}

pub(super) fn form_of(step: &Step) -> Result<Form> {
    let op = ROUTINES.iter().find(|op| op.name == step.op());
    let dtype = step.operands().first().map(|first| first.dtype);
    let op = op.filter(|op| dtype.is_some_and(|dtype| op.dtypes().contains(&dtype)));
    op.and_then(|op| op.blas).ok_or_else(|| step.unsupported())
}

/// An alpha or a beta, and whether it is given as a complex number.
pub(super) fn scalar(step: &Step, name: &str) -> Result<(Scalar, bool)> {
    match step.attribute(name) {
        Some(Value::Reals(parts)) if parts.len() == 2 => {
            Ok((Scalar::new(parts[0], parts[1]), true))
        }
        _ => Ok((step.real(name)?.into(), false)),
    }
}

/// One of the routine's sizes.
pub(super) fn size(form: Form, step: &Step, name: &str) -> Result<usize> {
    if form.storage() != Storage::Full {
        let size = step.ints(name)?.first().and_then(|&size| usize::try_from(size).ok());
        return size.ok_or_else(|| step.unsupported());
    }
    let (operand, axis) = match (form.family, name) {
        _ if form.level() == 1 => ("x", false),
        (Family::Gemm, "k") => ("a", step.text("trans_a")? == "n"),
        (_, "k") => ("a", step.text("trans")? == "n"),
        _ if form.level() == 2 => ("a", name == "n"),
        (Family::TriangleMatrix, _) => ("b", name == "n"),
        _ => ("c", name == "n"),
    };
    Ok(step.operand(operand)?.shape[usize::from(axis)])
}

fn array(form: Form, step: &Step, operand: &Operand) -> Result<Argument> {
    let after = match (&operand.shape[..], &operand.strides[..]) {
        (_, &[increment]) => matches!(&*operand.name, "x" | "y").then_some(increment),
        (shape, strides) => {
            let inner = usize::from(form.has("order") && step.text("order")? == "row");
            if strides[inner] != 1 || strides[1 - inner] < shape[inner].max(1) as isize {
                let why = format!("BLAS cannot take the strides of `{}`", operand.name);
                return Err(Error::unsupported(why));
            }
            Some(strides[1 - inner])
        }
    };
    Ok(Argument::Array(operand.clone(), after))
}

fn choice(step: &Step, name: &str) -> Result<Choice> {
    Ok(match step.text(name)? {
        "row" => Choice::RowMajor,
        "col" => Choice::ColumnMajor,
        "n" => Choice::NoTrans,
        "t" => Choice::Trans,
        "c" => Choice::ConjTrans,
        "upper" => Choice::Upper,
        "lower" => Choice::Lower,
        "non_unit" => Choice::NonUnit,
        "unit" => Choice::Unit,
        "left" => Choice::Left,
        "right" => Choice::Right,
        _ => return Err(step.unsupported()),
    })
}

fn rotation(step: &Step) -> Result<[f64; 5]> {
    let flag: f64 = step.text("flag")?.parse().map_err(|_| step.unsupported())?;
    let used = |name, when: f64| {
        step.real(name).map(|h| if flag == -1.0 || flag == when { h } else { f64::NAN })
    };
    Ok([flag, used("h11", 1.0)?, used("h21", 0.0)?, used("h12", 0.0)?, used("h22", 1.0)?])
}

impl Call {
    /// Reads a step. It is unsupported unless it is of BLAS, in one of BLAS's four dtypes.
    pub fn read(step: &Step) -> Result<Call> {
        let (form, dtype) = (form_of(step)?, step.operands()[0].dtype);
        if dtype.is_low_precision() {
            return Err(step.unsupported());
        }
        let argument = |name: &'static str| {
            let argument = match (name, step.optional(name)) {
                (_, Some(operand)) => array(form, step, operand)?,
                ("m" | "n" | "k" | "kl" | "ku", _) => Argument::Size(size(form, step, name)?),
                ("h", _) => Argument::Reals(rotation(step)?.into()),
                ("alpha" | "beta" | "c" | "s", _) => {
                    let (value, is_complex) = scalar(step, name)?;
                    Argument::Reals([value.re, value.im][..1 + usize::from(is_complex)].into())
                }
                _ => Argument::Choice(choice(step, name)?),
            };
            Ok((name, argument))
        };
        let arguments = form.arguments.iter().copied().map(argument).collect::<Result<_>>()?;
        Ok(Call { routine: typed_name(form.name, dtype), dtype, arguments, form })
    }

    /// Reads a low-precision product for a routine that takes the arguments of `sgemm` or `sgemv`, with arrays of
    /// other types.
    pub fn read_mixed(step: &Step, routine: &str) -> Result<Call> {
        let in_f32 = |operand: &Operand| Operand { dtype: Dtype::F32, ..operand.clone() };
        let attributes = step.attributes().iter().filter(|(name, _)| name != "out").cloned();
        let operands = step.operands().iter().map(in_f32);
        let plain = Step::new(step.op(), attributes.collect(), operands.collect());
        let mut call = Call::read(&plain)?;
        plain.refuse_unasked()?;
        step.attributes().iter().for_each(|(name, _)| step.ignore(name));
        call.routine = routine.to_owned();
        for (name, argument) in &mut call.arguments {
            match argument {
                Argument::Array(operand, _) => *operand = step.operand(name)?.clone(),
                // They are real, and not every such routine takes a conjugate.
                Argument::Choice(choice @ Choice::ConjTrans) => *choice = Choice::Trans,
                _ => {}
            }
        }
        Ok(call)
    }

    /// The argument of this name.
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|(own, _)| *own == name).map(|(_, argument)| argument)
    }

    /// Every integer that the call passes must fit this many bits, with its sign.
    pub fn fits(&self, bits: u32, library: &str) -> Result<()> {
        let integers = self.arguments.iter().filter_map(|(_, argument)| match argument {
            Argument::Size(size) => Some(*size),
            // A packed matrix is indexed by one integer, and so is a vector with its increment.
            Argument::Array(operand, after) if operand.shape.len() == 1 => {
                Some(operand.span().len().max(after.map_or(0, isize::unsigned_abs)))
            }
            Argument::Array(_, leading) => leading.map(isize::unsigned_abs),
            _ => None,
        });
        match integers.max().filter(|largest| largest >> (bits - 1) != 0) {
            Some(value) => {
                Err(Error::unsupported(format!("{value} is too large for {library}'s integers")))
            }
            None => Ok(()),
        }
    }

    /// The same call with no `order`, for a library that knows only column-major matrices. It sees
    /// a row-major one as its transpose. Where that would need a conjugate that is not transposed,
    /// BLAS has no such call.
    pub fn column_major(mut self) -> Result<Call> {
        use Choice::*;
        let order = self.form.has("order").then(|| self.arguments.remove(0).1);
        if order != Some(Argument::Choice(RowMajor)) {
            return Ok(self);
        }
        let (form, is_hermitian) = (self.form, self.form.matrix() == Matrix::Hermitian);
        let conjugates =
            self.dtype.is_complex() && self.argument("trans") == Some(&Argument::Choice(ConjTrans));
        if form.level() == 2 && (is_hermitian || conjugates || form.name == "gerc") {
            let why =
                format!("a column-major library has no call for this row-major {}", self.routine);
            return Err(Error::unsupported(why));
        }
        let flips_trans = form.level() == 2 || form.family == Family::RankK;
        for (name, argument) in &mut self.arguments {
            match argument {
                Argument::Choice(choice) => {
                    *choice = match *choice {
                        Upper => Lower,
                        Lower => Upper,
                        Left => Right,
                        Right => Left,
                        NoTrans if flips_trans => {
                            if is_hermitian {
                                ConjTrans
                            } else {
                                Trans
                            }
                        }
                        Trans | ConjTrans if flips_trans => NoTrans,
                        same => same,
                    }
                }
                Argument::Reals(alpha) if *name == "alpha" && form.name == "her2k" => {
                    alpha[1] = -alpha[1]
                }
                _ => {}
            }
        }
        let swapped: &[[&str; 2]] = match form.name {
            "gemm" => &[["m", "n"], ["a", "b"], ["trans_a", "trans_b"]],
            "ger" => &[["m", "n"], ["x", "y"]],
            _ => &[["m", "n"], ["kl", "ku"]],
        };
        for names in swapped {
            let places = names.map(|name| self.arguments.iter().position(|(own, _)| *own == name));
            if let [Some(first), Some(second)] = places {
                self.arguments.swap(first, second);
                (self.arguments[first].0, self.arguments[second].0) =
                    (self.arguments[second].0, self.arguments[first].0);
            }
        }
        Ok(self)
    }

    /// The arguments as text, for an API log. `place` says where an operand is.
    pub fn shown(&self, place: impl Fn(&Operand) -> String) -> String {
        let show = |(name, argument): &(&str, Argument)| match argument {
            Argument::Choice(choice) => format!("{name}={choice:?}"),
            Argument::Size(size) => format!("{name}={size}"),
            Argument::Reals(one) if one.len() == 1 => format!("{name}={:?}", one[0]),
            Argument::Reals(values) => format!("{name}={values:?}"),
            Argument::Array(operand, after) => {
                let prefix = if operand.shape.len() == 1 { "inc" } else { "ld" };
                let after = after.map(|after| format!(", {prefix}{name}={after}"));
                format!("{name}={}{}", place(operand), after.unwrap_or_default())
            }
        };
        self.arguments.iter().map(show).collect::<Vec<_>>().join(", ")
    }
}
