//! One case of a run, from its id to its results.

use etalon_results::{Record, Run};

use crate::attempt::Attempt;
use crate::check::{Inputs, stage};
use crate::contender::{Contender, Workshop};
use crate::layout::{Layout, Twins};
use crate::measure::{Measurement, Passed};
use crate::random::Stream;
use crate::timing::{BLOCK_TIME, GATE_BLOCK_TIME};
use crate::{Error, Selected, record};

/// The result of each backend or, if the run is interrupted, those that were already known. After
/// the run's last case, the backends are closed. `again` is for a case that they have passed before.
pub(crate) fn run_case(
    workshop: &Workshop,
    run: &Run,
    selected: &Selected,
    contenders: &mut [&mut Contender],
    is_last: bool,
    again: Option<&mut Passed>,
) -> Result<Vec<Record>, Error> {
    let layout = Layout::new(selected.case(), 0);
    let twins = Twins::of(&layout, run.check_only);
    let mut memory = workshop.exchange.map(twins.end(&layout))?;
    let stream = Stream(run.seed).branch(etalon_ops::hash(&selected.id).cast_unsigned());
    let block_time = if run.gate.is_some() { GATE_BLOCK_TIME } else { BLOCK_TIME };
    let measurement =
        Measurement { layout: &layout, twins: &twins, timing: run.timing, block_time, stream };
    if layout.has_constants() {
        stage(&layout, Inputs::Dense, stream, &mut memory.staged);
    }
    let mut attempts = Vec::new();
    let finished = (contenders.iter_mut())
        .try_for_each(|contender| {
            Attempt::begin(contender, workshop, &layout).map(|a| attempts.push(a))
        })
        .and_then(|()| match again {
            Some(passed) => measurement.take_again(&mut attempts, &mut memory, passed),
            None => measurement.take(&mut attempts, &mut memory, !run.check_only),
        });
    match finished {
        // An interrupt here comes too late to take anything from these results.
        Ok(()) if is_last => drop(attempts.iter_mut().try_for_each(Attempt::close)),
        Ok(()) => {}
        Err(_) => attempts.retain(|attempt| !attempt.is_live()),
    }
    Ok(record::records(run, selected, &layout.case, &attempts))
}
