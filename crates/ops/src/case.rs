//! From text to a case, and back to its id.

use std::fmt::{self, Write};

use etalon_core::Dtype;

use crate::args::Args;
use crate::error::{excerpt, require};
use crate::param::{Arg, join};
use crate::signature::MAX_CALLS;
use crate::{Error, Fallback, Kind, Op, Param, Signature, Tensor, definition, view};

/// Far past any memory, and far enough below `isize::MAX` that index arithmetic cannot overflow.
const MAX_BYTES: f64 = (1u64 << 56) as f64;

/// An op with some of its parameters set.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(crate) op: &'static Op,
    pub(crate) args: Args,
}

impl Draft {
    /// The op with nothing set.
    pub fn new(op: &'static Op) -> Draft {
        Draft { op, args: Args::default() }
    }

    /// The op.
    pub fn op(&self) -> &'static Op {
        self.op
    }

    /// Sets parameters, over any earlier values. Among `pairs`, a parameter wins over a shorthand.
    pub fn set<'a>(
        mut self,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Draft, Error> {
        let op = self.op;
        let mut pairs: Vec<_> =
            pairs.into_iter().map(|(key, text)| (key.trim().to_lowercase(), text)).collect();
        let shorthand = |key: &str| op.shorthands.iter().find(|known| known.0 == key);
        pairs.sort_by_cached_key(|(key, _)| (shorthand(key).is_none(), key.clone()));
        if let Some(twice) = pairs.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::Repeated(excerpt(&twice[0].0)));
        }
        for (key, text) in pairs {
            if !op.takes(&key) {
                let known = join(op.keys(), ", ");
                return Err(Error::UnknownParam { op: op.name, name: excerpt(&key), known });
            }
            let means = |name| name == key || shorthand(&key).is_some_and(|s| s.1.contains(&name));
            for param in op.params.iter().filter(|param| means(param.name)) {
                self.args.0.insert(param.name, param.parse(text)?);
            }
        }
        Ok(self)
    }

    pub(crate) fn with(mut self, name: &'static str, value: Arg) -> Draft {
        self.args.0.insert(name, value);
        self
    }

    /// Sets parameters from `key=value/key=value`.
    pub fn assign(self, text: &str) -> Result<Draft, Error> {
        let parts = text.split('/').filter(|part| !part.trim().is_empty());
        let pairs = parts
            .map(|part| part.split_once('=').ok_or_else(|| Error::NotAnAssignment(excerpt(part))));
        self.set(pairs.collect::<Result<Vec<_>, _>>()?)
    }

    /// Whether none of the op's required parameters is set.
    pub fn has_no_sizes(&self) -> bool {
        let mut required = self.op.params.iter().filter(|p| p.fallback == Fallback::Required);
        !required.any(|param| self.args.has(param.name))
    }

    /// Whether it stands for several cases: it lacks a size or, where the op has none, it sets no
    /// more than the dtype.
    pub fn is_open(&self) -> bool {
        let mut required =
            self.op.params.iter().filter(|p| p.fallback == Fallback::Required).peekable();
        match required.peek() {
            Some(_) => required.any(|param| !self.args.has(param.name)),
            None => self.args.0.keys().all(|name| *name == "dtype"),
        }
    }

    /// Sets everything that `other`, a draft of the same op, has set.
    pub fn overlaid(mut self, other: &Draft) -> Draft {
        self.args.0.extend(other.args.0.clone());
        self
    }

    /// Fills in the defaults and applies the op's shape rule.
    pub fn finish(self) -> Result<Case, Error> {
        let Draft { op, mut args } = self;
        for param in op.params {
            if param.fallback == Fallback::Required && !args.has(param.name) {
                return Err(Error::Missing { op: op.name, name: param.name });
            }
            if let Some(default) = param.default() {
                args.0.entry(param.name).or_insert(default);
            }
        }
        args.refuse_overflow()?;
        let mut signature = match op.definition {
            Some(definition) => definition::signature(definition, &args)?,
            None => (op.shape_rule)(&mut args)?,
        };
        if args.dtype() == Dtype::F16 {
            // Shape rules count for the exponents of f32, which has eight times as many.
            signature.calls_between_restores = (signature.calls_between_restores / 8).clamp(1, 256);
        }
        if signature.tensors.iter().all(|tensor| tensor.passes() == 1.0) {
            signature.calls_between_restores = MAX_CALLS;
        }
        if args.has("view") {
            view::apply(args.word("view"), &mut signature.tensors);
        }
        for (param, operand) in op.params.iter().filter_map(|p| Some((p.name, p.offset_of()?))) {
            let (offset, mut is_used) = (args.size(param), false);
            for tensor in &mut signature.tensors {
                if tensor.name == operand || tensor.name.strip_prefix('d') == Some(operand) {
                    (tensor.offset, is_used) = (offset, true);
                }
            }
            require(is_used || offset == 0, || {
                format!("{param} is given, but this case has no operand {operand}")
            })?;
        }
        let mut id = op.name.to_owned();
        for param in op.params {
            let is_always = matches!(param.kind, Kind::Dtype(_)) || op.has_user_size(param.name);
            let listed = |value: &&_| is_always || param.default().as_ref() != Some(*value);
            if let Some(value) = args.0.get(param.name).filter(listed) {
                write!(id, "/{}={value}", param.name).expect("a string takes any write");
            }
        }
        let bytes: f64 = signature.tensors.iter().map(Tensor::footprint).sum();
        if bytes > MAX_BYTES {
            return Err(Error::TooLarge { id, bytes });
        }
        Ok(Case { draft: Draft { op, args }, id, signature })
    }
}

impl fmt::Display for Draft {
    /// Text that reads back as this draft.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.op.name)?;
        self.args.0.iter().try_for_each(|(name, value)| write!(f, "/{name}={value}"))
    }
}

/// An op with every parameter set, and consistent.
#[derive(Clone, Debug)]
pub struct Case {
    pub(crate) draft: Draft,
    id: String,
    signature: Signature,
}

impl Case {
    /// The op.
    pub fn op(&self) -> &'static Op {
        self.draft.op
    }

    /// The op's name, then dtype, sizes and whatever differs from the defaults.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The parameters in its id, and the fixed defaults of the others.
    pub fn params(&self) -> impl Iterator<Item = (&'static str, String)> {
        let is_kept = |param: &&Param| {
            !matches!(param.fallback, Fallback::Derived(_))
                || self.id.contains(&format!("/{}=", param.name))
        };
        let kept = self.op().params.iter().filter(is_kept);
        kept.filter_map(|param| Some((param.name, self.draft.args.0.get(param.name)?.to_string())))
    }

    /// The dtype of its inputs.
    pub fn dtype(&self) -> Dtype {
        self.draft.args.dtype()
    }

    /// What people call its op in its number formats: `sgemm`, `add f16`, `gemm bf16 to f32` or `dense f32 q4_0`.
    pub fn routine(&self) -> String {
        let (routine, args) = (self.op().routine(self.dtype()), &self.draft.args.0);
        match (args.get("out"), args.get("format")) {
            (Some(out), _) => format!("{routine} to {out}"),
            (_, Some(format)) => format!("{routine} {format}"),
            _ => routine,
        }
    }

    /// Whether any operand is in f16, bf16, i8 or a block format.
    pub fn is_low_precision(&self) -> bool {
        self.signature.tensors.iter().any(|tensor| tensor.dtype.is_low_precision())
    }

    /// Whether it is a layer's backward pass.
    pub fn is_backward(&self) -> bool {
        self.draft.args.0.get("pass") == Some(&Arg::Word("backward"))
    }

    /// Its operands, attributes and cost.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }
}

impl Op {
    /// The cases that the op's bare name stands for: a layer's in both passes.
    pub fn usual(&'static self) -> impl Iterator<Item = Draft> {
        let passes: &[&str] = if self.takes("pass") { &["", "pass=backward"] } else { &[""] };
        let texts = self.usual.iter().flat_map(|text| passes.iter().map(move |pass| (text, pass)));
        texts.map(move |(text, pass)| {
            Draft::new(self).assign(&format!("{text}/{pass}")).expect("a valid usual case")
        })
    }

    /// A tiny case for each dtype of the op.
    pub fn examples(&'static self) -> impl Iterator<Item = Case> {
        self.dtypes().iter().map(move |dtype| {
            let draft = Draft::new(self).assign(&format!("dtype={dtype}/{}", self.example));
            draft.and_then(Draft::finish).expect("a valid example")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> String {
        text.parse::<Case>().map_or_else(|error| error.to_string(), |case| case.id)
    }

    #[test]
    fn an_id_lists_dtype_sizes_and_what_differs_from_the_defaults() {
        assert_eq!(id("gemm/size=64"), "gemm/dtype=f32/m=64/n=64/k=64");
        assert_eq!(id("GEMM/K=8/size=64/beta=-0/lda=8"), "gemm/dtype=f32/m=64/n=64/k=8");
        assert_eq!(
            id("matmul/beta=0.7/size=2/order=Column/dtype=double/trans_b=T/ldc=5"),
            "gemm/dtype=f64/order=col/m=2/n=2/k=2/trans_b=t/beta=0.7/ldc=5"
        );
    }

    #[test]
    fn a_bad_id_names_the_cause() {
        assert_eq!(id("gemm/m=2/n=2"), "gemm needs k");
        assert_eq!(id("gemn/size=2"), "there is no op `gemn`; did you mean gemm or gemv or cgemm?");
        assert_eq!(id("gemm/size=2/order=z"), "order is `z`, but must be row or col");
        assert_eq!(id("gemm/size=2/m=1/M=3"), "`m` is given twice");
        assert_eq!(id("gemm/64"), "`64` is not of the form key=value");
        assert!(id("sum/shape=4/size=2").starts_with("sum has no parameter `size`; it takes "));
    }

    #[test]
    fn a_routines_name_gives_its_dtype() {
        assert_eq!(id("DGEMM/size=2"), "gemm/dtype=f64/m=2/n=2/k=2");
        assert_eq!(id("sgemm/size=2/dtype=double"), "sgemm is in f32, but dtype is f64");
    }

    #[test]
    fn an_offset_needs_its_operand_and_counts_as_memory() {
        let expected = "offset_z is given, but this case has no operand z";
        assert_eq!(id("add/shape=2/in_place=true/offset_z=1"), expected);
        assert!(id("sum/shape=2/offset_x=18446744073709551615").contains("bytes"));
    }

    #[test]
    fn sizes_that_overflow_are_refused_with_the_bytes() {
        assert!(id("gemm/size=4294967296").contains("need 2.214e20 bytes"));
        assert!(id("gemm/size=18446744073709551615").contains("bytes"));
        assert!(id("sum/shape=4294967296x4294967296x0").contains("bytes"));
    }

    #[test]
    fn a_view_moves_the_inputs_and_leaves_outputs_and_broadcasts_alone() {
        let strides = |view| {
            let case: Case = format!("add/shape=2x3x4/with=3x1/view={view}").parse().unwrap();
            Vec::from_iter(case.signature().tensors.iter().map(|tensor| tensor.strides.clone()))
        };
        assert_eq!(strides("padded"), [[24, 7, 1], [0, 1, 0], [12, 4, 1]]);
        assert_eq!(strides("strided"), [[36, 11, 2], [0, 2, 0], [12, 4, 1]]);
        assert_eq!(strides("transposed")[0], [1, 2, 6]);
    }
}
