// Real and complex numbers, and matrices over their storage. A number has PARTS reals, and positions
// count numbers.

#define COMPLEX (PARTS == 2)

// A real one's `im` is zero, which compilers fold away.
typedef Pair Number;
#define re s0
#define im s1

HELPER Number number(Real re, Real im) {
    Number made;
    made.re = re, made.im = COMPLEX ? im : 0;
    return made;
}

// A number as memory holds it.
#if COMPLEX
typedef Pair Stored;
HELPER Number opened(Stored stored) { return stored; }
HELPER Stored closed(Number value) { return value; }
#else
typedef Real Stored;
HELPER Number opened(Stored stored) { return number(stored, 0); }
HELPER Stored closed(Number value) { return value.re; }
#endif

HELPER Number get(GLOBAL const Real *from, Index at) { return opened(((GLOBAL const Stored *)from)[at]); }
HELPER void put(GLOBAL Real *to, Index at, Number value) { ((GLOBAL Stored *)to)[at] = closed(value); }

HELPER Number plus(Number a, Number b) { return number(a.re + b.re, a.im + b.im); }
HELPER Number scaled(Number a, Real by) { return number(a.re * by, a.im * by); }
HELPER Real size_of(Number a) { return COMPLEX ? fabs(a.re) + fabs(a.im) : fabs(a.re); }
HELPER bool is_zero(Number a) { return a.re == 0 && a.im == 0; }

// sum + a * b.
HELPER Number add_product(Number sum, Number a, Number b) {
    if (!COMPLEX) return number(sum.re + a.re * b.re, 0);
    return number(sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re);
}

// A real factor keeps the parts apart, so that an infinity makes no NaN.
HELPER Number times(Number a, Number factor) {
    return factor.im == 0 ? scaled(a, factor.re) : add_product(number(0, 0), a, factor);
}

// With no square that could leave the range.
HELPER Number reciprocal(Number a) {
    if (!COMPLEX) return number(1 / a.re, 0);
    Real scale = 1 / size_of(a);
    Number unit = scaled(a, scale);
    return scaled(number(unit.re, -unit.im), scale / (unit.re * unit.re + unit.im * unit.im));
}

enum { GENERAL, UNIT, SYMMETRIC, HERMITIAN };

// As `View` in etalon-ops. `sign` multiplies the imaginary parts.
typedef struct {
    Index origin, down, across, bend_down, bend_across, rows, columns, lowest, highest, structure, sign;
} Matrix;

HELPER Index position(const Matrix *m, Index row, Index column) {
    Index at = m->origin + row * m->down + column * m->across;
    if (m->bend_down != 0) at += m->bend_down * (row * (row - 1) >> 1);
    if (m->bend_across != 0) at += m->bend_across * (column * (column - 1) >> 1);
    return at;
}

HELPER bool is_stored(const Matrix *m, Index row, Index column) {
    return row < m->rows && column < m->columns && m->lowest <= column - row && column - row <= m->highest;
}

HELPER Number stored_element(GLOBAL const Real *from, const Matrix *m, Index row, Index column) {
    Number value = get(from, position(m, row, column));
    return number(value.re, m->structure == HERMITIAN && row == column ? 0 : m->sign < 0 ? -value.im : value.im);
}

// Any element, stored or not.
HELPER Number element(GLOBAL const Real *from, const Matrix *m, Index row, Index column) {
    if (is_stored(m, row, column)) return stored_element(from, m, row, column);
    if (m->structure < SYMMETRIC) return number(m->structure == UNIT && row == column ? 1 : 0, 0);
    Number mirrored = stored_element(from, m, column, row);
    return number(mirrored.re, m->structure == HERMITIAN ? -mirrored.im : mirrored.im);
}

// Kernels over matrices are written for groups of LANES. A thread takes every THREADS-th of those.
#define LANES 256
#define FOR_LANES(lane) NO_UNROLL for (int lane = THREAD; lane < LANES; lane += THREADS)

// How a matrix is cut: `across` tiles in a row, each 2^bits columns wide. A lane takes BATCH rows.
typedef struct {
    Index bits, across;
} Tiling;

typedef struct {
    Index row, column, apart;
} Spot;

HELPER Spot spot_of(Tiling tiling, int lane) {
    Index down = GROUP / tiling.across, apart = LANES >> tiling.bits;
    Spot spot = {down * apart * BATCH + (lane >> tiling.bits),
                 ((GROUP - down * tiling.across) << tiling.bits) + (lane & ((1 << tiling.bits) - 1)), apart};
    return spot;
}
