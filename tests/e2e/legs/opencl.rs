//! The OpenCL plugin, on PoCL and under Oclgrind.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{EACH_KERNEL, launched_all_kernels, sample_in_low_precision, sample_of_routines};
use crate::api_log::ApiLog;
use crate::harness::{Ran, Sandbox, assert_has, skip, text};
use crate::model::files::{example, in_half_precision};
use crate::sample::{group, is_whole, sample};
use crate::support::{QUERIES, supported};

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";
const LAUNCH: &str = "clEnqueueNDRangeKernel";
const RUN: &str = "run --format json -n 1 --no-roofline";
const TINY: &str = "-r add/shape=5";

/// A sandbox whose only platform is PoCL.
struct Pocl(Sandbox);

impl Pocl {
    fn new() -> Option<Pocl> {
        // Removing Debian's package leaves this file, without the library that it names.
        let is_installed = |driver: &String| {
            let found =
                Ran::of(Command::new("cc").arg(format!("-print-file-name={}", driver.trim())));
            Path::new(found.stdout.trim()).exists()
        };
        let Some(driver) = fs::read_to_string(POCL).ok().filter(is_installed) else {
            skip("PoCL");
            return None;
        };
        let sandbox = Sandbox::with_plugin("opencl");
        sandbox.write("vendors/pocl.icd", driver);
        Some(Pocl(sandbox))
    }

    fn command(&self, words: &str, variables: &[(&str, &str)]) -> Ran {
        let mut command: Command = self.0.command(words);
        command.env("OCL_ICD_VENDORS", self.0.path("vendors")).env_remove("OPENCL_DYLIB_PATH");
        Ran::of(command.envs(variables.iter().copied()))
    }

    fn run(&self, words: &str, variables: &[(&str, &str)]) -> Ran {
        self.command(&format!("{RUN} {words}"), variables)
    }

    fn check(&self, words: &str, variables: &[(&str, &str)]) -> Ran {
        self.command(&format!("check --format json {words}"), variables)
    }

    /// Why `opencl` is unusable, which a run that names it must also say.
    #[track_caller]
    fn reason(&self, variables: &[(&str, &str)]) -> String {
        let row = self.command("backends --format json", variables).exits(0).backend("opencl");
        self.run(&format!("-b opencl {TINY}"), variables).exits(4).says(text(&row["reason"]));
        text(&row["reason"]).to_owned()
    }

    /// PoCL behind `opencl_faults.c`.
    fn with_fault(&self, fault: &str, words: &str) -> Ran {
        self.command_with_fault(fault, &format!("{RUN} {words}"))
    }

    fn command_with_fault(&self, fault: &str, words: &str) -> Ran {
        let flags = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1"];
        let library = self.0.compile("opencl_faults.c", "faults.so", &flags);
        self.command(words, &[("OPENCL_DYLIB_PATH", &library), ("FAULT", fault)])
    }

    /// Oclgrind exits with 0 whatever it finds, and prints that, which puts it in the worker's log.
    fn under_oclgrind(&self, words: &str) -> Option<(Ran, String)> {
        if !Path::new(OCLGRIND).exists() {
            skip("Oclgrind");
            return None;
        }
        let variables = [
            ("OPENCL_DYLIB_PATH", OCLGRIND),
            ("OCLGRIND_DATA_RACES", "1"),
            ("OCLGRIND_UNIFORM_WRITES", "1"),
            ("OCLGRIND_CHECK_API", "1"),
            ("OCLGRIND_COMPUTE_UNITS", "2"),
            ("OCLGRIND_MAX_ERRORS", "5"),
        ];
        let ran = self
            .check(&format!("{words} --threads 1 --timeout 600 --api-log --out run"), &variables);
        assert_eq!(ran.json()["run"]["backends"][0]["facts"]["device"], "Oclgrind Simulator");
        let log = fs::read_to_string(self.0.path("work/run/logs/1-opencl.log")).unwrap_or_default();
        Some((ran, log))
    }
}

#[test]
fn cpu_tiles_pass_on_pocl() {
    let Some(pocl) = Pocl::new() else { return };
    // Oclgrind runs each kernel's small cases in these tiles.
    let large = sample(pocl.0.cases_of(pocl.0.cases(&["large"]), 30), 6, group);
    let ran = pocl.check(&format!("-b opencl {} --threads 3", pocl.0.select(&large)), &[]);
    assert_eq!(ran.all_ok(large.len()).results()[0]["threads"], 3);
    // PoCL takes seconds to compile each kernel. Oclgrind and CUDA's stand-in run them all in f32 too.
    let cases = sample_of_routines(&pocl.0, &["f64", "c32"]);
    pocl.check(&format!("-b opencl {}", pocl.0.select(&cases)), &[]).all_ok(cases.len());
}

#[test]
fn low_precision_passes_on_pocl() {
    let Some(pocl) = Pocl::new() else { return };
    let cases = sample_in_low_precision(&pocl.0, "f16", 400);
    pocl.check(&format!("-b opencl {}", pocl.0.select(&cases)), &[]).all_ok(cases.len());
    in_half_precision().save(&pocl.0);
    pocl.command("model m.onnx -b opencl -n 1 --format json", &[]).all_ok(1);
}

#[test]
fn asking_what_is_supported_compiles_nothing() {
    let Some(pocl) = Pocl::new() else { return };
    let own = pocl.0.path("cache/pocl");
    let empty_cache = [("POCL_CACHE_DIR", own.to_str().unwrap())];
    // PoCL makes a folder for each program that it is given, whoever gives it.
    let compiled = || {
        let entries = fs::read_dir(&own).into_iter().flatten();
        let by_pocl = entries.flatten().any(|entry| entry.path().is_dir());
        (by_pocl, pocl.0.path("cache/etalon/kernels").exists())
    };
    for words in QUERIES {
        pocl.command(words, &empty_cache).exits(0);
    }
    let ops = pocl.command("ops --format json", &empty_cache);
    assert_eq!(supported(&ops, "opencl"), supported(&ops, "cpu"));
    if pocl.command("backends --format json", &[]).backend("clblast")["available"] == true {
        let ops = pocl.command("ops -b clblast --format json", &empty_cache).exits(0);
        let found = supported(&ops, "clblast");
        assert_eq!(
            ["gemm/c64", "rot/f32", "add/f32"].map(|op| found.contains(op)),
            [true, false, false]
        );
    } else {
        skip("CLBlast");
    }
    assert_eq!(compiled(), (false, false));
    pocl.check(&format!("-b opencl {TINY}"), &empty_cache).all_ok(1);
    assert_eq!(compiled(), (true, true));
}

#[test]
fn a_device_measures_its_peaks_on_request() {
    let Some(pocl) = Pocl::new() else { return };
    let run = &pocl.run("-b opencl:peaks=true -r add/shape=4", &[]).all_ok(1).json()["run"];
    for fact in ["peak_gbps", "peak_f32_gflops", "peak_f64_gflops"] {
        assert!(text(&run["backends"][0]["facts"][fact]).parse::<f64>().unwrap() > 0.0, "{fact}");
    }
}

#[test]
fn a_model_passes_on_pocl() {
    let Some(pocl) = Pocl::new() else { return };
    let ran = pocl.command(&format!("model {} -b opencl -n 2 --format json", example()), &[]);
    assert_eq!(ran.all_ok(1).results()[0]["model"]["steps_checked"], 9);
}

#[test]
fn a_decoder_passes_on_pocl() {
    let Some(pocl) = Pocl::new() else { return };
    pocl.0.write_decoders();
    pocl.command("model q4_0.gguf -b opencl --prompt 9 --generate 3 --depth 5 -n 1 --no-roofline --format json", &[]).all_ok(2);
}

#[test]
fn gpu_tiles_pass_on_pocl() {
    let Some(pocl) = Pocl::new() else { return };
    let cases = pocl.0.cases_of(&format!("{} {EACH_KERNEL}", pocl.0.cases(&["kernels"])), 20);
    let cases = sample(cases, 4, |_| ());
    let words = format!("-b opencl:tiles=gpu {} --threads 2", pocl.0.select(&cases));
    pocl.check(&words, &[]).all_ok(cases.len());
}

fn oclgrind_finds_nothing(tiles: &str, unused: &str, one_in: usize) {
    let Some(pocl) = Pocl::new() else { return };
    let cases = sample(pocl.0.cases_of(pocl.0.cases(&["kernels"]), 30), one_in, group);
    let words = format!("-b opencl:tiles={tiles} {}", pocl.0.select(&cases));
    let Some((ran, log)) = pocl.under_oclgrind(&words) else { return };
    assert_eq!(log, "");
    let ran = ran.all_ok(cases.len());
    if is_whole(one_in) {
        launched_all_kernels(&pocl.0, &ran, LAUNCH, unused);
    }
}

#[test]
fn gpu_tiles_have_no_race_or_stray_access_under_oclgrind() {
    oclgrind_finds_nothing("gpu", "gemm_registers", 4);
}

#[test]
fn cpu_tiles_have_no_race_or_stray_access_under_oclgrind() {
    oclgrind_finds_nothing("cpu", "gemm_shared", 1);
}

#[test]
fn oclgrind_does_report_a_barrier_that_leaves_shared_memory_out() {
    let Some(pocl) = Pocl::new() else { return };
    let words = "-b opencl:flags=-Dbarrier=mem_fence -r sum/shape=500";
    let Some((_, log)) = pocl.under_oclgrind(words) else { return };
    assert_has(&log, "data race at local memory");
}

#[test]
fn each_way_of_having_no_device_has_its_own_message() {
    let Some(pocl) = Pocl::new() else { return };
    let broken = pocl.0.write("broken/libOpenCL.so.1", "");
    let folder = broken.parent().unwrap().to_str().unwrap();
    assert_has(&pocl.reason(&[("LD_LIBRARY_PATH", folder)]), "no OpenCL library (-2000)");
    assert_has(&pocl.reason(&[("OCL_ICD_VENDORS", folder)]), "no OpenCL platform (-1001)");
    assert_has(
        &pocl.reason(&[("POCL_DEVICES", "none")]),
        "Portable Computing Language has no devices",
    );
    assert_has(
        &pocl.reason(&[("OPENCL_DYLIB_PATH", "/no/such.so")]),
        "OPENCL_DYLIB_PATH: cannot load /no/such.so",
    );
}

#[test]
fn a_device_is_picked_by_index_or_name_and_a_cpu_is_labelled() {
    let Some(pocl) = Pocl::new() else { return };
    let two = [("POCL_DEVICES", "basic pthread")];
    let listed = pocl.command("backends --format json", &two).backend("opencl")["devices"].clone();
    assert_has(text(&listed[1]["name"]), "on platform 0: Portable Computing Language");
    assert_eq!(listed[1]["kind"], "cpu");
    let second = text(&listed[1]["name"]).split('-').next().unwrap().to_uppercase();
    let specs =
        format!("-b opencl -b opencl:device=1 -b opencl:platform=portable,device={second}-");
    let run = pocl.run(&format!("{specs} -r put_scalar --out run"), &two).exits(0).json();
    for (backend, index) in run["run"]["backends"].as_array().unwrap().iter().zip([0, 1, 1]) {
        assert!(
            text(&listed[index]["name"]).starts_with(text(&backend["facts"]["device"])),
            "{backend}"
        );
    }
    assert_has(
        &fs::read_to_string(pocl.0.path("work/run/report.txt")).unwrap(),
        "opencl is on the CPU device",
    );
    pocl.run(&format!("-b opencl:device=2 {TINY}"), &two)
        .exits(2)
        .says("there is no such device; 0 is ");
    pocl.run(&format!("-b opencl:platform=amd {TINY}"), &two)
        .exits(2)
        .says("no such platform; 0 is Portable");
}

#[test]
fn a_build_failure_shows_the_compilers_log() {
    let Some(pocl) = Pocl::new() else { return };
    let ran = pocl.command(&format!("run -v -b opencl:flags=-Dinputs=@ {TINY}"), &[]).exits(4);
    assert_has(&ran.stdout, "map does not compile: clBuildProgram gave CL_BUILD_PROGRAM_FAILURE");
    assert_has(&ran.stdout, "| error: map.c:");
}

#[test]
fn a_program_is_cached_by_its_source_and_options_and_survives_damage() {
    let Some(pocl) = Pocl::new() else { return };
    let own = pocl.0.path("cache/pocl");
    let compiles = |words: &str| {
        let _ = fs::remove_dir_all(pocl.0.path("work/run"));
        let variables = [("POCL_CACHE_DIR", own.to_str().unwrap())];
        let ran = pocl.run(&format!("{words} --api-log --out run"), &variables).all_ok(1);
        ApiLog::of(&pocl.0, &ran.results()[0]).arguments_of("clCreateProgramWithSource").len()
    };
    assert_eq!(compiles("-b opencl -r less/shape=9"), 1);
    // Without PoCL's own cache, so that ours must be whole.
    fs::remove_dir_all(&own).unwrap();
    assert_eq!(compiles("-b opencl -r less/shape=70"), 0);
    assert_eq!(compiles("-b opencl:cache=false -r less/shape=9"), 1);
    assert_eq!(compiles("-b opencl:flags=-cl-mad-enable -r less/shape=9"), 1);
    for file in fs::read_dir(pocl.0.path("cache/etalon/kernels")).unwrap() {
        fs::write(file.unwrap().path(), [7; 100]).unwrap();
    }
    assert_eq!(compiles("-b opencl -r less/shape=9"), 1);
}

#[test]
fn a_round_trip_and_a_cold_call_have_a_device_time_and_set_up_times() {
    let Some(pocl) = Pocl::new() else { return };
    for mode in ["--roundtrip", "--cold"] {
        let result = &pocl
            .run(&format!("-b opencl -r add/shape=999/in_place=true {mode}"), &[])
            .all_ok(1)
            .results()[0];
        assert!(result["device_time_ns"]["median"].as_f64() > Some(1.0), "{result}");
        assert!(
            ["prepare", "upload", "download"]
                .iter()
                .all(|part| result["setup_ns"][part].as_f64() > Some(0.0))
        );
    }
}

#[test]
fn device_time_comes_from_real_commands_and_not_from_markers() {
    let Some(pocl) = Pocl::new() else { return };
    let per_call = |words: &str| {
        let result = &pocl.with_fault("markers", words).all_ok(1).results()[0];
        result["device_time_ns"]["median"].as_f64()
    };
    // A warm trial is many calls, and a cold one is one.
    assert_eq!(per_call(&format!("-b opencl {TINY}")), Some(7000.0));
    assert_eq!(per_call(&format!("-b opencl {TINY} --cold")), Some(7000.0));
    if pocl.command("backends --format json", &[]).backend("clblast")["available"] != true {
        return skip("CLBlast");
    }
    // CLBlast's own kernels bypass the faulty library, which leaves the two fills around them.
    assert_eq!(per_call("-b clblast -r saxpy/n=9 --cold --timeout 600"), Some(14000.0));
}

#[test]
fn a_device_with_no_fp64_leaves_only_f64_unsupported() {
    let Some(pocl) = Pocl::new() else { return };
    let ran = pocl.with_fault("no fp64", &format!("-b opencl {TINY} -a dtype=f64,f32")).exits(0);
    assert_eq!(ran.column("status"), ["unsupported", "ok"]);
    assert_has(text(&ran.results()[0]["reason"]), "the device has no fp64");
    let ops = pocl.command_with_fault("no fp64", "ops add -b opencl --format json").exits(0);
    assert_eq!(Vec::from_iter(supported(&ops, "opencl")), ["add/bf16", "add/f16", "add/f32"]);
}

#[test]
fn lack_of_memory_and_a_lost_device_each_cost_one_result() {
    let Some(pocl) = Pocl::new() else { return };
    for (fault, reason) in
        [("small", "out of memory: clCreateBuffer"), ("lost", "the device is lost")]
    {
        let ran = pocl.with_fault(fault, "-b opencl -r add/shape=1000000,add/shape=5").exits(4);
        assert_eq!(ran.column("status"), ["error", "ok"]);
        assert_has(text(&ran.results()[0]["reason"]), reason);
    }
}

#[test]
fn clblast_passes_and_on_a_cpu_runs_only_on_request() {
    let Some(pocl) = Pocl::new() else { return };
    if pocl.command("backends --format json", &[]).backend("clblast")["available"] != true {
        return skip("CLBlast");
    }
    let ran = pocl.run("-r put_scalar", &[]).exits(0).says("add it with --require clblast");
    assert_eq!(ran.column("backend"), ["cpu", "ndarray", "opencl"]);
    pocl.command("ops put_scalar", &[]).exits(0).says("ask it with -b clblast");
    assert!(
        pocl.run("-r put_scalar --require clblast", &[])
            .exits(0)
            .column("backend")
            .contains(&"clblast".to_owned())
    );

    let cases = "-r gemm/m=17/n=19/k=33/lda=40/ldb=41/ldc=42/alpha=2 -a order=row,col -a trans_a=n,t -a trans_b=n,t -a beta=0,-1";
    // Otherwise PoCL would compile each of its kernels twice.
    let quick = [("POCL_WORK_GROUP_SPECIALIZATION", "0")];
    pocl.run(&format!("-b clblast {cases} --timeout 600"), &quick).all_ok(16);
    // A scalar by value in each form, and each kind of result.
    let others = "-r caxpy/n=9/alpha=2-1i/incx=2,zscal/n=9/alpha=1i/offset_x=3,sdot/n=9,scasum/n=9";
    pocl.check(&format!("-b clblast {others} --timeout 600"), &quick).all_ok(4);
    // Version 1.5.3 adds the offset of x to the place.
    let place = &pocl.check("-b clblast -r isamax/n=1", &quick).results()[0];
    assert!(
        place["status"] == "ok" || text(&place["reason"]).contains("is 257, expected 1"),
        "{place}"
    );
    if Path::new(OCLGRIND).exists() {
        pocl.run("-b clblast -r gemm/size=4", &[("OPENCL_DYLIB_PATH", OCLGRIND)])
            .exits(4)
            .says("linked to another OpenCL library");
    }
}
