// The fold for outputs that follow one another in memory: `line` is an axis of the output, `outputs`
// are its other axes, and `rows` are those of the sum. A group takes one span of one block, whose
// rows its teams take in turn. A thread keeps up to HELD vectors of sums.

KERNEL fold_across(GLOBAL const X *x, GLOBAL const Y *y, GLOBAL Z *z, Places start,
                   Axes outputs, Axes rows, Axis line, Split split, Index part_step, How given,
                   Real identity, Real alpha, Real beta) {
    How how = HOW;
    Places step = LINE_STEP;
    int teams = THREADS >> split.team_bits, team = THREAD >> split.team_bits;
    Index member = THREAD - (team << split.team_bits), apart = (Index)WIDTH << split.team_bits;
    Index stripe = GROUP / split.spans, output = stripe / split.blocks;
    Index block = stripe - output * split.blocks;
    Index first = (GROUP - stripe * split.spans) * split.span;
    Index count = least(split.span, line.size - first) - member * WIDTH;
    Index last_row = least((block + 1) * split.rows, rows.count);
    Places origin = moved(locate(start, &outputs, output), step, first + member * WIDTH);

    Vector sums[HELD];
    for (int v = 0; v < HELD; v++) sums[v] = splat(identity);
    // Whole vectors go in batches of rows, if those are evenly spaced.
    Index first_row = block * split.rows + team, row = first_row;
    int whole = count < WIDTH || rows.others > 0 ? 0 : (int)least((count - WIDTH) / apart + 1, HELD);
    NO_UNROLL for (; whole > 0 && row + (BATCH - 1) * teams < last_row; row += BATCH * teams) {
        for (int v = 0; v < HELD && v < whole; v++) {
            Places at = moved(moved(origin, rows.step, row), step, v * apart);
            Terms terms[BATCH];
            MAY_UNROLL for (int r = 0; r < BATCH; r++) {
                load_terms(&terms[r], x, y, moved(at, rows.step, r * teams), step, WIDTH, how.has_y);
            }
            MAY_UNROLL for (int r = 0; r < BATCH; r++) sums[v] = add_terms(&how, sums[v], &terms[r]);
        }
    }
    for (int v = 0; v < HELD && v * apart < count; v++) {
        NO_UNROLL for (Index r = v < whole ? row : first_row; r < last_row; r += teams) {
            Places at = moved(locate(origin, &rows, r), step, v * apart);
            Terms terms;
            load_terms(&terms, x, y, at, step, count - v * apart, how.has_y);
            sums[v] = add_terms(&how, sums[v], &terms);
        }
    }

#if THREADS > 1
    // Groups of several threads have HELD = 1.
    SHARED Real tree[THREADS * WIDTH];
    store_shared(tree + THREAD * WIDTH, sums[0]);
    for (int reach = THREADS / 2; reach >= 1 << split.team_bits; reach /= 2) {
        BARRIER();
        if (THREAD < reach) {
            sums[0] = combined(how.combine, sums[0], load_shared(tree + (THREAD + reach) * WIDTH));
            store_shared(tree + THREAD * WIDTH, sums[0]);
        }
    }
#endif
    for (int v = 0; team == 0 && v < HELD && v * apart < count; v++) {
        GLOBAL Z *to = z + origin.z + block * part_step + v * apart * step.z;
        Vector result = splat(alpha) * sums[v];
        // Beta = 0 must not read z, which may hold NaN.
        if (beta != 0) result = splat(beta) * FROM_RAW(Z_AS)(LOAD(Z_AS)(to, step.z, count - v * apart)) + result;
        STORE(Z_AS)(to, step.z, count - v * apart, result);
    }
}
