//! Shapes that are drawn from a seed, to find the cliffs that no list has.

use etalon_ops::Case;

/// The most and the least multiply-adds of a product. Longer calls are DeepBench's, and shorter ones are mostly overhead.
const TERMS: std::ops::Range<usize> = 1 << 10..1 << 30;

pub struct Draws(u64);

impl Draws {
    pub fn new(seed: u64) -> Draws {
        Draws(seed << 32)
    }

    fn uniform(&mut self) -> f64 {
        self.0 += 1;
        (etalon_ops::hash(&format!("{}", self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
            .cast_unsigned()
            % 1_000_003) as f64
            / 1_000_003.0
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[(self.uniform() * all.len() as f64) as usize]
    }

    /// Log-uniform, and a power of two one time in four.
    fn size(&mut self, least: usize, most: usize) -> usize {
        let size = least as f64 * (most as f64 / least as f64).powf(self.uniform());
        (if self.uniform() < 0.25 { size.log2().round().exp2() } else { size.round() }) as usize
    }

    /// Mostly the least, and else odd or a power of two.
    fn stride(&mut self, least: usize) -> usize {
        self.pick(&[least, least, (least + 2) | 1, least.next_power_of_two()])
    }

    fn cases(
        &mut self,
        count: usize,
        mut id: impl FnMut(&mut Draws) -> String,
    ) -> anyhow::Result<Vec<Case>> {
        let mut all = Vec::new();
        while all.len() < count {
            let case: Case = id(self).parse()?;
            all.extend(
                Some(case).filter(|own| TERMS.contains(&(own.signature().cost.flops as usize / 2))),
            );
        }
        Ok(all)
    }

    pub fn sgemms(&mut self) -> anyhow::Result<Vec<Case>> {
        self.cases(200, |own| {
            let ([m, n, k], [a, b]) = ([(); 3].map(|()| own.size(1, 4096)), [(); 2].map(|()| own.pick(&["n", "t"])));
            let (order, beta) = (own.pick(&["row", "col"]), own.pick(&[0, 0, 1]));
            let [lda, ldb, ldc] = [(a, m, k), (b, k, n), ("n", m, n)]
                .map(|(trans, rows, columns)| own.stride(if (trans == "n") == (order == "row") { columns } else { rows }));
            format!("gemm/order={order}/m={m}/n={n}/k={k}/trans_a={a}/trans_b={b}/beta={beta}/lda={lda}/ldb={ldb}/ldc={ldc}")
        })
    }

    /// With the channels last, and half of them backward.
    pub fn convolutions(&mut self) -> anyhow::Result<Vec<Case>> {
        self.cases(100, |own| {
            let (batch, size, kernel) = (own.pick(&[1, 1, 2, 8]), own.size(7, 160), own.pick(&[1, 1, 3, 3, 3, 5, 7]));
            let ([channels, filters], stride) = ([(); 2].map(|()| own.size(3, 1024)), own.pick(&[1, 1, 1, 2]));
            let filters = match kernel > 1 && own.uniform() < 0.15 {
                true => format!("{channels}/depthwise=true"),
                false => filters.to_string(),
            };
            let (pad, pass) = (own.pick(&[kernel / 2, kernel / 2, 0]), own.pick(&["weights=constant", "pass=backward"]));
            format!("conv2d/batch={batch}/channels={channels}/size={size}/filters={filters}/kernel={kernel}/pad={pad}/stride={stride}/layout=nhwc/{pass}")
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_seed_gives_its_own_valid_shapes() {
        let ids = |seed| {
            let mut draws = Draws::new(seed);
            let all = [draws.sgemms().unwrap(), draws.convolutions().unwrap()].concat();
            BTreeSet::from_iter(all.iter().map(|case| case.id().to_owned()))
        };
        assert_eq!((ids(1) == ids(1), ids(1).union(&ids(2)).count()), (true, 600));
    }
}
