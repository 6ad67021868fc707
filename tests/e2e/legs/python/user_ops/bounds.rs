//! The measured bound admits sound variants, refuses wrong ones, and says when it shows nothing.

use crate::docs::page;
use crate::harness::{Sandbox, assert_has};
use crate::legs::python::{installation, with_plugin};
use crate::sample::{is_full, sample};

/// Writes a backend that has one variant of each op of `user_ops.py`.
fn write_backend(sandbox: &Sandbox, variant: &str, ops: &[&str]) {
    let lines = ops.iter().map(|op| format!("{op} = user_ops.{op}.{variant}\n"));
    sandbox.write(
        &format!("work/{variant}.py"),
        format!("import user_ops\n{}", String::from_iter(lines)),
    );
}

#[test]
fn each_op_passes_its_sound_variant_and_fails_its_wrong_one() {
    let Some(sandbox) = with_plugin("user_ops.py") else { return };
    let source = page("tests/plugins/python/user_ops.py");
    let all = Vec::from_iter(
        source.lines().filter_map(|line| line.strip_prefix("class ")?.strip_suffix(':')),
    );
    assert_eq!(all.len(), 30);
    let (ops, mut files) = (sample(all, 2, |_| ()), String::new());
    for op in &ops {
        let file =
            format!("from user_ops import {op} as op\ninputs, reference = op.inputs, op.reference");
        sandbox.write(&format!("work/{op}.py"), file);
        files += &format!(" --op {op}.py");
    }
    ["sound", "wrong"].into_iter().for_each(|variant| write_backend(&sandbox, variant, &ops));
    for seed in 0..if is_full() { 3 } else { 1 } {
        let ran = sandbox.check(&format!(
            "{files} -b ./sound.py -b ./wrong.py --no-shrink --threads 1 --seed {seed}"
        ));
        assert_eq!(ran.column("status"), ["ok", "wrong"].repeat(ops.len()), "{}", ran.stdout);
    }
}

#[test]
fn a_case_that_a_wrong_answer_would_pass_is_unchecked_and_says_why() {
    let Some(sandbox) = installation() else { return };
    let reasons = [
        "all zeros would pass as `z`; draw inputs on which it is not zero",
        "a constant would pass as `z`; draw inputs on which it does not saturate",
        "a copy of `x` would pass as `z`; draw inputs on which they differ",
        "the `z` of other inputs would pass; draw the inputs from the seeded generator",
        "a result in half the precision would pass as `z`; use shorter sums",
        "the reference makes NaN in `z`; draw inputs within its domain",
    ];
    let weak = "import numpy as np
def inputs(rng, how=0): return np.linspace(-1, 2, 50) if how == 3 else rng.standard_normal(50)
def reference(x, how):
    return [np.maximum(x - 1e4, 0), np.tanh(x + 1e4), x + 1e-12 * x, np.sin(x), (np.sin(x) + 1e3) - 1e3, np.sqrt(x), np.sin(x)][how]
weak = reference";
    sandbox.write("work/weak.py", weak);
    let ran = sandbox.run("--op weak.py -b ./weak.py -a how=0..6 --threads 1 --out weak").exits(0);
    let mut results = ran.results();
    assert_eq!(results.pop().unwrap()["status"], "ok");
    assert_eq!(results.len(), reasons.len());
    for (result, reason) in results.iter().zip(reasons) {
        assert_eq!(result["status"], "unchecked", "{result}");
        assert_has(&result["reason"].to_string(), reason);
        assert!(result["speedup"].is_null());
    }
    assert_has(&sandbox.read("weak/report.txt"), "weak is unchecked: all zeros would pass");
}

#[test]
fn inputs_change_sign_unless_that_leaves_the_domain_or_they_are_fixed() {
    let Some(sandbox) = installation() else { return };
    let op = "def inputs(rng): return tuple(rng.random((3, 40)))
def reference(x, y, p): return np.sqrt(x) + np.abs(y) * np.abs(p)
FIXED = ['p']";
    sandbox.write("work/signs.py", op);
    let backend = |body| format!("import numpy as np\ndef signs(x, y, p): return {body}");
    sandbox.write("work/sound.py", backend("np.sqrt(np.abs(x)) + np.abs(y) * p"));
    sandbox.write("work/positive.py", backend("np.sqrt(x) + y * p"));
    let ran = sandbox.check("--op signs.py -b ./sound.py -b ./positive.py --no-shrink --threads 1");
    assert_eq!(ran.column("status"), ["ok", "wrong"]);
    assert_has(&ran.results()[1]["reason"].to_string(), "mixed-sign inputs");
}
