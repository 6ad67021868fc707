//! The memory that all of a program's processes count their calls in.
//!
//! It takes no lock, since any of them may be killed at any moment. A race can list one call twice, and the reader
//! adds those up. It is a sparse file, of which only the pages in use take memory.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use memmap2::MmapRaw;

use crate::recording::Tally;
use crate::routine::Words;

/// The variable that tells the auditor of the table's file.
pub(crate) const VARIABLE: &str = "ETALON_RECORD_TABLE";
/// Threads count in entries of their own, so that they do not fight over cache lines. Past so many they share.
pub(crate) const LANES: u32 = 16;
const ENTRIES: usize = 1 << 21;
const SYMBOLS: usize = 1 << 13;
const THREADS: usize = 1 << 16;

#[repr(C)]
pub(crate) struct Table {
    entries_used: AtomicU64,
    threads_used: AtomicU32,
    /// A hash table, with linear probing, of the entries' positions from 1.
    index: [AtomicU32; 2 * ENTRIES],
    entries: [Entry; ENTRIES],
    /// Another, of those that were called.
    symbols: [Symbol; SYMBOLS],
    threads: [Span; THREADS],
}

#[repr(C)]
pub(crate) struct Counter {
    pub(crate) count: AtomicU64,
    pub(crate) ns: AtomicU64,
}

/// One distinct call in one lane.
#[repr(C, align(128))]
pub(crate) struct Entry {
    pub(crate) counter: Counter,
    /// The library's own threads, or 0 if it cannot be asked.
    pub(crate) threads: AtomicU32,
    /// The symbol's position times `LANES`, and the lane.
    owner: AtomicU32,
    words: [AtomicI64; 11],
}

#[repr(C)]
pub(crate) struct Symbol {
    hash: AtomicU64,
    /// Its calls for which no entry was left.
    pub(crate) unlisted: Counter,
    /// Its name, a space, and its library's path.
    text: [AtomicU8; 1000],
}

/// When a thread began its first call and ended its last.
#[repr(C, align(64))]
pub(crate) struct Span {
    pub(crate) first: AtomicU64,
    pub(crate) last: AtomicU64,
}

/// A table in a file.
pub(crate) struct Mapped(MmapRaw);

impl Mapped {
    pub(crate) const BYTES: u64 = size_of::<Table>() as u64;

    pub(crate) fn new(file: &File) -> io::Result<Mapped> {
        let map = MmapRaw::map_raw(file)?;
        let is_whole = map.len() as u64 == Mapped::BYTES;
        is_whole.then_some(Mapped(map)).ok_or_else(|| io::Error::other("it is no table of calls"))
    }
}

impl Deref for Mapped {
    type Target = Table;

    fn deref(&self) -> &Table {
        // SAFETY: the mapping has a table's size and a page's alignment, and a table is made of atomic integers alone.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

/// Where a hash table of this length, which is a power of two, may hold a hash.
fn probes(hash: u64, len: usize) -> impl Iterator<Item = usize> {
    let first = (hash >> (u64::BITS - len.ilog2())) as usize;
    (first..first + len).map(move |at| at % len)
}

/// Fibonacci hashing, which leaves its best bits at the top.
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Table {
    /// The position of a symbol, which is added if it is new. None if there is no room.
    pub(crate) fn add_symbol(&self, name: &str, library: &[u8]) -> Option<u32> {
        let text = || name.bytes().chain([b' ']).chain(library.iter().copied());
        let hash = text().fold(0, |hash, byte| mix(hash, byte.into())) | 1;
        let claim = |&at: &usize| {
            let found = self.symbols[at].hash.compare_exchange(0, hash, Relaxed, Relaxed);
            found.is_ok() || found == Err(hash)
        };
        let at = probes(hash, SYMBOLS).find(claim)?;
        self.symbols[at].text.iter().zip(text()).for_each(|(to, byte)| to.store(byte, Relaxed));
        Some(at as u32)
    }

    pub(crate) fn symbol(&self, position: u32) -> &Symbol {
        &self.symbols[position as usize % SYMBOLS]
    }

    /// The entry of a call, and whether it is new. None if there is no room.
    #[inline]
    pub(crate) fn entry(&self, symbol: u32, lane: u32, words: &[i64]) -> Option<(&Entry, bool)> {
        let owner = symbol * LANES + lane;
        let hash = words.iter().fold(mix(0, owner.into()), |hash, &word| mix(hash, word as u64));
        for slot in probes(hash, self.index.len()).map(|at| &self.index[at]) {
            let Some(position) = slot.load(Acquire).checked_sub(1) else {
                return self.append(slot, owner, words).map(|entry| (entry, true));
            };
            let entry = self.entries.get(position as usize)?;
            let mut pairs = entry.words.iter().zip(words);
            if entry.owner.load(Relaxed) == owner
                && pairs.all(|(own, word)| own.load(Relaxed) == *word)
            {
                return Some((entry, false));
            }
        }
        None
    }

    #[cold]
    fn append(&self, slot: &AtomicU32, owner: u32, words: &[i64]) -> Option<&Entry> {
        let position = self.entries_used.fetch_add(1, Relaxed);
        let entry = self.entries.get(position as usize)?;
        entry.owner.store(owner, Relaxed);
        entry.words.iter().zip(words).for_each(|(to, &word)| to.store(word, Relaxed));
        // If another has taken the slot, this entry still counts its one call.
        let _ = slot.compare_exchange(0, position as u32 + 1, AcqRel, Relaxed);
        Some(entry)
    }

    /// A number for a thread, from 1.
    pub(crate) fn add_thread(&self) -> u32 {
        self.threads_used.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn span(&self, thread: u32) -> &Span {
        &self.threads[thread as usize % THREADS]
    }

    /// Those of all threads.
    pub(crate) fn spans(&self) -> impl Iterator<Item = [u64; 2]> {
        let used = self.threads.iter().take(self.threads_used.load(Relaxed) as usize + 1);
        used.map(|span| [span.first.load(Relaxed), span.last.load(Relaxed)])
            .filter(|[first, last]| (1..*last).contains(first))
    }

    /// Each with its symbol's position and its words.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u32, Words, &Entry)> {
        let used = self.entries.iter().take(self.entries_used.load(Relaxed) as usize);
        used.map(|entry| {
            let words = entry.words.each_ref().map(|word| word.load(Relaxed));
            (entry.owner.load(Relaxed) / LANES, words, entry)
        })
    }

    /// Those that have calls with no entry.
    pub(crate) fn overflowed(&self) -> impl Iterator<Item = &Symbol> {
        let is_full = self.entries_used.load(Relaxed) > ENTRIES as u64;
        self.symbols.iter().filter(move |symbol| is_full && symbol.unlisted.tally().count > 0)
    }
}

impl Counter {
    pub(crate) fn tally(&self) -> Tally {
        Tally { count: self.count.load(Relaxed), ns: self.ns.load(Relaxed) as f64 }
    }
}

impl Symbol {
    /// Its name and its library's path.
    pub(crate) fn names(&self) -> (String, String) {
        let bytes = self.text.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        let text = String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned();
        let (name, library) = text.split_once(' ').unwrap_or_default();
        (name.to_owned(), library.to_owned())
    }
}
