// rotg on a, b, c and s, or rotmg on d1, d2, x1, y1 and param. One thread does it all.

typedef struct {
    Index of[5];
} Starts;

// The Euclidean norm of two numbers.
HELPER Real length_of(Number a, Number b) {
    Real sum = size_of(a) + size_of(b), scale = sum > sqrt(FAR) ? 1 / FAR : sum < 1 / sqrt(FAR) ? FAR : 1;
    a = scaled(a, scale), b = scaled(b, scale);
    return sqrt(a.re * a.re + a.im * a.im + b.re * b.re + b.im * b.im) / scale;
}

HELPER void givens(GLOBAL Real *a, GLOBAL Real *b, GLOBAL Real *c, GLOBAL Real *s) {
    Number f = get(a, 0), g = get(b, 0);
    Real r = length_of(f, g);
    if (is_zero(g)) {
        *c = 1;
        put(s, 0, g);
    } else if (COMPLEX) {
        // r has the phase of a.
        Real size = length_of(f, number(0, 0));
        Number phase = size == 0 ? number(1, 0) : number(f.re / size, f.im / size);
        *c = size / r;
        put(s, 0, times(phase, number(g.re / r, -g.im / r)));
        put(a, 0, scaled(phase, r));
    } else {
        bool a_leads = fabs(f.re) > fabs(g.re);
        r = (a_leads ? f.re : g.re) < 0 ? -r : r;
        *a = r, *c = f.re / r, *s = g.re / r;
        *b = a_leads ? g.re / r : f.re / r == 0 ? 1 : r / f.re;
    }
}

HELPER void modified_givens(GLOBAL Real *d1, GLOBAL Real *d2, GLOBAL Real *x1, Real y, GLOBAL Real *param) {
    Real x = *x1, p1 = *d1 * x, p2 = *d2 * y;
    if (p2 == 0 && *d1 >= 0) {
        param[0] = -2;
        return;
    }
    bool x_leads = fabs(p1 * x) > fabs(p2 * y);
    Real flag = x_leads ? 0 : 1;
    Real h[2][2] = {{x_leads ? 1 : p1 / p2, x_leads ? p2 / p1 : 1}, {x_leads ? -y / x : -1, x_leads ? 1 : x / y}};
    Real growth = h[0][0] * h[1][1] - h[0][1] * h[1][0];
    Real d[2] = {(x_leads ? *d1 : *d2) / growth, (x_leads ? *d2 : *d1) / growth};
    x = (x_leads ? x : y) * growth;
    // There is no such rotation.
    if (*d1 < 0 || growth <= 0 || d[0] < 0) {
        flag = -1;
        h[0][0] = h[0][1] = h[1][0] = h[1][1] = d[0] = d[1] = x = 0;
    }
    // The weights are kept between 1 / gamma² and gamma², as BLAS defines.
    Real gamma = 4096;
    UNROLL for (int row = 0; row < 2; row++) {
        while (d[row] != 0 && fabs(d[row]) <= LARGEST &&
               (fabs(d[row]) >= gamma * gamma || fabs(d[row]) * gamma * gamma <= 1)) {
            Real factor = fabs(d[row]) > 1 ? gamma : 1 / gamma;
            flag = -1, d[row] /= factor * factor, h[row][0] *= factor, h[row][1] *= factor;
            if (row == 0) x *= factor;
        }
    }
    *d1 = d[0], *d2 = d[1], *x1 = x;
    param[0] = flag, param[1] = h[0][0], param[2] = h[1][0], param[3] = h[0][1], param[4] = h[1][1];
}

// `starts` count reals.
KERNEL rotation(GLOBAL Real *a, GLOBAL Real *b, GLOBAL Real *c, GLOBAL Real *d, GLOBAL Real *e,
                Starts starts, Index is_modified) {
    if (THREAD != 0) return;
    a += starts.of[0], b += starts.of[1], c += starts.of[2], d += starts.of[3];
    if (!COMPLEX && is_modified) {
        modified_givens(a, b, c, *d, e + starts.of[4]);
    } else {
        givens(a, b, c, d);
    }
}
