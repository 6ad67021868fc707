//! Which library each backend stands for, and where it is looked for.

use std::env;
use std::path::{Path, PathBuf};

use etalon_core::{Error, Result};

use crate::library::Library;

/// A library that has a backend of its own.
pub trait Known: 'static {
    const NAME: &str;
    const ABOUT: &str;
    /// Its file names, the newest first.
    const FILES: &[&str];
    /// What to do if none is found.
    const REMEDY: &str;
}

macro_rules! known {
    ($type:ident, $name:literal, $about:literal, $files:expr, $remedy:literal) => {
        pub struct $type;

        impl Known for $type {
            const NAME: &str = $name;
            const ABOUT: &str = $about;
            const FILES: &[&str] = &$files;
            const REMEDY: &str = $remedy;
        }
    };
}

known!(
    Openblas,
    "openblas",
    "OpenBLAS",
    ["libopenblas.so.0", "libopenblas.so"],
    "OpenBLAS was not found; install it, or add its folder to ETALON_LIBRARY_PATH"
);
known!(
    Mkl,
    "mkl",
    "Intel's oneMKL",
    ["libmkl_rt.so.3", "libmkl_rt.so.2", "libmkl_rt.so.1", "libmkl_rt.so"],
    "oneMKL was not found; install it, and set MKLROOT or add its folder to ETALON_LIBRARY_PATH"
);
known!(
    Blis,
    "blis",
    "BLIS",
    ["libblis-mt.so", "libblis.so.5", "libblis.so.4", "libblis.so"],
    "BLIS was not found; install it, or add its folder to ETALON_LIBRARY_PATH"
);
known!(
    Any,
    "cblas",
    "any BLAS library, by lib=PATH",
    [],
    "it needs a library; name one, as in -b cblas:lib=/path/to/libblas.so"
);

/// The first of the library's files in the folders below, or else on the loader's own path.
pub fn find<K: Known>() -> Result<Library> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let mut folders: Vec<PathBuf> =
        variable("ETALON_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
    folders.retain(|folder| !folder.as_os_str().is_empty());
    let prefixes =
        [variable("MKLROOT"), variable("CONDA_PREFIX")].into_iter().flatten().map(PathBuf::from);
    // Where `cargo xtask setup` puts libraries.
    let prefixes = prefixes.chain(dirs::data_dir().map(|data| data.join("etalon/vendor")));
    folders.extend(prefixes.map(|prefix| prefix.join("lib")));
    let mut files = folders.iter().flat_map(|folder| K::FILES.iter().map(|file| folder.join(file)));
    match files.find(|file| file.exists()) {
        Some(file) => Library::open(&file),
        None => (K::FILES.iter().find_map(|file| Library::open(Path::new(file)).ok()))
            .ok_or_else(|| Error::unavailable(K::REMEDY)),
    }
}
