//! A step with low-precision operands as the same step in a wider dtype, for backends that convert them.

use etalon_core::{Dtype, Error, Operand, Result, Step};

/// Every low-precision dtype.
pub const DTYPES: &[Dtype] = &[
    Dtype::F16,
    Dtype::BF16,
    Dtype::I8,
    Dtype::Q8_0,
    Dtype::Q4_0,
    Dtype::Q5_0,
    Dtype::Q4_K,
    Dtype::Q5_K,
    Dtype::Q6_K,
    Dtype::MXFP4,
];

/// Attributes that repeat an operand's dtype.
const FORMATS: [&str; 2] = ["out", "format"];

/// A copy of an operand in this dtype. It has the same gaps, starts at its lowest element, and has an
/// element for each weight of a block. The caller gives it a buffer.
pub fn operand(own: &Operand, dtype: Dtype) -> Result<Operand> {
    let mut wide = Operand { dtype, offset: own.offset - own.span().start, ..own.clone() };
    if let Some(layout) = own.dtype.block() {
        if !own.is_contiguous() {
            let name = &own.name;
            return Err(Error::unsupported(format!("no kernel for these strides of `{name}`")));
        }
        wide.shape[1] *= layout.weights;
        wide.strides = vec![wide.shape[1] as isize, 1];
    }
    Ok(wide)
}

/// Prepares the step on other operands. It is unsupported unless `prepare` asks for all that it has.
pub fn prepare<T>(
    step: &Step,
    operands: Vec<Operand>,
    prepare: impl FnOnce(&Step) -> Result<T>,
) -> Result<T> {
    let attributes = step.attributes().iter().filter(|(name, _)| !FORMATS.contains(&name.as_str()));
    let wide = Step::new(step.op(), attributes.cloned().collect(), operands);
    let prepared = prepare(&wide)?;
    wide.refuse_unasked()?;
    step.operands().iter().for_each(|operand| step.ignore(&operand.name));
    step.attributes().iter().for_each(|(name, _)| step.ignore(name));
    Ok(prepared)
}

#[cfg(test)]
mod tests {
    use etalon_core::format::NumberFormat;

    #[test]
    fn the_list_has_every_low_precision_row_of_the_table() {
        let all = NumberFormat::all().iter().map(|format| format.dtype);
        assert_eq!(Vec::from_iter(all.filter(|dtype| dtype.is_low_precision())), super::DTYPES);
    }
}
