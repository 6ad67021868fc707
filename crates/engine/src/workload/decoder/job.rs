//! Decoders with their phases settled: all that can be refused before any backend is opened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use etalon_core::Dtype;
use etalon_decoder::{Decoder, Graph, Schedule, Span};
use etalon_onnx::Room;
use etalon_results::{DecoderInfo, ModelInfo, ModelInput, Phase};

use super::tokens::Tokens;
use crate::Error;
use crate::backend::{hash_files, is_among};
use crate::config::machine;
use crate::config::model::{Phases, Request};
use crate::config::select::{NamedStep, count_steps};
use etalon_ops::Scheduled;

const USUAL_PROMPT: usize = 512;
const USUAL_GENERATE: usize = 128;
const LONGEST_CONTEXT: usize = 1 << 20;
/// A backend prepares the attention of each layer once for each token that is decoded.
const MOST_DECODED_LAYERS: usize = 1 << 18;
const MOST_ROWS: usize = 1000;

/// One of the user's models.
pub(super) struct ModelFile {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) decoder: Decoder,
    pub(super) cache_dtype: Dtype,
    /// The time to read its headers.
    pub(super) took: Duration,
}

/// A row of the table: one phase of one file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub(super) file: usize,
    pub(super) phase: Phase,
    pub(super) span: Span,
}

/// What all backends are given of some decoders.
pub struct DecoderJob<'a> {
    pub(super) request: &'a Request,
    pub(super) files: Vec<ModelFile>,
    /// The files of each phase follow each other.
    pub(crate) rows: Vec<Row>,
    pub(super) tokens: Tokens,
    pub(super) room: Room,
}

impl ModelFile {
    fn open(path: PathBuf, name: String, cache_type: Option<Dtype>) -> Result<ModelFile, Error> {
        let started = Instant::now();
        let decoder =
            Decoder::open(&path).map_err(|why| Error::at(&path.display().to_string(), why))?;
        let cache_dtype = cache_type.unwrap_or(decoder.usual_cache_dtype());
        Ok(ModelFile { name, path, decoder, cache_dtype, took: started.elapsed() })
    }

    pub(super) fn graph(&self, is_fused: bool) -> Graph<'_> {
        Graph::new(&self.decoder, self.cache_dtype, is_fused)
    }

    /// The dtype of its cache, unless that is the model's usual one.
    fn unusual_cache_dtype(&self) -> Option<Dtype> {
        Some(self.cache_dtype).filter(|&own| own != self.decoder.usual_cache_dtype())
    }

    /// Those of its matrices, from the one with the most bytes down.
    pub(super) fn formats(&self) -> Vec<String> {
        let mut bytes = BTreeMap::new();
        for matrix in self.decoder.matrices() {
            *bytes.entry(matrix.dtype.to_string()).or_insert(0) += matrix.bytes().len();
        }
        let mut all = Vec::from_iter(bytes);
        all.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        all.into_iter().map(|(format, _)| format).collect()
    }
}

/// The name of each file or folder or, where two share one, their paths.
fn names(paths: &[PathBuf]) -> Result<Vec<String>, Error> {
    let short = |path: &PathBuf| {
        let whole = std::path::absolute(path).unwrap_or(path.clone());
        let is_gguf = whole.extension().is_some_and(|own| own.eq_ignore_ascii_case("gguf"));
        let name = if is_gguf { whole.file_stem() } else { whole.file_name() };
        name.unwrap_or(path.as_os_str()).display().to_string()
    };
    if let Some(at) = (1..paths.len()).find(|&at| is_among(&paths[at], &paths[..at])) {
        return Err(Error::at(&paths[at].display().to_string(), "it is given twice"));
    }
    let all = Vec::from_iter(paths.iter().map(short));
    let name =
        |(name, path): (&String, &PathBuf)| match all.iter().filter(|own| *own == name).count() {
            1 => name.clone(),
            _ => path.display().to_string(),
        };
    Ok(all.iter().zip(paths).map(name).collect())
}

fn rows(phases: &Phases, files: &[ModelFile], given: usize) -> Result<Vec<Row>, Error> {
    let or =
        |counts: &[usize], usual| if counts.is_empty() { vec![usual] } else { counts.to_vec() };
    let prompt = or(&phases.prompt, if given > 0 { given } else { USUAL_PROMPT });
    let (generate, depths) = (or(&phases.generate, USUAL_GENERATE), or(&phases.depth, 0));
    let prefills = prompt.into_iter().map(|each| (Phase::Prefill, 1, each));
    let all = prefills.chain(generate.iter().map(|&passes| (Phase::Decode, passes, 1)));
    let all = Vec::from_iter(all.filter(|(_, passes, each)| passes * each > 0));
    let count = all.len() * depths.len() * files.len();
    let longest = all.iter().map(|(_, passes, each)| passes * each).max().unwrap_or_default();
    let context = longest.saturating_add(depths.iter().copied().max().unwrap_or_default());
    let layers = files.iter().map(|file| file.decoder.config.layer_count()).max().unwrap_or(1);
    let most = MOST_DECODED_LAYERS / layers;
    let refusal = match () {
        _ if count == 0 => {
            "--prompt and --generate are both 0, which leaves nothing to run".to_owned()
        }
        _ if count > MOST_ROWS => {
            format!("these sweeps make {count} rows, and a run may have {MOST_ROWS}")
        }
        _ if context > LONGEST_CONTEXT => {
            format!(
                "--depth and the tokens after it come to {context}, and may be at most {LONGEST_CONTEXT}"
            )
        }
        _ if generate.iter().any(|&count| count > most) => {
            format!(
                "--generate may be at most {most} with {layers} layers; reach later positions with --depth"
            )
        }
        _ => {
            let spans = depths.iter().flat_map(|&depth| {
                all.iter().map(move |&(phase, passes, each)| (phase, Span { depth, passes, each }))
            });
            let of_files =
                |(phase, span)| (0..files.len()).map(move |file| Row { file, phase, span });
            return Ok(spans.flat_map(of_files).collect());
        }
    };
    Err(Error::input(refusal))
}

impl<'a> DecoderJob<'a> {
    /// The GGUF file or the folder that a path stands for, if it is of a decoder.
    pub fn locate(path: &Path) -> Option<PathBuf> {
        Decoder::locate(path)
    }

    /// Reads the headers of the files, in place of the request's own, and the user's arrays.
    pub fn new(
        paths: &[PathBuf],
        request: &'a Request,
        phases: &Phases,
    ) -> Result<DecoderJob<'a>, Error> {
        if let Some(flag) = request.onnx_flag() {
            return Err(Error::at(
                flag,
                "it is for ONNX models; `etalon model --help` has a decoder's own flags",
            ));
        }
        let names = match request.name.clone().filter(|name| !name.is_empty()) {
            Some(_) if paths.len() > 1 => {
                return Err(Error::at("--name", "it cannot name several files"));
            }
            Some(name) => vec![name],
            None => names(paths)?,
        };
        let open = |(path, name): (&PathBuf, String)| {
            ModelFile::open(path.clone(), name, phases.cache_type)
        };
        let files = paths.iter().zip(names).map(open).collect::<Result<Vec<_>, _>>()?;
        let vocabularies = Vec::from_iter(files.iter().map(|file| file.decoder.config.vocabulary));
        let room = Room(machine::describe()?.1);
        let tokens = Tokens::new(request, &vocabularies, room)?;
        let rows = rows(phases, &files, tokens.given.len())?;
        if let Some(position) = tokens.expected_at()
            && !rows.iter().any(|row| row.span.pass_ending_at(position).is_some())
        {
            let why = format!(
                "no prefill ends at the last of the {} given tokens, and none decodes it",
                position + 1
            );
            return Err(Error::at("--expect", why));
        }
        Ok(DecoderJob { request, files, rows, tokens, room })
    }

    /// What results call the first model.
    pub fn name(&self) -> &str {
        &self.files[0].name
    }

    /// The rows of its table.
    pub fn case_count(&self) -> usize {
        self.rows.len()
    }

    /// Whether a file is of a model, or is the tokens or the expected logits.
    pub fn reads(&self, file: &Path) -> bool {
        is_among(file, &self.tokens.files)
            || self.files.iter().any(|own| is_among(file, &own.decoder.files))
    }

    /// What a row's id is made of. Results with equal ones can be compared.
    pub(super) fn params(&self, Row { file, phase, span }: Row) -> Vec<(&'static str, String)> {
        let mut all = vec![
            ("phase", phase.word().to_owned()),
            ("tokens", span.tokens().to_string()),
            ("depth", span.depth.to_string()),
        ];
        all.extend(
            self.files[file].unusual_cache_dtype().map(|own| ("cache_type", own.to_string())),
        );
        all
    }

    pub(crate) fn id(&self, row: Row) -> String {
        let params = self.params(row).into_iter().map(|(key, value)| format!("/{key}={value}"));
        format!("model/{}{}", self.files[row.file].name, params.collect::<String>())
    }

    /// A row's short name.
    pub(crate) fn title(&self, Row { file, phase, span }: Row) -> String {
        let depth = if span.depth > 0 { format!(" at {}", span.depth) } else { String::new() };
        format!("{} {} {}{depth}", self.files[file].name, phase.word(), span.tokens())
    }

    /// The steps and the buffers of a row's last pass, which are the largest.
    fn last_pass(&self, Row { file, span, .. }: Row) -> Schedule {
        Schedule::new(
            &self.files[file].graph(self.request.fuse),
            span.part(span.passes - 1, 1),
            false,
        )
    }

    /// The ids of the distinct cases of each row's last pass.
    pub fn cases(&self) -> Vec<String> {
        count_steps(self.steps()).into_iter().map(|case| case.id).collect()
    }

    /// The same for every step, with its node's name.
    pub fn steps(&self) -> Vec<NamedStep> {
        let named = |one: &Scheduled| (one.case.id().to_owned(), one.origin.name.clone());
        self.rows
            .iter()
            .flat_map(|&row| Vec::from_iter(self.last_pass(row).steps(0).map(named)))
            .collect()
    }

    /// Refuses a row whose buffers do not fit in memory, when so many backends hold them.
    pub fn check_fits(&self, backends: usize) -> Result<(), Error> {
        self.rows.iter().try_for_each(|&row| {
            let (bytes, file) = (self.last_pass(row).buffers.iter().sum::<usize>(), &self.files[row.file]);
            // One more worker has its steps checked. The reference maps the weights, but has the rest in f64.
            let weights: usize = file.graph(true).constants.iter().map(|own| own.bytes().len()).sum();
            let needed = bytes as u64 * (backends as u64 + 1) + 8 * (bytes - weights) as u64;
            if needed <= self.room.0 {
                return Ok(());
            }
            let [bytes, needed, available] = [bytes as u64, needed, self.room.0].map(ByteSize);
            Err(Error::input(format!(
                "{} cannot fit in memory: it needs {needed} ({bytes} for each backend, and copies for checking), and {available} is available",
                self.title(row)
            )))
        })
    }

    /// What is stored of each file. It reads them whole, for their hashes.
    pub(crate) fn describe(&self) -> Vec<ModelInfo> {
        let longest = self.rows.iter().map(|row| row.span.end()).max().unwrap_or_default();
        let source = self.tokens.source()
            + &self.tokens.hash().map(|hash| format!(" ({hash})")).unwrap_or_default();
        let input = ModelInput {
            name: "tokens".to_owned(),
            dtype: "int64".to_owned(),
            shape: vec![longest],
            source,
        };
        let info = |file: &ModelFile| {
            let Decoder { config, files, parameters, .. } = &file.decoder;
            let decoder = DecoderInfo {
                architecture: config.architecture.clone(),
                layers: config.layer_count(),
                parameters: *parameters,
                vocabulary: config.vocabulary,
                file_bytes: files.iter().filter_map(|own| Some(own.metadata().ok()?.len())).sum(),
                formats: file.formats(),
                cache_type: file.cache_dtype.to_string(),
            };
            ModelInfo {
                name: file.name.clone(),
                file: file.path.display().to_string(),
                hash: hash_files(files.iter().map(PathBuf::as_path)),
                nodes: file.graph(self.request.fuse).nodes.len(),
                inputs: vec![input.clone()],
                outputs: vec!["logits".to_owned()],
                fuse: self.request.fuse,
                pacing: self.request.pacing,
                show: self.request.show,
                decoder: Some(decoder),
                ..ModelInfo::default()
            }
        };
        self.files.iter().map(info).collect()
    }

    /// The arguments that ask for one row alone.
    pub(super) fn words(&self, Row { file, phase, span }: Row) -> Vec<String> {
        let file = &self.files[file];
        let has_expected =
            self.tokens.expected_at().is_some_and(|at| span.pass_ending_at(at).is_some());
        let expected = if has_expected { self.request.expected.clone() } else { Vec::new() };
        let mut words =
            Request { file: file.path.clone(), expected, ..self.request.clone() }.words();
        let of = |own| if own == phase { span.tokens() } else { 0 };
        words.extend([
            format!("--prompt={}", of(Phase::Prefill)),
            format!("--generate={}", of(Phase::Decode)),
        ]);
        words.extend((span.depth > 0).then(|| format!("--depth={}", span.depth)));
        words.extend(file.unusual_cache_dtype().map(|own| format!("--cache-type={own}")));
        words
    }
}
