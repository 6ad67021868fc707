// z = the weights of consecutive blocks, from the byte `start` of w on.

KERNEL dequantise(GLOBAL const uchar *w, GLOBAL Real *z, Index start, Index chunks) {
    FOR_EACH(chunk, chunks) {
        Chunk weights = load_weights(w + start, chunk);
        UNROLL for (int part = 0; part < 2; part++) store(z + place_of(chunk, part), weights.part[part]);
    }
}
