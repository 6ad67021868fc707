//! The timed loop of a case with nothing around it, for a profiler to see.

use std::time::{Duration, Instant};

use super::{OpState, OpWorkload};
use crate::backend::BackendInstance;
use crate::error::Interrupted;
use crate::workload::Workload;

/// The worker answers its parent about this often.
const BLOCK: Duration = Duration::from_millis(100);

impl OpWorkload<'_> {
    /// Sets the case up, and takes trials for so long. Gives the reason if the backend fails.
    pub(crate) fn only_loop(
        &mut self,
        backend: &mut BackendInstance,
        time: Duration,
    ) -> Result<Option<String>, Interrupted> {
        let mut states = [OpState::new(backend)];
        self.set_up(&mut states[0])?;
        self.restore_inputs(&mut states, &[true])?;
        let [mut state] = states;
        if let Some(call) = state.session.turn(|worker| worker.run(1))?
            && let Some(trial) = self.calibrate(&mut state, call, false)?
        {
            let (started, trials) =
                (Instant::now(), (BLOCK.min(time).div_duration_f64(trial) as usize).clamp(1, 1000));
            while self.time_block(&mut state, 0, trials)?.is_some() && started.elapsed() < time {}
        }
        Ok(state.session.exit.map(|exit| exit.reason))
    }
}
