//! What a shared library defines, read without loading it.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use object::read::elf::{FileHeader, Sym};
use object::{Endianness, ReadCache, elf};

/// Whether a library itself defines all of these symbols. False too if it cannot be read.
pub fn defines_all(library: &Path, names: &[String]) -> bool {
    let look = || {
        let file = &ReadCache::new(File::open(library).ok()?);
        let header = elf::FileHeader64::<Endianness>::parse(file).ok()?;
        let endian = header.endian().ok()?;
        let symbols =
            header.sections(endian, file).ok()?.symbols(endian, file, elf::SHT_DYNSYM).ok()?;
        let defined = symbols.iter().filter(|symbol| !symbol.is_undefined(endian));
        let defined = HashSet::<&[u8]>::from_iter(
            defined.filter_map(|own| symbols.symbol_name(endian, own).ok()),
        );
        Some(names.iter().all(|name| defined.contains(name.as_bytes())))
    };
    look().unwrap_or_default()
}
