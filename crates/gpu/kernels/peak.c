// For a roofline. With no steps, it copies `count` vectors. Otherwise each vector goes through so
// many multiply-adds in each of CHAINS sums that do not wait for each other.
KERNEL peak(GLOBAL const Real *x, GLOBAL Real *z, Index count, Index steps) {
    FOR_EACH(item, count) {
        Vector value = load(x + item * WIDTH);
        if (steps > 0) {
            Vector sums[CHAINS];
            UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = value + splat(i);
            NO_UNROLL for (int step = 0; step < (int)steps; step++) {
                UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * value + value;
            }
            UNROLL for (int i = 0; i < CHAINS; i++) value = value + sums[i];
        }
        store(z + item * WIDTH, value);
    }
}
