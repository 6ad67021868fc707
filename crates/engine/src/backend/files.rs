//! The files that workers load, which must stay the same for a whole run.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What changes whenever a file is written or replaced: its device, inode, size and modification time.
type Stamp = Option<(u64, u64, u64, [i64; 2])>;

fn stamp(file: &Path) -> Stamp {
    let found = fs::metadata(file).ok()?;
    Some((found.dev(), found.ino(), found.size(), [found.mtime(), found.mtime_nsec()]))
}

fn hash_file(file: &Path) -> Option<String> {
    let file =
        fs::File::open(file).ok().filter(|file| file.metadata().is_ok_and(|m| m.is_file()))?;
    Some(format!("blake3:{}", blake3::Hasher::new().update_reader(file).ok()?.finalize()))
}

/// That of one file is its own.
pub(crate) fn hash_files<'a>(files: impl Iterator<Item = &'a Path>) -> String {
    match &Vec::from_iter(files.filter_map(hash_file))[..] {
        [only] => only.clone(),
        all => format!("blake3:{}", blake3::hash(all.concat().as_bytes())),
    }
}

/// Whether a file is one of some others, by any path.
pub(crate) fn is_among(file: &Path, others: &[PathBuf]) -> bool {
    let is_same =
        |file: PathBuf| others.iter().any(|own| own.canonicalize().is_ok_and(|own| own == file));
    file.canonicalize().is_ok_and(is_same)
}

/// Each file as the run first saw it.
#[derive(Default)]
pub(crate) struct LoadedFiles {
    /// With its hash, once that has been asked for.
    seen: RefCell<HashMap<PathBuf, (Stamp, Option<String>)>>,
    replaced: OnceCell<PathBuf>,
}

impl LoadedFiles {
    /// The hash that results are stored under.
    pub(crate) fn hash(&self, file: &Path) -> Option<String> {
        let mut seen = self.seen.borrow_mut();
        let (_, hash) = seen.entry(file.to_owned()).or_insert_with(|| (stamp(file), None));
        *hash = hash.take().or_else(|| hash_file(file));
        hash.clone()
    }

    /// Notes a file that a worker loads. A new copy of the same bytes is no change.
    pub(crate) fn check(&self, file: &Path) {
        let (now, mut seen) = (stamp(file), self.seen.borrow_mut());
        let (then, hash) = seen.entry(file.to_owned()).or_insert((now, None));
        if std::mem::replace(then, now) != now && (hash.is_none() || *hash != hash_file(file)) {
            self.replaced.get_or_init(|| file.to_owned());
        }
    }

    /// The first file that was found to have changed.
    pub(crate) fn replaced(&self) -> Option<&Path> {
        self.replaced.get().map(PathBuf::as_path)
    }
}
