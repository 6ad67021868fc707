//! Pages, Markdown and exports, from one run or many.

mod exports;
mod merging;
mod page;
mod stored;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Ran, Sandbox, faulty, root, skip};

/// A label that is a tag, a formula, a link, a cell's end, a terminal's command and a way out of a folder.
const HOSTILE: &str = "=1+1</script><img src/onerror>|[a](http://b)\u{1b}[2J/../x";

impl Sandbox {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path("work").join(name)).unwrap()
    }

    /// What `etalon report` prints in a format.
    fn export(&self, runs: &str, format: &str) -> Ran {
        self.etalon(&format!("report {runs} --format {format}")).exits(0)
    }

    fn edit_run(&self, run: &str, edit: impl FnOnce(&mut Value)) {
        let mut stored = serde_json::from_str(&self.read(&format!("{run}/run.json"))).unwrap();
        edit(&mut stored);
        self.write(&format!("work/{run}/run.json"), stored.to_string());
    }

    fn edit_results(&self, run: &str, edit: impl Fn(&mut Value)) {
        let line = |line: &str| {
            let mut result = serde_json::from_str(line).unwrap();
            edit(&mut result);
            format!("{result}\n")
        };
        let lines: String = self.read(&format!("{run}/results.jsonl")).lines().map(line).collect();
        self.write(&format!("work/{run}/results.jsonl"), lines);
    }

    /// A sweep and one more case on `cpu`, and on a backend that gets the largest size wrong.
    fn mixed_run(&self, out: &str) {
        let spec = faulty(&format!("fault=last-tile-of-33,label={HOSTILE}"));
        let cases = "-r gemm/size=8,gemm/size=16,gemm/size=24,gemm/size=40,add/shape=9";
        self.etalon(&format!(
            "run -n 10 --threads 1 -b cpu -b '{spec}' {cases} --api-log --out {out}"
        ))
        .exits(3);
    }

    /// Runs a script of `tests/report` on Debian's Python, unless that lacks these modules.
    fn python(&self, script: &str, modules: &str, arguments: &[&str]) {
        let python = || Command::new("/usr/bin/python3");
        let import = python().args(["-c", &format!("import {modules}")]).output();
        if !import.is_ok_and(|output| output.status.success()) {
            return skip(&format!("one of Python's {modules}"));
        }
        let script = root().join("tests/report").join(script);
        Ran::of(python().arg(script).args(arguments).current_dir(self.path("work"))).exits(0);
    }
}
