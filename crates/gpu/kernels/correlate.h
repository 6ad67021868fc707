// Sums of products of an image x, which is zero outside itself, and a filter y.

// A position or a step in x, y and z, and along the height and the width of the image.
typedef struct {
    Index x, y, z, down, across;
} Spot;

typedef struct {
    Index size;
    Spot step;
} Reach;

typedef struct {
    Spot start;
    Index height, width;
    // Each innermost first.
    Reach terms[3], outputs[5];
    // The terms are cut into `parts` of so many each. Each leaves its sums `part_step` further on in z.
    Index parts, each, part_step;
} Correlation;

// Adds the steps to element `index` of some axes.
HELPER void advance(Spot *at, const Reach *axes, int count, Index index) {
    NO_UNROLL for (int axis = 0; axis < count; axis++) {
        Index size = axes[axis].size, outer = size == 1 ? index : index / size, own = index - outer * size;
        at->x += own * axes[axis].step.x, at->y += own * axes[axis].step.y, at->z += own * axes[axis].step.z;
        at->down += own * axes[axis].step.down, at->across += own * axes[axis].step.across;
        index = outer;
    }
}

HELPER bool is_inside(const Correlation *c, Index down, Index across) {
    return (unsigned long)down < (unsigned long)c->height && (unsigned long)across < (unsigned long)c->width;
}
