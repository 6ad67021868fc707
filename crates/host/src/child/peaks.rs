//! The most that the worker's CPUs can compute, and move to and from memory.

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
                // SAFETY: it is returned only where the feature has been detected.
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

/// Which of these is quickest depends on the processor.
const STREAMS: [Kernel; 3] = [
    |memory| {
        let (low, high) = memory.split_at(memory.len() / 2);
        black_box(low.iter().zip(high).fold(0, |all, (low, high)| all ^ low ^ high));
        size_of_val(memory)
    },
    |memory| {
        memory.copy_within(..memory.len() / 2, memory.len() / 2);
        size_of_val(memory)
    },
    |memory| {
        memory.iter_mut().for_each(|word| *word = !*word);
        2 * size_of_val(memory)
    },
];

pub(super) fn measure(cpus: &[usize]) -> nix::Result<Peaks> {
    let cache_bytes = cpus::cache_bytes(cpus);
    let bytes = BEYOND_CACHES * cache_bytes.unwrap_or(cpus::UNKNOWN_CACHE_BYTES);
    let words = bytes.min(MOST_BYTES) / size_of::<u64>() / cpus.len();
    let [single, double] = arithmetic();
    // In turns, so that one disturbance does not spoil every try of a kernel.
    let round = [single, double, single, double].into_iter().chain(STREAMS);
    let (kernels, barrier) = (Vec::from_iter(round).repeat(2), Barrier::new(cpus.len()));
    let on = |cpu: usize| {
        let pinned = cpus::pin_thread(cpu);
        // Not zeros, which would all be one page.
        let mut memory = vec![1; words];
        let timed = |kernel: &Kernel| {
            barrier.wait();
            (Instant::now(), kernel(black_box(&mut memory)), Instant::now())
        };
        let spans = Vec::from_iter(kernels.iter().map(timed));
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
    let best = |places: &[usize]| {
        let tries = (0..kernels.len()).filter(|at| places.contains(&(at % (kernels.len() / 2))));
        tries.filter_map(rate).fold(0.0, f64::max)
    };
    Ok(Peaks { gflops: [best(&[0, 2]), best(&[1, 3])], gbps: best(&[4, 5, 6]), cache_bytes })
}
