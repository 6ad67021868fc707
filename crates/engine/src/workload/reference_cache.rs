//! Caches on disk what the reference takes seconds to compute.

use std::fmt::Debug;
use std::io::Write;
use std::path::{Path, PathBuf};

use etalon_onnx::{Data, Room, read_array};
use tempfile::NamedTempFile;

use crate::backend::RunContext;

/// Names some arrays by all that they depend on.
#[derive(Clone)]
pub(super) struct Key {
    hasher: blake3::Hasher,
    /// None if nothing can be cached.
    folder: Option<PathBuf>,
    room: Room,
}

impl Key {
    /// The binary's hash is in it, so that no older reference outlives a correction.
    pub(super) fn new(context: &RunContext, model_hash: &str, room: Room) -> Key {
        let binary = context.files.hash(&context.launcher.program);
        let folder =
            binary.as_ref().and(dirs::cache_dir()).map(|all| all.join("etalon/references"));
        Key { hasher: blake3::Hasher::new(), folder, room }.with((binary, model_hash))
    }

    pub(super) fn with(&self, part: impl Debug) -> Key {
        self.with_bytes(format!("{part:?};").as_bytes())
    }

    pub(super) fn with_bytes(&self, part: &[u8]) -> Key {
        let mut key = self.clone();
        key.hasher.update(part);
        key
    }

    fn file(&self, index: usize) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{}.pb", self.with(index).hasher.finalize())))
    }

    /// Its arrays, of which there are so many.
    pub(super) fn load(&self, count: usize) -> Option<Vec<Data>> {
        (0..count).map(|index| read_array(&self.file(index)?, self.room).ok()).collect()
    }

    /// Where nothing can be written, they are computed again next time.
    pub(super) fn store(&self, arrays: &[Data]) {
        let _ = arrays
            .iter()
            .enumerate()
            .try_for_each(|(index, array)| keep(&self.file(index)?, array).ok());
    }

    pub(super) fn load_or<E>(
        &self,
        count: usize,
        compute: impl FnOnce() -> Result<Vec<Data>, E>,
    ) -> Result<Vec<Data>, E> {
        self.load(count).map_or_else(|| compute().inspect(|arrays| self.store(arrays)), Ok)
    }
}

fn keep(file: &Path, array: &Data) -> std::io::Result<()> {
    let folder = file.parent().expect("a folder");
    std::fs::create_dir_all(folder)?;
    let mut partial = NamedTempFile::new_in(folder)?;
    partial.write_all(&array.encoded())?;
    Ok(partial.persist(file).map(drop)?)
}
