//! What is done before and after each call. It neither allocates nor locks, and does no floating-point arithmetic.

use std::cell::Cell;
use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use etalon_core::Dtype;
use memmap2::MmapRaw;

use super::thunk::{self, INTEGER_REGISTERS};
use crate::routine::{Argument, Routine, Words, complex_word, flag_word, scalar_word};
use crate::symbol::{Interface, Spelling};
use crate::table::{Counter, Entry, LANES, Mapped};

/// The most words on the stack of a routine of BLAS, and of any other, with the lengths of Fortran's strings.
const STACK_WORDS: [usize; 2] = [10, thunk::STACK_WORDS];
const COLUMN_MAJOR: i64 = 102;
const UNLISTED: u32 = u32::MAX;
/// Reading the clock is half of what recording costs. So after many calls that are short on average, only one in a
/// period is timed. That is a prime, to fall out of step with the program's loops.
const MANY_CALLS: u64 = 1000;
const SHORT_NS: u64 = 1000;
const PERIOD: u64 = 17;

pub(super) type ThreadCount = unsafe extern "C" fn() -> c_int;

pub(super) struct Process {
    table: Mapped,
    /// Holds the number of the first thread that made a call. A fork wipes it, so that the child's thread gets a new one.
    mark: MmapRaw,
}

pub(super) struct Library {
    path: PathBuf,
    addresses: Range<usize>,
    thread_count: Option<ThreadCount>,
    has_outside_callers: AtomicBool,
}

/// One symbol of one library. The thunk reads the first three fields.
#[repr(C)]
pub(super) struct Wrapped {
    thunk: unsafe extern "C" fn(),
    pub(super) target: usize,
    pub(super) stack_words: usize,
    process: &'static Process,
    library: &'static Library,
    name: Box<str>,
    routine: Option<&'static Routine>,
    is_fortran: bool,
    is_wide: bool,
    /// Whether its first argument is where to put the result.
    has_hidden_result: bool,
    /// Its position in the table, once it has been called.
    position: AtomicU32,
}

/// A call, on the thunk's stack. That fills in the registers, and `before` the rest.
#[repr(C)]
pub(super) struct Frame {
    pub(super) integers: [usize; 8],
    pub(super) reals: [u64; 8],
    pub(super) wrapped: &'static Wrapped,
    /// The arguments that are not in registers.
    pub(super) stack: *const usize,
    pub(super) caller: usize,
    counter: *const Counter,
    /// Null unless this is its first call.
    new_entry: *const Entry,
    /// The calls that its time stands for, or 0 if it is not timed.
    weight: u64,
    started: u64,
}

struct Thread {
    /// The address of the frame of the call that is being timed, if any.
    frame: Cell<usize>,
    /// The process's mark, and the thread's number under that mark.
    number: Cell<(u32, u32)>,
}

thread_local! {
    static THREAD: Thread = const { Thread { frame: Cell::new(0), number: Cell::new((0, 0)) } };
}

impl Process {
    pub(super) fn new(table: Mapped) -> io::Result<Process> {
        let mark = MmapRaw::from(memmap2::MmapMut::map_anon(size_of::<AtomicU32>())?);
        // SAFETY: the page is this mapping's own. Before Linux 4.14 it fails, and a child shares its parent's lane.
        unsafe { libc::madvise(mark.as_mut_ptr().cast(), mark.len(), libc::MADV_WIPEONFORK) };
        Ok(Process { table, mark })
    }

    fn number(&self, thread: &Thread) -> u32 {
        // SAFETY: the page is aligned, lives as long as `self`, and is only used through this type.
        let mark = unsafe { AtomicU32::from_ptr(self.mark.as_mut_ptr().cast()) };
        match thread.number.get() {
            (own @ 1.., number) if own == mark.load(Relaxed) => number,
            _ => {
                let number = self.table.add_thread();
                let mark = mark.compare_exchange(0, number, Relaxed, Relaxed).err();
                thread.number.set((mark.unwrap_or(number), number));
                self.table.span(number).first.store(now(), Relaxed);
                number
            }
        }
    }
}

impl Library {
    pub(super) fn new(
        path: PathBuf,
        addresses: Range<usize>,
        thread_count: Option<ThreadCount>,
    ) -> Library {
        Library { path, addresses, thread_count, has_outside_callers: AtomicBool::new(false) }
    }

    /// Whether a call is made by one of its own threads. A library that nothing else calls, such as PyTorch's, has a BLAS
    /// linked into it, and its calls are the program's.
    fn calls_itself(&self, caller: usize) -> bool {
        let (is_inside, is_called) =
            (self.addresses.contains(&caller), self.has_outside_callers.load(Relaxed));
        if !is_inside && !is_called {
            self.has_outside_callers.store(true, Relaxed);
        }
        is_inside && is_called
    }
}

impl Wrapped {
    pub(super) fn new(
        process: &'static Process,
        library: &'static Library,
        name: &str,
        spelling: &Spelling,
        target: usize,
    ) -> Wrapped {
        let (routine, is_fortran) =
            (Routine::named(&spelling.routine), spelling.interface != Interface::C);
        // Intel's convention, which all of oneMKL's interfaces follow but that for gfortran.
        let is_intels = || {
            let file = library.path.file_name().unwrap_or_default().to_string_lossy();
            file.contains("mkl") && !file.contains("_gf_")
        };
        Wrapped {
            thunk: thunk::thunk,
            target,
            stack_words: STACK_WORDS[usize::from(routine.is_none())],
            process,
            library,
            name: name.into(),
            routine,
            is_fortran,
            is_wide: spelling.is_wide,
            has_hidden_result: is_fortran
                && routine.is_some_and(Routine::returns_complex)
                && is_intels(),
            position: AtomicU32::new(UNLISTED),
        }
    }

    fn position(&self) -> Option<u32> {
        if self.position.load(Relaxed) == UNLISTED {
            let path = self.library.path.as_os_str().as_encoded_bytes();
            self.position.store(self.process.table.add_symbol(&self.name, path)?, Relaxed);
        }
        Some(self.position.load(Relaxed))
    }
}

fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Notes a call's arguments, and gives how many words that takes.
///
/// # Safety
/// The frame is of a call of this routine, whose pointers to scalars are null or valid.
unsafe fn read_arguments(frame: &Frame, routine: &Routine, words: &mut Words) -> usize {
    let &Wrapped { is_fortran, is_wide, has_hidden_result, .. } = frame.wrapped;
    let is_double = routine.dtype.part() == Dtype::F64;
    let (mut integers, mut reals, mut noted) = (usize::from(has_hidden_result), 0, 0);
    let mut next = || {
        integers += 1;
        match integers.checked_sub(INTEGER_REGISTERS + 1) {
            // SAFETY: the caller has passed this argument, and each takes one word of the stack.
            Some(index) => unsafe { *frame.stack.add(index) },
            None => frame.integers[integers - 1],
        }
    };
    /// Element `index` of an array, or 0 if that is null.
    macro_rules! load {
        ($type:ty, $address:expr, $index:expr) => {
            match ptr::with_exposed_provenance::<$type>($address) {
                null if null.is_null() => 0,
                // SAFETY: the routine itself reads this much there.
                start => unsafe { start.add($index).read_unaligned() },
            }
        };
    }
    let real = |address: usize, index: usize| {
        let bits =
            if is_double { load!(u64, address, index) } else { load!(u32, address, index).into() };
        scalar_word(bits, is_double)
    };
    for (_, argument) in &routine.arguments {
        // The low half of a 64-bit integer is the same number, so a library need not mark them below 2^31.
        words[noted] = match (argument, is_fortran) {
            (Argument::Array, _) => {
                next();
                continue;
            }
            (Argument::Order, true) => COLUMN_MAJOR,
            (Argument::Choice, true) => load!(u8, next(), 0).to_ascii_uppercase().into(),
            (Argument::Integer, true) if is_wide => load!(i64, next(), 0),
            (Argument::Integer, true) => load!(i32, next(), 0).into(),
            (Argument::Integer, false) if is_wide => next() as i64,
            (Argument::Order | Argument::Choice | Argument::Integer, false) => {
                (next() as i32).into()
            }
            (Argument::Real, true) => real(next(), 0),
            (Argument::Real, false) => {
                reals += 1;
                scalar_word(frame.reals[reals - 1], is_double)
            }
            (Argument::Complex, _) => {
                let address = next();
                complex_word(real(address, 0), real(address, 1))
            }
            (Argument::Flag, _) => flag_word(real(next(), 0)),
        };
        noted += 1;
    }
    noted
}

/// The [`Frame::weight`] of a call, after so many others that took so long.
fn weight(count: u64, ns: u64) -> u64 {
    match count >= MANY_CALLS && ns / SHORT_NS < count {
        true if count.is_multiple_of(PERIOD) => PERIOD,
        true => 0,
        false => 1,
    }
}

/// Counts a call, and says whether `after` is to follow it. One that is part of another is only passed on.
///
/// # Safety
/// The thunk has filled in its part of the frame.
pub(super) unsafe extern "C" fn before(frame: &mut Frame) -> bool {
    let (wrapped, address) = (frame.wrapped, ptr::from_mut(frame).addr());
    THREAD.with(|thread| {
        // By depth in the stack, and not by a flag, since an error handler may jump out of a call.
        if address < thread.frame.get() || wrapped.library.calls_itself(frame.caller) {
            return false;
        }
        let Some(position) = wrapped.position() else { return false };
        let (table, mut words) = (&wrapped.process.table, Words::default());
        // SAFETY: the symbol's name says which routine it is.
        let noted =
            wrapped.routine.map_or(0, |own| unsafe { read_arguments(frame, own, &mut words) });
        let entry = table.entry(position, wrapped.process.number(thread) % LANES, &words[..noted]);
        let counter = entry.map_or(&table.symbol(position).unlisted, |(entry, _)| &entry.counter);
        // Now, so that a call in which the program is killed counts too.
        frame.weight = weight(counter.count.fetch_add(1, Relaxed), counter.ns.load(Relaxed));
        thread.frame.set(address);
        frame.counter = counter;
        frame.new_entry =
            entry.filter(|(_, is_new)| *is_new).map_or(ptr::null(), |(entry, _)| entry);
        frame.started = if frame.weight > 0 { now() } else { 0 };
        true
    })
}

/// # Safety
/// `before` has given true for this frame.
pub(super) unsafe extern "C" fn after(frame: &Frame) {
    THREAD.with(|thread| thread.frame.set(0));
    if frame.weight == 0 {
        return;
    }
    let (ended, Wrapped { process, library, .. }) = (now(), frame.wrapped);
    // SAFETY: `before` has set both to places in the table, which is never unmapped.
    let (counter, new_entry) = unsafe { (&*frame.counter, frame.new_entry.as_ref()) };
    counter.ns.fetch_add(frame.weight * (ended - frame.started), Relaxed);
    if let Some((entry, thread_count)) = new_entry.zip(library.thread_count) {
        // SAFETY: the library has just made a call, so it is loaded and set up. BLIS gives -1 for its default of one.
        entry.threads.store(unsafe { thread_count() }.max(1) as u32, Relaxed);
    }
    THREAD.with(|thread| process.table.span(thread.number.get().1).last.store(ended, Relaxed));
}

#[cfg(test)]
mod tests {
    use super::weight;

    #[test]
    fn sampled_calls_add_up_to_the_time_of_all_and_long_ones_are_all_timed() {
        let total = |each: u64| {
            (0..100_000).fold((0, 0), |(ns, timed), count| {
                let weight = weight(count, ns);
                (ns + weight * each, timed + u64::from(weight > 0))
            })
        };
        let (ns, timed) = total(100);
        assert!(ns.abs_diff(10_000_000) < 2000 && timed < 7000, "{ns} {timed}");
        assert_eq!(total(1500), (150_000_000, 100_000));
    }
}
