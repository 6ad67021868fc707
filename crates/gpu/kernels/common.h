// What all kernels share. Each structure is a run of 64-bit integers, which a plan fills in order.

#define MAX_RANK 8

// A position or a step in each of three operands, in elements. Two are read, and z is written.
typedef struct {
    Index x, y, z;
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

HELPER Places moved(Places at, Places step, Index times) {
    Places to = {at.x + step.x * times, at.y + step.y * times, at.z + step.z * times};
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
        if (i < count) to[i * step] = (Out)parts[i];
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
