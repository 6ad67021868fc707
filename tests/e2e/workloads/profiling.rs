use crate::harness::{Sandbox, assert_has};

#[test]
fn counters_are_of_one_call_or_their_absence_is_explained() {
    let ran =
        Sandbox::new().run("-b cpu:simd=portable -r gemm/size=64 --threads 1 --counters").exits(0);
    match ran.results()[0]["counters"]["instructions"].as_f64() {
        // A vector has four of the 262,144 products.
        Some(instructions) => assert!((1e4..2e6).contains(&instructions), "{instructions}"),
        None => assert_has(&ran.stderr, "perf_event_open"),
    }
}

#[test]
fn a_profiler_gets_one_worker_which_only_makes_the_timed_calls() {
    let sandbox = Sandbox::new();
    let plugin = sandbox.accident(
        "my.so",
        "open",
        "if (getenv(\"PROFILED\")) fclose(fopen(\"seen\", \"a\"))",
    );
    sandbox.write(
        "work/profiler",
        "echo \"$1\" >> started; shift; PROFILED=1 \"$@\"; echo $? >> ended; [ -p /dev/stdout ] || echo a summary",
    );
    let profiled = |words: &str| sandbox.run(&format!("-b {plugin} --threads 1 {words}"));
    profiled("-r gemm/size=8 --profile-with 'sh profiler $HOME;'").exits(0).says("a summary");
    assert_eq!(
        ["started", "seen", "ended"].map(|file| sandbox.read(file)),
        ["$HOME;\n", "", "0\n"]
    );
    profiled("-r gemm/size=8,gemm/size=9 --profile-with env").exits(2).says("pick one with -r");
    profiled("-r gemm/size=8 --profile-with ./absent").exits(4).says("./absent");
}
