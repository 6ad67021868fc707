// Adds alpha * x * y to the stored elements of a matrix that lies in rows, where x is a column and
// y a row. For a rank of two, also alpha2 * x2 * y2, with x2 in y's memory and y2 in x's.

HELPER Number of_vector(GLOBAL const Real *from, const Matrix *vector, Index index) {
    Number value = get(from, vector->origin + index * vector->down);
    return number(value.re, vector->sign < 0 ? -value.im : value.im);
}

// The vectors are all given as columns.
KERNEL outer(GLOBAL const Real *first, GLOBAL const Real *second, GLOBAL Real *to, Matrix x, Matrix y,
             Matrix x2, Matrix y2, Matrix a, Tiling tiling, Index rank, Real alpha_re, Real alpha_im,
             Real alpha2_re, Real alpha2_im) {
    FOR_LANES(lane) {
        Spot spot = spot_of(tiling, lane);
        Index last = spot.row + (BATCH - 1) * spot.apart;
        if (spot.column >= a.columns || spot.column - spot.row < a.lowest || spot.column - last > a.highest) continue;
        Number values[BATCH], by = times(of_vector(second, &y, spot.column), number(alpha_re, alpha_im));
        Number by2 = rank == 2 ? times(of_vector(first, &y2, spot.column), number(alpha2_re, alpha2_im)) : by;
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index row = spot.row + v * spot.apart;
            values[v] = is_stored(&a, row, spot.column) ? get(to, position(&a, row, spot.column)) : by;
        }
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index row = spot.row + v * spot.apart;
            if (!is_stored(&a, row, spot.column)) continue;
            Number sum = add_product(values[v], of_vector(first, &x, row), by);
            if (rank == 2) sum = add_product(sum, of_vector(second, &x2, row), by2);
            put(to, position(&a, row, spot.column), number(sum.re, a.structure == HERMITIAN && row == spot.column ? 0 : sum.im));
        }
    }
}
