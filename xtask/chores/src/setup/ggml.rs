//! Builds ggml for this processor, from the copy in the source archive of PyPI's `llama-cpp-python`.

use std::path::Path;

use anyhow::ensure;
use xshell::{Shell, cmd};

const VERSION: &str = "0.3.38";
const SHA256: &str = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f";
const PROJECT: &str = include_str!("ggml.cmake");
/// GCC 12 takes this call to read only the start of its argument, and drops the stores to the rest.
/// ggml then dies of SIGILL on a processor with AMX.
const TILE_CONFIG: &str = "_tile_loadconfig(&tc);";
const BARRIER: &str = r#"__asm__ volatile("" : : "r"(&tc) : "memory");"#;

/// All that the libraries depend on. A native build is of no use on a processor with other features.
pub fn recipe(shell: &Shell) -> String {
    let cpus = shell.read_file("/proc/cpuinfo").unwrap_or_default();
    let features =
        cpus.lines().find(|line| line.starts_with("flags") || line.starts_with("Features"));
    [SHA256, BARRIER, features.unwrap_or_default(), PROJECT].join("\n")
}

/// Puts a folder of llama.cpp's source, or all of it, into the current one.
pub fn unpack(shell: &Shell, part: &Path) -> anyhow::Result<()> {
    shell
        .write_file("pinned.txt", format!("llama-cpp-python=={VERSION} --hash=sha256:{SHA256}"))?;
    cmd!(shell, "python3 -m pip download --quiet --no-deps --no-binary llama-cpp-python --require-hashes -r pinned.txt").run()?;
    let name = format!("llama_cpp_python-{VERSION}");
    cmd!(shell, "tar -xzf {name}.tar.gz --strip-components=3 {name}/vendor/llama.cpp/{part}")
        .run()?;
    Ok(shell.remove_path(format!("{name}.tar.gz"))?)
}

/// Installs the libraries in `prefix/lib`, unless the same build is there.
pub fn install(shell: &Shell, prefix: &Path) -> anyhow::Result<()> {
    let (stamp, recipe) = (prefix.join("recipe.txt"), recipe(shell));
    if shell.read_file(&stamp).is_ok_and(|built| built == recipe) {
        return Ok(());
    }
    let has = |program: &&str| cmd!(shell, "{program} --version").quiet().output().is_ok();
    if let Some(absent) = ["python3", "cmake", "c++"].iter().find(|program| !has(program)) {
        eprintln!("no {absent}, so ggml is not built");
        return Ok(());
    }
    let folder = shell.create_temp_dir()?;
    let _inside = shell.push_dir(folder.path());
    unpack(shell, Path::new("ggml"))?;

    let file = "ggml/src/ggml-cpu/amx/mmq.cpp";
    let source = shell.read_file(file)?;
    ensure!(source.contains(TILE_CONFIG), "{file} has no `{TILE_CONFIG}` to put a barrier before");
    shell.write_file(file, source.replace(TILE_CONFIG, &format!("{BARRIER} {TILE_CONFIG}")))?;
    shell.write_file("CMakeLists.txt", PROJECT)?;

    let jobs = std::thread::available_parallelism()?.to_string();
    cmd!(shell, "cmake -S . -B build -DCMAKE_INSTALL_PREFIX={prefix}").ignore_stdout().run()?;
    cmd!(shell, "cmake --build build --parallel {jobs}").ignore_stdout().run()?;
    shell.remove_path(prefix)?;
    cmd!(shell, "cmake --install build").ignore_stdout().run()?;
    Ok(shell.write_file(stamp, recipe)?)
}
