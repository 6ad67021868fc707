// The terms of dots.c in i8. A chunk is 16 of them.

typedef Words Chunk;
// Unsigned, so that a partial sum may wrap.
typedef unsigned Sum;

HELPER Chunk load_weights(GLOBAL const uchar *row, Index chunk) { return ((GLOBAL const Chunk *)row)[chunk]; }
#define load_activations load_weights

HELPER Sum add_dot(Sum sum, const Chunk *x, const Chunk *w) {
    sum = dot_bytes((*x).s1, (*w).s1, dot_bytes((*x).s0, (*w).s0, sum));
    return dot_bytes((*x).s3, (*w).s3, dot_bytes((*x).s2, (*w).s2, sum));
}
