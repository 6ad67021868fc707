//! The legs of the test matrix: each builds and proves one plugin alone.

use xshell::{Shell, cmd};

use crate::build;

/// Builds these plugins and no other, and runs the leg of each. Nothing may be skipped in a leg.
pub fn legs(shell: &Shell, names: &[String], arguments: &[String]) -> anyhow::Result<()> {
    build::check_names(shell, names)?;
    let _variables =
        [("ETALON_NO_SKIPS", "1".to_owned()), ("ETALON_TEST_PLUGINS", names.join(","))]
            .map(|(variable, value)| shell.push_env(variable, value));
    let has_tests = |name: &&String| shell.path_exists(format!("tests/e2e/legs/{name}.rs"));
    let (tested, others): (Vec<_>, Vec<_>) = names.iter().partition(has_tests);
    if !tested.is_empty() {
        // In one run, so that no core waits for the last test of a leg.
        let filters = tested.iter().map(|name| format!("legs::{name}::"));
        cmd!(shell, "cargo test --package etalon-tests --test e2e -- {filters...} {arguments...}")
            .run()?;
    }
    for name in others {
        // With no tests of its own, it must pass the conformance cases on some backend.
        let binary = build::release(shell, names)?;
        let plugin = build::plugin_file(&binary, name);
        cmd!(shell, "{binary} check -b {plugin}").run()?;
    }
    Ok(())
}
