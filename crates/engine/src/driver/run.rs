//! `etalon run`: checks and times each case on all backends.

use super::runner::{Runner, backends_due};
use super::tuning::name_best;
use crate::output::records;
use crate::workload::measure;
use crate::workload::op::{Mode, OpWorkload, VerdictCache};
use crate::{Error, Event};

pub(super) fn time_cases(runner: &mut Runner, tell: &mut dyn FnMut(Event)) -> Result<(), Error> {
    let due_cases = runner.due_cases();
    let Runner { plan, context, backends, writer, began: (began, _) } = runner;
    for due in due_cases.iter().take_while(|_| !context.is_interrupted()) {
        if due.is_too_late(*began, &mut writer.run) {
            break;
        }
        tell(due.event_since(*began, &writer.run));
        let (case, mut verdicts) = (plan.case(due.selected), VerdictCache::default());
        let mut backends = backends_due(backends, writer, case.id());
        let mut workload =
            OpWorkload::new(context, &writer.run, case.clone(), Mode::Time, &mut verdicts)?;
        let states = measure(&mut workload, &mut backends, due.is_last);
        workload.check_op_file()?;
        let mut records = due.named(records(&writer.run, &workload, &states));
        name_best(context, &writer.run, (&case, &mut verdicts), &mut backends, &mut records)?;
        due.save_api_logs(writer.folder(), &backends, &mut records)?;
        writer.append(records, tell)?;
    }
    Ok(())
}
