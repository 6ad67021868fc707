//! Finds the best form of a decoder that a backend accepts.

use std::collections::HashMap;
use std::time::Instant;

use etalon_core::Dtype;
use etalon_host::{Failure, Worker};
use etalon_results::{Status, Unsupported};

use super::inference::Loaded;
use super::{DecoderState, RowContext};
use crate::backend::if_supported;
use crate::error::Interrupted;
use crate::timing::nanoseconds;
use crate::workload::{refusals, rest};

/// A backend names only the first step that it refuses, so each distinct one of the first and last pass is offered alone.
fn refused_nodes(
    worker: &mut Worker,
    loaded: &Loaded,
    reason: &str,
) -> Result<Vec<Unsupported>, Failure> {
    let (mut answers, mut refused) = (HashMap::new(), Vec::new());
    for (first, last) in loaded.schedule.steps(0).zip(loaded.schedule.steps(loaded.span.passes - 1))
    {
        for one in [first, last] {
            if !answers.contains_key(one.case.id()) {
                worker.release_lists()?;
                answers.insert(
                    one.case.id(),
                    if_supported(worker.prepare_list(vec![one.step.clone()]))?.err(),
                );
            }
        }
        let why = [first, last].into_iter().find_map(|one| answers[one.case.id()].as_ref());
        refused.extend(why.map(|why| refusals::of_node(&first.origin, why)));
    }
    if refused.is_empty() {
        let first = &loaded.schedule.lists[0][0].origin;
        refused.push(refusals::of_node(first, &format!("a list as a whole: {reason}")));
    }
    Ok(refused)
}

impl<'a> DecoderState<'_, 'a> {
    /// Gets the decoder into the backend, or else ends the session.
    pub(super) fn load(&mut self, row: RowContext<'a>) -> Result<(), Interrupted> {
        self.session.open(row.context)?;
        if self.is_live() && self.session.backend.takes_whole_models() {
            self.session.end(
                Status::Unsupported,
                "it takes whole ONNX models, and a decoder is given as steps".to_owned(),
            );
        }
        let mut refused = self.offer(row, row.job.request.fuse)?;
        let lacks_dense = match self.session.backend.rest() {
            Some(_) => self.takes_more_unfused(row)?,
            None => refused.iter().any(|node| node.kind == "dense"),
        };
        if row.job.request.fuse && lacks_dense {
            refused = self.offer(row, false)?;
        }
        if self.is_live() && !refused.is_empty() {
            let is_of_cache =
                |node: &Unsupported| ["attention", "cast"].contains(&node.kind.as_str());
            let remedy = match row.file().cache_dtype {
                dtype if dtype != Dtype::F32 && refused.iter().all(is_of_cache) => {
                    format!("\nits cache is in {dtype}; --cache-type f32 asks less of it")
                }
                _ => String::new(),
            };
            let nodes = refusals::list(&refused);
            self.session.end(
                Status::Unsupported,
                format!("it lacks steps of these nodes:\n{nodes}{remedy}"),
            );
            self.own.result.unsupported = refused;
        }
        if self.is_live() && self.own.result.rest.as_ref().is_some_and(|rest| rest.own_steps == 0) {
            self.session.end(Status::Unsupported, rest::NO_STEP.to_owned());
        }
        Ok(())
    }

    /// Whether a backend with `rest=` would get more steps without fusion. Its worker is then ended.
    fn takes_more_unfused(&mut self, row: RowContext<'a>) -> Result<bool, Interrupted> {
        let Some(fused) = self.own.result.rest.as_ref().filter(|_| self.own.is_fused) else {
            return Ok(false);
        };
        let (fused, loaded) = (fused.own_steps, row.lowered(false, false));
        let mut twin = match self.session.backend.twin() {
            Ok(twin) => twin,
            Err(_) => return Ok(false),
        };
        let own = twin.open(row.context).and_then(|()| {
            twin.turn(|worker| {
                worker.alloc_model(loaded.schedule.buffers.clone())?;
                Ok(rest::own_steps(worker, &Vec::from_iter(loaded.schedule.steps(0)))?.len())
            })
        });
        let takes_more = own.is_ok_and(|own| own > fused);
        if takes_more {
            self.session.backend.kill_worker();
        }
        Ok(takes_more)
    }

    /// Gives the nodes that are refused.
    fn offer(
        &mut self,
        row: RowContext<'a>,
        is_fused: bool,
    ) -> Result<Vec<Unsupported>, Interrupted> {
        let started = Instant::now();
        let loaded = row.lowered(is_fused, false);
        let lowered = row.file().took + started.elapsed();
        self.session.open(row.context)?;
        let other = self.session.backend.rest();
        let answer = self.session.turn(|worker| {
            let resident = worker.resident_bytes().map(|[now, _]| now);
            let placed = loaded.place(worker, &row.reference.before)?;
            if let Some(other) = other {
                let steps = Vec::from_iter(loaded.schedule.steps(0));
                self.own.result.rest =
                    Some(rest::describe(&other, &rest::own_steps(worker, &steps)?, steps.len()));
            }
            Ok(match if_supported(loaded.prepare(worker))? {
                Ok(prepared) => Ok((resident, placed, prepared)),
                Err(reason) => Err(refused_nodes(worker, &loaded, &reason)?),
            })
        })?;
        match answer {
            Some(Ok((resident, placed, prepared))) => {
                self.own.result.load_ns = Some(nanoseconds(lowered + placed));
                self.own.result.prepare_ns = Some(nanoseconds(prepared));
                self.own.result.buffer_bytes = Some(loaded.schedule.buffers.iter().sum());
                self.own.result.steps = Some(loaded.graph.nodes.len() * loaded.span.passes);
                (self.own.resident, self.own.is_fused, self.own.loaded) =
                    (resident, is_fused, Some(loaded));
            }
            Some(Err(refused)) => {
                // The next offer gets a new worker, since this one may have discarded weights.
                self.session.backend.kill_worker();
                return Ok(refused);
            }
            None => {}
        }
        Ok(Vec::new())
    }
}
