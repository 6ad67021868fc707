// Vectors of BLAS, taken EACH numbers at a time. A group takes `span` numbers.

#define EACH (WIDTH / PARTS)

// If `is_whole`, it has no gaps, and one load can take any EACH numbers that a thread asks for.
typedef struct {
    Index origin, step, is_whole;
} Strided;

// Up to `count` numbers from `index` on, and then zeros.
HELPER Vector take(GLOBAL const Real *from, Strided s, Index index, Index count) {
    from += (s.origin + index * s.step) * PARTS;
    if (s.is_whole && count >= EACH) return load(from);
    Real parts[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) {
        parts[i] = i / PARTS < count ? from[i / PARTS * PARTS * s.step + i % PARTS] : 0;
    }
    return pack(parts);
}

HELPER void give(GLOBAL Real *to, Strided s, Index index, Index count, Vector value) {
    to += (s.origin + index * s.step) * PARTS;
    if (s.is_whole && count >= EACH) {
        store(to, value);
        return;
    }
    Real parts[WIDTH];
    unpack(value, parts);
    UNROLL for (int i = 0; i < WIDTH; i++) {
        if (i / PARTS < count) to[i / PARTS * PARTS * s.step + i % PARTS] = parts[i];
    }
}

// Each complex number times i.
HELPER Vector turned(Vector value) {
    Real parts[WIDTH], others[WIDTH];
    unpack(value, parts);
    UNROLL for (int i = 0; i < WIDTH; i++) others[i] = i % 2 ? parts[i ^ 1] : -parts[i ^ 1];
    return pack(others);
}
