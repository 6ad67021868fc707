// The functions of a map, as `Function` in etalon-ops defines and numbers them.
//
// A kernel has those of one FAMILY and picks one as it runs, since compiling one for each would take
// minutes. The families keep the cheap functions from paying for the registers of the costly ones.

enum {
    COPY, ABS, NEG, EXP, LOG, SQRT, RECIPROCAL, SIN, COS, TANH, ERF, SIGMOID, LEAKY_RELU, GELU, FLOOR,
    CLIP, ADD, SUBTRACT, MULTIPLY, DIVIDE, POW, MINIMUM, MAXIMUM, LESS, GREATER, EQUALS, WHERE, GATE,
    GELU_SLOPE, SIGMOID_SLOPE, TANH_SLOPE, MULTIPLY_ADD, SUBTRACT_PRODUCT, SHIFT_SCALE, EXP_SCALE, DAMP,
    WIDEN, SWI_GLU, ROOT_SCALE, ROUND, ATAN
};

#if FAMILY == 2
// In PoCL 3.1, the vector forms of these can be wrong in one part for what is in another.
HELPER Vector by_parts(Index which, Vector a, Vector b) {
    Real as[WIDTH], bs[WIDTH];
    unpack(a, as);
    unpack(b, bs);
    NO_UNROLL for (int i = 0; i < WIDTH; i++) {
        as[i] = which == SIN ? sin(as[i]) : which == COS ? cos(as[i]) : pow(as[i], bs[i]);
    }
    return pack(as);
}
#endif

HELPER Vector function(Index which, Vector a, Vector b, Vector c, Vector p, Vector q, Vector r) {
    Vector zero = splat(0), one = splat(1);
#if FAMILY == 0
    switch (which) {
    case ABS: return fabs(a);
    case NEG: return -a;
    case FLOOR: return floor(a);
    case ROUND: return rint(a);
    case LEAKY_RELU: return if_less(zero, a, a, a * p);
    case CLIP: return if_less(a, p, p, if_less(q, a, q, a));
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case MINIMUM: return minimum(a, b);
    case MAXIMUM: return maximum(a, b);
    case LESS: return less(a, b);
    case GREATER: return less(b, a);
    case EQUALS: return if_equal(a, b, one, zero);
    case WHERE: return if_equal(c, zero, b, a);
    case GATE: return if_less(p, a, if_less(a, q, b, b * r), b * r);
    case SIGMOID_SLOPE: return b * a * (one - a);
    case TANH_SLOPE: return b * (one - a * a);
    case MULTIPLY_ADD: return a * b + c;
    case SUBTRACT_PRODUCT: return a - p * b * c;
    case SHIFT_SCALE: return (a - b) * c;
    case WIDEN: return c;
#ifdef OUT_LIMIT
    default: return if_equal(a, a, a, zero);
#else
    default: return sizeof(Out) == 1 ? if_equal(a, zero, zero, one) : a;
#endif
    }
#elif FAMILY == 1
    switch (which) {
    case SQRT: return sqrt(a);
    case RECIPROCAL: return one / a;
    case DIVIDE: return a / b;
    case SIGMOID: return one / (one + exp(-a));
    case EXP_SCALE: return exp(a - b) * c;
    case SWI_GLU: return a / (one + exp(-a)) * b;
    case ROOT_SCALE: return a / sqrt(b + p) * c;
    default: return exp(a);
    }
#else
    switch (which) {
    case LOG: return log(a);
    case ATAN: return atan(a);
    case TANH: return tanh(a);
    case SIN: case COS: case POW: return by_parts(which, a, b);
    case DAMP: return a * exp(r * log(p + q * b));
    default: break;
    }
    Vector share = erf(which == ERF ? a : a * splat(sqrt((Real)0.5f)));
    if (which == ERF) return share;
    share = share * splat(0.5f) + splat(0.5f);
    // The share is 0 long before -10, and an infinity times it would be NaN.
    if (which == GELU) return maximum(a, splat(-10)) * share;
    return b * (share + a * exp(a * a * splat(-0.5f)) * splat(1 / sqrt(2 * PI)));
#endif
}
