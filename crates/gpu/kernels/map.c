// z = a function of a from x, b from y and c from w. Past so many `inputs`, p stands in for each.
//
// z may be an input. Each thread loads BATCH vectors before it stores one, so that the loads overlap.

HELPER Vector load_third(GLOBAL const THIRD *from, Index step, Index count) {
    // Only a type that holds a half is a Real. Clang warns of && between constants.
    if ((sizeof(THIRD) == sizeof(Real)) & ((THIRD)1 / 2 > 0)) return load_some((GLOBAL const Real *)from, step, count);
    Real parts[WIDTH];
    for (int i = 0; i < WIDTH; i++) parts[i] = i < count ? from[i * step] : 0;
    return pack(parts);
}

KERNEL map(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Out *z, GLOBAL const THIRD *w,
           Places start, Axes rows, Axis line, Split split, Index which, Index inputs, Real p, Real q,
           Real r) {
    Places step = LINE_STEP;
    Index item = GROUP * THREADS + THREAD, team = item >> split.team_bits;
    Index member = item - (team << split.team_bits), apart = (Index)WIDTH << split.team_bits;
    Index block = team / split.spans, first = (team - block * split.spans) * split.span;
    Index count = least(split.span, line.size - first) - member * WIDTH;
    Index last_row = least((block + 1) * split.rows, rows.count);

    NO_UNROLL for (Index row = block * split.rows; row < last_row; row++) {
        Places at = moved(locate(start, &rows, row), step, first + member * WIDTH);
        Index left = count;
#if BATCH > 1
        NO_UNROLL for (; left >= (BATCH - 1) * apart + WIDTH; left -= BATCH * apart) {
            Vector a[BATCH], b[BATCH], c[BATCH];
            UNROLL for (int v = 0; v < BATCH; v++) {
                Places from = moved(at, step, v * apart);
                a[v] = inputs > 0 ? load_some(x + from.x, step.x, WIDTH) : splat(p);
                b[v] = inputs > 1 ? load_some(y + from.y, step.y, WIDTH) : splat(p);
                c[v] = inputs > 2 ? load_third(w + from.w, step.w, WIDTH) : splat(p);
            }
            UNROLL for (int v = 0; v < BATCH; v++) {
                Vector result = function(which, a[v], b[v], c[v], splat(p), splat(q), splat(r));
                store_some(z + at.z + v * apart * step.z, step.z, WIDTH, result);
            }
            at = moved(at, step, BATCH * apart);
        }
#endif
        NO_UNROLL for (; left > 0; left -= apart, at = moved(at, step, apart)) {
            Vector a = inputs > 0 ? load_some(x + at.x, step.x, left) : splat(p);
            Vector b = inputs > 1 ? load_some(y + at.y, step.y, left) : splat(p);
            Vector c = inputs > 2 ? load_third(w + at.w, step.w, left) : splat(p);
            store_some(z + at.z, step.z, left, function(which, a, b, c, splat(p), splat(q), splat(r)));
        }
    }
}
