//! Runs some work on `cpu` and its peers, and pairs the results.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use etalon_results::stats::Estimate;
use etalon_results::{Record, Status, read_records, read_run};

use crate::bench::{Bench, document};

#[derive(Clone)]
pub enum Subject {
    Cases(Vec<String>),
    Model(PathBuf, &'static [&'static str]),
}

/// What one command measures.
#[derive(Clone)]
pub struct Batch {
    pub subject: Subject,
    /// `cpu` is the first.
    pub backends: &'static [&'static str],
    /// The flag that limits the trials.
    pub pace: [&'static str; 2],
    /// Whether `cpu`, OpenBLAS and oneDNN are held to AVX2.
    pub is_held: bool,
}

impl Batch {
    /// With no peer.
    pub fn alone(self) -> Batch {
        Batch { backends: &self.backends[..1], ..self }
    }
}

/// One case on some threads.
pub struct Timed {
    pub threads: usize,
    pub cpu: Record,
    peers: Vec<Record>,
    batch: Batch,
}

impl Timed {
    pub fn name(&self) -> &str {
        self.cpu.name.as_deref().filter(|_| self.cpu.op == "model").unwrap_or(&self.cpu.case)
    }

    /// The fastest peer's time over `cpu`'s, from paired blocks.
    pub fn over_best_peer(&self) -> f64 {
        let ratios =
            self.peers.iter().filter_map(|peer| Estimate::speedup(&peer.blocks, &self.cpu.blocks));
        ratios.map(|ratio| ratio.value).fold(f64::INFINITY, f64::min)
    }

    /// `cpu`'s peak memory on a model, over the least of its peers'.
    pub fn memory_over_peers(&self) -> Option<f64> {
        let peak = |result: &Record| result.model.as_ref()?.peak_memory_bytes;
        Some(peak(&self.cpu)? as f64 / self.peers.iter().filter_map(peak).min()? as f64)
    }

    /// The ratio to each peer, if there are several.
    pub fn each_peer(&self) -> String {
        let text = |peer: &Record| {
            let ratio = Estimate::speedup(&peer.blocks, &self.cpu.blocks)?.value;
            Some(format!("; {ratio:.2}x over {}", peer.backend))
        };
        self.peers.iter().filter(|_| self.peers.len() > 1).filter_map(text).collect()
    }

    /// Whether it is a product with no size under 1000.
    pub fn is_large(&self) -> bool {
        ["m", "n", "k"].iter().all(|&size| {
            self.cpu.params.get(size).and_then(|text| text.parse::<usize>().ok()) >= Some(1000)
        })
    }

    pub fn best_gflops(&self) -> f64 {
        let rate = self.cpu.gflops.zip(self.cpu.time_ns.as_ref());
        rate.map_or(0.0, |(gflops, time)| gflops * time.median / time.min)
    }

    /// This case alone, with more trials.
    pub fn again(&self) -> Batch {
        match self.batch.subject {
            Subject::Cases(_) => Batch {
                subject: Subject::Cases(vec![self.cpu.case.clone()]),
                pace: ["--max-time", "0.4"],
                ..self.batch
            },
            Subject::Model(..) => self.batch.clone(),
        }
    }
}

pub struct Runner<'a> {
    bench: &'a Bench<'a>,
    folder: PathBuf,
    count: usize,
    /// The most f32 GFLOP/s that any run has measured on registers, by the count of threads.
    peaks: BTreeMap<usize, f64>,
}

impl<'a> Runner<'a> {
    pub fn new(bench: &'a Bench) -> anyhow::Result<Runner<'a>> {
        let folder = bench.etalon.with_file_name("bench-peers");
        bench.shell.remove_path(&folder)?;
        Ok(Runner { bench, folder, count: 0, peaks: BTreeMap::new() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn peak(&self, threads: usize) -> f64 {
        self.peaks.get(&threads).copied().unwrap_or(f64::NAN)
    }

    /// In the order of the cases, and then of the threads. Every result must be right.
    pub fn run(&mut self, batch: &Batch, threads: &str) -> anyhow::Result<Vec<Timed>> {
        self.count += 1;
        let out = self.folder.join(format!("{:03}", self.count));
        let verb = if let Subject::Model(..) = batch.subject { "model" } else { "run" };
        let mut command =
            self.bench.making(verb, &out, &["--threads", threads, "--timeout", "600"]);
        match &batch.subject {
            Subject::Cases(ids) => command.args(["-r", &ids.join(",")]),
            Subject::Model(file, flags) => command.arg(file).args(*flags),
        };
        let python = crate::setup::vendor_folder()?.join("python/bin/python3");
        let spec = |backend: &&str| match *backend {
            "torch" => format!("torch:python={}", python.display()),
            "cpu" if batch.is_held => "cpu:simd=avx2,label=cpu".to_owned(),
            other => other.to_owned(),
        };
        command
            .args(batch.pace)
            .args(batch.backends.iter().map(spec).flat_map(|spec| ["-b".to_owned(), spec]));
        command.args((batch.backends.len() == 1).then_some("--no-roofline"));
        command.env_remove("OPENBLAS_L2_SIZE").env_remove("OPENBLAS_CORETYPE");
        // With the cache of a Zen 3, since on a Zen 5 its Haswell kernels would get blocks that overrun their stack.
        let held = [
            ("OPENBLAS_CORETYPE", "Haswell"),
            ("OPENBLAS_L2_SIZE", "512"),
            ("ONEDNN_MAX_CPU_ISA", "AVX2"),
        ];
        document(command.envs(held.into_iter().filter(|_| batch.is_held)))?;

        for backend in read_run(&out)?.backends {
            if batch.is_held && backend.name == "openblas" {
                ensure!(
                    backend.facts.values().any(|fact| fact == "Haswell"),
                    "OpenBLAS did not take its Haswell kernels"
                );
            }
            let peak = self.peaks.entry(backend.threads_requested).or_default();
            *peak = backend.roof.map_or(*peak, |roof| peak.max(roof.f32_gflops));
        }
        let mut by_case = BTreeMap::<_, Vec<Record>>::new();
        for result in read_records(&out)? {
            let result = result?;
            ensure!(
                result.status == Status::Ok,
                "{} on {}: {}",
                result.case,
                result.backend,
                result.reason.unwrap_or_default()
            );
            by_case
                .entry((result.case.clone(), result.threads_requested))
                .or_default()
                .push(result);
        }
        let timed = by_case.into_iter().map(|((_, threads), mut peers)| {
            let cpu = peers.remove(
                peers.iter().position(|own| own.backend == "cpu").context("cpu did not run")?,
            );
            Ok(Timed { threads, cpu, peers, batch: batch.clone() })
        });
        timed.collect()
    }
}
