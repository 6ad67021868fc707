//! Writes small ONNX and NumPy files.

use prost::encoding::{bytes, int64};

use crate::harness::{Sandbox, root};

/// A protocol buffer. The numbers of the fields are those of onnx.proto.
#[derive(Clone, Default)]
pub struct Message(Vec<u8>);

impl Message {
    fn int(mut self, field: u32, value: i64) -> Message {
        int64::encode(field, &value, &mut self.0);
        self
    }

    fn with(mut self, field: u32, value: impl AsRef<[u8]>) -> Message {
        bytes::encode(field, &value.as_ref().to_vec(), &mut self.0);
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub const F32: i64 = 1;
pub const I64: i64 = 7;
const F16: i64 = 10;

pub fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

#[derive(Clone, Default)]
pub struct Graph(Message);

impl Graph {
    /// `axes` are sizes or names, with spaces between.
    pub fn input(self, name: &str, element: i64, axes: &str) -> Graph {
        self.input_of(name, element, axes.split_whitespace())
    }

    pub fn input_of<'a>(
        self,
        name: &str,
        element: i64,
        axes: impl IntoIterator<Item = &'a str>,
    ) -> Graph {
        let axis = |word: &str| {
            word.parse()
                .map_or(Message::default().with(2, word), |size| Message::default().int(1, size))
        };
        let shape =
            axes.into_iter().fold(Message::default(), |shape, word| shape.with(1, axis(word)));
        let kind = Message::default().with(1, Message::default().int(1, element).with(2, shape));
        Graph(self.0.with(11, Message::default().with(1, name).with(2, kind)))
    }

    pub fn output(self, name: &str) -> Graph {
        Graph(self.0.with(12, Message::default().with(1, name)))
    }

    /// From `result = Operator input input`. The node is named `result_node`.
    pub fn node(self, text: &str) -> Graph {
        let [result, "=", operator, inputs @ ..] = &Vec::from_iter(text.split_whitespace())[..]
        else {
            panic!("{text}")
        };
        let node = inputs.iter().fold(Message::default(), |node, input| node.with(1, input));
        Graph(
            self.0
                .with(1, node.with(2, result).with(3, format!("{result}_node")).with(4, operator)),
        )
    }

    fn tensor(name: &str, shape: &[i64]) -> Message {
        shape
            .iter()
            .fold(Message::default(), |tensor, &size| tensor.int(1, size))
            .int(2, F32)
            .with(8, name)
    }

    pub fn weight(self, name: &str, shape: &[i64], value: impl Fn(i64) -> f32) -> Graph {
        Graph(self.0.with(
            5,
            Graph::tensor(name, shape).with(9, floats((0..shape.iter().product()).map(value))),
        ))
    }

    pub fn external(self, name: &str, shape: &[i64], location: &str) -> Graph {
        let entry = Message::default().with(1, "location").with(2, location);
        Graph(self.0.with(5, Graph::tensor(name, shape).with(13, entry).int(14, 1)))
    }

    pub fn model(&self) -> Message {
        Message::default()
            .int(1, 8)
            .with(7, self.0.clone().with(2, "test"))
            .with(8, Message::default().int(2, 17))
    }

    /// As `m.onnx`, where commands run.
    pub fn save(&self, sandbox: &Sandbox) {
        sandbox.write("work/m.onnx", self.model());
    }
}

/// Three dense layers, with 9, 7 and 5 outputs. `last` scales what the third takes of the second's last.
pub fn perceptron(last: f32) -> Graph {
    let wave = |at: i64| (at as f32 * 0.7).sin() / 2.0;
    (Graph::default().input("x", F32, "batch 80"))
        .weight("w1", &[80, 9], wave)
        .weight("w2", &[9, 7], wave)
        .weight("w3", &[7, 5], |at| wave(at) * if at >= 30 { last } else { 1.0 })
        .node("first = MatMul x w1")
        .node("active = Relu first")
        .node("second = MatMul active w2")
        .node("y = MatMul second w3")
        .output("y")
}

/// A dense layer in f16, with a ReLU, and then a sum.
pub fn in_half_precision() -> Graph {
    (Graph::default().input("x", F16, "3 16").input("w", F16, "16 8").input("r", F16, "3 8"))
        .node("product = MatMul x w")
        .node("active = Relu product")
        .node("y = Add active r")
        .output("y")
}

/// The arguments that select the README's model.
pub fn example() -> String {
    format!("{} --dim batch=1", root().join("tests/models/example.onnx").display())
}

/// `shape` is a Python tuple, and `descr` a dtype such as `<f4`.
pub fn npy(descr: &str, by_columns: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if by_columns { "True" } else { "False" };
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}
