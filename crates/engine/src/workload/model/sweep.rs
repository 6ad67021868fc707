//! Several ONNX files, each at several sizes: the rows of one table.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use etalon_results::ModelInfo;

use super::feeds::{SharedInputs, is_dimension};
use super::{ModelJob, ModelSource};
use crate::Error;
use crate::backend::is_among;
use crate::config::model::{Named, Request};

/// The most rows. Each is checked and timed as a model is.
const MOST_ROWS: usize = 1000;

/// One file at one set of sizes.
pub(crate) struct Row {
    source: usize,
    request: Request,
    /// The first row with the same sizes. The others get its inputs, and are compared with it.
    pub(crate) first: usize,
    inputs: SharedInputs,
    pub(crate) info: ModelInfo,
    pub(crate) id: String,
    /// The memory for its check, and for each backend.
    bytes: [u64; 2],
    files: Vec<PathBuf>,
}

/// The rows of a run. A row's lowered model is made again when it is due, since all together might not fit in memory.
pub struct ModelSweep {
    sources: Vec<ModelSource>,
    /// By size, and then by file.
    pub(crate) rows: Vec<Row>,
    seed: u64,
}

/// Each file's stem or, where two have the same, its path.
fn names(files: &[PathBuf]) -> Vec<String> {
    let is_shared =
        |file: &PathBuf| files.iter().filter(|own| own.file_stem() == file.file_stem()).count() > 1;
    let name = |file: &PathBuf| match is_shared(file) {
        true => file.with_extension("").display().to_string(),
        false => file.file_stem().unwrap_or_default().display().to_string(),
    };
    files.iter().map(name).collect()
}

/// Every choice of one size for each dimension, the last changing fastest.
fn combinations(dimensions: &[Named<Vec<usize>>]) -> Vec<Vec<Named<usize>>> {
    dimensions.iter().fold(vec![Vec::new()], |all, Named { name, value: sizes }| {
        let with = |some: &Vec<Named<usize>>, value| {
            [&some[..], &[Named { name: name.clone(), value }]].concat()
        };
        all.iter().flat_map(|some| sizes.iter().map(move |&size| with(some, size))).collect()
    })
}

impl ModelSweep {
    /// `request` has all but the file and the sizes. A dimension is for those files that have it.
    pub fn new(
        files: &[PathBuf],
        request: &Request,
        dimensions: &[Named<Vec<usize>>],
        seed: u64,
    ) -> Result<ModelSweep, Error> {
        let rows =
            dimensions.iter().fold(files.len(), |rows, own| rows.saturating_mul(own.value.len()));
        if rows > MOST_ROWS {
            return Err(Error::at(
                "--dim",
                format!("that makes {rows} rows, and a run has at most {MOST_ROWS}"),
            ));
        }
        if let Some(at) = (1..files.len()).find(|&at| is_among(&files[at], &files[..at])) {
            return Err(Error::at(&files[at].display().to_string(), "it is given twice"));
        }
        let name = request.name.clone().filter(|name| !name.is_empty());
        if name.is_some() && files.len() > 1 {
            return Err(Error::at("--name", "it names one model, and there are several"));
        }
        let sources =
            files.iter().map(|file| ModelSource::open(file)).collect::<Result<Vec<_>, _>>()?;
        let has = |source: &ModelSource, own: &Named<usize>| {
            own.name.as_ref().is_some_and(|name| is_dimension(&source.model, name))
        };
        let (mut sweep, mut ids) = (ModelSweep { sources, rows: Vec::new(), seed }, HashSet::new());
        for sizes in combinations(dimensions) {
            let (mut first, mut inputs) = (None, SharedInputs::default());
            for (source, (file, own_name)) in files.iter().zip(names(files)).enumerate() {
                let mut request = Request {
                    file: file.clone(),
                    name: name.clone().or(Some(own_name)),
                    ..request.clone()
                };
                // One that no file has is refused by the first.
                let is_for_it = |own: &&Named<usize>| {
                    has(&sweep.sources[source], own)
                        || !sweep.sources.iter().any(|other| has(other, own))
                };
                request.feeds.dimensions = sizes.iter().filter(is_for_it).cloned().collect();
                let job = ModelJob::sharing(&sweep.sources[source], &request, seed, &inputs)
                    .map_err(|error| error.of_file(file))?;
                let (id, bytes, files) = (job.id(), job.bytes_needed()?, job.files.clone());
                let (info, given) =
                    (ModelInfo { case: Some(id.clone()), ..job.info.clone() }, inputs.clone());
                if source == 0 {
                    first = sweep.rows.iter().position(|row| row.id == id);
                    inputs = job.shared_inputs();
                }
                drop(job);
                if ids.insert(id.clone()) {
                    let first = *first.get_or_insert(sweep.rows.len());
                    sweep.rows.push(Row {
                        source,
                        request,
                        first,
                        inputs: given,
                        info,
                        id,
                        bytes,
                        files,
                    });
                }
            }
        }
        Ok(sweep)
    }

    /// The first row's name.
    pub fn name(&self) -> &str {
        &self.rows[0].info.name
    }

    /// Its rows.
    pub fn case_count(&self) -> usize {
        self.rows.len()
    }

    /// Whether a file is one of the models, or some of their data, inputs or expected outputs.
    pub fn reads(&self, file: &Path) -> bool {
        self.rows.iter().any(|row| is_among(file, &row.files))
    }

    /// The model of a row.
    pub fn job(&self, row: usize) -> Result<ModelJob<'_>, Error> {
        let Row { source, request, inputs, .. } = &self.rows[row];
        ModelJob::sharing(&self.sources[*source], request, self.seed, inputs)
    }

    /// Refuses a row that does not fit in memory, when so many backends hold it.
    pub fn check_fits(&self, backends: usize) -> Result<(), Error> {
        let is_large = |row: &usize| self.rows[*row].needs(backends) > self.room();
        (0..self.rows.len())
            .filter(is_large)
            .try_for_each(|row| self.job(row)?.check_fits(backends))
    }

    fn room(&self) -> u64 {
        self.sources[0].room.0
    }

    /// Cuts some rows into as few groups as fit in half of the memory. The rows of a group take turns.
    pub(crate) fn groups(&self, rows: &[usize], backends: usize) -> Vec<Vec<usize>> {
        /// A worker's memory before it has a model, with that of a runtime's library.
        const WORKER_BYTES: u64 = 64 << 20;
        let (mut groups, mut left) = (Vec::<Vec<usize>>::new(), 0);
        for &row in rows {
            let needed = self.rows[row].needs(backends) + 2 * backends as u64 * WORKER_BYTES;
            if needed > left {
                groups.push(Vec::new());
                left = self.room() / 2;
            }
            left = left.saturating_sub(needed);
            groups.last_mut().expect("a group").push(row);
        }
        groups
    }
}

impl Row {
    fn needs(&self, backends: usize) -> u64 {
        self.bytes[0].saturating_add(self.bytes[1].saturating_mul(backends as u64))
    }
}
