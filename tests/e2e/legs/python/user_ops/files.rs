//! Whatever is wrong with an op's file is bad input, and the message names it.

use crate::legs::python::installation;

const INPUTS: &str = "def inputs(rng, n=9): return rng.standard_normal(n)";
const REFERENCE: &str = "def reference(x): return np.sin(x)";

#[test]
fn a_file_that_defines_no_op_is_refused() {
    let Some(sandbox) = installation() else { return };
    sandbox.etalon("list --op absent.py").exits(2).says("--op absent.py: the file cannot be read");
    sandbox.etalon("list --op gemm").exits(2).says("an op is a Python file");
    sandbox.write("work/softmax.py", format!("{INPUTS}\n{REFERENCE}"));
    sandbox.etalon("list --op softmax.py").exits(2).says("`softmax` is taken by the op softmax");
    sandbox
        .etalon("list --op softmax.py:python=/absent")
        .exits(2)
        .says("/absent cannot be started");
    for (first, second, why) in [
        (INPUTS, "", "an op needs the functions `inputs` and `reference`"),
        (INPUTS, "def reference(", "SyntaxError"),
        (INPUTS, "def reference(x): return 1 // 0", "`reference` raised ZeroDivisionError"),
        (INPUTS, "def reference(x): pass", "what `reference` returned is a NoneType"),
        (
            INPUTS,
            "def reference(x, y): return x",
            "returned 1 values, but the operands of `reference` are: x, y",
        ),
        (
            INPUTS,
            "def reference(x): __import__('os')._exit(7)",
            "ended in `reference`, with exit status: 7",
        ),
        ("def inputs(rng): return np.broadcast_to(1.0, 1 << 40)", REFERENCE, "use smaller sizes"),
        ("def inputs(rng, n): pass", REFERENCE, "`n` of `inputs` needs a default"),
        ("def inputs(rng, view=1): return 1.0", REFERENCE, "cannot be called `view`"),
    ] {
        sandbox.write("work/bad.py", format!("{first}\n{second}"));
        sandbox.etalon("list --op bad.py").exits(2).says(why);
    }
}

#[test]
fn a_file_that_fails_in_a_run_ends_it_and_leaves_no_result() {
    let Some(sandbox) = installation() else { return };
    sandbox.write("work/mine.py", "import numpy as np\ndef bad(x): return np.sin(x)");
    let late = |accident| {
        format!(
            "calls = []\ndef reference(x):\n    calls.append(1)\n    if len(calls) > 120: {accident}\n    return np.sin(x)"
        )
    };
    let all = [
        (
            "def inputs(rng): return np.random.default_rng().random(9)",
            REFERENCE,
            "`inputs` is not deterministic",
        ),
        (
            INPUTS,
            "def reference(x): return x + np.random.random()",
            "`reference` is not deterministic",
        ),
        (INPUTS, "def reference(x): return x[x > 0]", "must follow from the parameters alone"),
        (INPUTS, &late("raise KeyError('late')"), "`reference` raised KeyError: 'late'"),
        (INPUTS, &late("__import__('time').sleep(600)"), "`reference` did not return within 4 s"),
    ];
    for (at, (first, second, why)) in all.into_iter().enumerate() {
        sandbox.write("work/bad.py", format!("{first}\n{second}"));
        sandbox
            .check(&format!("--op bad.py -b ./mine.py --threads 1 --timeout 4 --out {at}"))
            .exits(2)
            .says(why);
        assert_eq!(sandbox.read(&format!("{at}/results.jsonl")), "");
    }
}
