//! Writes a plugin's project, with its own copy of the boundary, since that is on no registry.

mod skeleton;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use etalon_engine::Error;
use etalon_ops::{Registry, Timed};
use include_dir::{Dir, include_dir};

use crate::args::{Language, NewPluginArgs};
use crate::terminal;

/// The one op that comes with a kernel.
const GEMM: &str = "gemm";
const LONGEST_NAME: usize = 64;
static CORE_SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../core/src");

/// Files of the project, each with the file of this repository that it is made from.
macro_rules! files {
    ($($to:literal: $from:literal),+ $(,)?) => {
        &[$(($to, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $from)))),+]
    };
}

const SHARED: &[(&str, &str)] = files![
    "cases.toml": "templates/cases.toml",
    ".github/workflows/etalon.yml": "templates/workflow.yml",
];
const RUST: &[(&str, &str)] = files![
    "README.md": "templates/README.md",
    "Cargo.toml": "templates/rust/Cargo.toml.in",
    "src/lib.rs": "templates/rust/lib.rs",
    "src/@module@.rs": "templates/rust/gemm.rs",
    "etalon-core/Cargo.toml": "../core/Cargo.toml",
    "etalon-core/LICENSE-MIT": "../../LICENSE-MIT",
    "etalon-core/LICENSE-APACHE": "../../LICENSE-APACHE",
];
const C: &[(&str, &str)] = files![
    "README.md": "templates/README.md",
    "Makefile": "templates/c/Makefile",
    "ops.c": "templates/c/ops.c",
    "ops.h": "templates/c/ops.h",
    "plugin.c": "templates/c/plugin.c",
    "etalon.h": "../core/include/etalon.h",
];
const PYTHON: &[(&str, &str)] = files![
    "README.md": "templates/python/README.md",
    "@name@.py": "templates/python/backend.py",
    "requirements.txt": "templates/python/requirements.txt",
];

pub fn new_plugin(NewPluginArgs { name: folder, lang, op }: &NewPluginArgs) -> anyhow::Result<()> {
    let name = backend_name(folder)?;
    let op = Registry::builtin().find(op)?;
    let example = op.examples().next().expect("an op has a dtype");
    if example.signature().timed != Timed::Compute {
        return Err(Error::Input(format!(
            "{} has no kernel: it times a backend's buffers",
            op.name
        ))
        .into());
    }
    let is_gemm = op.name == GEMM;
    // Not the op's own name, which may be a keyword.
    let module = if is_gemm { GEMM } else { "kernel" };
    let library = name.to_lowercase().replace('-', "_");
    let (own, build, plugin, source, boundary, ignored) = match lang {
        Language::Rust => {
            let plugin = format!("target/release/lib{library}.so");
            (RUST, "cargo build --release", plugin, "src/@module@.rs", "etalon-core/", "/target")
        }
        Language::C => (C, "make", format!("{name}.so"), "ops.c", "etalon.h", "/*.so"),
        Language::Python => (
            PYTHON,
            "pip install -r requirements.txt",
            format!("{name}.py"),
            "@name@.py",
            "",
            "__pycache__",
        ),
    };
    let state = if is_gemm { " in f32" } else { ", whose kernel is still to be written" };
    let blanks = [
        ("@source@", source),
        ("@module@", module),
        ("@op@", op.name),
        ("@state@", state),
        ("@name@", name),
        ("@library@", &library),
        ("@build@", build),
        ("@plugin@", &plugin),
        ("@boundary@", boundary),
    ];
    let filled = |template: &str| fill(template, &blanks);
    let write_all = || {
        if folder.exists() && fs::read_dir(folder)?.next().is_some() {
            return Err(io::Error::other("it is not empty, so it is not written over"));
        }
        for (file, template) in SHARED.iter().chain(own) {
            write(&folder.join(filled(file)), &filled(template))?;
        }
        if !is_gemm {
            write(&folder.join(filled(source)), &filled(&skeleton::source(*lang, &example)))?;
            let usual = op.usual().next().and_then(|draft| draft.finish().ok()).unwrap_or(example);
            let cases = include_str!("../../../templates/skeleton/cases.toml");
            write(&folder.join("cases.toml"), &cases.replace("@case@", usual.id()))?;
        }
        if *lang == Language::Rust {
            let sources = folder.join("etalon-core/src");
            fs::create_dir(&sources).and_then(|()| CORE_SOURCES.extract(&sources))?;
        }
        write(&folder.join(".gitignore"), &format!("{ignored}\n/etalon-runs\n"))
    };
    write_all().map_err(|why| {
        Error::Input(format!("cannot make the project {}: {why}", folder.display()))
    })?;
    let place = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
    Ok(terminal::print(|out| writeln!(out, "cd {place}\n{build}\netalon check -b ./{plugin}"))?)
}

/// It goes into source code, a Makefile and a file's name as it is.
fn backend_name(folder: &Path) -> Result<&str, Error> {
    let is_plain = |name: &&str| {
        let has_plain_characters =
            name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && has_plain_characters
            && name.len() <= LONGEST_NAME
    };
    folder.file_name().and_then(|name| name.to_str()).filter(is_plain).ok_or_else(|| {
        Error::Input(format!(
            "`{}` cannot name a plugin; give up to {LONGEST_NAME} of a-z, A-Z, 0-9, `-` and `_`, starting with a letter",
            folder.display()
        ))
    })
}

/// Replaces each blank in turn, so a value may hold a later one.
fn fill(template: &str, blanks: &[(&str, impl AsRef<str>)]) -> String {
    blanks
        .iter()
        .fold(template.to_owned(), |text, (blank, value)| text.replace(blank, value.as_ref()))
}

fn write(file: &Path, text: &str) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, text))
}
