// Solves a * x = b in place, for any triangular a. A group takes 2^side_bits columns of b, from its
// first row to its last, SIDE rows at a time: it takes off what the solved rows contribute, and then
// substitutes in shared memory. A row's lanes each take a column, or else share the terms of one.

#define SIDE 32
#define ABREAST (LANES / SIDE)

// Rows are counted in the order in which they are solved.
HELPER Index nth(const Matrix *a, Index index) { return a->lowest >= 0 ? a->rows - 1 - index : index; }

KERNEL substitute(GLOBAL const Real *from, GLOBAL Real *to, Matrix a, Matrix b, Index lies_in_rows,
                  Index side_bits) {
    // Each row is divided by its diagonal element. The padding spreads a column over the banks.
    SHARED Stored triangle[SIDE][SIDE + 1];
    SHARED Stored own[ABREAST][SIDE];
    SHARED Stored inverses[SIDE];
    int sides = 1 << side_bits, team = ABREAST >> side_bits;
    Index width = most(a.highest, -a.lowest);
    NO_UNROLL for (Index top = 0; top < a.rows; top += SIDE) {
        int rows = (int)least(SIDE, a.rows - top);
        FOR_LANES(lane) {
            int row = lies_in_rows ? lane / ABREAST : lane % SIDE, slot = lies_in_rows ? lane % ABREAST : lane / SIDE;
            Index i = nth(&a, top + row), column = GROUP * sides + (slot & (sides - 1));
            UNROLL for (int pass = 0; pass < SIDE / ABREAST; pass++) {
                int other = slot + pass * ABREAST;
                bool is_in = row < rows && other < row && row - other <= width;
                triangle[row][other] = closed(is_in ? stored_element(from, &a, i, nth(&a, top + other)) : number(0, 0));
            }
            if (slot == 0 && row < rows) inverses[row] = closed(reciprocal(element(from, &a, i, i)));
            Number sum = number(0, 0);
            if (row < rows && column < b.columns) {
                if (slot < sides) sum = scaled(get(to, position(&b, i, column)), -1);
                NO_UNROLL for (Index term = most(top + row - width, 0) + (slot >> side_bits); term < top; term += BATCH * team) {
                    Number as[BATCH], xs[BATCH];
                    UNROLL for (int v = 0; v < BATCH; v++) {
                        Index j = nth(&a, term + v * team);
                        as[v] = term + v * team < top ? stored_element(from, &a, i, j) : number(0, 0);
                        xs[v] = term + v * team < top ? get(to, b.origin + j * b.down + column * b.across) : number(0, 0);
                    }
                    UNROLL for (int v = 0; v < BATCH; v++) sum = add_product(sum, as[v], xs[v]);
                }
            }
            own[slot][row] = closed(scaled(sum, -1));
        }
        // Other lanes will write the rows of b that these have read.
        GLOBAL_BARRIER();
        FOR_LANES(lane) {
            int row = lane % SIDE, slot = lane / SIDE;
            if (row >= rows) continue;
            Number inverse = opened(inverses[row]);
            UNROLL for (int pass = 0; pass < SIDE / ABREAST; pass++) {
                int other = slot + pass * ABREAST;
                triangle[row][other] = closed(times(scaled(opened(triangle[row][other]), -1), inverse));
            }
            if (slot >= sides) continue;
            Number sum = opened(own[slot][row]);
            for (int member = 1; member < team; member++) sum = plus(sum, opened(own[slot + member * sides][row]));
            own[slot][row] = closed(times(sum, inverse));
        }
        NO_UNROLL for (int solved = 0; solved < rows - 1; solved++) {
            BARRIER();
            FOR_LANES(lane) {
                int row = lane % SIDE, slot = lane / SIDE;
                if (slot < sides && row > solved && row < rows) {
                    own[slot][row] = closed(add_product(opened(own[slot][row]), opened(triangle[row][solved]), opened(own[slot][solved])));
                }
            }
        }
        FOR_LANES(lane) {
            int row = lane % SIDE, slot = lane / SIDE;
            if (slot < sides && row < rows && GROUP * sides + slot < b.columns) {
                put(to, position(&b, nth(&a, top + row), GROUP * sides + slot), opened(own[slot][row]));
            }
        }
        GLOBAL_BARRIER();
    }
}
