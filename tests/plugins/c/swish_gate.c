/* A plugin that serves a user's op, swish_gate in f32, with the buffers and sessions of gemm.c.
 * Tests define COUNT to make it run past its operands. */
#include <math.h>

#define NAME "c-swish"
#define etalon_query gemm_query
#include "gemm.c"
#undef etalon_query

#ifndef COUNT
#define COUNT swish->count
#endif

typedef struct {
    size_t count;
    float *gate, *up, *z;
} Swish;

static float *operand(const EtalonStep *step, const char *name) {
    for (size_t i = 0; i < step->operand_count; i++)
        if (is(step->operands[i].name, name) && step->operands[i].dtype == ETALON_DTYPE_F32)
            return (float *)step->operands[i].buffer + step->operands[i].offset;
    return NULL;
}

static EtalonStatus prepare_swish(void *session, const EtalonStep *steps, size_t count,
                                  void **prepared, size_t *failed_step, const EtalonReply *reply) {
    (void)session;
    *failed_step = 0;
    Swish swish = {0, operand(steps, "gate"), operand(steps, "up"), operand(steps, "z")};
    if (count != 1 || !is(steps->op, "swish_gate") || !swish.gate || !swish.up || !swish.z)
        return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "only a single f32 swish_gate");
    swish.count = steps->operands[0].shape[0] * steps->operands[0].shape[1];
    *prepared = malloc(sizeof swish);
    if (!*prepared) return reply->fail(reply, ETALON_STATUS_OUT_OF_MEMORY, "no memory");
    memcpy(*prepared, &swish, sizeof swish);
    return ETALON_STATUS_OK;
}

static EtalonStatus enqueue_swish(void *session, void *prepared, uint64_t repeat,
                                  const EtalonReply *reply) {
    (void)session, (void)reply;
    const Swish *swish = (const Swish *)prepared;
    for (uint64_t call = 0; call < repeat; call++)
        for (size_t i = 0; i < (COUNT); i++) {
            volatile float gate = swish->gate[i];
            if (i < swish->count) swish->z[i] = gate * swish->up[i] / (1 + expf(-gate));
        }
    return ETALON_STATUS_OK;
}

const void *etalon_query(const char *name) {
    static const EtalonCore1 core = {describe,     devices,     open_backend,  alloc_buffer,
                                     write_buffer, read_buffer, prepare_swish, enqueue_swish,
                                     sync_device,  release,     release,       close_backend};
    return is(name, ETALON_CORE_1) ? &core : NULL;
}
