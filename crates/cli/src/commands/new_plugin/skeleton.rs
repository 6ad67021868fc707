//! The source of an op whose kernel is still to be written.

use etalon_core::{Flags, Value};
use etalon_ops::{Case, Tensor};

use super::fill;
use crate::args::Language;

/// The strides say as much.
const IMPLIED: &str = "order";

/// It has the operands and attributes of this case.
pub fn source(language: Language, case: &Case) -> String {
    let (tensors, attributes) = (&case.signature().tensors, &case.signature().attributes);
    let attributes = Vec::from_iter(attributes.iter().filter(|(name, _)| name != IMPLIED));
    let is_written = |tensor: &&Tensor| tensor.flags.contains(Flags::WRITE);
    let outputs = Vec::from_iter(tensors.iter().filter(is_written).map(|tensor| tensor.name));
    let (template, operands, attributes): (_, String, String) = match language {
        Language::Rust => (
            include_str!("../../../templates/skeleton/op.rs.in"),
            tensors
                .iter()
                .map(|own| format!("    let {0} = given.operand(\"{0}\")?.clone();\n", own.name))
                .collect(),
            attributes.iter().map(|(name, value)| in_rust(name, value)).collect(),
        ),
        Language::C => (
            include_str!("../../../templates/skeleton/ops.c.in"),
            Vec::from_iter(tensors.iter().map(|own| format!("\"{}\"", own.name))).join(", "),
            attributes.iter().map(|(name, _)| format!("\"{name}\", ")).collect(),
        ),
        Language::Python => (
            include_str!("../../../templates/skeleton/backend.py.in"),
            Vec::from_iter(tensors.iter().map(|own| format!("{}: np.ndarray", own.name)))
                .join(", "),
            // A Python function's factor is transposed already.
            (attributes.iter().filter(|(name, _)| (case.op().name, &**name) != ("gemv", "trans")))
                .map(|(name, _)| format!(", {name}: Any"))
                .collect(),
        ),
    };
    let blanks = [
        ("@operands@", operands),
        ("@attributes@", attributes),
        ("@outputs@", outputs.join(" and ")),
        ("@first@", tensors[0].name.to_owned()),
        ("@DTYPE@", tensors[0].dtype.to_string().to_uppercase()),
        ("@formula@", case.op().about.to_owned()),
    ];
    fill(template, &blanks)
}

fn in_rust(name: &str, value: &Value) -> String {
    let read = match value {
        Value::Ints(_) => format!("given.ints(\"{name}\")?.to_vec()"),
        Value::Reals(parts) if parts.len() == 1 => format!("given.real(\"{name}\")?"),
        Value::Text(_) => format!("given.text(\"{name}\")?.to_owned()"),
        _ => format!("given.attribute(\"{name}\").cloned()"),
    };
    format!("    let {name} = {read};\n")
}
