// C = alpha * A * B + beta * C, where x is A, y is B and z is C.

typedef struct {
    Places start;
    // The steps of an operand along an axis that it lacks are zero.
    Axis m, n, k;
    // C is cut into `down` by `across` blocks of `rows` by `columns`, and k into `parts` of `terms`.
    // Each part leaves its product `part_step` further on in z.
    Index down, across, rows, columns, parts, terms, part_step;
} Product;

// One part of one block.
typedef struct {
    Places at;
    Index rows, columns, terms;
} Block;

HELPER Block block_of(const Product *p, Index index) {
    Index stripe = index / p->across, part = stripe / p->down;
    Index column = (index - stripe * p->across) * p->columns;
    Index row = (stripe - part * p->down) * p->rows, term = part * p->terms;
    Block block;
    block.at = moved(moved(moved(p->start, p->m.step, row), p->n.step, column), p->k.step, term);
    block.at.z += part * p->part_step;
    block.rows = least(p->rows, p->m.size - row);
    block.columns = least(p->columns, p->n.size - column);
    block.terms = least(p->terms, p->k.size - term);
    return block;
}

// Up to `count` elements of a row of C. If `is_whole`, they are a vector that one load can take.
HELPER void update(GLOBAL Real *c, Index step, Index count, bool is_whole, Vector product, Real beta) {
    // Beta = 0 must not read C, which may hold NaN.
    if (is_whole) {
        store(c, beta == 0 ? product : splat(beta) * load(c) + product);
    } else {
        scatter(c, step, count, beta == 0 ? product : splat(beta) * gather(c, step, count) + product);
    }
}
