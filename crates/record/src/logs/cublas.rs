//! cuBLAS's log, which has a line for each call and then one for each argument. It has no times, and no scalar's value.
//!
//! ```text
//! I! cuBLAS (v13.0) function cublasStatus_t cublasSgemm_v2(cublasHandle_t, ...) called:
//! i!  transa: type=cublasOperation_t; val=CUBLAS_OP_T(1)
//! i!  m: type=int; val=2
//! ```

use std::collections::HashMap;

use etalon_ops::{Draft, Error};

use super::Product;
use crate::recording::{Recording, Tally};
use crate::routine::{Argument, Routine, UNKNOWN, Words};

/// How the functions begin that compute nothing.
const HOUSEKEEPING: [&str; 7] = ["Create", "Destroy", "Get", "Set", "Logger", "Init", "Shutdown"];

#[derive(Default)]
pub(super) struct Reader {
    /// The function whose arguments are being read, without `cublas`.
    function: Option<String>,
    /// By their names in lower case, without the number that follows an enumerator.
    arguments: HashMap<String, String>,
}

impl Reader {
    pub(super) fn has_begun(&self) -> bool {
        self.function.is_some()
    }

    pub(super) fn read(&mut self, line: &str, recording: &mut Recording) {
        if let Some((_, rest)) = line.split_once("I! cuBLAS") {
            self.finish(recording);
            let before_arguments = rest.split('(').find(|part| part.contains(" function "));
            let name =
                before_arguments.and_then(|part| part.rsplit_once("cublas")).unwrap_or_default().1;
            self.function = Some(name.trim_end_matches("_64").trim_end_matches("_v2").to_owned());
        } else if let Some((name, rest)) =
            line.split_once("i!").and_then(|(_, rest)| rest.split_once(": type="))
        {
            let value =
                rest.split_once("val=").unwrap_or_default().1.split('(').next().unwrap_or_default();
            self.arguments.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
        }
    }

    /// Adds the call that has been read.
    pub(super) fn finish(&mut self, recording: &mut Recording) {
        let computes = |name: &&String| !HOUSEKEEPING.iter().any(|start| name.starts_with(start));
        if let Some(function) = self.function.as_ref().filter(computes) {
            let name = function.to_ascii_lowercase();
            let draft = match Routine::named(&name) {
                Some(routine) => self.words(routine).map(|words| routine.draft(&words)),
                None => self.product(&name),
            };
            recording.add(&format!("cublas{function}"), draft, Tally { count: 1, ns: 0.0 });
        }
        self.arguments.clear();
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }

    fn words(&self, routine: &Routine) -> Option<Words> {
        let mut words = Words::default();
        for ((name, argument), word) in routine.noted().zip(&mut words) {
            *word = match argument {
                Argument::Order => 102,
                // The enumerator goes on with Fortran's letter, as in CUBLAS_OP_T or CUBLAS_DIAG_NON_UNIT.
                Argument::Choice => {
                    let value = self.get(&name.replace('_', ""))?.replace("FILL_MODE", "FILL");
                    value.split('_').nth(2)?.bytes().next()?.into()
                }
                Argument::Integer => self.get(name)?.parse().ok()?,
                _ => UNKNOWN,
            };
        }
        Some(words)
    }

    /// `Hgemm`, `GemmEx`, and the batched forms.
    fn product(&self, name: &str) -> Option<Result<Draft, Error>> {
        let (letter, form) = name.split_once("gemm")?;
        let by_letter =
            [("s", "R_32F"), ("d", "R_64F"), ("c", "C_32F"), ("z", "C_64F"), ("h", "R_16F")];
        let by_letter = by_letter.into_iter().find(|(own, _)| *own == letter).map(|(_, name)| name);
        let of = |argument| {
            self.get(argument).map(|name| name.trim_start_matches("CUDA_")).or(by_letter)
        };
        let is_transposed = |argument| Some(!self.get(argument)?.ends_with("_N"));
        let product = Product {
            types: [of("atype")?, of("ctype")?],
            is_transposed: [is_transposed("transa")?, is_transposed("transb")?],
            sizes: [self.get("m")?, self.get("n")?, self.get("k")?],
            leading: [self.get("lda")?, self.get("ldb")?, self.get("ldc")?],
            beta: None,
            batch: if form.contains("batched") { self.get("batchcount")? } else { "1" },
        };
        Some(product.draft())
    }
}
