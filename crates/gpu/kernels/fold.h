// z = alpha * (a sum of terms) + beta * z. A term is an element of x, times one of y if PRODUCT.
//
// A sum that is split among groups leaves each part `part_step` further on in z, for a second fold.

typedef struct {
    Vector x, y;
} Terms;

HELPER Terms load_terms(GLOBAL const Real *x, GLOBAL const Real *y, Places at, Places step,
                        Index count) {
    Terms terms;
    terms.x = load_some(x + at.x, step.x, count);
    terms.y = PRODUCT ? load_some(y + at.y, step.y, count) : splat(1);
    return terms;
}

HELPER Vector add_terms(Vector sum, Terms terms) { return terms.x * terms.y + sum; }
