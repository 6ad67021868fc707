// What all kernels share. Each structure is a run of 64-bit integers, which a plan fills in order.

#define MAX_RANK 8
// In parts, since a device with no fp64 takes no double.
#define PI ((Real)3.14159274f - (Real)8.74227766e-08f - (Real)3.55271368e-15f)

// A position or a step in each of three operands, in elements. Two are read, and z is written. A
// plan that defines THIRD, as the type of a third input, has w too.
typedef struct {
    Index x, y, z;
#ifdef THIRD
    Index w;
#endif
} Places;

// A kernel that takes an axis `line` also gets its steps as LINE_STEP: a constant, if they are the
// usual ones.
typedef struct {
    Index size;
    Places step;
} Axis;

// Some axes, whose `count` elements are numbered in row-major order.
typedef struct {
    Index count;
    // Along the outermost axis.
    Places step;
    // The others, innermost first.
    Index others;
    Axis other[MAX_RANK - 1];
} Axes;

// How rows are shared out: into `blocks` of `rows` each, and each row into `spans` of `span`
// elements. A team of 2^team_bits threads takes one span of one block.
typedef struct {
    Index team_bits, blocks, rows, spans, span;
} Split;

HELPER Index least(Index a, Index b) { return a < b ? a : b; }
HELPER Index most(Index a, Index b) { return a > b ? a : b; }

// A loop over this thread's share of so many items. Each group has a stretch of them.
#define FOR_EACH(item, count)                                                                      \
    NO_UNROLL for (Index each_ = ((count) + GROUPS - 1) / GROUPS, item = GROUP * each_ + THREAD,   \
                   end_ = least(count, (GROUP + 1) * each_); item < end_; item += THREADS)

HELPER Vector less(Vector a, Vector b) { return if_less(a, b, splat(1), splat(0)); }
// NaN if either is.
HELPER Vector maximum(Vector a, Vector b) { return if_equal(b, b, if_less(a, b, b, a), b); }
HELPER Vector minimum(Vector a, Vector b) { return if_equal(b, b, if_less(b, a, b, a), b); }

HELPER Places moved(Places at, Places step, Index times) {
    Places to = {at.x + step.x * times, at.y + step.y * times, at.z + step.z * times};
#ifdef THIRD
    to.w = at.w + step.w * times;
#endif
    return to;
}

HELPER Places locate(Places at, const Axes *axes, Index index) {
    NO_UNROLL for (int i = 0; i < axes->others; i++) {
        Index outer = index / axes->other[i].size;
        at = moved(at, axes->other[i].step, index - outer * axes->other[i].size);
        index = outer;
    }
    return moved(at, axes->step, index);
}

// Up to `count` elements, `step` apart, and then zeros. The count may be anything, even negative.
HELPER Vector gather(GLOBAL const Real *from, Index step, Index count) {
    Real parts[WIDTH];
    for (int i = 0; i < WIDTH; i++) parts[i] = i < count ? from[i * step] : 0;
    return pack(parts);
}

HELPER void scatter(GLOBAL Out *to, Index step, Index count, Vector value) {
    Real parts[WIDTH];
    unpack(value, parts);
    for (int i = 0; i < WIDTH; i++) {
        if (i < count) to[i * step] = to_out(parts[i]);
    }
}

// As `gather`, but by one load where that will do.
HELPER Vector load_some(GLOBAL const Real *from, Index step, Index count) {
    if (count >= WIDTH && step == 1) return load(from);
    if (count >= WIDTH && step == 0) return splat(*from);
    return count > 0 ? gather(from, step, count) : splat(0);
}

HELPER void store_some(GLOBAL Out *to, Index step, Index count, Vector value) {
    if (count >= WIDTH && step == 1) {
        store(to, value);
    } else if (count > 0) {
        scatter(to, step, count, value);
    }
}
