// z = alpha * (each row of x times each row of w) + beta * z, with no operand in shared memory.
//
// A team of 2^team_bits threads makes ROWS by OUTPUTS elements of z, and its members take the chunks
// of those rows in turn. So each weight is decoded once for ROWS sums, each activation is loaded once
// for OUTPUTS, and the loads of all those rows are in flight together. Places in x and w are in bytes.

#define SUMS (ROWS * OUTPUTS)
// The padding puts the partial sums that a warp reads at once in different banks.
#define PITCH (THREADS + 1)

HELPER void finish(GLOBAL Sum *z, Axis rows, Axis outputs, Index row, Index output, Sum sum, Sum beta) {
    if (row >= rows.size || output >= outputs.size) return;
    GLOBAL Sum *to = z + row * rows.step.z + output * outputs.step.z;
    // Beta = 0 must not read z, which may hold NaN.
    *to = beta == 0 ? sum : sum + beta * *to;
}

KERNEL dots(GLOBAL const uchar *x, GLOBAL const uchar *w, GLOBAL Sum *z, Places start, Axis rows,
            Axis outputs, Index chunks, Index team_bits, Real alpha, Real beta) {
    int members = 1 << team_bits, member = THREAD & (members - 1);
    Index team = (GROUP * THREADS + THREAD) >> team_bits, across = (outputs.size + OUTPUTS - 1) / OUTPUTS;
    Index down = team / across, row = down * ROWS, output = (team - down * across) * OUTPUTS;

    // Beyond an edge the last row is taken again, so that no load is behind a branch.
    GLOBAL const uchar *xs[ROWS], *ws[OUTPUTS];
    UNROLL for (int r = 0; r < ROWS; r++) xs[r] = x + start.x + least(row + r, rows.size - 1) * rows.step.x;
    UNROLL for (int o = 0; o < OUTPUTS; o++) {
        ws[o] = w + start.y + least(output + o, outputs.size - 1) * outputs.step.y;
    }
    Sum sums[SUMS];
    UNROLL for (int s = 0; s < SUMS; s++) sums[s] = 0;
    NO_UNROLL for (Index chunk = member; chunk < chunks; chunk += members) {
        Chunk activations[ROWS], weights[OUTPUTS];
        UNROLL for (int r = 0; r < ROWS; r++) activations[r] = load_activations(xs[r], chunk);
        UNROLL for (int o = 0; o < OUTPUTS; o++) weights[o] = load_weights(ws[o], chunk);
        UNROLL for (int s = 0; s < SUMS; s++) {
            sums[s] = add_dot(sums[s], &activations[s / OUTPUTS], &weights[s % OUTPUTS]);
        }
    }

#if THREADS == 1
    UNROLL for (int s = 0; s < SUMS; s++) {
        finish(z + start.z, rows, outputs, row + s / OUTPUTS, output + s % OUTPUTS, (Sum)alpha * sums[s], (Sum)beta);
    }
#else
    // A team has at least SUMS members. Each adds up SUMS parts of one sum, and then the first add up those.
    SHARED Sum parts[SUMS * PITCH];
    SHARED Sum subtotals[THREADS];
    int own = THREAD % SUMS;
    UNROLL for (int s = 0; s < SUMS; s++) parts[s * PITCH + THREAD] = sums[s];
    BARRIER();
    Sum total = 0;
    UNROLL for (int s = 0; s < SUMS; s++) total += parts[own * PITCH + THREAD - own + s];
    subtotals[THREAD] = total;
    BARRIER();
    if (member < SUMS) {
        for (int other = SUMS; other < members; other += SUMS) total += subtotals[THREAD + other];
        finish(z + start.z, rows, outputs, row + own / OUTPUTS, output + own % OUTPUTS, (Sum)alpha * total, (Sum)beta);
    }
#endif
}
