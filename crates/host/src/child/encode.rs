//! From Rust steps to the C structures that `prepare` takes.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use etalon_core::abi::{self, ValueKind};
use etalon_core::{Error, Operand, Result, Step, Value};

pub(super) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::bad_option(format!("{text:?} contains a NUL")))
}

/// Hands `call` the C form of `steps`, which lasts for that call. `buffers` are indexed by id.
pub(super) fn with_steps<R>(
    steps: &[Step],
    buffers: &[*mut c_void],
    call: impl FnOnce(&[abi::Step]) -> Result<R>,
) -> Result<R> {
    let mut strings = Strings::default();
    let mut parts = Vec::new();
    for step in steps {
        let attributes =
            step.attributes().iter().map(|(name, value)| strings.attribute(name, value));
        let attributes = attributes.collect::<Result<Vec<_>>>()?;
        let operands = step.operands().iter().map(|operand| strings.tensor(operand, buffers));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        parts.push((strings.keep(step.op())?, attributes, operands));
    }
    let encoded = parts.iter().map(|(op, attributes, operands)| abi::Step {
        op: *op,
        attribute_count: attributes.len(),
        attributes: attributes.as_ptr(),
        operand_count: operands.len(),
        operands: operands.as_ptr(),
    });
    call(&encoded.collect::<Vec<_>>())
}

/// Owns the strings that the structures point to.
#[derive(Default)]
struct Strings(Vec<Vec<u8>>);

impl Strings {
    fn keep(&mut self, text: &str) -> Result<*const c_char> {
        self.0.push(c_string(text)?.into_bytes_with_nul());
        Ok(self.0[self.0.len() - 1].as_ptr().cast())
    }

    fn attribute(&mut self, name: &str, value: &Value) -> Result<abi::Attribute> {
        let none = abi::Attribute {
            name: self.keep(name)?,
            kind: ValueKind::TEXT,
            count: 0,
            ints: ptr::null(),
            reals: ptr::null(),
            text: ptr::null(),
        };
        Ok(match value {
            Value::Ints(all) => abi::Attribute {
                kind: ValueKind::INTS,
                count: all.len(),
                ints: all.as_ptr(),
                ..none
            },
            Value::Reals(all) => abi::Attribute {
                kind: ValueKind::REALS,
                count: all.len(),
                reals: all.as_ptr(),
                ..none
            },
            Value::Text(text) => abi::Attribute { text: self.keep(text)?, ..none },
            other => return Err(Error::unsupported(format!("`core.1` cannot carry {other:?}"))),
        })
    }

    fn tensor(&mut self, operand: &Operand, buffers: &[*mut c_void]) -> Result<abi::Tensor> {
        Ok(abi::Tensor {
            name: self.keep(&operand.name)?,
            buffer: buffers[operand.buffer.0],
            dtype: operand.dtype,
            flags: operand.flags,
            rank: operand.shape.len(),
            shape: operand.shape.as_ptr(),
            strides: operand.strides.as_ptr(),
            offset: operand.offset,
        })
    }
}
