//! Operators whose work depends on values: `If`, `Loop` and `NonZero`. Each is fixed by those of the run's inputs.

use super::builder::Builder;
use super::{Call, Lowering, Operator, Result, Stop, ensure, one, unsupported};
use crate::program::Value;
use crate::{Element, proto};

pub(super) const OPERATORS: &[Operator] =
    &[("NonZero", |b, call| one(non_zero(b, call.input(0)?)))];
/// Those with subgraphs, which need more than a [`Builder`].
pub(super) const WITH_SUBGRAPHS: [&str; 2] = ["If", "Loop"];

/// The most nodes that all loops together are unrolled to.
const MOST_UNROLLED: usize = 100_000;

fn non_zero(b: &mut Builder, x: &Value) -> Result<Value> {
    let values = b.settled(x)?;
    let found = Vec::from_iter((0..values.len()).filter(|&at| values[at] != 0.0));
    b.constant(Element::I64, &[x.rank(), found.len()], |at| {
        let (axis, flat) = (at / found.len(), found[at % found.len()]);
        (flat / x.shape()[axis + 1..].iter().product::<usize>() % x.shape()[axis]) as f64
    })
}

fn subgraph<'a>(call: &Call<'a>, name: &'static str) -> Result<&'a proto::Graph> {
    let found = call.attribute(name).and_then(|own| own.graph.as_ref());
    found.ok_or_else(|| Stop::Invalid(format!("it has no {name}")))
}

impl<'a> Lowering<'a> {
    fn number(&mut self, value: &Value, what: &str) -> Result<f64> {
        ensure(value.view.count() == 1, || format!("its {what} must be one number"))?;
        Ok(self.builder.settled(value)?[0])
    }

    pub(super) fn control(&mut self, op: &str, call: &Call<'a>) -> Result<Vec<Value>> {
        if op == "Loop" {
            return self.unroll(call);
        }
        let branches = [subgraph(call, "else_branch")?, subgraph(call, "then_branch")?];
        let holds = self.number(call.input(0)?, "condition")? != 0.0;
        self.inline(branches[usize::from(holds)], &[], call.opset)
    }

    /// Lowers the nodes of a subgraph, and gives its outputs.
    fn inline(
        &mut self,
        graph: &'a proto::Graph,
        inputs: &[Value],
        opset: i64,
    ) -> Result<Vec<Value>> {
        ensure(graph.inputs.len() == inputs.len(), || {
            format!("its subgraph needs {} inputs", inputs.len())
        })?;
        self.inlined += graph.nodes.len() + 1;
        if self.inlined > MOST_UNROLLED {
            return unsupported(format!("it unrolls to over {MOST_UNROLLED} nodes"));
        }
        // Sibling subgraphs may give one name to different constants.
        for tensor in &graph.initializers {
            if self
                .initializers
                .insert(&tensor.name, tensor)
                .is_none_or(|other| !std::ptr::eq(other, tensor))
            {
                self.values.remove(&*tensor.name);
            }
        }
        graph
            .inputs
            .iter()
            .zip(inputs)
            .for_each(|(info, value)| self.bind(&info.name, Some(value.clone())));
        let outer = self.builder.origin.clone();
        for node in &graph.nodes {
            self.builder.origin =
                Some(node.origin()).filter(|own| !own.name.is_empty()).unwrap_or(outer.clone());
            let within = |why: String| format!("{} in its subgraph: {why}", node.origin().kind);
            let outputs = self.node(node, opset).map_err(|stop| match stop {
                Stop::Unsupported(why) => Stop::Unsupported(within(why)),
                Stop::Invalid(why) => Stop::Invalid(within(why)),
                fatal => fatal,
            })?;
            node.outputs
                .iter()
                .enumerate()
                .for_each(|(index, name)| self.bind(name, outputs.get(index).cloned()));
        }
        self.builder.origin = outer;
        let lacking = || Stop::Unsupported("its subgraph reads what is not lowered".to_owned());
        graph.outputs.iter().map(|output| self.value(&output.name)?.ok_or_else(lacking)).collect()
    }

    fn unroll(&mut self, call: &Call<'a>) -> Result<Vec<Value>> {
        let (body, mut carried) = (subgraph(call, "body")?, call.inputs_from(2)?);
        let count =
            call.optional(0).map_or(Ok(f64::INFINITY), |own| self.number(own, "trip count"))?;
        let mut goes_on = call
            .optional(1)
            .map_or_else(|| self.builder.filled(Element::BOOL, &[], 1.0), |own| Ok(own.clone()))?;
        ensure(body.outputs.len() > carried.len(), || "its body has too few outputs".to_owned())?;
        let mut scanned = vec![Vec::new(); body.outputs.len() - 1 - carried.len()];
        for trip in (0..).map(f64::from).take_while(|&trip| trip < count) {
            // With no condition of its own, a loop ignores its body's.
            if call.optional(1).is_some() && self.number(&goes_on, "condition")? == 0.0 {
                break;
            }
            let inputs =
                [vec![self.builder.filled(Element::I64, &[], trip)?, goes_on], carried].concat();
            carried = self.inline(body, &inputs, call.opset)?;
            scanned
                .iter_mut()
                .zip(carried.split_off(inputs.len() - 1))
                .for_each(|(all, own)| all.push(own.with_axes(&[0])));
            goes_on = carried.remove(0);
        }
        for all in scanned {
            if all.is_empty() {
                return unsupported("it makes no trip, so its scanned outputs have no shape");
            }
            carried.push(self.builder.concat(&all, 0)?);
        }
        Ok(carried)
    }
}
