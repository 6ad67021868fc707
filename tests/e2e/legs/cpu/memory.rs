//! Memory checks of `cpu`'s unsafe code, which runs here in the test's own process.
//!
//! Each operand lies against a page that cannot be touched, first with its start and then with its end.
//! So a stray read ends the process too, which no guard band shows. Valgrind adds the backend's own
//! allocations and its uses of undefined values, on the paths that it can run.

use std::io::Write;
use std::process::Command;
use std::ptr::NonNull;

use etalon_core::{Backend, BufferId, Buffers, HostBuffer, Options, Status, Step};
use etalon_cpu::Cpu;
use etalon_ops::{Case, Draft, Group, OPS};
use nix::sys::mman::{ProtFlags, mprotect};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::shapes;
use crate::harness::{Ran, assert_has, skip};

/// A multiple of every size of page.
const FENCE: usize = 64 << 10;
/// Names a file of ids, and has the process call those cases, and then one with an operand that is too short.
const CASES: &str = "ETALON_TEST_FENCED_CASES";
const OVERRUN: &str = "the overrun on purpose";

/// `missing` is how many of each operand's last bytes are behind the fence.
fn call(cpu: &mut Cpu, case: &Case, at_the_end: bool, missing: usize) {
    let mut buffers = Buffers::default();
    let tensors = case.signature().tensors.iter().enumerate();
    let operands = Vec::from_iter(tensors.map(|(index, tensor)| {
        let (mut operand, size) = (tensor.placed(BufferId(index), 0), tensor.dtype.size());
        let (span, room) = (operand.span(), (operand.span().len() * size).next_multiple_of(FENCE));
        let buffer = HostBuffer::new(room + 2 * FENCE).unwrap();
        for start in [0, FENCE + room] {
            let fence = NonNull::new(buffer.start().wrapping_add(start).cast()).unwrap();
            // SAFETY: the pages are of this buffer, and no operand is to reach them.
            unsafe { mprotect(fence, FENCE, ProtFlags::PROT_NONE) }.unwrap();
        }
        let first =
            if at_the_end { (FENCE + room + missing) / size - span.len() } else { FENCE / size };
        operand.offset = operand.offset - span.start + first;
        buffers.insert(buffer);
        operand
    }));
    let step = Step::new(case.op().name, case.signature().attributes.clone(), operands);
    let mut prepared = cpu.prepare(&step, &buffers).unwrap();
    cpu.run(&mut prepared, &mut buffers).unwrap();
}

/// Those of `etalon check`, and larger ones.
fn all_cases() -> impl Iterator<Item = Case> {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let computed = OPS.iter().filter(|op| op.groups[0] != Group::Memory);
    let awkward = computed.flat_map(move |op| {
        Draft::new(op).conformance(&mut |limit| random.next_u32() as usize % limit)
    });
    awkward.chain(shapes::cases(1200))
}

fn call_all(cases: &[Case]) {
    for simd in ["avx512", "avx2", "portable"] {
        let open = |threads, l2_kib| {
            Cpu::open(&Options::new([("simd", simd), ("threads", threads), ("l2_kib", l2_kib)]))
        };
        let mut backends = match open("1", "2048") {
            Err(error) if error.status == Status::UNAVAILABLE => continue,
            one => [one.unwrap(), open("2", "32").unwrap()],
        };
        for (number, case) in cases.iter().enumerate() {
            println!("{simd} {}", case.id());
            call(&mut backends[number % 2], case, true, 0);
            call(&mut backends[1 - number % 2], case, false, 0);
        }
    }
    println!("{OVERRUN}");
    call(&mut Cpu::open(&Options::default()).unwrap(), &"sum/shape=100".parse().unwrap(), true, 4);
}

/// Runs the test of this thread again in a process of its own, on every so many cases.
/// That must last until the overrun.
fn in_a_child(checker: &[&str], every: usize) -> Option<Ran> {
    if let Ok(file) = std::env::var(CASES) {
        call_all(&Vec::from_iter(
            std::fs::read_to_string(file).unwrap().lines().map(|id| id.parse().unwrap()),
        ));
        return None;
    }
    let (mut file, mut count) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for case in all_cases().step_by(every) {
        writeln!(file, "{}", case.id()).unwrap();
        count += 1;
    }
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let mut command = Command::new("env");
    command.args(checker).arg(program).args(["--exact", "--nocapture", thread.name().unwrap()]);
    let ran = Ran::of(command.env(CASES, file.path()).current_dir(env!("CARGO_TARGET_TMPDIR")));
    assert_eq!((ran.stdout.lines().last(), ran.code), (Some(OVERRUN), None), "{}", ran.stderr);
    assert!(count > 10_000 / every && ran.stdout.lines().count() > count);
    Some(ran)
}

#[test]
fn no_kernel_touches_memory_beside_its_operands() {
    in_a_child(&[], 1);
}

#[test]
fn valgrind_finds_no_error_but_the_one_on_purpose() {
    if Command::new("valgrind").arg("--version").output().is_err() {
        return skip("valgrind");
    }
    if let Some(ran) = in_a_child(&["valgrind", "--leak-check=no", "--fair-sched=yes"], 37) {
        assert_has(&ran.stderr, "Process terminating with default action of signal 11");
        assert_has(&ran.stderr, "ERROR SUMMARY: 0 errors");
    }
}
