// The correlation as a product of patches and filters, whose matrix of patches is never made whole.
// The axes of the outputs are three of pixels, the filters, and the groups.
//
// A group of SIDE by SIDE threads makes a block of TALL pixels by BROAD filters. Slabs of both, DEPTH
// terms deep, are gathered into shared memory by tables of where pixels and terms are. A thread makes
// STACK tiles of ROWS pixels by HELD vectors of filters, one at a time in registers.

#define TALL (SIDE * STACK * ROWS)
#define BROAD (SIDE * HELD * WIDTH)
// The terms in the table, which serves several slabs since it is slow to make.
#define LISTED 128
// The padding spreads a column over the banks.
#define PATCH_PITCH (TALL + 4)
#define FILTER_PITCH (BROAD + WIDTH)

// The body of a loop over this thread's share of a slab. Neighbouring threads, and turns of one
// thread, take neighbouring terms or else neighbouring elements, whichever lie nearer in memory.
#define IN_SLAB(term, element, elements, along_terms, body)                                        \
    if (along_terms) {                                                                             \
        NO_UNROLL for (int element = THREAD / SIDE; element < elements; element += SIDE) {         \
            for (int term = THREAD % SIDE; term < DEPTH; term += SIDE) body                        \
        }                                                                                          \
    } else {                                                                                       \
        NO_UNROLL for (int term = THREAD / SIDE; term < DEPTH; term += SIDE) {                     \
            for (int element = THREAD % SIDE; element < elements; element += SIDE) body            \
        }                                                                                          \
    }

HELPER Index magnitude(Index step) { return most(step, -step); }

KERNEL correlate_tiled(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Real *z, Correlation c) {
    SHARED Real patches[DEPTH * PATCH_PITCH];
    SHARED Real filters[DEPTH * FILTER_PITCH];
    SHARED Spot pixels[TALL];
    SHARED Spot terms[LISTED];
    Index all_pixels = c.outputs[0].size * c.outputs[1].size * c.outputs[2].size;
    Index all_terms = c.terms[0].size * c.terms[1].size * c.terms[2].size;
    Index down = (all_pixels + TALL - 1) / TALL, across = (c.outputs[3].size + BROAD - 1) / BROAD;
    Index first_filter = GROUP % across * BROAD, first_pixel = GROUP / across % down * TALL;
    Index layer = GROUP / (across * down), part = layer / c.outputs[4].size;
    int pixel_count = (int)least(TALL, all_pixels - first_pixel);
    int filter_count = (int)least(BROAD, c.outputs[3].size - first_filter);
    Spot origin = c.start, filter_step = c.outputs[3].step;
    advance(&origin, c.outputs + 3, 2, layer * c.outputs[3].size + first_filter);
    NO_UNROLL for (int pixel = THREAD; pixel < TALL; pixel += THREADS) {
        Spot at = origin;
        advance(&at, c.outputs, 3, first_pixel + pixel);
        pixels[pixel] = at;
    }
    bool x_along_terms = magnitude(c.terms[0].step.x) <= magnitude(c.outputs[0].step.x);
    bool y_along_terms = magnitude(c.terms[0].step.y) <= magnitude(filter_step.y);
    bool z_along_filters = filter_step.z <= c.outputs[0].step.z;
    int row = (z_along_filters ? THREAD / SIDE : THREAD % SIDE) * STACK * ROWS;
    int column = (z_along_filters ? THREAD % SIDE : THREAD / SIDE) * HELD * WIDTH;

    Vector sums[STACK][ROWS * HELD];
    for (int tile = 0; tile < STACK; tile++) {
        UNROLL for (int i = 0; i < ROWS * HELD; i++) sums[tile][i] = splat(0);
    }
    Index count = least(c.each, all_terms - part * c.each);
    NO_UNROLL for (Index done = 0; done < count; done += DEPTH) {
        int listed = (int)(done % LISTED), term_count = (int)least(DEPTH, count - done);
        NO_UNROLL for (int term = THREAD; listed == 0 && term < LISTED; term += THREADS) {
            Spot at = {0, 0, 0, 0, 0};
            advance(&at, c.terms, 3, part * c.each + done + term);
            terms[term] = at;
        }
        BARRIER();
        IN_SLAB(term, pixel, TALL, x_along_terms, {
            IN_SHARED const Spot *tap = terms + listed + term;
            bool counts = term < term_count && pixel < pixel_count &&
                          is_inside(&c, pixels[pixel].down + tap->down, pixels[pixel].across + tap->across);
            patches[term * PATCH_PITCH + pixel] = counts ? x[pixels[pixel].x + tap->x] : 0;
        })
        IN_SLAB(term, filter, BROAD, y_along_terms, {
            Index at = origin.y + filter * filter_step.y + terms[listed + term].y;
            filters[term * FILTER_PITCH + filter] = term < term_count && filter < filter_count ? y[at] : 0;
        })
        BARRIER();
        for (int tile = 0; tile < STACK; tile++) {
            Vector held[ROWS * HELD];
            UNROLL for (int i = 0; i < ROWS * HELD; i++) held[i] = sums[tile][i];
            for (int term = 0; term < DEPTH; term++) {
                Vector weights[HELD];
                UNROLL for (int v = 0; v < HELD; v++) {
                    weights[v] = load_shared(filters + term * FILTER_PITCH + column + v * WIDTH);
                }
                UNROLL for (int i = 0; i < ROWS; i++) {
                    Vector factor = splat(patches[term * PATCH_PITCH + row + tile * ROWS + i]);
                    UNROLL for (int v = 0; v < HELD; v++) held[i * HELD + v] = factor * weights[v] + held[i * HELD + v];
                }
            }
            UNROLL for (int i = 0; i < ROWS * HELD; i++) sums[tile][i] = held[i];
        }
    }

    for (int tile = 0; tile < STACK; tile++) {
        // One tile stays in registers only if nothing indexes it by a variable.
#if STACK == 1
        UNROLL
#else
        NO_UNROLL
#endif
        for (int i = 0; i < ROWS * HELD; i++) {
            int pixel = row + tile * ROWS + i / HELD, filter = column + i % HELD * WIDTH;
            Index at = pixels[pixel].z + filter * filter_step.z + part * c.part_step;
            scatter(z + at, filter_step.z, pixel < pixel_count ? filter_count - filter : 0, sums[tile][i]);
        }
    }
}
