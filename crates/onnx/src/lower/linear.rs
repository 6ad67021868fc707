//! Products of matrices.

use etalon_ops::recipe::Strided;

use super::arrays::{common_shape, same_element};
use super::builder::Builder;
use super::{Call, Layouts, Operator, Result, ensure, one, unsupported};
use crate::program::Value;
use crate::{shape_text, view};

pub(super) const OPERATORS: &[Operator] = &[
    ("Gemm", |b, call| one(gemm(b, call))),
    ("MatMul", |b, call| one(b.matmul(call.ranked(0, 1)?, call.ranked(1, 1)?, None))),
];

/// `conv2d` or `dense`, from the parameters that say its shapes.
pub(super) fn layer(
    b: &mut Builder,
    op: &str,
    params: &str,
    [x, w]: [&Strided; 2],
    bias: Option<&Value>,
) -> Result<Strided> {
    let bias = bias.map(|bias| b.number(bias)).transpose()?;
    let is_constant = bias.iter().chain([w]).all(|view| view.is_constant);
    let weights = if is_constant { "constant" } else { "variable" };
    let inputs =
        Vec::from_iter([("x", x), ("w", w)].into_iter().chain(bias.iter().map(|bias| ("b", bias))));
    let params = format!("{params}/bias={}/weights={weights}", bias.is_some());
    b.integer_product(op, &params, [x, w], bias.as_ref())?
        .map_or_else(|| b.emit_one(op, &params, &inputs), Ok)
}

pub(super) fn gemm(b: &mut Builder, call: &Call) -> Result<Value> {
    let factor = |index, name| match call.flag(name, false) {
        true => call.ranked(index, 2).map(Value::transposed),
        false => call.ranked(index, 1).cloned(),
    };
    let (x, y) = (factor(0, "transA")?, factor(1, "transB")?);
    let (alpha, beta) = (call.real("alpha", 1.0), call.real("beta", 1.0));
    if x.element.is_integer() && (alpha != 1.0 || beta != 1.0) {
        return unsupported(format!("it scales {}", x.element));
    }
    let added = call
        .optional(2)
        .filter(|_| beta != 0.0)
        .map(|c| b.with("multiply", c, beta))
        .transpose()?;
    let is_bias = |c: &&Value| {
        alpha == 1.0 && is_layer(&x, &y) && c.view.is_constant && c.shape() == &y.shape()[1..]
    };
    if let Some(bias) = added.as_ref().filter(is_bias) {
        return b.matmul(&x, &y, Some(bias));
    }
    let z = b.matmul(&x, &y, None).and_then(|z| b.with("multiply", &z, alpha))?;
    added.map_or(Ok(z.clone()), |c| b.pair("add", &z, &c.broadcast(z.shape())?))
}

fn is_layer(x: &Value, y: &Value) -> bool {
    y.rank() == 2 && y.view.is_constant && x.view.count() > 0 && y.view.count() > 0
}

impl Builder {
    /// x times a matrix, plus any bias.
    pub(super) fn affine(&mut self, x: &Value, y: &Value, bias: Option<&Value>) -> Result<Value> {
        let is_inside = is_layer(x, y) && bias.is_some_and(|own| own.view.is_constant);
        let z = self.matmul(x, y, bias.filter(|_| is_inside))?;
        bias.filter(|_| !is_inside).map_or(Ok(z.clone()), |bias| self.pair("add", &z, bias))
    }

    /// As NumPy's. Only a product with a constant matrix can have a bias.
    pub(super) fn matmul(&mut self, x: &Value, y: &Value, bias: Option<&Value>) -> Result<Value> {
        same_element(&[x, y])?;
        let left = if x.rank() == 1 { x.with_axes(&[0]) } else { x.clone() };
        let right = if y.rank() == 1 { y.with_axes(&[1]) } else { y.clone() };
        let (outer, &[m, k]) = left.shape().split_last_chunk().expect("two axes");
        let (others, &[depth, n]) = right.shape().split_last_chunk().expect("two axes");
        ensure(k == depth, || {
            format!("{} cannot be multiplied by {}", shape_text(x.shape()), shape_text(y.shape()))
        })?;
        let batch = common_shape(&[outer, others])?;
        let items = self.fits(&batch, x.view.dtype)?;
        let z = if is_layer(x, y) {
            let rows = self.flatten(x, x.rank() - 1)?;
            let (rows, weights) = (self.number(&rows)?, self.number(&y.transposed())?);
            let params = format!("rows={}/inputs={k}/outputs={n}", rows.shape[0]);
            layer(self, "dense", &params, [&rows, &weights], bias)?
        } else {
            let mut stacked = |own: &Value, rows, columns| {
                let all = own.broadcast(&[&batch[..], &[rows, columns]].concat())?;
                self.reshape(&all, &[items, rows, columns]).and_then(|all| self.number(&all))
            };
            let factors = [stacked(&left, m, k)?, stacked(&right, k, n)?];
            let is_turned = |own: &Strided| {
                self.layouts == Layouts::Free
                    && view::memory_order(&own.part(0, 0, 1, 1)) == [0, 2, 1]
            };
            let [trans_a, trans_b] =
                factors.each_ref().map(|own| if is_turned(own) { "t" } else { "n" });
            let shared = factors.iter().position(|own| items > 1 && own.strides[0] == 0);
            let shared = shared.map_or("none", |at| ["x", "y"][at]);
            let params = format!(
                "batch={items}/m={m}/n={n}/k={k}/trans_a={trans_a}/trans_b={trans_b}/shared={shared}"
            );
            let [x, y] = &factors;
            match self.integer_product("batch_matmul", &params, [x, y], None)? {
                Some(z) => z,
                None => self.emit_one("batch_matmul", &params, &[("x", x), ("y", y)])?,
            }
        };
        let own = [(x, m), (y, n)]
            .into_iter()
            .filter(|(factor, _)| factor.rank() > 1)
            .map(|(_, size)| size);
        self.reshape(&x.like(z), &Vec::from_iter(batch.iter().copied().chain(own)))
    }
}
