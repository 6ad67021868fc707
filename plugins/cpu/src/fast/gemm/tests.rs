//! Products of small integers are exact, so every path must equal the plain triple loop.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::fast::simd::Simd;

#[derive(Clone, Debug)]
struct Problem {
    sizes: [usize; 3],
    /// For A, B and C: whether it is row-major, and its padding.
    layouts: [(bool, usize); 3],
    alpha: f64,
    beta: f64,
    threads: usize,
    l2_bytes: usize,
}

/// A matrix in a vector of exactly its span, with NaN in the padding.
fn matrix<T: Real>(
    rows: usize,
    columns: usize,
    (row_major, padding): (bool, usize),
    salt: usize,
) -> (Vec<T>, [usize; 2]) {
    let strides = if row_major { [columns + padding, 1] } else { [1, rows + padding] };
    let span = if rows * columns == 0 {
        0
    } else {
        (rows - 1) * strides[0] + (columns - 1) * strides[1] + 1
    };
    let mut values = vec![T::nan(); span];
    for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
        values[i * strides[0] + j * strides[1]] =
            T::of(((i * 31 + j * 17 + i * j / 3 + salt) % 7) as f64 - 3.0);
    }
    (values, strides)
}

fn holds<T: Real>(problem: &Problem) -> Result<(), TestCaseError> {
    let ([m, n, k], alpha, beta) = (problem.sizes, T::of(problem.alpha), T::of(problem.beta));
    let (a, a_strides) = matrix::<T>(m, k, problem.layouts[0], 0);
    let (b, b_strides) = matrix::<T>(k, n, problem.layouts[1], 1);
    let (mut before, c_strides) = matrix::<T>(m, n, problem.layouts[2], 2);
    let mut expected = before.clone();
    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
        let term =
            |p| a[i * a_strides[0] + p * a_strides[1]] * b[p * b_strides[0] + j * b_strides[1]];
        let c = &mut expected[i * c_strides[0] + j * c_strides[1]];
        *c = alpha * (0..k).map(term).fold(T::zero(), T::add) + beta * *c;
    }
    if beta.is_zero() {
        before.fill(T::nan());
    }
    let view = |first: *const T, [down, across]: [usize; 2]| Matrix {
        first: first.cast_mut(),
        down: down as isize,
        across: across as isize,
    };
    let (a, b) = (view(a.as_ptr(), a_strides), view(b.as_ptr(), b_strides));
    for simd in Simd::available() {
        let mut cpu =
            Cpu { simd, pool: Pool::new(problem.threads).unwrap(), l2_bytes: problem.l2_bytes };
        let mut c = before.clone();
        let product = Product { m, n, k, a, b, c: view(c.as_mut_ptr(), c_strides), alpha, beta };
        // SAFETY: each vector holds its matrix.
        unsafe { Plan::new(&cpu, product).run(&mut cpu.pool) };
        let differs =
            c.iter().zip(&expected).position(|(c, e)| c != e && !(c.is_nan() && e.is_nan()));
        prop_assert_eq!(differs, None, "on {}", simd);
    }
    Ok(())
}

fn problems() -> impl Strategy<Value = Problem> {
    let size =
        || prop_oneof![2 => 0..5usize, 4 => 1..70usize, 2 => 60..300usize, 1 => 500..3000usize];
    let layout = || (any::<bool>(), prop_oneof![Just(0), 1..20usize]);
    let scalar = || prop::sample::select(vec![0.0, 1.0, 1.0, -2.0, 0.5]);
    let sizes =
        [size(), size(), size()].prop_filter("quick", |[m, n, k]| m * n * k.max(&1) < 2_000_000);
    let cache = prop::sample::select(vec![16 << 10, 64 << 10, 2 << 20]);
    (sizes, [layout(), layout(), layout()], scalar(), scalar(), 1..5usize, cache).prop_map(
        |(sizes, layouts, alpha, beta, threads, l2_bytes)| Problem {
            sizes,
            layouts,
            alpha,
            beta,
            threads,
            l2_bytes,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_path_equals_the_triple_loop(problem in problems()) {
        holds::<f32>(&problem)?;
        holds::<f64>(&problem)?;
    }
}

#[test]
fn blocks_that_fill_the_scratch_memory_and_deep_sums_are_right() {
    for (sizes, row_major) in [
        ([2100, 20, 520], false),
        ([30, 1100, 520], true),
        ([3, 2, 70_000], true),
        ([1, 9, 40_000], false),
        ([2100, 140, 520], false),
        ([40_000, 3, 30], false),
        ([7, 9000, 3], false),
        ([9, 6150, 1], true),
        ([30, 2100, 1010], true),
    ] {
        for threads in [1, 3] {
            let layouts = [(row_major, 1), (true, 0), (true, 0)];
            let problem =
                Problem { sizes, layouts, alpha: -2.0, beta: 0.5, threads, l2_bytes: 2 << 20 };
            holds::<f32>(&problem).and_then(|()| holds::<f64>(&problem)).unwrap();
        }
    }
}
