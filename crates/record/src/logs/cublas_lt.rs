//! cuBLASLt's trace, which has no times, and leaves out what has its default.
//!
//! `[Trace][cublasLtMatmul] A=0X1 Adesc=[type=R_16BF rows=8 cols=4 ld=8] ... computeDesc=[... transa=OP_T] ... beta=0`

use super::Product;
use crate::recording::{Recording, Tally};

/// `line` begins after `cublasLt`.
pub(super) fn read(line: &str, recording: &mut Recording) {
    let name = line.split(']').next().unwrap_or_default();
    let draft = product(line).filter(|_| name.ends_with("Matmul")).map(|product| product.draft());
    recording.add(&format!("cublasLt{name}"), draft, Tally { count: 1, ns: 0.0 });
}

fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split([' ', '[', ']']).find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

fn product(line: &str) -> Option<Product<'_>> {
    let layout = |name: &str| line.split_once(name)?.1.split(']').next();
    let [a, b, d] = [layout(" Adesc=[")?, layout(" Bdesc=[")?, layout(" Ddesc=[")?];
    // Any order but column-major is named.
    if [a, b, d]
        .iter()
        .any(|layout| value(layout, "order").is_some_and(|order| order != "ORDER_COL"))
    {
        return None;
    }
    let is_transposed =
        ["transa", "transb"].map(|key| value(line, key).is_some_and(|op| op != "OP_N"));
    Some(Product {
        types: [value(a, "type")?, value(d, "type")?],
        is_transposed,
        sizes: [
            value(d, "rows")?,
            value(d, "cols")?,
            value(a, if is_transposed[0] { "rows" } else { "cols" })?,
        ],
        leading: [value(a, "ld")?, value(b, "ld")?, value(d, "ld")?],
        beta: value(line, "beta"),
        batch: value(d, "batchCount").unwrap_or("1"),
    })
}
