// The product for GPUs. A group of 16 by 16 threads makes a square block of C, and each thread keeps
// a square of it in registers: HELD by HELD squares of WIDTH, a half of the block apart.
//
// Slabs of A and B, DEPTH terms deep, pass through shared memory. There are two of each, so that the
// next is fetched while this one is multiplied, with one barrier between them.
//
// A_ALONG_K and B_ALONG_K say whether an operand is read along k or across it. If ALL_WHOLE, every
// vector that is fetched is aligned, and lies all inside its operand or all outside.

#define EACH (HELD * WIDTH)
#define SIDE (16 * EACH)
// So that each thread fetches exactly one vector of each slab.
#define DEPTH (16 / HELD)
// The padding spreads the parts of a vector that was read along k over the banks.
#define PITCH (SIDE + WIDTH)
#define SLAB (DEPTH * PITCH)

// A thread's vector of each slab of one operand.
typedef struct {
    GLOBAL const Real *from;
    // Between the vector's parts, and between slabs.
    Index step, advance;
    // Its first term within the slab, its place there, and how many rows are left from its first.
    int term, place, rows;
} Feed;

HELPER Feed feed(GLOBAL const Real *origin, bool along_k, Index row_step, Index k_step, Index rows) {
    int row = along_k ? THREAD / (DEPTH / WIDTH) : THREAD % (SIDE / WIDTH) * WIDTH;
    Feed own;
    own.term = along_k ? THREAD % (DEPTH / WIDTH) * WIDTH : THREAD / (SIDE / WIDTH);
    own.from = origin + row * row_step + own.term * k_step;
    own.step = along_k ? k_step : row_step;
    own.advance = DEPTH * k_step;
    own.place = own.term * PITCH + row;
    own.rows = (int)rows - row;
    return own;
}

// The next vector, with zeros beyond the operand's edges. `terms` are left from the slab's first.
HELPER Vector fetch(Feed *own, bool along_k, int terms) {
    GLOBAL const Real *from = own->from;
    own->from += own->advance;
    if (own->rows <= 0 || own->term >= terms) return splat(0);
    return ALL_WHOLE ? load(from) : gather(from, own->step, along_k ? terms - own->term : own->rows);
}

HELPER void stash(IN_SHARED Real *to, bool along_k, Vector value) {
    if (along_k) {
        Real parts[WIDTH];
        unpack(value, parts);
        UNROLL for (int i = 0; i < WIDTH; i++) to[i * PITCH] = parts[i];
    } else {
        store_shared(to, value);
    }
}

KERNEL gemm_shared(GLOBAL const Real *a, GLOBAL const Real *b, GLOBAL Real *c, Product p,
                   Index c_is_aligned, Real alpha, Real beta) {
    SHARED Real a_slabs[2 * SLAB];
    SHARED Real b_slabs[2 * SLAB];
    Block block = block_of(&p, GROUP);
    bool a_along_k = A_ALONG_K, b_along_k = B_ALONG_K;
    Feed a_feed = feed(a + block.at.x, a_along_k, p.m.step.x, p.k.step.x, block.rows);
    Feed b_feed = feed(b + block.at.y, b_along_k, p.n.step.y, p.k.step.y, block.columns);
    // A warp covers 4 by 8 threads in Z order, so that neighbours read the same vectors.
    int warp = THREAD / 32, lane = THREAD % 32;
    int row = (warp / 2 * 4 + lane / 16 * 2 + lane % 2) * WIDTH;
    int column = (warp % 2 * 8 + lane / 2 % 8) * WIDTH;

    Real sums[EACH][EACH];
    UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int j = 0; j < EACH; j++) sums[i][j] = 0;
    }
    Vector a_next = fetch(&a_feed, a_along_k, (int)block.terms);
    Vector b_next = fetch(&b_feed, b_along_k, (int)block.terms);
    int slab = 0;
    for (int terms = (int)block.terms; terms > 0; terms -= DEPTH) {
        // Slower threads may still be reading the other slab, but not this one.
        stash(a_slabs + slab + a_feed.place, a_along_k, a_next);
        stash(b_slabs + slab + b_feed.place, b_along_k, b_next);
        // Ahead of the barrier, or a compiler would put them off to save registers.
        a_next = fetch(&a_feed, a_along_k, terms - DEPTH);
        b_next = fetch(&b_feed, b_along_k, terms - DEPTH);
        BARRIER();
        UNROLL for (int term = 0; term < DEPTH; term++) {
            Real as[EACH], bs[EACH];
            UNROLL for (int v = 0; v < HELD; v++) {
                int at = slab + term * PITCH + v * 16 * WIDTH;
                unpack(load_shared(a_slabs + at + row), as + v * WIDTH);
                unpack(load_shared(b_slabs + at + column), bs + v * WIDTH);
            }
            UNROLL for (int i = 0; i < EACH; i++) {
                UNROLL for (int j = 0; j < EACH; j++) sums[i][j] += as[i] * bs[j];
            }
        }
        slab = SLAB - slab;
    }

    UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int v = 0; v < HELD; v++) {
            int down = row + i / WIDTH * 16 * WIDTH + i % WIDTH, across = column + v * 16 * WIDTH;
            Index count = down < block.rows ? block.columns - across : 0;
            update(c + block.at.z + down * p.m.step.z + across * p.n.step.z, p.n.step.z, count,
                   c_is_aligned && count >= WIDTH, splat(alpha) * pack(sums[i] + v * WIDTH), beta);
        }
    }
}
