//! One backend's work on one workload, which ends at its first failure.

use etalon_core::Status as PluginStatus;
use etalon_host::{Failure, Worker};
use etalon_reference::{Allowance, Math};
use etalon_results::Status;

use super::context::RunContext;
use super::instance::{BackendInstance, WorkerFailure};
use crate::error::Interrupted;

/// Why a session ended early, and so has no time.
#[derive(Clone, Debug)]
pub(crate) struct EarlyExit {
    pub(crate) status: Status,
    pub(crate) reason: String,
    /// The last that the worker printed.
    pub(crate) output: String,
}

/// Sends requests to a backend's worker, and turns the first failure into the result's status.
pub(crate) struct BackendSession<'a> {
    pub(crate) backend: &'a mut BackendInstance,
    /// None while all is well.
    pub(crate) exit: Option<EarlyExit>,
    /// The side of the tiles of a convolution that it declares to be transform-based, or else 0. In a model, the largest.
    pub(crate) tile: usize,
}

/// Takes "unsupported" for an answer, so that the worker lives on.
pub(crate) fn if_supported<T>(done: Result<T, Failure>) -> Result<Result<T, String>, Failure> {
    done.map(Ok).or_else(|failure| match failure.refusal(PluginStatus::UNSUPPORTED) {
        Some(error) => Ok(Err(error.reason.clone())),
        None => Err(failure),
    })
}

impl<'a> BackendSession<'a> {
    pub(crate) fn new(backend: &'a mut BackendInstance) -> Self {
        BackendSession { backend, exit: None, tile: 0 }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.exit.is_none()
    }

    /// The precision that the backend is allowed.
    pub(crate) fn math(&self) -> Math {
        self.backend.choice.spec.math
    }

    /// That, with what it has declared of its case.
    pub(crate) fn allowance(&self) -> Allowance {
        Allowance { math: self.math(), tile: self.tile }
    }

    /// Makes sure that there is a worker, unless the session has ended. A failure to get one ends it.
    pub(crate) fn open(&mut self, context: &RunContext) -> Result<(), Interrupted> {
        if !self.is_live() {
            return Ok(());
        }
        let opened = self.backend.open(context);
        self.note_failure(opened).map(drop)
    }

    /// Gives the worker a turn. None if the session has ended, now or before.
    pub(crate) fn turn<T>(
        &mut self,
        requests: impl FnOnce(&mut Worker) -> Result<T, Failure>,
    ) -> Result<Option<T>, Interrupted> {
        if !self.is_live() {
            return Ok(None);
        }
        let done = self.backend.turn(requests);
        self.note_failure(done)
    }

    /// Ends the session for a reason that leaves the worker as it is.
    pub(crate) fn end(&mut self, status: Status, reason: String) {
        self.exit = Some(EarlyExit { status, reason, output: String::new() });
    }

    /// Ends the session as wrong. A backend that writes astray may have damaged its worker too.
    pub(crate) fn wrong(&mut self, reason: String) {
        self.end_with_worker(Status::Wrong, reason);
    }

    /// Ends the session, and the worker too.
    pub(crate) fn end_with_worker(&mut self, status: Status, reason: String) {
        let output = self.backend.kill_worker();
        self.exit = Some(EarlyExit { status, reason, output });
    }

    /// Says where the session ended, if it has.
    pub(crate) fn add_context(&mut self, place: impl std::fmt::Display) {
        if let Some(exit) = &mut self.exit {
            exit.reason += &format!(" [{place}]");
        }
    }

    /// Closes the backend. A failure to do so is this result's.
    pub(crate) fn close(&mut self) -> Result<(), Interrupted> {
        let closed = self.backend.close();
        self.note_failure(closed).map(drop)
    }

    fn note_failure<T>(
        &mut self,
        done: Result<T, WorkerFailure>,
    ) -> Result<Option<T>, Interrupted> {
        done.map(Some).or_else(|failure| {
            let (status, reason) = failure.verdict()?;
            self.exit = Some(EarlyExit { status, reason, output: failure.output });
            Ok(None)
        })
    }
}
