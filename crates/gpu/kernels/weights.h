// Decodes a row of weights in a block format, or in the half precision Y_AS, a chunk at a time.
//
// A chunk is two vectors of four consecutive weights. In a 4-bit format they are the low and the high
// nibbles of one word, so a warp reads consecutive words.
//
// A plan sets the macros of a block's layout from its row in the table of number formats: see
// `BlockLayout` in etalon-core. Each that ends in _AT is the byte at which a field starts.

typedef struct {
    Vector part[2];
} Chunk;

#ifndef BLOCK_BYTES

HELPER Index place_of(Index chunk, int part) { return chunk * 8 + part * 4; }

HELPER Chunk load_weights(GLOBAL const uchar *row, Index chunk) {
    Words words = ((GLOBAL const Words *)row)[chunk];
    unsigned pairs[4] = {words.s0, words.s1, words.s2, words.s3};
    Real weights[8];
    UNROLL for (int i = 0; i < 8; i++) weights[i] = FROM_ELEMENT(Y_AS)((Half)(pairs[i / 2] >> i % 2 * 16));
    Chunk both = {{pack(weights), pack(weights + 4)}};
    return both;
}

#else

#define CHUNKS (BLOCK_WEIGHTS / 8)
// The weights from a chunk's first vector to its second.
#define APART (LOW_BITS == 4 ? LOW_RUN : 16)

// The index in the row of a vector's first weight.
HELPER Index place_of(Index chunk, int part) {
    return (chunk * 4 & -APART) * 2 | part * APART | (chunk * 4 & (APART - 1));
}

HELPER Half pair_at(GLOBAL const uchar *field) {
    return BLOCK_BYTES % 2 == 0 ? *(GLOBAL const Half *)field : field[0] | field[1] << 8;
}

// By the widest loads that the size of a block keeps aligned.
HELPER unsigned word_at(GLOBAL const uchar *field) {
    return BLOCK_BYTES % 4 == 0 ? *(GLOBAL const unsigned *)field : pair_at(field) | (unsigned)pair_at(field + 2) << 16;
}

// A plane's bits of four codes, one in each byte.
HELPER unsigned plane_bits(GLOBAL const uchar *plane, unsigned bits, unsigned run, unsigned first) {
    unsigned stretch = run * 8 / bits, shift = first % stretch / run * bits, mask = (1u << bits) - 1;
    GLOBAL const uchar *from = plane + (first / stretch * run + first % run);
    // A run of one has one bit a code, and the product spreads four neighbouring bits over the bytes.
    return (run == 1 ? (*from >> shift & 15u) * 0x204081u : word_at(from) >> shift) & mask * 0x01010101u;
}

// The level of the code in one byte of a word, less that of a weight of zero.
HELPER Real level_of(unsigned codes, int byte) {
#ifdef ZERO_CODE
    return byte_less(codes, byte, ZERO_CODE);
#else
    // E2M1 is f16 with fewer bits of exponent and mantissa, and a bias that is 14 less.
    unsigned high_bytes = (codes & 0x07070707u) << 1 | (codes & 0x08080808u) << 4;
    unsigned pair = (byte % 2 ? high_bytes : high_bytes << 8) & 0xFF00FF00u;
    return from_f16((Half)(pair >> byte / 2 * 16)) * 0x1p14f;
#endif
}

HELPER Real scale_of(GLOBAL const uchar *block) {
#ifdef E8M0_SCALE_AT
    // 2^-127 is subnormal, and the largest exponent is NaN.
    unsigned exponent = block[E8M0_SCALE_AT];
    return as_float(exponent << 23 | (exponent == 0 || exponent == 255 ? 1u << 22 : 0));
#else
    return from_f16(pair_at(block + SCALE_AT));
#endif
}

// One vector of the chunk that starts at this weight of a block.
HELPER Vector decode_four(GLOBAL const uchar *block, unsigned start, int part) {
    unsigned first = start | part * APART;
    unsigned codes = plane_bits(block + LOW_AT, LOW_BITS, LOW_RUN, first);
#ifdef HIGH_AT
    codes |= plane_bits(block + HIGH_AT, HIGH_BITS, HIGH_RUN, first) << LOW_BITS;
#endif
#ifdef SIGNED_CODES
    codes ^= 0x80808080u;
#endif
    Real scale = scale_of(block), offset = 0, weights[4];
#ifdef SIGNED_SCALES_AT
    scale *= (signed char)block[SIGNED_SCALES_AT + first / 16];
#endif
#ifdef SCALES_WITH_MINIMA_AT
    GLOBAL const uchar *packed = block + SCALES_WITH_MINIMA_AT;
    unsigned scales = word_at(packed), minima = word_at(packed + 4), nibbles = word_at(packed + 8);
    // Both vectors of a chunk are in the same half of the block, and share these four groups' bytes.
    unsigned is_late = start / 128, low = is_late * 0x0F0F0F0Fu, high = low ^ 0x3F3F3F3Fu;
    scales = (scales >> 2 * is_late & high) | (nibbles & low);
    minima = (minima >> 2 * is_late & high) | (nibbles >> 4 & low);
    scale *= byte_less(scales, first / 32 % 4, 0);
    offset = from_f16(pair_at(block + MIN_SCALE_AT)) * byte_less(minima, first / 32 % 4, 0);
#endif
    UNROLL for (int i = 0; i < 4; i++) weights[i] = level_of(codes, i) * scale - offset;
    return pack(weights);
}

HELPER Chunk load_weights(GLOBAL const uchar *row, Index chunk) {
    GLOBAL const uchar *block = row + (unsigned long)chunk / CHUNKS * BLOCK_BYTES;
    unsigned start = (unsigned)place_of(chunk & (CHUNKS - 1), 0);
    Chunk both = {{decode_four(block, start, 0), decode_four(block, start, 1)}};
    return both;
}

#endif

// The terms of dots.c, with activations in f32.
typedef Real Sum;

HELPER Chunk load_activations(GLOBAL const uchar *row, Index chunk) {
    GLOBAL const Real *from = (GLOBAL const Real *)row + place_of(chunk, 0);
    Chunk both = {{load(from), load(from + place_of(0, 1))}};
    return both;
}

HELPER Sum add_dot(Sum sum, const Chunk *x, const Chunk *w) {
    UNROLL for (int part = 0; part < 2; part++) {
        Real xs[4], ws[4];
        unpack(x->part[part], xs);
        unpack(w->part[part], ws);
        UNROLL for (int i = 0; i < 4; i++) sum += xs[i] * ws[i];
    }
    return sum;
}
