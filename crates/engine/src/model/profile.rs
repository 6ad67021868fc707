//! The traced pass: the time of each node.

use std::collections::HashMap;
use std::time::Duration;

use etalon_core::{Flags, ModelFile};
use etalon_host::{Failure, Worker};
use etalon_onnx::{Schedule, shape_text};
use etalon_results::{Node, Profile, stats};

use super::entrant::{Checker, Entrant};
use super::loaded::{Loaded, if_supported};
use super::timing::Clock;
use crate::attempt::nanoseconds;
use crate::error::Interrupted;
use crate::record::trials;

const MOST_RUNS: usize = 100;
/// Of the time that the untraced runs may take.
const SHARE_OF_TIME: f64 = 0.1;

/// One call, or step, of a node.
struct Span {
    node: usize,
    run: usize,
    start: Duration,
    duration: Duration,
}

/// Adds the times to the nodes. The spans are in the order in which they began.
fn averaged(mut nodes: Vec<Node>, spans: &[Span], runs: usize) -> Profile {
    let mut last_run = vec![None; nodes.len()];
    let mut seen = vec![0.0; nodes.len()];
    for &Span { node: at, run, start, duration } in spans {
        let node = &mut nodes[at];
        if last_run[at].replace(run) != Some(run) {
            seen[at] += 1.0;
            node.start_ns += nanoseconds(start);
        }
        if seen[at] == 1.0 {
            node.first_ns += nanoseconds(duration);
            node.calls += 1;
        }
        node.average_ns += nanoseconds(duration);
    }
    for (node, seen) in nodes.iter_mut().zip(seen) {
        (node.start_ns, node.average_ns) =
            ((node.start_ns / seen).round(), (node.average_ns / runs as f64).round());
    }
    Profile { runs, nodes }
}

/// The nodes of a schedule, and which of them each step is of.
fn nodes_of(schedule: &Schedule) -> (Vec<Node>, Vec<usize>) {
    let (mut nodes, mut owners) = (Vec::new(), Vec::new());
    for steps in schedule.steps.chunk_by(|a, b| a.origin == b.origin) {
        let origin = &steps[0].origin;
        let operands = steps.iter().flat_map(|one| one.step.operands());
        let results = operands.filter(|operand| operand.flags.contains(Flags::WRITE));
        let fused =
            steps.iter().flat_map(|one| &one.fused).filter(|other| other.name != origin.name);
        owners.extend(steps.iter().map(|_| nodes.len()));
        nodes.push(Node {
            name: origin.name.clone(),
            kind: origin.kind.clone(),
            bytes: results
                .clone()
                .map(|result| (result.count() * result.dtype.size()) as u64)
                .sum(),
            flops: Some(steps.iter().map(|one| one.case.signature().cost.flops).sum()),
            results: results
                .map(|result| format!("{} {}", result.dtype, shape_text(&result.shape)))
                .collect(),
            cases: steps.iter().map(|one| one.case.id().to_owned()).collect(),
            fused: fused.map(|other| other.name.clone()).collect(),
            ..Node::default()
        });
    }
    (nodes, owners)
}

/// The worker has a list for each step. Where a device has a clock, waiting for it is left out.
fn of_steps(
    worker: &mut Worker,
    schedule: &Schedule,
    clock: Clock,
    runs: usize,
) -> Result<Profile, Failure> {
    let ((nodes, owners), mut spans) = (nodes_of(schedule), Vec::new());
    worker.time_each_list()?;
    for run in 0..runs {
        clock.sleep_between_runs();
        let times = worker.time_each_list()?.into_iter().zip(&owners);
        spans.extend(times.map(|((start, time), &node)| Span {
            node,
            run,
            start,
            duration: time.device.unwrap_or(time.host),
        }));
    }
    Ok(averaged(nodes, &spans, runs))
}

/// Loads the model again, traced. Gives the backend's reason if it keeps no profile.
fn of_whole(
    worker: &mut Worker,
    file: &ModelFile,
    by: Checker,
    clock: Clock,
    runs: usize,
) -> Result<Result<Profile, String>, Failure> {
    worker.free_model()?;
    let calls = worker.load_model(ModelFile { traced: true, ..file.clone() }).and_then(|_| {
        Loaded::Whole(file.clone()).feed(worker, by.exchange, &by.job.graph, &by.job.inputs)?;
        clock.runs(worker, 1 + runs, 1)?;
        worker.profile()
    });
    Ok(if_supported(calls)?.map(|calls| {
        let (mut nodes, mut known, mut spans) = (Vec::new(), HashMap::new(), Vec::new());
        // The first run only warms up.
        for call in calls.into_iter().filter(|call| call.run > 0) {
            let node = *known.entry((call.name.clone(), call.kind.clone())).or_insert_with(|| {
                nodes.push(Node {
                    name: call.name,
                    kind: call.kind,
                    bytes: call.bytes,
                    ..Node::default()
                });
                nodes.len() - 1
            });
            spans.push(Span {
                node,
                run: call.run as usize,
                start: call.start,
                duration: call.duration,
            });
        }
        averaged(nodes, &spans, runs)
    }))
}

impl Entrant<'_> {
    /// Follows the check of the steps, which prepares each alone.
    pub(super) fn trace(&mut self, by: Checker, clock: Clock) -> Result<(), Interrupted> {
        let (Some(loaded), timed) = (&self.loaded, trials(&self.attempt)) else { return Ok(()) };
        let runs = ((SHARE_OF_TIME * clock.budget() / stats::median(&timed)) as usize)
            .min(timed.len())
            .clamp(1, MOST_RUNS);
        let traced = self.attempt.turn(|worker| match loaded {
            Loaded::Steps(schedule) => of_steps(worker, schedule, clock, runs).map(Ok),
            Loaded::Whole(file) => of_whole(worker, file, by, clock, runs),
        })?;
        match traced {
            Some(Ok(profile)) => self.profile = Some(profile),
            Some(Err(reason)) => self.attempt.warnings.push(format!("it has no profile: {reason}")),
            None => {}
        }
        Ok(())
    }
}
