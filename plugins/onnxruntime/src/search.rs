//! Finds the library, also where a wheel has put it.

use std::path::{Path, PathBuf};

use etalon_core::Result;
use etalon_core::library::{self, Library};

const REMEDY: &str = "ONNX Runtime was not found; `pip install onnxruntime` has it as \
                      onnxruntime/capi/libonnxruntime.so.*, which -b onnxruntime:lib=PATH takes";
const NAMES: [&str; 2] = ["libonnxruntime.so.1", "libonnxruntime.so"];

/// The library in a folder or in the package there. A wheel's has its whole version in its name.
fn within(folder: &Path) -> Option<PathBuf> {
    let folders = ["", "capi", "onnxruntime/capi"].map(|below| folder.join(below));
    let entries = folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    let is_it = |name: &str| name.starts_with(NAMES[1]);
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_it))
        .map(|entry| entry.path())
        .min()
}

/// The file or the folder that is given, or else the first that is found.
pub fn open(given: Option<PathBuf>) -> Result<Library> {
    // SAFETY: the worker has no other thread that reads the environment. Official builds send
    // telemetry unless this is set when they load.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    if let Some(path) = given {
        return Library::open_as_typed(&within(&path).unwrap_or(path));
    }
    let wheels = library::vendor_folder().map(|vendor| vendor.join("wheels"));
    match library::folders(&[]).iter().chain(&wheels).find_map(|folder| within(folder)) {
        Some(file) => Library::open(&file),
        None => Library::find(&NAMES, &[], REMEDY),
    }
}
