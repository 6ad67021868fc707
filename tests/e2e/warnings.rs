//! What a run says of whatever may spoil its times.

use crate::harness::{Sandbox, assert_has, faulty, text};

#[test]
fn more_threads_than_cpus_are_warned_of_on_stderr_and_in_the_report() {
    let sandbox = Sandbox::new();
    sandbox
        .run("-b ndarray -r gemm/size=2 --threads 1024 --out run")
        .exits(0)
        .says("warning: 1024 threads are more than");
    assert_has(&sandbox.read("run/report.md"), "CPU quota");
    assert!(!sandbox.run("-b ndarray -r gemm/size=2").exits(0).stderr.contains("quota"));
}

#[test]
fn a_sync_that_does_not_wait_is_found_and_gains_no_time() {
    let sandbox = Sandbox::new();
    let plugin = sandbox.compile("hasty.c", "hasty.so", &[]);
    let results = sandbox.run(&format!("-b '{plugin}' -b cpu -r gemm/size=2")).all_ok(2).results();
    assert_has(text(&results[0]["warnings"][0]), "sync returns while work is still going on");
    assert!(results[0]["time_ns"]["min"].as_f64() >= Some(5e6));
    assert!(!results[1]["warnings"].to_string().contains("sync"));
}

#[test]
fn a_device_timer_at_half_speed_is_warned_of() {
    let ran = Sandbox::new()
        .etalon(&format!("run -n 5 -b '{}' -r gemm/size=2", faulty("fault=slow,timer=true")));
    assert_has(&ran.exits(0).stdout, "the device's timer gives far less than the host's clock");
}
