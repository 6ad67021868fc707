//! From nodes to cases. Each family of operators has a file, with a table of those that it lowers.

mod arithmetic;
mod arrays;
mod attention;
mod builder;
mod call;
mod constants;
mod contrib;
mod control;
mod convolution;
mod einsum;
mod elementwise;
mod linear;
mod lookup;
mod movement;
mod normalisation;
mod pooling;
mod quantised;
mod recurrent;
mod reduction;
mod resize;
mod rotary;
mod shapes;
mod window;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use etalon_core::Dtype;

use self::builder::Builder;
use self::call::Call;
use crate::program::Value;
use crate::{Data, Element, Error, Graph, Obstacle, Origin, Program, proto, view};

/// An input of at most this many elements may settle shapes, axes and the like, so a program is
/// only for the values that it had.
pub const SMALL_INPUT: usize = 64;

/// A later opset may change what an operator means.
const OPSETS: RangeInclusive<i64> = 7..=29;

/// The reason of a node whose values no reference can have.
pub const IS_RANDOM: &str = "it is random";
/// No two runtimes need agree on what these give.
const RANDOM: [&str; 6] = [
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
];

/// How freely steps lay out their operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layouts {
    /// Images are channels-last, and a step reads a transposed or sliced input where it lies.
    Free,
    /// Each step has the strides of its case's id, and images are channels-first. Only `transpose`
    /// and `cast`, which make that so, read any others.
    Plain,
}

/// Why a node has no steps.
enum Stop {
    Unsupported(String),
    /// It breaks ONNX's rules.
    Invalid(String),
    /// Nor is there any point in trying others.
    Fatal(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Fatal(error)
    }
}

type Result<T> = std::result::Result<T, Stop>;

/// Makes the outputs of a node. It may leave out the last ones, if nothing wants them.
type Operator = (&'static str, fn(&mut Builder, &Call) -> Result<Vec<Value>>);

fn unsupported<T>(why: impl ToString) -> Result<T> {
    Err(Stop::Unsupported(why.to_string()))
}

fn ensure(holds: bool, why: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Stop::Invalid(why())) }
}

fn one(value: Result<Value>) -> Result<Vec<Value>> {
    value.map(|value| vec![value])
}

fn table() -> impl Iterator<Item = &'static Operator> {
    [
        attention::OPERATORS,
        constants::OPERATORS,
        contrib::OPERATORS,
        control::OPERATORS,
        convolution::OPERATORS,
        einsum::OPERATORS,
        elementwise::OPERATORS,
        linear::OPERATORS,
        lookup::OPERATORS,
        movement::OPERATORS,
        normalisation::OPERATORS,
        pooling::OPERATORS,
        quantised::OPERATORS,
        recurrent::OPERATORS,
        reduction::OPERATORS,
        resize::OPERATORS,
        rotary::OPERATORS,
        shapes::OPERATORS,
    ]
    .into_iter()
    .flatten()
}

/// The operators that can be lowered, in order of name. That of one which is not ONNX's own starts with its domain.
pub fn operators() -> Vec<&'static str> {
    let mut names =
        Vec::from_iter(table().map(|operator| operator.0).chain(control::WITH_SUBGRAPHS));
    names.sort_unstable();
    names
}

struct Lowering<'a> {
    graph: &'a Graph<'a>,
    builder: Builder,
    /// Those that have been read or made. None stands for what a node without steps would make.
    values: HashMap<&'a str, Option<Value>>,
    initializers: HashMap<&'a str, &'a proto::Tensor>,
    /// The stores that hold the model's tensors in half precision, and are not constant.
    halves: HashMap<usize, Dtype>,
    /// The nodes of subgraphs so far, each as often as it has been lowered.
    inlined: usize,
}

impl<'a> Lowering<'a> {
    fn bind(&mut self, name: &'a str, value: Option<Value>) {
        let variable = value.as_ref().filter(|value| !value.view.is_constant);
        self.halves.extend(
            variable.and_then(|value| Some((view::store(&value.view), value.element.half()?))),
        );
        self.values.insert(name, value);
    }

    fn value(&mut self, name: &'a str) -> Result<Option<Value>> {
        if !self.values.contains_key(name) {
            let Some(tensor) = self.initializers.get(name) else {
                return unsupported(format!("`{name}` is a sparse tensor"));
            };
            let value = self.builder.stored(self.graph.model, tensor)?;
            self.values.insert(name, Some(value));
        }
        Ok(self.values[name].clone())
    }

    /// No outputs if an earlier node has left it without an input.
    fn node(&mut self, node: &'a proto::Node, opset: i64) -> Result<Vec<Value>> {
        let kind = node.origin().kind;
        let lower = table().find(|operator| operator.0 == kind).map(|operator| operator.1);
        if lower.is_none() && !control::WITH_SUBGRAPHS.contains(&&*kind) {
            return unsupported(if RANDOM.contains(&&*kind) {
                IS_RANDOM
            } else {
                "no such operator is lowered"
            });
        }
        // A subgraph may read more than the node's own inputs.
        if node.reads().iter().any(|name| matches!(self.values.get(name), Some(None))) {
            return Ok(Vec::new());
        }
        let mut inputs = Vec::new();
        for name in &node.inputs {
            inputs.push(if name.is_empty() { None } else { self.value(name)? });
        }
        let call = Call::new(self.graph.model, node, opset, inputs);
        let outputs = match lower {
            Some(lower) => lower(&mut self.builder, &call),
            None => self.control(&kind, &call),
        }?;
        call.refuse_unasked()?;
        match (outputs.len()..node.outputs.len()).find(|&index| call.wants(index)) {
            Some(index) => unsupported(format!("its output {index} is not lowered")),
            None => Ok(outputs),
        }
    }

    fn result(&mut self, name: &'a str, is_fetched: bool) -> Result<Option<Value>> {
        let Some(value) = self.value(name)? else { return Ok(None) };
        let maker = self.graph.nodes.iter().find(|node| node.writes().any(|own| own == name));
        self.builder.origin = maker.map(|node| node.origin()).unwrap_or_default();
        if is_fetched { self.builder.row_major(&value).map(Some) } else { Ok(Some(value)) }
    }
}

/// Notes why something has no steps, unless that ends all.
fn survive<T: Default>(
    done: Result<T>,
    node: Origin,
    obstacles: &mut Vec<Obstacle>,
) -> std::result::Result<T, Error> {
    let (reason, is_invalid) = match done {
        Ok(done) => return Ok(done),
        Err(Stop::Unsupported(reason)) => (reason, false),
        Err(Stop::Invalid(reason)) => (reason, true),
        Err(Stop::Fatal(error)) => return Err(error),
    };
    obstacles.push(Obstacle { node, reason, is_invalid });
    Ok(T::default())
}

impl Graph<'_> {
    /// The program for these inputs, one for each of the graph's. Every node that stands in the way
    /// is in the error.
    pub fn lower(&self, inputs: &[Data], layouts: Layouts) -> std::result::Result<Program, Error> {
        let (program, obstacles) = self.lower_part(inputs, layouts)?;
        if obstacles.is_empty() { Ok(program) } else { Err(Error::Unlowered(obstacles)) }
    }

    /// The same, with the nodes that stand in the way. If there are any, it computes all that does not depend on them.
    pub fn lower_part(
        &self,
        inputs: &[Data],
        layouts: Layouts,
    ) -> std::result::Result<(Program, Vec<Obstacle>), Error> {
        let named =
            |kind: &str, name: &str| Origin { kind: kind.to_owned(), name: name.to_owned() };
        let (opset, mut obstacles) = (self.model.opset().unwrap_or(*OPSETS.end()), Vec::new());
        if !OPSETS.contains(&opset) {
            let reason = format!("only opsets {} to {} are lowered", OPSETS.start(), OPSETS.end());
            let node = named("opset", &opset.to_string());
            return Ok((Program::default(), vec![Obstacle { node, reason, is_invalid: false }]));
        }
        let initializers = self.model.graph.initializers.iter();
        let mut lowering = Lowering {
            graph: self,
            builder: Builder::new(layouts, self.model.room),
            values: HashMap::new(),
            initializers: initializers.map(|tensor| (tensor.name.as_str(), tensor)).collect(),
            halves: HashMap::new(),
            inlined: 0,
        };
        for (declared, data) in self.inputs.iter().zip(inputs) {
            let input = lowering.builder.input(data).map(Some);
            let input = survive(input, named("input", &declared.name), &mut obstacles)?;
            lowering.bind(&declared.name, input);
        }
        for node in &self.nodes {
            lowering.builder.origin = node.origin();
            let outputs = survive(lowering.node(node, opset), node.origin(), &mut obstacles)?;
            for (index, name) in node.outputs.iter().enumerate() {
                // One that is fed has its value already.
                if !self.inputs.iter().any(|input| input.name == *name) {
                    lowering.bind(name, outputs.get(index).cloned());
                }
            }
        }
        let mut results = |names: &'_ [String], is_fetched| {
            let mut values = Vec::new();
            for name in self.outputs.iter().chain(&self.targets).filter(|name| names.contains(name))
            {
                let value = lowering.result(name, is_fetched);
                values.extend(survive(value, named("output", name), &mut obstacles)?);
            }
            Ok::<_, Error>(values)
        };
        let (outputs, targets) = (results(&self.outputs, true)?, results(&self.targets, false)?);
        let mut program = Program { outputs, targets, ..lowering.builder.program };
        if !obstacles.is_empty() {
            program.targets.extend(lowering.values.into_values().flatten());
        }
        program.prune();
        program.narrow(lowering.halves);
        Ok((program, obstacles))
    }
}

impl Element {
    fn is_integer(self) -> bool {
        !self.is_float() && self != Element::BOOL
    }
}
