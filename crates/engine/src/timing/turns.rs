//! Backends take turns in short blocks, so that whatever the machine does, it does to all alike.

use std::time::Duration;

use etalon_results::stats::{Estimate, FEWEST_BLOCKS};
use etalon_results::{Block, Timing};

use crate::error::Interrupted;
use crate::random::Stream;

pub(crate) const BLOCK_TIME: Duration = Duration::from_millis(2);
/// A shared machine changes its speed within milliseconds. A gate needs no more than the ratio, so it
/// gives up trials for blocks that are closer together.
pub(crate) const GATE_BLOCK_TIME: Duration = Duration::from_micros(350);
/// Blocks, not trials, make an interval narrow, so the trials are spread over many.
const MOST_TRIALS_IN_A_BLOCK: usize = 10;
const MOST_TRIALS: usize = 1000;
/// A median is known well enough once this many blocks put it within [`KNOWN_WITHIN`].
const BLOCKS_TO_KNOW: usize = 20;
const KNOWN_WITHIN: f64 = 0.005;

/// What one backend's turn gave.
pub(crate) struct Turn {
    /// The trials; the round is filled in later.
    pub(crate) block: Block,
    /// How long the turn took, warm-up included.
    pub(crate) took: Duration,
}

struct Player {
    index: usize,
    trials_in_a_block: usize,
    blocks: Vec<Block>,
    trials: usize,
    spent: Duration,
    failed: bool,
}

impl Player {
    /// The trials that are its due in this round, of `rounds` that share out `total`.
    fn share(&self, round: usize, rounds: usize, total: usize) -> usize {
        ((round + 1) * total).div_ceil(rounds).min(total) - self.trials
    }

    fn has_time(&self, max_time: Duration) -> bool {
        self.blocks.len() < FEWEST_BLOCKS || self.spent < max_time
    }

    fn is_known(&self) -> bool {
        self.blocks.len() >= BLOCKS_TO_KNOW
            && Estimate::time(&self.blocks).and_then(Estimate::uncertainty) <= Some(KNOWN_WITHIN)
    }
}

/// Times each backend that has a trial time, and returns the blocks of each.
///
/// `turn(index, trials)` times one block; it gives none if that backend has failed.
pub(crate) fn take_turns(
    trial_times: &[Option<Duration>],
    timing: Timing,
    block_time: Duration,
    stream: Stream,
    mut turn: impl FnMut(usize, usize) -> Result<Option<Turn>, Interrupted>,
) -> Result<Vec<Vec<Block>>, Interrupted> {
    let player = |(index, trial): (usize, &Option<Duration>)| Player {
        index,
        trials_in_a_block: trial.map_or(1, |trial| {
            (block_time.div_duration_f64(trial) as usize).clamp(1, MOST_TRIALS_IN_A_BLOCK)
        }),
        blocks: Vec::new(),
        trials: 0,
        spent: Duration::ZERO,
        failed: trial.is_none(),
    };
    let mut players: Vec<Player> = trial_times.iter().enumerate().map(player).collect();
    let max_time = Duration::from_secs_f64(timing.max_time_s);
    // An exact number of trials is shared out over the same rounds for all, so that all blocks pair.
    let fixed = timing.trials.map(|total| {
        let needed =
            players.iter().filter(|p| !p.failed).map(|p| total.div_ceil(p.trials_in_a_block));
        (needed.fold(total.min(BLOCKS_TO_KNOW), usize::max), total)
    });
    for round in 0.. {
        let due = |player: &Player| match fixed {
            _ if player.failed => 0,
            Some((rounds, total)) => player.share(round, rounds, total),
            None if player.has_time(max_time) => {
                player.trials_in_a_block.min(MOST_TRIALS - player.trials)
            }
            None => 0,
        };
        let mut playing: Vec<&mut Player> =
            players.iter_mut().filter(|player| due(player) > 0).collect();
        // One that is known plays on while others are not, since they need its blocks to pair with.
        if playing.iter().all(|player| fixed.is_none() && player.is_known()) {
            break;
        }
        stream.branch(round as u64).shuffle(&mut playing);
        for player in playing {
            let trials = due(player);
            match turn(player.index, trials)? {
                Some(Turn { block, took }) => {
                    player.blocks.push(Block { round, ..block });
                    player.trials += trials;
                    player.spent += took;
                }
                None => player.failed = true,
            }
        }
    }
    Ok(players.into_iter().map(|player| player.blocks).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const AUTO: Timing = Timing {
        trials: None,
        max_time_s: 1.0,
        timeout_s: 60.0,
        roundtrip: false,
        cold: false,
        api_log: false,
        statistic: etalon_results::Statistic::Median,
    };

    /// Plays on a fake clock. `slowdown(now, turn)` scales every trial. Also returns who played when.
    fn play(
        micros: &[u64],
        timing: Timing,
        slowdown: impl Fn(Duration, usize) -> f64,
    ) -> (Vec<Vec<Block>>, Vec<usize>) {
        let times: Vec<_> = micros.iter().map(|&time| Some(Duration::from_micros(time))).collect();
        let (mut now, mut order) = (Duration::ZERO, Vec::new());
        let blocks = take_turns(&times, timing, BLOCK_TIME, Stream(1), |index, trials| {
            let trial = Duration::from_micros(micros[index]).mul_f64(slowdown(now, order.len()));
            now += trial * trials as u32;
            order.push(index);
            let block = Block { ns: vec![trial.as_nanos() as f64; trials], ..Block::default() };
            Ok(Some(Turn { block, took: trial * trials as u32 }))
        });
        (blocks.unwrap(), order)
    }

    fn trials(blocks: &[Vec<Block>]) -> Vec<usize> {
        blocks.iter().map(|blocks| blocks.iter().map(|block| block.ns.len()).sum()).collect()
    }

    fn noise(_: Duration, turn: usize) -> f64 {
        1.0 + Stream(2).below(turn, 1000) as f64 / 1000.0
    }

    #[test]
    fn an_exact_number_of_trials_is_exact_for_fast_and_slow_alike() {
        for total in [1, 7, 203, 5000] {
            let (blocks, _) =
                play(&[100, 700, 3_000_000], Timing { trials: Some(total), ..AUTO }, noise);
            assert_eq!(trials(&blocks), [total; 3]);
            assert!(blocks.iter().all(|own| own.len() == total), "every block has partners");
        }
    }

    #[test]
    fn timing_ends_early_when_steady_and_at_its_limits_when_not() {
        assert_eq!(trials(&play(&[100], AUTO, |_, _| 1.0).0), [200]);
        assert_eq!(trials(&play(&[100, 10_000_000], AUTO, noise).0), [1000, 5]);
        assert!((55..=80).contains(&trials(&play(&[10_000], AUTO, noise).0)[0]));
    }

    #[test]
    fn the_order_is_shuffled_and_a_drifting_machine_favours_nobody() {
        let (blocks, order) = play(&[200, 200], AUTO, |now, _| 1.0 + now.as_secs_f64());
        let first_goes_first = order.chunks(2).filter(|round| round[0] == 0).count();
        assert!((35..=65).contains(&first_goes_first), "{first_goes_first} of {}", order.len() / 2);
        assert!((Estimate::speedup(&blocks[0], &blocks[1]).unwrap().value - 1.0).abs() < 0.005);
    }

    #[test]
    fn a_failure_ends_one_backend_only() {
        let times = [Some(Duration::from_millis(5)), None, Some(Duration::from_millis(5))];
        let blocks = take_turns(
            &times,
            Timing { trials: Some(6), ..AUTO },
            BLOCK_TIME,
            Stream(1),
            |index, trials| {
                let block = Block { ns: vec![1.0; trials], ..Block::default() };
                Ok((index == 2).then_some(Turn { block, took: Duration::ZERO }))
            },
        );
        assert_eq!(trials(&blocks.unwrap()), [0, 0, 6]);
    }
}
