//! A cut model as a file of its own, for a backend that takes only files.

use std::collections::HashSet;

use prost::Message;

use crate::{Data, Error, Graph, proto};

impl Graph<'_> {
    /// A file with just these nodes, their weights inside it, and these inputs. Targets are outputs.
    pub fn to_file(&self, inputs: &[Data]) -> Result<Vec<u8>, Error> {
        let (model, whole) = (self.model, &self.model.graph);
        let fed: HashSet<&str> = self.inputs.iter().map(|input| input.name.as_str()).collect();
        let fetched = self.outputs.iter().chain(&self.targets);
        let read = self.nodes.iter().flat_map(|node| node.reads());
        let read: HashSet<&str> = read.chain(fetched.clone().map(String::as_str)).collect();
        let is_kept =
            |tensor: &proto::Tensor| read.contains(&*tensor.name) && !fed.contains(&*tensor.name);

        let input = |(declared, data): (&crate::Declared, &Data)| {
            let dim = |&size| proto::Dim { size: Some(size as i64), name: None };
            let shape = Some(proto::Shape { dims: data.shape().iter().map(dim).collect() });
            let tensor = Some(proto::TensorType { element: data.element().0, shape });
            let kind = Some(proto::Type { tensor, ..proto::Type::default() });
            proto::ValueInfo { name: declared.name.clone(), kind }
        };
        let node = |node: &&proto::Node| {
            let mut node = (*node).clone();
            let replaced = node.outputs.iter_mut().filter(|name| fed.contains(name.as_str()));
            replaced.for_each(|name| name.push_str(" before it is fed"));
            node
        };
        let sparse = whole.sparse_initializers.iter().filter(|one| one.values.iter().any(is_kept));
        let mut graph = proto::Graph {
            nodes: self.nodes.iter().map(node).collect(),
            name: whole.name.clone(),
            initializers: whole.initializers.iter().filter(|one| is_kept(one)).cloned().collect(),
            inputs: self.inputs.iter().zip(inputs).map(input).collect(),
            outputs: fetched
                .map(|name| proto::ValueInfo { name: name.clone(), kind: None })
                .collect(),
            value_infos: Vec::new(),
            sparse_initializers: sparse.cloned().collect(),
        };
        for tensor in graph.tensors() {
            *tensor = model.inlined(tensor)?;
        }
        // Before version 4, weights had to be listed as inputs.
        let ir_version = model.header.ir_version.max(4);
        Ok(proto::Model { ir_version, graph: Some(graph), ..model.header.clone() }.encode_to_vec())
    }
}
