// z = alpha * (some terms, combined) + beta * z.
//
// A fold that is split among groups leaves each part `part_step` further on in z, for a second fold.

// As `Combine` and `Term` in etalon-ops number them.
enum { ADD, MULTIPLY, MINIMUM, MAXIMUM };
enum { PLAIN, PRODUCT, DISTANCE, SQUARED_DISTANCE, EXP };

// A kernel takes one as `given`, and HOW is that or, for the usual sums, a constant.
typedef struct {
    Index combine, term, has_y;
} How;

typedef ELEMENT(X_AS) X;
typedef ELEMENT(Y_AS) Y;
typedef ELEMENT(Z_AS) Z;

typedef struct {
    RAW(X_AS) x;
    RAW(Y_AS) y;
} Terms;

HELPER void load_terms(Terms *terms, GLOBAL const X *x, GLOBAL const Y *y, Places at, Places step,
                       Index count, Index has_y) {
    terms->x = LOAD(X_AS)(x + at.x, step.x, count);
    terms->y = has_y ? LOAD(Y_AS)(y + at.y, step.y, count) : TO_RAW(Y_AS)(splat(0));
}

HELPER Vector combined(Index combine, Vector a, Vector b) {
    if (combine == ADD) return a + b;
    return combine == MULTIPLY ? a * b : combine == MINIMUM ? minimum(a, b) : maximum(a, b);
}

HELPER Real combined_reals(Index combine, Real a, Real b) {
    if (combine == ADD) return a + b;
    return combine == MULTIPLY ? a * b : a != a || (combine == MINIMUM ? a < b : a > b) ? a : b;
}

HELPER Vector term_of(Index term, const Terms *terms) {
    Vector x = FROM_RAW(X_AS)(terms->x), y = FROM_RAW(Y_AS)(terms->y);
    if (term == PLAIN) return x;
    if (term == PRODUCT) return x * y;
    return term == DISTANCE ? fabs(x - y) : term == EXP ? exp(x - y) : (x - y) * (x - y);
}

HELPER Vector add_terms(const How *how, Vector total, const Terms *terms) {
    if (how->term == PRODUCT) return FROM_RAW(X_AS)(terms->x) * FROM_RAW(Y_AS)(terms->y) + total;
    return combined(how->combine, total, term_of(how->term, terms));
}
