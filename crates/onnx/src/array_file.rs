//! One tensor in a file: NumPy's `.npy`, or the `.pb` of ONNX's test data.

use std::path::Path;

use bytemuck::{Pod, cast_slice};
use npyz::{DType, Deserialize, NpyFile, Order, TypeChar};
use prost::Message;

use crate::model::read_whole;
use crate::{Data, Element, Error, Room, proto, shape_text, view};

const WANTED: &str = "it is neither a .npy file, as numpy.save writes, nor an ONNX tensor";

/// Reads a tensor. The file's first bytes say which kind it is.
pub fn read_array(path: &Path, room: Room) -> Result<Data, Error> {
    let bytes = read_whole(path, room)?;
    let read = match &bytes[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => npy(&bytes),
        [b'P', b'K', ..] => {
            Err("it is an archive, such as .npz; save the one array with numpy.save".to_owned())
        }
        _ => match proto::Tensor::decode(&bytes[..]) {
            Ok(tensor) if tensor.element != 0 => Data::from_proto(&tensor),
            _ => Err(WANTED.to_owned()),
        },
    };
    read.map_err(|why| Error::Input(format!("{}: {why}", path.display())))
}

fn npy(bytes: &[u8]) -> Result<Data, String> {
    fn native<T: Deserialize + Pod>(file: NpyFile<&[u8]>) -> std::io::Result<Vec<u8>> {
        file.into_vec::<T>().map(|all| cast_slice(&all).to_vec())
    }
    let file = NpyFile::new(bytes).map_err(|why| format!("its header cannot be read: {why}"))?;
    let shape: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
    let not_numbers =
        || format!("its dtype is {}, which is not one of real numbers", file.dtype().descr());
    let DType::Plain(kind) = file.dtype() else { return Err(not_numbers()) };
    let name = match (kind.type_char(), 8 * kind.size_field()) {
        (TypeChar::Bool, _) => "bool".to_owned(),
        (TypeChar::Float, bits) => format!("f{bits}"),
        (TypeChar::Int, bits) => format!("i{bits}"),
        (TypeChar::Uint, bits) => format!("u{bits}"),
        _ => return Err(not_numbers()),
    };
    let element: Element = name.parse().map_err(|_| not_numbers())?;
    let (size, order) = (kind.size_field() as usize, file.order());
    let cut_off = format!("it is cut off: too short for {element} of shape {}", shape_text(&shape));
    if shape.iter().fold(size as f64, |all, &len| all * len as f64) > bytes.len() as f64 {
        return Err(cut_off);
    }
    let stored = match element {
        Element::F16 => native::<half::f16>(file),
        Element::F32 => native::<f32>(file),
        Element::F64 => native::<f64>(file),
        Element::I8 => native::<i8>(file),
        Element::I16 => native::<i16>(file),
        Element::I32 => native::<i32>(file),
        Element::I64 => native::<i64>(file),
        Element::U8 => native::<u8>(file),
        Element::U16 => native::<u16>(file),
        Element::U32 => native::<u32>(file),
        Element::U64 => native::<u64>(file),
        _ => file.into_vec::<bool>().map(|all| all.into_iter().map(u8::from).collect()),
    };
    let stored = stored.map_err(|_| cut_off)?;
    if order == Order::C {
        return Data::new(element, shape, &stored);
    }
    let backwards = Vec::from_iter(shape.iter().rev().copied());
    let columns = view::dense(0, element.carrier(), &backwards);
    let rows = columns.permuted(&Vec::from_iter((0..shape.len()).rev()));
    Data::new(element, shape, &view::gathered(&rows, size, &stored))
}
