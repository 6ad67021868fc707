// The words for low precision, in OpenCL C 1.2. cuda_low_precision.h defines the same ones.
//
// `vload_half` and `vstore_half_rte` need no extension. All round to nearest, with ties to even.

// The bits of an f16 or a bf16, and of WIDTH of them.
typedef ushort Half;
typedef WIDE(ushort) Halves;
typedef uint4 Words;

HELPER Halves pack_halves(const Half *parts) { return VLOAD(parts); }
HELPER void unpack_halves(Halves all, Half *parts) { VSTORE(all, parts); }

// The four conversions, for scalars if `n` is empty, and else for vectors of that width.
#define CONVERSIONS(from, to, n)                                                                   \
    HELPER float##n from##f16(ushort##n bits) { return vload_half##n(0, (const half *)&bits); }    \
    HELPER ushort##n to##f16(float##n value) {                                                     \
        ushort##n bits;                                                                            \
        vstore_half##n##_rte(value, 0, (half *)&bits);                                             \
        return bits;                                                                               \
    }                                                                                              \
    HELPER float##n from##bf16(ushort##n bits) { return as_float##n(convert_uint##n(bits) << 16); } \
    HELPER ushort##n to##bf16(float##n value) {                                                    \
        uint##n bits = as_uint##n(value), rounded = (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16;    \
        return convert_ushort##n(value != value ? (uint##n)(0x7FFFu) : rounded);                   \
    }
#define CONVERSIONS_OF(n) CONVERSIONS(from_raw_, to_raw_, n)
CONVERSIONS(from_, to_, )
#if WIDTH == 1
CONVERSIONS_OF()
#else
CONVERSIONS_OF(WIDTH)
#endif

#if ALIGNED
HELPER Halves load_halves(GLOBAL const Half *from) { return *(GLOBAL const Halves *)from; }
HELPER void store_halves(GLOBAL Half *to, Halves all) { *(GLOBAL Halves *)to = all; }
#else
HELPER Halves load_halves(GLOBAL const Half *from) { return VLOAD(from); }
HELPER void store_halves(GLOBAL Half *to, Halves all) { VSTORE(all, to); }
#endif

// One byte of a word, less `zero`.
HELPER float byte_less(uint word, uint byte, float zero) { return (float)(word >> 8 * byte & 0xFFu) - zero; }

// sum + the products of the four pairs of signed bytes.
HELPER uint dot_bytes(uint a, uint b, uint sum) {
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + as_uint(products.s0 + products.s1 + products.s2 + products.s3);
}
