//! Builds what the tests need, and runs `etalon` in a folder of its own.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file of the release build. `cargo test` builds neither binaries nor cdylibs of other packages.
pub fn built(name: &str) -> PathBuf {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(root()).args(["build", "--release"]);
        // A leg of the matrix names its own plugins.
        match env::var("ETALON_TEST_PLUGINS") {
            Ok(names) => cargo
                .args(["--package=etalon", "--package=etalon-record"])
                .args(
                    names.split(',').any(|name| name == "cpu").then_some("--package=etalon-fenced"),
                )
                .args(names.split(',').map(|name| format!("--package=etalon-{name}"))),
            Err(_) => cargo.args(["--workspace", "--exclude", "etalon-xtask*"]),
        };
        assert!(cargo.arg("--target-dir").arg(target).status().unwrap().success());
        target.join("release")
    };
    FOLDER.get_or_init(build).join(name)
}

/// The spec of the `faulty` backend with these options.
pub fn faulty(options: &str) -> String {
    format!("{}:backend=faulty,{options}", built("libetalon_faulty.so").display())
        .trim_end_matches(',')
        .to_owned()
}

/// Where `cargo xtask setup` has put its libraries.
pub fn vendor_folder() -> PathBuf {
    dirs::data_dir().unwrap().join("etalon/vendor")
}

/// Says that a test cannot run here, or fails it where no skip is allowed.
pub fn skip(absent: &str) {
    assert!(
        env::var_os("ETALON_NO_SKIPS").is_none(),
        "{absent} is absent; run `cargo xtask setup`"
    );
    announce_skip(absent);
}

pub fn announce_skip(absent: &str) {
    let test = std::thread::current();
    // Not by `eprintln!`, which the test runner would hide.
    let line = format!("SKIPPED {}: {absent} is absent\n", test.name().unwrap());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// An installation in a temporary folder, which sees no plugin but those that the test puts there.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        for folder in ["bin/plugins", "work"] {
            fs::create_dir_all(sandbox.path(folder)).unwrap();
        }
        fs::hard_link(built("etalon"), sandbox.path("bin/etalon")).unwrap();
        sandbox
    }

    pub fn with_plugin(package: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.install(package);
        sandbox
    }

    /// Lets it see the libraries of `cargo xtask setup`, but not the user's plugins beside them.
    pub fn share_vendor_folder(&self) {
        fs::create_dir_all(self.path("data/etalon")).unwrap();
        std::os::unix::fs::symlink(vendor_folder(), self.path("data/etalon/vendor")).unwrap();
    }

    /// The flag that selects these files of `tests/cases`.
    pub fn cases(&self, names: &[&str]) -> &'static str {
        let read =
            |name| fs::read_to_string(root().join(format!("tests/cases/{name}.toml"))).unwrap();
        self.write("work/cases.toml", names.iter().map(read).collect::<String>());
        "--cases cases.toml"
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// A file of the folder that commands run in.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path("work").join(name)).unwrap()
    }

    /// What `etalon report` prints in a format.
    pub fn export(&self, runs: &str, format: &str) -> Ran {
        self.etalon(&format!("report {runs} --format {format}")).exits(0)
    }

    pub fn edit_run(&self, run: &str, edit: impl FnOnce(&mut Value)) {
        let mut stored = serde_json::from_str(&self.read(&format!("{run}/run.json"))).unwrap();
        edit(&mut stored);
        self.write(&format!("work/{run}/run.json"), stored.to_string());
    }

    pub fn edit_results(&self, run: &str, edit: impl Fn(&mut Value)) {
        let line = |line: &str| {
            let mut result = serde_json::from_str(line).unwrap();
            edit(&mut result);
            format!("{result}\n")
        };
        let lines: String = self.read(&format!("{run}/results.jsonl")).lines().map(line).collect();
        self.write(&format!("work/{run}/results.jsonl"), lines);
    }

    /// Drops a plugin of the workspace into the folder beside the binary.
    pub fn install(&self, package: &str) {
        let file = format!("libetalon_{package}.so");
        fs::copy(built(&file), self.path("bin/plugins").join(file)).unwrap();
    }

    /// Builds a shared library from a file of `tests/plugins/c`, or from a path.
    pub fn compile(&self, source: impl AsRef<Path>, name: &str, flags: &[&str]) -> String {
        let library = self.write(name, "");
        let mut cc = Command::new("cc");
        cc.current_dir(root().join("tests/plugins/c")).args([
            "-O2",
            "-shared",
            "-fPIC",
            "-I../../../crates/core/include",
        ]);
        assert!(
            cc.arg(source.as_ref()).arg("-o").arg(&library).args(flags).status().unwrap().success()
        );
        library.display().to_string()
    }

    /// Builds the C plugin so that it does `accident` at `point`. Its backend is named as its file.
    pub fn accident(&self, name: &str, point: &str, accident: &str) -> String {
        let backend = Path::new(name).file_stem().unwrap().display();
        let flags = [
            format!("-DNAME=\"{backend}\""),
            format!("-DPOINT=\"{point}\""),
            format!("-DACCIDENT={accident}"),
        ];
        self.compile("accident.c", name, &[&flags[0], &flags[1], &flags[2], "-pthread"])
    }

    /// `etalon` with these words, which are split as a shell would split them.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(self.path("bin/etalon"));
        command.args(shlex::split(words).unwrap()).current_dir(self.path("work"));
        command
            .env("XDG_DATA_HOME", self.path("data"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            // PoCL takes a minute over all kernels, so the tests share what it has compiled.
            .env("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"))
            .env_remove("ETALON_PLUGINS")
            .env_remove("GITHUB_STEP_SUMMARY")
            .env_remove("RUST_BACKTRACE");
        command
    }

    pub fn etalon(&self, words: &str) -> Ran {
        Ran::of(&mut self.command(words))
    }

    /// `etalon check`, with JSON on stdout.
    pub fn check(&self, words: &str) -> Ran {
        self.etalon(&format!("check --format json {words}"))
    }

    /// A short run of a model, with JSON on stdout.
    pub fn model(&self, words: &str) -> Ran {
        self.etalon(&format!("model --format json -n 3 --no-roofline {words}"))
    }

    /// A short run, with JSON on stdout.
    pub fn run(&self, words: &str) -> Ran {
        self.etalon(&format!("run --format json -n 3 --no-roofline {words}"))
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        Ran::from(command.output().unwrap())
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        let passes = [r#""status":"ok""#, r#""status":"unsupported""#];
        let failures =
            self.stdout.lines().filter(|line| !passes.iter().any(|status| line.contains(status)));
        assert_eq!(
            self.code,
            Some(code),
            "{}\n{}",
            self.stderr,
            failures.take(30).collect::<Vec<_>>().join("\n")
        );
        self
    }

    /// Asserts that there are at least this many results, and that all are `ok`.
    #[track_caller]
    pub fn all_ok(self, least: usize) -> Ran {
        let ran = self.exits(0);
        let statuses = ran.column("status");
        assert!(
            statuses.len() >= least && statuses.iter().all(|status| status == "ok"),
            "{statuses:?}"
        );
        ran
    }

    /// A row of `etalon backends`.
    #[track_caller]
    pub fn backend(&self, name: &str) -> Value {
        self.json()["backends"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .unwrap()
            .clone()
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert_has(&self.stderr, text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn results(&self) -> Vec<Value> {
        self.json()["results"].as_array().unwrap().clone()
    }

    /// One text field of each result.
    #[track_caller]
    pub fn column(&self, field: &str) -> Vec<String> {
        self.results().iter().map(|result| text(&result[field]).to_owned()).collect()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code(), stdout, stderr }
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[track_caller]
pub fn assert_has(whole: &str, part: &str) {
    assert!(whole.contains(part), "{part:?} is not in {whole:?}");
}
