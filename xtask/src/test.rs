//! The legs of the test matrix: each builds and proves one plugin alone.

use xshell::{Shell, cmd};

use crate::build;

/// Builds these plugins and no other, and runs the leg of each. Nothing may be skipped in a leg.
pub fn legs(shell: &Shell, names: &[String], arguments: &[String]) -> anyhow::Result<()> {
    build::check_names(shell, names)?;
    let _variables =
        [("ETALON_NO_SKIPS", "1".to_owned()), ("ETALON_TEST_PLUGINS", names.join(","))]
            .map(|(variable, value)| shell.push_env(variable, value));
    for name in names {
        if shell.path_exists(format!("tests/e2e/legs/{name}.rs")) {
            cmd!(
                shell,
                "cargo test --package etalon-tests --test e2e legs::{name}:: -- {arguments...}"
            )
            .run()?;
        } else {
            // With no tests of its own, it must pass the conformance cases on some backend.
            let binary = build::release(shell, names)?;
            let plugin =
                binary.with_file_name(format!("plugins/libetalon_{}.so", name.replace('-', "_")));
            cmd!(shell, "{binary} check -b {plugin}").run()?;
        }
    }
    Ok(())
}
