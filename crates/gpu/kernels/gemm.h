// C = alpha * A * B + beta * C, where x is A, y is B and z is C.

typedef struct {
    Places start;
    // The steps of an operand along an axis that it lacks are zero.
    Axis m, n, k;
    // C is cut into `down` by `across` blocks of `rows` by `columns`, and k into `parts` of `terms`.
    // Each part leaves its product `part_step` further on in z.
    Index down, across, rows, columns, parts, terms, part_step;
    // 1 for a matrix that counts only on and above its diagonal, -1 on and below, and else 0. A row's
    // element on the diagonal is `reals` terms or columns wide.
    Index a_side, b_side, c_side, reals;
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
    block.rows = least(p->rows, p->m.size - row);
    block.columns = least(p->columns, p->n.size - column);
    block.terms = least(p->terms, p->k.size - term);

    // Terms that are all zeros are left out, in steps that keep vectors aligned. Some always stay,
    // so that beta is applied.
    Index top = row * p->reals, bottom = (row + block.rows) * p->reals, right = column + block.columns;
    Index first = p->a_side > 0 ? top : p->b_side < 0 ? column : 0;
    Index end = p->a_side < 0 ? bottom : p->b_side > 0 ? right : p->k.size;
    Index skipped = least(most(first - term, 0), block.terms - 1) & -32;
    block.terms = least(block.terms, most((end - term + 31) & -32, skipped + 32)) - skipped;
    if (p->c_side > 0 ? right <= top : p->c_side < 0 && column >= bottom) block.rows = block.terms = 0;

    block.at = moved(moved(moved(p->start, p->m.step, row), p->n.step, column), p->k.step, term + skipped);
    block.at.z += part * p->part_step;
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
