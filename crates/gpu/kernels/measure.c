// dot, asum, nrm2 and iamax. With several groups, each leaves a finding in `findings`, and a second
// launch of one group, whose `count` is 0, joins the `earlier` ones.

enum { DOT, DOTC, ASUM, NRM2, IAMAX };

// For a dot product, its two parts. For nrm2, the sum of squares as it is, scaled down and scaled
// up. For iamax, the largest size and its place.
typedef struct {
    // Oclgrind takes a copy of padding for an index past the array.
    Real value[3], padding;
    Index place;
} Finding;

HELPER Finding joined(Index kind, Finding a, Finding b) {
    if (kind == IAMAX) return b.value[0] > a.value[0] || (b.value[0] == a.value[0] && b.place < a.place) ? b : a;
    UNROLL for (int i = 0; i < 3; i++) a.value[i] += b.value[i];
    return a;
}

KERNEL measure(GLOBAL const Real *x, GLOBAL const Real *y, GLOBAL Real *result, GLOBAL Finding *findings,
               Strided xs, Strided ys, Index count, Index span, Index earlier, Index kind, Index at,
               Real least_squares) {
    SHARED Finding tree[THREADS];
    Finding own = {{0, 0, 0}, 0, 0};
    Vector sums[3] = {splat(0), splat(0), splat(0)};
    Index end = least(count, (GROUP + 1) * span);
    NO_UNROLL for (Index first = GROUP * span + THREAD * EACH; first < end; first += BATCH * THREADS * EACH) {
        Vector a[BATCH], b[BATCH];
        UNROLL for (int v = 0; v < BATCH; v++) {
            Index index = first + v * THREADS * EACH;
            a[v] = take(x, xs, index, end - index);
            b[v] = kind <= DOTC ? take(y, ys, index, end - index) : splat(0);
        }
        UNROLL for (int v = 0; v < BATCH; v++) {
            if (kind <= DOTC) {
                sums[0] = a[v] * b[v] + sums[0];
                if (COMPLEX) sums[1] = turned(a[v]) * b[v] + sums[1];
            } else if (kind == ASUM) {
                sums[0] = fabs(a[v]) + sums[0];
            } else if (kind == NRM2) {
                // Scaling down what is already small would make subnormals, on which processors are slow.
                Vector down = a[v] * less(splat(1), fabs(a[v])) * splat(1 / FAR), up = a[v] * splat(FAR);
                sums[0] = a[v] * a[v] + sums[0];
                sums[1] = down * down + sums[1];
                sums[2] = up * up + sums[2];
            } else {
                Real parts[WIDTH];
                unpack(a[v], parts);
                UNROLL for (int i = 0; i < EACH; i++) {
                    Real size = size_of(number(parts[i * PARTS], parts[i * PARTS + PARTS - 1]));
                    if (size > own.value[0]) own.value[0] = size, own.place = first + v * THREADS * EACH + i;
                }
            }
        }
    }
    UNROLL for (int which = 0; which < 3; which++) {
        Real parts[WIDTH];
        unpack(sums[which], parts);
        // The sums are those of conj(x) * y. For x * y, the products of one part change sign.
        UNROLL for (int i = 0; i < WIDTH; i++) {
            own.value[which] += COMPLEX && kind == DOT && i % 2 != which ? -parts[i] : parts[i];
        }
    }
    for (Index index = THREAD; index < earlier; index += THREADS) own = joined(kind, own, findings[index]);
#if THREADS > 1
    tree[THREAD] = own;
    for (int reach = THREADS / 2; reach > 0; reach /= 2) {
        BARRIER();
        if (THREAD < reach) tree[THREAD] = own = joined(kind, own, tree[THREAD + reach]);
    }
#endif
    if (THREAD != 0) return;
    if (GROUPS > 1) {
        findings[GROUP] = own;
    } else if (kind <= DOTC) {
        put(result, at, number(own.value[0], own.value[1]));
    } else if (kind == IAMAX) {
        ((GLOBAL Index *)result)[at] = count + earlier > 0 ? own.place + 1 : 0;
    } else if (kind == ASUM) {
        result[at] = own.value[0];
    } else if (own.value[0] > LARGEST) {
        result[at] = sqrt(own.value[1]) * FAR;
    } else {
        result[at] = own.value[0] < least_squares ? sqrt(own.value[2]) * (1 / FAR) : sqrt(own.value[0]);
    }
}
