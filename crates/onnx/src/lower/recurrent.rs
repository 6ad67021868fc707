//! Recurrent layers, unrolled. The products with their inputs are made for all steps of time at once.

use super::builder::Builder;
use super::{Call, Operator, Result, Stop, ensure, unsupported};
use crate::program::Value;
use crate::{Element, shape_text};

pub(super) const OPERATORS: &[Operator] = &[
    ("GRU", |b, call| {
        unroll(b, call, &Cell { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step: gru })
    }),
    ("LSTM", |b, call| {
        unroll(
            b,
            call,
            &Cell { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], step: lstm },
        )
    }),
    ("RNN", |b, call| {
        unroll(b, call, &Cell { gates: 1, states: 1, activations: &["Tanh"], step: plain })
    }),
];

type Step = fn(&mut Builder, &Direction, &Value, &[Value]) -> Result<Vec<Value>>;

/// A kind of layer.
struct Cell {
    gates: usize,
    /// The hidden state comes first.
    states: usize,
    activations: &'static [&'static str],
    /// From the product of one step's input, with its biases, and the states, to the next states.
    step: Step,
}

/// What one direction of a layer has.
struct Direction<'a> {
    call: &'a Call<'a>,
    index: usize,
    hidden: usize,
    /// The hidden state by all gates.
    recurrence: Value,
    /// The recurrence's own, for a gate whose input's product cannot include it.
    last_bias: Option<Value>,
    activations: Vec<&'static str>,
    clip: f64,
}

impl Direction<'_> {
    fn gates(&self, all: &Value, first: usize, count: usize) -> Value {
        all.part(all.rank() - 1, first * self.hidden, count * self.hidden)
    }

    /// Adds the product of a state to some gates.
    fn summed(
        &self,
        b: &mut Builder,
        x: &Value,
        state: &Value,
        [first, count]: [usize; 2],
    ) -> Result<Value> {
        let product = b.matmul(state, &self.gates(&self.recurrence, first, count), None)?;
        b.pair("add", &product, &self.gates(x, first, count))
    }

    fn activated(&self, b: &mut Builder, which: usize, x: &Value) -> Result<Value> {
        let clipped = match self.clip {
            f64::INFINITY => x.clone(),
            most => b.map_with("clip", &[("min", -most), ("max", most)], x)?,
        };
        b.map(self.activations[which], &clipped)
    }
}

fn plain(b: &mut Builder, own: &Direction, x: &Value, states: &[Value]) -> Result<Vec<Value>> {
    let sums = own.summed(b, x, &states[0], [0, 1])?;
    Ok(vec![own.activated(b, 0, &sums)?])
}

/// The gates are update, reset and hidden.
fn gru(b: &mut Builder, own: &Direction, x: &Value, states: &[Value]) -> Result<Vec<Value>> {
    let state = &states[0];
    let both = own.summed(b, x, state, [0, 2]).and_then(|sums| own.activated(b, 0, &sums))?;
    let (update, reset) = (own.gates(&both, 0, 1), own.gates(&both, 1, 1));
    let sums = if let Some(bias) = &own.last_bias {
        let product = b.matmul(state, &own.gates(&own.recurrence, 2, 1), None)?;
        let kept =
            b.pair("add", &product, bias).and_then(|sum| b.pair("multiply", &sum, &reset))?;
        b.pair("add", &kept, &own.gates(x, 2, 1))?
    } else {
        let kept = b.pair("multiply", state, &reset)?;
        own.summed(b, x, &kept, [2, 1])?
    };
    let new = own.activated(b, 1, &sums)?;
    let change =
        b.pair("subtract", state, &new).and_then(|gap| b.pair("multiply", &gap, &update))?;
    Ok(vec![b.pair("add", &new, &change)?])
}

/// The gates are input, output, forget and cell.
fn lstm(b: &mut Builder, own: &Direction, x: &Value, states: &[Value]) -> Result<Vec<Value>> {
    let (sums, old) = (own.summed(b, x, &states[0], [0, 4])?, &states[1]);
    let peepholes = own
        .call
        .optional(7)
        .map(|all| part_of(b, all, own.index, &[3 * own.hidden]))
        .transpose()?;
    let together = own.activated(b, 0, &own.gates(&sums, 0, 3))?;
    let gate = |b: &mut Builder, index: usize, cell: &Value| {
        let Some(all) = &peepholes else { return Ok(own.gates(&together, index, 1)) };
        let seen = b.pair("multiply", cell, &own.gates(all, index, 1))?;
        b.pair("add", &seen, &own.gates(&sums, index, 1)).and_then(|sum| own.activated(b, 0, &sum))
    };
    let (input, candidate) = (gate(b, 0, old)?, own.activated(b, 1, &own.gates(&sums, 3, 1))?);
    let forget = match own.call.flag("input_forget", false) {
        true => b.map("neg", &input).and_then(|less| b.with("add", &less, 1.0)),
        false => gate(b, 2, old),
    }?;
    let (kept, added) =
        (b.pair("multiply", &forget, old)?, b.pair("multiply", &input, &candidate)?);
    let cell = b.pair("add", &kept, &added)?;
    let (output, shown) = (gate(b, 1, &cell)?, b.map(own.activations[2], &cell)?);
    Ok(vec![b.pair("multiply", &output, &shown)?, cell])
}

/// One direction's part of an input, which must have this shape.
fn part_of(b: &mut Builder, all: &Value, index: usize, shape: &[usize]) -> Result<Value> {
    ensure(
        all.shape().split_first().is_some_and(|(&count, own)| index < count && own == shape),
        || {
            format!(
                "an input is {}, but each direction needs {}",
                shape_text(all.shape()),
                shape_text(shape)
            )
        },
    )?;
    b.reshape(&all.part(0, index, 1), shape)
}

/// The ops of each direction in turn.
fn activations(call: &Call, cell: &Cell, directions: usize) -> Result<Vec<&'static str>> {
    let usual = Vec::from_iter(
        cell.activations.repeat(directions).into_iter().map(|name| name.as_bytes().into()),
    );
    let names = call.attribute("activations").map_or(&usual, |own| &own.texts);
    ensure(names.len() >= usual.len(), || format!("it needs {} activations", usual.len()))?;
    let op = |name: &prost::bytes::Bytes| {
        let found = ["sigmoid", "tanh", "relu"]
            .into_iter()
            .find(|own| name.eq_ignore_ascii_case(own.as_bytes()));
        found.ok_or_else(|| {
            Stop::Unsupported(format!("its activation is {}", String::from_utf8_lossy(name)))
        })
    };
    names.iter().map(op).collect()
}

fn unroll(b: &mut Builder, call: &Call, cell: &Cell) -> Result<Vec<Value>> {
    call.ignore(&["hidden_size", "activation_alpha", "activation_beta"]);
    let (is_batch_first, way) = (
        call.flag("layout", false),
        call.word("direction", &["forward", "reverse", "bidirectional"])?,
    );
    let turned = |x: &Value| {
        if is_batch_first && x.rank() == 3 { x.permuted(&[1, 0, 2]) } else { x.clone() }
    };
    let (x, directions) = (turned(call.ranked(0, 3)?), if way == "bidirectional" { 2 } else { 1 });
    let (times, batch, inputs, hidden) =
        (x.shape()[0], x.shape()[1], x.shape()[2], call.ranked(2, 3)?.shape()[2]);
    if x.view.count() == 0 || hidden == 0 {
        return unsupported("it has nothing to run over");
    }
    // Lengths that leave no step out need no mask.
    let is_whole =
        |own: &&Value| b.known(own).is_some_and(|all| all.iter().all(|&len| len == times as f64));
    let lengths = call.optional(4).filter(|own| !is_whole(own)).map(|own| own.with_axes(&[1]));
    let (ops, width) = (activations(call, cell, directions)?, cell.gates * hidden);
    let (mut sequences, mut lasts) = (Vec::new(), vec![Vec::new(); cell.states]);
    for index in 0..directions {
        let mut part = |all: Option<Value>, shape: &[usize]| match all {
            Some(all) => part_of(b, &all, index, shape),
            None => b.filled(x.element, shape, 0.0),
        };
        let weights = part(Some(call.input(1)?.clone()), &[width, inputs])?.transposed();
        let recurrence = part(Some(call.input(2)?.clone()), &[width, hidden])?.transposed();
        let biases = part(call.optional(3).cloned(), &[2 * width])?;
        let states = (5..5 + cell.states)
            .map(|input| part(call.optional(input).map(turned), &[batch, hidden]));
        let mut states = states.collect::<Result<Vec<_>>>()?;

        let is_apart = cell.gates == 3 && call.flag("linear_before_reset", false);
        let shared = if is_apart { width - hidden } else { width };
        let of_state = b.pad_axis(&biases.part(0, width, shared), 0, [0, width - shared], 0.0)?;
        let bias = b.pair("add", &biases.part(0, 0, width), &of_state)?;
        let products = b.affine(&x, &weights, Some(&bias))?;
        let own = Direction {
            call,
            index,
            hidden,
            recurrence,
            last_bias: is_apart.then(|| biases.part(0, width + shared, hidden)),
            activations: ops[index * cell.activations.len()..].to_vec(),
            clip: call.real("clip", f64::INFINITY),
        };
        let (is_reversed, mut sequence) = (way == "reverse" || index == 1, Vec::new());
        for time in (0..times).map(|time| if is_reversed { times - 1 - time } else { time }) {
            let mut next =
                (cell.step)(b, &own, &products.part(0, time, 1).permuted(&[1, 2]), &states)?;
            let mut shown = next[0].clone();
            if let Some(lengths) = &lengths {
                let goes_on = b.with(
                    "greater",
                    &Value { element: Element::I64, ..lengths.clone() },
                    time as f64,
                )?;
                shown = b.choose_or(&goes_on, &shown, 0.0)?;
                next = next
                    .iter()
                    .zip(&states)
                    .map(|(new, old)| b.choose(&goes_on, new, old))
                    .collect::<Result<_>>()?;
            }
            sequence.push(shown.with_axes(&[0]));
            states = next;
        }
        if is_reversed {
            sequence.reverse();
        }
        sequences.push(sequence);
        lasts.iter_mut().zip(states).for_each(|(all, own)| all.push(own.with_axes(&[0])));
    }
    let in_turns = Vec::from_iter(
        (0..times).flat_map(|time| sequences.iter().map(move |own| own[time].clone())),
    );
    let all = b
        .concat(&in_turns, 0)
        .and_then(|all| b.reshape(&all, &[times, directions, batch, hidden]))?;
    let mut outputs = vec![if is_batch_first { all.permuted(&[2, 0, 1, 3]) } else { all }];
    for own in lasts {
        outputs.push(turned(&b.concat(&own, 0)?));
    }
    Ok(outputs)
}
