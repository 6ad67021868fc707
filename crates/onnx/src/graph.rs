//! The part of a model between some inputs and some outputs.

use std::collections::HashSet;

use etalon_ops::{excerpt, suggestion};

use crate::{Element, Error, Model, proto};

/// What the user wants of a model.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// Tensors that are fed. They may be inside the graph.
    pub inputs: Vec<String>,
    /// Tensors that are fetched. With no targets either, the model's own outputs.
    pub outputs: Vec<String>,
    /// Tensors that are computed, and not fetched.
    pub targets: Vec<String>,
}

/// The size of an axis, as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// This.
    Fixed(usize),
    /// Whatever the user gives for this name.
    Named(String),
    /// Anything.
    Unknown,
}

/// An input, as far as the model describes it.
#[derive(Clone, Debug)]
pub struct Declared {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub element: Option<Element>,
    /// Its axes.
    pub shape: Option<Vec<Dimension>>,
    /// False for a sequence, a map and their kin.
    pub is_tensor: bool,
}

/// The nodes that some outputs need.
#[derive(Clone, Debug)]
pub struct Graph<'a> {
    pub(crate) model: &'a Model,
    /// In an order in which they can run.
    pub(crate) nodes: Vec<&'a proto::Node>,
    /// What must be fed.
    pub inputs: Vec<Declared>,
    /// What is fetched.
    pub outputs: Vec<String>,
    /// What is only computed.
    pub targets: Vec<String>,
    /// Whether it has just the inputs and outputs of the file.
    pub is_whole: bool,
}

impl Model {
    /// The tensor that a name stands for: its own, that of the node that makes it, or either with
    /// TensorFlow's `:0` added or left out.
    pub fn tensor(&self, typed: &str) -> Result<String, Error> {
        let (graph, tensors) = (&self.graph, Vec::from_iter(self.tensors()));
        let find = |name: &str| {
            let node = || graph.nodes.iter().find(|node| node.name == name)?.writes().next();
            tensors.iter().copied().find(|known| *known == name).or_else(node)
        };
        let found = find(typed).or_else(|| find(&format!("{typed}:0")));
        found.or_else(|| find(typed.strip_suffix(":0")?)).map(str::to_owned).ok_or_else(|| {
            let hint = suggestion(typed, tensors.iter().copied());
            Error::Input(format!("the model has no tensor or node `{}`{hint}", excerpt(typed)))
        })
    }

    /// The names of its inputs, its nodes' outputs and its constants.
    fn tensors(&self) -> impl Iterator<Item = &str> {
        let inputs = self.graph.inputs.iter().map(|input| input.name.as_str());
        let written = self.graph.nodes.iter().flat_map(proto::Node::writes);
        inputs.chain(written).chain(self.graph.constants())
    }

    pub(crate) fn declared(&self, name: &str) -> Declared {
        let kind = self.infos.get(name).and_then(|info| info.kind.as_ref());
        let tensor = kind.and_then(|kind| kind.tensor.as_ref());
        let dimension = |dim: &proto::Dim| match (dim.size, &dim.name) {
            (Some(size @ 0..), _) => Dimension::Fixed(size as usize),
            (_, Some(name)) if !name.is_empty() => Dimension::Named(name.clone()),
            _ => Dimension::Unknown,
        };
        let shape = tensor.and_then(|tensor| tensor.shape.as_ref());
        Declared {
            name: name.to_owned(),
            element: tensor.map(|tensor| Element(tensor.element)).filter(|element| element.0 != 0),
            shape: shape.map(|shape| shape.dims.iter().map(dimension).collect()),
            is_tensor: kind.is_none() || tensor.is_some(),
        }
    }

    /// Drops what the outputs and the targets do not need. The names are those of tensors.
    pub fn cut(&self, cut: &Cut) -> Result<Graph<'_>, Error> {
        let own: Vec<_> = self.graph.outputs.iter().map(|output| output.name.clone()).collect();
        let is_default = cut.outputs.is_empty() && cut.targets.is_empty();
        let mut seen = HashSet::new();
        let [outputs, targets] = [if is_default { &own } else { &cut.outputs }, &cut.targets]
            .map(|names| Vec::from_iter(names.iter().filter(|name| seen.insert(*name)).cloned()));
        if seen.is_empty() {
            return Err(Error::Input(
                "the model has no outputs; name one with --output".to_owned(),
            ));
        }
        let tensors: HashSet<&str> = self.tensors().collect();
        let mut unknown = own.iter().filter(|name| is_default && !tensors.contains(name.as_str()));
        unknown.try_for_each(|name| self.tensor(name).map(drop))?;

        let fed: HashSet<&str> = cut.inputs.iter().map(String::as_str).collect();
        let mut needed: HashSet<&str> =
            outputs.iter().chain(&targets).map(String::as_str).collect();
        let mut nodes = Vec::new();
        for node in self.graph.nodes.iter().rev() {
            if node.writes().any(|name| needed.contains(name) && !fed.contains(name)) {
                needed.extend(node.reads());
                nodes.push(node);
            }
        }
        nodes.reverse();

        // Old files list their weights as inputs too.
        let constants: HashSet<&str> = self.graph.constants().collect();
        let listed = self.graph.inputs.iter().map(|input| input.name.as_str());
        let free: Vec<&str> = listed.filter(|name| !constants.contains(name)).collect();
        let inner = cut.inputs.iter().map(String::as_str).filter(|name| !free.contains(name));
        let inner: Vec<&str> = inner.collect();
        if let Some(idle) = inner.iter().find(|name| !needed.contains(*name)) {
            return Err(Error::Input(format!("`{idle}` is fed, but no output depends on it")));
        }
        let is_whole = inner.is_empty() && targets.is_empty() && outputs == own;
        let inputs = free.iter().chain(&inner).filter(|name| is_whole || needed.contains(*name));
        let inputs = inputs.map(|name| self.declared(name)).collect();
        Ok(Graph { model: self, nodes, inputs, outputs, targets, is_whole })
    }
}

impl<'a> Graph<'a> {
    /// The number of its nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Whether any node rounds to integers, or computes with what was.
    pub fn is_quantised(&self) -> bool {
        let marks = ["Quantize", "QLinear", "QGemm", "QAttention", "NBits"];
        self.nodes.iter().any(|node| marks.iter().any(|mark| node.op_type.contains(mark)))
    }

    /// The types of its weights, and those that it casts to.
    pub fn inner_elements(&self) -> Vec<Element> {
        let read: HashSet<&str> = self.nodes.iter().flat_map(|node| node.reads()).collect();
        let weights = self.model.graph.initializers.iter().filter(|own| read.contains(&*own.name));
        let casts = self
            .nodes
            .iter()
            .filter(|node| node.op_type == "Cast")
            .flat_map(|node| &node.attributes);
        let targets = casts.filter(|own| own.name == "to").map(|own| own.int.unwrap_or(0) as i32);
        weights.map(|own| own.element).chain(targets).map(Element).collect()
    }

    /// The same nodes, with the first result of each that depends on an input as an output, in the
    /// order in which they run. The list has the node of each.
    pub fn opened_up(&self) -> (Graph<'a>, Vec<crate::Origin>) {
        let mut varying: HashSet<&str> = self.inputs.iter().map(|input| &*input.name).collect();
        let (mut outputs, mut origins) = (Vec::new(), Vec::new());
        for node in &self.nodes {
            if node.reads().iter().any(|name| varying.contains(name)) {
                outputs.extend(node.writes().next().map(str::to_owned));
                origins.push(node.origin());
                varying.extend(node.writes());
            }
        }
        (Graph { outputs, targets: Vec::new(), is_whole: false, ..self.clone() }, origins)
    }
}
