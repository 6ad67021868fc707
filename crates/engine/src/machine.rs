//! The machine that a run is made on, and whether a case fits it.

use std::num::NonZeroUsize;

use bytesize::ByteSize;
use etalon_ops::{Case, Numerics, Tensor};
use etalon_results::Machine;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::Error;

/// The CPUs that the process may really use, after its affinity and any container's quota.
pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// The machine, and the bytes of memory that are free for a run.
pub(crate) fn describe() -> Result<(Machine, u64), Error> {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).map_err(std::io::Error::other)?;
    // A container's own use counts its page cache, which it can give back, so only its limit is taken.
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let machine = Machine {
        cpu: system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default(),
        arch: System::cpu_arch(),
        usable_cpus: usable_cpus(),
        memory_bytes: system.total_memory().min(limit),
        os: System::long_os_version().unwrap_or_default(),
        kernel: System::kernel_version().unwrap_or_default(),
    };
    Ok((machine, system.available_memory().min(limit)))
}

/// How many times over the checks of a case keep its operands as f64.
fn copies_in_f64(case: &Case) -> f64 {
    match (case.op().name, &case.signature().numerics) {
        ("gemm", _) => 1.0,
        // A packed matrix is twice as large when whole, and a solution is also kept as it is.
        _ if case.op().level().is_some() => 3.0,
        // Each costly element is kept with its bound, and a backward pass has its forward pass.
        (_, Numerics::Sums { .. } | Numerics::Transcendental) => 2.0,
        _ => 2.0 * f64::from(case.is_backward()),
    }
}

/// Refuses a case whose operands do not fit in memory, when workers hold this many copies of them.
pub(crate) fn check_fits(case: &Case, copies: usize, available: u64) -> Result<(), Error> {
    let tensors = &case.signature().tensors;
    let operands: f64 = tensors.iter().map(Tensor::footprint).sum();
    let in_f64 = |tensor: &Tensor| {
        8.0 * tensor.dtype.parts() as f64
            * tensor.shape.iter().map(|&size| size.max(1) as f64).product::<f64>()
    };
    // The reference of a product keeps its operands as f64, and a few words on each row and column.
    let lines: f64 = tensors[tensors.len() - 1].shape.iter().map(|&size| size as f64).sum();
    let reference = copies_in_f64(case) * (tensors.iter().map(in_f64).sum::<f64>() + 64.0 * lines);
    // The exchange holds one copy going out and one coming back.
    let needed = (operands * (2 + copies) as f64 + reference) as u64;
    if needed <= available {
        return Ok(());
    }
    let [operands, in_all, available] =
        [operands as u64, needed, available].map(|bytes| ByteSize(bytes).display().si());
    Err(Error::input(format!(
        "{} needs {needed} bytes of memory ({in_all}: {operands} of operands for each worker, and \
         copies for checking), but {available} is available",
        case.id()
    )))
}
