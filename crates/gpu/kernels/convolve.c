// z[j] = the sum over i of y[i] * x[j - i], where x has m elements and y has n.
//
// Each thread makes HELD vectors of outputs. Nothing is padded, so an infinity reaches only the
// outputs that depend on it.

#define OUTPUTS (HELD * WIDTH)

// Adds the taps from `tap` up to `end`, each to those of the thread's outputs that have it.
HELPER void add_edge(Real *sums, GLOBAL const Real *x, GLOBAL const Real *y, Index m, Index first,
                     Index tap, Index end) {
    for (; tap < end; tap++) {
        Index at = first - tap;
        int low = (int)most(-at, 0), high = (int)least(m - at, OUTPUTS);
        Real factor = y[tap];
        for (int j = 0; j < OUTPUTS; j++) {
            if (j >= low && j < high) sums[j] += factor * x[at + j];
        }
    }
}

KERNEL convolve(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Real *z, Places start, Index m,
                Index n) {
    Index first = (GROUP * THREADS + THREAD) * OUTPUTS, count = m + n - 1 - first;
    if (count <= 0) return;
    x += start.x;
    y += start.y;
    // The taps that any of the outputs has, and within those, the taps that all have.
    Index any = most(first + 1 - m, 0), any_end = least(first + OUTPUTS, n);
    Index all = least(most(first + OUTPUTS - m, any), any_end);
    Index all_end = most(least(first + 1, any_end), all);

    Vector whole[HELD];
    UNROLL for (int v = 0; v < HELD; v++) whole[v] = splat(0);
    for (Index tap = all; tap < all_end; tap++) {
        Vector factor = splat(y[tap]);
        UNROLL for (int v = 0; v < HELD; v++) {
            whole[v] = factor * load(x + first - tap + v * WIDTH) + whole[v];
        }
    }
    Real sums[OUTPUTS];
    UNROLL for (int v = 0; v < HELD; v++) unpack(whole[v], sums + v * WIDTH);
    add_edge(sums, x, y, m, first, any, all);
    add_edge(sums, x, y, m, first, all_end, any_end);
    for (int j = 0; j < OUTPUTS; j++) {
        if (j < count) z[start.z + first + j] = sums[j];
    }
}
