//! The processor's performance counters, over all threads of a worker.

use std::{fs, io};

use perf_event::events::{Event, Hardware};
use perf_event::{Builder, Counter};

/// In the order of [`Counters::read`].
const EVENTS: [Hardware; 4] =
    [Hardware::CPU_CYCLES, Hardware::INSTRUCTIONS, Hardware::CACHE_MISSES, Hardware::BRANCH_MISSES];

/// Counts in user space, from when it is opened, on the threads that a process has then.
#[derive(Debug)]
pub struct Counters([io::Result<Vec<Counter>>; 4]);

impl Counters {
    pub(crate) fn of(process: u32) -> Counters {
        Counters(EVENTS.map(|event| open(event, process)))
    }

    /// Why this machine has none, and what to do about it.
    pub fn absence() -> Option<String> {
        let Counters([cycles, ..]) = Counters::of(std::process::id());
        let error = cycles.err()?;
        let why = match error.raw_os_error().unwrap_or_default() {
            libc::EACCES | libc::EPERM => {
                "set kernel.perf_event_paranoid to 2 or less, or give a container CAP_PERFMON"
            }
            libc::ENOSYS => "the kernel or the sandbox lacks that call",
            _ => "the kernel sees no performance monitoring unit, as in most virtual machines",
        };
        Some(format!(
            "there are no hardware counters, since perf_event_open gives \"{error}\"; {why}"
        ))
    }

    /// Cycles, instructions, last-level cache misses and branch misses, each if the processor counts it.
    pub fn read(self) -> [Option<f64>; 4] {
        self.0.map(|threads| total(&mut threads.ok()?).ok())
    }
}

fn open(event: impl Event + Copy, process: u32) -> io::Result<Vec<Counter>> {
    let open = |thread: io::Result<fs::DirEntry>| {
        let id = thread?.file_name().to_string_lossy().parse().map_err(io::Error::other)?;
        Builder::new(event).observe_pid(id).enabled(true).build()
    };
    fs::read_dir(format!("/proc/{process}/task"))?.map(open).collect()
}

/// Where events outnumber the counters, the kernel has them take turns, so each is scaled to the whole time.
fn total(threads: &mut [Counter]) -> io::Result<f64> {
    let scaled = |counter: &mut Counter| {
        let own = counter.read_count_and_time()?;
        Ok(own.count as f64 * own.time_enabled as f64 / own.time_running.max(1) as f64)
    };
    threads.iter_mut().map(scaled).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use memmap2::MmapMut;
    use perf_event::events::Software;

    use super::*;

    /// On an event that the kernel counts itself, since few test machines have counters.
    #[test]
    fn another_threads_events_are_counted() {
        let opened = Barrier::new(2);
        thread::scope(|scope| {
            let toucher = scope.spawn(|| {
                opened.wait();
                (0..300).for_each(|_| MmapMut::map_anon(1).unwrap()[0] = 1);
            });
            let counters = open(Software::PAGE_FAULTS, std::process::id());
            opened.wait();
            toucher.join().unwrap();
            match counters {
                Ok(mut counters) => assert!(total(&mut counters).unwrap() >= 300.0),
                Err(_) => assert!(Counters::absence().is_some()),
            }
        });
    }
}
