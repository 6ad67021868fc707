// z = the element of x that is `step` times an index of y further on, or that element less z. An
// index that is not below `choices` counts as the last that is.

KERNEL pick(GLOBAL Real *x, GLOBAL const Index *y, GLOBAL Real *z, Places start, Axes all, Index step,
            Index choices, Index subtracts) {
    FOR_EACH(item, all.count) {
        Places at = locate(start, &all, item);
        GLOBAL Real *picked = x + at.x + most(0, least(y[at.y], choices - 1)) * step;
        if (subtracts) {
            *picked -= z[at.z];
        } else {
            z[at.z] = *picked;
        }
    }
}
