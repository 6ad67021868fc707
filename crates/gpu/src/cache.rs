//! Compiled kernels, on disk.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{fs, path::Path};

use tempfile::NamedTempFile;

/// A file for each source and target. It starts with the hash of its binary, since drivers crash
/// on damaged ones.
pub(crate) struct Cache {
    folder: PathBuf,
    target: blake3::Hash,
}

impl Cache {
    /// `target` is all that decides a binary besides its source. None if the user has no home.
    pub(crate) fn for_user(target: &str) -> Option<Cache> {
        Some(Cache::within(&dirs::cache_dir()?.join("etalon/kernels"), target))
    }

    fn within(folder: &Path, target: &str) -> Cache {
        Cache { folder: folder.to_owned(), target: blake3::hash(target.as_bytes()) }
    }

    fn file(&self, source: &str) -> PathBuf {
        self.folder.join(blake3::keyed_hash(self.target.as_bytes(), source.as_bytes()).to_string())
    }

    pub(crate) fn get(&self, source: &str) -> Option<Vec<u8>> {
        let contents = fs::read(self.file(source)).ok()?;
        let (hash, binary) = contents.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (blake3::hash(binary) == *hash).then(|| binary.to_vec())
    }

    pub(crate) fn put(&self, source: &str, binary: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        // Renamed into place, since other workers may be reading or writing the same file.
        let mut partial = NamedTempFile::new_in(&self.folder)?;
        partial.write_all(&[blake3::hash(binary).as_bytes(), binary].concat())?;
        partial.persist(self.file(source)).map(drop).map_err(|error| error.error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_is_found_only_for_its_source_and_target_and_only_whole() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::within(folder.path(), "driver 1");
        cache.put("source", b"binary").unwrap();
        assert_eq!(cache.get("source").unwrap(), b"binary");
        assert_eq!(cache.get("other source"), None);
        assert_eq!(Cache::within(folder.path(), "driver 2").get("source"), None);

        let whole = fs::read(cache.file("source")).unwrap();
        fs::write(cache.file("source"), &whole[..whole.len() - 1]).unwrap();
        assert_eq!(cache.get("source"), None);
    }
}
