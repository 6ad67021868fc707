//! Wild answers of a plugin, and stray writes to its worker's channel, cost only that backend's results.

use std::fs;

use super::fuzz;
use crate::harness::{Ran, Sandbox};
use crate::model::files::{F32, Graph};

#[test]
fn a_wild_plugin_never_harms_the_run() {
    let sandbox = Sandbox::new();
    sandbox.compile("wild.c", "work/wild.so", &[]);
    Graph::default().input("x", F32, "3").node("y = Neg x").output("y").save(&sandbox);
    let commands = [
        "run -r gemm/size=3,gemm/size=2/beta=1 -n 3 --no-roofline",
        "run -r gemm/size=3 --max-time 0.002 --no-roofline --api-log --roundtrip",
        "check -r gemm/size=3",
        "model m.onnx -n 3 --no-roofline",
    ];
    fuzz(40, |dice| {
        let (words, seed) = (dice.pick(&commands), dice.below(1 << 30).to_string());
        let _ = fs::remove_dir_all(sandbox.path("work/run"));
        let mut command = sandbox.command(&format!(
            "{words} -b cpu -b ./wild.so --threads 1 --timeout 5 --format json --out run"
        ));
        let ran = Ran::of(command.env("WILD_SEED", &seed));
        let context = format!("WILD_SEED={seed} etalon {words}\n{}", ran.stderr);
        assert!(
            matches!(ran.code, Some(0 | 2..=4))
                && !ran.stderr.contains("panicked")
                && !ran.stderr.contains('\x1b'),
            "{context}"
        );
        // It may have refused its options, and then nothing runs.
        if ran.code != Some(2) {
            assert!(ran.stderr.contains("report: "), "{context}");
            let own = Vec::from_iter(
                ran.results().into_iter().filter(|result| result["backend"] == "cpu"),
            );
            assert!(
                !own.is_empty() && own.iter().all(|result| result["status"] == "ok"),
                "{context}"
            );
        }
        ran.code == Some(0)
    });
}
