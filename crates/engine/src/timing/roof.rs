//! Measures the limits of each backend's device, in workers that do nothing else.

use std::collections::HashMap;

use etalon_host::{Caches, Launch, Source};
use etalon_results::{CacheRoof, Roof, Run};

use crate::backend::{BackendInstance, RunContext};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Device<'a> {
    Host(&'a [usize]),
    Named(&'a str),
}

fn device(backend: &BackendInstance) -> Option<Device<'_>> {
    match backend.caches() {
        Caches::Host => Some(Device::Host(&backend.info.cpus)),
        Caches::Device { .. } => backend.info.facts.get("device").map(|name| Device::Named(name)),
    }
}

/// Gives each backend of the run its roof, or raises the one that it has. A device that cannot be
/// measured has none, which costs the run nothing else.
pub(crate) fn measure(context: &RunContext, backends: &[BackendInstance], run: &mut Run) {
    let roofs = by_device(context, backends, |backend| of_device(context, backend));
    for (info, found) in run.backends.iter_mut().zip(roofs) {
        info.roof = info.roof.into_iter().chain(found).reduce(Roof::max);
    }
}

/// The roof of each backend that is on the host. Measuring any other device would compile kernels.
pub(crate) fn of_hosts(context: &RunContext, backends: &[BackendInstance]) -> Vec<Option<Roof>> {
    by_device(context, backends, |_| None)
}

/// The roof of each backend, with each device measured once.
fn by_device(
    context: &RunContext,
    backends: &[BackendInstance],
    of_device: impl Fn(&BackendInstance) -> Option<Roof>,
) -> Vec<Option<Roof>> {
    let mut roofs: HashMap<Device, Option<Roof>> = HashMap::new();
    // Any backend on a device may measure it for the others.
    for (backend, device) in backends.iter().filter_map(|c| Some((c, device(c)?))) {
        let roof = roofs.entry(device.clone()).or_default();
        *roof = roof.or_else(|| match device {
            Device::Host(cpus) => of_host(context, cpus),
            Device::Named(_) => of_device(backend),
        });
    }
    backends.iter().map(|backend| device(backend).and_then(|device| roofs[&device])).collect()
}

/// The peaks of some CPUs, which needs no plugin.
fn of_host(context: &RunContext, cpus: &[usize]) -> Option<Roof> {
    let RunContext { launcher, exchange, timeout, .. } = context;
    let launch = Launch {
        cpus,
        timeout: *timeout,
        log: None,
        exchange,
        trace: None,
        source: &Source::BuiltIn,
        interpreter: None,
    };
    let peaks = launcher.spawn(launch).ok()?.peaks().ok()?;
    let [l1, l2, l3] = peaks
        .caches
        .map(|level| level.map(|(bytes, gbps)| CacheRoof { bytes: bytes as u64, gbps }));
    Some(Roof {
        is_host: true,
        f32_gflops: peaks.gflops[0],
        f64_gflops: Some(peaks.gflops[1]),
        gbps: peaks.gbps,
        read_gbps: Some(peaks.read_gbps),
        cache_bytes: peaks.cache_bytes.map(|bytes| bytes as u64),
        l1,
        l2,
        l3,
    })
}

/// A backend that has the option `peaks` answers with facts.
fn of_device(context: &RunContext, backend: &BackendInstance) -> Option<Roof> {
    let mut choice = backend.choice.clone();
    choice.spec.options.retain(|(key, _)| key != "peaks");
    choice.spec.options.push(("peaks".to_owned(), "true".to_owned()));
    let mut probe =
        BackendInstance::new(&choice, backend.info.threads_requested, &backend.info.cpus);
    probe.open(context).ok()?;
    let fact = |name: &str| {
        let value: f64 = probe.info.facts.get(name)?.parse().ok()?;
        (value.is_normal() && value > 0.0).then_some(value)
    };
    Some(Roof {
        is_host: false,
        f32_gflops: fact("peak_f32_gflops")?,
        f64_gflops: fact("peak_f64_gflops"),
        gbps: fact("peak_gbps")?,
        cache_bytes: fact("cache_bytes").map(|bytes| bytes as u64),
        ..Roof::default()
    })
}
