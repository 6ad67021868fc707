// z = FUNCTION, an expression of a from x and of b from y. With no y, b is `scalar`.
//
// In place, z is x. Each thread loads BATCH vectors before it stores one, so that the loads overlap.

HELPER Vector function(Vector a, Vector b) { return FUNCTION; }

KERNEL map(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Out *z, Places start, Axes rows,
           Axis line, Split split, Index has_y, Real scalar) {
    Places step = LINE_STEP;
    Index item = GROUP * THREADS + THREAD, team = item >> split.team_bits;
    Index member = item - (team << split.team_bits), apart = (Index)WIDTH << split.team_bits;
    Index block = team / split.spans, first = (team - block * split.spans) * split.span;
    Index count = least(split.span, line.size - first) - member * WIDTH;
    Index last_row = least((block + 1) * split.rows, rows.count);

    NO_UNROLL for (Index row = block * split.rows; row < last_row; row++) {
        Places at = moved(locate(start, &rows, row), step, first + member * WIDTH);
        Index left = count;
        NO_UNROLL for (; left >= (BATCH - 1) * apart + WIDTH; left -= BATCH * apart) {
            Vector a[BATCH], b[BATCH];
            UNROLL for (int v = 0; v < BATCH; v++) {
                Places from = moved(at, step, v * apart);
                a[v] = load_some(x + from.x, step.x, WIDTH);
                b[v] = has_y ? load_some(y + from.y, step.y, WIDTH) : splat(scalar);
            }
            UNROLL for (int v = 0; v < BATCH; v++) {
                store_some(z + at.z + v * apart * step.z, step.z, WIDTH, function(a[v], b[v]));
            }
            at = moved(at, step, BATCH * apart);
        }
        NO_UNROLL for (; left > 0; left -= apart, at = moved(at, step, apart)) {
            Vector b = has_y ? load_some(y + at.y, step.y, left) : splat(scalar);
            store_some(z + at.z, step.z, left, function(load_some(x + at.x, step.x, left), b));
        }
    }
}
