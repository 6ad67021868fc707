//! `--op FILE.py`: every command takes the user's own op, and so does every kind of backend.

mod bounds;
mod files;
mod kernelbench;

use super::{installation, reason};
use crate::docs::python_block;
use crate::harness::{Sandbox, assert_has, text};

const SMALL: &str = "-r swish_gate/rows=3/cols=17 --threads 1";

/// With the guide's `swish_gate.py`, and a `mine.py` that has that op.
fn with_example() -> Option<Sandbox> {
    let sandbox = installation()?;
    sandbox.write("work/swish_gate.py", python_block("def reference"));
    sandbox.write("work/mine.py", python_block("def swish_gate"));
    Some(sandbox)
}

#[test]
fn the_guides_op_is_listed_described_and_timed() {
    let Some(sandbox) = with_example() else { return };
    let listed = sandbox.etalon("list --op swish_gate.py").exits(0);
    assert_eq!(listed.stdout, "swish_gate/dtype=f32/rows=64/cols=512\n");
    let described =
        sandbox.etalon("ops swish_gate --op swish_gate.py -b ./mine.py").exits(0).stdout;
    for part in ["gate", "[64, 512]", "measured for each element", "f32 f64"] {
        assert_has(&described, part);
    }
    let ran = sandbox.run("--op swish_gate.py -b ./mine.py -a rows=1,64 --threads 1").all_ok(2);
    assert_eq!(
        ran.column("case"),
        [1, 64].map(|n| format!("swish_gate/dtype=f32/rows={n}/cols=512"))
    );
    assert!(ran.results().iter().all(|result| result["time_ns"].is_object()));
}

#[test]
fn each_dtype_has_a_bound_of_its_own() {
    let Some(sandbox) = with_example() else { return };
    let coarse = "import numpy as np
def swish_gate(gate, up):
    mantissas, exponents = np.frexp(gate.astype(float) * up.astype(float) / (1 + np.exp(-gate.astype(float))))
    steps = 2.0 ** {'float64': 40, 'float32': 16, 'float16': 5, 'bfloat16': 3}[gate.dtype.name]
    return np.ldexp(np.rint(mantissas * steps) / steps, exponents).astype(gate.dtype)";
    sandbox.write("work/coarse.py", coarse);
    let cases = "-r swish_gate/rows=4 -a dtype=f64,f32,f16,bf16 --no-shrink --threads 1";
    let ran = sandbox.check(&format!("--op swish_gate.py -b ./mine.py -b ./coarse.py {cases}"));
    assert_eq!(ran.column("status"), ["ok", "wrong"].repeat(4), "{}", ran.stdout);
}

#[test]
fn a_native_plugin_serves_it_on_edge_cases_in_a_soak_and_against_guard_pages() {
    let Some(sandbox) = with_example() else { return };
    let sound = sandbox.compile("swish_gate.c", "work/sound.so", &["-lm"]);
    let check = "--op swish_gate.py -r swish_gate/dtype=f32 --threads 1";
    let ran = sandbox.check(&format!("{check} -b {sound} --soak 0.1")).all_ok(8);
    assert!(ran.results().iter().all(|result| result["soak_calls"].as_u64() > Some(0)));

    let past = sandbox.compile("swish_gate.c", "work/past.so", &["-DCOUNT=swish->count+1", "-lm"]);
    let ran = sandbox.check(&format!("--op swish_gate.py {SMALL} -b {past}")).exits(3);
    assert_has(&reason(&ran), "past the end of GATE");
}

#[test]
fn a_failure_is_shrunk_and_its_command_repeats_it() {
    let Some(sandbox) = with_example() else { return };
    let flags = ["-DCOUNT=swish->count-(swish->count>4)", "-lm"];
    let short = sandbox.compile("swish_gate.c", "work/short.so", &flags);
    let ran = sandbox.check(&format!("--op swish_gate.py {SMALL} -b {short}")).exits(3);
    let shrunk = &ran.results()[0]["shrunk"];
    assert_eq!(shrunk["case"], "swish_gate/dtype=f32/rows=3/cols=2");
    let command = text(&shrunk["command"]).strip_prefix("etalon ").unwrap();
    assert_has(&sandbox.etalon(command).exits(3).stdout, "never written");
}

#[test]
fn the_gate_takes_it_and_a_remembered_answer_is_timed_on_fresh_inputs() {
    let Some(sandbox) = with_example() else { return };
    let sound = sandbox.compile("swish_gate.c", "work/sound.so", &["-lm"]);
    sandbox.write("work/wrong.py", "def swish_gate(gate, up): return gate * up");
    let gate = format!("--op swish_gate.py {SMALL} --threshold 90% --max-time 0.3");
    sandbox.etalon(&format!("ab {sound} {sound} {gate}")).exits(0);
    sandbox.etalon(&format!("ab {sound} ./wrong.py {gate}")).exits(3);

    let remembers = "import time, numpy as np
known = {}
def swish_gate(gate, up):
    key = gate.tobytes() + up.tobytes()
    if key not in known:
        time.sleep(0.005)
        known[key] = gate * up / (1 + np.exp(-gate))
    return known[key]";
    sandbox.write("work/remembers.py", remembers);
    let ran = sandbox.run(&format!("--op swish_gate.py {SMALL} -b ./remembers.py")).all_ok(1);
    assert_eq!(ran.column("inputs"), ["fresh"]);
}

#[test]
fn runs_of_different_files_are_never_compared_merged_or_resumed() {
    let Some(sandbox) = with_example() else { return };
    let sound = sandbox.compile("swish_gate.c", "work/sound.so", &["-lm"]);
    let run = |out: &str| {
        sandbox.run(&format!("--op swish_gate.py {SMALL} -b {sound} --out {out}")).all_ok(1);
    };
    run("first");
    run("again");
    sandbox.etalon("report first again").exits(0);
    sandbox.etalon("run --resume first").exits(0);
    sandbox.write("work/swish_gate.py", sandbox.read("swish_gate.py") + "# Edited.\n");
    run("edited");
    for command in ["report first edited", "compare first edited --force"] {
        sandbox.etalon(command).exits(2).says("swish_gate is from a file with another hash");
    }
    sandbox.etalon("run --resume first").exits(2).says("the file of the op swish_gate");
}
