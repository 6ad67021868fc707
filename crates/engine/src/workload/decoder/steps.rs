//! Checks each step of each pass against its op's reference, on the inputs that the backend itself has made.
//!
//! A second worker runs the steps one by one, and all that they write is read back. The rows of many passes are then
//! stacked and checked as one step, so that each matrix is decoded once for all of them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use etalon_core::{BufferId, Flags};
use etalon_decoder::{Source, Span};
use etalon_host::{CommandList, Failure, Worker};
use etalon_onnx::{Data, Element, Memory};
use etalon_reference::Math;

use super::RowContext;
use super::inference::{Loaded, cache_change};
use crate::backend::BackendSession;
use crate::error::Interrupted;
use crate::verify::{InputKind, Layout, Verifier, mark_unwritten};
use crate::workload::StepVerdict;

/// The most that is kept of the passes that are stacked, unless one alone writes more.
const TRANSCRIPT_BYTES: usize = 256 << 20;
/// Of the hashes of outputs that have passed.
const REMEMBERED_BYTES: usize = 1 << 20;

/// What some passes were given and have written. The cache is whole, as they should have left it.
struct Transcript<'a> {
    loaded: &'a Loaded<'a>,
    contents: HashMap<Source, Vec<u8>>,
}

impl Transcript<'_> {
    /// Runs some nodes in each of some passes. Gives what is wrong with the cache afterwards, and the node that writes it.
    fn record(
        &mut self,
        worker: &mut Worker,
        tokens: &[usize],
        passes: Range<usize>,
        nodes: Range<usize>,
    ) -> Result<Option<(usize, String)>, Failure> {
        let (loaded, mut read) = (self.loaded, Vec::new());
        for pass in passes.clone() {
            let mut commands = CommandList::default();
            if nodes.start == 0 {
                loaded.feed(&mut commands, tokens, pass);
            }
            let add = |node: usize| {
                commands.run(&loaded.schedule.passes[pass][node..=node]);
                loaded.fetch(&mut commands, node, pass)
            };
            let sizes = Vec::from_iter(nodes.clone().map(add));
            read.clear();
            worker.submit(loaded.exchange, &commands, &mut read)?;
            let mut rest = &read[..];
            for (node, size) in loaded.graph.nodes[nodes.clone()].iter().zip(sizes) {
                let own = rest.split_off(..size).expect("what was read");
                self.contents.entry(node.output).or_default().extend_from_slice(own);
            }
        }
        let end = loaded.span.part(0, passes.end).end();
        for node in nodes {
            let Source::Cache(array) = loaded.graph.nodes[node].output else { continue };
            let (now, written) =
                (loaded.cache(worker, array, end)?, &self.contents[&Source::Cache(array)]);
            if let Some(change) = cache_change(array, &now, written, end) {
                return Ok(Some((node, change)));
            }
        }
        Ok(None)
    }

    /// What is wrong with a node's output for some passes, as one step.
    fn fault(&self, node: usize, part: Span, math: Math, row: RowContext) -> Option<String> {
        let (graph, mut sources) = (&self.loaded.graph, Vec::new());
        let one = graph.step(&graph.nodes[node], part, |source| {
            sources.push(source);
            BufferId(sources.len() - 1)
        });
        let bytes = |source: &Source| match source {
            Source::Constant(index) => graph.constants[*index].bytes(),
            _ => &self.contents[source][..],
        };
        let place = |end: &mut usize, own: &[u8]| {
            let start = std::mem::replace(end, (*end + own.len()).next_multiple_of(64));
            Some(start..start + own.len())
        };
        let places = Vec::from_iter(sources.iter().map(bytes).scan(0, place));
        let mut after = Memory::zeroed(places.last()?.end);
        sources
            .iter()
            .zip(&places)
            .for_each(|(source, place)| after[place.clone()].copy_from_slice(bytes(source)));
        let (layout, mut before) =
            (Layout::of_step(one.case.clone(), &one.step, &places), after.clone());
        for output in
            one.step.operands().iter().filter(|operand| operand.flags.contains(Flags::WRITE))
        {
            mark_unwritten(&layout, output, &mut before[places[output.buffer.0].clone()]);
        }
        let verifier =
            Verifier::new(&layout, InputKind::Model, math, &before, row.stream.branch(node as u64));
        let fault = verifier.verdict(&after, &[]).fault?;
        let first =
            if part.rows(&graph.nodes[node]) < part.tokens() { part.end() - 1 } else { part.depth };
        Some(format!("{fault} [{}, whose tokens count from position {first}]", one.case.id()))
    }
}

/// The worker has a list for each step. Outputs that have passed before, after the same ones, pass again at once.
pub(super) fn check(
    session: &mut BackendSession,
    loaded: &Loaded,
    row: RowContext,
) -> Result<StepVerdict, Interrupted> {
    let (mut verdict, math, info) = (StepVerdict::default(), session.math(), &session.backend.info);
    let (nodes, span, tokens) = (&loaded.graph.nodes, loaded.span, &row.reference.tokens);
    let key = row.reference.key.with((&info.spec, nodes.len(), span));
    let earlier = key.load(1).map(|all| all[0].bytes().to_vec()).unwrap_or_default();
    let known = HashSet::<&[u8]>::from_iter(earlier.chunks(blake3::OUT_LEN));
    let (mut chain, mut passed) = (blake3::Hasher::new(), Vec::new());

    let before =
        (0..).map(Source::Cache).zip(row.reference.before.iter().map(|own| own.bytes().to_vec()));
    let (mut transcript, last_uses) =
        (Transcript { loaded, contents: before.collect() }, loaded.graph.last_uses());
    let of_a_pass: usize =
        (0..nodes.len()).map(|node| loaded.written(node, span.part(0, 1)).len()).sum();
    let stacked = (TRANSCRIPT_BYTES / of_a_pass).max(1);
    for first in (0..span.passes).step_by(stacked) {
        let part = span.part(first, stacked);
        transcript.contents.retain(|source, _| matches!(source, Source::Cache(_)));
        transcript.contents.extend(loaded.inputs(tokens, part));
        // One pass is recorded node by node, since only the values that are still to be read need be kept.
        let together = if part.passes == 1 { 1 } else { nodes.len() };
        let mut of_cache = None;
        for (index, node) in nodes.iter().enumerate() {
            let origin = || {
                loaded
                    .schedule
                    .steps(first)
                    .nth(index)
                    .expect("a step for each node")
                    .origin
                    .clone()
            };
            if index % together == 0 {
                let record = |worker: &mut _| {
                    transcript.record(
                        worker,
                        tokens,
                        first..first + part.passes,
                        index..index + together,
                    )
                };
                let Some(found) = session.turn(record)? else {
                    session.add_context(if together == 1 {
                        format!("at {}", origin())
                    } else {
                        "step by step".to_owned()
                    });
                    return Ok(verdict);
                };
                of_cache = found;
            }
            let hash = chain
                .update(&transcript.contents[&node.output][loaded.written(index, part)])
                .finalize();
            let is_known = known.contains(&hash.as_bytes()[..]);
            let fault = if is_known { None } else { transcript.fault(index, part, math, row) };
            if let Some(fault) = fault.or(of_cache.take_if(|own| own.0 == index).map(|own| own.1)) {
                verdict.fault = Some((
                    origin().name,
                    format!("the first node that diverges is {}: {fault}", origin()),
                ));
                return Ok(verdict);
            }
            if row.context.is_interrupted() {
                return Err(Interrupted);
            }
            verdict.passed += part.passes;
            if !is_known {
                passed.extend(hash.as_bytes());
            }
            last_uses[index]
                .iter()
                .for_each(|&value| drop(transcript.contents.remove(&Source::Value(value))));
        }
    }
    // Other thread counts and earlier builds of the backend have other outputs.
    passed.extend(earlier.iter().take(REMEMBERED_BYTES));
    key.store(&[Data::new(Element::U8, vec![passed.len()], &passed).expect("as many bytes")]);
    Ok(verdict)
}
