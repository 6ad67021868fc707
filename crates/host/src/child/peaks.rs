//! The most that the worker's CPUs can compute, and move to and from each cache and memory.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use crate::{Peaks, cpus};

/// Independent sums: more than a multiply-add's latency times its ports, and fewer than the registers.
const CHAINS: usize = 12;
/// Some milliseconds of multiply-adds.
const STEPS: usize = 1 << 20;
/// How many times the size of the caches is streamed.
const BEYOND_CACHES: usize = 4;
const MOST_BYTES: usize = 1 << 30;
/// What a thread streams in one try of a cache: about a millisecond, so that waking the threads costs little.
const CACHE_TRAFFIC: usize = 64 << 20;
/// A vector that straddles two cache lines costs two accesses.
const LINE_BYTES: usize = 64;
const ROUNDS: usize = 2;

/// Does some work on a thread's memory, and says how many operations or bytes that was.
type Kernel = fn(&mut [u64]) -> usize;

/// `$lanes` multiply-adds at a time, on values that settle at 2.
macro_rules! chains {
    ($lanes:expr, $splat:expr, $multiply_add:expr) => {{
        let (factor, term) = black_box(($splat(0.5), $splat(1.0)));
        let mut sums = black_box([term; CHAINS]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = $multiply_add(*sum, factor, term);
            }
        }
        black_box(sums);
        2 * $lanes * CHAINS * STEPS
    }};
}

/// For f32 and f64, in the widest registers that there are.
fn arithmetic() -> [Kernel; 2] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        macro_rules! with {
            ($feature:literal, $($chains:tt)*) => {{
                #[target_feature(enable = $feature)]
                fn kernel() -> usize {
                    chains!($($chains)*)
                }
                // SAFETY: this closure is returned only where the CPU was found to have `$feature`.
                |_| unsafe { kernel() }
            }};
        }
        if is_x86_feature_detected!("avx512f") {
            return [
                with!("avx512f", 16, _mm512_set1_ps, _mm512_fmadd_ps),
                with!("avx512f", 8, _mm512_set1_pd, _mm512_fmadd_pd),
            ];
        }
        if is_x86_feature_detected!("fma") {
            return [
                with!("fma", 8, _mm256_set1_ps, _mm256_fmadd_ps),
                with!("fma", 4, _mm256_set1_pd, _mm256_fmadd_pd),
            ];
        }
    }
    macro_rules! portable {
        ($real:ty, $lanes:literal) => {{
            let multiply_add = |sum: [$real; $lanes], a: [$real; $lanes], b: [$real; $lanes]| {
                // An x86 that gets here would fuse in software.
                std::array::from_fn(|i| match cfg!(target_arch = "x86_64") {
                    true => sum[i] * a[i] + b[i],
                    false => sum[i].mul_add(a[i], b[i]),
                })
            };
            chains!($lanes, |value| [value; $lanes], multiply_add)
        }};
    }
    [|_| portable!(f32, 4), |_| portable!(f64, 2)]
}

/// Reading, copying, updating in place, and updating from another array. Which is quickest depends on the
/// processor and the level.
macro_rules! streams {
    ($(#[$features:meta])?) => {{
        $(#[$features])?
        fn read(memory: &mut [u64]) -> usize {
            // Four streams at once keep more reads in flight than one does.
            let [a, b, c, d] = [0, 1, 2, 3].map(|part| &memory[part * memory.len() / 4..][..memory.len() / 4]);
            black_box(a.iter().zip(b).zip(c).zip(d).fold(0, |all, (((a, b), c), d)| all ^ a ^ b ^ c ^ d));
            size_of_val(memory)
        }
        $(#[$features])?
        fn copy(memory: &mut [u64]) -> usize {
            memory.copy_within(..memory.len() / 2, memory.len() / 2);
            size_of_val(memory)
        }
        $(#[$features])?
        fn update(memory: &mut [u64]) -> usize {
            memory.iter_mut().for_each(|word| *word = !*word);
            2 * size_of_val(memory)
        }
        $(#[$features])?
        fn accumulate(memory: &mut [u64]) -> usize {
            let (low, high) = memory.split_at_mut(memory.len() / 2);
            low.iter_mut().zip(&*high).for_each(|(low, high)| *low ^= high);
            3 * size_of_val(low)
        }
        [read, copy, update, accumulate]
    }};
}

/// In the widest registers that there are, since narrower ones cannot keep up with a cache.
fn streams() -> [Kernel; 4] {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! with {
            ($feature:literal) => {{
                const ALL: [unsafe fn(&mut [u64]) -> usize; 4] = streams!(#[target_feature(enable = $feature)]);
                fn kernel<const AT: usize>(memory: &mut [u64]) -> usize {
                    // SAFETY: these kernels are returned only where the CPU was found to have `$feature`.
                    unsafe { ALL[AT](memory) }
                }
                [kernel::<0>, kernel::<1>, kernel::<2>, kernel::<3>]
            }};
        }
        if is_x86_feature_detected!("avx512f") {
            return with!("avx512f");
        }
        if is_x86_feature_detected!("avx2") {
            return with!("avx2");
        }
    }
    streams!()
}

/// A limit that is measured.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Limit {
    Single,
    Double,
    Cache(usize),
    Memory,
    /// The same, by reads alone.
    Reading,
}

/// One timing of a kernel: so many passes over so many words of each thread's memory.
#[derive(Clone, Copy)]
struct Trial {
    limit: Limit,
    kernel: Kernel,
    words: usize,
    passes: usize,
}

/// For levels 1 to 3: what it and the nearer levels hold together, and a working set that overflows the
/// nearer ones but fits this one with room to spare.
fn working_sets(levels: &BTreeMap<usize, usize>) -> [Option<(usize, usize)>; 3] {
    [1, 2, 3].map(|level| {
        let own = *levels.get(&level).filter(|&&bytes| bytes > 0)?;
        let nearer: usize = levels.range(..level).map(|(_, bytes)| bytes).sum();
        let beyond = if nearer == 0 { own / 2 } else { (own / 2).min(2 * nearer) };
        Some((nearer + own, nearer + beyond))
    })
}

pub(super) fn measure(cpus: &[usize]) -> nix::Result<Peaks> {
    let cache_bytes = cpus::cache_bytes(cpus);
    let caches = working_sets(&cpus::cache_levels(cpus).unwrap_or_default());
    // Each quarter of a thread's share starts a cache line.
    let share = |bytes: usize| {
        (bytes.min(MOST_BYTES) / cpus.len()).next_multiple_of(4 * LINE_BYTES) / size_of::<u64>()
    };
    let words = share(BEYOND_CACHES * cache_bytes.unwrap_or(cpus::UNKNOWN_CACHE_BYTES));
    let ([single, double], streams) = (arithmetic(), streams());

    let compute = [(Limit::Single, single), (Limit::Double, double)];
    let mut round =
        compute.map(|(limit, kernel)| Trial { limit, kernel, words: 0, passes: 1 }).repeat(2);
    let limits = [Limit::Reading, Limit::Memory, Limit::Memory, Limit::Memory];
    round.extend(limits.into_iter().zip(streams).map(|(limit, kernel)| Trial {
        limit,
        kernel,
        words,
        passes: 1,
    }));
    for (level, (_, bytes)) in
        caches.iter().enumerate().filter_map(|(at, cache)| Some((at, (*cache)?)))
    {
        let (limit, words) = (Limit::Cache(level), share(bytes));
        let passes = CACHE_TRAFFIC.div_ceil(words * size_of::<u64>());
        round.extend(streams.map(|kernel| Trial { limit, kernel, words, passes }));
    }
    // In turns, so that one disturbance does not spoil every try of a kernel.
    let (trials, barrier) = (round.repeat(ROUNDS), Barrier::new(cpus.len()));
    let on = |cpu: usize| {
        let pinned = cpus::pin_thread(cpu);
        // Not zeros, which would all be one page.
        let mut memory = vec![1; words + LINE_BYTES / size_of::<u64>()];
        let start = memory.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<u64>();
        let timed = |&Trial { kernel, words, passes, .. }: &Trial| {
            let memory = &mut memory[start..start + words];
            barrier.wait();
            let began = Instant::now();
            let work: usize = (0..passes).map(|_| kernel(black_box(&mut *memory))).sum();
            (began, work, Instant::now())
        };
        let spans = Vec::from_iter(trials.iter().map(timed));
        pinned.map(|()| spans)
    };
    let threads = thread::scope(|scope| {
        let all = Vec::from_iter(cpus.iter().map(|&cpu| scope.spawn(move || on(cpu))));
        let spans = all.into_iter().map(|thread| thread.join().expect("no kernel panics"));
        spans.collect::<nix::Result<Vec<_>>>()
    })?;
    // From the first start to the last end, since threads of one core are quicker alone.
    let rate = |at: usize| {
        let spans = threads.iter().map(|spans| spans[at]);
        let (start, work, end) = spans.reduce(|a, b| (a.0.min(b.0), a.1 + b.1, a.2.max(b.2)))?;
        Some(work as f64 / (end - start).as_nanos() as f64)
    };
    let best = |limit: Limit| {
        (0..trials.len())
            .filter(|&at| trials[at].limit == limit)
            .filter_map(rate)
            .fold(0.0, f64::max)
    };
    Ok(Peaks {
        gflops: [Limit::Single, Limit::Double].map(best),
        gbps: best(Limit::Memory).max(best(Limit::Reading)),
        read_gbps: best(Limit::Reading),
        cache_bytes,
        caches: std::array::from_fn(|at| {
            caches[at].map(|(bytes, _)| (bytes, best(Limit::Cache(at))))
        }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_working_set_overflows_the_nearer_levels_and_fits_its_own() {
        let sets = |levels: &[(usize, usize)]| working_sets(&levels.iter().copied().collect());
        assert_eq!(
            sets(&[(1, 32), (2, 512), (3, 32768)]),
            [Some((32, 16)), Some((544, 96)), Some((33312, 1632))]
        );
        assert_eq!(sets(&[(1, 32), (2, 1024), (3, 1400)])[2], Some((2456, 1756)));
        assert_eq!(sets(&[(1, 64), (2, 0)]), [Some((64, 32)), None, None]);
    }
}
