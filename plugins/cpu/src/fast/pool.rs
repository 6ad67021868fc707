//! Threads that last as long as the backend, each with scratch memory of its own.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use etalon_core::{Error, HostBuffer, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// Each thread's scratch memory. Pages that no kernel uses cost nothing.
pub const SCRATCH_BYTES: usize = 4 << 20;
/// Waking a sleeping thread takes as long as a small product, so helpers first spin for this long.
const SPIN: Duration = Duration::from_micros(200);
/// Handing work to another thread pays once its share takes about this many nanoseconds.
const WORTH_A_THREAD: f64 = 3000.0;

/// Roughly how long a thread takes to pass over a byte in its own cache.
pub const NANOSECONDS_A_BYTE: f64 = 0.02;

/// What each thread does with its part. A `dyn Fn` would compile three entries for every closure.
trait Work: Sync {
    fn run(&self, part: usize, scratch: &mut HostBuffer);
}

impl<F: Fn(usize, &mut HostBuffer) + Sync> Work for F {
    fn run(&self, part: usize, scratch: &mut HostBuffer) {
        self(part, scratch)
    }
}

type Task<'a> = &'a dyn Work;

/// What the caller and one helper share, on a cache line of its own.
#[repr(align(128))]
#[derive(Default)]
struct Slot {
    /// Points to a `Task` while the helper has one.
    task: AtomicPtr<()>,
    panicked: AtomicBool,
    closing: AtomicBool,
}

/// The next task of one part's share.
#[repr(align(128))]
#[derive(Default)]
struct Cursor(AtomicUsize);

pub struct Pool {
    scratch: HostBuffer,
    workspace: Arc<HostBuffer>,
    cursors: Arc<[Cursor]>,
    helpers: Vec<(Arc<Slot>, JoinHandle<()>)>,
    /// The CPUs that the calling thread had before it was pinned.
    allowed: CpuSet,
}

impl Pool {
    /// The calling thread counts as one of `threads`.
    pub fn new(threads: usize) -> Result<Pool> {
        let allowed = sched_getaffinity(Pid::from_raw(0)).map_err(Error::failed)?;
        let cpus: Vec<usize> =
            (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect();
        // Given a CPU each, threads stay on it: two that wake on one CPU would spin against each other.
        // CPU 0 takes most interrupts, so it goes to the last helper, as the host gives it out last.
        let skipped = usize::from(cpus.first() == Some(&0));
        let own_cpu =
            |part: usize| (cpus.len() == threads).then(|| cpus[(part + skipped) % threads]);
        let cursors = (0..threads).map(|_| Cursor::default()).collect();
        let mut pool = Pool {
            scratch: HostBuffer::new(SCRATCH_BYTES)?,
            workspace: Arc::new(HostBuffer::new(0)?),
            cursors,
            helpers: Vec::new(),
            allowed,
        };
        for part in 1..threads {
            let (slot, scratch, cpu) =
                (Arc::<Slot>::default(), HostBuffer::new(SCRATCH_BYTES)?, own_cpu(part));
            let theirs = Arc::clone(&slot);
            let helper = thread::Builder::new().spawn(move || help(&theirs, part, scratch, cpu));
            pool.helpers.push((slot, helper.map_err(Error::failed)?));
        }
        pin(own_cpu(0));
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.helpers.len() + 1
    }

    /// Makes the workspace at least this large.
    pub fn reserve_workspace(&mut self, bytes: usize) -> Result<()> {
        if self.workspace.elements::<u8>().len() < bytes {
            self.workspace = Arc::new(HostBuffer::new(bytes)?);
        }
        Ok(())
    }

    /// Memory that all threads share during one call. All steps use the same, so it is in cache, and a model needs it once.
    pub fn workspace(&self) -> Arc<HostBuffer> {
        Arc::clone(&self.workspace)
    }

    /// How many threads to share work among that would take one about this long.
    pub fn parts(&self, nanoseconds: f64) -> usize {
        ((nanoseconds / WORTH_A_THREAD) as usize).clamp(1, self.threads())
    }

    /// Calls `task(part, scratch)` for each part at once. A part always runs on the same thread,
    /// whose cache then holds its data from the call before.
    #[inline]
    pub fn run(&mut self, parts: usize, task: impl Fn(usize, &mut HostBuffer) + Sync) {
        if parts == 1 { task(0, &mut self.scratch) } else { self.share(parts, &task) }
    }

    /// Calls `task(index, scratch)` for each of so many tasks. Each part starts on an even share of
    /// them, and then takes what the others have not begun, since cores differ in speed.
    pub fn deal(
        &mut self,
        parts: usize,
        tasks: usize,
        task: impl Fn(usize, &mut HostBuffer) + Sync,
    ) {
        let parts = parts.min(tasks);
        if parts <= 1 {
            return (0..tasks).for_each(|index| task(index, &mut self.scratch));
        }
        let (cursors, start) = (Arc::clone(&self.cursors), |part: usize| part * tasks / parts);
        (0..parts).for_each(|part| cursors[part].0.store(start(part), Ordering::Relaxed));
        self.share(parts, &|part: usize, scratch: &mut HostBuffer| {
            for owner in (part..parts).chain(0..part) {
                let after = |index| (index < start(owner + 1)).then_some(index + 1);
                while let Ok(index) =
                    cursors[owner].0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, after)
                {
                    task(index, scratch);
                }
            }
        });
    }

    /// Sets each result to `task(part, scratch)`, as for [`run`](Pool::run).
    #[inline]
    pub fn collect<R: Send>(
        &mut self,
        results: &mut [R],
        task: impl Fn(usize, &mut HostBuffer) -> R + Sync,
    ) {
        if let [only] = results {
            return *only = task(0, &mut self.scratch);
        }
        let (parts, slots) = (results.len(), AtomicPtr::new(results.as_mut_ptr()));
        // SAFETY: each part has its own slot.
        self.share(parts, &|part: usize, scratch: &mut HostBuffer| unsafe {
            *slots.load(Ordering::Relaxed).add(part) = task(part, scratch)
        });
    }

    /// Calls `task(start, piece)` for at most `parts` pieces of `all`, each a multiple of `unit` long.
    pub fn split<T: Send>(
        &mut self,
        parts: usize,
        all: &mut [T],
        unit: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        if parts == 1 || all.is_empty() {
            return task(0, all);
        }
        let len = all.len().div_ceil(parts).next_multiple_of(unit);
        #[repr(align(128))]
        struct Piece<'a, T>(Mutex<&'a mut [T]>);
        let pieces: Vec<_> = all.chunks_mut(len).map(|piece| Piece(Mutex::new(piece))).collect();
        self.run(pieces.len(), |part, _| {
            task(part * len, &mut pieces[part].0.lock().expect("one user"))
        });
    }

    fn share(&mut self, parts: usize, task: Task) {
        let helpers = &self.helpers[..parts - 1];
        for (slot, helper) in helpers {
            slot.task.store(ptr::from_ref(&task).cast_mut().cast(), Ordering::Release);
            helper.thread().unpark();
        }
        // The helpers borrow from this frame, so it must outlast them even if this part panics.
        let own = catch_unwind(AssertUnwindSafe(|| task.run(0, &mut self.scratch)));
        for (slot, _) in helpers {
            wait_until(|| slot.task.load(Ordering::Acquire).is_null(), thread::yield_now);
        }
        own.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(
            !helpers.iter().any(|(slot, _)| slot.panicked.load(Ordering::Relaxed)),
            "a helper thread panicked"
        );
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (slot, helper) in self.helpers.drain(..) {
            slot.closing.store(true, Ordering::Release);
            helper.thread().unpark();
            // Its panics have been reported already.
            let _ = helper.join();
        }
        let _ = sched_setaffinity(Pid::from_raw(0), &self.allowed);
    }
}

/// One of `parts` even shares of `0..len`, each a multiple of `unit` long. The last may be empty.
#[inline(always)]
pub fn share(len: usize, parts: usize, unit: usize, part: usize) -> Range<usize> {
    let each = if parts == 1 { len } else { len.div_ceil(parts).next_multiple_of(unit) };
    len.min(part * each)..len.min((part + 1) * each)
}

fn help(slot: &Slot, part: usize, mut scratch: HostBuffer, cpu: Option<usize>) {
    pin(cpu);
    loop {
        let has_task = || !slot.task.load(Ordering::Acquire).is_null();
        wait_until(|| has_task() || slot.closing.load(Ordering::Acquire), thread::park);
        // SAFETY: the pointer is null, or to a task that `share` keeps until it is null again.
        let Some(task) = (unsafe { slot.task.load(Ordering::Acquire).cast::<Task>().as_ref() })
        else {
            return;
        };
        if catch_unwind(AssertUnwindSafe(|| task.run(part, &mut scratch))).is_err() {
            slot.panicked.store(true, Ordering::Relaxed);
        }
        slot.task.store(ptr::null_mut(), Ordering::Release);
    }
}

/// Spins for a while, and after that calls `rest` between looks.
fn wait_until(ready: impl Fn() -> bool, rest: fn()) {
    let mut started = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > SPIN {
            rest();
        }
    }
}

fn pin(cpu: Option<usize>) {
    let mut only = CpuSet::new();
    if cpu.is_some_and(|cpu| only.set(cpu).is_ok()) {
        // An unpinned thread is at worst slower.
        let _ = sched_setaffinity(Pid::from_raw(0), &only);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_is_in_one_piece_also_after_the_helpers_have_slept() {
        let mut pool = Pool::new(3).unwrap();
        for len in [0, 1, 17, 100] {
            let mut all = vec![0; len];
            pool.split(3, &mut all, 16, |start, piece| {
                piece.iter_mut().zip(start..).for_each(|(x, i)| *x += i + 1)
            });
            assert_eq!(all, (1..=len).collect::<Vec<_>>());
            thread::sleep(SPIN * 5);
        }
    }

    #[test]
    fn every_task_is_done_once_and_a_part_that_is_held_up_loses_its_share() {
        let done: Vec<_> = (0..9).map(|_| AtomicUsize::new(0)).collect();
        let count = || done.iter().map(|times| times.load(Ordering::Acquire)).sum::<usize>();
        Pool::new(3).unwrap().deal(3, done.len(), |index, _| {
            wait_until(|| index != 3 || count() == 8, thread::yield_now);
            done[index].fetch_add(1, Ordering::Release);
        });
        assert!(done.iter().all(|times| times.load(Ordering::Acquire) == 1));
    }

    #[test]
    #[should_panic = "a helper thread panicked"]
    fn a_panic_in_a_helper_reaches_the_caller() {
        Pool::new(2).unwrap().run(2, |part, _| assert_eq!(part, 0));
    }
}
