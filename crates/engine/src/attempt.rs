//! One backend's way through one case, which ends at its first failure.

use std::time::Duration;

use etalon_core::Status as PluginStatus;
use etalon_host::{Failure, NOT_RETURNED, Worker};
use etalon_reference::Math;
use etalon_results::{Block, Check, Setup, Status};
use rayon::prelude::*;

use crate::contender::{Contender, Mishap, Workshop};
use crate::error::Interrupted;
use crate::layout::Layout;
use crate::timing::Pace;

/// Why an attempt has no time.
#[derive(Clone, Debug)]
pub(crate) struct Ending {
    pub(crate) status: Status,
    pub(crate) reason: String,
    pub(crate) output: String,
}

pub(crate) struct Attempt<'a> {
    pub(crate) contender: &'a mut Contender,
    /// None while all is well.
    pub(crate) ending: Option<Ending>,
    pub(crate) setup: Setup,
    /// Of each output: on the timed inputs, or on those that failed.
    pub(crate) checks: Vec<Check>,
    /// Of the parts of the battery that compare the backend with itself.
    pub(crate) battery: Vec<Check>,
    pub(crate) same_bits: Option<bool>,
    /// Of the outputs that have passed.
    pub(crate) fingerprints: Vec<u64>,
    /// The least time of a call on operands that had just been written.
    pub(crate) quickest_call: Duration,
    pub(crate) pace: Option<Pace>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn nanoseconds(time: Duration) -> f64 {
    time.as_nanos() as f64
}

/// Allocates and prepares a case. If it is unsupported, frees it again and gives the reason.
pub(crate) fn set_up(
    worker: &mut Worker,
    layout: &Layout,
) -> Result<Result<Setup, String>, Failure> {
    let alloc = nanoseconds(worker.alloc(&layout.regions)?);
    match worker.prepare(&layout.work()) {
        Ok(prepare) => Ok(Ok(Setup { alloc, prepare: nanoseconds(prepare), ..Setup::default() })),
        Err(failure) => match failure.refusal(PluginStatus::UNSUPPORTED) {
            Some(error) => worker.free().map(|()| Err(error.reason.clone())),
            None => Err(failure),
        },
    }
}

/// Reads all buffers into `returned`, and gives the time of the outputs.
pub(crate) fn read_back(
    worker: &mut Worker,
    layout: &Layout,
    returned: &mut [u8],
) -> Result<Duration, Failure> {
    clear(layout, returned);
    worker.read()
}

fn clear(layout: &Layout, returned: &mut [u8]) {
    returned[layout.extent()].par_chunks_mut(1 << 22).for_each(|part| part.fill(NOT_RETURNED));
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(contender: &'a mut Contender) -> Self {
        Attempt {
            contender,
            ending: None,
            setup: Setup::default(),
            checks: Vec::new(),
            battery: Vec::new(),
            same_bits: None,
            fingerprints: Vec::new(),
            quickest_call: Duration::MAX,
            pace: None,
            blocks: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Makes sure that there is a worker. A failure to get one ends the attempt.
    pub(crate) fn open(&mut self, workshop: &Workshop) -> Result<(), Interrupted> {
        let opened = self.contender.open(workshop);
        self.survive(opened).map(drop)
    }

    /// Ends the attempt for a reason that leaves the worker as it is.
    pub(crate) fn end(&mut self, status: Status, reason: String) {
        self.ending = Some(Ending { status, reason, output: String::new() });
    }

    /// Gets a worker, and has it allocate and prepare the case.
    pub(crate) fn begin(
        contender: &'a mut Contender,
        workshop: &Workshop,
        layout: &Layout,
    ) -> Result<Self, Interrupted> {
        let mut attempt = Attempt::new(contender);
        let op = layout.case.op().name;
        if attempt.contender.has_abandoned(op) {
            let reason = format!("not tried, since earlier cases of {op} hung");
            attempt.end(Status::Timeout, reason);
            return Ok(attempt);
        }
        attempt.open(workshop)?;
        match attempt.turn(|worker| set_up(worker, layout))? {
            Some(Ok(setup)) => attempt.setup = setup,
            Some(Err(reason)) => attempt.end(Status::Unsupported, reason),
            None => {}
        }
        Ok(attempt)
    }

    /// Whether it is still going, and allowed this precision.
    pub(crate) fn is_live_in(&self, math: Math) -> bool {
        self.is_live() && self.contender.choice.spec.math == math
    }

    pub(crate) fn is_live(&self) -> bool {
        self.ending.is_none()
    }

    /// Gives the worker a turn. None if the attempt has ended, now or before.
    pub(crate) fn turn<T>(
        &mut self,
        requests: impl FnOnce(&mut Worker) -> Result<T, Failure>,
    ) -> Result<Option<T>, Interrupted> {
        if !self.is_live() {
            return Ok(None);
        }
        let done = self.contender.turn(requests);
        self.survive(done)
    }

    /// Writes the staged operands, makes one call, and reads all buffers into `returned`.
    pub(crate) fn call_once(
        &mut self,
        layout: &Layout,
        returned: &mut [u8],
    ) -> Result<(), Interrupted> {
        let times = self.turn(|worker| {
            clear(layout, returned);
            worker.call_once()
        })?;
        if let Some([upload, call, download]) = times {
            if self.fingerprints.is_empty() {
                self.setup.first_call = nanoseconds(call);
            }
            // The latest, since the first transfer also pays for touching new memory.
            (self.setup.upload, self.setup.download) = (nanoseconds(upload), nanoseconds(download));
            self.quickest_call = self.quickest_call.min(call);
        }
        Ok(())
    }

    /// Ends the attempt as wrong. A backend that writes astray may have damaged its worker too.
    pub(crate) fn wrong(&mut self, reason: String) {
        self.ending =
            Some(Ending { status: Status::Wrong, reason, output: self.contender.dismiss() });
    }

    /// Closes the backend. A failure to do so is this result's.
    pub(crate) fn close(&mut self) -> Result<(), Interrupted> {
        let closed = self.contender.close();
        self.survive(closed).map(drop)
    }

    fn survive<T>(&mut self, done: Result<T, Mishap>) -> Result<Option<T>, Interrupted> {
        done.map(Some).or_else(|mishap| {
            let (status, reason) = mishap.verdict()?;
            self.ending = Some(Ending { status, reason, output: mishap.output });
            Ok(None)
        })
    }
}
