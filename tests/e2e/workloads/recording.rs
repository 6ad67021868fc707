use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::{assert_counts, compile, sandbox};
use crate::harness::{Ran, Sandbox, assert_has, root, skip, vendor_folder};

const OPENBLAS: &str = "-l:libopenblas.so.0";
const DOT: &str = "dot/dtype=f64/n=8";
const OF_C: [(&str, u64); 7] = [
    ("gemm/m=4/n=5/k=6/trans_b=t/lda=9", 3),
    ("gemm/order=col/m=4/n=5/k=6/alpha=0.5/beta=1", 1),
    ("gemv/dtype=c64/m=3/n=7/trans=c/alpha=0.5+0.5i/beta=-1/incx=2/incy=-1", 1),
    ("dotc/dtype=c64/n=7", 1),
    ("trsm/dtype=f64/order=col/side=right/uplo=lower/trans=t/diag=unit/m=5/n=3", 1),
    ("nrm2/n=20", 1),
    ("dot/dtype=f64/n=15", 1),
];
const OF_FORTRAN: [(&str, u64); 4] = [
    ("gemm/dtype=f64/order=col/m=3/n=4/k=5/trans_a=t/alpha=-1/beta=1/lda=8/ldb=8/ldc=8", 2),
    ("syrk/dtype=f64/order=col/n=8/k=2", 1),
    ("dotc/dtype=c32/n=3/incx=2", 1),
    ("iamax/dtype=f64/n=64", 1),
];
/// NumPy tests one `dot` when it is imported, and `solve` copies its operands column by column.
const OF_NUMPY: [(&str, u64); 7] = [
    ("dot/n=2", 1),
    ("gemm/dtype=f64/m=30/n=40/k=20", 4),
    ("syrk/dtype=f64/n=20/k=30/trans=t", 1),
    ("gemv/order=col/m=40/n=20/trans=t", 1),
    ("copy/dtype=f64/n=20/incx=20", 20),
    ("copy/dtype=f64/n=20/incx=40", 40),
    ("copy/dtype=f64/n=20/incy=40", 40),
];
/// k-means takes its 600 points in chunks of 256, in each of three iterations and once more for the labels.
const OF_SCIKIT_LEARN: [(&str, u64); 5] = [
    ("dot/n=2", 1),
    ("gemm/dtype=f64/order=col/m=5/n=256/k=12/trans_a=t/alpha=0.5/beta=1", 8),
    ("gemm/dtype=f64/order=col/m=5/n=88/k=12/trans_a=t/alpha=0.5/beta=1", 4),
    ("syrk/dtype=f64/n=12/k=600/trans=t", 1),
    ("gemv/dtype=f64/m=600/n=12/trans=t", 1),
];

/// Records a command, and asserts that it prints and exits as it does alone.
#[track_caller]
fn record(sandbox: &Sandbox, words: &str) -> Ran {
    let words = format!("env PYTHONPATH={} {words}", vendor_folder().join("wheels").display());
    let mut alone = Command::new("sh");
    let alone = Ran::of(alone.args(["-c", &words]).current_dir(sandbox.path("work")));
    let ran = sandbox.etalon(&format!("record --out cases.csv -- {words}"));
    assert_eq!(ran.stdout, alone.stdout, "{}", ran.stderr);
    ran.exits(alone.code.unwrap_or(128 + 9))
}

fn vendors(library: &str) -> String {
    let folder = vendor_folder().join("lib");
    format!("-L{0} -Wl,-rpath,{0} {library}", folder.display())
}

#[test]
fn a_c_program_has_exactly_its_calls_however_it_is_linked() {
    let sandbox = sandbox();
    // netlib's CBLAS calls its own Fortran routines.
    let netlib = format!("-Wl,-rpath,/usr/lib/{}-linux-gnu/blas -lblas", std::env::consts::ARCH);
    let mkl = cfg!(target_arch = "x86_64").then(|| vendors("-lmkl_rt"));
    for flags in [OPENBLAS.to_owned(), format!("-fno-plt -Wl,-z,now {OPENBLAS}"), netlib]
        .into_iter()
        .chain(mkl)
    {
        if compile(&sandbox, "calls.c", &flags) {
            record(&sandbox, "./program").exits(3).says("9 calls, 7 of them distinct");
            assert_counts(&sandbox, &OF_C);
        }
    }
}

#[test]
fn a_fortran_program_has_exactly_its_calls_with_either_width_of_integer_and_lapack_is_named() {
    let sandbox = sandbox();
    let wide = vendors(
        "-fdefault-integer-8 -Wl,--no-as-needed -lmkl_gf_ilp64 -lmkl_sequential -lmkl_core",
    );
    for flags in
        [OPENBLAS.to_owned()].into_iter().chain(cfg!(target_arch = "x86_64").then_some(wide))
    {
        if compile(&sandbox, "calls.f90", &flags) {
            record(&sandbox, "./program").exits(0).says("no op for dgetrf (1 call, ");
            assert_counts(&sandbox, &OF_FORTRAN);
            assert_has(&sandbox.read("cases.csv"), " ns of dgetrf\n");
        }
    }
}

#[test]
fn threads_children_and_a_killed_program_lose_no_call() {
    let sandbox = sandbox();
    if !compile(&sandbox, "calls.c", OPENBLAS) {
        return;
    }
    for (way, count, code) in [("threads", 200_000, 0), ("children", 2102, 0), ("killed", 77, 137)]
    {
        record(&sandbox, &format!("./program {way}")).exits(code);
        assert_counts(&sandbox, &[(DOT, count)]);
    }
    let mut recorder = sandbox
        .command("record -- ./program waiting")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    BufReader::new(recorder.stdout.take().unwrap()).lines().next();
    Command::new("kill").arg(recorder.id().to_string()).status().unwrap();
    assert_eq!(recorder.wait().unwrap().code(), Some(128 + 15));
    assert_counts(&sandbox, &[(DOT, 5)]);
}

#[test]
fn scripts_on_the_wheels_of_numpy_and_scikit_learn_have_exactly_their_calls() {
    let sandbox = sandbox();
    if !vendor_folder().join("wheels/sklearn").exists() {
        return skip("scikit-learn");
    }
    let script =
        |name: &str| format!("python3 {}", root().join("tests/programs").join(name).display());
    record(&sandbox, &script("arrays.py")).exits(0).says("no op for dgesv (1 call, ");
    assert_counts(&sandbox, &OF_NUMPY);
    // With no -b, the library in the wheel is the baseline.
    let ran = sandbox.run("--cases cases.csv --threads 1").exits(0);
    let backends = ran.json()["run"]["backends"].as_array().unwrap().clone();
    let baseline =
        backends.iter().find(|own| own["label"] == ran.json()["run"]["baseline"]).unwrap();
    assert_has(baseline["facts"]["library"].as_str().unwrap(), "numpy.libs");

    record(&sandbox, &script("clusters.py")).exits(0).says("dpotrf (1 call, ");
    assert_counts(&sandbox, &OF_SCIKIT_LEARN);
}

#[test]
fn a_static_library_is_not_seen_and_nothing_is_written_over() {
    let sandbox = sandbox();
    if compile(&sandbox, "calls.c", "-l:libblas.a -lm") {
        sandbox.write("work/cases.csv", "earlier");
        record(&sandbox, "./program").exits(3).says("linked statically").says("--from LOG");
        assert_eq!(sandbox.read("cases.csv"), "earlier");
    }
    sandbox.etalon("record -- ./absent").exits(2).says("./absent cannot be started");
    sandbox.etalon("record --out no/cases.csv -- true").exits(2);
    sandbox.etalon("record --from cases.csv").exits(2).says("is the log");
    sandbox.write("work/log", "nothing\n");
    sandbox.etalon("record --from log").exits(2).says("MKL_VERBOSE=1");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_logs_of_mkl_and_onednn_give_the_cases_that_were_run() {
    let sandbox = sandbox();
    sandbox.install("onednn");
    let logged = |backend: &str, variable: &str, id: &str| {
        let mut command =
            sandbox.command(&format!("check -b {backend} -r {id} --threads 1 --out {variable}"));
        let ran = Ran::of(command.env(variable, "1"));
        if ran.code == Some(4) {
            return skip(backend);
        }
        sandbox.etalon(&format!("record --from {variable}/logs/1-{backend}.log")).exits(0);
        let counts = sandbox.etalon("list --cases cases.csv --format json").counts();
        assert!(counts.contains_key(id.parse::<etalon_ops::Case>().unwrap().id()), "{counts:?}");
    };
    logged("mkl", "MKL_VERBOSE", "gemm/order=col/m=40/n=50/k=60/trans_a=t/ldb=61");
    logged(
        "onednn",
        "ONEDNN_VERBOSE",
        "conv2d/channels=8/size=9/filters=16/kernel=3/pad=1/layout=nhwc/weights=constant",
    );
}

#[test]
fn a_recorded_program_gets_a_prediction_and_the_setting_that_switches_it() {
    let sandbox = sandbox();
    if !compile(&sandbox, "calls.c", OPENBLAS) {
        return;
    }
    record(&sandbox, "OPENBLAS_NUM_THREADS=1 ./program");
    let ran = sandbox.run("--cases cases.csv --out all").exits(0);
    let (run, totals) = (&ran.json()["run"], ran.json()["workload"].as_array().unwrap().clone());
    assert_eq!((&run["baseline"], &run["threads"][0]), (&"program".into(), &1.into()));
    let of = |label: &str| totals.iter().find(|own| own["backend"] == label).unwrap();
    assert_eq!(of("program")["predicted_ns"], run["workload"]["program"]["ns"]);
    assert!(of("cpu")["switch"].is_null() && of("cpu")["predicted_ns"].is_number());

    let switch = of("blis")["switch"].as_str().unwrap().to_owned();
    let switched = record(&sandbox, &format!("{switch} ./program"));
    assert_has(switched.stderr.lines().find(|line| line.contains("library")).unwrap(), "libblis");
    let text = sandbox.etalon("run --cases cases.csv -b cpu -n 2 --no-roofline").exits(0).stdout;
    assert_has(&text, "label=program");
}

#[test]
fn a_hundred_thousand_distinct_calls_are_sampled_in_the_time_given() {
    let sandbox = sandbox();
    if !compile(&sandbox, "calls.c", OPENBLAS) {
        return;
    }
    record(&sandbox, "./program distinct").says("100000 calls, 100000 of them distinct");
    let ran = sandbox
        .etalon("run --cases cases.csv -b cpu --threads 1 --max-time 2 --no-roofline --format json")
        .exits(0);
    let (total, measured) = (&ran.json()["workload"][0], ran.results().len());
    assert!(
        (10..10_000).contains(&measured) && total["error_ns"].as_f64().unwrap() > 0.0,
        "{measured} {total}"
    );
    assert_eq!(
        (&ran.json()["run"]["state"], total["coverage"].as_f64()),
        (&"complete".into(), Some(1.0))
    );
}
