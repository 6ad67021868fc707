//! Installs the libraries that Etalon can use and does not need, and the tools that test it.

mod ggml;
pub mod llama_cpp;

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::{Shell, cmd};

/// What one leg of the tests needs, from each source.
struct Needs {
    plugin: &'static str,
    debian: &'static [&'static str],
    conda_forge: &'static [&'static str],
    pypi: &'static [&'static str],
}

/// Stands for the tests and chores that are in no leg.
pub const NO_PLUGIN: &str = "";
const NOTHING: Needs = Needs { plugin: NO_PLUGIN, debian: &[], conda_forge: &[], pypi: &[] };
const NEEDS: [Needs; 11] = [
    Needs { plugin: "cpu", debian: &["valgrind"], ..NOTHING },
    Needs {
        plugin: "cblas",
        // netlib's reference BLAS, and builds of the others for machines with no conda.
        debian: &["libblas3", "libopenblas0-pthread", "libblis4-pthread"],
        // Current builds, to benchmark against.
        conda_forge: if cfg!(target_arch = "x86_64") {
            &["libopenblas", "blis", "mkl"]
        } else {
            &["libopenblas", "blis"]
        },
        ..NOTHING
    },
    // What builds it, because conda-forge's build uses no AVX.
    Needs { plugin: "ggml", debian: &["cmake", "g++", "make", "python3-pip"], ..NOTHING },
    // Its OpenMP build, whose thread count can be set.
    Needs { plugin: "onednn", conda_forge: &["onednn=3.*=omp*"], ..NOTHING },
    Needs {
        plugin: "opencl",
        debian: &["ocl-icd-libopencl1", "pocl-opencl-icd", "libclblast1", "oclgrind"],
        ..NOTHING
    },
    Needs {
        plugin: "cuda",
        debian: &["g++", "libblas3", "python3-pip"],
        pypi: &["nvidia-cuda-nvrtc==13.0.88"],
        ..NOTHING
    },
    // The library, and the package with ONNX's own tests and networks.
    Needs {
        plugin: "onnxruntime",
        debian: &["python3-pip"],
        pypi: &["onnxruntime==1.32.0", "onnx==1.24.0"],
        ..NOTHING
    },
    // The programs that reports and exports are tried in.
    Needs {
        debian: &[
            "chromium",
            "chromium-driver",
            "libbenchmark-tools",
            "python3-jsonschema",
            "python3-pandas",
            "python3-scipy",
            "python3-selenium",
        ],
        ..NOTHING
    },
    // Programs to record.
    Needs {
        debian: &["gfortran", "libblas-dev", "linux-perf", "python3-pip"],
        pypi: &["scikit-learn==1.9.1"],
        ..NOTHING
    },
    // An independent decoder of the block formats.
    Needs { debian: &["python3-pip"], pypi: &["gguf==0.19.0"], ..NOTHING },
    // For no leg, but for `cargo xtask lint`, `wheel` and `bench-peers`.
    Needs {
        debian: &["python3-pip", "python3-venv", "time"],
        conda_forge: &["actionlint", "maturin", "ruff", "shellcheck"],
        pypi: &["mypy==2.4.1"],
        ..NOTHING
    },
];

/// An environment of its own for the Python backends, with builds that need no CUDA.
const PYTHON: [&str; 7] =
    ["python=3.12", "pip", "numpy", "ml_dtypes", "pytorch=*=cpu_generic*", "jaxlib=*=cpu*", "jax"];
/// In that environment: the peer of the decoders' lowering, a writer of GGUF, what llama.cpp's converter imports, and
/// what exports and quantises ONNX models.
const PYTHON_PYPI: [&str; 5] = [
    "transformers==5.27.1",
    "gguf==0.19.0",
    "sentencepiece",
    "onnx==1.24.0",
    "onnxruntime==1.32.0",
];

/// Where the plugins look for libraries.
pub fn vendor_folder() -> anyhow::Result<PathBuf> {
    Ok(dirs::data_dir().context("no home folder")?.join("etalon/vendor"))
}

/// Installs what these plugins need, or everything if there are none.
pub fn install(shell: &Shell, plugins: &[String]) -> anyhow::Result<()> {
    let wanted = NEEDS
        .iter()
        .filter(|needs| plugins.is_empty() || plugins.iter().any(|name| name == needs.plugin));
    let all = |source: fn(&Needs) -> &'static [&'static str]| -> Vec<&str> {
        wanted.clone().flat_map(source).copied().collect()
    };
    let prefix = vendor_folder()?;
    from_debian(shell, &all(|needs| needs.debian))?;
    from_conda_forge(shell, &prefix, &all(|needs| needs.conda_forge))?;
    from_pypi(shell, &prefix.join("wheels"), &all(|needs| needs.pypi))?;
    if plugins.is_empty() || plugins.iter().any(|name| name == "python") {
        from_conda_forge(shell, &prefix.join("python"), &PYTHON)?;
        let python = prefix.join("python/bin/python3");
        if python.exists() {
            cmd!(shell, "{python} -m pip install --quiet --only-binary :all: {PYTHON_PYPI...}")
                .run()?;
        }
    }
    if wanted.clone().any(|needs| needs.plugin == "ggml") {
        ggml::install(shell, &prefix.join("ggml"))?;
    }
    Ok(())
}

fn has(shell: &Shell, program: &str) -> bool {
    cmd!(shell, "{program} --version").quiet().output().is_ok()
}

/// The first of these programs that is installed, if there are packages for it to install.
fn installer<'a>(shell: &Shell, programs: &[&'a str], packages: &[&str]) -> Option<&'a str> {
    if packages.is_empty() {
        return None;
    }
    let found = programs.iter().copied().find(|program| has(shell, program));
    if found.is_none() {
        eprintln!(
            "no {}, so these are not installed: {}",
            programs.join(" or "),
            packages.join(", ")
        );
    }
    found
}

pub fn from_debian(shell: &Shell, packages: &[&str]) -> anyhow::Result<()> {
    let Some(apt) = installer(shell, &["apt-get"], packages) else { return Ok(()) };
    let sudo: &[&str] = if cmd!(shell, "id -u").read()? == "0" { &[] } else { &["sudo"] };
    cmd!(shell, "env {sudo...} {apt} update -qq").run()?;
    Ok(cmd!(shell, "env {sudo...} {apt} install -qq --yes --no-install-recommends {packages...}")
        .run()?)
}

pub fn from_conda_forge(shell: &Shell, prefix: &Path, packages: &[&str]) -> anyhow::Result<()> {
    let Some(conda) = installer(shell, &["micromamba", "mamba", "conda"], packages) else {
        return Ok(());
    };
    // With this file, the folder is an environment, whatever else is in it already.
    if !shell.path_exists(prefix.join("conda-meta/history")) {
        shell.write_file(prefix.join("conda-meta/history"), "")?;
    }
    Ok(cmd!(shell, "{conda} install --yes --quiet --prefix {prefix} --override-channels -c conda-forge {packages...}").run()?)
}

fn from_pypi(shell: &Shell, target: &Path, packages: &[&str]) -> anyhow::Result<()> {
    let Some(python) = installer(shell, &["python3"], packages) else { return Ok(()) };
    Ok(cmd!(shell, "{python} -m pip install --quiet --upgrade --only-binary :all: --target {target} {packages...}").run()?)
}
