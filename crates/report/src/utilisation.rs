//! How near a result is to the limits of its device.

use std::fmt;

use etalon_results::{Record, Roof};

/// A peak is itself a measurement, on a machine whose clock and neighbours vary. Memory has the wider
/// margin, since no few ways of streaming it are the best on every device.
const COMPUTE_MARGIN: f64 = 1.25;
const MEMORY_MARGIN: f64 = 1.5;
/// Nothing is quicker than the nearest cache, but an op's bytes may count more than a kernel has to move.
const CACHE_MARGIN: f64 = 3.0;
/// Caches keep a useful part of operands up to this many times their size.
const PARTLY_CACHED: f64 = 2.0;

const SUSPECT: &str = ", SUSPECT";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Utilisation {
    /// Of the roof that is nearer, unless no roof that was measured bounds the result.
    share: Option<(f64, Limit)>,
    pub(crate) in_cache: bool,
    pub(crate) is_suspect: bool,
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    /// The peak FLOP/s in the result's dtype.
    Compute,
    /// The bandwidth of the cache of this name.
    Cache(&'static str),
    Memory,
}

/// The share of the bandwidth of the nearest level that holds so many bytes. Operands that are a little too
/// large for a cache are still partly in it, so a rate beyond that level's is held against the cache's.
fn bandwidth(gbps: f64, bytes: f64, roof: Roof) -> Option<(f64, Limit)> {
    let caches =
        roof.caches().map(|(name, cache)| (cache.bytes as f64, cache.gbps, Limit::Cache(name)));
    // Memory's roof says nothing of operands in a cache that was not measured.
    let is_cached = roof.cache_bytes.is_some_and(|cache| bytes <= cache as f64);
    let memory = (!is_cached).then_some((f64::INFINITY, roof.gbps, Limit::Memory));
    let mut nearer = None;
    for (capacity, most, limit) in caches.chain(memory) {
        let share = (gbps / most, limit);
        if bytes <= capacity {
            return nearer.filter(|_| share.0 > 1.0).or(Some(share));
        }
        nearer = (bytes <= PARTLY_CACHED * capacity).then_some(share);
    }
    None
}

impl Utilisation {
    pub(crate) fn of(record: &Record, roof: Roof) -> Option<Utilisation> {
        let peak = if record.is_double() { roof.f64_gflops? } else { roof.f32_gflops };
        let (compute, gbps) = (record.gflops? / peak, record.gbps.unwrap_or(0.0));
        // The rate counts an operand each time that it moves, and the size counts padding.
        let moved = record.gbps.zip(record.time_ns).map(|(gbps, time)| gbps * time.median);
        let touched = moved.zip(record.operand_bytes).map(|(moved, size)| moved.min(size));
        let caches = touched.zip(roof.cache_bytes).map(|(touched, cache)| touched / cache as f64);
        let is_from_memory = record.cold || caches.is_some_and(|caches| caches > PARTLY_CACHED);
        let in_cache = !record.cold && caches.is_some_and(|caches| caches <= 1.0);
        let memory = match touched.filter(|_| !record.cold) {
            Some(touched) => bandwidth(gbps, touched, roof),
            None => Some((gbps / roof.gbps, Limit::Memory)),
        };
        // Reduced precision runs on other units, with a higher peak, and a transform does fewer operations than are counted.
        let beats_compute = compute > COMPUTE_MARGIN
            && record.math.is_none()
            && record.transform_tile.is_none()
            && !record.is_low_precision();
        let beats_every_cache = roof.l1.is_some_and(|l1| gbps / l1.gbps > CACHE_MARGIN);
        let beats_memory = gbps / roof.gbps > MEMORY_MARGIN && is_from_memory || beats_every_cache;
        // A roof that is beaten by far, with no fault of the result's, is not the one that bounds it.
        let shares = [
            Some((compute, Limit::Compute)).filter(|_| compute <= COMPUTE_MARGIN || beats_compute),
            memory.filter(|(share, _)| *share <= MEMORY_MARGIN || beats_memory),
        ];
        let share = shares
            .into_iter()
            .flatten()
            .filter(|(share, _)| *share > 0.0)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let is_suspect = beats_compute || beats_memory;
        (share.is_some() || in_cache && gbps > 0.0).then_some(Utilisation {
            share,
            in_cache,
            is_suspect,
        })
    }

    /// As it is displayed, but for the word that marks it as suspect.
    pub(crate) fn of_its_limit(self) -> String {
        self.to_string().trim_end_matches(SUSPECT).to_owned()
    }

    /// The share of the roof that is nearer.
    pub(crate) fn value(self) -> Option<f64> {
        self.share.map(|(share, _)| share)
    }
}

impl fmt::Display for Utilisation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((share, limit)) = self.share else { return f.write_str("in cache") };
        // A roof is itself a measurement, so a result may be a little above it.
        if share > 1.0 && !self.is_suspect {
            f.write_str("at ")?;
        } else {
            write!(f, "{:.*}% of ", usize::from(share < 0.0995), 100.0 * share)?;
        }
        match limit {
            Limit::Compute => write!(f, "peak{}", if self.in_cache { ", in cache" } else { "" }),
            Limit::Cache(name) => write!(f, "{name} bandwidth"),
            Limit::Memory => f.write_str("memory bandwidth"),
        }?;
        f.write_str(if self.is_suspect { SUSPECT } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use etalon_results::{CacheRoof, Summary};

    use super::*;

    /// 100 and 50 GFLOP/s, 10 GB/s and 1 MB of cache, whose bandwidth was not measured.
    const UNMEASURED: Roof = Roof {
        is_host: true,
        f32_gflops: 100.0,
        f64_gflops: Some(50.0),
        gbps: 10.0,
        read_gbps: None,
        cache_bytes: Some(1_000_000),
        l1: None,
        l2: None,
        l3: None,
    };
    const MEASURED: Roof = Roof {
        l1: Some(CacheRoof { bytes: 100_000, gbps: 200.0 }),
        l2: Some(CacheRoof { bytes: 1_000_000, gbps: 50.0 }),
        ..UNMEASURED
    };

    fn record(gflops: f64, gbps: f64, megabytes: f64) -> Record {
        Record {
            gflops: Some(gflops),
            gbps: Some(gbps),
            operand_bytes: Some(megabytes * 1e6),
            time_ns: Some(Summary { median: megabytes * 1e6 / gbps, ..Summary::default() }),
            ..Record::default()
        }
    }

    fn shown(record: Record, roof: Roof) -> String {
        Utilisation::of(&record, roof).map(|share| share.to_string()).unwrap_or_default()
    }

    #[test]
    fn operands_are_held_against_the_level_that_holds_them() {
        let at = |gbps, megabytes| shown(record(1.0, gbps, megabytes), MEASURED);
        assert_eq!(at(40.0, 0.05), "20% of L1 bandwidth");
        assert_eq!(at(40.0, 0.5), "80% of L2 bandwidth");
        assert_eq!(at(55.0, 0.5), "at L2 bandwidth");
        assert_eq!(at(8.0, 1.5), "80% of memory bandwidth");
        // Partly in the nearer cache.
        assert_eq!(at(80.0, 0.15), "40% of L1 bandwidth");
        assert_eq!(at(40.0, 1.5), "80% of L2 bandwidth");
    }

    #[test]
    fn only_a_suspect_share_is_above_100_percent() {
        for roof in [MEASURED, UNMEASURED, Roof { cache_bytes: None, ..UNMEASURED }] {
            for step in 0..1000 {
                let [gflops, gbps, megabytes] = [1, 10, 100].map(|by| 2f64.powi(step / by % 10));
                let text = shown(record(gflops - 1.0, gbps, megabytes / 50.0), roof);
                let percent =
                    text.split_once('%').map(|(number, _)| number.parse::<f64>().unwrap());
                assert!(percent <= Some(100.0) || text.ends_with("SUSPECT"), "{text}");
            }
        }
        assert_eq!(shown(record(1.0, 40.0, 0.5), UNMEASURED), "1.0% of peak, in cache");
        assert_eq!(shown(record(0.0, 40.0, 0.5), UNMEASURED), "in cache");
    }

    #[test]
    fn caches_excuse_beating_memory_but_not_beating_the_peak() {
        for roof in [MEASURED, UNMEASURED] {
            let suspect = "400% of memory bandwidth, SUSPECT";
            assert_eq!(shown(record(80.0, 1.0, 9.0), roof), "80% of peak");
            assert_eq!(shown(record(1.0, 40.0, 9.0), roof), suspect);
            assert_eq!(shown(Record { cold: true, ..record(1.0, 40.0, 0.5) }, roof), suspect);
            assert_eq!(shown(record(200.0, 1.0, 0.5), roof), "200% of peak, in cache, SUSPECT");
        }
    }

    #[test]
    fn the_peak_is_that_of_the_dtype_and_the_precision() {
        let double =
            Record { params: [("dtype".into(), "c64".into())].into(), ..record(80.0, 1.0, 9.0) };
        assert_eq!(shown(double, MEASURED), "160% of peak, SUSPECT");
        let reduced = Record { math: Some("tf32".into()), ..record(400.0, 1.0, 9.0) };
        assert_eq!(shown(reduced, MEASURED), "10% of memory bandwidth");
        for (key, value) in [("dtype", "i8"), ("dtype", "bf16"), ("format", "q4_0")] {
            let low =
                Record { params: [(key.into(), value.into())].into(), ..record(400.0, 1.0, 9.0) };
            assert_eq!(shown(low, MEASURED), "10% of memory bandwidth");
        }
    }
}
