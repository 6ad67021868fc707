/* The plain forward conv2d in f32, with support.1 and convolution.1. It declares tiles of TILE, and keeps the bits of KEPT in each factor. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "etalon.h"

#ifndef TILE
#define TILE 6
#endif
#ifndef KEPT
#define KEPT 0xFFFFFFFFu
#endif

typedef struct {
    float *first;
    ptrdiff_t shape[4], strides[4];
} Array;

static EtalonStatus describe(const EtalonReply *reply) {
    reply->backend(reply, "frozen-tiled", "2", "conv2d, against the second header");
    return ETALON_STATUS_OK;
}

static EtalonStatus devices(const char *backend, const EtalonReply *reply) { return ETALON_STATUS_OK; }

static EtalonStatus open_session(const char *backend, const EtalonSetting *options, size_t count,
                                 void **session, const EtalonReply *reply) {
    return ETALON_STATUS_OK;
}

static EtalonStatus alloc(void *session, size_t bytes, void **buffer, const EtalonReply *reply) {
    return (*buffer = malloc(bytes)) ? ETALON_STATUS_OK : ETALON_STATUS_OUT_OF_MEMORY;
}

static EtalonStatus put(void *session, void *buffer, size_t offset, const void *data, size_t bytes,
                        const EtalonReply *reply) {
    return memcpy((char *)buffer + offset, data, bytes), ETALON_STATUS_OK;
}

static EtalonStatus get(void *session, void *buffer, size_t offset, void *data, size_t bytes,
                        const EtalonReply *reply) {
    return memcpy(data, (char *)buffer + offset, bytes), ETALON_STATUS_OK;
}

static EtalonStatus supports(void *session, const EtalonStep *step, const EtalonReply *reply) {
    int is_plain = !strcmp(step->op, "conv2d") && step->operand_count == 3;
    for (size_t i = 0; is_plain && i < 3; i++)
        is_plain = step->operands[i].dtype == ETALON_DTYPE_F32 && step->operands[i].name[0] == "xwz"[i];
    for (size_t i = 0; is_plain && i < step->attribute_count; i++) {
        const EtalonAttribute *own = step->attributes + i;
        is_plain = own->kind == ETALON_VALUE_KIND_INTS;
        for (size_t j = 0; is_plain && j < own->count && strcmp(own->name, "kernel"); j++)
            is_plain = own->ints[j] == (strcmp(own->name, "pad") != 0);
    }
    return is_plain ? ETALON_STATUS_OK : reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "only the plain conv2d");
}

static EtalonStatus transform_tile(void *session, const EtalonStep *step, uint32_t *tile, const EtalonReply *reply) {
    return *tile = TILE, ETALON_STATUS_OK;
}

static EtalonStatus prepare(void *session, const EtalonStep *step, size_t count, void **prepared,
                            size_t *failed_step, const EtalonReply *reply) {
    *failed_step = 0;
    if (count != 1) return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "only one step");
    if (supports(session, step, reply) != ETALON_STATUS_OK) return ETALON_STATUS_UNSUPPORTED;
    Array *all = *prepared = malloc(3 * sizeof *all);
    for (int i = 0; all && i < 3; i++) {
        const EtalonTensor *own = step->operands + i;
        all[i].first = (float *)own->buffer + own->offset;
        for (int axis = 0; axis < 4; axis++) all[i].shape[axis] = own->shape[axis], all[i].strides[axis] = own->strides[axis];
    }
    return all ? ETALON_STATUS_OK : ETALON_STATUS_OUT_OF_MEMORY;
}

static float *at(const Array *own, ptrdiff_t a, ptrdiff_t b, ptrdiff_t c, ptrdiff_t d) {
    return own->first + a * own->strides[0] + b * own->strides[1] + c * own->strides[2] + d * own->strides[3];
}

static float factor(const float *from) {
    union { float value; uint32_t bits; } own = {*from};
    return own.bits &= KEPT, own.value;
}

#define EACH(index, array, axis) for (ptrdiff_t index = 0; index < array->shape[axis]; index++)

static EtalonStatus enqueue(void *session, void *prepared, uint64_t repeat, const EtalonReply *reply) {
    const Array *x = prepared, *w = x + 1, *z = x + 2;
    for (; repeat > 0; repeat--) EACH(n, z, 0) EACH(f, z, 1) EACH(i, z, 2) EACH(j, z, 3) {
        float sum = 0;
        EACH(c, w, 1) EACH(r, w, 2) EACH(s, w, 3) sum += factor(at(x, n, c, i + r, j + s)) * factor(at(w, f, c, r, s));
        *at(z, n, f, i, j) = sum;
    }
    return ETALON_STATUS_OK;
}

static EtalonStatus nothing(void *session, const EtalonReply *reply) { return ETALON_STATUS_OK; }

static EtalonStatus release(void *session, void *handle, const EtalonReply *reply) {
    return free(handle), ETALON_STATUS_OK;
}

const void *etalon_query(const char *name) {
    static const EtalonCore1 core = {describe, devices, open_session, alloc,   put,     get,
                                     prepare,  enqueue, nothing,      release, release, nothing};
    static const EtalonSupport1 support = {supports};
    static const EtalonConvolution1 convolution = {transform_tile};
    if (!strcmp(name, ETALON_SUPPORT_1)) return &support;
    if (!strcmp(name, ETALON_CONVOLUTION_1)) return &convolution;
    return strcmp(name, ETALON_CORE_1) ? NULL : &core;
}
