// z = FUNCTION, an expression of a from x and of b from y. With no y, b is `scalar`.
//
// In place, z is x. Each thread loads BATCH vectors before it stores one, so that the loads overlap.

KERNEL map(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Out *z, Places start, Axes rows,
           Axis line, Split split, Index has_y, Real scalar) {
    Places step = LINE_STEP;
    Index item = GROUP * THREADS + THREAD, team = item >> split.team_bits;
    Index member = item - (team << split.team_bits), apart = (Index)WIDTH << split.team_bits;
    Index block = team / split.spans, first = (team - block * split.spans) * split.span;
    Index end = least(first + split.span, line.size);
    Index last_row = least((block + 1) * split.rows, rows.count);

    for (Index row = block * split.rows; row < last_row; row++) {
        Places origin = locate(start, &rows, row);
        for (Index i = first + member * WIDTH; i < end; i += BATCH * apart) {
            Vector xs[BATCH], ys[BATCH];
            UNROLL for (int v = 0; v < BATCH; v++) {
                Index at = i + v * apart;
                Places from = moved(origin, step, at);
                xs[v] = load_some(x + from.x, step.x, end - at);
                ys[v] = has_y ? load_some(y + from.y, step.y, end - at) : splat(scalar);
            }
            UNROLL for (int v = 0; v < BATCH; v++) {
                Index at = i + v * apart;
                Vector a = xs[v], b = ys[v];
                store_some(z + origin.z + at * step.z, step.z, end - at, FUNCTION);
            }
        }
    }
}
