//! `etalon check` on the plain kernels of `tests/mutants`: forward, contiguous, f32, and with mistakes.

use std::collections::BTreeSet;
use std::fs;

use crate::harness::{Sandbox, assert_has, root, text};
use crate::sample::sample;

fn sources() -> Vec<String> {
    let files = fs::read_dir(root().join("tests/mutants")).unwrap();
    let paths = files.map(|file| file.unwrap().path().display().to_string());
    Vec::from_iter(BTreeSet::from_iter(paths.filter(|path| path.ends_with(".c"))))
}

fn plugin(sandbox: &Sandbox) -> String {
    let sources = sources();
    let others = Vec::from_iter(sources[1..].iter().map(String::as_str).chain(["-lm"]));
    sandbox.compile(&sources[0], "plain.so", &others)
}

/// Asserts that each of an op's mistakes fails, and that the kernel without them passes.
#[track_caller]
fn assert_caught(sandbox: &Sandbox, plugin: &str, family: &str, mistakes: &[&str], seed: u64) {
    let op = mistakes[0].split('.').next().unwrap();
    assert_caught_by(
        sandbox,
        &format!("{plugin}:family={family}"),
        mistakes,
        // A mutant retires at its first failure, and one met while shrinking a finding is no result.
        &format!("check --no-shrink -r {op}"),
        seed,
    );
}

#[track_caller]
fn assert_caught_by(sandbox: &Sandbox, plugin: &str, mistakes: &[&str], command: &str, seed: u64) {
    let mutant = |name: &&str| {
        let mark = sandbox.path(&format!("{name}-{seed}"));
        format!(" -b '{plugin},label={name},mistake={name},ran={}'", mark.display())
    };
    let mutants = String::from_iter(mistakes.iter().map(mutant));
    let results = sandbox
        .etalon(&format!("{command} --format json -b {plugin}{mutants} --seed {seed}"))
        .results();
    let failures =
        results.iter().filter(|result| ["wrong", "crashed"].contains(&text(&result["status"])));
    let failing = BTreeSet::from_iter(failures.map(|result| text(&result["backend"])));
    assert_eq!(failing, BTreeSet::from_iter(mistakes.iter().copied()), "seed {seed}");
}

#[test]
fn a_sample_of_each_familys_mistakes_is_caught() {
    let (sandbox, mut all) = (Sandbox::new(), BTreeSet::new());
    for source in sources() {
        let family = source.rsplit('/').next().unwrap().replace(".c", "");
        let code = fs::read_to_string(source).unwrap();
        let arguments = code.split("MISTAKE(").skip(1).map(|rest| rest.split(')').next().unwrap());
        all.extend(arguments.map(|both| (family.clone(), both.replace(", ", "."))));
    }
    let (all, plugin) = (Vec::from_iter(all), plugin(&sandbox));
    let ops = all.chunk_by(|a, b| a.0 == b.0 && a.1.split('.').next() == b.1.split('.').next());
    for op in sample(ops.collect(), 10, |op| op[0].0.clone()) {
        let names = op.iter().map(|(_, name)| name.as_str());
        assert_caught(&sandbox, &plugin, &op[0].0, &sample(names.collect(), 5, |_| ()), 0);
    }
}

#[test]
fn a_softmax_with_a_wrong_maximum_fails_whatever_the_seed() {
    let sandbox = Sandbox::new();
    let mistakes = ["softmax.maximum_starts_at_0", "softmax.maximum_skips_the_remainder"];
    let plugin = plugin(&sandbox);
    (1..3).for_each(|seed| assert_caught(&sandbox, &plugin, "softmax", &mistakes, seed));
}

#[test]
fn the_usual_mistakes_of_attention_are_caught_at_4096_keys_by_one_case() {
    let sandbox = Sandbox::new();
    let plugin = format!("{}:family=transformer", plugin(&sandbox));
    let mut mistakes = vec![
        "attention.mask_hides_the_own_key",
        "attention.last_block_of_keys_dropped",
        "attention.kv_head_by_remainder",
        "attention.sums_not_rescaled",
        "attention.no_scale",
    ];
    let case = "attention/heads=4/kv_heads=2/keys=4096/head_dim=64/causal=true";
    assert_caught_by(
        &sandbox,
        &plugin,
        &mistakes,
        &format!("run -n 1 --no-roofline -r {case}/queries=1"),
        1,
    );
    // One query has no key after its own.
    mistakes.push("attention.mask_shows_the_next_key");
    assert_caught_by(
        &sandbox,
        &plugin,
        &mistakes,
        &format!("run -n 1 --no-roofline -r {case}/queries=24"),
        2,
    );
}

#[test]
fn a_narrow_kernel_gets_as_many_cases_as_a_complete_one_and_is_told_why_not_the_others() {
    let sandbox = Sandbox::new();
    let complete = sandbox.check("-b cpu -r sum").all_ok(48).column("case");
    let summary = sandbox
        .etalon(&format!("check -b {} -r sum,cos --out run", plugin(&sandbox)))
        .exits(0)
        .stdout;
    assert_has(&summary, &format!(" {} passed", complete.len()));
    for cause in ["cos: every case", "24  sum: dtype=f64", "sum: an axis other than the last"] {
        assert_has(&summary, cause);
    }
    assert!(sandbox.export("run", "json").column("case").starts_with(&complete));
}

#[test]
fn a_dry_run_the_shards_and_a_resumed_run_have_the_same_substitutes() {
    let sandbox = Sandbox::new();
    let words = format!("-b {} -r relu --seed 5", plugin(&sandbox));
    let all = sandbox.check(&format!("{words} --out run")).exits(0).column("case");
    let listed = sandbox.check(&format!("{words} --dry-run")).exits(0).json();
    assert!(listed["cases"].as_array().unwrap().iter().map(|one| text(&one["case"])).eq(&all));

    let shard =
        |index| sandbox.check(&format!("{words} --shard {index}/3")).exits(0).column("case");
    let (mut parts, mut sorted) = (Vec::from_iter((1..=3).flat_map(shard)), all.clone());
    parts.sort();
    sorted.sort();
    assert!(parts == sorted && all.len() > 80, "{parts:?}");

    for command in [format!("{words} --resume run"), "--resume run".to_owned()] {
        let stored = sandbox.read("run/results.jsonl");
        let kept = stored.split_inclusive('\n').take(all.len() - 9);
        sandbox.write("work/run/results.jsonl", String::from_iter(kept));
        assert_eq!(sandbox.check(&command).exits(0).column("case"), all);
    }
}
