// target = alpha * source + beta * target, in the stored elements of a target that lies in rows.
//
// The source is the sum of `parts` matrices, `part_step` apart, with all that each implies. If
// `turned_step` is not zero, each result times i is also written that much further on.

KERNEL assign(GLOBAL const Real *from, GLOBAL Real *to, Matrix source, Matrix target, Tiling tiling,
              Index parts, Index part_step, Index turned_step, Real alpha_re, Real alpha_im,
              Real beta_re, Real beta_im) {
    Number alpha = number(alpha_re, alpha_im), beta = number(beta_re, beta_im);
    FOR_LANES(lane) {
        Spot spot = spot_of(tiling, lane);
        Number values[BATCH];
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index row = spot.row + v * spot.apart;
            values[v] = number(0, 0);
            if (!is_stored(&target, row, spot.column)) continue;
            if (parts > 0) values[v] = element(from, &source, row, spot.column);
            for (Index part = 1; part < parts; part++) {
                values[v] = plus(values[v], get(from, position(&source, row, spot.column) + part * part_step));
            }
            values[v] = times(values[v], alpha);
            // Beta = 0 must not read the target, which may hold NaN.
            if (!is_zero(beta)) values[v] = plus(values[v], times(stored_element(to, &target, row, spot.column), beta));
        }
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index row = spot.row + v * spot.apart, at = position(&target, row, spot.column);
            if (!is_stored(&target, row, spot.column)) continue;
            put(to, at, number(values[v].re, target.structure == HERMITIAN && row == spot.column ? 0 : values[v].im));
            if (COMPLEX && turned_step != 0) put(to, at + turned_step, number(-values[v].im, values[v].re));
        }
    }
}
