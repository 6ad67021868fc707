//! Finds ggml's libraries, confirms their version, and has them load their backends.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use etalon_core::library::{self, Library};
use etalon_core::{Error, Result};

use crate::api::{Api, call, name};
use crate::types;

const REMEDY: &str = "ggml was not found; `cargo xtask setup --backend ggml` builds it, and \
                      -b ggml:lib=DIR takes the folder of llama.cpp's libggml.so";
const SUFFIXES: [&str; 3] = [".so.1", ".so.0", ".so"];
/// Where builds that load their backends at run time keep them, from the folder of `libggml.so`.
const BACKEND_FOLDERS: [&str; 4] = ["", "../bin", "ggml", "ggml/backends0"];

pub struct Loaded {
    pub api: Api,
    pub file: PathBuf,
    pub version: String,
    /// Versions 0.x have fewer kernels for f16 and bf16, and their `ggml_clamp` works in place.
    pub is_before_1: bool,
}

fn file_in(folder: &Path, stem: &str) -> Option<PathBuf> {
    SUFFIXES.iter().map(|suffix| folder.join(format!("{stem}{suffix}"))).find(|file| file.exists())
}

fn open_in(folder: &Path) -> Option<Result<Library>> {
    let file = file_in(folder, "libggml")?;
    // A build that was moved no longer finds these by its run path, but takes them if they are loaded.
    for needed in ["libggml-base", "libggml-cpu"].iter().filter_map(|stem| file_in(folder, stem)) {
        drop(Library::open_as_typed(&needed));
    }
    Some(Library::open_as_typed(&file))
}

fn open(given: Option<&Path>) -> Result<Library> {
    if let Some(given) = given {
        let path = match (given.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => given.to_owned(),
        };
        if !path.is_dir() {
            return Library::open_as_typed(&path);
        }
        let lacking = || Err(Error::unavailable(format!("{} has no libggml.so", path.display())));
        return open_in(&path).unwrap_or_else(lacking);
    }
    let built = library::vendor_folder().map(|vendor| vendor.join("ggml/lib"));
    let found = library::folders(&[]).iter().chain(&built).find_map(|folder| open_in(folder));
    found.unwrap_or_else(|| {
        Library::find(&["libggml.so.1", "libggml.so.0", "libggml.so"], &[], REMEDY)
    })
}

/// The folder or the file that is given, or else the first that is found.
pub fn load(given: Option<&Path>) -> Result<Loaded> {
    let library = open(given)?;
    // SAFETY: that is its type in every version that has it.
    let version =
        unsafe { library.function::<unsafe extern "C" fn() -> *const c_char>("ggml_version") };
    let version = name(call!(version.ok_or_else(|| {
        Error::unavailable("the library is not ggml, or is too old: it has no ggml_version")
    })?));
    let major = version.split('.').next();
    if !matches!(major, Some("0" | "1")) {
        return Err(Error::unavailable(format!(
            "the library is ggml {version}, but must be 0.x or 1.x: a major version may renumber its enums"
        )));
    }
    types::confirm(&library, &version)?;
    let api = Api::load(&library)?;
    let file = library::file_of(api.backend_dev_count as *const _).unwrap_or_default();
    let folder = file.parent().unwrap_or(&file);
    // With no folder it would search the current one, which is never searched unasked.
    for below in BACKEND_FOLDERS {
        if below.is_empty() || call!(api.backend_dev_count) == 0 {
            let path = CString::new(folder.join(below).as_os_str().as_bytes()).unwrap_or_default();
            call!(api.backend_load_all_from_path, path.as_ptr());
        }
    }
    if call!(api.backend_dev_count) == 0 {
        return Err(Error::unavailable(format!(
            "ggml found no backend, such as libggml-cpu.so, in {}; GGML_BACKEND_PATH may name one",
            folder.display()
        )));
    }
    Ok(Loaded { api, is_before_1: major == Some("0"), file, version })
}
