//! How near a result is to the limits of its device.

use std::fmt;

use etalon_results::{Record, Roof};

/// A peak is itself a measurement, on a machine whose clock and neighbours vary. Memory has the wider
/// margin, since no few ways of streaming it are the best on every device.
const COMPUTE_MARGIN: f64 = 1.25;
const MEMORY_MARGIN: f64 = 1.5;
/// Caches keep a useful part of operands up to this many times their size.
const PARTLY_CACHED: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    /// Of the peak FLOP/s in its dtype.
    compute: f64,
    /// Of the bandwidth of memory.
    memory: f64,
    pub(crate) in_cache: bool,
    pub(crate) is_suspect: bool,
}

impl Share {
    pub(super) fn of(record: &Record, roof: Roof) -> Option<Share> {
        let peak = if record.is_double() { roof.f64_gflops? } else { roof.f32_gflops };
        let (compute, memory) = (record.gflops? / peak, record.gbps.unwrap_or(0.0) / roof.gbps);
        // The rate counts an operand each time that it moves, and the size counts padding.
        let moved = record.gbps.zip(record.time_ns).map(|(gbps, time)| gbps * time.median);
        let touched = moved.zip(record.operand_bytes).map(|(moved, size)| moved.min(size));
        let caches = touched.zip(roof.cache_bytes).map(|(touched, cache)| touched / cache as f64);
        let is_from_memory = record.cold || caches.is_some_and(|caches| caches > PARTLY_CACHED);
        let share = Share {
            compute,
            memory,
            in_cache: !record.cold && caches.is_some_and(|caches| caches <= 1.0),
            // Reduced precision runs on other units, with a higher peak.
            is_suspect: compute > COMPUTE_MARGIN && record.math.is_none()
                || memory > MEMORY_MARGIN && is_from_memory,
        };
        (share.value() > 0.0).then_some(share)
    }

    /// Of the limit that is nearer.
    pub(crate) fn value(self) -> f64 {
        self.compute.max(self.memory)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = 100.0 * self.value();
        let limit = if self.compute >= self.memory { "peak" } else { "bandwidth" };
        write!(f, "{percent:.*}% of {limit}", usize::from(percent < 9.95))?;
        f.write_str(if self.in_cache { ", in cache" } else { "" })?;
        f.write_str(if self.is_suspect { ", SUSPECT" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use etalon_results::Summary;

    use super::*;

    /// On a device of 100 and 50 GFLOP/s, 10 GB/s and 1 MB of cache.
    fn share(gflops: f64, gbps: f64, megabytes: f64, change: impl Fn(&mut Record)) -> String {
        let mut record = Record {
            gflops: Some(gflops),
            gbps: Some(gbps),
            operand_bytes: Some(megabytes * 1e6),
            time_ns: Some(Summary { median: megabytes * 1e6 / gbps, ..Summary::default() }),
            ..Record::default()
        };
        change(&mut record);
        let roof = Roof {
            is_host: true,
            f32_gflops: 100.0,
            f64_gflops: Some(50.0),
            gbps: 10.0,
            cache_bytes: Some(1_000_000),
        };
        Share::of(&record, roof).unwrap().to_string()
    }

    #[test]
    fn caches_excuse_beating_memory_but_not_beating_the_peak() {
        assert_eq!(share(80.0, 1.0, 9.0, |_| {}), "80% of peak");
        assert_eq!(share(1.0, 40.0, 0.5, |_| {}), "400% of bandwidth, in cache");
        assert_eq!(share(1.0, 40.0, 1.5, |_| {}), "400% of bandwidth");
        assert_eq!(share(1.0, 40.0, 9.0, |_| {}), "400% of bandwidth, SUSPECT");
        assert_eq!(
            share(1.0, 40.0, 0.5, |record| record.cold = true),
            "400% of bandwidth, SUSPECT"
        );
        assert_eq!(share(200.0, 1.0, 0.5, |_| {}), "200% of peak, in cache, SUSPECT");
    }

    #[test]
    fn the_peak_is_that_of_the_dtype_and_the_precision() {
        let double = |record: &mut Record| record.params = [("dtype".into(), "c64".into())].into();
        assert_eq!(share(80.0, 1.0, 9.0, double), "160% of peak, SUSPECT");
        assert_eq!(
            share(400.0, 1.0, 9.0, |record| record.math = Some("tf32".into())),
            "400% of peak"
        );
    }
}
