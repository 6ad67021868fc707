// z = the element of x that is `step` times an index of y further on, or that element less z. An
// index that is not below `choices` counts as the last that is.

KERNEL pick(GLOBAL ELEMENT(X_AS) *x, GLOBAL const Index *y, GLOBAL ELEMENT(Z_AS) *z, Places start,
            Axes all, Index step, Index choices, Index subtracts) {
    FOR_EACH(item, all.count) {
        Places at = locate(start, &all, item);
        GLOBAL ELEMENT(X_AS) *picked = x + at.x + most(0, least(y[at.y], choices - 1)) * step;
        if (subtracts) {
            *picked = TO_ELEMENT(X_AS)(FROM_ELEMENT(X_AS)(*picked) - FROM_ELEMENT(Z_AS)(z[at.z]));
        } else {
            z[at.z] = TO_ELEMENT(Z_AS)(FROM_ELEMENT(X_AS)(*picked));
        }
    }
}
