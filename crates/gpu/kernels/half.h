// Loads and stores of f16 and bf16, under the names that storage.h gives them. Real is float.

typedef Half Element_f16, Element_bf16;
typedef Halves Raw_f16, Raw_bf16;

// As `load_some`.
HELPER Halves load_some_halves(GLOBAL const Half *from, Index step, Index count) {
    if (count >= WIDTH && step == 1) return load_halves(from);
    Half parts[WIDTH];
    if (count >= WIDTH && step == 0) {
        for (int i = 0; i < WIDTH; i++) parts[i] = *from;
    } else {
        for (int i = 0; i < WIDTH; i++) parts[i] = i < count ? from[i * step] : 0;
    }
    return pack_halves(parts);
}

HELPER void store_some_halves(GLOBAL Half *to, Index step, Index count, Halves value) {
    if (count >= WIDTH && step == 1) {
        store_halves(to, value);
        return;
    }
    Half parts[WIDTH];
    unpack_halves(value, parts);
    for (int i = 0; i < WIDTH; i++) {
        if (i < count) to[i * step] = parts[i];
    }
}

#define load_f16 load_some_halves
#define load_bf16 load_some_halves
#define store_f16(to, step, count, value) store_some_halves(to, step, count, to_raw_f16(value))
#define store_bf16(to, step, count, value) store_some_halves(to, step, count, to_raw_bf16(value))
