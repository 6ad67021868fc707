//! The cases of a run, from its flags or from the run that it resumes.

use std::path::Path;

use etalon_engine::{
    EdgeCases, Error, Plan, Resolved, Selected, Selection, Spec, add_large_cases, prioritise,
    usable_cpus,
};
use etalon_host::Launcher;
use etalon_ops::Registry;
use etalon_results::{Listed, ProgramInfo, Shard, WorkloadInfo, read_cases, read_run};

use super::stages::registry;
use crate::args::{Common, Work};
use crate::terminal;

/// The ops of a run, its cases, and what they are a part of.
pub struct Chosen {
    pub registry: Registry,
    pub cases: Vec<Selected>,
    pub shard: Option<Shard>,
    workload: Option<WorkloadInfo>,
}

impl Chosen {
    fn program(&self) -> Option<&ProgramInfo> {
        self.workload.as_ref()?.program.as_ref()
    }

    /// The backend for the library of the program that the cases were recorded from, if that is on this machine.
    pub fn programs_library(&self) -> Option<Spec> {
        let file = self.program()?.library.as_ref().filter(|file| Path::new(file).is_file())?;
        Some(Spec::of_blas(file).labelled("program"))
    }

    /// Gives a plan these cases. A recorded program's threads are the default ones.
    pub fn fill(self, common: &Common, plan: Plan) -> Plan {
        let recorded =
            self.program().and_then(|own| own.threads).filter(|_| common.threads.is_empty());
        let threads = recorded.map_or(plan.threads.clone(), |count| vec![count.min(usable_cpus())]);
        let Chosen { registry, cases, shard, workload } = self;
        Plan { registry, cases, shard, workload, threads, ..plan }
    }
}

pub fn select(
    launcher: &Launcher,
    work: &Work,
    common: &Common,
    specs: &[Spec],
) -> Result<Chosen, Error> {
    let registry = registry(launcher, &work.cases.op_files, specs, common.backends.timeout)?;
    Ok(select_or_draw(registry, work, common, None)?.0)
}

/// For a check, `large` says whether it has large cases, and an op's name stands for its edge cases. A stored run has its
/// substitutes already.
pub fn select_or_draw(
    registry: Registry,
    work: &Work,
    common: &Common,
    large: Option<bool>,
) -> Result<(Chosen, Vec<EdgeCases>), Error> {
    if let Some(folder) = &work.stored {
        let stored = read_cases(folder).and_then(|cases| Ok((cases, read_run(folder)?)));
        let (cases, run) = stored.map_err(|why| Error::Input(format!("--resume: {why}")))?;
        let selected = |Listed { case, name, weight }| match registry.case(&case) {
            Ok(_) => Ok(Selected { id: case, name, weight }),
            Err(why) => Err(Error::Input(format!("--resume: {case}: {why}"))),
        };
        let cases = cases.into_iter().map(selected).collect::<Result<_, _>>()?;
        return Ok((
            Chosen { registry, cases, shard: run.shard, workload: run.workload },
            Vec::new(),
        ));
    }
    let selection = Selection { conformance: large.map(|_| common.seed), ..work.cases.selection() };
    let Resolved { mut cases, edge_cases, mut workload } =
        selection.resolve(&registry, &mut terminal::warn)?;
    match (large, &mut workload) {
        (Some(true), _) => {
            add_large_cases(&mut cases, &edge_cases, !selection.patterns.is_empty())?
        }
        // Shards are for having every case.
        (None, Some(workload)) if work.cases.shard.is_none() => {
            prioritise(&registry, &mut cases, workload, common.seed)
        }
        _ => {}
    }
    let (cases, shard) = match work.cases.shard {
        Some(part) => part.select(&registry, cases).map(|(cases, shard)| (cases, Some(shard)))?,
        None => (cases, None),
    };
    Ok((Chosen { registry, cases, shard, workload }, edge_cases))
}
