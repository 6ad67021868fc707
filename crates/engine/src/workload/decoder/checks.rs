//! Checks the logits and the cache of the worker that is timed.

use etalon_host::FreshCall;
use etalon_onnx::Data;
use etalon_results::OutputCheck;

use super::distance::{RowErrors, agreement, furthest};
use super::inference::{Inference, cache_change, cache_name};
use super::reference::{Bound, floats};
use super::{DecoderState, RowContext};
use crate::error::Interrupted;
use crate::timing::nanoseconds;
use crate::verify::norm::BOTH_INEXACT;

/// Logits that are all zeros have a relative error of 1, so a bound near that proves nothing.
const LOOSEST: f64 = 0.5;

/// Some rows, held to their bound.
struct Comparison {
    checks: Vec<OutputCheck>,
    /// What is wrong, if anything.
    fault: Option<String>,
}

/// `subject` names a row and says what it is held against, and `detail` says more of it.
fn compare(
    (name, against): (&str, &str),
    errors: &RowErrors,
    bound: Bound,
    subject: impl Fn(usize) -> String,
    detail: impl Fn(usize) -> String,
) -> Comparison {
    let source = if against == "reference" { "the reference" } else { against };
    let check = |name: String, error: f64, bound| OutputCheck {
        name,
        against: against.to_owned(),
        error: Some(error).filter(|error| error.is_finite()),
        bound,
    };
    let (together, mut checks) =
        (errors.root_mean_square(), vec![check(name.to_owned(), errors.largest(), bound.each)]);
    checks.extend(
        (bound.together < bound.each)
            .then(|| check(format!("{name}_rms"), together, bound.together)),
    );
    let beyond = |error: f64, bound: f64| {
        format!("relative error is {error:.1e}, and {bound:.1e} is allowed")
    };
    let fault = match errors.0.iter().position(|&error| error > bound.each) {
        Some(row) => Some(format!(
            "{} differ from {source}: the {}{}",
            subject(row),
            beyond(errors.0[row], bound.each),
            detail(row)
        )),
        None => (together > bound.together).then(|| {
            format!(
                "over all positions, `{name}` differs from {source}: the {}",
                beyond(together, bound.together)
            )
        }),
    };
    Comparison { checks, fault }
}

impl RowContext<'_> {
    /// The logits of some passes against others.
    fn compare_logits(
        self,
        [actual, expected]: [&[f32]; 2],
        passes: &[usize],
        against: &str,
        bound: Bound,
    ) -> Comparison {
        let width = self.reference.vocabulary();
        let subject = |row: usize| {
            format!("the logits at position {}", self.row.span.part(passes[row], 1).end() - 1)
        };
        let detail = |row: usize| {
            let [actual, expected] = [actual, expected].map(|all| &all[row * width..][..width]);
            let token = furthest(actual, expected);
            format!(
                "; that of token {token} is {:?}, expected {:?}",
                actual[token], expected[token]
            )
        };
        compare(
            ("logits", against),
            &RowErrors::of(actual, expected, width),
            bound,
            subject,
            detail,
        )
    }

    /// Against the file of `--expect`, if this row has its position.
    fn compare_with_expected(self, logits: &[f32], bound: Bound) -> Option<Comparison> {
        let pass = self.row.span.pass_ending_at(self.job.tokens.expected_at()?)?;
        let (row, (file, expected)) = (
            self.reference.compared.binary_search(&pass).ok()?,
            self.job.tokens.expected.as_ref()?,
        );
        let compare = |all: &[f32]| {
            let own = &all[row * expected.len()..][..expected.len()];
            self.compare_logits(
                [own, expected],
                &[pass],
                file,
                Bound::flat(BOTH_INEXACT * bound.each),
            )
        };
        let mut comparison = compare(logits);
        if let Some(fault) =
            comparison.fault.as_mut().filter(|_| compare(self.reference.logits()).fault.is_some())
        {
            *fault += "; the reference differs from that file too, so check that it is of these tokens and weights, in f32";
        }
        Some(comparison)
    }

    /// What is wrong with the logits of a run on the timed tokens, if anything.
    pub(super) fn fault_of(self, logits: &[f32], bound: Bound) -> Option<String> {
        self.compare_logits(
            [logits, self.reference.logits()],
            &self.reference.compared,
            "reference",
            bound,
        )
        .fault
    }

    /// The same between two runs on tokens that the reference has not had.
    fn disagreement(self, pair: [&[f32]; 2], bound: Bound) -> Option<String> {
        let bound = Bound::flat(BOTH_INEXACT * bound.each);
        self.compare_logits(pair, &self.reference.compared, "another run's", bound).fault
    }
}

impl Bound {
    fn flat(each: f64) -> Bound {
        Bound { each, together: each }
    }
}

impl<'a> DecoderState<'_, 'a> {
    fn infer(
        &mut self,
        row: RowContext,
        tokens: &[usize],
        is_logged: bool,
    ) -> Result<Option<Inference>, Interrupted> {
        let Some(loaded) = &self.own.loaded else { return Ok(None) };
        let run = self
            .session
            .turn(|worker| loaded.infer(worker, tokens, &row.reference.compared, is_logged))?;
        if let Some(run) = &run {
            self.own.result.first_run_ns.get_or_insert(nanoseconds(run.call));
            self.quickest_call = self.quickest_call.min(run.call);
        }
        Ok(run)
    }

    /// Other tokens go first, so that an answer which is kept from the first run is wrong, and so is a cache that is
    /// not written again. Gives what is wrong, which the check of the steps may then explain.
    pub(super) fn check_before_timing(
        &mut self,
        row: RowContext,
        is_audited: bool,
    ) -> Result<Option<String>, Interrupted> {
        if is_audited {
            self.own.other_logits =
                self.infer(row, &row.other_tokens(0), false)?.unwrap_or_default().logits;
        }
        let (Some(run), Some(loaded)) =
            (self.infer(row, &row.reference.tokens, true)?, &self.own.loaded)
        else {
            return Ok(None);
        };
        let (reference, span) = (row.reference, row.row.span);
        let read = |worker: &mut _| {
            (0..reference.added.len())
                .map(|array| loaded.cache(worker, array, span.end()))
                .collect()
        };
        let Some::<Vec<_>>(cache) = self.session.turn(read)? else { return Ok(None) };
        self.note_checked_call(FreshCall { write: run.write, call: run.call, read: run.read });

        let (bounds, arrays) = (reference.bounds(self.session.math())?, cache.len());
        let like = |(bytes, own): (&Vec<u8>, &Data)| {
            let bytes = &bytes[bytes.len() - own.bytes().len()..];
            floats(&Data::new(own.element(), own.shape().to_vec(), bytes).expect("as many bytes"))
        };
        let errors = reference.cache_errors(cache.iter().zip(&reference.added).map(like));
        let subject = |at: usize| {
            format!(
                "the cached {} at position {}",
                cache_name(at % arrays),
                span.depth + at / arrays
            )
        };
        let all = [
            Some(row.compare_logits(
                [&run.logits, reference.logits()],
                &reference.compared,
                "reference",
                bounds.logits,
            )),
            Some(compare(("cache", "reference"), &errors, bounds.cache, subject, |_| {
                String::new()
            })),
            row.compare_with_expected(&run.logits, bounds.logits),
        ];
        let (checks, faults): (Vec<_>, Vec<_>) =
            all.into_iter().flatten().map(|own| (own.checks, own.fault)).unzip();
        self.own.result.outputs = checks.concat();
        if is_audited {
            let vocabulary = reference.vocabulary();
            self.own.result.logits = agreement(&run.logits, reference.logits(), vocabulary);
            self.own.result.against_first_file =
                row.of_first_file.and_then(|first| agreement(&run.logits, first, vocabulary));
        }
        if bounds.logits.together > LOOSEST || !reference.is_finite() {
            self.unchecked = Some(match reference.is_finite() {
                true => format!(
                    "the roundings that it is allowed move the logits so far that their bound is {:.1e}, which proves nothing",
                    bounds.logits.together
                ),
                false => "the reference's own logits are not finite: the file's weights may be damaged, or overflow \
                          the dtype of the cache".to_owned(),
            });
            return Ok(None);
        }
        (self.own.bound, self.own.checked_logits) = (Some(bounds.logits), run.logits);
        let mut earlier = cache.iter().zip(&reference.before).enumerate();
        let spoilt = earlier.find_map(|(array, (now, before))| {
            cache_change(array, now, before.bytes(), span.end())
        });
        let faults = Vec::from_iter(faults.into_iter().chain([spoilt]).flatten());
        Ok((!faults.is_empty()).then(|| faults.join("; ")))
    }

    /// Each timed run's logits have been checked, which leaves whether other tokens are still heeded.
    pub(super) fn check_after_timing(&mut self, row: RowContext) -> Result<(), Interrupted> {
        let resident = self.session.turn(|worker| Ok(worker.resident_bytes()))?.flatten();
        let peak =
            resident.zip(self.own.resident).map(|([_, peak], before)| peak.saturating_sub(before));
        self.own.result.peak_memory_bytes = self.own.result.peak_memory_bytes.or(peak);
        let Some(bound) = self.own.bound.filter(|_| !self.own.other_logits.is_empty()) else {
            return Ok(());
        };
        let Some(again) = self.infer(row, &row.other_tokens(0), false)? else { return Ok(()) };
        if let Some(fault) = row.disagreement([&again.logits, &self.own.other_logits], bound) {
            self.session.wrong(format!(
                "on other tokens, it is not after timing what it was before: {fault}"
            ));
        }
        Ok(())
    }

    /// Fresh tokens have no reference, so the last run on them is held against an ordinary one.
    pub(super) fn check_fresh(&mut self, row: RowContext) -> Result<(), Interrupted> {
        let Some(((tokens, hot), bound)) = self.own.unchecked_run.take().zip(self.own.bound) else {
            return Ok(());
        };
        self.infer(row, &row.reference.tokens, false)?;
        let Some(ordinary) = self.infer(row, &tokens, false)? else { return Ok(()) };
        if let Some(fault) = row.disagreement([&hot, &ordinary.logits], bound) {
            self.session.wrong(format!("straight after a run on other tokens, {fault}"));
        }
        Ok(())
    }
}
