//! Tensors in files: NumPy's `.npy` and `.npz`, and the `.pb` of ONNX's test data.

use std::io::{Cursor, Read};
use std::path::Path;

use prost::Message;

use crate::file::read_whole;
use crate::{Data, Error, Room, npy, proto};

const MAGIC: &[u8] = b"\x93NUMPY";
const WANTED: &str = "it is neither a .npy file, as numpy.save writes, nor an ONNX tensor";

/// Reads a tensor. The file's first bytes say which kind it is.
pub fn read_array(path: &Path, room: Room) -> Result<Data, Error> {
    let bytes = read_whole(path, room)?;
    let read = match &bytes[..] {
        _ if bytes.starts_with(MAGIC) => npy::read(&bytes[MAGIC.len()..]),
        [b'P', b'K', ..] => {
            Err("it is an archive, but one array is wanted; an .npz must be named so".to_owned())
        }
        _ => match proto::Tensor::decode(&bytes[..]) {
            Ok(tensor) if tensor.element != 0 => Data::from_proto(&tensor),
            _ => Err(WANTED.to_owned()),
        },
    };
    read.map_err(|why| Error::Input(format!("{}: {why}", path.display())))
}

/// Whether a file is named as those of `numpy.savez` are.
pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("npz"))
}

/// Reads the arrays of such a file, each with its name.
pub fn read_archive(path: &Path, room: Room) -> Result<Vec<(String, Data)>, Error> {
    let refuse = |why: String| Error::Input(format!("{}: {why}", path.display()));
    let broken = |why: &dyn std::fmt::Display| {
        refuse(format!("it is not an .npz, as numpy.savez writes: {why}"))
    };
    let mut archive =
        zip::ZipArchive::new(Cursor::new(read_whole(path, room)?)).map_err(|why| broken(&why))?;
    let (mut all, mut total) = (Vec::new(), 0.0);
    for index in 0..archive.len() {
        let (member, mut bytes) =
            (archive.by_index(index).map_err(|why| broken(&why))?, Vec::new());
        let (name, size) = (member.name().trim_end_matches(".npy").to_owned(), member.size());
        total += size as f64;
        room.holds(|| format!("{}, unpacked,", path.display()), total)?;
        member.take(size).read_to_end(&mut bytes).map_err(|why| broken(&why))?;
        let data =
            bytes.strip_prefix(MAGIC).ok_or("it is not an array".to_owned()).and_then(npy::read);
        all.push((name.clone(), data.map_err(|why| refuse(format!("`{name}`: {why}")))?));
    }
    Ok(all)
}
