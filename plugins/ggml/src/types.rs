//! The numbers of `enum ggml_type`, which are confirmed against the library before any is used.

use std::ffi::{c_char, c_int};

use etalon_core::library::Library;
use etalon_core::{Dtype, Error, Result};

use crate::api::{call, name};

/// ggml's name for each is Etalon's, but for the case of `K`.
const NUMBERS: [(Dtype, c_int); 12] = [
    (Dtype::F32, 0),
    (Dtype::F16, 1),
    (Dtype::Q4_0, 2),
    (Dtype::Q5_0, 6),
    (Dtype::Q8_0, 8),
    (Dtype::Q4_K, 12),
    (Dtype::Q5_K, 13),
    (Dtype::Q6_K, 14),
    (Dtype::I8, 24),
    (Dtype::I32, 26),
    (Dtype::BF16, 30),
    (Dtype::MXFP4, 39),
];

pub fn number(dtype: Dtype) -> Result<c_int> {
    let found = NUMBERS.iter().find(|(known, _)| *known == dtype);
    found.map(|row| row.1).ok_or_else(|| Error::unsupported(format!("ggml has no ops in {dtype}")))
}

/// Refuses a library in which a number has another name, or a block another size.
pub fn confirm(library: &Library, version: &str) -> Result<()> {
    let refusal = |why: String| {
        Error::unavailable(format!("the type numbers of ggml {version} cannot be confirmed: {why}"))
    };
    // SAFETY: these are the functions' types in every version that has `ggml_version`.
    let functions = unsafe {
        (
            library.function::<unsafe extern "C" fn(c_int) -> *const c_char>("ggml_type_name"),
            library.function::<unsafe extern "C" fn(c_int) -> usize>("ggml_type_size"),
            library.function::<unsafe extern "C" fn(c_int) -> i64>("ggml_blck_size"),
        )
    };
    let (Some(type_name), Some(type_size), Some(block_size)) = functions else {
        return Err(refusal("it lacks ggml_type_name, ggml_type_size or ggml_blck_size".into()));
    };
    for (dtype, number) in NUMBERS {
        // The name comes first, since only it may be asked of a number past the library's last.
        let own = name(call!(type_name, number));
        if !own.eq_ignore_ascii_case(dtype.format().name) {
            return Err(refusal(format!("type {number} is `{own}`, but must be {dtype}")));
        }
        let [numbers, bytes] = [call!(block_size, number) as usize, call!(type_size, number)];
        let expected = [dtype.format().numbers(), dtype.size()];
        if [numbers, bytes] != expected {
            return Err(refusal(format!(
                "its {own} has {numbers} numbers in {bytes} bytes, but must have {} in {}",
                expected[0], expected[1]
            )));
        }
    }
    Ok(())
}
