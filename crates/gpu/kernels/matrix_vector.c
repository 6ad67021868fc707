// The stored elements of any matrix, and a unit diagonal, times a vector.
//
// A group takes LANES >> team_bits rows, and one of `parts` spans of the columns that those reach.
// A team shares a row. Neighbouring lanes are in one team if the matrix lies in rows, and else on
// neighbouring rows, so that either way they read neighbouring elements. Each part leaves its own
// sums, one after another from `first_sum` on.

KERNEL matrix_vector(GLOBAL const Real *from, GLOBAL const Real *vector, GLOBAL Real *sums, Matrix a,
                     Index x_origin, Index x_step, Index lies_in_rows, Index team_bits, Index parts,
                     Index span, Index first_sum) {
    SHARED Stored tree[LANES];
    int team = 1 << team_bits, rows = LANES >> team_bits;
    int row_bits = 8 - (int)team_bits, apart = lies_in_rows ? 1 : rows;
    Index block = GROUP / parts, part = GROUP - block * parts, top = block * rows;
    Index first = most(top + a.lowest, 0) + part * span;
    int count = (int)most(least(least(top + rows + a.highest, a.columns) - first, span), 0);
    FOR_LANES(lane) {
        int member = lies_in_rows ? lane & (team - 1) : lane >> row_bits;
        Index row = top + (lies_in_rows ? lane >> team_bits : lane & (rows - 1));
        // Columns are counted from the span's first.
        int start = (int)least(most(row + a.lowest - first, 0), count);
        int end = row < a.rows ? (int)most(least(row + a.highest + 1 - first, count), 0) : 0;
        int diagonal = COMPLEX && a.structure == HERMITIAN ? (int)most(least(row - first, count), -1) : -1;
        Index at = position(&a, row, first + member), x_at = x_origin + (first + member) * x_step;
        Index step = position(&a, row, first + member + team) - at, bend = a.bend_across * team * team;
        Number sum = number(0, 0);
        NO_UNROLL for (int column = member; column < end; column += BATCH * team) {
            Number as[BATCH], xs[BATCH];
            UNROLL for (int v = 0; v < BATCH; v++) {
                bool is_in = column + v * team >= start && column + v * team < end;
                as[v] = is_in ? get(from, at) : number(0, 0);
                xs[v] = is_in ? get(vector, x_at) : number(0, 0);
                at += step, step += bend, x_at += team * x_step;
            }
            UNROLL for (int v = 0; v < BATCH; v++) {
                Real im = column + v * team == diagonal ? 0 : a.sign < 0 ? -as[v].im : as[v].im;
                sum = add_product(sum, number(as[v].re, im), xs[v]);
            }
        }
        if (a.structure == UNIT && part == 0 && member == 0 && row < a.rows) {
            sum = plus(sum, get(vector, x_origin + row * x_step));
        }
        tree[lane] = closed(sum);
    }
    for (int reach = team / 2; reach > 0; reach /= 2) {
        BARRIER();
        FOR_LANES(lane) {
            if ((lies_in_rows ? lane & (team - 1) : lane >> row_bits) < reach) {
                tree[lane] = closed(plus(opened(tree[lane]), opened(tree[lane + reach * apart])));
            }
        }
    }
    BARRIER();
    FOR_LANES(lane) {
        if (lane < rows && top + lane < a.rows) {
            put(sums, first_sum + part * a.rows + top + lane, opened(tree[lies_in_rows ? lane << team_bits : lane]));
        }
    }
}
