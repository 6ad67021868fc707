//! The BLAS routines on full matrices that ggml has an op for.

use etalon_core::{Dtype, Error, Result, Step};
use etalon_ops::blas::{Change, Product, Routine, Structure, Triangular};
use etalon_ops::recipe::Strided;

use crate::graph::{Graph, op};
use crate::layout::transposed;

pub fn add(graph: &Graph, step: &Step) -> Result<()> {
    // The output's dtype says as much.
    step.ignore("out");
    match Routine::read(step)? {
        Routine::Nothing => Ok(()),
        Routine::Vectors(change, views) => vectors(graph, change, views.map(Strided::from)),
        Routine::Measure(_, views) => match views.map(Strided::from) {
            [x, result] if x.count() == 0 => graph.fill(0.0, &result),
            [x, result] => graph.sum_into(&graph.unary(graph.api.abs, &x)?, &result),
        },
        Routine::Dot(own)
        | Routine::MatrixVector(own)
        | Routine::Update(own)
        | Routine::MatrixMatrix(own) => product(graph, own),
        Routine::TriangleVector(own) | Routine::TriangleMatrix(own) => solve(graph, own),
        Routine::Rotg(_) | Routine::Rotmg(_) => Err(step.unsupported()),
    }
}

fn vectors(graph: &Graph, change: Change, [x, y]: [Strided; 2]) -> Result<()> {
    match change {
        Change::Copy => graph.copy(&x, &y),
        Change::Swap => {
            let old = graph.packed(&x, x.dtype)?;
            graph.copy(&y, &x)?;
            graph.copy(&old, &y)
        }
        Change::Scale(alpha) => graph.store(&graph.affine(&x, alpha.re, 0.0)?, &x),
        Change::Add(alpha) => {
            graph.store(&graph.binary(graph.api.add, &y, &graph.scaled(&x, alpha.re)?)?, &y)
        }
        Change::Rotate(_) => Err(Error::unsupported("ggml has no rotation")),
    }
}

fn product(graph: &Graph, product: Product) -> Result<()> {
    // ggml's result is row-major, and a matrix beside a vector is best taken as the weights.
    let is_by_columns = product.c.columns == 1 || product.c.rows > 1 && product.c.across != 1;
    let Product { terms, beta, c } = if is_by_columns { product.transposed() } else { product };
    let c = Strided::from(c);
    let old = (beta.re != 0.0).then(|| graph.scaled(&c, beta.re)).transpose()?;
    let new = terms.first().map(|term| {
        graph.scaled(
            &graph.product(&Strided::from(term.a), &transposed(&Strided::from(term.b)))?,
            term.alpha.re,
        )
    });
    match (new.transpose()?, old) {
        (Some(new), Some(old)) => graph.store(&graph.binary(graph.api.add, &new, &old)?, &c),
        (Some(only), None) | (None, Some(only)) => graph.store(&only, &c),
        (None, None) => graph.fill(0.0, &c),
    }
}

fn solve(graph: &Graph, problem: Triangular) -> Result<()> {
    let Triangular { alpha, a, b, .. } = problem.on_the_left();
    if a.structure != Structure::General || a.diagonals[1] > 0 {
        return Err(Error::unsupported(
            "ggml_solve_tri takes only a lower triangle on the left, with its diagonal stored",
        ));
    }
    let (a, b) = (graph.contiguous(&Strided::from(a), Dtype::F32)?, Strided::from(b));
    // A copy in any case, since the solution is written over b.
    let sides = graph.packed(&graph.scaled(&b, alpha.re)?, Dtype::F32)?;
    let node = op!(graph, solve_tri(graph.tensor(&a)?, graph.tensor(&sides)?, true, true, false));
    graph.store(&graph.node(node, Dtype::F32, &b.shape)?, &b)
}
