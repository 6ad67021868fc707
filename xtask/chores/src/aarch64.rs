//! The leg for Arm: the whole product, cross-compiled for aarch64 and run under qemu-user. It shows no speed.

use std::path::Path;

use xshell::{Shell, cmd};

use crate::setup::{from_conda_forge, from_debian, vendor_folder};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const MACOS: &str = "aarch64-apple-darwin";
/// The newest Rust of which conda-forge has those targets, and what the code uses that is not stable in it yet.
const RUST: &str = "1.94.0";
const FEATURES: &str = "-Zcrate-attr=feature(cfg_select,if_let_guard)";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";

#[derive(clap::Args)]
pub struct Options {
    /// Check all of cpu's edge cases, in place of a twelfth of them
    #[arg(long)]
    full: bool,
}

pub fn test(shell: &Shell, options: &Options) -> anyhow::Result<()> {
    let (tools, libraries) = (vendor_folder()?.join("arm"), vendor_folder()?.join("arm-libraries"));
    from_debian(shell, &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"])?;
    let rust = ["rust".to_owned(), format!("rust-std-{TARGET}"), format!("rust-std-{MACOS}")]
        .map(|name| format!("{name}={RUST}"));
    from_conda_forge(shell, &tools, &rust.each_ref().map(String::as_str))?;
    from_conda_forge(shell, &libraries, &["--platform=linux-aarch64", "libopenblas"])?;

    let variables = [
        ("RUSTC", &*tools.join("bin/rustc").to_string_lossy()),
        ("RUSTC_BOOTSTRAP", "1"),
        ("RUSTFLAGS", FEATURES),
        ("CARGO_TARGET_DIR", "target/aarch64"),
        ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER),
        ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR),
        ("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu"),
        // Graviton2, which has the dot-product instructions and nothing later.
        ("QEMU_CPU", "neoverse-n1"),
        ("ETALON_EMULATOR", EMULATOR),
    ]
    .map(|(name, value)| shell.push_env(name, value));
    let (cargo, flags) =
        (tools.join("bin/cargo"), ["--locked", "--ignore-rust-version", "--target"]);
    cmd!(shell, "{cargo} check {flags...} {MACOS} --package=etalon-core --all-features").run()?;
    let packages =
        ["", "-core", "-cpu", "-cblas", "-record"].map(|name| format!("--package=etalon{name}"));
    let packages = &packages[..];
    cmd!(shell, "{cargo} build --release {flags...} {TARGET} {packages...}").run()?;
    // The calling convention, and each of NEON's primitives against its scalar model.
    cmd!(shell, "{cargo} test --release --lib {flags...} {TARGET} {packages...} -- foreign simd")
        .run()?;
    use_it(
        shell,
        &crate::root().join(format!("target/aarch64/{TARGET}/release")),
        &libraries,
        options,
    )?;
    drop(variables);
    Ok(())
}

fn use_it(shell: &Shell, built: &Path, libraries: &Path, options: &Options) -> anyhow::Result<()> {
    let (root, scratch) = (crate::root(), tempfile::tempdir()?);
    let (_folder, program) = (shell.push_dir(scratch.path()), built.join("etalon"));
    let etalon = |words: &str| cmd!(shell, "{EMULATOR} {program}").args(words.split(' '));
    let (include, plugin) = (root.join("tests/frozen/c"), root.join("tests/frozen/c/plugin.c"));
    cmd!(shell, "{LINKER} -shared -fPIC -I {include} {plugin} -o frozen.so").run()?;
    for name in ["cpu", "cblas"] {
        shell.copy_file(built.join(format!("libetalon_{name}.so")), format!("{name}.so"))?;
    }
    shell.copy_file(root.join("tests/models/example.onnx"), "net.onnx")?;
    let _libraries = shell.push_env("ETALON_LIBRARY_PATH", libraries.join("lib"));

    let shard = if options.full { "1/1" } else { "1/12" };
    etalon(&format!("check -b ./cpu.so:backend=cpu --threads 2 --shard {shard}")).run()?;
    etalon("check -b ./frozen.so -r saxpy --threads 1").run()?;
    // Each way to pass a scalar, arguments on the stack, and each kind of result.
    etalon("check -b ./cblas.so:backend=openblas -r sgemm,zgbmv,cdotc,dnrm2,isamax,drotmg,csrot --threads 1 --shard 1/4").run()?;
    etalon("run -b cpu -r gemm/size=40,conv2d/channels=32/size=12/filters=32/kernel=3/weights=constant -n 3 --no-roofline").run()?;
    etalon("model net.onnx --dim batch=2 -b cpu -n 3 --no-roofline").run()?;
    // A Raspberry Pi 4, which lacks the dot-product instructions.
    let _older = shell.push_env("QEMU_CPU", "cortex-a72");
    etalon(&format!("check -b cpu -r gemm/dtype=i8,dense/format=q8_0,dense/format=q4_k,qdense --threads 1 --shard {shard}")).run()?;

    let (source, folder) = (root.join("tests/programs/calls.c"), libraries.join("lib"));
    cmd!(shell, "{LINKER} {source} -L {folder} -Wl,-rpath,{folder} -l:libopenblas.so.0 -Wl,--allow-shlib-undefined -o calls").run()?;
    let alone = cmd!(shell, "{EMULATOR} ./calls").ignore_status().read()?;
    let recorded = etalon(&format!("record -- {EMULATOR} ./calls")).ignore_status().output()?;
    let (printed, said) =
        (String::from_utf8_lossy(&recorded.stdout), String::from_utf8_lossy(&recorded.stderr));
    anyhow::ensure!(
        printed.trim() == alone && said.contains("9 calls, 7 of them distinct"),
        "{printed} for {alone}\n{said}"
    );
    let table = shell.read_file("cases.csv")?;
    let listed = etalon("list --cases cases.csv").read()?;
    anyhow::ensure!(
        listed.contains("gemm/dtype=f32/order=col/m=4/n=5/k=6/alpha=0.5/beta=1"),
        "{table}"
    );
    Ok(())
}
