//! The CUDA plugin, unchanged, on the stand-ins of `tests/stand-in`.

mod kit;
mod machine;
mod nvrtc;

use std::fs;
use std::path::PathBuf;

use self::machine::{CUBLAS, DRIVER, Machine, NVRTC, TINY, fact, is_installed};
use super::{all_ops_in, launched_all_kernels, sample_in_low_precision, sample_of_routines};
use crate::api_log::ApiLog;
use crate::harness::{assert_has, text};
use crate::model::files::{example, in_half_precision};
use crate::sample::{routine, sample};
use crate::support::{QUERIES, supported};

const LAUNCH: &str = "cuLaunchKernel";

#[test]
fn cuda_passes_on_the_stand_in() {
    let Some(machine) = Machine::whole() else { return };
    let cases = machine.0.cases(&["kernels"]);
    let ran = machine.run(&format!("-b cuda {cases} --api-log --out run"), &[]).all_ok(30);
    launched_all_kernels(&machine.0, &ran, LAUNCH, "gemm_registers");
    let cases = sample_of_routines(&machine.0, &["f32", "c64"]);
    machine.check(&format!("-b cuda {}", machine.0.select(&cases))).all_ok(cases.len());
    // As many as an H100 has, so that work is cut as it would be there.
    let cases = "-r gemm/m=70/n=40/k=1300/beta=2,gemm/m=1/n=260/k=2100,sum/shape=3x400001/axis=1,sum/shape=9001x40/axis=0";
    machine.run(&format!("-b cuda {cases}"), &[("STAND_IN_UNITS", "132")]).all_ok(4);
}

#[test]
fn low_precision_passes_on_the_stand_in() {
    let Some(machine) = Machine::whole() else { return };
    let cases = sample_in_low_precision(&machine.0, "bf16", 100);
    machine.check(&format!("-b cuda {}", machine.0.select(&cases))).all_ok(cases.len());
    in_half_precision().save(&machine.0);
    let command = machine.0.command("model m.onnx -b cuda -n 1 --format json");
    machine.prepared(command, &[]).all_ok(1);
}

#[test]
fn asking_what_is_supported_compiles_nothing() {
    let Some(machine) = Machine::whole() else { return };
    let etalon = |words| machine.prepared(machine.0.command(words), &[]).exits(0);
    for words in QUERIES {
        etalon(words);
    }
    let ops = etalon("ops --format json");
    assert_eq!(supported(&ops, "cuda"), supported(&ops, "cpu"));
    assert!(supported(&ops, "cublas").contains("gemm/f32"));
    let cache = machine.0.path("cache/etalon/kernels");
    assert!(!cache.exists());
    machine.check(&format!("-b cuda {TINY}")).all_ok(1);
    assert!(cache.exists());
}

#[test]
fn cuda_runs_a_model_on_the_stand_in() {
    let Some(machine) = Machine::whole() else { return };
    let command = machine.0.command(&format!("model {} -b cuda -n 1 --format json", example()));
    let result = &machine.prepared(command, &[]).all_ok(1).results()[0];
    assert!(
        result["model"]["steps_checked"] == 9 && result["device_time_ns"].is_object(),
        "{result}"
    );
}

#[test]
fn cuda_decodes_on_the_stand_in() {
    let Some(machine) = Machine::whole() else { return };
    machine.0.write_decoders();
    let words = "model q4_0.gguf -b cuda --prompt 0 --generate 2 --depth 5 -n 1 --no-roofline --format json";
    let result = &machine.prepared(machine.0.command(words), &[]).all_ok(1).results()[0];
    assert!(result["device_time_ns"].is_object(), "{result}");
}

#[test]
fn cublas_passes_on_the_stand_in_and_is_strict_unless_told() {
    let Some(machine) = Machine::whole() else { return };
    let cases = sample(machine.0.cases_of(&all_ops_in(&["f32", "c64"]), 4000), 4, routine);
    let results = machine.check(&format!("-b cublas {}", machine.0.select(&cases))).results();
    assert_eq!(results.len(), cases.len());
    for result in results {
        let is_expected = match text(&result["status"]) {
            "unsupported" => {
                !text(&result["family"]).starts_with("level")
                    || text(&result["reason"]).contains("no call for this row-major")
            }
            // The BLAS behind the stand-in may be netlib's, whose rotmg has a bug.
            status => {
                status == "ok" || (status == "wrong" && text(&result["case"]).contains("scale_d"))
            }
        };
        assert!(is_expected, "{result}");
    }
    let ran = machine.run("-b cublas -b cublas:math=tf32 -r gemm/size=40", &[]).all_ok(2);
    let errors: Vec<_> = ran
        .results()
        .iter()
        .map(|result| result["check"]["absolute"]["max"].as_f64().unwrap())
        .collect();
    assert!(errors[0] < 1e-5 && errors[1] > 1e-4, "{errors:?}");
    machine
        .run("-b cublas:math=bf16 -r gemm/size=4", &[])
        .exits(2)
        .says("it must be strict or tf32");
    machine.run("-b cuda:math=tf32 -r gemm/size=4", &[]).exits(2).says("there is no option `math`");
}

#[test]
fn cublas_runs_low_precision_products_through_gemm_ex() {
    let Some(machine) = Machine::whole() else { return };
    let all = machine.0.cases_of("-r gemm/dtype=f16,gemm/dtype=bf16,gemm/dtype=i8", 100);
    let cases = sample(all, 4, |case| case.dtype().to_string());
    for result in machine.check(&format!("-b cublas {}", machine.0.select(&cases))).results() {
        if result["status"] != "ok" {
            assert_has(text(&result["reason"]), "in i8, cuBLAS needs each row or column");
        }
    }
    let cases = "-r gemm/dtype=i8/m=5/n=8/k=12/beta=1,gemm/dtype=bf16/out=f32/size=3";
    machine.check(&format!("-b cublas {cases}")).all_ok(2);
    let turing = machine.run(&format!("-b cublas {cases}"), &[("STAND_IN_ARCH", "75")]);
    assert_eq!(turing.column("status"), ["ok", "unsupported"]);
}

#[test]
fn a_gpu_has_a_roof_of_its_own_which_its_library_shares() {
    let Some(machine) = Machine::whole() else { return };
    let command =
        machine.0.command("run --format json -n 1 -b cublas -b cuda -b cpu -r gemm/size=8");
    let run = &machine.prepared(command, &[]).all_ok(3).json()["run"];
    let [cublas, cuda, cpu] = [0, 1, 2].map(|backend| &run["backends"][backend]["roof"]);
    assert!(cublas == cuda && cuda["is_host"] == false && cpu["is_host"] == true, "{run}");
    assert!(cuda["f64_gflops"].as_f64() > Some(0.0) && cuda["cache_bytes"] == 1 << 20, "{cuda}");
}

#[test]
fn each_missing_part_has_its_own_message() {
    let Some(whole) = Machine::whole() else { return };
    assert_has(
        &whole.reason("cuda", &[("STAND_IN_DEVICES", "0")]),
        "the NVIDIA driver finds no device",
    );
    let old = Machine::with(&[("libcuda", 11080)]).unwrap();
    assert_has(&old.reason("cuda", &[]), "is for CUDA 11.8; update it");
    let mixed = Machine::with(&[("libcuda", 12040), NVRTC]).unwrap();
    assert_has(&mixed.reason("cuda", &[]), "is NVRTC 13.0, which does not suit a CUDA 12.4 driver");
    if is_installed("libcuda") || is_installed("libnvrtc") {
        return;
    }
    assert_has(&Machine::with(&[]).unwrap().reason("cuda", &[]), "no NVIDIA driver");
    let bare = Machine::with(&[DRIVER]).unwrap();
    // With no Python, whose own packages might have the libraries.
    assert_has(&bare.reason("cuda", &[("PATH", "/none")]), "run `pip install nvidia-cuda-nvrtc`");
    assert_has(&bare.reason("cublas", &[("PATH", "/none")]), "run `pip install nvidia-cublas`");
}

#[test]
fn a_cuda_12_driver_gets_its_own_libraries_from_wheels_or_a_toolkit_and_has_a_clock() {
    let Some(machine) = Machine::with(&[("libcuda", 12040)]) else { return };
    if is_installed("libnvrtc") || is_installed("libcublas") {
        return;
    }
    machine.place(NVRTC, "site/nvidia/cu13/lib");
    let nvrtc = machine.place(("libnvrtc", 12040), "site/nvidia/cuda_nvrtc/lib");
    let cublas = machine.place(("libcublas", 12040), "toolkit/lib64");
    let toolkit = machine.0.path("toolkit");
    let ran = machine
        .run("-b cuda -b cublas -r gemm/size=4", &[("CUDA_HOME", toolkit.to_str().unwrap())])
        .all_ok(2);
    assert_eq!(
        [0, 1].map(|backend| PathBuf::from(fact(&ran, backend, "library"))),
        [nvrtc, cublas].map(|file| file.canonicalize().unwrap())
    );
    assert!(ran.results().iter().all(|result| result["device_time_ns"].is_object()));
}

#[test]
fn a_gpu_before_turing_gets_cuda_12_libraries_on_a_cuda_13_driver() {
    let Some(whole) = Machine::whole() else { return };
    // With no Python, whose own packages might have the libraries.
    let volta = [("STAND_IN_ARCH", "70"), ("PATH", "/none")];
    let backends = [("cuda", "nvidia-cuda-nvrtc-cu12"), ("cublas", "nvidia-cublas-cu12")];
    for (backend, wheel) in backends {
        let reason = whole.reason(backend, &volta);
        assert_has(&reason, "13.0, which does not suit an sm_70 device");
        assert_has(&reason, wheel);
    }
    if is_installed("libnvrtc") || is_installed("libcublas") {
        return;
    }
    let machine = Machine::with(&[DRIVER]).unwrap();
    for part in [NVRTC, CUBLAS] {
        machine.place(part, "site/nvidia/cu13/lib");
    }
    for (backend, wheel) in backends {
        let reason = machine.reason(backend, &volta);
        assert_has(&reason, "was not found for an sm_70 device");
        assert_has(&reason, wheel);
    }
    machine.place(("libnvrtc", 12040), "site/nvidia/cuda_nvrtc/lib");
    machine.place(("libcublas", 12040), "site/nvidia/cublas/lib");
    for (architecture, major) in [("70", " 12."), ("75", " 13.")] {
        let words = "-b cuda -b cublas -r axpy/n=4";
        let ran = machine.run(words, &[("STAND_IN_ARCH", architecture)]).all_ok(2);
        (0..2).for_each(|backend| assert_has(&fact(&ran, backend, "library_version"), major));
    }
}

#[test]
fn a_device_is_picked_by_index_or_name_and_each_mode_of_timing_passes() {
    let Some(machine) = Machine::whole() else { return };
    let specs = "-b cuda -b cuda:device=1 -b 'cublas:device=in b'";
    for mode in ["--roundtrip", "--cold"] {
        let ran = machine.run(&format!("{specs} -r gemm/size=5/beta=2 {mode}"), &[]).all_ok(3);
        assert_eq!(
            [0, 1, 2].map(|backend| fact(&ran, backend, "device")[..10].to_owned()),
            ["stand-in A", "stand-in B", "stand-in B"]
        );
    }
    machine.run(&format!("-b cuda:device=stand {TINY}"), &[]).exits(2).says("it fits several");
}

#[test]
fn a_compute_mode_that_refuses_a_context_is_named() {
    let Some(machine) = Machine::whole() else { return };
    let locks = machine.0.path("lib");
    let exclusive = [("STAND_IN_MODE", "3"), ("STAND_IN_LOCKS", locks.to_str().unwrap())];
    let ran = machine.run("-b cuda -b cublas -r axpy/n=4", &exclusive).exits(4);
    assert_eq!(ran.column("status"), ["ok"]);
    ran.says("the GPU is in exclusive-process mode, and another process holds it");
    // Both remedies that the message gives. The roofline needs a second process, so there is none.
    machine.run("-b cuda -b cublas:device=1 -r axpy/n=4", &exclusive).all_ok(2);
    let alone = machine.0.command("run --format json -n 1 -b cuda -r axpy/n=4");
    let run = &machine.prepared(alone, &exclusive).all_ok(1).json()["run"];
    assert!(run["backends"][0]["roof"].is_null(), "{run}");
    machine
        .run("-b cublas -r axpy/n=4", &[("STAND_IN_MODE", "2")])
        .exits(4)
        .says("the GPU's compute mode is prohibited");
}

#[test]
fn a_kernel_is_compiled_once_for_each_architecture() {
    let Some(machine) = Machine::whole() else { return };
    let compiles = |architecture| {
        let _ = fs::remove_dir_all(machine.0.path("work/run"));
        let ran = machine
            .run("-b cuda -r less/shape=9 --api-log --out run", &[("STAND_IN_ARCH", architecture)])
            .all_ok(1);
        ApiLog::of(&machine.0, &ran.results()[0]).calls_of("nvrtcCompileProgram").len()
    };
    assert_eq!(["90", "90", "80", "80"].map(compiles), [1, 0, 1, 0]);
}

#[test]
fn lack_of_memory_a_lost_device_and_a_crash_each_cost_one_result_and_end_its_log() {
    let Some(machine) = Machine::whole() else { return };
    let faults = [
        ("STAND_IN_BYTES", "1000000"),
        ("STAND_IN_LOSE", "convolve"),
        ("STAND_IN_ABORT", "fold_along"),
    ];
    let cases = "-r add/shape=200000,convolve/size=9,sum/shape=9,add/shape=5";
    let ran = machine.run(&format!("-b cuda {cases} --api-log --out run"), &faults).exits(4);
    assert_eq!(ran.column("status"), ["error", "error", "crashed", "ok"]);
    let endings = [
        ("out of memory: cuMemAlloc_v2 gave", ["cuMemAlloc_v2", "CUDA_ERROR_OUT_OF_MEMORY"]),
        (
            "the device is lost: cuStreamSynchronize gave",
            ["cuStreamSynchronize", "CUDA_ERROR_ILLEGAL_ADDRESS"],
        ),
        ("killed by SIGABRT in run", [LAUNCH, "did not return"]),
    ];
    for (result, (reason, last)) in ran.results().iter().zip(endings) {
        assert_has(text(&result["reason"]), reason);
        assert_eq!(ApiLog::of(&machine.0, result).last(), last);
    }
}
