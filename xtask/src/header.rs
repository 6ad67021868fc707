//! Generates `etalon.h`.

use std::fs;

use crate::root;

/// Writes the header if it is out of date, and says whether it was.
pub fn refresh() -> anyhow::Result<bool> {
    let core = root().join("crates/core");
    let config =
        cbindgen::Config::from_file(core.join("cbindgen.toml")).map_err(anyhow::Error::msg)?;
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(core.join("src/abi.rs"))
        .generate()?;
    let (mut generated, header) = (Vec::new(), core.join("include/etalon.h"));
    bindings.write(&mut generated);
    let stale = fs::read(&header).ok().as_ref() != Some(&generated);
    if stale {
        fs::write(header, generated)?;
    }
    Ok(stale)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_header_is_current() {
        assert!(
            !super::refresh().unwrap(),
            "etalon.h was out of date, and has been written; commit it"
        );
    }
}
