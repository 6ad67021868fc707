// The words for low precision, in CUDA C++. opencl_low_precision.h defines the same ones.
//
// NVRTC has no headers, so conversions are PTX. Each has a form in plain C++, for a compiler that is
// not CUDA's or a device that lacks the instruction. All round to nearest, with ties to even.

// The bits of an f16 or a bf16.
typedef unsigned short Half;
struct alignas(16) Words {
    unsigned s0, s1, s2, s3;
};

#ifdef __CUDACC__
HELPER float as_float(unsigned bits) { return __uint_as_float(bits); }
HELPER unsigned as_uint(float value) { return __float_as_uint(value); }

HELPER float from_f16(Half bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

HELPER Half to_f16(float value) {
    Half bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
HELPER float as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
HELPER unsigned as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

HELPER float from_f16(Half bits) {
    unsigned sign = (bits & 0x8000u) << 16, size = (bits & 0x7FFFu) << 13;
    return as_float(sign | (size >= 0x7C00u << 13 ? size | 0x7F800000u : as_uint(as_float(size) * 0x1p112f)));
}

HELPER Half to_f16(float value) {
    unsigned sign = as_uint(value) >> 16 & 0x8000u, size = as_uint(value) & 0x7FFFFFFFu;
    if (size >= as_uint(0x1p16f)) return sign | (size > 0x7F800000u ? 0x7E00u : 0x7C00u);
    // The last place of 0.5 in f32 is that of f16's subnormal numbers, so the addition rounds.
    if (size < as_uint(0x1p-14f)) return sign | (as_uint(as_float(size) + 0.5f) - as_uint(0.5f));
    return sign | (size - (112u << 23) + 0xFFFu + (size >> 13 & 1)) >> 13;
}
#endif

HELPER float from_bf16(Half bits) { return as_float((unsigned)bits << 16); }
HELPER Half to_bf16(float value) {
    unsigned bits = as_uint(value);
    return value != value ? 0x7FFFu : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16;
}

#if __CUDA_ARCH__ >= 800
#define TO_PAIR(type)                                                                              \
    unsigned bits;                                                                                 \
    asm("cvt.rn." #type "x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));                  \
    return bits
#else
#define TO_PAIR(type) return to_##type(low) | (unsigned)to_##type(high) << 16
#endif
HELPER unsigned to_pair_f16(float low, float high) { TO_PAIR(f16); }
HELPER unsigned to_pair_bf16(float low, float high) { TO_PAIR(bf16); }

// WIDTH halves, two to a register.
#define PAIRS ((WIDTH + 1) / 2)
struct alignas(2 * WIDTH) Halves {
#if WIDTH == 1
    Half pair[1];
#else
    unsigned pair[PAIRS];
#endif
};

// The body of a function that returns this expression of the indices `low` and `high` in each pair.
#define EACH_PAIR(expression)                                                                      \
    Halves result;                                                                                 \
    UNROLL for (int low = 0, high = WIDTH > 1; low < WIDTH; low += 2, high += 2) {                 \
        result.pair[low / 2] = (expression);                                                       \
    }                                                                                              \
    return result

HELPER Half half_at(Halves all, int i) { return all.pair[i / 2] >> i % 2 * 16; }
HELPER Halves pack_halves(const Half *parts) { EACH_PAIR(parts[low] | (unsigned)parts[high] << 16); }
HELPER void unpack_halves(Halves all, Half *parts) {
    UNROLL for (int i = 0; i < WIDTH; i++) parts[i] = half_at(all, i);
}

HELPER Vector from_raw_f16(Halves all) { EACH_PART(from_f16(half_at(all, i))); }
HELPER Vector from_raw_bf16(Halves all) {
    EACH_PART(as_float(i % 2 ? all.pair[i / 2] & 0xFFFF0000u : (unsigned)all.pair[i / 2] << 16));
}
HELPER Halves to_raw_f16(Vector value) { EACH_PAIR(to_pair_f16(value.part[low], value.part[high])); }
HELPER Halves to_raw_bf16(Vector value) { EACH_PAIR(to_pair_bf16(value.part[low], value.part[high])); }

HELPER Halves load_halves(const Half *from) { return *(const Halves *)from; }
HELPER void store_halves(Half *to, Halves all) {
#ifdef __CUDACC__
    // As in `store`.
    asm("" : "+l"(to));
    __builtin_assume(__isGlobal(to));
#endif
    *(Halves *)to = all;
}

// One byte of a word, less `zero`. As the low bits of 2^23, it needs no conversion, which is slower.
HELPER float byte_less(unsigned word, unsigned byte, float zero) {
#ifdef __CUDACC__
    return as_float(__byte_perm(word, as_uint(0x1p23f), 0x7650u | byte)) - (0x1p23f + zero);
#else
    return as_float((word >> 8 * byte & 0xFFu) | as_uint(0x1p23f)) - (0x1p23f + zero);
#endif
}

// sum + the products of the four pairs of signed bytes.
HELPER unsigned dot_bytes(unsigned a, unsigned b, unsigned sum) {
#if __CUDA_ARCH__ >= 610
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
    UNROLL for (int i = 0; i < 32; i += 8) sum += (signed char)(a >> i) * (signed char)(b >> i);
#endif
    return sum;
}
