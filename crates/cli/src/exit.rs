use etalon_engine::Outcome;
use etalon_report::GateOutcome;
use etalon_results::Status;

/// The exit codes. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Good,
    Slower,
    BadInput,
    Wrong,
    NotMeasured,
    Interrupted,
    /// That of a recorded program.
    OfProgram(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Exit::Good => 0,
            Exit::Slower => 1,
            Exit::BadInput => 2,
            Exit::Wrong => 3,
            Exit::NotMeasured => 4,
            Exit::Interrupted => 130,
            Exit::OfProgram(code) => code,
        }
    }

    pub fn of_run(outcome: &Outcome) -> Exit {
        if outcome.interrupted {
            Exit::Interrupted
        } else if outcome.statuses.contains(&Status::Wrong) {
            Exit::Wrong
        } else if outcome.statuses.iter().any(|status| status.is_failure())
            || outcome.any_missing
            || !outcome.shortfalls.is_empty()
        {
            Exit::NotMeasured
        } else {
            Exit::Good
        }
    }

    pub fn of_gate(ending: GateOutcome) -> Exit {
        match ending {
            GateOutcome::Passed => Exit::Good,
            GateOutcome::Slower => Exit::Slower,
            GateOutcome::NotMeasured => Exit::NotMeasured,
            GateOutcome::Wrong => Exit::Wrong,
        }
    }

    pub fn of_error(error: &anyhow::Error) -> Exit {
        let is_input = matches!(error.downcast_ref(), Some(etalon_engine::Error::Input(_)))
            || error.is::<etalon_ops::Error>();
        if is_input { Exit::BadInput } else { Exit::NotMeasured }
    }
}
