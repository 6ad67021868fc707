//! The tensors of a model's files, which stay mapped and in their own number formats.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use etalon_core::Dtype;
use etalon_ops::{excerpt, join};
use memmap2::Mmap;

/// A tensor as a header lists it.
pub(crate) struct Listed {
    pub(crate) file: Arc<Mmap>,
    /// Within the file.
    pub(crate) bytes: Range<usize>,
    pub(crate) dtype: Dtype,
    /// In numbers, with the outermost axis first.
    pub(crate) shape: Vec<usize>,
}

/// The tensors that nothing has taken yet, and the files that they are in.
#[derive(Default)]
pub(crate) struct Tensors {
    listed: BTreeMap<String, Listed>,
    pub(crate) files: Vec<PathBuf>,
}

/// A matrix or a vector of constants.
#[derive(Clone, Debug)]
pub struct Weights {
    /// The format of its elements.
    pub dtype: Dtype,
    /// Its rows, and the numbers in each. A vector is one row.
    pub shape: [usize; 2],
    storage: Storage,
}

#[derive(Clone, Debug)]
enum Storage {
    Mapped(Arc<Mmap>, Range<usize>),
    /// With its length in bytes.
    Owned(Arc<[f32]>, usize),
}

impl Weights {
    pub(crate) fn vector(values: impl Iterator<Item = f64>) -> Weights {
        let all: Arc<[f32]> = values.map(|value| value as f32).collect();
        Weights {
            dtype: Dtype::F32,
            shape: [1, all.len()],
            storage: Storage::Owned(all.clone(), 4 * all.len()),
        }
    }

    /// Its elements as they are stored, aligned for them.
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Mapped(file, bytes) => &file[bytes.clone()],
            Storage::Owned(words, len) => &cast_slice(words)[..*len],
        }
    }

    /// The numbers of some rows.
    pub fn rows(&self, rows: Range<usize>) -> Vec<f64> {
        let (each, mut values) =
            (self.bytes().len() / self.shape[0], vec![0.0; rows.len() * self.shape[1]]);
        self.dtype.format().decode(&self.bytes()[rows.start * each..rows.end * each], &mut values);
        values
    }
}

impl Tensors {
    /// Maps one more file.
    pub(crate) fn map(&mut self, path: &Path) -> Result<Arc<Mmap>, String> {
        self.files.push(path.to_owned());
        // SAFETY: the mapping is only read, and any bytes are valid in it. As with any program that maps a model, one
        // that cuts the file short meanwhile ends this one.
        let mapped = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        let mapped = mapped.map_err(|why| format!("it cannot be read: {why}"))?;
        match mapped.starts_with(b"version https://git-lfs") {
            true => {
                Err("it is a Git LFS pointer; fetch the file itself with `git lfs pull`".to_owned())
            }
            false => Ok(Arc::new(mapped)),
        }
    }

    pub(crate) fn insert(&mut self, name: String, tensor: Listed) -> Result<(), String> {
        let twice = format!("it has two tensors called `{}`", excerpt(&name));
        self.listed.insert(name, tensor).map_or(Ok(()), |_| Err(twice))
    }

    /// The rows of a matrix.
    pub(crate) fn rows(&self, name: &str) -> Result<usize, String> {
        let rows = self.listed.get(name).and_then(|own| own.shape.first());
        crate::config::size("vocabulary", *rows.ok_or_else(|| lacks(name))? as u64)
    }

    /// A matrix, or with one size a vector, which is widened to f32.
    pub(crate) fn optional(
        &mut self,
        name: &str,
        wanted: &[usize],
    ) -> Result<Option<Weights>, String> {
        let Some(Listed { file, bytes, dtype, shape }) = self.listed.remove(name) else {
            return Ok(None);
        };
        if shape != wanted {
            let [shape, wanted] = [&shape[..], wanted].map(|sizes| join(sizes, "x"));
            return Err(format!(
                "its tensor `{name}` is {shape}, but its header calls for {wanted}"
            ));
        }
        // Older safetensors files do not pad their header.
        let storage = if bytes.start % 4 == 0 {
            Storage::Mapped(file, bytes)
        } else {
            let mut words = vec![0.0; bytes.len().div_ceil(4)];
            cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(&file[bytes.clone()]);
            Storage::Owned(words.into(), bytes.len())
        };
        Ok(Some(match *wanted {
            [rows, columns] => Weights { dtype, shape: [rows, columns], storage },
            _ => Weights::vector(
                Weights { dtype, shape: [1, wanted[0]], storage }.rows(0..1).into_iter(),
            ),
        }))
    }

    pub(crate) fn take(&mut self, name: &str, shape: &[usize]) -> Result<Weights, String> {
        self.optional(name, shape)?.ok_or_else(|| lacks(name))
    }

    /// A tensor that is left over belongs to a model that would not be computed as it is meant to be.
    pub(crate) fn refuse_leftovers(&self) -> Result<(), String> {
        // Older versions of transformers saved the frequencies.
        match self.listed.keys().find(|name| !name.ends_with("rotary_emb.inv_freq")) {
            Some(name) => {
                Err(format!("its tensor `{}` has no place in a decoder like Llama", excerpt(name)))
            }
            None => Ok(()),
        }
    }
}

pub(crate) fn lacks(name: &str) -> String {
    format!("it has no tensor `{name}`")
}
