//! A node as a step, for some tokens at some depth.

use etalon_core::{BufferId, Dtype, Flags, Step};
use etalon_ops::{Case, Origin, Scheduled};

use crate::graph::Kind;
use crate::{Graph, Node, Source};

/// Consecutive tokens. In prefill they are one pass through the model, and in decoding each is a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The tokens before them, which are in the cache.
    pub depth: usize,
    /// How many passes they are.
    pub passes: usize,
    /// The tokens of each. One of these two is 1.
    pub each: usize,
}

impl Span {
    /// How many they are.
    pub fn tokens(self) -> usize {
        self.passes * self.each
    }

    /// The position after the last.
    pub fn end(self) -> usize {
        self.depth + self.tokens()
    }

    /// So many of its passes, from one on.
    pub fn part(self, first: usize, passes: usize) -> Span {
        Span {
            depth: self.depth + first * self.each,
            passes: passes.min(self.passes - first),
            ..self
        }
    }

    /// The pass whose last token, which is the one that has logits, is at a position.
    pub fn pass_ending_at(self, position: usize) -> Option<usize> {
        let tokens = (position + 1)
            .checked_sub(self.depth)
            .filter(|tokens| (1..=self.tokens()).contains(tokens))?;
        tokens.is_multiple_of(self.each).then(|| tokens / self.each - 1)
    }

    /// The rows that a node makes of them.
    pub fn rows(self, node: &Node) -> usize {
        if node.only_last { self.passes } else { self.tokens() }
    }
}

impl Graph<'_> {
    fn case(&self, node: &Node, span: Span) -> Case {
        let (config, rows, width) = (&self.decoder.config, span.rows(node), node.width);
        let weights = |name| match node.input(name) {
            Some(Source::Constant(index)) => &self.constants[index],
            _ => unreachable!("{name} is a constant"),
        };
        let (head_dim, cache) = (config.head_dim, self.cache_dtype);
        let id = match node.kind {
            Kind::RmsNorm => {
                let len = weights("w").shape[1];
                format!(
                    "rms_norm/shape={}x{len}/epsilon={}",
                    rows * width / len,
                    config.epsilon as f32
                )
            }
            Kind::Dense => format!(
                "dense/format={}/rows={rows}/inputs={}/outputs={width}/bias={}/residual={}",
                weights("w").dtype,
                weights("w").shape[1],
                node.input("b").is_some(),
                node.input("r").is_some(),
            ),
            Kind::Add => format!("add/shape={rows}x{width}"),
            Kind::Rope => format!(
                "rope/heads={}/tokens={rows}/head_dim={head_dim}/pairing={}/context={}/layout=bshd",
                width / head_dim,
                config.pairing.word(),
                span.end().next_multiple_of(4096),
            ),
            Kind::Store => format!("cast/shape={rows}x{width}/to={cache}"),
            Kind::Attention { window, scale } => format!(
                "attention/format={cache}/heads={}/kv_heads={}/queries={rows}/keys={}/head_dim={head_dim}/\
                 causal=true/window={}/layout=bshd/{}",
                config.heads,
                config.kv_heads,
                span.end(),
                window.filter(|&window| window < span.end()).unwrap_or(0),
                scale.map(|scale| format!("scale={}", scale as f32)).unwrap_or_default(),
            ),
            Kind::Swiglu => format!("swiglu/shape={rows}x{width}"),
        };
        id.parse().expect("a checked config makes valid cases")
    }

    /// The dtype of what is in a source.
    pub fn dtype(&self, source: Source) -> Dtype {
        match source {
            Source::Embeddings | Source::Value(_) => Dtype::F32,
            Source::Positions => Dtype::I64,
            Source::Constant(index) => self.constants[index].dtype,
            Source::Cache(_) => self.cache_dtype,
        }
    }

    /// The step that does a node's work for all of a span at once. Each source starts the buffer that `place` gives.
    pub fn step(
        &self,
        node: &Node,
        span: Span,
        mut place: impl FnMut(Source) -> BufferId,
    ) -> Scheduled {
        let case = self.case(node, span);
        let operands = case.signature().tensors.iter().map(|tensor| {
            let source = node.input(tensor.name).unwrap_or(node.output);
            let skipped = match source {
                Source::Cache(_) if source == node.output => span.depth * node.width,
                Source::Value(value) => {
                    (span.rows(&self.nodes[value]) - span.rows(node)) * self.width(source)
                }
                _ => 0,
            };
            let mut operand = tensor.placed(place(source), skipped);
            if let Source::Constant(_) = source {
                operand.flags = operand.flags | Flags::CONSTANT;
            }
            if node.kind == Kind::Dense && tensor.name == "w" {
                operand.flags = operand.flags | Flags::DISCARDABLE;
            }
            operand
        });
        let step =
            Step::new(case.op().name, case.signature().attributes.clone(), operands.collect());
        let origin = Origin { name: node.name.clone(), kind: case.op().name.to_owned() };
        Scheduled { step, case, origin, fused: Vec::new() }
    }
}
