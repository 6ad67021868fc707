//! The files of `--input` and `--expect`: each one tensor, or an `.npz` of several.

use std::path::{Path, PathBuf};

use etalon_onnx::{Data, Model, Room, is_archive, read_archive, read_array};
use etalon_ops::{join, suggestion};

use crate::Error;
use crate::config::model::Named;

/// A tensor's name, its file, and its values.
pub(super) type Array = (String, PathBuf, Data);

/// Reads the files of a flag, which are for some of these tensors.
pub(super) fn read(
    flag: &str,
    files: &[Named<PathBuf>],
    (model, among): (&Model, &[String]),
    room: Room,
) -> Result<Vec<Array>, Error> {
    let (mut all, find) = (Vec::new(), |name: &str| model.tensor(name).ok());
    for file in files {
        let whole = file.text();
        let whole = Path::new(whole.trim());
        let (wanted, file) = match is_archive(whole) && (file.name.is_none() || whole.exists()) {
            true => (among.to_vec(), whole.to_owned()),
            false => file.resolve(flag, find, among).map(|(name, file)| (vec![name], file))?,
        };
        if !is_archive(&file) {
            all.push((wanted[0].clone(), file.clone(), read_array(&file, room)?));
            continue;
        }
        let (names, arrays): (Vec<_>, Vec<_>) = read_archive(&file, room)?.into_iter().unzip();
        let tensors = assign(&names, &wanted, &find)
            .map_err(|why| Error::at(&file.display().to_string(), why))?;
        all.extend(
            tensors
                .into_iter()
                .zip(arrays)
                .filter_map(|(name, data)| Some((name?, file.clone(), data))),
        );
    }
    Ok(all)
}

/// The tensor that each array of an archive is for: by name or, if `numpy.savez` was given none, by position.
fn assign(
    names: &[String],
    wanted: &[String],
    find: &dyn Fn(&str) -> Option<String>,
) -> Result<Vec<Option<String>>, String> {
    let by_name = |name: &String| {
        let alike = || wanted.iter().find(|own| own.eq_ignore_ascii_case(name.trim())).cloned();
        find(name).or_else(alike).filter(|own| wanted.contains(own))
    };
    let by_position =
        |name: &String| wanted.get(name.strip_prefix("arr_")?.parse::<usize>().ok()?).cloned();
    let tensor =
        |name| by_name(name).or_else(|| by_position(name).filter(|_| names.len() == wanted.len()));
    let tensors = Vec::from_iter(names.iter().map(tensor));
    let missing = Vec::from_iter(
        wanted.iter().filter(|own| !tensors.iter().flatten().any(|found| found == *own)),
    );
    // Other arrays may be stored beside them, but one that is left over may be a misspelt one that is missing.
    match (names.iter().zip(&tensors).find(|(_, tensor)| tensor.is_none()), missing.is_empty()) {
        (Some((unknown, _)), false) => Err(format!(
            "it has an array `{unknown}` that is for nothing, and none for {}{}",
            join(missing.iter().map(|name| format!("`{name}`")), ", "),
            suggestion(unknown, missing.iter().map(|name| name.as_str()))
        )),
        _ if names.is_empty() => Err("it has no arrays".to_owned()),
        _ => Ok(tensors),
    }
}
