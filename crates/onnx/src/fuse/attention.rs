//! softmax(q * k^T * scale) * v with no mask, as exporters spell it. One step need not store the scores.

use etalon_ops::recipe::Strided;

use super::{Fuser, Merger, is_same};
use crate::program::number_text;

pub(super) fn find(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    let scores = fuser.get(at, &["batch_matmul"])?;
    let (q, k) = (scores.view("x")?, scores.view("y")?.permuted(&[0, 2, 1]));
    let (mut parts, mut scale) = (vec![at], 1.0);
    let last = |parts: &[usize]| parts[parts.len() - 1];
    for (op, power) in [("multiply", 1), ("divide", -1)] {
        if let Some((next, number)) = fuser.next_with_number(last(&parts), op) {
            scale *= number.powi(power);
            parts.push(next);
        }
    }
    // A model in half precision may take its softmax in f32, as the op does.
    let past_casts = |parts: &mut Vec<usize>| {
        let is_real = |&next: &usize| fuser.z(next).dtype.is_float();
        while let Some(next) = fuser.next_on_x(last(parts), &["cast"]).filter(is_real) {
            parts.push(next);
        }
    };
    past_casts(&mut parts);
    let softmax = fuser.next_on_x(last(&parts), &["softmax"])?;
    // The id names any axis but the last.
    let is_by_key = !fuser.get(softmax, &["softmax"])?.case.id().contains("/axis=")
        && fuser.z(softmax).shape.last() == Some(&k.shape[1]);
    parts.push(softmax);
    past_casts(&mut parts);
    let end = fuser.next(last(&parts), &["batch_matmul"])?;
    let sums = fuser.get(end, &["batch_matmul"])?;
    let (weights, v) = (sums.view("x")?, sums.view("y")?);
    let is_alike =
        |own: &Strided| own.dtype == q.dtype && own.strides[2] == 1 && own.strides[0] != 0;
    let fits = is_same(weights, fuser.z(last(&parts)))
        && weights.shape == fuser.z(at).shape
        && v.shape == k.shape;
    if !(is_by_key && fits && [q, &k, v].into_iter().all(is_alike)) {
        return None;
    }
    let (&[heads, queries, head_dim], keys) = (q.shape.first_chunk()?, k.shape[1]);
    let scale = number_text(q.dtype.accumulator(), scale);
    let id = format!(
        "attention/dtype={}/heads={heads}/queries={queries}/keys={keys}/head_dim={head_dim}/scale={scale}",
        q.dtype
    );
    let views = [("q", q), ("k", &k), ("v", v), ("z", fuser.z(end))]
        .map(|(name, own)| (name, own.with_axes(&[0])));
    parts.push(end);
    Some(Merger { parts, case: id.parse().ok()?, views: views.into(), kind: Some("Attention") })
}
