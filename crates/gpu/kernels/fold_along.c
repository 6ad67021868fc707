// The fold for terms that follow one another in memory: `line` is an axis of the sum, and `rows`
// are its other axes. Each team makes one part of one output.

KERNEL fold_along(GLOBAL const X *x, GLOBAL const Y *y, GLOBAL Z *z, Places start,
                  Axes outputs, Axes rows, Axis line, Split split, Index part_step, How given,
                  Real identity, Real alpha, Real beta) {
    How how = HOW;
    Places step = LINE_STEP;
    SHARED Real tree[THREADS];
    Index item = GROUP * THREADS + THREAD, team = item >> split.team_bits;
    Index member = item - (team << split.team_bits), apart = (Index)WIDTH << split.team_bits;
    Index parts = split.blocks * split.spans, output = team / parts, part = team - output * parts;
    Index block = part / split.spans, first = (part - block * split.spans) * split.span;
    Index count = least(split.span, line.size - first) - member * WIDTH;
    // The last group may have teams to spare, which must still reach the barriers.
    bool is_needed = output < outputs.count;
    Index last_row = is_needed ? least((block + 1) * split.rows, rows.count) : 0;
    Places origin = locate(start, &outputs, output);

    Vector sums[BATCH];
    UNROLL for (int v = 0; v < BATCH; v++) sums[v] = splat(identity);
    NO_UNROLL for (Index row = block * split.rows; row < last_row; row++) {
        Places at = moved(locate(origin, &rows, row), step, first + member * WIDTH);
        Index left = count;
        NO_UNROLL for (; left >= (BATCH - 1) * apart + WIDTH; left -= BATCH * apart) {
            Terms terms[BATCH];
            MAY_UNROLL for (int v = 0; v < BATCH; v++) {
                load_terms(&terms[v], x, y, moved(at, step, v * apart), step, WIDTH, how.has_y);
            }
            MAY_UNROLL for (int v = 0; v < BATCH; v++) sums[v] = add_terms(&how, sums[v], &terms[v]);
            at = moved(at, step, BATCH * apart);
        }
        NO_UNROLL for (; left > 0; left -= apart, at = moved(at, step, apart)) {
            Terms terms;
            load_terms(&terms, x, y, at, step, left, how.has_y);
            Real parts[WIDTH];
            unpack(term_of(how.term, &terms), parts);
            MAY_UNROLL for (int i = 0; i < WIDTH; i++) parts[i] = i < left ? parts[i] : identity;
            sums[0] = combined(how.combine, sums[0], pack(parts));
        }
    }

    Real own[WIDTH];
    MAY_UNROLL for (int v = 1; v < BATCH; v++) sums[0] = combined(how.combine, sums[0], sums[v]);
    unpack(sums[0], own);
    MAY_UNROLL for (int i = WIDTH - 1; i > 0; i--) {
        own[(i - 1) / 2] = combined_reals(how.combine, own[(i - 1) / 2], own[i]);
    }
    tree[THREAD] = own[0];
#if THREADS > 1
    for (int reach = (1 << split.team_bits) / 2; reach > 0; reach /= 2) {
        BARRIER();
        if (member < reach) tree[THREAD] = combined_reals(how.combine, tree[THREAD], tree[THREAD + reach]);
    }
#endif
    if (is_needed && member == 0) {
        GLOBAL Z *to = z + origin.z + part * part_step;
        // Beta = 0 must not read z, which may hold NaN.
        *to = TO_ELEMENT(Z_AS)(beta == 0 ? alpha * tree[THREAD] : alpha * tree[THREAD] + beta * FROM_ELEMENT(Z_AS)(*to));
    }
}
