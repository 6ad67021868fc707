//! The lists of steps that make a span's passes, on buffers.
//!
//! Steps have fixed shapes, so each pass has its own for the nodes that use the cache. All passes share the others, and
//! so a backend repacks each matrix once.

use std::collections::HashMap;

use etalon_core::BufferId;
use etalon_ops::Scheduled;

use crate::{Graph, Source, Span};

/// What a backend is given of a graph, for one span.
#[derive(Debug)]
pub struct Schedule {
    /// The bytes of each buffer.
    pub buffers: Vec<usize>,
    /// Each is prepared once.
    pub lists: Vec<Vec<Scheduled>>,
    /// For each pass, its lists in order. Together they have a step for each node.
    pub passes: Vec<Vec<usize>>,
    homes: HashMap<Source, BufferId>,
}

impl Schedule {
    /// If it `is_stepwise`, each step is a list of its own.
    pub fn new(graph: &Graph, span: Span, is_stepwise: bool) -> Schedule {
        let (buffers, homes) = allocate(graph, span);
        let mut schedule =
            Schedule { buffers, lists: Vec::new(), passes: vec![Vec::new(); span.passes], homes };
        let is_same_list = |a: &crate::Node, b: &crate::Node| {
            !is_stepwise && (span.passes == 1 || a.uses_cache() == b.uses_cache())
        };
        let groups = Vec::from_iter(graph.nodes.chunk_by(is_same_list));
        // Pass by pass, so that what a backend allocates for one lies together.
        for pass in 0..span.passes {
            for (index, nodes) in groups.iter().enumerate() {
                let list = if pass == 0 || nodes[0].uses_cache() {
                    let step = |node| {
                        graph.step(node, span.part(pass, 1), |source| schedule.homes[&source])
                    };
                    schedule.lists.push(nodes.iter().map(step).collect());
                    schedule.lists.len() - 1
                } else {
                    schedule.passes[0][index]
                };
                schedule.passes[pass].push(list);
            }
        }
        schedule
    }

    /// The buffer that a source starts. That of a value holds it only until its last use.
    pub fn home(&self, source: Source) -> BufferId {
        self.homes[&source]
    }

    /// The steps of a pass.
    pub fn steps(&self, pass: usize) -> impl Iterator<Item = &Scheduled> {
        self.passes[pass].iter().flat_map(|&list| &self.lists[list])
    }
}

fn allocate(graph: &Graph, span: Span) -> (Vec<usize>, HashMap<Source, BufferId>) {
    let (config, pass) = (&graph.decoder.config, span.part(0, 1));
    let caches = (0..2 * config.layers.len())
        .map(|index| (Source::Cache(index), span.end() * config.cache_width()));
    let lasting = [(Source::Embeddings, span.each * config.hidden), (Source::Positions, span.each)];
    let lasting = lasting
        .into_iter()
        .chain(caches)
        .map(|(source, count)| (source, count * graph.dtype(source).size()));
    let constants = graph
        .constants
        .iter()
        .enumerate()
        .map(|(index, own)| (Source::Constant(index), own.bytes().len()));
    let (sources, mut sizes): (Vec<_>, Vec<_>) = lasting.chain(constants).unzip();
    let mut homes = HashMap::from_iter(sources.into_iter().zip((0..).map(BufferId)));

    // Layers are alike, so a buffer is used again only at its own size. The latest to be freed is still in cache.
    let mut free: Vec<BufferId> = Vec::new();
    for (node, ends) in graph.nodes.iter().zip(graph.last_uses()) {
        if let Source::Value(_) = node.output {
            let bytes = pass.rows(node) * node.width * size_of::<f32>();
            let home =
                free.iter().rposition(|home| sizes[home.0] == bytes).map(|at| free.remove(at));
            let home = home.unwrap_or_else(|| {
                sizes.push(bytes);
                BufferId(sizes.len() - 1)
            });
            homes.insert(node.output, home);
        }
        free.extend(ends.into_iter().map(|value| homes[&Source::Value(value)]));
    }
    (sizes, homes)
}
