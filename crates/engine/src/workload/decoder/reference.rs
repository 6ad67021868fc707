//! What a row's logits and cache must be, and how far from that a sound backend's may lie.
//!
//! No formula bounds a deep network usefully, so the bound is measured: the reference runs again with the
//! roundings that the ops allow put in.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;

use bytemuck::cast_slice;
use etalon_decoder::{Graph, KvCache, Rounding, Span};
use etalon_onnx::{Data, Element};
use etalon_reference::Math;

use super::distance::RowErrors;
use super::job::{DecoderJob, Row};
use crate::backend::RunContext;
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::norm;
use crate::workload::reference_cache::Key;

/// The most passes whose logits are compared. The cache is compared at every position.
const MOST_COMPARED: usize = 256;
/// A prefill has the logits of one token, but the noise is measured at so many.
const PREFILL_SAMPLES: usize = 64;
/// The noise is measured at so many positions at least, in more draws if need be.
const LEAST_SAMPLES: usize = 32;
/// A bound is this many times the noise.
const MARGIN: f64 = 4.0;

/// The most that relative errors may be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    /// Of any one row.
    pub(super) each: f64,
    /// Of their root mean square, which varies far less where there are many.
    pub(super) together: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) logits: Bound,
    pub(super) cache: Bound,
}

/// A row's expected outputs, ready for any number of workers.
pub(crate) struct Reference<'a> {
    graph: Graph<'a>,
    span: Span,
    stop: &'a AtomicBool,
    /// Of all that the row's outputs depend on.
    pub(super) key: Key,
    /// Those of the span.
    pub(super) tokens: Vec<usize>,
    /// The passes whose logits are compared.
    pub(super) compared: Vec<usize>,
    /// The indices of the tokens whose logits it has. Those of the compared passes come last.
    sampled: Vec<usize>,
    /// Each array of the cache before the span.
    pub(super) before: Vec<Data>,
    /// What the span adds to each.
    pub(super) added: Vec<Data>,
    logits: Data,
    bounds: RefCell<Vec<(Math, Bounds)>>,
}

pub(super) fn floats(data: &Data) -> Vec<f32> {
    data.values().into_iter().map(|value| value as f32).collect()
}

/// The rows of each array of a cache from one position on, in its dtype.
fn stored(graph: &Graph, cache: &KvCache, from: usize) -> Vec<Data> {
    let element = graph.cache_dtype.to_string().parse().expect("ONNX has each dtype of a cache");
    let start = from * graph.decoder.config.cache_width();
    let array =
        |all: &Vec<f32>| Data::from_fn(element, &[all.len() - start], |at| all[start + at].into());
    cache.iter().map(array).collect()
}

/// Evenly spread from the first to the last, with the one that the user has logits for.
fn compared_passes(span: Span, expected_at: Option<usize>) -> Vec<usize> {
    let count = span.passes.min(MOST_COMPARED);
    let mut all = Vec::from_iter((0..count).map(|at| at * (span.passes - 1) / (count - 1).max(1)));
    all.extend(expected_at.and_then(|position| span.pass_ending_at(position)));
    all.sort_unstable();
    all.dedup();
    all
}

impl<'a> Reference<'a> {
    /// `announce` is called if anything must be computed.
    pub(crate) fn new(
        job: &'a DecoderJob,
        Row { file, span, .. }: Row,
        (model_hash, stream): (&str, Stream),
        context: &RunContext<'a>,
        mut announce: impl FnMut(),
    ) -> Result<Reference<'a>, Interrupted> {
        let (graph, stop) = (job.files[file].graph(true), &*context.launcher.interrupt);
        let arrays = 2 * graph.decoder.config.layer_count();
        let mut earlier = job.tokens.first(span.end(), stream);
        let tokens = earlier.split_off(span.depth);
        let key = Key::new(context, model_hash, job.room).with((graph.cache_dtype, &earlier));
        let mut cache = vec![Vec::new(); arrays];
        let before = match span.depth {
            0 => stored(&graph, &cache, 0),
            _ => key.load_or(arrays, || {
                announce();
                // In parts, which bounds the activations.
                for part in earlier.chunks(1024) {
                    graph
                        .forward(part, &mut cache, &[], Rounding::Exact, stop)
                        .ok_or(Interrupted)?;
                }
                Ok(stored(&graph, &cache, 0))
            })?,
        };

        let compared = compared_passes(span, job.tokens.expected_at());
        let sampled = match span.passes {
            1 => Vec::from_iter(span.each.saturating_sub(PREFILL_SAMPLES)..span.each),
            _ => compared.clone(),
        };
        let key = key.with((&tokens, &sampled));
        let mut added = key.load_or(arrays + 1, || {
            announce();
            let mut cache = before.iter().map(floats).collect();
            let logits = graph
                .forward(&tokens, &mut cache, &sampled, Rounding::Exact, stop)
                .ok_or(Interrupted)?;
            let logits = Data::new(Element::F32, vec![logits.len()], cast_slice(&logits))
                .expect("as many bytes");
            Ok([stored(&graph, &cache, span.depth), vec![logits]].concat())
        })?;
        let (logits, bounds) = (added.pop().expect("the logits"), RefCell::default());
        Ok(Reference {
            graph,
            span,
            stop,
            key,
            tokens,
            compared,
            sampled,
            before,
            added,
            logits,
            bounds,
        })
    }

    pub(super) fn vocabulary(&self) -> usize {
        self.graph.decoder.config.vocabulary
    }

    /// A row for each compared pass.
    pub(crate) fn logits(&self) -> &[f32] {
        &cast_slice(self.logits.bytes())
            [(self.sampled.len() - self.compared.len()) * self.vocabulary()..]
    }

    /// If not, the ops do not say what must come of the steps either.
    pub(super) fn is_finite(&self) -> bool {
        self.logits().iter().all(|own| own.is_finite())
    }

    /// The errors of what the span has added to a cache, by position and then by array.
    pub(super) fn cache_errors(&self, added: impl Iterator<Item = Vec<f32>>) -> RowErrors {
        let width = self.graph.decoder.config.cache_width();
        let errors = |(actual, expected): (Vec<f32>, &Data)| {
            RowErrors::of(&actual, &floats(expected), width)
        };
        let all = Vec::from_iter(added.zip(&self.added).map(errors));
        RowErrors(
            (0..self.span.tokens()).flat_map(|row| all.iter().map(move |own| own.0[row])).collect(),
        )
    }

    /// The largest error and the root mean square, of the logits and then of the cache.
    fn noise(&self, math: Math) -> Result<Data, Interrupted> {
        let (mut of_logits, mut of_cache) = (RowErrors::default(), RowErrors::default());
        let start = self.span.depth * self.graph.decoder.config.cache_width();
        for draw in 0..LEAST_SAMPLES.div_ceil(self.sampled.len()).min(8) as u64 {
            let (mut cache, rounding) =
                (self.before.iter().map(floats).collect(), Rounding::Perturbed { math, draw });
            let logits =
                self.graph.forward(&self.tokens, &mut cache, &self.sampled, rounding, self.stop);
            let expected = cast_slice(self.logits.bytes());
            of_logits
                .0
                .extend(RowErrors::of(&logits.ok_or(Interrupted)?, expected, self.vocabulary()).0);
            of_cache
                .0
                .extend(self.cache_errors(cache.into_iter().map(|mut all| all.split_off(start))).0);
        }
        let figures =
            [of_logits, of_cache].map(|own| [own.largest(), own.root_mean_square()]).concat();
        Ok(Data::from_fn(Element::F64, &[figures.len()], |at| figures[at]))
    }

    /// For a backend that is allowed this much.
    pub(super) fn bounds(&self, math: Math) -> Result<Bounds, Interrupted> {
        if let Some(&(_, known)) = self.bounds.borrow().iter().find(|own| own.0 == math) {
            return Ok(known);
        }
        let noise = self.key.with(math).load_or(1, || Ok(vec![self.noise(math)?]))?[0].values();
        let least = norm::bound(Element::F32, Math::Strict);
        let bound = |noise: &[f64], rows: usize| {
            let [each, together] = [0, 1].map(|at| (MARGIN * noise[at]).clamp(least, f64::MAX));
            Bound { each, together: if rows < LEAST_SAMPLES { each } else { together } }
        };
        let bounds = Bounds {
            logits: bound(&noise, self.compared.len()),
            cache: bound(&noise[2..], self.span.tokens()),
        };
        self.bounds.borrow_mut().push((math, bounds));
        Ok(bounds)
    }
}
