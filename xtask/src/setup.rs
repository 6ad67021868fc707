//! Installs the libraries that Etalon can use and does not need.

use anyhow::Context;
use xshell::{Shell, cmd};

/// netlib's reference BLAS, and builds of the others for machines with no conda.
const DEBIAN: [&str; 3] = ["libblas3", "libopenblas0-pthread", "libblis4-pthread"];
/// Current builds, to benchmark against.
const CONDA_FORGE: [&str; 2] = ["libopenblas", "blis"];

pub fn install(shell: &Shell) -> anyhow::Result<()> {
    let has = |program: &str| cmd!(shell, "{program} --version").quiet().output().is_ok();
    if has("apt-get") {
        let sudo: &[&str] = if cmd!(shell, "id -u").read()? == "0" { &[] } else { &["sudo"] };
        cmd!(shell, "env {sudo...} apt-get update -qq").run()?;
        cmd!(shell, "env {sudo...} apt-get install -qq --yes --no-install-recommends {DEBIAN...}")
            .run()?;
    } else {
        eprintln!("no apt-get: install netlib's BLAS with your own package manager");
    }

    let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find(|program| has(program))
    else {
        eprintln!(
            "no micromamba, mamba or conda: install one, and run this again, for oneMKL and a current OpenBLAS"
        );
        return Ok(());
    };
    // The cblas plugin looks here.
    let prefix = dirs::data_dir().context("no home folder")?.join("etalon/vendor");
    let verb = if prefix.join("conda-meta").exists() { "install" } else { "create" };
    let mkl = cfg!(target_arch = "x86_64").then_some("mkl");
    cmd!(shell, "{conda} {verb} --yes --quiet --prefix {prefix} --override-channels -c conda-forge {CONDA_FORGE...} {mkl...}").run()?;
    Ok(())
}
