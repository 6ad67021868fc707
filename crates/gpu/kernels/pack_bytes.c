// z = the rows of a matrix of bytes, one after another, each filled up with zeros to whole chunks of 16.

KERNEL pack_bytes(GLOBAL const uchar *x, GLOBAL Words *z, Index start, Index rows, Index row_step,
                  Index terms, Index term_step) {
    Index chunks = (terms + 15) / 16;
    FOR_EACH(item, rows * chunks) {
        // Neighbouring threads take whichever lie nearer in x: chunks, or rows.
        Index row = term_step == 1 ? item / chunks : item % rows;
        Index chunk = term_step == 1 ? item % chunks : item / rows;
        GLOBAL const uchar *from = x + start + row * row_step + chunk * 16 * term_step;
        unsigned words[4] = {0, 0, 0, 0};
        MAY_UNROLL for (int i = 0; i < 16; i++) {
            if (chunk * 16 + i < terms) words[i / 4] |= (unsigned)from[i * term_step] << i % 4 * 8;
        }
        Words packed = {words[0], words[1], words[2], words[3]};
        z[row * chunks + chunk] = packed;
    }
}
