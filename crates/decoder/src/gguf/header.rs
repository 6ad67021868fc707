//! The header of a GGUF file, as `gguf.h` of ggml describes it: keys with values, and then a list of tensors.

use std::collections::HashMap;
use std::sync::Arc;

use etalon_core::Dtype;
use etalon_ops::excerpt;
use memmap2::Mmap;

use crate::tensors::{Listed, Tensors};

/// `enum ggml_type`, by number.
const TYPES: &str = "f32 f16 q4_0 q4_1 - - q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq2_xxs iq2_xs iq3_xxs \
    iq1_s iq4_nl iq3_s iq2_s iq4_xs i8 i16 i32 i64 f64 iq1_m bf16 - - - tq1_0 tq2_0 - - - mxfp4 nvfp4";
const USUAL_ALIGNMENT: u64 = 32;
const MOST_AXES: u32 = 4;

/// The value of a key.
#[derive(Debug)]
pub(super) enum Value {
    Number(f64),
    Text(String),
    /// Only a short list of numbers is kept. The others are the tokenizer's.
    List(Vec<f64>),
}

pub(super) type Metadata = HashMap<String, Value>;

struct Reader<'a> {
    rest: &'a [u8],
    /// What is being read, for a message.
    place: String,
}

impl<'a> Reader<'a> {
    fn take(&mut self, bytes: u64) -> Result<&'a [u8], String> {
        let left = self.rest.len();
        let taken = usize::try_from(bytes).ok().and_then(|bytes| self.rest.split_off(..bytes));
        taken.ok_or_else(|| {
            format!(
                "it is truncated or damaged: {} needs {bytes} bytes, but {left} are left",
                self.place
            )
        })
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        Ok(self.take(N as u64)?.try_into().expect("so many bytes"))
    }

    fn u32(&mut self) -> Result<u32, String> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, String> {
        self.array().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> Result<String, String> {
        let len = self.u64()?;
        Ok(String::from_utf8_lossy(self.take(len)?).into_owned())
    }

    /// A count of things that each take at least so many bytes.
    fn count(&mut self, things: &str, each: u64) -> Result<u64, String> {
        let (count, left) = (self.u64()?, self.rest.len() as u64);
        match count <= left / each {
            true => Ok(count),
            false => Err(format!(
                "it is truncated or damaged: it lists {count} {things}, but only {left} bytes follow"
            )),
        }
    }

    /// Of a type of `enum gguf_type`.
    fn value(&mut self, kind: u32, is_in_list: bool) -> Result<Value, String> {
        const LONGEST_LIST: u64 = 1 << 12;
        Ok(Value::Number(match kind {
            0 | 7 => u8::from_le_bytes(self.array()?).into(),
            1 => i8::from_le_bytes(self.array()?).into(),
            2 => u16::from_le_bytes(self.array()?).into(),
            3 => i16::from_le_bytes(self.array()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.array()?).into(),
            6 => f32::from_le_bytes(self.array()?).into(),
            8 => return self.text().map(Value::Text),
            9 if !is_in_list => {
                let (kind, mut kept) = (self.u32()?, Vec::new());
                let count = self.count(&format!("items in {}", self.place), 1)?;
                for _ in 0..count {
                    if let (Value::Number(number), ..=LONGEST_LIST) =
                        (self.value(kind, true)?, count)
                    {
                        kept.push(number);
                    }
                }
                return Ok(Value::List(kept));
            }
            10 => self.u64()? as f64,
            11 => i64::from_le_bytes(self.array()?) as f64,
            12 => f64::from_le_bytes(self.array()?),
            _ => {
                return Err(format!(
                    "it is damaged: {} has a value of the unknown type {kind}",
                    self.place
                ));
            }
        }))
    }
}

/// The format of a tensor's weights.
fn dtype(tensor: &str, number: u32) -> Result<Dtype, String> {
    let has_weights = |dtype: &Dtype| dtype.accumulator() == Dtype::F32;
    let known = |name| Dtype::named(name).filter(has_weights);
    let name = TYPES.split_whitespace().nth(number as usize).filter(|name| *name != "-");
    name.and_then(known).ok_or_else(|| {
        let own = name.map_or(format!("the unknown type {number}"), str::to_owned);
        let all = etalon_ops::join(TYPES.split_whitespace().filter_map(known), ", ");
        format!("its tensor `{tensor}` is in {own}, but must be in one of {all}")
    })
}

/// Adds the file's tensors to the others, once `accept` has had its say on the keys.
pub(super) fn read(
    file: &Arc<Mmap>,
    tensors: &mut Tensors,
    accept: impl FnOnce(&Metadata) -> Result<(), String>,
) -> Result<Metadata, String> {
    let mut reader = Reader { rest: file, place: "its header".to_owned() };
    if &reader.array()? != b"GGUF" {
        return Err("it is not a GGUF file: it does not start with those letters".to_owned());
    }
    match reader.u32()? {
        2 | 3 => {}
        version if (2..=3).contains(&version.swap_bytes()) => {
            return Err("it is big-endian".to_owned());
        }
        version => return Err(format!("it is of GGUF version {version}, but must be of 2 or 3")),
    }
    let (count, keys) = (reader.count("tensors", 24)?, reader.count("keys", 13)?);
    let mut metadata = Metadata::new();
    for index in 1..=keys {
        reader.place = format!("the name of key {index}");
        let key = reader.text()?;
        reader.place = format!("the key `{}`", excerpt(&key));
        let kind = reader.u32()?;
        if metadata.insert(key, reader.value(kind, false)?).is_some() {
            return Err(format!("it is damaged: it has {} twice", reader.place));
        }
    }
    accept(&metadata)?;

    let mut listed = Vec::new();
    for index in 1..=count {
        reader.place = format!("the entry of tensor {index}");
        let (name, axes) = (reader.text()?, reader.u32()?);
        let shown = excerpt(&name);
        if !(1..=MOST_AXES).contains(&axes) {
            return Err(format!("it is damaged: its tensor `{shown}` has {axes} axes"));
        }
        let sizes = (0..axes).map(|_| reader.u64()).collect::<Result<Vec<_>, _>>()?;
        listed.push((name, sizes, dtype(&shown, reader.u32()?)?, reader.u64()?));
    }
    let alignment = match metadata.get("general.alignment") {
        None => USUAL_ALIGNMENT,
        Some(&Value::Number(bytes)) if (bytes as u32).is_power_of_two() => u64::from(bytes as u32),
        Some(_) => return Err("it is damaged: its alignment is no power of two".to_owned()),
    };
    let data = ((file.len() - reader.rest.len()) as u64).next_multiple_of(alignment);
    for (name, sizes, dtype, offset) in listed {
        let (shown, block) = (excerpt(&name), dtype.format().numbers() as u64);
        if sizes[0] % block != 0 {
            return Err(format!(
                "it is damaged: a row of `{shown}` is not whole blocks of {dtype}"
            ));
        }
        let numbers = sizes.iter().fold(1, |count: u64, &size| count.saturating_mul(size));
        let start = data.saturating_add(offset);
        let end = start.saturating_add((numbers / block).saturating_mul(dtype.size() as u64));
        if end > file.len() as u64 {
            return Err(format!(
                "it is truncated or damaged: its tensor `{shown}` ends at byte {end}, but the file has {}",
                file.len()
            ));
        }
        let (bytes, shape) =
            (start as usize..end as usize, sizes.iter().rev().map(|&size| size as usize));
        tensors.insert(
            name,
            Listed { file: Arc::clone(file), bytes, dtype, shape: shape.collect() },
        )?;
    }
    Ok(metadata)
}
