//! The CUDA plugin, unchanged, on the stand-ins of `tests/stand-in` and with the real NVRTC.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use super::{
    EACH_KERNEL, all_ops_in, kernels_but, launched_all_kernels, sample_in_low_precision,
    sample_of_routines,
};
use crate::api_log::ApiLog;
use crate::harness::{Ran, Sandbox, announce_skip, assert_has, root, skip, text, vendor_folder};
use crate::model::files::{example, in_half_precision};
use crate::sample::{is_whole, routine, sample};
use crate::support::{QUERIES, supported};

const LAUNCH: &str = "cuLaunchKernel";
const TINY: &str = "-r add/shape=5";

/// A stand-in, by its file's name and its version as CUDA numbers them.
type Part = (&'static str, u32);
const DRIVER: Part = ("libcuda", 13000);
const NVRTC: Part = ("libnvrtc", 13000);
const CUBLAS: Part = ("libcublas", 13000);

/// Builds a stand-in once, and gives its file, which is named as the real library's.
fn stand_in(part @ (name, version): Part) -> PathBuf {
    static BUILT: Mutex<BTreeMap<Part, PathBuf>> = Mutex::new(BTreeMap::new());
    let driver = (name == "libcublas").then(|| stand_in(DRIVER));
    let build = || {
        let (sources, major) = (root().join("tests/stand-in"), version / 1000);
        let (source, file) = match name {
            "libcuda" => ("driver", "libcuda.so.1".to_owned()),
            _ => (&name[3..], format!("{name}.so.{major}")),
        };
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("stand-in-{version}"));
        fs::create_dir_all(&folder).unwrap();
        // Renamed into place, since a test in another process may have it loaded.
        let partial = folder.join(format!("{file}.{}", std::process::id()));
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++17", "-O1", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"]);
        compiler.args([
            format!("-DVERSION={version}"),
            format!("-DMAJOR={major}"),
            format!("-DFOLDER={sources:?}"),
        ]);
        compiler
            .arg(format!("-Wl,-soname,{file}"))
            .arg(sources.join(format!("{source}.cpp")))
            .args(driver);
        assert!(compiler.arg("-o").arg(&partial).status().unwrap().success());
        fs::rename(partial, folder.join(&file)).unwrap();
        folder.join(file)
    };
    BUILT.lock().unwrap().entry(part).or_insert_with(build).clone()
}

/// Whether this machine has a library of its own that would be found ahead of those in wheels.
fn is_installed(name: &str) -> bool {
    let listed = Command::new("/sbin/ldconfig").arg("-p").output().unwrap().stdout;
    let toolkit = ["/usr/local/cuda", "/opt/cuda"].iter().any(|folder| Path::new(folder).exists());
    let is_there = toolkit || String::from_utf8_lossy(&listed).contains(&format!("{name}.so"));
    if is_there {
        announce_skip(&format!("a machine with no {name} of its own"));
    }
    is_there
}

/// A sandbox with some stand-ins on the loader's path.
struct Machine(Sandbox);

impl Machine {
    fn with(parts: &[Part]) -> Option<Machine> {
        if Command::new("c++").arg("--version").output().is_err() {
            skip("a C++ compiler");
            return None;
        }
        let machine = Machine(Sandbox::with_plugin("cuda"));
        for &part in parts {
            let file = machine.place(part, "lib");
            // cudarc asks for this name first, and must not get a real library by it.
            symlink(&file, file.with_file_name(format!("{}.so", part.0))).unwrap();
        }
        Some(machine)
    }

    fn whole() -> Option<Machine> {
        Machine::with(&[DRIVER, NVRTC, CUBLAS])
    }

    fn place(&self, part: Part, folder: &str) -> PathBuf {
        let built = stand_in(part);
        self.0.write(
            &format!("{folder}/{}", built.file_name().unwrap().display()),
            fs::read(&built).unwrap(),
        )
    }

    fn prepared(&self, mut command: Command, variables: &[(&str, &str)]) -> Ran {
        for variable in ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "ETALON_LIBRARY_PATH"] {
            command.env_remove(variable);
        }
        command.env("LD_LIBRARY_PATH", self.0.path("lib")).env("PYTHONPATH", self.0.path("site"));
        Ran::of(command.envs(variables.iter().copied()))
    }

    fn run(&self, words: &str, variables: &[(&str, &str)]) -> Ran {
        self.prepared(
            self.0.command(&format!("run --format json -n 1 --no-roofline {words}")),
            variables,
        )
    }

    fn check(&self, words: &str) -> Ran {
        self.prepared(self.0.command(&format!("check --format json {words}")), &[])
    }

    /// Why a backend is unusable, which a run that names it must also say.
    #[track_caller]
    fn reason(&self, backend: &str, variables: &[(&str, &str)]) -> String {
        let row = self
            .prepared(self.0.command("backends --format json"), variables)
            .exits(0)
            .backend(backend);
        self.run(&format!("-b {backend} {TINY}"), variables).exits(4).says(text(&row["reason"]));
        text(&row["reason"]).to_owned()
    }
}

fn fact(ran: &Ran, backend: usize, key: &str) -> String {
    text(&ran.json()["run"]["backends"][backend]["facts"][key]).to_owned()
}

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

/// A machine with the stand-in driver, and the NVRTC of the wheel that `cargo xtask setup` installs.
fn with_real_nvrtc() -> Option<Machine> {
    let wheels = vendor_folder().join("wheels");
    if !wheels.join("nvidia/cu13/lib/libnvrtc.so.13").exists() {
        skip("the nvidia-cuda-nvrtc wheel");
        return None;
    }
    let machine = Machine::with(&[DRIVER])?;
    machine.0.share_vendor_folder();
    Some(machine)
}

/// The stand-in loads only code for its own architecture that has the kernel, and then refuses to run it.
#[track_caller]
fn compiled_and_loaded(ran: &Ran) {
    for reason in ran.column("reason") {
        assert_has(&reason, "cuLaunchKernel gave CUDA_ERROR_NOT_SUPPORTED");
    }
}

fn nvrtc_compiles_every_kernel(architecture: &str, which: &str, one_in: usize) {
    let Some(machine) = with_real_nvrtc() else { return };
    let cases = machine.0.cases_of(&format!("{} {which}", machine.0.cases(&["kernels"])), 20);
    let selection = machine.0.select(&sample(cases, one_in, |_| ()));
    let words = format!("-b cuda {selection} --api-log --out run");
    let ran = machine.run(&words, &[("STAND_IN_ARCH", architecture)]).exits(4);
    assert_eq!(fact(&ran, 0, "flags"), format!("--gpu-architecture=sm_{architecture}"));
    compiled_and_loaded(&ran);
    if !is_whole(one_in) {
        return;
    }
    // Only a case's first launch is tried, but all its kernels have been loaded by then.
    let loads = |result| ApiLog::of(&machine.0, result).arguments_of("cuModuleGetFunction");
    let loaded = ran.results().iter().flat_map(loads).collect::<Vec<_>>().join("\n");
    kernels_but("gemm_registers")
        .iter()
        .for_each(|kernel| assert_has(&loaded, &format!("name=\"{kernel}\"")));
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
fn nvrtc_compiles_the_kernel_of_the_roofline() {
    let Some(machine) = with_real_nvrtc() else { return };
    compiled_and_loaded(&machine.run("-b cuda:peaks=true -r gemm/size=8", &[]).exits(4));
}

#[test]
fn nvrtc_compiles_every_kernel_for_sm_80() {
    nvrtc_compiles_every_kernel("80", EACH_KERNEL, 1);
}

#[test]
fn nvrtc_compiles_every_kernel_for_sm_90() {
    nvrtc_compiles_every_kernel("90", "", 10);
}

#[test]
fn nvrtc_gives_a_newer_device_ptx_serves_turing_and_shows_its_log() {
    let Some(machine) = with_real_nvrtc() else { return };
    let ran = machine.run(&format!("-b cuda {TINY}"), &[("STAND_IN_ARCH", "250")]);
    assert_has(&fact(&ran, 0, "flags"), "--gpu-architecture=compute_");
    compiled_and_loaded(&ran);
    compiled_and_loaded(
        &machine.run(&format!("-b cuda {TINY}"), &[("STAND_IN_ARCH", "75")]).exits(4),
    );
    let ran = machine.run(&format!("-b cuda:flags=-Dinputs=@ {TINY}"), &[]).exits(4);
    assert_has(
        &ran.column("reason")[0],
        "map does not compile: nvrtcCompileProgram gave NVRTC_ERROR_COMPILATION\nmap.c(",
    );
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

#[test]
fn the_kits_script_leaves_one_archive_and_fails_if_a_stage_does() {
    let Some(machine) = Machine::whole() else { return };
    let script = machine.0.path("bin/run");
    fs::copy(root().join("xtask/kit/run"), &script).unwrap();
    for name in ["large", "kernels", "benchmark"] {
        machine.0.write(
            &format!("bin/{name}.toml"),
            "[[case]]\nid = 'gemm/size=4'\n[[case]]\nid = 'add/shape=9'",
        );
    }
    let sanitizer = machine.0.write(
        "toolkit/bin/compute-sanitizer",
        "#!/bin/sh\nwhile [ \"${1#--}\" != \"$1\" ]; do shift; done\nexec \"$@\"\n",
    );
    fs::set_permissions(sanitizer, fs::metadata(&script).unwrap().permissions()).unwrap();
    let toolkit = machine.0.path("toolkit");
    let kit = |folder: &str, lose: &str| {
        let mut command = Command::new("bash");
        command.arg(&script).arg(machine.0.path(folder)).arg("add/shape=7,gemm/size=3");
        machine
            .prepared(command, &[("CUDA_HOME", toolkit.to_str().unwrap()), ("STAND_IN_LOSE", lose)])
    };
    let ran = kit("good results", "").exits(0);
    for line in ["check: passed", "racecheck: passed", "x cuBLAS", "% of the copy bandwidth"] {
        assert_has(&ran.stdout, line);
    }
    let archives: Vec<_> = fs::read_dir(machine.0.path("good results"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    assert_eq!(archives.len(), 1);
    let listed = Ran::of(Command::new("tar").arg("-tf").arg(&archives[0])).stdout;
    assert!(
        ["summary.txt", "check/1/results.jsonl", "benchmark/report.txt"]
            .iter()
            .all(|file| listed.contains(file)),
        "{listed}"
    );
    assert_has(&kit("bad results", "map").exits(1).stdout, "check: FAILED");
}
