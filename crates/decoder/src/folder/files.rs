//! The files of a folder: JSON, and safetensors.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use etalon_core::Dtype;
use etalon_ops::excerpt;
use safetensors::{SafeTensorError, SafeTensors};
use serde_json::Value;

use crate::tensors::{Listed, Tensors};

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// Lists the tensors of the one file, or of those that the index names.
pub(super) fn list(folder: &Path, tensors: &mut Tensors) -> Result<(), String> {
    let names = match [WHOLE, INDEX].map(|name| folder.join(name).exists()) {
        [true, _] => BTreeSet::from([WHOLE.to_owned()]),
        [_, true] => {
            let index = read_json(folder, INDEX, tensors)?;
            let files =
                index["weight_map"].as_object().ok_or(format!("{INDEX} has no weight_map"))?;
            files.values().filter_map(|name| name.as_str().map(str::to_owned)).collect()
        }
        _ => {
            return Err(format!(
                "it has neither {WHOLE} nor {INDEX}; save the weights as safetensors"
            ));
        }
    };
    names.iter().try_for_each(|name| {
        add(folder, name, tensors).map_err(|why| format!("{}: {why}", excerpt(name)))
    })
}

fn add(folder: &Path, name: &str, tensors: &mut Tensors) -> Result<(), String> {
    if Path::new(name).file_name().is_none_or(|own| own != name) {
        return Err(format!("{INDEX} may name only files of its own folder"));
    }
    let file = tensors.map(&folder.join(name))?;
    let (header, metadata) = SafeTensors::read_metadata(&file).map_err(|why| match why {
        SafeTensorError::MetadataIncompleteBuffer => {
            format!(
                "it is truncated or damaged: its {} bytes are not what its header lists",
                file.len()
            )
        }
        why => format!("it is truncated or damaged: {why}"),
    })?;
    let data = size_of::<u64>() + header;
    for (name, info) in metadata.tensors() {
        let dtype = match info.dtype {
            safetensors::Dtype::F32 => Dtype::F32,
            safetensors::Dtype::F16 => Dtype::F16,
            safetensors::Dtype::BF16 => Dtype::BF16,
            other => {
                return Err(format!(
                    "its tensor `{}` is in {other}, but must be in F32, F16 or BF16",
                    excerpt(&name)
                ));
            }
        };
        let bytes = data + info.data_offsets.0..data + info.data_offsets.1;
        tensors.insert(
            name,
            Listed { file: Arc::clone(&file), bytes, dtype, shape: info.shape.clone() },
        )?;
    }
    Ok(())
}

pub(super) fn read_json(folder: &Path, name: &str, tensors: &mut Tensors) -> Result<Value, String> {
    let read = tensors.map(&folder.join(name)).and_then(|bytes| {
        // Some editors start a file with a byte order mark.
        let text = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(text).map_err(|why| format!("it is not JSON in UTF-8: {why}"))
    });
    read.map_err(|why| format!("{name}: {why}"))
}
