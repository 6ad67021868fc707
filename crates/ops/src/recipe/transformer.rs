//! The recipes of `rms_norm`, `rope` and `swiglu`.

use etalon_core::{Result, Step};

use super::{Function, Recipe, SQUARES, Strided};
use crate::transformer::{Attention, Rope};

impl Recipe {
    /// Whether the step is of one of a transformer's ops.
    pub(super) fn transformer(&mut self, step: &Step) -> Result<bool> {
        let view = |name| step.operand(name).map(Strided::from);
        match step.op() {
            "attention" => self.attention(&Attention::read(step)?),
            "rms_norm" => {
                self.rms_norm([view("x")?, view("w")?, view("z")?], step.real("epsilon")?)
            }
            "rope" => self.rope(&Rope::read(step)?),
            "swiglu" => {
                self.map(Function::SwiGlu, &[&view("gate")?, &view("up")?], &[], &view("z")?)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn rms_norm(&mut self, [x, w, z]: [Strided; 3], epsilon: f64) {
        let last = x.shape.len() - 1;
        let squares = self.folded(SQUARES, &[&x], 1.0 / x.shape[last] as f64, &[last]);
        let w = w.with_axes(&Vec::from_iter(0..last));
        self.map(Function::RootScale, &[&x, &squares, &w], &[epsilon], &z);
    }

    fn rope(&mut self, rope: &Rope) {
        let (pairing, pairs) = (rope.pairing, rope.frequencies.shape[0]);
        let halves = |operand| {
            let ([a, b], [next, _]) = (pairing.elements(0, pairs), pairing.elements(1, pairs));
            [a, b].map(|start| Strided::from(operand).part(3, start, next as isize, pairs))
        };
        let ([a, b], [new_a, new_b]) = (halves(&rope.x), halves(&rope.z));
        let [cos, sin] = [(); 2].map(|()| self.reduced(&a, &[0, 1]));
        let positions = Strided::from(&rope.positions).with_axes(&[0, 1, 3]);
        let frequencies = Strided::from(&rope.frequencies).with_axes(&[0, 1, 2]);
        self.map(Function::Widen, &[&sin, &sin, &positions], &[], &sin);
        self.map(Function::Multiply, &[&sin, &frequencies], &[], &sin);
        self.map(Function::Cos, &[&sin], &[], &cos);
        self.map(Function::Sin, &[&sin], &[], &sin);
        let kept = self.temporary(&a);
        for (own, other, sign, z) in [(&a, &b, 1.0, &new_a), (&b, &a, -1.0, &new_b)] {
            self.map(Function::Multiply, &[own, &cos], &[], &kept);
            self.map(Function::SubtractProduct, &[&kept, other, &sin], &[sign], z);
        }
    }
}
