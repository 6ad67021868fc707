//! The table of number formats: a row for each dtype, with its size, precision, range, block layout
//! and conversion.

mod block;
mod float;

use bytemuck::{Pod, pod_read_unaligned};
use half::{bf16, f16};

pub use self::block::{BlockLayout, Group, GroupScales, Levels, Plane, Scale};
pub use self::float::Float;
use crate::Dtype;

/// What is known of one dtype.
#[derive(Debug)]
#[non_exhaustive]
pub struct NumberFormat {
    /// Its number at the plugin boundary.
    pub dtype: Dtype,
    /// How a case id writes it.
    pub name: &'static str,
    /// The bytes in one element.
    pub size: usize,
    /// What the bytes of an element mean.
    pub encoding: Encoding,
    /// The dtype in which its products and sums are computed. For a complex dtype, that of each part.
    pub accumulator: Dtype,
    decode: fn(&[u8], &mut [f64]),
}

/// What the bytes of an element mean.
#[derive(Debug)]
#[non_exhaustive]
pub enum Encoding {
    /// A binary floating-point number.
    Float(Float),
    /// Two numbers of this dtype, the real part first.
    Complex(Dtype),
    /// A signed integer, in two's complement.
    Integer,
    /// 0 or 1.
    Bool,
    /// A block of quantised weights.
    Block(BlockLayout),
}

const fn row(
    (dtype, name, size): (Dtype, &'static str, usize),
    encoding: Encoding,
    accumulator: Dtype,
    decode: fn(&[u8], &mut [f64]),
) -> NumberFormat {
    NumberFormat { dtype, name, size, encoding, accumulator, decode }
}

macro_rules! block_format {
    ($dtype:ident, $name:literal) => {
        row(
            (Dtype::$dtype, $name, block::$dtype.size),
            Encoding::Block(block::$dtype),
            Dtype::F32,
            |bytes, values| block::$dtype.decode(bytes, values),
        )
    };
}

/// In the order of the dtypes' numbers, which start at 1.
static FORMATS: [NumberFormat; 17] = {
    use Encoding::{Bool, Complex, Integer};
    const fn float(precision: u32, max_exponent: i32) -> Encoding {
        Encoding::Float(Float::new(precision, max_exponent))
    }
    [
        row((Dtype::F32, "f32", 4), float(24, 127), Dtype::F32, widen::<f32>),
        row((Dtype::F64, "f64", 8), float(53, 1023), Dtype::F64, widen::<f64>),
        row((Dtype::C32, "c32", 8), Complex(Dtype::F32), Dtype::F32, widen::<f32>),
        row((Dtype::C64, "c64", 16), Complex(Dtype::F64), Dtype::F64, widen::<f64>),
        row((Dtype::I32, "i32", 4), Integer, Dtype::I32, widen::<i32>),
        row((Dtype::I64, "i64", 8), Integer, Dtype::I64, |from, to| {
            each(from, to, |whole: i64| whole as f64)
        }),
        row((Dtype::BOOL, "bool", 1), Bool, Dtype::BOOL, widen::<u8>),
        row((Dtype::F16, "f16", 2), float(11, 15), Dtype::F32, |from, to| {
            each(from, to, |bits| f16::from_bits(bits).to_f64())
        }),
        row((Dtype::BF16, "bf16", 2), float(8, 127), Dtype::F32, |from, to| {
            each(from, to, |bits| bf16::from_bits(bits).to_f32().into())
        }),
        row((Dtype::I8, "i8", 1), Integer, Dtype::I32, widen::<i8>),
        block_format!(Q8_0, "q8_0"),
        block_format!(Q4_0, "q4_0"),
        block_format!(Q5_0, "q5_0"),
        block_format!(Q4_K, "q4_k"),
        block_format!(Q5_K, "q5_k"),
        block_format!(Q6_K, "q6_k"),
        block_format!(MXFP4, "mxfp4"),
    ]
};

fn widen<T: Pod + Into<f64>>(bytes: &[u8], values: &mut [f64]) {
    each(bytes, values, T::into);
}

fn each<T: Pod>(bytes: &[u8], values: &mut [f64], convert: impl Fn(T) -> f64) {
    for (value, element) in values.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
        *value = convert(pod_read_unaligned(element));
    }
}

impl NumberFormat {
    /// Every format that this version of the crate knows.
    pub fn all() -> &'static [NumberFormat] {
        &FORMATS
    }

    /// The row of a dtype, if this version of the crate knows it.
    #[inline]
    pub fn of(dtype: Dtype) -> Option<&'static NumberFormat> {
        FORMATS.get((dtype.0 as usize).wrapping_sub(1))
    }

    /// The numbers in one element: two if it is complex, the weights of a block, and else one.
    pub fn numbers(&self) -> usize {
        match &self.encoding {
            Encoding::Complex(_) => 2,
            Encoding::Block(layout) => layout.weights,
            _ => 1,
        }
    }

    /// Converts consecutive elements to `values`, which has room for all their numbers. That is
    /// exact, but for an i64 beyond 2^53.
    #[inline]
    pub fn decode(&self, bytes: &[u8], values: &mut [f64]) {
        (self.decode)(bytes, values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_found_by_its_number_and_by_its_name() {
        for format in NumberFormat::all() {
            assert_eq!(format.dtype.format().name, format.name);
            assert_eq!(Dtype::named(format.name), Some(format.dtype));
        }
        assert!(!Dtype(0).is_known() && !Dtype(FORMATS.len() as u32 + 1).is_known());
    }

    #[test]
    fn the_ranges_are_those_of_the_types() {
        let ends = |dtype: Dtype| {
            let float = dtype.float().unwrap();
            [2.0 * float.unit_roundoff, float.smallest_normal, float.largest]
        };
        assert_eq!(ends(Dtype::F64), [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX]);
        assert_eq!(ends(Dtype::C32), [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from));
        assert_eq!(ends(Dtype::F16), [f16::EPSILON, f16::MIN_POSITIVE, f16::MAX].map(f64::from));
        assert_eq!(
            ends(Dtype::BF16),
            [bf16::EPSILON, bf16::MIN_POSITIVE, bf16::MAX].map(f64::from)
        );
    }

    #[test]
    fn rounding_agrees_with_the_types_at_and_beside_every_tie() {
        let [half, brain, single] =
            [Dtype::F16, Dtype::BF16, Dtype::F32].map(|dtype| dtype.float().unwrap());
        let ties = (0..1u32 << 20).flat_map(|high| [0, 1, 0xFFF].map(|low| high << 12 | low));
        for value in ties.map(f32::from_bits).filter(|value| !value.is_nan()) {
            let wide = f64::from(value);
            assert_eq!(half.round(wide).to_bits(), f16::from_f32(value).to_f64().to_bits());
            assert_eq!(brain.round(wide).to_bits(), bf16::from_f32(value).to_f64().to_bits());
            assert_eq!(
                single.round(wide * 1.1).to_bits(),
                f64::from((wide * 1.1) as f32).to_bits()
            );
        }
        assert!(half.round(f64::NAN).is_nan());
        // By way of f32 this would be a tie, and round to 2048.
        assert_eq!(half.round(2_049.000_001), 2050.0);
    }
}
