//! Transform-based convolutions: a declaration widens the bound, and only so far.

use crate::harness::{Sandbox, assert_has, built};
use crate::promises::frozen;

const PLAIN: &str = "-r conv2d/channels=48/size=26/filters=48/kernel=3 --threads 1";

#[test]
fn tf32_still_shows_under_the_largest_tiles_and_larger_ones_are_refused() {
    let sandbox = Sandbox::new();
    let check = |name: &str, flags: &[&str]| {
        sandbox.check(&format!(
            "-b {} {PLAIN}",
            sandbox.compile(frozen("second/c/plugin.c"), name, flags)
        ))
    };
    assert_eq!(check("sound.so", &[]).all_ok(1).results()[0]["transform_tile"], 6);
    assert_has(&check("tf32.so", &["-DKEPT=0xFFFFE000u"]).exits(3).column("reason")[0], "sparse");
    assert_has(&check("large.so", &["-DTILE=7"]).exits(4).column("reason")[0], "admits 2 to 6");
}

#[test]
fn cpus_winograd_is_right_as_declared_and_wrong_where_that_is_hidden() {
    let sandbox = Sandbox::with_plugin("cpu");
    let layers = [
        "channels=37/filters=70/height=21/width=18/pad=2/batch=2/bias=true",
        "channels=64/filters=48/size=30/weights=constant/bias=true/residual=true/activation=relu6/pad=1",
        "channels=260/filters=264/height=6/width=10/weights=constant/activation=gelu/pad=1",
        "channels=40/filters=33/height=19/width=26/pass=backward/pad=0x1",
    ];
    let cases = layers.map(|layer| format!("conv2d/kernel=3/{layer}")).join(",");
    let ran = sandbox
        .check(&format!(
            "-b cpu -b cpu:l2_kib=64,threads=3 -r {cases} -a layout=nchw,nhwc --strict"
        ))
        .all_ok(16);
    let tiles =
        Vec::from_iter(ran.results().iter().filter_map(|own| own["transform_tile"].as_u64()));
    assert!(tiles.contains(&2) && tiles.contains(&4) && tiles.len() >= 12, "{tiles:?}");

    // Each has a phase of 3x3 taps.
    let strided = "conv2d/channels=48/filters=48/size=56/stride=2/pass=backward -a kernel=5,6";
    let results = sandbox.check(&format!("-b cpu -r {strided} --threads 1")).all_ok(2).results();
    assert!(results.iter().all(|own| own["transform_tile"].is_null()));

    // This plugin passes on only the table `core.1`.
    let cpu = format!("-DCPU=\"{}\"", built("libetalon_cpu.so").display());
    let hidden = sandbox.compile("renamed.c", "hidden.so", &[&cpu, "-ldl"]);
    let printed = sandbox
        .etalon(&format!("run -b cpu -b {hidden} {PLAIN} -n 1 --no-roofline"))
        .exits(3)
        .stdout;
    assert!(printed.contains(" tiled ") && printed.contains("WRONG  mine"), "{printed}");
}
