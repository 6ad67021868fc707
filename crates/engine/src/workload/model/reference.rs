//! What a model's outputs must be.

use std::cell::OnceCell;
use std::sync::atomic::AtomicBool;

use etalon_onnx::{Data, Element, Layouts, Rounding};
use etalon_reference::Math;
use etalon_results::OutputCheck;

use super::ModelJob;
use super::noise::Noise;
use crate::backend::RunContext;
use crate::verify::norm::{self, BOTH_INEXACT, distance};
use crate::workload::reference_cache::Key;

const REFERENCE: &str = "reference";
/// Outputs that rounding alone moves by this share of their bound cannot be judged by it.
const TOO_SENSITIVE: f64 = 1.0 / 8.0;

pub(super) struct ReferenceOutputs<'a> {
    job: &'a ModelJob<'a>,
    pub(super) stop: &'a AtomicBool,
    /// For each output, if anything is known: where that is from, and the values.
    expected: Vec<Option<(String, Data)>>,
    /// The narrowest type of real number that the model is seen to use, outputs aside.
    narrowest: Element,
    /// The reference's outputs with rounding errors put in, once they are needed.
    jittered: OnceCell<Option<Vec<Data>>>,
    /// Of each output of a quantised model, likewise.
    noise: OnceCell<Option<Vec<Noise>>>,
    key: Key,
}

/// An output that is beyond its bound.
pub(super) struct Mismatch {
    pub(super) output: usize,
    pub(super) text: String,
    /// Whether quantisation noise alone may have put it there.
    is_noise: bool,
}

fn narrowest(elements: impl IntoIterator<Item = Element>) -> Element {
    let reals = elements.into_iter().filter(|element| element.is_float());
    reals.min_by_key(|&element| (element.size(), element != Element::BF16)).unwrap_or(Element::F64)
}

impl<'a> ReferenceOutputs<'a> {
    /// The reference computes those that are not `expected` already.
    pub(super) fn new(
        job: &'a ModelJob,
        mut expected: Vec<Option<(String, Data)>>,
        context: &RunContext<'a>,
        progress: &mut dyn FnMut([usize; 2]),
    ) -> Result<ReferenceOutputs<'a>, etalon_onnx::Error> {
        let stop = &*context.launcher.interrupt;
        let key = Key::new(context, &job.info.hash, job.room).with(&job.graph.outputs);
        let inputs = job.graph.inputs.iter().zip(&job.inputs);
        let key =
            inputs.fold(key, |key, (own, data)| key.with(&own.name).with_bytes(&data.encoded()));
        if let Some(program) = job.program.as_ref().ok().filter(|_| expected.contains(&None)) {
            let outputs = key.load_or(expected.len(), || {
                program.evaluate_with_progress(Rounding::Nearest, stop, progress)
            })?;
            for (expected, output) in expected.iter_mut().zip(outputs) {
                expected.get_or_insert((REFERENCE.to_owned(), output));
            }
        }
        let of_steps = |program: &etalon_onnx::Program| {
            let cases = program.cases().into_iter();
            narrowest(cases.filter_map(|case| case.dtype().to_string().parse().ok()))
        };
        // A runtime may compute in the type of the weights, although a lowered model widens them ahead of the run.
        let of_nodes = |_| narrowest(job.graph.inner_elements().into_iter().chain([Element::F32]));
        let inside = job.program.as_ref().map_or_else(of_nodes, of_steps);
        let narrowest = narrowest(job.inputs.iter().map(Data::element).chain([inside]));
        Ok(ReferenceOutputs {
            job,
            stop,
            expected,
            narrowest,
            jittered: OnceCell::new(),
            noise: OnceCell::new(),
            key,
        })
    }

    pub(super) fn expected(&self) -> impl Iterator<Item = Option<Data>> {
        self.expected.iter().map(|own| own.as_ref().map(|(_, data)| data.clone()))
    }

    /// The outputs that there is nothing to check against.
    pub(super) fn unknown(&self) -> Vec<&str> {
        let outputs = self.job.graph.outputs.iter().zip(&self.expected);
        outputs.filter(|(_, expected)| expected.is_none()).map(|(name, _)| name.as_str()).collect()
    }

    /// Says of each output that would pass with almost any fault why that is.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.job.graph.outputs.iter().zip(&self.expected).filter_map(|(name, expected)| {
            let values = expected.as_ref()?.1.values();
            let is_flat =
                values.len() > 8 && values.iter().all(|value| value.total_cmp(&values[0]).is_eq());
            is_flat.then(|| {
                format!(
                    "all of `{name}` should be {:?}, so its check says little",
                    values[0] as f32
                )
            })
        })
    }

    /// The most that one tensor may be off from another.
    pub(super) fn bound(&self, [actual, expected]: [&Data; 2], math: Math) -> f64 {
        let narrowest = narrowest([self.narrowest, actual.element(), expected.element()]);
        if actual.element().is_float() { norm::bound(narrowest, math) } else { 0.0 }
    }

    /// None if it is within that of the reference's.
    pub(super) fn mismatch(
        &self,
        pair: [&Data; 2],
        noise: Option<&Noise>,
        math: Math,
    ) -> Option<String> {
        let bounds =
            noise.map_or([0.0; 2], |own| own.reach).map(|own| own.max(self.bound(pair, math)));
        let (distance, bound) = distance(pair[0], pair[1]).against(bounds);
        distance.beyond(bound)
    }

    /// The same between two results that may each be off by that much.
    pub(super) fn disagreement(&self, pair: [&Data; 2], math: Math) -> Option<String> {
        distance(pair[0], pair[1]).beyond(BOTH_INEXACT * self.bound(pair, math))
    }

    /// A check for each output that is known, and those that fail theirs.
    pub(super) fn compare(
        &self,
        outputs: &[Data],
        math: Math,
    ) -> (Vec<OutputCheck>, Vec<Mismatch>) {
        let (mut checks, mut mismatches) = (Vec::new(), Vec::new());
        for (output, (name, actual)) in self.job.graph.outputs.iter().zip(outputs).enumerate() {
            let Some((against, expected)) = &self.expected[output] else { continue };
            let (source, scale) = if against != REFERENCE {
                (&**against, BOTH_INEXACT)
            } else {
                ("the reference", 1.0)
            };
            let (distance, usual) =
                (distance(actual, expected), scale * self.bound([actual, expected], math));
            let noise = (distance.error > usual).then(|| self.noise(output)).flatten();
            let is_noise = match noise {
                Some(Noise { reach, .. }) => {
                    (0..2).all(|norm| distance.norms[norm] <= reach[norm].max(usual))
                }
                None => {
                    self.job.program.is_err()
                        && self.job.graph.is_quantised()
                        && distance.error.is_finite()
                }
            };
            let (distance, bound) = distance
                .against(noise.map_or([usual; 2], |own| own.bounds.map(|own| own.max(usual))));
            let error = Some(distance.error).filter(|error| error.is_finite());
            checks.push(OutputCheck { name: name.clone(), against: against.clone(), error, bound });
            mismatches.extend(distance.beyond(bound).map(|mismatch| Mismatch {
                output,
                is_noise,
                text: format!("`{name}` differs from {source}: {mismatch}"),
            }));
        }
        (checks, mismatches)
    }

    fn jittered(&self, output: usize) -> Option<&Data> {
        let evaluate =
            || self.job.program.as_ref().ok()?.evaluate(Rounding::Jittered, self.stop).ok();
        self.jittered.get_or_init(evaluate).as_ref().map(|all| &all[output])
    }

    /// None unless the model is quantised.
    fn noise(&self, output: usize) -> Option<Noise> {
        let measure = || {
            let program = self.job.program.as_ref().ok().filter(|own| own.is_quantised())?;
            let [one, other] = [true, false].map(|way| {
                let evaluate = || program.evaluate(Rounding::Flipped(way), self.stop);
                self.key.clone().with(way).load_or(self.expected.len(), evaluate).ok()
            });
            Some(one?.iter().zip(&other?).map(|(one, other)| Noise::of([one, other])).collect())
        };
        self.noise.get_or_init(measure).as_ref().map(|all| all[output])
    }

    /// An output that is the same for the job's two sets of inputs, though the reference's is not. A measured bound may
    /// be wide enough for that.
    pub(super) fn unheeded(&self, [outputs, for_others]: [&[Data]; 2]) -> Option<&str> {
        /// So many elements do not all round alike by chance.
        const SEVERAL: usize = 8;
        let (job, is_same) = (self.job, |&at: &usize| outputs.get(at) == for_others.get(at));
        let mut same = (0..outputs.len()).filter(is_same).peekable();
        let (program, others) = (job.program.as_ref().ok()?, job.others.as_ref()?);
        same.peek().filter(|_| program.is_quantised())?;
        let moved = job
            .graph
            .lower(others, Layouts::Free)
            .ok()?
            .evaluate(Rounding::Nearest, self.stop)
            .ok()?;
        let own = self
            .key
            .load_or(outputs.len(), || program.evaluate(Rounding::Nearest, self.stop))
            .ok()?;
        let changes = |at: usize| {
            own[at]
                .values()
                .iter()
                .zip(moved[at].values())
                .filter(|(a, b)| a.total_cmp(b).is_ne())
                .count()
        };
        same.find(|&at| changes(at) > SEVERAL.max(own[at].count() / 2))
            .map(|at| &*job.graph.outputs[at])
    }

    /// Whether the reference itself, with rounding errors put in, comes near to missing it.
    pub(super) fn is_sensitive(&self, mismatch: &Mismatch) -> bool {
        if mismatch.is_noise || self.noise(mismatch.output).is_some() {
            return mismatch.is_noise;
        }
        let Some((_, expected)) =
            self.expected[mismatch.output].as_ref().filter(|known| known.0 == REFERENCE)
        else {
            return false;
        };
        self.jittered(mismatch.output).is_some_and(|moved| {
            distance(moved, expected).error
                > TOO_SENSITIVE * self.bound([moved, expected], Math::Strict)
        })
    }

    /// Whether the reference misses the file of `--expect`, or the outputs of `--reference`, too.
    pub(super) fn disputes(&self, mismatch: &Mismatch) -> bool {
        let Some((_, expected)) =
            self.expected[mismatch.output].as_ref().filter(|known| known.0 != REFERENCE)
        else {
            return false;
        };
        let reach = self.noise(mismatch.output).map_or(0.0, |own| own.reach[0].max(own.reach[1]));
        self.jittered(mismatch.output).is_some_and(|own| {
            distance(own, expected).error > reach
                && self.disagreement([own, expected], Math::Strict).is_some()
        })
    }
}
