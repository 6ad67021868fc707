//! `etalon run --profile-with`: one case's timed loop, in a worker that runs under a profiler.

use std::time::Duration;

use etalon_host::Launcher;

use super::plan::Plan;
use crate::Error;
use crate::backend::{BackendInstance, RunContext};
use crate::workload::op::{Mode, OpWorkload, VerdictCache};

impl Plan {
    /// Refuses a plan that has more than one loop to profile. Call it before the run.
    pub fn check_profiled(&self) -> Result<(), Error> {
        match (self.cases.len(), self.results_of_a_case()) {
            (1, 1) => Ok(()),
            (1, _) => Err(Error::at(
                "--profile-with",
                "it takes one backend on one thread count; give one -b",
            )),
            (cases, _) => Err(Error::at(
                "--profile-with",
                format!("it takes one case, but there are {cases}; pick one with -r"),
            )),
        }
    }

    /// Calls the plan's one case for so long, with no checks, in a worker whose command follows the words of `profiler`.
    pub fn profile(
        &self,
        launcher: &Launcher,
        profiler: &[String],
        time: Duration,
    ) -> Result<(), Error> {
        let context = RunContext::new(launcher, Duration::from_secs_f64(self.timing.timeout_s))?;
        let choice = &self.lineup.choices[0];
        let threads = choice.spec.thread_counts(&self.threads)[0];
        let mut backend = BackendInstance::new(choice, threads, &etalon_host::allowed_cpus()?);
        (backend.profiler, backend.checks_alone) = (profiler.to_vec(), true);
        let (case, mut verdicts) = (self.case(&self.cases[0]), VerdictCache::default());
        let mut workload =
            OpWorkload::new(&context, &self.describe()?, case, Mode::Repeat, &mut verdicts)?;
        let failure = workload.only_loop(&mut backend, time).unwrap_or_default();
        match failure.or_else(|| backend.let_end().err().map(|failure| failure.to_string())) {
            Some(why) if !context.is_interrupted() => {
                Err(Error::System(std::io::Error::other(format!("under {}: {why}", profiler[0]))))
            }
            _ => Ok(()),
        }
    }
}
