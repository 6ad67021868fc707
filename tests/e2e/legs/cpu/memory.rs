//! Memory checks of `cpu`'s unsafe code, by the program in `tests/fenced`.
//!
//! Valgrind adds the backend's own allocations and its uses of undefined values, on the paths that it can run.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

use etalon_ops::{Case, Draft, Group, Registry};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::shapes;
use crate::harness::{Ran, assert_has, built, skip};
use crate::sample::{group, sample};

const OVERRUN: &str = "the overrun on purpose";

/// Those of `etalon check`, and larger ones.
static ALL_CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let computed = Registry::builtin().iter().filter(|op| op.groups[0] != Group::Memory);
    let edge_cases = computed.flat_map(move |op| {
        Draft::new(op).conformance(&mut |limit| random.next_u32() as usize % limit)
    });
    let all = Vec::from_iter(
        edge_cases.chain(shapes::cases(1200)).chain(shapes::low_precision_cases(300)),
    );
    assert!(all.len() > 10_000);
    all
});

/// The program must last until its overrun.
fn fenced(checker: &[&str], cases: Vec<&Case>) -> Ran {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    cases.iter().for_each(|case| writeln!(file, "{}", case.id()).unwrap());
    let mut command = Command::new("env");
    command.args(checker).arg(built("etalon-fenced")).arg(file.path());
    let ran = Ran::of(command.current_dir(env!("CARGO_TARGET_TMPDIR")));
    assert_eq!((ran.stdout.lines().last(), ran.code), (Some(OVERRUN), None), "{}", ran.stderr);
    assert!(ran.stdout.lines().count() > cases.len());
    ran
}

#[test]
fn no_kernel_touches_memory_beside_its_operands() {
    fenced(&[], ALL_CASES.iter().collect());
}

#[test]
fn valgrind_finds_no_error_but_the_one_on_purpose() {
    if Command::new("valgrind").arg("--version").output().is_err() {
        return skip("valgrind");
    }
    let cases = sample(ALL_CASES.iter().step_by(37).collect(), 4, |case| group(case));
    let ran = fenced(&["valgrind", "--leak-check=no", "--fair-sched=yes"], cases);
    assert_has(&ran.stderr, "Process terminating with default action of signal 11");
    assert_has(&ran.stderr, "ERROR SUMMARY: 0 errors");
}
