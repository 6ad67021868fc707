/* The ops. So far there is c = alpha * op(a) * op(b) + beta * c, in f32. */
#include <stdlib.h>
#include <string.h>

#include "ops.h"

typedef struct {
    float *first;
    ptrdiff_t down, across;
} Matrix;

typedef struct {
    ptrdiff_t m, n, k;
    float alpha, beta;
    Matrix a, b, c;
} Gemm;

static int is(const char *text, const char *word) { return strcmp(text, word) == 0; }

static void run_gemm(const void *plan) {
    const Gemm gemm = *(const Gemm *)plan;
    for (ptrdiff_t i = 0; i < gemm.m; i++) {
        float *c = gemm.c.first + i * gemm.c.down;
        /* Beta = 0 must not read C, which then holds NaN. */
        for (ptrdiff_t j = 0; j < gemm.n; j++)
            c[j * gemm.c.across] = gemm.beta == 0 ? 0 : gemm.beta * c[j * gemm.c.across];
        for (ptrdiff_t p = 0; p < gemm.k; p++) {
            const float scale = gemm.alpha * gemm.a.first[i * gemm.a.down + p * gemm.a.across];
            const float *b = gemm.b.first + p * gemm.b.down;
            for (ptrdiff_t j = 0; j < gemm.n; j++) c[j * gemm.c.across] += scale * b[j * gemm.b.across];
        }
    }
}

/* A matrix as it is multiplied. */
static Matrix matrix(const EtalonTensor *stored, int transposed) {
    Matrix found = {(float *)stored->buffer + stored->offset, stored->strides[transposed],
                    stored->strides[!transposed]};
    return found;
}

static EtalonStatus prepare_gemm(const EtalonStep *step, Call *call, const EtalonReply *reply) {
    if (step->operand_count != 3 || step->operands[0].dtype != ETALON_DTYPE_F32)
        return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "gemm is only in f32");
    float alpha = 1, beta = 0;
    int trans_a = 0, trans_b = 0;
    for (size_t i = 0; i < step->attribute_count; i++) {
        const EtalonAttribute *attribute = &step->attributes[i];
        if (is(attribute->name, "alpha")) alpha = (float)attribute->reals[0];
        else if (is(attribute->name, "beta")) beta = (float)attribute->reals[0];
        else if (is(attribute->name, "trans_a")) trans_a = !is(attribute->text, "n");
        else if (is(attribute->name, "trans_b")) trans_b = !is(attribute->text, "n");
        else if (!is(attribute->name, "order")) /* The strides already say the order. */
            return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "gemm has an unknown attribute");
    }
    Gemm *gemm = (Gemm *)malloc(sizeof *gemm);
    if (!gemm) return reply->fail(reply, ETALON_STATUS_OUT_OF_MEMORY, "no memory for a plan");
    const EtalonTensor *a = &step->operands[0], *b = &step->operands[1], *c = &step->operands[2];
    gemm->m = (ptrdiff_t)c->shape[0], gemm->n = (ptrdiff_t)c->shape[1];
    gemm->k = (ptrdiff_t)a->shape[!trans_a];
    gemm->alpha = alpha, gemm->beta = beta;
    gemm->a = matrix(a, trans_a), gemm->b = matrix(b, trans_b), gemm->c = matrix(c, 0);
    call->run = run_gemm, call->plan = gemm;
    return ETALON_STATUS_OK;
}

EtalonStatus prepare_step(const EtalonStep *step, Call *call, const EtalonReply *reply) {
    if (is(step->op, "gemm")) return prepare_gemm(step, call, reply);
    return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "no such op");
}
