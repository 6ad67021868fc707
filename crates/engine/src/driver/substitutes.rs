//! Before `etalon check`, asks the backends which edge cases they support, and adds others like
//! those that they do not.

use std::collections::HashSet;
use std::time::Duration;

use etalon_host::{Launcher, Region, Worker, allowed_cpus};
use etalon_ops::{Case, SubstituteSearch};

use super::plan::Plan;
use crate::Error;
use crate::backend::{BackendInstance, BackendSession, RunContext, if_supported};
use crate::config::select::{EdgeCases, Selected};
use crate::verify::Layout;

/// A backend that takes so many of an op's cases, evenly spaced, is asked about no others.
const SAMPLE: usize = 16;
/// After so many crashes or hangs, a backend is asked no more. The run itself reports them.
const MOST_FAILURES: usize = 2;
/// A size that the user has set may make cases too large for the memory, which is checked only later.
const MOST_BYTES: usize = 1 << 28;

/// The edge cases of one draft.
struct Cases<'a> {
    drawn: &'a EdgeCases,
    /// Each with the position of the drawn case that it stands in for.
    substitutes: Vec<(usize, Case)>,
}

impl Plan {
    /// Gives each backend about as many edge cases of each op as were drawn, unless it has none of
    /// the op. The cases depend on the seed and on the backends' answers alone.
    ///
    /// `drawn` are those of the whole selection. A substitute belongs to the shard of its case.
    pub fn add_substitutes(
        &mut self,
        launcher: &Launcher,
        drawn: &[EdgeCases],
    ) -> Result<(), Error> {
        if drawn.is_empty() {
            return Ok(());
        }
        let context = RunContext::new(launcher, Duration::from_secs_f64(self.timing.timeout_s))?;
        let mut all =
            Vec::from_iter(drawn.iter().map(|drawn| Cases { drawn, substitutes: vec![] }));
        let own = HashSet::<String>::from_iter(self.cases.iter().map(|case| case.id.clone()));
        let mut taken = own.clone();
        taken.extend(drawn.iter().flat_map(|drawn| &drawn.cases).map(|case| case.id.clone()));

        for choice in &self.lineup.choices {
            let threads = choice.spec.thread_counts(&self.threads)[0];
            let mut backend = BackendInstance::new(choice, threads, &allowed_cpus()?);
            backend.checks_alone = true;
            // The run says why a backend is missing, or cannot be opened.
            let is_open = backend.start(&context)?.is_none() && backend.open(&context).is_ok();
            if is_open && backend.unrequested(false).is_none() {
                let mut probe =
                    SupportProbe { backend, context: &context, buffers: vec![], failures: 0 };
                for cases in &mut all {
                    self.top_up(cases, &mut probe, &mut taken)?;
                }
            }
        }

        // Each op's substitutes follow its drawn cases.
        for Cases { drawn, substitutes } in
            all.into_iter().filter(|own| !own.substitutes.is_empty())
        {
            let ids = HashSet::<&String>::from_iter(drawn.cases.iter().map(|case| &case.id));
            let Some(last) = self.cases.iter().rposition(|case| ids.contains(&case.id)) else {
                continue;
            };
            let added = substitutes.iter().filter(|(of, _)| own.contains(&drawn.cases[*of].id));
            let added = added.map(|(_, case)| Selected {
                name: None,
                id: case.id().to_owned(),
                weight: None,
            });
            self.cases.splice(last + 1..last + 1, added);
        }
        Ok(())
    }

    /// Adds the cases that one backend lacks of one draft.
    fn top_up(
        &self,
        Cases { drawn, substitutes }: &mut Cases,
        probe: &mut SupportProbe,
        taken: &mut HashSet<String>,
    ) -> Result<(), Error> {
        let (mut is_over, mut error) = (probe.failures >= MOST_FAILURES, None);
        let mut ask = |case: &Case| {
            let layout = Layout::new(case.clone(), 0);
            is_over |= layout.extent().end > MOST_BYTES || probe.context.is_interrupted();
            if is_over {
                return false;
            }
            let answer = probe.supports(layout).map_err(|why| error = Some(why)).ok().flatten();
            is_over = answer.is_none();
            // The case that it failed on is kept, so that the run reports the failure.
            answer != Some(false)
        };
        let mut search = SubstituteSearch::new(&drawn.draft, &mut ask);
        let count = drawn.cases.len();
        let mut sample =
            (0..SAMPLE).map(|at| self.case(&drawn.cases[at * (count - 1) / (SAMPLE - 1)]));
        if !sample.all(|case| search.supports(&case)) {
            let cases = Vec::from_iter(drawn.cases.iter().map(|case| self.case(case)));
            // Every backend runs every case, so another's substitutes count too.
            let known = cases.iter().chain(substitutes.iter().map(|(_, case)| case));
            let wanted = count.saturating_sub(known.filter(|case| search.supports(case)).count());
            substitutes.extend(search.substitutes(&cases, wanted, taken));
        }
        error.map_or(Ok(()), Err)
    }
}

/// Asks one backend about many cases. It keeps its buffers between them, which leaves one request for each.
struct SupportProbe<'a> {
    backend: BackendInstance,
    context: &'a RunContext<'a>,
    /// The size of each that its worker holds.
    buffers: Vec<usize>,
    failures: usize,
}

impl SupportProbe<'_> {
    /// None if the backend crashed, hung or reported an error.
    fn supports(&mut self, layout: Layout) -> Result<Option<bool>, Error> {
        let (held, needed) = (std::mem::take(&mut self.buffers), layout.regions.iter());
        let fits = held.len() >= needed.len()
            && needed.zip(&held).all(|(own, &size)| own.whole.len() <= size);
        // Constant operands must be written first, which takes buffers of their own.
        let is_kept = fits && !layout.has_constants();
        let mut regions = layout.regions.clone();
        if !layout.has_constants() {
            regions.resize(regions.len().max(held.len()), Region::default());
            for (region, at) in regions.iter_mut().zip(0..) {
                let size =
                    region.whole.len().next_power_of_two().max(held.get(at).copied().unwrap_or(0));
                *region = Region { whole: 0..size, data: 0..size, ..Region::default() };
            }
            self.buffers = if is_kept {
                held.clone()
            } else {
                regions.iter().map(|own| own.whole.len()).collect()
            };
        }
        if !is_kept {
            self.context
                .exchange
                .map(regions.iter().map(|own| own.whole.end).max().unwrap_or(0))?;
        }
        let ask = |worker: &mut Worker| {
            if !is_kept {
                (!held.is_empty()).then(|| worker.free()).transpose()?;
                worker.alloc(&regions)?;
            }
            let answer = if_supported(worker.supports(&layout.work()))?;
            layout.has_constants().then(|| worker.free()).transpose()?;
            Ok(answer.is_ok())
        };
        let mut session = BackendSession::new(&mut self.backend);
        let answer = session.open(self.context).and_then(|()| session.turn(ask)).ok().flatten();
        if answer.is_none() {
            (self.buffers, self.failures) = (Vec::new(), self.failures + 1);
        }
        Ok(answer)
    }
}
