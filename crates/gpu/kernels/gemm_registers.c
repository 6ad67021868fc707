// The product for CPU devices, where a group is one thread and shared memory is only more cache.
//
// Each group copies DEPTH rows of B at a time into its own share of `packed`, as panels that are
// HELD vectors wide. A tile of ROWS rows of C then stays in registers while a panel goes by.

#define PANEL (HELD * WIDTH)

HELPER void pack_panels(GLOBAL Real *panels, GLOBAL const Real *b, const Product *p, int terms,
                        Index columns) {
    Index vectors = (columns + PANEL - 1) / PANEL * HELD;
    for (int term = 0; term < terms; term++) {
        GLOBAL const Real *from = b + term * p->k.step.y;
        for (Index v = 0; v < vectors; v++) {
            Vector part = load_some(from + v * WIDTH * p->n.step.y, p->n.step.y, columns - v * WIDTH);
            store(panels + (v / HELD * terms + term) * PANEL + v % HELD * WIDTH, part);
        }
    }
}

HELPER void tile(GLOBAL const Real *a, GLOBAL const Real *panel, GLOBAL Real *c, const Product *p,
                 int terms, Index rows, Index columns, Real alpha, Real beta) {
    Vector sums[ROWS * HELD];
    GLOBAL const Real *from[ROWS];
    UNROLL for (int i = 0; i < ROWS * HELD; i++) sums[i] = splat(0);
    // Rows beyond the edge repeat the last one, and are not stored.
    UNROLL for (int i = 0; i < ROWS; i++) from[i] = a + least(i, rows - 1) * p->m.step.x;
    for (Index term = 0, at = 0; term < terms; term++, at += p->k.step.x) {
        Vector bs[HELD];
        UNROLL for (int v = 0; v < HELD; v++) bs[v] = load(panel + term * PANEL + v * WIDTH);
        UNROLL for (int i = 0; i < ROWS; i++) {
            Vector factor = splat(from[i][at]);
            UNROLL for (int v = 0; v < HELD; v++) sums[i * HELD + v] += factor * bs[v];
        }
    }

    // A copy, since indexing the sums by a variable would take them out of their registers.
    Vector products[ROWS * HELD];
    UNROLL for (int i = 0; i < ROWS * HELD; i++) products[i] = splat(alpha) * sums[i];
    for (Index i = 0; i < least(rows, ROWS); i++) {
        for (Index j = 0; j < least(columns, PANEL); j += WIDTH) {
            update(c + i * p->m.step.z + j * p->n.step.z, p->n.step.z, columns - j,
                   p->n.step.z == 1 && columns - j >= WIDTH, products[i * HELD + j / WIDTH], beta);
        }
    }
}

KERNEL gemm_registers(GLOBAL const Real *a, GLOBAL const Real *b, GLOBAL Real *c, Product p,
                      GLOBAL Real *packed, Real alpha, Real beta) {
    GLOBAL Real *panels = packed + GROUP * DEPTH * p.columns;
    for (Index index = GROUP; index < p.down * p.across * p.parts; index += GROUPS) {
        Block block = block_of(&p, index);
        for (Index term = 0; term < block.terms; term += DEPTH) {
            int terms = (int)least(DEPTH, block.terms - term);
            Places slab = moved(block.at, p.k.step, term);
            pack_panels(panels, b + slab.y, &p, terms, block.columns);
            for (Index row = 0; row < block.rows; row += ROWS) {
                for (Index column = 0; column < block.columns; column += PANEL) {
                    Places at = moved(moved(slab, p.m.step, row), p.n.step, column);
                    tile(a + at.x, panels + column * terms, c + at.z, &p, terms, block.rows - row,
                         block.columns - column, alpha, term == 0 ? beta : 1);
                }
            }
        }
    }
}
