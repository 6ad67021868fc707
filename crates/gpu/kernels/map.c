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

// As storage.h has it for the others.
#ifndef W_AS
#define W_AS third
#endif
typedef THIRD Element_third;
typedef Vector Raw_third;
#define from_raw_third from_raw_real
#define to_raw_third to_raw_real

// The raw elements of the input with this index, and their values. Half precision may not hold p.
#define FETCH(as, index, from, step, count) (inputs > index ? LOAD(as)(from, step, count) : TO_RAW(as)(splat(p)))
#define VALUE(as, index, raw) (((sizeof(RAW(as)) < sizeof(Vector)) & (inputs <= index)) ? splat(p) : FROM_RAW(as)(raw))
#define RESULT(a, b, c)                                                                            \
    function(which, VALUE(X_AS, 0, a), VALUE(Y_AS, 1, b), VALUE(W_AS, 2, c), splat(p), splat(q), splat(r))

KERNEL map(GLOBAL const ELEMENT(X_AS) *x, GLOBAL const ELEMENT(Y_AS) *y, GLOBAL ELEMENT(Z_AS) *z,
           GLOBAL const ELEMENT(W_AS) *w, Places start, Axes rows, Axis line, Split split, Index which,
           Index inputs, Real p, Real q, Real r) {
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
            RAW(X_AS) a[BATCH];
            RAW(Y_AS) b[BATCH];
            RAW(W_AS) c[BATCH];
            UNROLL for (int v = 0; v < BATCH; v++) {
                Places from = moved(at, step, v * apart);
                a[v] = FETCH(X_AS, 0, x + from.x, step.x, WIDTH);
                b[v] = FETCH(Y_AS, 1, y + from.y, step.y, WIDTH);
                c[v] = FETCH(W_AS, 2, w + from.w, step.w, WIDTH);
            }
            UNROLL for (int v = 0; v < BATCH; v++) {
                STORE(Z_AS)(z + at.z + v * apart * step.z, step.z, WIDTH, RESULT(a[v], b[v], c[v]));
            }
            at = moved(at, step, BATCH * apart);
        }
#endif
        NO_UNROLL for (; left > 0; left -= apart, at = moved(at, step, apart)) {
            RAW(X_AS) a = FETCH(X_AS, 0, x + at.x, step.x, left);
            RAW(Y_AS) b = FETCH(Y_AS, 1, y + at.y, step.y, left);
            RAW(W_AS) c = FETCH(W_AS, 2, w + at.w, step.w, left);
            STORE(Z_AS)(z + at.z, step.z, left, RESULT(a, b, c));
        }
    }
}
