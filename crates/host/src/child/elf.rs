//! What is wrong with a file, where `dlopen` would crash on it or say something misleading.

use std::fs::File;
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, ReadRef, elf};

pub(super) fn inspect(path: &Path) -> Result<(), String> {
    let unreadable = |error| format!("cannot be read: {error}; check the file and its permissions");
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a regular file; name a shared library".to_owned());
    }
    let size = metadata.len();
    let file = ReadCache::new(File::open(path).map_err(unreadable)?);
    let truncated = || format!("is truncated: it ends after {size} bytes; copy or build it again");
    if size > 0 && file.read_bytes_at(0, elf::ELFMAG.len() as u64) != Ok(&elf::ELFMAG) {
        return Err("is not a shared library; remove it from the folder".to_owned());
    }
    let header: &elf::FileHeader64<Endianness> = file.read_at(0).map_err(|()| truncated())?;
    let machine = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
    let endian = header.endian().ok().filter(|_| header.is_supported());
    let Some(endian) = endian.filter(|&endian| header.e_machine(endian) == machine) else {
        return Err(format!("is for another processor; build it for {}", std::env::consts::ARCH));
    };
    // The loader maps segments without looking at the file's size, and a missing page is a SIGBUS.
    let segments = header.program_headers(endian, &file).map_err(|_| truncated())?;
    let mut ends = segments.iter().map(|s| s.p_offset(endian).saturating_add(s.p_filesz(endian)));
    if ends.any(|end| end > size) || header.section_headers(endian, &file).is_err() {
        return Err(truncated());
    }
    Ok(())
}
