//! The legs of the test matrix: each builds and proves one plugin alone.

use xshell::{Shell, cmd};

use crate::build;

/// All the files of `tests/cases`, as one suite.
pub fn conformance_cases(shell: &Shell) -> anyhow::Result<String> {
    let files = shell.read_dir("tests/cases")?.into_iter().map(|file| shell.read_file(file));
    Ok(files.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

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
            conform(shell, name, &build::release(shell, names)?)?;
        }
    }
    Ok(())
}

/// The leg of a plugin with no tests of its own. It fails if no backend of the plugin can run.
fn conform(shell: &Shell, name: &str, binary: &std::path::Path) -> anyhow::Result<()> {
    let plugin = binary.with_file_name(format!("plugins/libetalon_{}.so", name.replace('-', "_")));
    let folder = shell.create_temp_dir()?;
    let cases = folder.path().join("cases.toml");
    shell.write_file(&cases, conformance_cases(shell)?)?;
    Ok(cmd!(shell, "{binary} run -b {plugin} --cases {cases} -n 1").run()?)
}
