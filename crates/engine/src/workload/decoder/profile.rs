//! The traced run, in which each step is waited for.

use std::time::Duration;

use etalon_host::{CommandList, Failure, Worker};
use etalon_results::Profile;

use super::inference::Loaded;
use crate::workload::profile::{Span, averaged, nodes_of};

/// Short runs are repeated for so long, up to so many times.
const TIME: Duration = Duration::from_millis(200);
const MOST_RUNS: usize = 20;

/// A node's time is its sum over the passes, and its cases and results are those of the last. The worker has a list
/// for each step, and has run them all.
pub(super) fn trace(
    worker: &mut Worker,
    loaded: &Loaded,
    tokens: &[usize],
) -> Result<Profile, Failure> {
    let (schedule, mut spans, mut spent, mut runs) =
        (&loaded.schedule, Vec::new(), Duration::ZERO, 0);
    let (mut nodes, _) = nodes_of(&Vec::from_iter(schedule.steps(loaded.span.passes - 1).cloned()));
    while runs == 0 || runs < MOST_RUNS && spent < TIME {
        let mut start = Duration::ZERO;
        for (pass, lists) in schedule.passes.iter().enumerate() {
            let mut commands = CommandList::default();
            let writes = loaded.feed(&mut commands, tokens, pass).len();
            lists.chunks(1).for_each(|list| commands.run(list));
            loaded.fetch(&mut commands, nodes.len() - 1, pass);
            let times = worker.submit(loaded.exchange, &commands, &mut Vec::new())?;
            for (node, time) in times[writes..][..nodes.len()].iter().enumerate() {
                spans.push(Span {
                    node,
                    run: runs,
                    start,
                    duration: time.device.unwrap_or(time.host),
                });
                start += time.host;
            }
        }
        (spent, runs) = (spent + start, runs + 1);
    }
    for pass in 0..loaded.span.passes - 1 {
        for (node, one) in nodes.iter_mut().zip(schedule.steps(pass)) {
            node.flops = node.flops.map(|flops| flops + one.case.signature().cost.flops);
        }
    }
    Ok(averaged(nodes, &spans, runs))
}
