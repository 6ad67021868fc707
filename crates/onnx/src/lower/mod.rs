//! From nodes to cases. Each family of operators has a file, with a table of those that it lowers.

mod arithmetic;
mod arrays;
mod attention;
mod builder;
mod call;
mod constants;
mod elementwise;
mod linear;
mod lookup;
mod movement;
mod normalisation;
mod pooling;
mod reduction;
mod shapes;
mod window;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use self::builder::Builder;
use self::call::Call;
use crate::program::Value;
use crate::{Data, Element, Error, Graph, Obstacle, Origin, Program, proto, view};

/// An input of at most this many elements may settle shapes, axes and the like, so a program is
/// only for the values that it had.
pub const SMALL_INPUT: usize = 64;

/// A later opset may change what an operator means.
const OPSETS: RangeInclusive<i64> = 7..=29;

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
        elementwise::OPERATORS,
        linear::OPERATORS,
        lookup::OPERATORS,
        movement::OPERATORS,
        normalisation::OPERATORS,
        pooling::OPERATORS,
        reduction::OPERATORS,
        shapes::OPERATORS,
    ]
    .into_iter()
    .flatten()
}

/// The operators of ONNX that can be lowered, in order of name.
pub fn operators() -> Vec<&'static str> {
    let mut names = Vec::from_iter(table().map(|operator| operator.0));
    names.sort_unstable();
    names
}

struct Lowering<'a> {
    graph: &'a Graph<'a>,
    builder: Builder,
    /// Those that have been read or made. None stands for what a node without steps would make.
    values: HashMap<&'a str, Option<Value>>,
    initializers: HashMap<&'a str, &'a proto::Tensor>,
}

impl<'a> Lowering<'a> {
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
        let is_it =
            |operator: &&Operator| operator.0 == node.op_type && proto::is_standard(&node.domain);
        let Some((_, lower)) = table().find(is_it) else {
            return unsupported("no such operator is lowered");
        };
        let mut inputs = Vec::new();
        for name in &node.inputs {
            match if name.is_empty() { None } else { Some(self.value(name)?) } {
                Some(None) => return Ok(Vec::new()),
                given => inputs.push(given.flatten()),
            }
        }
        let call = Call::new(self.graph.model, node, opset, inputs);
        let outputs = lower(&mut self.builder, &call)?;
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
        let named =
            |kind: &str, name: &str| Origin { kind: kind.to_owned(), name: name.to_owned() };
        let (opset, mut obstacles) = (self.model.opset().unwrap_or(*OPSETS.end()), Vec::new());
        if !OPSETS.contains(&opset) {
            let reason = format!("only opsets {} to {} are lowered", OPSETS.start(), OPSETS.end());
            let node = named("opset", &opset.to_string());
            return Err(Error::Unlowered(vec![Obstacle { node, reason, is_invalid: false }]));
        }
        let initializers = self.model.graph.initializers.iter();
        let mut lowering = Lowering {
            graph: self,
            builder: Builder::new(layouts, self.model.room),
            values: HashMap::new(),
            initializers: initializers.map(|tensor| (tensor.name.as_str(), tensor)).collect(),
        };
        for (declared, data) in self.inputs.iter().zip(inputs) {
            let input = lowering.builder.input(data).map(Some);
            let input = survive(input, named("input", &declared.name), &mut obstacles)?;
            lowering.values.insert(&declared.name, input);
        }
        for node in &self.nodes {
            lowering.builder.origin = node.origin();
            let outputs = survive(lowering.node(node, opset), node.origin(), &mut obstacles)?;
            for (index, name) in node.outputs.iter().enumerate() {
                // One that is fed has its value already.
                lowering.values.entry(name).or_insert_with(|| outputs.get(index).cloned());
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
        if !obstacles.is_empty() {
            return Err(Error::Unlowered(obstacles));
        }
        let tensors = lowering.values.values().flatten().filter(|value| !value.view.is_constant);
        let halves =
            tensors.filter_map(|value| Some((view::store(&value.view), value.element.half()?)));
        let halves = halves.collect();
        let mut program = Program { outputs, targets, ..lowering.builder.program };
        program.prune();
        program.narrow(halves);
        Ok(program)
    }
}

impl Element {
    fn is_integer(self) -> bool {
        !self.is_float() && self != Element::BOOL
    }
}
