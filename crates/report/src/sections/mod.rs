//! What a report says, before it is a page or Markdown. One file a section.

pub(crate) mod blocks;
pub(crate) mod cases;
mod coverage;
mod fastest;
mod gate;
mod heat_maps;
mod models;
mod precision;
mod recorder;
mod roofline;
mod setup;
mod sweeps;
mod threads;
mod trends;
mod verdict;
mod workload;

use std::path::Path;

use self::blocks::{Block, Item, Section};
use self::cases::Cases;
use crate::busy::busy_warning;
use crate::matrix::{Entry, Row};
use crate::plot::{Point, Series};
use crate::{Gate, Matrix};

/// All that a report says of some runs.
#[derive(Debug)]
pub struct Report {
    /// The warning of a busy machine, which is said before any time.
    pub(crate) busy: Option<String>,
    pub(crate) verdict: Item,
    /// When and where.
    pub(crate) origin: Vec<String>,
    /// The first screen.
    pub(crate) summary: Vec<Section>,
    pub(crate) sections: Vec<Section>,
    pub(crate) cases: Cases,
}

impl Report {
    /// `folder` is where it will be written, which links to logs are relative to.
    pub fn of(matrix: &Matrix, folder: &Path) -> Report {
        let sections = |all: Vec<(&'static str, &'static str, Vec<Block>)>| {
            let all = all.into_iter().filter(|(.., blocks)| !blocks.is_empty());
            all.map(|(id, title, blocks)| Section { id, title, blocks }).collect()
        };
        let gate = Gate::of(matrix);
        Report {
            busy: busy_warning(&matrix.sources),
            verdict: gate.as_ref().map_or_else(|| verdict::headline(matrix), gate::headline),
            origin: setup::origin(matrix),
            summary: sections(vec![
                ("gate", "Verdicts", gate.as_ref().map(gate::blocks).unwrap_or_default()),
                ("wrong", "What is wrong", verdict::problems(matrix)),
                ("backends", "What ran", setup::backends(matrix)),
                ("workload", "The workload", workload::blocks(matrix)),
                ("fastest", "Who is fastest", fastest::blocks(matrix)),
            ]),
            sections: sections(vec![
                ("failures", "Failures", verdict::failures(matrix, folder)),
                ("models", "Models", models::blocks(matrix)),
                ("heat-maps", "Heat maps", heat_maps::blocks(matrix)),
                ("sweeps", "Sweeps", sweeps::blocks(matrix)),
                ("precision", "Time against error", precision::blocks(matrix)),
                ("cases", "Cases", cases::blocks(matrix)),
                ("recorder", "Recorder", recorder::blocks(matrix)),
                ("threads", "Threads", threads::blocks(matrix)),
                ("trends", "Trends", trends::blocks(matrix)),
                ("roofline", "Roofline", roofline::blocks(matrix)),
                ("coverage", "Coverage", coverage::blocks(matrix)),
                ("setup", "Machines and versions", setup::blocks(matrix)),
            ]),
            cases: Cases::of(matrix, folder),
        }
    }

    /// Only a gate's verdicts, and the failures among NEW's results.
    pub fn of_gate(gate: &Gate, new: &Matrix) -> Report {
        let failures = Section {
            id: "failures",
            title: "Failures",
            blocks: verdict::failures(new, Path::new(".")),
        };
        Report {
            busy: gate.busy.clone(),
            verdict: gate::headline(gate),
            origin: setup::origin(new),
            summary: vec![Section { id: "gate", title: "Verdicts", blocks: gate::blocks(gate) }],
            sections: Vec::from_iter(Some(failures).filter(|section| !section.blocks.is_empty())),
            cases: Cases::default(),
        }
    }
}

/// A series for each backend that has a point, in the order of the columns.
fn series<'a>(matrix: &Matrix, points: impl Iterator<Item = (&'a Entry, Point)>) -> Vec<Series> {
    let blank =
        |(pen, label): (usize, &String)| Series { label: label.clone(), pen, points: Vec::new() };
    let mut all = Vec::from_iter(matrix.titles.iter().enumerate().map(blank));
    for (entry, point) in points.filter(|(_, point)| point.x.is_finite() && point.y.is_finite()) {
        all[entry.column].points.push(point);
    }
    all.retain(|series| !series.points.is_empty());
    all
}

/// The name of a row's case, or else its id.
fn title(matrix: &Matrix, row: &Row) -> String {
    crate::text::title(matrix.case(row))
}
