//! The most that a device can compute and copy, for the option `peaks`.

use std::time::{Duration, Instant};

use etalon_core::{Dtype, Facts, Result};

use crate::launch::kernel_file;
use crate::{Argument, Compiler, Kernel, Kernels, Launch, Queue};

const CHAINS: usize = 12;
/// Taken for a cache whose size the queue does not state.
const UNKNOWN_CACHE_BYTES: usize = 64 << 20;
/// Long enough that the cost of waiting for the queue is lost in it.
const LONG_ENOUGH: Duration = Duration::from_millis(10);

impl<C: Compiler> Kernels<C> {
    pub(crate) fn peaks(&self, queue: &mut C::Queue) -> Result<Facts> {
        let stated = queue.facts().into_iter().find(|(name, _)| name == "cache_bytes");
        let cache_bytes = stated.and_then(|(_, bytes)| bytes.parse().ok());
        let profile = self.compiler.profile();
        let threads = profile.groups_to_fill() * profile.threads();
        let bytes =
            (2 * cache_bytes.unwrap_or(UNKNOWN_CACHE_BYTES)).max(threads * profile.vector_bytes);
        let (x, z) = (queue.alloc(bytes)?, queue.alloc(bytes)?);
        // Between 0 and 1 in either dtype, so that the sums stay finite and normal.
        queue.write(&x, 0, &vec![0x3f; bytes])?;

        // Enough that a launch is mostly work, however few threads fill the device.
        let steps = profile.either(1 << 8, 1 << 16);
        let mut jobs = vec![
            ("peak_gbps", Dtype::F32, bytes / profile.vector_bytes, 0),
            ("peak_f32_gflops", Dtype::F32, threads, steps),
        ];
        jobs.extend(queue.has_fp64().then_some(("peak_f64_gflops", Dtype::F64, threads, steps)));
        let measure = |(name, dtype, vectors, steps): (&str, Dtype, usize, usize)| {
            let width = profile.width(dtype);
            let kernel = Kernel::new(&[kernel_file!("peak.c")], profile, [dtype; 2], width)
                .with("CHAINS", CHAINS);
            let program = self.program(queue, &kernel)?;
            let memory = [&x, &z].map(Argument::Memory);
            let arguments =
                memory.into_iter().chain([vectors, steps].map(Argument::index)).collect();
            let launch = Launch { kernel, groups: profile.groups_for(vectors), arguments };
            let ns = self.least_ns(queue, &mut self.compiler.bind(&program, &launch)?)?;
            let each = if steps == 0 { profile.vector_bytes } else { width * CHAINS * steps };
            Ok((name.to_owned(), format!("{:.3}", (2 * vectors * each) as f64 / ns)))
        };
        jobs.into_iter().map(measure).collect()
    }

    /// The time of a launch, in the best of some long batches.
    fn least_ns(&self, queue: &mut C::Queue, launch: &mut C::Bound) -> Result<f64> {
        let (mut batch, mut times) = (1, Vec::new());
        while times.len() < 4 {
            let started = Instant::now();
            (0..batch).try_for_each(|_| self.compiler.launch(queue, launch))?;
            queue.sync()?;
            match started.elapsed() {
                took if took < LONG_ENOUGH => batch *= 2,
                took => times.push(took.as_nanos() as f64 / f64::from(batch)),
            }
        }
        Ok(times.into_iter().fold(f64::INFINITY, f64::min))
    }
}
