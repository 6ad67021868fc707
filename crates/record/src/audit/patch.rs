//! Points the routines in a library's table of dynamic symbols at stubs.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Error, Result};
use std::mem::{ManuallyDrop, transmute};
use std::path::Path;
use std::ptr;

use memmap2::{Mmap, MmapMut};
use object::elf::{FileHeader64, PF_W, PF_X, PT_LOAD, SHT_DYNSYM, STT_FUNC, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, U64};

use super::observe::{Library, Process, ThreadCount, Wrapped};
use super::thunk;
use crate::symbol::{Interface, Spelling};

/// What OpenBLAS, oneMKL and BLIS call the function that gives their thread count.
const THREAD_COUNTS: [&str; 3] =
    ["openblas_get_num_threads", "MKL_Get_Max_Threads", "bli_thread_get_num_threads"];

/// Does nothing unless the library is a BLAS or a LAPACK.
///
/// # Safety
/// The file is mapped with this bias, and no other thread reads its symbols.
pub(super) unsafe fn redirect(
    path: &Path,
    bias: usize,
    process: impl FnOnce() -> Option<&'static Process>,
) -> Result<()> {
    // SAFETY: a program whose libraries change while it runs is lost anyway.
    let file = unsafe { Mmap::map(&File::open(path)?)? };
    let header = FileHeader64::<LE>::parse(&*file).map_err(Error::other)?;
    let sections = header.sections(LE, &*file).map_err(Error::other)?;
    let symbols = sections.symbols(LE, &*file, SHT_DYNSYM).map_err(Error::other)?;
    let functions = symbols.iter().enumerate().filter_map(|(index, symbol)| {
        let is_function = symbol.st_type() == STT_FUNC && !symbol.is_undefined(LE);
        let name = symbols.symbol_name(LE, Some(symbol).filter(|_| is_function)?).ok()?;
        Some((index, str::from_utf8(name).ok()?, bias.wrapping_add(symbol.st_value(LE) as usize)))
    });
    let spelled = |(index, name, address)| Some((index, name, address, Spelling::of(name)?));
    let mut routines = Vec::from_iter(functions.clone().filter_map(spelled));
    let is_blas = routines.iter().any(|(.., spelling)| spelling.is_telltale());
    let Some(process) = is_blas.then(process).flatten() else { return Ok(()) };
    // oneMKL has `dgemm` and `DGEMM` beside `dgemm_`. Alone, such a name could take any arguments.
    let fortran = routines.iter().filter(|(.., own)| own.interface == Interface::Fortran);
    let fortran = HashSet::<String>::from_iter(fortran.map(|(.., own)| own.routine.clone()));
    routines.retain(|(.., own)| own.interface != Interface::Bare || fortran.contains(&own.routine));

    let segments = header.program_headers(LE, &*file).map_err(Error::other)?;
    let loaded = segments.iter().filter(|segment| segment.p_type(LE) == PT_LOAD);
    let loaded = Vec::from_iter(loaded.map(|segment| {
        let start = bias + segment.p_vaddr(LE) as usize;
        (start..start + segment.p_memsz(LE) as usize, segment.p_flags(LE))
    }));
    let table =
        sections.section(symbols.section()).map_err(Error::other)?.sh_addr(LE) as usize + bias;
    let &(_, flags) = loaded
        .iter()
        .find(|(range, _)| range.contains(&table))
        .ok_or(Error::other("no symbols"))?;
    let is_thread_count = |name: &str| {
        THREAD_COUNTS.contains(&name.trim_start_matches("scipy_").trim_end_matches("64_"))
    };
    let thread_count = functions.clone().find(|(_, name, _)| is_thread_count(name));
    let library = Box::leak(Box::new(Library::new(
        path.canonicalize()?,
        loaded[0].0.start..loaded[loaded.len() - 1].0.end,
        // SAFETY: each takes nothing, and returns an integer whose low 32 bits are the count.
        thread_count.map(|(.., address)| unsafe { transmute::<usize, ThreadCount>(address) }),
    )));

    let mut stubs = MmapMut::map_anon(routines.len() * thunk::STUB_BYTES)?;
    for ((_, name, address, spelling), stub) in
        routines.iter().zip(stubs.chunks_mut(thunk::STUB_BYTES))
    {
        let wrapped = Box::leak(Box::new(Wrapped::new(process, library, name, spelling, *address)));
        thunk::write_stub(stub, ptr::from_ref(wrapped).expose_provenance());
    }
    let stubs = ManuallyDrop::new(stubs.make_exec()?);
    let protect = |extra| {
        let bit =
            |flag, protection| if flags & flag != Default::default() { protection } else { 0 };
        let protection =
            libc::PROT_READ | bit(PF_W, libc::PROT_WRITE) | bit(PF_X, libc::PROT_EXEC) | extra;
        // SAFETY: it only reads the page size, and changes the pages of the symbols, which are private to this process.
        let status = unsafe {
            let start = table - table % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let bytes = table - start + size_of_val(symbols.symbols());
            libc::mprotect(ptr::with_exposed_provenance_mut(start), bytes, protection)
        };
        if status == 0 { Ok(()) } else { Err(Error::last_os_error()) }
    };
    protect(libc::PROT_WRITE)?;
    for ((index, ..), stub) in routines.iter().zip(stubs.chunks(thunk::STUB_BYTES)) {
        let value = stub.as_ptr().expose_provenance().wrapping_sub(bias) as u64;
        // SAFETY: the table in memory is the file's, which has this index, and it is writable now.
        unsafe {
            (*ptr::with_exposed_provenance_mut::<Sym64<LE>>(table).add(*index)).st_value =
                U64::new(LE, value)
        };
    }
    protect(0)
}
