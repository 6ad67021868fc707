//! `-o`: each setting of a backend's options is a backend of the run, and the best two are measured again.

use std::time::Duration;

use etalon_host::{Launcher, allowed_cpus};
use etalon_ops::Case;
use etalon_results::stats::Estimate;
use etalon_results::{Record, Run, Status, Tuning};

use super::plan::Plan;
use crate::backend::{BackendChoice, BackendInstance, RunContext};
use crate::output;
use crate::workload::measure;
use crate::workload::op::{Mode, OpWorkload, VerdictCache};
use crate::{Error, OptionSweep};

impl Plan {
    /// Replaces each backend that takes some of these options by every combination of their values.
    pub fn sweep_options(
        &mut self,
        launcher: &Launcher,
        sweeps: &[OptionSweep],
    ) -> Result<(), Error> {
        if sweeps.is_empty() || self.lineup.choices.is_empty() {
            return Ok(());
        }
        let context = RunContext::new(launcher, Duration::from_secs_f64(self.timing.timeout_s))?;
        let mut all = Vec::from_iter(self.lineup.choices.iter().map(|choice| vec![choice.clone()]));
        for sweep in sweeps {
            let mut refusals = Vec::new();
            for (choice, settings) in self.lineup.choices.iter().zip(&mut all) {
                if self.lineup.choices.len() > 1
                    && let Some(refusal) = refusal(&context, choice, sweep)?
                {
                    refusals.push(refusal);
                    continue;
                }
                let each = settings.iter().flat_map(|own| {
                    sweep.values.iter().map(move |value| setting(own, sweep, value))
                });
                *settings = each.collect::<Result<_, _>>()?;
                if settings.len() > OptionSweep::MOST_SETTINGS {
                    let why = format!(
                        "a backend may have at most {} settings",
                        OptionSweep::MOST_SETTINGS
                    );
                    return Err(Error::at("--option", why));
                }
            }
            if refusals.len() == all.len() {
                return Err(Error::at(
                    "--option",
                    format!("no backend takes `{}`: {}", sweep.key, refusals.join("; ")),
                ));
            }
        }
        self.lineup.choices = all.concat();
        let is_of_baseline = |own: &&BackendChoice| {
            own.setting_of.is_some() && own.setting_of == self.lineup.baseline
        };
        if let Some(first) = self.lineup.choices.iter().find(is_of_baseline) {
            self.lineup.baseline = Some(first.label.clone());
        }
        Ok(())
    }
}

fn setting(
    choice: &BackendChoice,
    sweep: &OptionSweep,
    value: &str,
) -> Result<BackendChoice, Error> {
    let spec = sweep.applied(&choice.spec, value).map_err(|why| Error::at("--option", why))?;
    let separator = if choice.label.contains(':') { ',' } else { ':' };
    Ok(BackendChoice {
        label: format!("{}{separator}{}={value}", choice.label, sweep.key),
        setting_of: choice.setting_of.clone().or_else(|| Some(choice.label.clone())),
        spec,
        ..choice.clone()
    })
}

/// Why a backend does not take an option, which it is opened to find out.
fn refusal(
    context: &RunContext,
    choice: &BackendChoice,
    sweep: &OptionSweep,
) -> Result<Option<String>, Error> {
    let mut backend =
        BackendInstance::new(&setting(choice, sweep, &sweep.values[0])?, 1, &allowed_cpus()?);
    Ok(backend.start(context).err().map(|why| why.to_string()))
}

/// Notes the best setting of each backend and thread count in its result. The first measurement only picks two
/// finalists: the fastest of many is partly the luckiest, so its lead there is too large.
pub(super) fn name_best(
    context: &RunContext,
    run: &Run,
    (case, verdicts): (&Case, &mut VerdictCache),
    backends: &mut [&mut BackendInstance],
    records: &mut [Record],
) -> Result<(), Error> {
    let group =
        |own: &BackendInstance| Some((own.choice.setting_of.clone()?, own.info.threads_requested));
    let mut groups = Vec::from_iter(backends.iter().filter_map(|own| group(own)));
    groups.sort();
    groups.dedup();
    for own_group in groups.into_iter().map(Some) {
        let is_member = |record: &Record| {
            backends.iter().any(|own| own.info.owns(record) && group(own) == own_group)
        };
        let passed = (0..records.len())
            .filter(|&at| records[at].status == Status::Ok && is_member(&records[at]));
        let mut ranked = Vec::from_iter(passed);
        let time = |at: &usize| records[*at].time_ns.map_or(f64::INFINITY, |time| time.median);
        ranked.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let Some(&finalists) = ranked.first_chunk::<2>() else { continue };

        let is_finalist =
            |own: &BackendInstance| finalists.iter().any(|&at| own.info.owns(&records[at]));
        let mut pair = Vec::from_iter(
            backends.iter_mut().map(|own| &mut **own).filter(|own| is_finalist(own)),
        );
        let mut workload = OpWorkload::new(context, run, case.clone(), Mode::Time, verdicts)?;
        let states = measure(&mut workload, &mut pair, false);
        workload.check_op_file()?;
        let mut again = output::records(run, &workload, &states);
        let own = |records: &[Record], new: &Record| {
            finalists.into_iter().find(|&at| records[at].backend == new.backend)
        };
        for failed in again.extract_if(.., |new| new.status != Status::Ok) {
            let at = own(records, &failed).expect("a finalist");
            records[at] = Record { name: records[at].name.take(), ..failed };
        }
        // Fewer are left after a failure or an interrupt.
        let [first, second] = &again[..] else { continue };
        let lead = |best: &Record, other: &Record| Estimate::speedup(&other.blocks, &best.blocks);
        let is_first = lead(first, second).is_some_and(|lead| lead.value >= 1.0);
        let [best, runner_up] = if is_first { [first, second] } else { [second, first] };
        let (Some(lead), Some(time)) = (lead(best, runner_up), best.time_ns) else { continue };
        records[own(records, best).expect("a finalist")].tuning = Some(Tuning {
            settings: ranked.len(),
            median_ns: time.median,
            median_interval_ns: best.median_interval_ns,
            runner_up: runner_up.backend.clone(),
            speedup: lead.value,
            speedup_interval: lead.interval,
        });
    }
    Ok(())
}
