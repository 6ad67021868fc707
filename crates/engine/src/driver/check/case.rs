//! One case, through every check.

use etalon_ops::Case;
use etalon_results::{Record, Run};

use crate::Error;
use crate::backend::{BackendInstance, RunContext};
use crate::output::records;
use crate::workload::measure;
use crate::workload::op::{Mode, OpWorkload, VerdictCache};

pub(super) fn check(
    context: &RunContext,
    run: &Run,
    case: Case,
    backends: &mut [&mut BackendInstance],
    is_last: bool,
) -> Result<Vec<Record>, Error> {
    let mut verdicts = VerdictCache::default();
    let mut workload = OpWorkload::new(context, run, case, Mode::Check, &mut verdicts)?;
    let states = measure(&mut workload, backends, is_last);
    workload.check_op_file()?;
    Ok(records(run, &workload, &states))
}
