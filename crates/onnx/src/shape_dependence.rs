//! Which inputs decide the shapes of the outputs by their values, and not by their own shapes alone.

use std::collections::{BTreeSet, HashMap};

use crate::Graph;

/// The inputs of an operator whose values may decide the shape of its results.
fn deciding(operator: &str) -> &'static [usize] {
    match operator {
        "ConstantOfShape" | "If" | "NonZero" | "Unique" => &[0],
        "Compress" | "Expand" | "OneHot" | "Pad" | "Reshape" | "Split" | "Tile" | "TopK"
        | "Upsample" => &[1],
        "Loop" => &[0, 1],
        "Range" => &[0, 1, 2],
        "Resize" | "STFT" => &[1, 2, 3],
        "Slice" => &[1, 2, 3, 4],
        "NonMaxSuppression" => &[0, 1, 2, 3, 4],
        _ => &[],
    }
}

/// The inputs, by their places, whose values a tensor's own values depend on, and those that its shape does.
#[derive(Clone, Default)]
struct Sources {
    of_values: BTreeSet<usize>,
    of_shape: BTreeSet<usize>,
}

impl Graph<'_> {
    /// For each output, the places of the inputs whose values may decide its shape. It needs no lowering.
    pub fn shape_dependences(&self) -> Vec<BTreeSet<usize>> {
        let of_input = |place| Sources { of_values: [place].into(), ..Sources::default() };
        let inputs =
            self.inputs.iter().enumerate().map(|(place, input)| (&*input.name, of_input(place)));
        let mut all: HashMap<&str, Sources> = inputs.collect();
        for node in &self.nodes {
            let (mut own, reads_values) =
                (Sources::default(), !["Shape", "Size"].contains(&&*node.op_type));
            for read in node.reads().into_iter().filter_map(|name| all.get(name)) {
                own.of_values.extend(if reads_values { &read.of_values } else { &read.of_shape });
                own.of_shape.extend(read.of_shape.iter().filter(|_| reads_values));
            }
            let decide = deciding(&node.op_type)
                .iter()
                .filter_map(|&input| all.get(&**node.inputs.get(input)?));
            own.of_shape.extend(decide.flat_map(|read| &read.of_values));
            own.of_values.extend(&own.of_shape);
            for name in node.writes() {
                all.entry(name).or_insert_with(|| own.clone());
            }
        }
        self.outputs
            .iter()
            .map(|name| all.get(&**name).map(|own| own.of_shape.clone()).unwrap_or_default())
            .collect()
    }
}
