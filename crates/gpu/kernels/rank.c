// z = the first `kept` elements of each line of x after a stable sort, and y their places. NaN is above all numbers.
//
// A thread counts the elements that come before its own, and most soon find too many.

HELPER bool is_below(Real a, Real b) { return a < b || (a == a && b != b); }

KERNEL rank(GLOBAL const Real *x, GLOBAL Index *y, GLOBAL Real *z, Places start, Axes lines, Axis line,
            Index kept, Index descends) {
    FOR_EACH(item, lines.count * line.size) {
        Index place = item % line.size, before = 0;
        Places first = locate(start, &lines, item / line.size);
        Real own = x[first.x + place * line.step.x];
        // From its neighbours outwards, so that a sorted line is no slower than a random one.
        NO_UNROLL for (Index away = 1; away < line.size && before < kept; away++) {
            for (Index other = place - away; other <= place + away; other += 2 * away) {
                if (other < 0 || other >= line.size) continue;
                Real rival = x[first.x + other * line.step.x];
                Real low = descends ? own : rival, high = descends ? rival : own;
                before += is_below(low, high) || (other < place && !is_below(high, low));
            }
        }
        if (before < kept) {
            y[first.y + before * line.step.y] = place;
            z[first.z + before * line.step.z] = own;
        }
    }
}
