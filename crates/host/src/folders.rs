//! Where plugins are looked for.

use std::env;
use std::path::{Path, PathBuf};

/// The folders that are searched for plugins, in the order in which their backends win.
pub fn plugin_folders(given: &[PathBuf], program: &Path) -> Vec<PathBuf> {
    let from_environment = env::var_os("ETALON_PLUGINS").unwrap_or_default();
    let beside = program.parent().unwrap_or(Path::new("/"));
    let mut folders = given.to_vec();
    // An empty entry would mean the current folder, which is never searched unasked.
    folders.extend(env::split_paths(&from_environment).filter(|f| !f.as_os_str().is_empty()));
    folders.extend(dirs::data_dir().map(|data| data.join("etalon/plugins")));
    folders.push(beside.join("plugins"));
    folders.extend(beside.parent().map(|prefix| prefix.join("lib/etalon/plugins")));
    folders
}
