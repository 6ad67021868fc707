//! A decoder's schedule in a worker: its buffers and lists, and runs of its passes.

use std::ops::Range;
use std::time::Duration;

use bytemuck::cast_slice;
use etalon_decoder::{Graph, Schedule, Source, Span};
use etalon_host::{CommandList, Exchange, Failure, Fresh, Sample, Transfer, Worker};
use etalon_onnx::Data;

/// Few enough that the timeout of a request still finds a hang soon, and that its logits are small.
pub(super) const PASSES_AT_ONCE: usize = 16;

pub(super) struct Loaded<'a> {
    pub(super) graph: Graph<'a>,
    pub(super) span: Span,
    pub(super) schedule: Schedule,
    pub(super) exchange: &'a Exchange,
}

/// One run of all passes of a span.
#[derive(Default)]
pub(super) struct Inference {
    /// Of the embeddings and the positions.
    pub(super) write: Transfer,
    /// The sum of the passes' times.
    pub(super) call: Duration,
    device: Option<Duration>,
    /// Of the logits.
    pub(super) read: Transfer,
    /// Those of the passes that were asked for.
    pub(super) logits: Vec<f32>,
}

impl Inference {
    /// Its time, with the transfers that hide work.
    pub(super) fn sample(&self, fresh: Fresh) -> Sample {
        let hidden =
            self.write.time * fresh.times_write.into() + self.read.time * fresh.times_read.into();
        Sample { host: self.call + hidden, device: self.device }
    }
}

impl<'a> Loaded<'a> {
    pub(super) fn new(
        graph: Graph<'a>,
        span: Span,
        is_stepwise: bool,
        exchange: &'a Exchange,
    ) -> Loaded<'a> {
        Loaded { schedule: Schedule::new(&graph, span, is_stepwise), graph, span, exchange }
    }

    /// Allocates the buffers, and writes the weights and the cache so far. Gives the backend's time for that.
    pub(super) fn place(&self, worker: &mut Worker, cache: &[Data]) -> Result<Duration, Failure> {
        let mut took = worker.alloc_model(self.schedule.buffers.clone())?;
        let constants =
            (0..).map(Source::Constant).zip(self.graph.constants.iter().map(|own| own.bytes()));
        let cache = (0..).map(Source::Cache).zip(cache.iter().map(Data::bytes));
        for (source, bytes) in constants.chain(cache) {
            // In parts, so that the exchange holds no copy of a whole matrix.
            for (offset, part) in (0..).step_by(1 << 22).zip(bytes.chunks(1 << 22)) {
                took += worker.put(self.exchange, (self.schedule.home(source), offset), part)?;
            }
        }
        Ok(took)
    }

    /// Gives the backend's time for all lists.
    pub(super) fn prepare(&self, worker: &mut Worker) -> Result<Duration, Failure> {
        let lists = self.schedule.lists.iter();
        lists
            .map(|list| worker.prepare_list(list.iter().map(|one| one.step.clone()).collect()))
            .sum()
    }

    /// The embeddings and the positions of some passes. `tokens` are those of the whole span.
    pub(super) fn inputs(&self, tokens: &[usize], part: Span) -> [(Source, Vec<u8>); 2] {
        let embeddings =
            self.graph.decoder.embed(&tokens[part.depth - self.span.depth..][..part.tokens()]);
        let positions = Vec::from_iter(part.depth as i64..part.end() as i64);
        [
            (Source::Embeddings, cast_slice(&embeddings).to_vec()),
            (Source::Positions, cast_slice(&positions).to_vec()),
        ]
    }

    /// Adds the writes of a pass's inputs, and gives their sizes.
    pub(super) fn feed(
        &self,
        commands: &mut CommandList,
        tokens: &[usize],
        pass: usize,
    ) -> [usize; 2] {
        self.inputs(tokens, self.span.part(pass, 1)).map(|(source, bytes)| {
            commands.write(self.schedule.home(source), &bytes);
            bytes.len()
        })
    }

    /// The bytes of its buffer that a node writes for some passes.
    pub(super) fn written(&self, node: usize, part: Span) -> Range<usize> {
        let node = &self.graph.nodes[node];
        let row = node.width * self.graph.dtype(node.output).size();
        let start = if matches!(node.output, Source::Cache(_)) { part.depth * row } else { 0 };
        start..start + part.rows(node) * row
    }

    /// Adds the read of what a node has written in a pass, and gives its size.
    pub(super) fn fetch(&self, commands: &mut CommandList, node: usize, pass: usize) -> usize {
        let bytes = self.written(node, self.span.part(pass, 1));
        commands.read(self.schedule.home(self.graph.nodes[node].output), bytes.clone());
        bytes.len()
    }

    /// Forces some tokens through, and keeps the logits of the passes in `kept`. As in a program, those of each pass
    /// are read before the next token is written.
    pub(super) fn infer(
        &self,
        worker: &mut Worker,
        tokens: &[usize],
        kept: &[usize],
        is_logged: bool,
    ) -> Result<Inference, Failure> {
        let (mut run, mut read, head) =
            (Inference::default(), Vec::new(), self.graph.nodes.len() - 1);
        for first in (0..self.span.passes).step_by(PASSES_AT_ONCE) {
            let (mut commands, mut sizes) = (CommandList::default(), Vec::new());
            commands.is_logged = is_logged && first == 0;
            for pass in first..self.span.passes.min(first + PASSES_AT_ONCE) {
                let inputs = self.feed(&mut commands, tokens, pass);
                commands.run(&self.schedule.passes[pass]);
                sizes.push((pass, inputs, self.fetch(&mut commands, head, pass)));
            }
            read.clear();
            let times = worker.submit(self.exchange, &commands, &mut read)?;
            for (&[embeddings, positions, call, logits], (pass, inputs, bytes)) in
                times.as_chunks().0.iter().zip(sizes)
            {
                run.write.add(inputs[0], embeddings.host);
                run.write.add(inputs[1], positions.host);
                run.call += call.host;
                run.device = call.device.map(|time| time + run.device.unwrap_or_default());
                run.read.add(bytes, logits.host);
                if kept.binary_search(&pass).is_ok() {
                    let own = read[(pass - first) * bytes..][..bytes].as_chunks().0;
                    run.logits.extend(own.iter().map(|&word| f32::from_ne_bytes(word)));
                }
            }
        }
        Ok(run)
    }

    /// The time to read a few bytes, which is a round trip to the device.
    pub(super) fn latency(&self, worker: &mut Worker) -> Result<Duration, Failure> {
        let mut commands = CommandList::default();
        commands.read(self.schedule.home(Source::Positions), 0..8);
        Ok(worker
            .submit(self.exchange, &commands, &mut Vec::new())?
            .iter()
            .map(|one| one.host)
            .sum())
    }

    /// One array of the cache, up to a position.
    pub(super) fn cache(
        &self,
        worker: &mut Worker,
        array: usize,
        end: usize,
    ) -> Result<Vec<u8>, Failure> {
        let row = self.graph.decoder.config.cache_width() * self.graph.cache_dtype.size();
        let (mut commands, mut read) = (CommandList::default(), Vec::new());
        commands.read(self.schedule.home(Source::Cache(array)), 0..end * row);
        worker.submit(self.exchange, &commands, &mut read).map(|_| read)
    }
}

/// `keys of layer 3`.
pub(super) fn cache_name(array: usize) -> String {
    format!("{} of layer {}", ["keys", "values"][array % 2], array / 2)
}

/// Says where one array of the cache, which has so many positions, no longer starts with what was written to it.
pub(super) fn cache_change(
    array: usize,
    now: &[u8],
    written: &[u8],
    positions: usize,
) -> Option<String> {
    let row = now.len() / positions;
    let position =
        now.chunks(row).zip(written.chunks(row)).position(|(now, written)| now != written)?;
    Some(format!(
        "the cached {} at position {position} have changed since they were written",
        cache_name(array)
    ))
}
