//! The reference of a whole decoder: its nodes in f64, on all tokens at once.

use std::sync::atomic::{AtomicBool, Ordering};

use etalon_core::Dtype;
use etalon_ops::transformer::Mask;
use etalon_reference::{attention_blocks, attention_weights, unit_roundoff};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use rayon::prelude::*;

use crate::graph::Kind;
use crate::rounding::Noise;
use crate::{Graph, Node, Rounding, Source, Weights};

/// For each layer its keys and then its values, a row for each position, as the cache's dtype holds them.
pub type KvCache = Vec<Vec<f32>>;

/// One call of [`Graph::forward`].
struct Pass<'a> {
    graph: &'a Graph<'a>,
    /// The position of the first token.
    depth: usize,
    embeddings: Array2<f64>,
    values: Vec<Option<Array2<f64>>>,
}

impl Graph<'_> {
    /// Adds some tokens to a cache, and gives the logits of those with the indices in `kept`. None if it is stopped.
    pub fn forward(
        &self,
        tokens: &[usize],
        cache: &mut KvCache,
        kept: &[usize],
        rounding: Rounding,
        stop: &AtomicBool,
    ) -> Option<Vec<f32>> {
        let config = &self.decoder.config;
        cache.resize(2 * config.layers.len(), Vec::new());
        let embeddings = self.decoder.embed(tokens).into_iter().map(f64::from).collect();
        let embeddings = Array2::from_shape_vec((tokens.len(), config.hidden), embeddings)
            .expect("a row for each");
        let depth = cache[0].len() / config.cache_width();
        let mut pass = Pass { graph: self, depth, embeddings, values: Vec::new() };
        let mut is_cut = false;
        for (index, (node, ends)) in self.nodes.iter().zip(self.last_uses()).enumerate() {
            if stop.load(Ordering::Relaxed) {
                return None;
            }
            if node.only_last && !std::mem::replace(&mut is_cut, true) {
                if kept.is_empty() {
                    return Some(Vec::new());
                }
                pass.values
                    .iter_mut()
                    .flatten()
                    .for_each(|value| *value = value.select(Axis(0), kept));
            }
            let noise = rounding.of_node(index);
            let mut z = pass.evaluate(node, cache, noise);
            noise.inspect(|noise| noise.jitter(&mut z, 4.0 * unit_roundoff(Dtype::F32)));
            if let Source::Cache(index) = node.output {
                let float = self.cache_dtype.float().expect("a floating-point cache");
                cache[index].extend(z.iter().map(|&value| float.round(value) as f32));
            }
            pass.values.push(Some(z).filter(|_| node.output == Source::Value(index)));
            ends.into_iter().for_each(|value| pass.values[value] = None);
        }
        Some(pass.values.pop()??.iter().map(|&value| value as f32).collect())
    }
}

impl Pass<'_> {
    fn value(&self, node: &Node, name: &str) -> Option<&Array2<f64>> {
        match node.input(name)? {
            Source::Value(index) => self.values[index].as_ref(),
            _ => Some(&self.embeddings),
        }
    }

    fn constant(&self, node: &Node, name: &str) -> Option<&Weights> {
        let Source::Constant(index) = node.input(name)? else { return None };
        Some(&self.graph.constants[index])
    }

    fn evaluate(&self, node: &Node, cache: &KvCache, noise: Option<Noise>) -> Array2<f64> {
        let config = &self.graph.decoder.config;
        let value = |name| self.value(node, name).expect("an input of the node");
        let constant = |name| self.constant(node, name).expect("a constant of the node");
        let mut z = value(node.inputs[0].0).as_standard_layout().into_owned();
        let elements = z.as_slice_mut().expect("a row-major matrix");
        match node.kind {
            Kind::RmsNorm => {
                let w = constant("w").rows(0..1);
                for line in elements.chunks_mut(w.len()) {
                    let mean = line.iter().map(|x| x * x).sum::<f64>() / w.len() as f64;
                    let scale = (mean + config.epsilon).sqrt().recip();
                    line.iter_mut().zip(&w).for_each(|(x, w)| *x *= scale * w);
                }
            }
            Kind::Dense => {
                z = dense(z, constant("w"), noise);
                self.constant(node, "b").inspect(|b| z += &ArrayView1::from(&b.rows(0..1)));
                self.value(node, "r").inspect(|&r| z += r);
            }
            Kind::Add => z += value("y"),
            Kind::Rope => {
                self.rope(elements, node.width, &constant("frequencies").rows(0..1), noise)
            }
            Kind::Store => {}
            Kind::Attention { window, scale } => {
                let [k, v] = ["k", "v"].map(|name| match node.input(name) {
                    Some(Source::Cache(index)) => &cache[index][..],
                    _ => unreachable!("attention reads the cache"),
                });
                let mask = Mask {
                    queries: z.nrows(),
                    keys: self.depth + z.nrows(),
                    is_causal: true,
                    window,
                };
                z = self.attention(
                    z,
                    [k, v],
                    mask,
                    scale.unwrap_or((config.head_dim as f64).sqrt().recip()),
                    noise,
                );
            }
            Kind::Swiglu => {
                elements
                    .par_iter_mut()
                    .with_min_len(1 << 14)
                    .for_each(|gate| *gate /= 1.0 + (-*gate).exp());
                z *= value("up");
            }
        }
        z
    }

    fn rope(&self, x: &mut [f64], width: usize, frequencies: &[f64], noise: Option<Noise>) {
        let (pairing, pairs) = (self.graph.decoder.config.pairing, frequencies.len());
        for (position, row) in (self.depth..).zip(x.chunks_mut(width)) {
            for (pair, frequency) in frequencies.iter().enumerate() {
                let sway = noise.map_or(0.0, |noise| noise.sway(position * pairs + pair));
                let angle =
                    position as f64 * frequency * (1.0 + 2.0 * unit_roundoff(Dtype::F32) * sway);
                let ((sin, cos), [a, b]) = (angle.sin_cos(), pairing.elements(pair, pairs));
                for head in row.chunks_mut(2 * pairs) {
                    (head[a], head[b]) =
                        (head[a] * cos - head[b] * sin, head[b] * cos + head[a] * sin);
                }
            }
        }
    }

    fn attention(
        &self,
        mut q: Array2<f64>,
        cache: [&[f32]; 2],
        mask: Mask,
        scale: f64,
        noise: Option<Noise>,
    ) -> Array2<f64> {
        let (config, mut z) = (&self.graph.decoder.config, Array2::zeros(q.dim()));
        let (head_dim, group) = (config.head_dim, config.heads / config.kv_heads);
        let narrowing =
            noise.map(|noise| (noise, unit_roundoff(self.graph.cache_dtype) + noise.of_factors()));
        narrowing.inspect(|(noise, share)| noise.jitter(&mut q, *share));
        let [k, v] = cache.map(|rows| {
            ArrayView2::from_shape((mask.keys, config.cache_width()), rows)
                .expect("whole rows")
                .mapv(f64::from)
        });
        fn head_of(all: &Array2<f64>, head: usize, head_dim: usize) -> ArrayView2<'_, f64> {
            all.slice_axis(Axis(1), (head * head_dim..(head + 1) * head_dim).into())
        }
        let mut tasks = Vec::new();
        for (head, mut rest) in z.axis_chunks_iter_mut(Axis(1), head_dim).enumerate() {
            for rows in attention_blocks(mask) {
                let own;
                (own, rest) = rest.split_at(Axis(0), rows.len());
                tasks.push((head, rows, own));
            }
        }
        tasks.into_par_iter().for_each(|(head, rows, mut z)| {
            let ([k, v], keys) = (
                [&k, &v].map(|all| head_of(all, head / group, head_dim)),
                mask.visible_to_any(&rows),
            );
            let weights = attention_weights([head_of(&q, head, head_dim), k], rows, mask, scale);
            general_mat_mul(1.0, &weights, &v.slice_axis(Axis(0), keys.into()), 0.0, &mut z);
        });
        if let Some((noise, share)) = narrowing {
            noise.jitter(&mut z, share);
            noise.of_sums(&mut z, mask.keys);
        }
        z
    }
}

fn dense(mut x: Array2<f64>, w: &Weights, noise: Option<Noise>) -> Array2<f64> {
    if let Some(noise) = noise {
        w.dtype.block().inspect(|layout| noise.quantise(&mut x, layout.weights));
        noise.jitter(&mut x, noise.of_factors());
    }
    let ([outputs, inputs], threads) = (w.shape, rayon::current_num_threads());
    // Each task decodes its own rows of weights, and packs all of x again.
    let (mut z, together) = (
        Array2::zeros((x.nrows(), outputs)),
        outputs.div_ceil(threads).div_ceil(outputs.div_ceil(threads * 384)),
    );
    let tasks = Vec::from_iter(z.axis_chunks_iter_mut(Axis(1), together).enumerate());
    tasks.into_par_iter().for_each(|(task, mut z)| {
        let rows = w.rows(task * together..task * together + z.ncols());
        let rows = ArrayView2::from_shape((z.ncols(), inputs), &rows).expect("whole rows");
        general_mat_mul(1.0, &x, &rows.t(), 0.0, &mut z);
    });
    noise.inspect(|noise| noise.of_sums(&mut z, inputs));
    z
}
