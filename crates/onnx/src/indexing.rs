//! What an input of integers is used to look up.

use std::collections::HashSet;

use crate::{Dimension, Graph};

/// Operators whose results hold only values of their first input.
const PASS_ON: [&str; 13] = [
    "Cast",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];

impl Graph<'_> {
    /// The length of the shortest table that an input's values index, if they do. Where the model
    /// does not say how long one is, it counts as 1.
    pub fn index_limit(&self, input: &str) -> Option<usize> {
        let (mut holders, mut limits) = (HashSet::from([input]), Vec::new());
        for node in &self.nodes {
            let holds =
                |at: usize| node.inputs.get(at).is_some_and(|name| holders.contains(&**name));
            if node.op_type.starts_with("Gather") && holds(1) {
                let axis = node.attributes.iter().find(|attribute| attribute.name == "axis");
                let sizes = self.sizes(&node.inputs[0]);
                let axis = axis.and_then(|axis| axis.int).unwrap_or(0);
                limits.push(match node.op_type.as_str() {
                    "GatherND" => sizes.into_iter().min().unwrap_or(1),
                    _ if sizes.is_empty() => 1,
                    _ => sizes[axis.rem_euclid(sizes.len() as i64) as usize],
                });
            }
            // Its words, segments and positions each have a table.
            for (ids, table) in [(0, 2), (1, 4), (8, 3)] {
                if node.op_type == "EmbedLayerNormalization" && holds(ids) {
                    limits.push(
                        node.inputs
                            .get(table)
                            .and_then(|own| self.sizes(own).first().copied())
                            .unwrap_or(1),
                    );
                }
            }
            if node.op_type == "Concat" && (0..node.inputs.len()).any(holds)
                || PASS_ON.contains(&node.op_type.as_str()) && holds(0)
            {
                holders.extend(node.writes());
            }
        }
        limits.into_iter().min()
    }

    /// The least that each axis of a tensor is known to have.
    fn sizes<'a>(&'a self, mut name: &'a str) -> Vec<usize> {
        // Nodes are in the order of a run, so one pass backwards follows a chain to its start.
        let mut earlier = self.nodes.iter().rev();
        let stored = loop {
            match earlier.find(|node| node.writes().any(|own| own == name)) {
                Some(node) if node.op_type == "Constant" => {
                    break node.attributes.first().and_then(|value| value.tensor.as_ref());
                }
                // Tables are often stored in a narrower type.
                Some(node)
                    if ["Cast", "Identity", "DequantizeLinear"].contains(&&*node.op_type) =>
                {
                    let Some(source) = node.inputs.first() else { return Vec::new() };
                    name = source;
                }
                _ => break self.model.graph.initializers.iter().find(|tensor| tensor.name == name),
            }
        };
        let least = |dimension| if let Dimension::Fixed(size) = dimension { size } else { 1 };
        match stored {
            Some(tensor) => tensor.dims.iter().map(|&dim| dim.max(1) as usize).collect(),
            None => self.model.declared(name).shape.into_iter().flatten().map(least).collect(),
        }
    }
}
