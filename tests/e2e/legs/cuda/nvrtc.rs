//! The real NVRTC compiles the kernels, which the stand-in driver loads.

use super::machine::{DRIVER, Machine, TINY, fact};
use crate::api_log::ApiLog;
use crate::harness::{Ran, assert_has, skip, vendor_folder};
use crate::legs::{EACH_KERNEL, kernels_but};
use crate::sample::{is_whole, sample};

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

fn it_compiles_every_kernel(architecture: &str, which: &str, one_in: usize) {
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
fn it_compiles_the_kernel_of_the_roofline() {
    let Some(machine) = with_real_nvrtc() else { return };
    compiled_and_loaded(&machine.run("-b cuda:peaks=true -r gemm/size=8", &[]).exits(4));
}

#[test]
fn it_compiles_every_kernel_for_sm_80() {
    it_compiles_every_kernel("80", EACH_KERNEL, 1);
}

#[test]
fn it_compiles_every_kernel_for_sm_90() {
    it_compiles_every_kernel("90", "", 10);
}

#[test]
fn it_gives_a_newer_device_ptx_serves_turing_and_shows_its_log() {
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
