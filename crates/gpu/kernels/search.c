// z = the first place among `terms` at which x is the extreme in y, or NaN.
//
// Each of `parts` takes every so manyth term of an output. With several, they leave their finds in
// `found`, and a second launch, with `merges` set, takes the least.

KERNEL search(GLOBAL const ELEMENT(X_AS) *x, GLOBAL const Real *y, GLOBAL Index *z, GLOBAL Index *found,
              Places start, Axes outputs, Axes terms, Index parts, Index parts_first, Index merges) {
    FOR_EACH(item, merges ? outputs.count : outputs.count * parts) {
        // Neighbouring threads take whichever lie nearer in x: parts, or outputs.
        bool by_parts = parts_first && !merges;
        Index output = by_parts ? item / parts : item % outputs.count;
        Index part = by_parts ? item % parts : item / outputs.count, place = terms.count;
        Places origin = locate(start, &outputs, output);
        if (merges) {
            NO_UNROLL for (; part < parts; part++) place = least(place, found[part * outputs.count + output]);
        } else {
            Real extreme = y[origin.y];
            NO_UNROLL for (place = part; place < terms.count; place += parts) {
                Real value = FROM_ELEMENT(X_AS)(x[locate(origin, &terms, place).x]);
                if (value == extreme || value != value) break;
            }
        }
        if (merges || parts == 1) {
            z[origin.z] = place;
        } else {
            found[part * outputs.count + output] = place;
        }
    }
}
