//! The nodes that a token passes through, for any number of tokens at any depth.

use etalon_core::Dtype;

use crate::config::Layer;
use crate::decoder::{LayerWeights, Module};
use crate::{Decoder, Weights};

/// Where an operand's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A row of f32 for each token, which the host looks up.
    Embeddings,
    /// An i64 for each token.
    Positions,
    /// One of the graph's constants.
    Constant(usize),
    /// The output of the node with this index: rows of f32.
    Value(usize),
    /// A row for each position: the keys of layer i at 2i, and its values next.
    Cache(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    RmsNorm,
    Dense,
    Add,
    Rope,
    /// Rounds keys or values into their cache.
    Store,
    Attention {
        window: Option<usize>,
        scale: Option<f64>,
    },
    Swiglu,
}

/// What becomes one step.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// By their names in the op.
    pub inputs: Vec<(&'static str, Source)>,
    /// What it writes.
    pub output: Source,
    /// The elements of a row of that.
    pub width: usize,
    /// Whether a pass needs it only for its last token, as it does whatever follows the last layer's attention.
    pub(crate) only_last: bool,
}

impl Node {
    pub(crate) fn input(&self, name: &str) -> Option<Source> {
        self.inputs.iter().find(|own| own.0 == name).map(|own| own.1)
    }

    /// Whether its step differs from one position to the next.
    pub(crate) fn uses_cache(&self) -> bool {
        matches!(self.kind, Kind::Store | Kind::Attention { .. })
    }
}

/// A decoder's nodes in order. The last gives the logits.
#[derive(Debug)]
pub struct Graph<'a> {
    /// What it is of.
    pub decoder: &'a Decoder,
    /// Those.
    pub nodes: Vec<Node>,
    /// The frequencies of rope, and then the weights that the nodes read.
    pub constants: Vec<Weights>,
    /// Of the keys and the values.
    pub cache_dtype: Dtype,
    /// Whether a residual is added by the dense layer before it.
    is_fused: bool,
    only_last: bool,
}

const FREQUENCIES: Source = Source::Constant(0);

impl<'a> Graph<'a> {
    /// If it `is_fused`, each residual is added by the dense layer before it.
    pub fn new(decoder: &'a Decoder, cache_dtype: Dtype, is_fused: bool) -> Graph<'a> {
        let constants = vec![Weights::vector(decoder.config.frequencies.iter().copied())];
        let mut graph = Graph {
            decoder,
            nodes: Vec::new(),
            constants,
            cache_dtype,
            is_fused,
            only_last: false,
        };
        let mut x = Source::Embeddings;
        for (index, (weights, layer)) in
            decoder.layers.iter().zip(&decoder.config.layers).enumerate()
        {
            x = graph.attention(x, weights, (index, *layer));
            graph.only_last = index + 1 == decoder.layers.len();
            x = graph.feed_forward(x, weights);
        }
        let normal = graph.norm(x, &decoder.last_norm);
        graph.dense(normal, &decoder.head, None);
        graph
    }

    /// The elements of a row of the embeddings, or of a value.
    pub(crate) fn width(&self, source: Source) -> usize {
        if let Source::Value(node) = source {
            self.nodes[node].width
        } else {
            self.decoder.config.hidden
        }
    }

    /// For each node, the values that no later one reads.
    pub fn last_uses(&self) -> Vec<Vec<usize>> {
        let (mut all, mut is_read) =
            (vec![Vec::new(); self.nodes.len()], vec![false; self.nodes.len()]);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            for &(_, source) in &node.inputs {
                if let Source::Value(value) = source
                    && !std::mem::replace(&mut is_read[value], true)
                {
                    all[index].push(value);
                }
            }
        }
        all
    }

    fn add(
        &mut self,
        name: String,
        kind: Kind,
        inputs: Vec<(&'static str, Source)>,
        width: usize,
    ) -> Source {
        let output = Source::Value(self.nodes.len());
        self.nodes.push(Node { name, kind, inputs, output, width, only_last: self.only_last });
        output
    }

    fn constant(&mut self, weights: &Weights) -> Source {
        self.constants.push(weights.clone());
        Source::Constant(self.constants.len() - 1)
    }

    /// Over each stretch of a row that is as long as the weights.
    fn norm(&mut self, x: Source, module: &Module) -> Source {
        let inputs = vec![("x", x), ("w", self.constant(&module.weights))];
        self.add(module.name.clone(), Kind::RmsNorm, inputs, self.width(x))
    }

    fn dense(
        &mut self,
        x: Source,
        Module { name, weights, bias }: &Module,
        residual: Option<Source>,
    ) -> Source {
        let mut inputs = vec![("x", x), ("w", self.constant(weights))];
        inputs.extend(bias.as_ref().map(|bias| ("b", self.constant(bias))));
        inputs.extend(residual.filter(|_| self.is_fused).map(|r| ("r", r)));
        let z = self.add(name.clone(), Kind::Dense, inputs, weights.shape[0]);
        match residual.filter(|_| !self.is_fused) {
            Some(r) => self.add(
                format!("{name}.residual"),
                Kind::Add,
                vec![("x", z), ("y", r)],
                weights.shape[0],
            ),
            None => z,
        }
    }

    fn attention(
        &mut self,
        x: Source,
        weights: &LayerWeights,
        (index, layer): (usize, Layer),
    ) -> Source {
        let (config, prefix) = (&self.decoder.config, &weights.prefix);
        let normal = self.norm(x, &weights.attention_norm);
        let mut heads =
            [0, 1, 2].map(|which| self.dense(normal, &weights.projections[which], None));
        for (which, name) in ["q", "k"].into_iter().enumerate() {
            if let Some(norms) = &weights.head_norms {
                heads[which] = self.norm(heads[which], &norms[which]);
            }
            if layer.has_rope {
                let inputs = vec![
                    ("x", heads[which]),
                    ("positions", Source::Positions),
                    ("frequencies", FREQUENCIES),
                ];
                heads[which] = self.add(
                    format!("{prefix}rope_{name}"),
                    Kind::Rope,
                    inputs,
                    self.width(heads[which]),
                );
            }
        }
        let caches = [0, 1].map(|which| Source::Cache(2 * index + which));
        for ((name, new), cache) in ["k", "v"].into_iter().zip(&heads[1..]).zip(caches) {
            self.add(
                format!("{prefix}cache_{name}"),
                Kind::Store,
                vec![("x", *new)],
                config.cache_width(),
            );
            self.nodes.last_mut().expect("that node").output = cache;
        }
        // Multiplying q and k each by a factor is multiplying their scores by its square.
        let factor =
            Some(config.attention_factor).filter(|&factor| layer.has_rope && factor != 1.0);
        let scale = factor.map(|factor| factor * factor / (config.head_dim as f64).sqrt());
        let inputs = vec![("q", heads[0]), ("k", caches[0]), ("v", caches[1])];
        let kind = Kind::Attention { window: layer.window, scale };
        let z = self.add(format!("{prefix}attention"), kind, inputs, self.width(heads[0]));
        self.dense(z, &weights.projections[3], Some(x))
    }

    fn feed_forward(&mut self, x: Source, weights: &LayerWeights) -> Source {
        let normal = self.norm(x, &weights.feed_forward_norm);
        let [gate, up] = [0, 1].map(|which| self.dense(normal, &weights.feed_forward[which], None));
        let inputs = vec![("gate", gate), ("up", up)];
        let z = self.add(format!("{}swiglu", weights.prefix), Kind::Swiglu, inputs, self.width(up));
        self.dense(z, &weights.feed_forward[2], Some(x))
    }
}
