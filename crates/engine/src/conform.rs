//! What a run that only checks does about failures: it shrinks them, and gives up on hangs.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use etalon_host::Trace;
use etalon_ops::Case;
use etalon_results::{Record, Run, Shrunk, Status};

use crate::contender::{Contender, Workshop};
use crate::one_case::run_case;
use crate::{Error, Selected};

const MOST_TRIES: usize = 1000;
const MOST_TIME: Duration = Duration::from_secs(20);

/// The failures of a run so far.
#[derive(Default)]
pub(crate) struct Failures {
    /// By backend, routine and status. One bug usually fails many cases, so only the first is shrunk.
    seen: BTreeSet<(String, String, Status)>,
}

impl Failures {
    /// Takes note of the results of one case.
    pub(crate) fn note(
        &mut self,
        workshop: &Workshop,
        run: &Run,
        contenders: &mut [Contender],
        records: &mut [Record],
    ) -> Result<(), Error> {
        for record in records.iter_mut().filter(|record| record.status.is_failure()) {
            let contender =
                contenders.iter_mut().find(|own| own.info.owns(record)).expect("its backend");
            let Record { backend, routine, op, status, .. } = &*record;
            if *status == Status::Timeout {
                contender.count_hang(op);
            } else if self.seen.insert((backend.clone(), routine.clone(), *status)) {
                record.shrunk = shrink(workshop, run, contender, record)?;
                // These calls belong in no result's log.
                contender.trace.as_ref().map(Trace::take).transpose()?;
            }
        }
        Ok(())
    }
}

/// The simplest case that is found to end with the same status; none if that is the case itself.
fn shrink(
    workshop: &Workshop,
    run: &Run,
    contender: &mut Contender,
    failure: &Record,
) -> Result<Option<Shrunk>, Error> {
    let (started, mut tried, mut smallest) = (Instant::now(), HashSet::new(), None);
    let mut candidates =
        failure.case.parse::<Case>().expect("an id reads back").simpler().into_iter();
    while let Some(case) = candidates.find(|case| tried.insert(case.id().to_owned())) {
        let selected = Selected { name: None, id: case.id().to_owned() };
        let found = run_case(workshop, run, &selected, &mut [contender], false, None)?.pop();
        // There is none only if the run is interrupted.
        let Some(Record { status, reason, command, .. }) = found else { break };
        if status == failure.status {
            smallest =
                Some(Shrunk { case: selected.id, reason: reason.unwrap_or_default(), command });
            candidates = case.simpler().into_iter();
        }
        if tried.len() >= MOST_TRIES || started.elapsed() > MOST_TIME {
            break;
        }
    }
    Ok(smallest)
}
