//! The logs that libraries write of their own calls. Whatever else the program has printed among them is passed over.

mod cublas;
mod cublas_lt;
mod mkl;
mod onednn;

use std::io::{self, BufRead, Read};

use etalon_ops::{Draft, Error};

use crate::recording::Recording;

/// What makes each library write a log that can be read.
pub const LOG_SETTINGS: &str = "MKL_VERBOSE=1, ONEDNN_VERBOSE=1, CUBLAS_LOGINFO_DBG=1 with CUBLAS_LOGDEST_DBG=FILE, or CUBLASLT_LOG_LEVEL=2";
/// A longer line, such as a progress bar's, is read in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// Adds the calls in a log of any of the libraries, or of several.
pub fn read_log(mut log: impl BufRead, recording: &mut Recording) -> io::Result<()> {
    let (mut bytes, mut cublas) = (Vec::new(), cublas::Reader::default());
    while log.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end();
        let after = |marker: &str| line.split_once(marker).map(|(_, rest)| rest);
        if let Some(rest) = after("MKL_VERBOSE ") {
            mkl::read(rest, recording);
        } else if let Some(rest) = after("dnn_verbose,").or_else(|| after("dnnl_verbose,")) {
            onednn::read(rest, recording);
        } else if let Some(rest) = after("[Trace][cublasLt") {
            // cuBLAS makes calls of its own to cuBLASLt, under typed names such as `cublasLtSSSMatmul`.
            if rest.starts_with("Matmul]") || !cublas.has_begun() {
                cublas_lt::read(rest, recording);
            }
        } else {
            cublas.read(line, recording);
        }
        bytes.clear();
    }
    cublas.finish(recording);
    Ok(())
}

/// A product of column-major matrices, or a batch of them.
struct Product<'a> {
    /// Of the factors and of the result, as cuBLAS names them without their prefix.
    types: [&'a str; 2],
    is_transposed: [bool; 2],
    /// m, n and k.
    sizes: [&'a str; 3],
    leading: [&'a str; 3],
    beta: Option<&'a str>,
    batch: &'a str,
}

impl Product<'_> {
    fn draft(&self) -> Result<Draft, Error> {
        let [dtype, out] = self.types.map(|name| match name {
            "R_32F" => "f32",
            "R_64F" => "f64",
            "C_32F" => "c32",
            "C_64F" => "c64",
            "R_16F" => "f16",
            "R_16BF" => "bf16",
            "R_8I" => "i8",
            "R_32I" => "i32",
            _ => "unknown",
        });
        let ([m, n, k], [lda, ldb, ldc]) = (self.sizes, self.leading);
        let [a, b] = self.is_transposed.map(|is_transposed| if is_transposed { "t" } else { "n" });
        let out = if out == dtype || out == "i32" { String::new() } else { format!("/out={out}") };
        let beta =
            self.beta.map_or("0", |beta| if ["0", "1"].contains(&beta) { beta } else { "0.5" });
        match self.batch {
            "1" => format!(
                "gemm/dtype={dtype}{out}/order=col/m={m}/n={n}/k={k}/trans_a={a}/trans_b={b}/beta={beta}/lda={lda}/ldb={ldb}/ldc={ldc}"
            ),
            // The op is row-major, so it is the transposed product.
            batch => format!("batch_matmul/dtype={dtype}/batch={batch}/m={n}/n={m}/k={k}/trans_a={b}/trans_b={a}"),
        }
        .parse()
    }
}

#[cfg(test)]
mod tests;
