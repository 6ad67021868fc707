//! (x - mean) / sqrt(variance + epsilon) * w + b, as exporters spell it before opset 17.

use etalon_ops::recipe::Strided;

use super::{Fuser, Merger, Other, is_same};
use crate::program::epsilon_text;
use crate::view;

pub(super) fn find(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    let x = fuser.get(at, &["mean"])?.view("x")?.clone();
    let columns = *x.shape.last()?;
    let (rows, dtype) = (x.count() / columns, x.dtype);
    let is_mean_of_rows = |at| {
        let z: &Strided = fuser.z(at);
        let reduced = fuser.get(at, &["mean"]).and_then(|mean| mean.view("x"));
        z.count() == rows
            && z.shape.last() == Some(&1)
            && reduced.is_some_and(|x| x.shape.last() == Some(&columns))
    };
    // Whether an instruction combines `own` with the result of another, which has a value for each row.
    let is_by_rows = |at, own: &Strided, source| match fuser.other(at, own) {
        Some(Other::Array(y)) => {
            y.shape.last() == Some(&columns)
                && y.strides.last() == Some(&0)
                && is_same(&y.part(y.shape.len() - 1, 0, 1, 1), fuser.z(source))
        }
        _ => false,
    };

    let centred = fuser
        .next(at, &["subtract"])
        .filter(|&next| is_mean_of_rows(at) && is_by_rows(next, &x, at))?;
    let &[squares, again, divided] = fuser.readers(centred) else { return None };
    fuser.get(squares, &["multiply"]).filter(|one| {
        again == squares && one.views[..2].iter().all(|own| is_same(own, fuser.z(centred)))
    })?;
    let variance = fuser.next_on_x(squares, &["mean"]).filter(|&next| is_mean_of_rows(next))?;
    let (raised, epsilon) = fuser.next_with_number(variance, "add").filter(|next| next.1 >= 0.0)?;
    let root = fuser.next_on_x(raised, &["sqrt"])?;
    fuser
        .next(root, &["divide"])
        .filter(|&next| next == divided && is_by_rows(next, fuser.z(centred), root))?;

    let mut parts = vec![at, centred, squares, variance, raised, root, divided];
    let mut views = Vec::new();
    for (name, op, usual) in [("w", "multiply", 1.0), ("b", "add", 0.0)] {
        let last = parts[parts.len() - 1];
        let given = fuser.next(last, &[op]).and_then(|next| {
            Some((next, fuser.per_place(&fuser.other(next, fuser.z(last))?, columns, 1)?))
        });
        parts.extend(given.as_ref().map(|given| given.0));
        let value = |column: usize| given.as_ref().map_or(usual, |given| given.1[column]);
        views.push((name, fuser.program.add_constant(dtype, &[columns], value)));
    }
    let matrix = |of: &Strided, columns| Strided {
        place: of.place,
        offset: of.offset,
        ..view::dense(0, dtype, &[rows, columns])
    };
    views.extend([
        ("x", matrix(&x, columns)),
        ("z", matrix(fuser.z(parts[parts.len() - 1]), columns)),
        ("mean", matrix(fuser.z(at), 1)),
        ("variance", matrix(fuser.z(variance), 1)),
    ]);
    let id = format!(
        "layer_norm/dtype={dtype}/shape={rows}x{columns}/epsilon={}",
        epsilon_text(dtype, epsilon)
    );
    Some(Merger {
        parts,
        case: id.parse().ok().filter(|_| view::is_row_major(&x))?,
        views,
        kind: Some("LayerNormalization"),
    })
}
