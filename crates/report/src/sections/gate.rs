//! A gate's verdicts, with those that need attention in the open.

use etalon_results::Verdict;

use super::blocks::{Block, Grid, Item, Tone};
use crate::gate::{Gate, GateOutcome, GateRow};
use crate::text::{counted, shortened};

/// More are folded away.
const OPEN: usize = 40;

pub(super) fn headline(gate: &Gate) -> Item {
    let is_open = gate.cases.iter().any(|line| line.comparison.verdict == Verdict::Inconclusive);
    let passed = if is_open { Tone::Doubt } else { Tone::Good };
    Item::new(&gate.headline).note(gate.legend()).tone(if gate.ending == GateOutcome::Passed {
        passed
    } else {
        Tone::Bad
    })
}

fn grid(lines: &[GateRow]) -> Block {
    let row = |line: &GateRow| {
        let [old, new, ratio, interval, verdict] = line.cells().map(Item::new);
        let verdict = verdict.note(shortened(line.reason.as_deref().unwrap_or_default(), 200));
        let tone = match line.comparison.verdict {
            Verdict::Faster | Verdict::Fixed => Tone::Good,
            Verdict::Inconclusive => Tone::Doubt,
            verdict if verdict <= Verdict::Slower => Tone::Bad,
            _ => Tone::Plain,
        };
        vec![Item::new(&line.title), old, new, ratio, interval, verdict.tone(tone)]
    };
    Block::Grid(Grid::new(Gate::HEADER, lines.iter().map(row)))
}

pub(super) fn blocks(gate: &Gate) -> Vec<Block> {
    let (open, rest) = gate.cases.split_at(gate.cases.len().min(OPEN));
    let gaps = gate.gaps.iter().map(|gap| Item::new(shortened(gap, 400)).tone(Tone::Bad));
    let notes = Vec::from_iter(
        gaps.chain(gate.notes().iter().take(OPEN).map(|note| Item::new(shortened(note, 400)))),
    );
    let blocks = [
        (!gate.workload.is_empty()).then(|| grid(&gate.workload)),
        (!open.is_empty()).then(|| grid(open)),
        (!rest.is_empty())
            .then(|| Block::folded(counted(rest.len(), "more case"), vec![grid(rest)])),
        (!notes.is_empty()).then_some(Block::List(notes)),
    ];
    blocks.into_iter().flatten().collect()
}
