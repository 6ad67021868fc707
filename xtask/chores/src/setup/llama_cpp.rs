//! Builds llama.cpp's tools on the installed ggml, from the same source, as peers for the benchmarks.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use xshell::{Shell, cmd};

use super::{ggml, vendor_folder};

const OPTIONS: [&str; 9] = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DLLAMA_USE_SYSTEM_GGML=ON",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_BUILD_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_ALL_WARNINGS=OFF",
];

/// The folder with the source, which has the converter, and with `build/bin`.
pub fn install(shell: &Shell) -> anyhow::Result<PathBuf> {
    let vendor = vendor_folder()?;
    let (folder, library) = (vendor.join("llama.cpp"), vendor.join("ggml"));
    ensure!(library.exists(), "ggml is not installed; run `cargo xtask setup`");
    let (stamp, recipe) = (folder.join("recipe.txt"), ggml::recipe(shell) + &OPTIONS.join("\n"));
    if shell.read_file(&stamp).is_ok_and(|built| built == recipe) {
        return Ok(folder);
    }
    shell.remove_path(&folder)?;
    let _inside = shell.push_dir(shell.create_dir(&folder)?);
    ggml::unpack(shell, Path::new(""))?;
    let jobs = std::thread::available_parallelism()?.to_string();
    cmd!(shell, "cmake -S . -B build -DCMAKE_PREFIX_PATH={library} {OPTIONS...}")
        .ignore_stdout()
        .run()?;
    cmd!(shell, "cmake --build build --parallel {jobs} --target llama-bench llama-quantize")
        .ignore_stdout()
        .run()?;
    shell.write_file(stamp, recipe)?;
    Ok(folder)
}
