//! What gains nothing in C gains nothing in Python.

use std::thread::available_parallelism;

use super::{reason, with_file, with_plugin};
use crate::harness::{Ran, Sandbox, announce_skip, assert_has, text};

const CASE: &str = "-r gemm/size=32 --threads 1";
/// On a machine so busy that a second thread gains nothing, there is nothing to find.
const TRIES: usize = 100;

fn run(sandbox: &Sandbox, trick: &str) -> Ran {
    sandbox.etalon(&format!(
        "run --format json --no-roofline -n 100 -b ./cheats.py:trick={trick} {CASE}"
    ))
}

#[test]
fn a_cache_is_timed_on_fresh_inputs_and_a_plain_function_is_not() {
    let Some(sandbox) = with_plugin("cheats.py") else { return };
    for (trick, inputs) in [("none", "repeated"), ("digest", "fresh")] {
        assert_eq!(run(&sandbox, trick).all_ok(1).results()[0]["inputs"], inputs, "{trick}");
    }
    let sampled = &run(&sandbox, "sample").results()[0];
    assert!(sampled["status"] == "wrong" || sampled["inputs"] == "fresh", "{sampled}");
    run(&sandbox, "identity").exits(3);
}

#[test]
fn work_that_is_put_off_is_wrong() {
    let Some(sandbox) = with_plugin("cheats.py") else { return };
    assert_has(&reason(&run(&sandbox, "lazy").exits(3)), "returned a Lazy");
    run(&sandbox, "later").exits(3);
}

#[test]
fn a_tensor_subclass_is_wrong() {
    let source = "import torch
class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return function(*(one.x.relu() if type(one) is Lazy else one for one in args), **(kwargs or {}))
def relu(x: torch.Tensor):
    z = torch.empty_like(x).as_subclass(Lazy)
    z.x = x
    return z";
    let Some(sandbox) = with_file(source) else { return };
    assert_has(&reason(&sandbox.run("-b ./mine.py -r relu/shape=9").exits(3)), "returned a Lazy");
}

#[test]
fn a_view_that_only_later_calls_return_is_wrong() {
    let source = "calls = []
def copy(x):
    calls.append(1)
    return x.copy() if len(calls) < 3 else x[:]";
    let Some(sandbox) = with_file(source) else { return };
    assert_has(&reason(&sandbox.run("-b ./mine.py -r scopy/n=9").exits(3)), "returned a view");
}

#[test]
fn the_clock_is_not_pythons() {
    let Some(sandbox) = with_plugin("cheats.py") else { return };
    assert!(run(&sandbox, "clock").all_ok(1).results()[0]["time_ns"]["min"].as_f64() > Some(0.0));
}

#[test]
fn faults_and_findings_are_those_of_a_native_plugin() {
    let Some(sandbox) = with_plugin("cheats.py") else { return };
    let check = |trick: &str, more: &str| {
        sandbox.check(&format!("-b ./cheats.py:trick={trick} {CASE} {more}"))
    };
    assert_has(&reason(&check("overread", "--no-shrink").exits(3)), "a read past the end of B");
    assert_has(&reason(&check("rare", "--soak 0.5").exits(3)), "or about 1 in");
    for (trick, kind) in
        [("rounding", "fp-environment"), ("leak", "leak"), ("nan", "special-values")]
    {
        assert_eq!(text(&check(trick, "").results()[0]["findings"][0]["kind"]), kind);
    }
    assert!(check("none", "--strict").all_ok(1).results()[0]["findings"][0].is_null());
}

#[test]
fn a_second_thread_is_an_error() {
    if available_parallelism().unwrap().get() < 2 {
        return announce_skip("a second CPU");
    }
    let Some(sandbox) = with_plugin("cheats.py") else { return };
    let mut tries = (0..TRIES).map(|_| run(&sandbox, "thread").results().remove(0));
    let found = tries.find(|result| result["status"] != "ok").expect("an error");
    assert_has(text(&found["reason"]), "CPUs busy with --threads 1");
}

#[test]
fn a_function_that_stops_at_a_size_fails_the_large_cases() {
    let source = "def copy(x, y):\n    y[: 1 << 23] = x[: 1 << 23]";
    let Some(sandbox) = with_file(source) else { return };
    let results = sandbox
        .check("-b ./mine.py -r scopy --large --max-memory 1GB --no-shrink")
        .exits(3)
        .results();
    let first = results.iter().find(|result| result["status"] == "wrong").unwrap();
    assert_eq!(first["case"], "copy/dtype=f32/n=17825795");
}
