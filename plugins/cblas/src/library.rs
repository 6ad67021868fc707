//! An open BLAS library, and the ways in which builds spell its symbols.

use std::error::Error as _;
use std::ffi::{CStr, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::path::{Path, PathBuf};

use etalon_core::{Error, Result};
use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

/// Prefix and suffix. NumPy's and SciPy's wheels add the first, and `64_` marks 64-bit integers.
const SPELLINGS: [(&str, &str); 4] = [("", ""), ("scipy_", ""), ("", "64_"), ("scipy_", "64_")];
/// One of these is in any BLAS, unless it has only a routine or two.
const TELLTALES: [&str; 4] = ["cblas_sgemm", "sgemm_", "cblas_dgemm", "dgemm_"];

pub struct Library {
    /// Never closed: its threads would outlive its code.
    handle: ManuallyDrop<unix::Library>,
    spelling: (&'static str, &'static str),
    /// The file that holds the routines, with links resolved.
    pub file: PathBuf,
}

impl Library {
    /// A bare file name is left to the loader's own search.
    pub fn open(path: &Path) -> Result<Library> {
        // SAFETY: none can be had, since this runs the library's code. That is why it is in a worker.
        let handle =
            unsafe { unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
                Error::unavailable(format!("cannot load {}", error.source().unwrap_or(&error)))
            })?;
        let mut library = Library {
            handle: ManuallyDrop::new(handle),
            spelling: SPELLINGS[0],
            file: path.to_owned(),
        };
        for spelling in SPELLINGS {
            library.spelling = spelling;
            if let Some(routine) = TELLTALES.iter().find_map(|name| library.address(name)) {
                library.file = file_of(routine).unwrap_or(library.file);
                return Ok(library);
            }
        }
        library.spelling = SPELLINGS[0];
        Ok(library)
    }

    /// Whether its symbols say that it takes 64-bit integers.
    pub fn has_wide_names(&self) -> bool {
        self.spelling.1 == "64_"
    }

    pub fn address(&self, name: &str) -> Option<*const c_void> {
        let (prefix, suffix) = self.spelling;
        // SAFETY: any symbol can be seen as an address.
        let symbol = unsafe { self.handle.get::<*const c_void>(format!("{prefix}{name}{suffix}")) };
        symbol.ok().map(|symbol| *symbol).filter(|address| !address.is_null())
    }

    /// # Safety
    /// `F` is the type of that function's pointer.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<*const c_void>()) };
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

fn file_of(address: *const c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: on success `dladdr` fills the structure, with a file name that ends in NUL.
    let name = unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    std::fs::canonicalize(name.to_str().ok()?).ok()
}
