//! Chooses a product's orientation and its method, by a model of their cycles.

use num_traits::Zero;

use super::sums::tile_shape;
use super::{Choose, Method, Product, blocked, buffered, dots, few_rows, few_terms, unpacked};
use crate::fast::real::Real;
use crate::fast::simd::{F32x8, Vector, square};

/// Up to so many columns, a packed copy of A is not used often enough to pay.
const FEW_COLUMNS: usize = 128;
/// With no more terms, most of the time goes to C.
const FEW_TERMS: usize = 32;

/// Whether to transpose the product, and the method for it after that.
pub fn choose<V: Vector>(product: &Product<V::Real>) -> (bool, Choose<V::Real>) {
    let mut best: (f64, bool, Choose<V::Real>) = (f64::INFINITY, false, tiles::<V>);
    for (transposes, own) in [(false, *product), (true, product.transposed())] {
        let mut offer = |cycles: f64, choose| {
            best = if cycles < best.0 { (cycles, transposes, choose) } else { best }
        };
        if own.c.across == 1 {
            offer(tiles_cycles::<V>(&own), tiles::<V>);
        } else if own.m <= buffered::MOST_ROWS || product.c.across != 1 && product.c.down != 1 {
            let copies = if own.beta.is_zero() { 1.0 } else { 2.0 };
            let cycles =
                tiles_cycles::<V>(&own) + copies * transposing_cycles::<V::Real>(own.m, own.n);
            offer(cycles, |own, l2_bytes| buffered::method::<V>(own, l2_bytes, skinny::<V>));
        }
        if dots::suits(&own) {
            offer(dots_cycles::<V>(&own), dots::method::<V>);
        }
    }
    (best.1, best.2)
}

fn tiles<V: Vector>(product: &Product<V::Real>, l2_bytes: usize) -> Method<V::Real> {
    let (&Product { m, n, k, a, .. }, room) = (product, l2_bytes / size_of::<V::Real>());
    // Each tile of a strip would fetch them again.
    let terms_collide = collide::<V::Real>(a.across) && k > 12 && n > 3 * tile_shape::<V>(n)[1];
    let is_skinny = m <= few_rows_for::<V>(product, room)
        || !terms_collide && (n <= FEW_COLUMNS && a.across != 1 || k <= FEW_TERMS);
    match is_skinny || m * (k + n) + k * n <= room / 2 {
        true => skinny::<V>(product, l2_bytes),
        false => blocked::method::<V>(product, l2_bytes),
    }
}

/// Whether elements this far apart fall into a few sets of the first-level cache.
fn collide<T>(stride: isize) -> bool {
    (stride.unsigned_abs() * size_of::<T>()).is_multiple_of(1024)
}

/// Up to so many rows, a packed copy of B is not used often enough to pay. `room` is the second-level cache, in elements.
fn few_rows_for<V: Vector>(&Product { n, k, b, .. }: &Product<V::Real>, room: usize) -> usize {
    // Narrow tiles use one cache line of each row, and those lines would evict each other.
    let collides = size_of::<V>() <= size_of::<F32x8>() && collide::<V::Real>(b.down);
    match k * n {
        // Packing reads memory in order.
        all if all > 4 * room => 24,
        _ if collides => 10,
        all if all > room => 48,
        _ => 96,
    }
}

fn skinny<V: Vector>(product: &Product<V::Real>, l2_bytes: usize) -> Method<V::Real> {
    let method = match () {
        _ if few_rows::suits::<V>(product, l2_bytes) => few_rows::method::<V>,
        _ if product.k <= few_terms::MOST_TERMS => few_terms::method::<V>,
        // The idle half of a wider vector would only straddle cache lines.
        _ if product.n * size_of::<V::Real>() <= size_of::<F32x8>() => {
            unpacked::method::<<V::Real as Real>::Bits256>
        }
        _ => unpacked::method::<V>,
    };
    method(product, l2_bytes)
}

fn transposing_cycles<T>(rows: usize, columns: usize) -> f64 {
    let each = if rows.min(columns) < square::<T>() { 0.6 } else { 0.125 * size_of::<T>() as f64 };
    30.0 + each * rows as f64 * columns as f64
}

fn tiles_cycles<V: Vector>(&Product { m, n, k, a, b, .. }: &Product<V::Real>) -> f64 {
    let [rows, columns] = tile_shape::<V>(n);
    let [vectors, strips, panels] =
        [n.div_ceil(V::LANES), m.div_ceil(rows), n.div_ceil(columns)].map(|own| own as f64);
    // A cycle has two multiply-adds and not quite two loads, and each of two sets of sums waits four for its last addition.
    let (products, loads) = (m as f64 * vectors, m as f64 * panels + strips * vectors);
    let term = (0.5 * products).max(0.7 * loads).max(2.0 * strips * panels);
    let packing = if b.across == 1 { 0.0 } else { transposing_cycles::<V::Real>(k, n) };
    let strided = match a.across != 1 && m * k * size_of::<V::Real>() > 256 << 10 {
        true if n > FEW_COLUMNS => transposing_cycles::<V::Real>(m, k),
        // Each term of a strip is another cache line, from beyond the first level.
        true => 1.5 * strips * k as f64,
        false => 0.0,
    };
    k as f64 * term + strided + 1.7 * products + 10.0 * strips * panels + packing
}

fn dots_cycles<V: Vector>(&Product { m, n, k, b, .. }: &Product<V::Real>) -> f64 {
    let tiles = (m / dots::ROWS + m % dots::ROWS) * n.div_ceil(dots::columns::<V>());
    let packing = if b.down == 1 { 0.0 } else { transposing_cycles::<V::Real>(k, n) };
    m as f64 * n as f64 * (0.5 * k.div_ceil(V::LANES) as f64 + 2.5) + 10.0 * tiles as f64 + packing
}
