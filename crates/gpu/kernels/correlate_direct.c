// The correlation for groups with too few filters or pixels to fill a tile: a thread makes one part
// of one output. A part is of whole lines along the innermost axis of the terms.

KERNEL correlate_direct(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Real *z, Correlation c) {
    Index lines = c.terms[1].size * c.terms[2].size;
    FOR_EACH(item, c.parts * c.part_step) {
        Index part = item / c.part_step, first = part * c.each;
        Spot origin = c.start, step = c.terms[0].step, next = c.terms[1].step, at;
        advance(&origin, c.outputs, 5, item);
        Real sum = 0;
        NO_UNROLL for (Index line = first, left = 0; line < least(first + c.each, lines); line++, left--) {
            if (left == 0) {
                at = origin, left = c.terms[1].size - line % c.terms[1].size;
                advance(&at, c.terms + 1, 2, line);
            }
            NO_UNROLL for (Index t = 0; t < c.terms[0].size; t++) {
                if (is_inside(&c, at.down + t * step.down, at.across + t * step.across)) {
                    sum += x[at.x + t * step.x] * y[at.y + t * step.y];
                }
            }
            at.x += next.x, at.y += next.y, at.down += next.down, at.across += next.across;
        }
        z[origin.z + part * c.part_step] = sum;
    }
}
