//! A machine whose CUDA libraries are the stand-ins of `tests/stand-in`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::harness::{Ran, Sandbox, announce_skip, root, skip, text};

pub const TINY: &str = "-r add/shape=5";

/// A stand-in, by its file's name and its version as CUDA numbers them.
pub type Part = (&'static str, u32);
pub const DRIVER: Part = ("libcuda", 13000);
pub const NVRTC: Part = ("libnvrtc", 13000);
pub const CUBLAS: Part = ("libcublas", 13000);

/// Builds a stand-in once, and gives its file, which is named as the real library's.
pub fn stand_in(part @ (name, version): Part) -> PathBuf {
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
pub fn is_installed(name: &str) -> bool {
    let listed = Command::new("/sbin/ldconfig").arg("-p").output().unwrap().stdout;
    let toolkit = ["/usr/local/cuda", "/opt/cuda"].iter().any(|folder| Path::new(folder).exists());
    let is_there = toolkit || String::from_utf8_lossy(&listed).contains(&format!("{name}.so"));
    if is_there {
        announce_skip(&format!("a machine with no {name} of its own"));
    }
    is_there
}

/// A sandbox with some stand-ins on the loader's path.
pub struct Machine(pub Sandbox);

impl Machine {
    pub fn with(parts: &[Part]) -> Option<Machine> {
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

    pub fn whole() -> Option<Machine> {
        Machine::with(&[DRIVER, NVRTC, CUBLAS])
    }

    pub fn place(&self, part: Part, folder: &str) -> PathBuf {
        let built = stand_in(part);
        self.0.write(
            &format!("{folder}/{}", built.file_name().unwrap().display()),
            fs::read(&built).unwrap(),
        )
    }

    pub fn prepared(&self, mut command: Command, variables: &[(&str, &str)]) -> Ran {
        for variable in ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "ETALON_LIBRARY_PATH"] {
            command.env_remove(variable);
        }
        command.env("LD_LIBRARY_PATH", self.0.path("lib")).env("PYTHONPATH", self.0.path("site"));
        Ran::of(command.envs(variables.iter().copied()))
    }

    pub fn run(&self, words: &str, variables: &[(&str, &str)]) -> Ran {
        self.prepared(
            self.0.command(&format!("run --format json -n 1 --no-roofline {words}")),
            variables,
        )
    }

    pub fn check(&self, words: &str) -> Ran {
        self.prepared(self.0.command(&format!("check --format json {words}")), &[])
    }

    /// Why a backend is unusable, which a run that names it must also say.
    #[track_caller]
    pub fn reason(&self, backend: &str, variables: &[(&str, &str)]) -> String {
        let row = self
            .prepared(self.0.command("backends --format json"), variables)
            .exits(0)
            .backend(backend);
        self.run(&format!("-b {backend} {TINY}"), variables).exits(4).says(text(&row["reason"]));
        text(&row["reason"]).to_owned()
    }
}

pub fn fact(ran: &Ran, backend: usize, key: &str) -> String {
    text(&ran.json()["run"]["backends"][backend]["facts"][key]).to_owned()
}
