// swap, scal, copy, axpy, rot and rotm: x and y each become a sum of multiples of both.
//
// The bits of `uses` say which of xx, xy, yx and yy count. A vector that takes nothing is not written.

HELPER Vector combined(int uses, Vector x, Real re, Real im, Vector y, Real of_y) {
    if (!(uses & 1)) return splat(of_y) * y;
    Vector sum = uses & 2 ? splat(re) * x + splat(of_y) * y : splat(re) * x;
    return COMPLEX && im != 0 ? splat(im) * turned(x) + sum : sum;
}

KERNEL vectors(GLOBAL Real *x, GLOBAL Real *y, Strided xs, Strided ys, Index count, Index span,
               Index uses, Real xx_re, Real xx_im, Real xy, Real yx_re, Real yx_im, Real yy) {
    Index end = least(count, (GROUP + 1) * span);
    NO_UNROLL for (Index first = GROUP * span + THREAD * EACH; first < end; first += BATCH * THREADS * EACH) {
        Vector a[BATCH], b[BATCH];
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index index = first + v * THREADS * EACH;
            a[v] = take(x, xs, index, end - index);
            b[v] = uses & 10 ? take(y, ys, index, end - index) : splat(0);
        }
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index index = first + v * THREADS * EACH;
            if (uses & 3) give(x, xs, index, end - index, combined(uses, a[v], xx_re, xx_im, b[v], xy));
            if (uses & 12) give(y, ys, index, end - index, combined(uses >> 2, a[v], yx_re, yx_im, b[v], yy));
        }
    }
}
