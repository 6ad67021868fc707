//! The side of a recording that is inside the program: an auditor of the dynamic linker, as in rtld-audit(7).
//!
//! The linker shows it each library after mapping it, and before anything is bound to it. It then points the
//! library's own symbols at stubs. So every way to a routine leads through one, whether by the PLT, the GOT or `dlsym`,
//! and a library that is loaded late and locally keeps its scope. `LD_PRELOAD` would have to define every name of every
//! build, and could not tell which library a caller meant.

mod observe;
mod patch;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod thunk;

use std::ffi::{CStr, OsStr, c_char, c_long, c_uint};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, io};

use self::observe::Process;
use crate::table::{self, Mapped};

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

/// None in a process that has outlived the recording, or may not open its table.
static PROCESS: LazyLock<Option<Process>> = LazyLock::new(|| {
    let file = File::options().read(true).write(true).open(env::var_os(table::VARIABLE)?);
    file.and_then(|file| Process::new(Mapped::new(&file)?)).ok()
});

/// Versions 1 and 2 of the interface differ in nothing that this uses. On aarch64, a glibc that has 2 refuses 1.
#[unsafe(no_mangle)]
extern "C" fn la_version(newest: c_uint) -> c_uint {
    newest.min(2)
}

/// # Safety
/// `map` is that of a library that is mapped, and that nothing is bound to yet.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    // SAFETY: a link map's name is a C string, which is empty for the program itself.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(map.name) }.to_bytes()));
    // SAFETY: the linker has just mapped that file with that bias. What cannot be read is not recorded, and runs as ever.
    let _: io::Result<()> = unsafe { patch::redirect(path, map.bias, || PROCESS.as_ref()) };
    // Asks for no word of bindings, which would slow them.
    0
}
