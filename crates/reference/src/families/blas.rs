use etalon_core::{Dtype, HostBuffer, Result, Step};
use etalon_ops::blas::Gemm;
use rayon::prelude::*;

use crate::bound::{is_exact, rounded};
use crate::sum::{Profile, dot};
use crate::{Array, Expected, Math, Reference, axes_last};

/// Vectors of one length, one after another.
struct Lines {
    /// On huge pages: touching gigabytes of small ones would take longer than the arithmetic.
    values: HostBuffer,
    len: usize,
    profiles: Vec<Profile>,
}

impl Lines {
    fn rows_of(matrix: &Array) -> Result<Lines> {
        let (rows, len) = (matrix.operand.shape[0], matrix.operand.shape[1]);
        let mut values = HostBuffer::new(rows * len * size_of::<f64>())?;
        matrix.read_all(values.elements_mut());
        let profile = |row| Profile::of(&values.elements()[row * len..][..len]);
        // Waking another thread takes as long as this many elements.
        let together = (1 << 16) / len.max(1);
        Ok(Lines {
            profiles: (0..rows).into_par_iter().with_min_len(together).map(profile).collect(),
            values,
            len,
        })
    }

    fn line(&self, index: usize) -> &[f64] {
        &self.values.elements()[index * self.len..][..self.len]
    }

    fn most(&self, of: fn(&Profile) -> f64) -> f64 {
        self.profiles.iter().map(of).fold(0.0, f64::max)
    }

    fn integers(&self) -> bool {
        self.profiles.iter().all(|profile| profile.integers)
    }
}

/// `alpha * A * B + beta * C`.
pub(super) struct Product {
    dtype: Dtype,
    math: Math,
    alpha: f64,
    beta: f64,
    a_rows: Lines,
    b_columns: Lines,
    /// None if beta is zero, since C is then not read.
    c_rows: Option<Lines>,
    exact: bool,
}

impl Product {
    pub(super) fn new(step: &Step, math: Math, buffers: &[&[u8]]) -> Result<Product> {
        let Gemm { a, b, c, alpha, beta, .. } = Gemm::read(step)?;
        let a_rows = Lines::rows_of(&Array::new(&a, buffers))?;
        let b_columns = Lines::rows_of(&Array::new(&axes_last(&b, &[0]), buffers))?;
        let c_rows = (beta != 0.0).then(|| Lines::rows_of(&Array::new(&c, buffers))).transpose()?;
        let largest = alpha.abs() * a_rows.most(|p| p.absolute_sum) * b_columns.most(|p| p.largest)
            + beta.abs() * c_rows.as_ref().map_or(0.0, |c| c.most(|p| p.largest));
        let exact = [&a_rows, &b_columns].into_iter().chain(&c_rows).all(Lines::integers)
            && is_exact(&[alpha, beta], largest);
        Ok(Product { dtype: c.dtype, math, alpha, beta, a_rows, b_columns, c_rows, exact })
    }

    /// From the value and magnitude of the dot product and of C.
    fn combine(&self, product: (f64, f64), c: (f64, f64), terms: usize) -> (Expected, f64) {
        let value = self.alpha * product.0 + self.beta * c.0;
        let magnitude = self.alpha.abs() * product.1 + self.beta.abs() * c.1;
        // A term is rounded as a product, by alpha, and in at most `terms` additions.
        let bound =
            if self.exact { 0.0 } else { self.math.bound(self.dtype, terms + 2, magnitude) };
        (Expected { value, bound }, magnitude)
    }
}

impl Reference for Product {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let n = self.b_columns.profiles.len();
        for (flat, expected) in (start..).zip(expected) {
            let (i, j) = (flat / n, flat % n);
            let column = self.b_columns.line(j);
            let product = dot(self.dtype, self.a_rows.line(i), column, column);
            let c = self.c_rows.as_ref().map_or(0.0, |c| c.line(i)[j]);
            let terms = self.a_rows.profiles[i].nonzero.min(self.b_columns.profiles[j].nonzero);
            *expected = self.combine(product, (c, c.abs()), terms).0;
        }
    }

    fn terms(&self) -> usize {
        self.a_rows.len.max(1)
    }

    fn project(&self, weights: &[f64]) -> Option<Vec<Expected>> {
        let (m, n, k) =
            (self.a_rows.profiles.len(), self.b_columns.profiles.len(), self.a_rows.len);
        let groups = n.div_ceil(weights.len());
        // (A * B) * W is A * (B * W), and B * W has only one column for each group.
        let mut columns = vec![(vec![0.0; k], vec![0.0; k]); groups];
        for (j, weight) in (0..n).zip(weights.iter().cycle()) {
            let (values, sizes) = &mut columns[j / weights.len()];
            for ((value, size), b) in values.iter_mut().zip(sizes).zip(self.b_columns.line(j)) {
                *value += weight * b;
                *size += weight * b.abs();
            }
        }
        let mut projected = Vec::with_capacity(m * groups);
        for i in 0..m {
            for (group, (values, sizes)) in columns.iter().enumerate() {
                let product = dot(self.dtype, self.a_rows.line(i), values, sizes);
                let c =
                    self.c_rows.as_ref().map_or(&[][..], |c| &c.line(i)[group * weights.len()..]);
                let used = c.len().min(weights.len());
                let c = dot(self.dtype, &c[..used], &weights[..used], &weights[..used]);
                let (mut expected, magnitude) =
                    self.combine(product, c, self.a_rows.profiles[i].nonzero);
                if !self.exact {
                    // The weighted sums, of B here and of the result, are themselves rounded.
                    expected.bound += rounded(Dtype::F64, 2 * weights.len(), magnitude);
                }
                projected.push(expected);
            }
        }
        Some(projected)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_projects, exact, expected, ragged};

    #[test]
    fn integers_give_an_exact_product_in_any_layout() {
        // [[1, 2, 3], [4, 5, 6]] times [[7, 8], [9, 10], [11, 12]] is [[58, 64], [139, 154]].
        let (a, b) = ([1., 2., 3., 4., 5., 6.], [7., 8., 9., 10., 11., 12.]);
        let nan = f32::NAN;
        assert_eq!(
            expected("gemm/m=2/n=2/k=3", &[&a, &b, &[nan; 4]]),
            exact(&[58., 64., 139., 154.])
        );
        let id = "gemm/order=col/m=2/n=2/k=3/trans_a=t/trans_b=c/alpha=0.5/beta=2/ldc=3";
        assert_eq!(expected(id, &[&a, &b, &[1., 2., nan, 3., 4.]]), exact(&[31., 38., 73.5, 85.]));
    }

    #[test]
    fn an_empty_sum_leaves_beta_times_c() {
        assert_eq!(
            expected("gemm/m=1/n=2/k=0/beta=-2", &[&[], &[], &[1., 3.]]),
            exact(&[-2., -6.])
        );
    }

    #[test]
    fn the_bound_follows_the_terms_that_are_not_zero_and_survives_cancellation() {
        let mut a = [0.0; 1000];
        (a[3], a[900]) = (0.5, -0.5);
        let found = expected("gemm/m=1/n=1/k=1000", &[&a, &[1.5; 1000], &[0.]])[0];
        assert_eq!(found.value, 0.0);
        assert!((found.bound / (4.0 * 1.5 * 2f64.powi(-24)) - 1.0).abs() < 1e-5);
    }

    #[test]
    fn a_projection_is_the_weighted_sum_of_the_elements() {
        let data = ragged(64);
        assert_projects(
            "gemm/m=4/n=8/k=5/alpha=0.7/beta=-1.3",
            &[&data, &data[9..], &data[2..]],
            8,
        );
        let integers: Vec<f32> = data.iter().map(|value| (value * 4.0).round()).collect();
        assert_projects("gemm/m=4/n=7/k=5/order=col", &[&integers, &integers[9..], &[]], 7);
    }
}
