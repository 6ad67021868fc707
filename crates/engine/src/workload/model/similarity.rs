//! How near one variant of a model is to another, on the same inputs.

use etalon_onnx::Data;
use etalon_results::Similarity;

use crate::verify::norm::distance;

/// None if the shapes differ, or a figure is not finite.
pub(super) fn similarity(output: &str, own: &Data, first: &Data) -> Option<Similarity> {
    let (relative_error, [own_values, values]) =
        (distance(own, first).norms[0], [own, first].map(Data::values));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let cosine =
        dot(&own_values, &values) / (dot(&own_values, &own_values) * dot(&values, &values)).sqrt();
    let width = first.shape().iter().rev().copied().find(|&size| size > 1).unwrap_or(1);
    let top = |row: &[f64]| (0..row.len()).rev().max_by(|&a, &b| row[a].total_cmp(&row[b]));
    let same = own_values
        .chunks(width)
        .zip(values.chunks(width))
        .filter(|(a, b)| top(a) == top(b))
        .count();
    let top1_agreement = (same * width) as f64 / values.len() as f64;
    (relative_error.is_finite() && cosine.is_finite()).then(|| Similarity {
        output: output.to_owned(),
        relative_error,
        cosine,
        top1_agreement,
    })
}

#[cfg(test)]
mod tests {
    use etalon_onnx::Element;

    use super::*;

    #[test]
    fn each_figure_is_as_defined() {
        let data = |values: [f64; 4]| Data::from_fn(Element::F64, &[2, 2, 1], |at| values[at]);
        let found =
            similarity("y", &data([0.0, 4.0, 0.0, 3.0]), &data([0.0, 4.0, 3.0, 0.0])).unwrap();
        assert!((found.relative_error - 18f64.sqrt() / 5.0).abs() < 1e-15);
        assert_eq!([found.cosine, found.top1_agreement], [0.64, 0.5]);
    }
}
