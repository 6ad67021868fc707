//! oneDNN, which is also a second opinion on the references of the layers.

use crate::harness::{Ran, Sandbox, assert_has, root, skip, text, vendor_folder};
use crate::sample::sample;
use crate::support::{QUERIES, supported};

const OPS: &str =
    "gemm,conv2d,dense,max_pool,avg_pool,softmax,lrn,batch_norm,layer_norm,rms_norm,swiglu";

fn sandbox() -> Option<Sandbox> {
    if !vendor_folder().join("lib/libdnnl.so.3").exists() {
        skip("oneDNN");
        return None;
    }
    let sandbox = Sandbox::with_plugin("onednn");
    sandbox.share_vendor_folder();
    Some(sandbox)
}

#[test]
fn it_passes_each_op_that_it_has_in_f32_but_for_what_the_manual_lists() {
    let Some(sandbox) = sandbox() else { return };
    let results =
        sandbox.check(&format!("-b onednn -r {OPS} -a dtype=f32 --threads 2")).exits(0).results();
    assert!(results.len() > 350);
    for result in results {
        let is_listed =
            ["grad=bias", "/k=0", "/window=1/", "/residual=", "/activation=", "/format="]
                .iter()
                .any(|part| text(&result["case"]).contains(part));
        assert!(result["status"] == "ok" || is_listed, "{result}");
    }
    assert_eq!(
        sandbox.check("-b onednn -r dgemm/size=2,sgemm/size=2").exits(0).column("status"),
        ["unsupported", "ok"]
    );
}

/// The spec of a stand-in that is linked to the real library.
fn stand_in(sandbox: &Sandbox, source: &str, flag: &str) -> String {
    let prefix = vendor_folder().display().to_string();
    let flags = [
        flag,
        &format!("-I{prefix}/include"),
        "-Wl,--no-as-needed",
        &format!("{prefix}/lib/libdnnl.so.3"),
        &format!("-Wl,-rpath,{prefix}/lib"),
    ];
    let library = sandbox.compile(root().join("tests/stand-in").join(source), "dnnl.so", &flags);
    format!("onednn:lib={library}")
}

/// Asserts that each result is `ok` or has one of these reasons, and that so many are `ok`.
#[track_caller]
fn passes_but_for(ran: Ran, reasons: &[&str], least: usize) {
    let results = ran.exits(0).results();
    let others = Vec::from_iter(results.iter().filter(|result| result["status"] != "ok"));
    for result in &others {
        assert!(reasons.iter().any(|part| text(&result["reason"]).contains(part)), "{result}");
    }
    assert!(results.len() - others.len() >= least, "{} of {}", others.len(), results.len());
}

#[test]
fn gemm_in_i8_is_exact_with_and_without_vnni() {
    let Some(sandbox) = sandbox() else { return };
    let cases = sandbox.select(&sample(sandbox.cases_of("-r gemm/dtype=i8", 100), 2, |_| ()));
    let with_vnni = stand_in(&sandbox, "onednn_types.c", "-ldl");
    for (spec, most, routine) in
        [("onednn", "AVX2", "u8s8s32, split"), (&with_vnni, "ALL", "s8s8s32")]
    {
        let mut command =
            sandbox.command(&format!("check -b {spec} {cases} --threads 2 --format json"));
        let ran = Ran::of(command.env("ONEDNN_MAX_CPU_ISA", most));
        assert_eq!(ran.json()["run"]["backends"][0]["facts"]["int8_gemm"], routine);
        passes_but_for(ran, &["no empty product"], 40);
    }
}

/// Whether the case may reach the kernel that the manual lists as inexact beside far larger channels.
fn has_the_lrn_bug(id: &str) -> bool {
    let other_kernels = ["/pass=backward", "/layout=nhwc", "/window=", "/beta="];
    id.starts_with("lrn/") && !other_kernels.iter().any(|part| id.contains(part))
}

#[test]
fn the_known_bug_of_its_lrn_is_found() {
    let Some(sandbox) = sandbox() else { return };
    let case = "lrn/batch=3/channels=32/height=7/width=8/alpha=2";
    assert!(has_the_lrn_bug(case));
    let results =
        sandbox.check(&format!("-b onednn -r {case},{case}/layout=nhwc")).exits(3).results();
    assert_has(text(&results[0]["reason"]), "wide-range inputs");
    assert_eq!(results[1]["status"], "ok");
}

#[test]
fn half_precision_passes_where_the_library_has_it_and_is_refused_with_the_cause_elsewhere() {
    let Some(sandbox) = sandbox() else { return };
    let mut all = sandbox.cases_of(&format!("-r {OPS} -a dtype=f16,bf16"), 1000);
    all.retain(|case| !case.id().contains("/format=") && !has_the_lrn_bug(case.id()));
    let cases = sandbox.select(&sample(all, 8, |case| case.routine().to_string()));
    let absences =
        ["no empty product", "makes db only", "did not ask for it", "backward LRN", "round swish"];
    let spec = stand_in(&sandbox, "onednn_types.c", "-ldl");
    passes_but_for(sandbox.check(&format!("-b {spec} {cases}")), &absences, 120);

    let cases = "gemm/dtype=bf16/size=9,softmax/dtype=f16/shape=9,dense/format=f16/size=33/rows=5/bias=true";
    let mut command = sandbox.command(&format!("check -b onednn -r {cases} --format json"));
    let results = Ran::of(command.env("ONEDNN_MAX_CPU_ISA", "AVX2")).exits(0).results();
    assert_has(text(&results[0]["reason"]), "no such gemm with bf16 on cpu_isa_avx2");
    assert_has(text(&results[1]["reason"]), "no such softmax with f16 on cpu_isa_avx2");
    assert_eq!(results[2]["status"], "ok");
}

#[test]
fn a_strided_pointwise_convolution_of_few_channels_has_its_weights_gradient() {
    let Some(sandbox) = sandbox() else { return };
    let case = "conv2d/size=16/filters=17/kernel=1/stride=2/layout=nhwc/grad=weights";
    let cases = [1, 5, 13, 17].map(|channels| format!("{case}/channels={channels}")).join(",");
    sandbox.check(&format!("-b onednn -r {cases} --threads 2")).all_ok(4);
}

#[test]
fn asking_what_is_supported_generates_no_code() {
    let Some(sandbox) = sandbox() else { return };
    // The library then writes each kernel that it generates into the current folder.
    let etalon = |words| Ran::of(sandbox.command(words).env("ONEDNN_JIT_DUMP", "1")).exits(0);
    let has_dumps = || {
        let mut files = std::fs::read_dir(sandbox.path("work")).unwrap().flatten();
        files.any(|file| file.file_name().to_string_lossy().starts_with("dnnl_dump_"))
    };
    for words in QUERIES {
        etalon(words);
    }
    let found = supported(&etalon("ops --format json"), "onednn");
    let computed = OPS.split(',').map(|op| format!("{op}/f32"));
    assert!(found.is_superset(&computed.collect()) && !found.contains("conv2d/f64"), "{found:?}");
    assert!(!has_dumps());
    etalon("check -b onednn -r conv2d/channels=8/size=9/filters=8/kernel=3");
    assert!(has_dumps());
}

#[test]
fn constant_weights_are_reordered_once_and_the_environment_cannot_lower_the_precision() {
    let Some(sandbox) = sandbox() else { return };
    let reorders = |weights| {
        let case =
            format!("conv2d/channels=32/size=9/filters=32/kernel=3/layout=nhwc/weights={weights}");
        let mut command = sandbox.command(&format!(
            "run -b onednn -r {case} -n 40 --threads 1 --format json --out {weights}"
        ));
        let ran = Ran::of(
            command.env("ONEDNN_VERBOSE", "profile_exec").env("ONEDNN_DEFAULT_FPMATH_MODE", "BF16"),
        )
        .all_ok(1);
        assert!(
            ran.results()[0]["threads"] == 1
                && text(&ran.json()["run"]["backends"][0]["facts"]["library_version"])
                    .starts_with("3.")
        );
        let log =
            std::fs::read_to_string(sandbox.path(&format!("work/{weights}/logs/1-onednn.log")))
                .unwrap();
        assert!(log.contains(",convolution,") && !log.contains("fpmath:bf16"), "{log}");
        log.matches(",reorder,").count()
    };
    // Once for each set of weights that it is checked on.
    assert!((1..10).contains(&reorders("constant")) && reorders("variable") > 40);
}

#[test]
fn openmp_binds_its_threads_unless_the_user_has_chosen() {
    let Some(sandbox) = sandbox() else { return };
    let binding = |chosen: &[(&str, &str)]| {
        let mut command = sandbox.command("check -b onednn -r sgemm/size=2 --format json");
        let ran = Ran::of(command.env_remove("OMP_PROC_BIND").envs(chosen.iter().copied()));
        ran.all_ok(1).json()["run"]["backends"][0]["facts"]["env.OMP_PROC_BIND"].take()
    };
    assert_eq!([binding(&[]), binding(&[("OMP_PROC_BIND", "false")])], ["true", "false"]);
    assert!(binding(&[("OMP_PLACES", "cores")]).is_null());
}

#[test]
fn a_sequential_or_threadpool_build_is_recorded_on_one_thread() {
    let Some(sandbox) = sandbox() else { return };
    let recorded = |spec: &str| {
        let ran = sandbox.check(&format!("-b {spec} -r sgemm/size=2 --threads 2")).all_ok(1);
        let threading = &ran.json()["run"]["backends"][0]["facts"]["threading"];
        format!("{} on {}", text(threading), ran.results()[0]["threads"])
    };
    assert_eq!(recorded("onednn"), "openmp on 2");
    for (runtime, expected) in [(1, "sequential on 1"), (8, "threadpool on 1")] {
        assert_eq!(
            recorded(&stand_in(&sandbox, "onednn.c", &format!("-DRUNTIME={runtime}"))),
            expected
        );
    }
}

#[test]
fn another_library_is_refused_by_name() {
    let sandbox = Sandbox::with_plugin("onednn");
    let other = sandbox.compile("fortran_sgemm.c", "other.so", &[]);
    assert_has(
        &sandbox.run(&format!("-b onednn:lib={other} -r gemm/size=2")).exits(4).stderr,
        "is not oneDNN",
    );
}
