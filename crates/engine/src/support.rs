//! Which backend supports what, found by asking each to prepare a tiny case of each op and dtype.

use std::time::Duration;

use etalon_core::Dtype;
use etalon_host::{Exchange, Launcher, Worker, allowed_cpus};
use etalon_ops::Op;

use crate::attempt::{Attempt, Ending};
use crate::contender::{Contender, Workshop};
use crate::layout::Layout;
use crate::{Choice, Error};

/// What a backend says of one op.
#[derive(Clone, Debug, Default)]
pub struct Support {
    /// The dtypes in which it prepared the op.
    pub dtypes: Vec<Dtype>,
    /// How it failed, if it did more than say that it does not support a dtype.
    pub failure: Option<String>,
}

/// What a backend says of each op, or else why it is asked only on request. `progress` is called
/// before each op.
pub fn support(
    launcher: &Launcher,
    choice: &Choice,
    ops: &[&'static Op],
    timeout: Duration,
    progress: &mut dyn FnMut(),
) -> Result<Result<Vec<Support>, String>, Error> {
    let workshop = Workshop { launcher, exchange: Exchange::new()?, timeout };
    let mut contender = Contender::new(choice, choice.spec.threads.unwrap_or(1), &allowed_cpus()?);
    if let Some(reason) = contender.start(&workshop)? {
        return Err(Error::Missing { backend: choice.label.clone(), reason });
    }
    if let Some(why) = contender.unrequested(false) {
        return Ok(Err(why.to_owned()));
    }
    let mut found = vec![Support::default(); ops.len()];
    for (op, support) in ops.iter().zip(&mut found) {
        progress();
        for case in op.examples() {
            let layout = Layout::new(case, 0);
            workshop.exchange.map(layout.extent().end)?;
            let ending = Attempt::begin(&mut contender, &workshop, &layout)
                .and_then(|mut attempt| attempt.turn(Worker::free).map(|_| attempt.ending));
            match ending {
                Ok(None) => support.dtypes.push(layout.case.dtype()),
                Ok(Some(Ending { status, reason, .. })) if status.is_failure() => {
                    support.failure = Some(reason)
                }
                Ok(Some(_)) | Err(_) => {}
            }
        }
    }
    Ok(Ok(found))
}
