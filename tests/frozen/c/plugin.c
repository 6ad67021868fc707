/* saxpy, with a clock and a trace. It also has tables, an op, a fact and a kind of device that no
 * release knows, and prints the first inputs of a case of 1001 elements. */
#define _POSIX_C_SOURCE 200112L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "etalon.h"

typedef struct {
    float alpha, *x, *y;
    ptrdiff_t n, x_step, y_step;
} Axpy;

static const EtalonTracer *tracer;
static struct timespec marks[2];

static int is(const char *text, const char *word) { return strcmp(text, word) == 0; }

static EtalonStatus describe(const EtalonReply *reply) {
    reply->backend(reply, "frozen-c", "1", "saxpy, against the first header");
    return ETALON_STATUS_OK;
}

static EtalonStatus devices(const char *backend, const EtalonReply *reply) {
    reply->device(reply, "host", ETALON_DEVICE_KIND_CPU, 0);
    reply->device(reply, "warp core", 99, 1);
    return ETALON_STATUS_OK;
}

static EtalonStatus open_session(const char *backend, const EtalonSetting *options, size_t count,
                                 void **session, const EtalonReply *reply) {
    reply->fact(reply, "warp_factor", "9");
    return count == 1 && is(options->key, "threads") ? ETALON_STATUS_OK : ETALON_STATUS_BAD_OPTION;
}

static EtalonStatus alloc(void *session, size_t bytes, void **buffer, const EtalonReply *reply) {
    return (*buffer = malloc(bytes)) ? ETALON_STATUS_OK : ETALON_STATUS_OUT_OF_MEMORY;
}

static EtalonStatus put(void *session, void *buffer, size_t offset, const void *data, size_t bytes,
                        const EtalonReply *reply) {
    memcpy((char *)buffer + offset, data, bytes);
    return ETALON_STATUS_OK;
}

static EtalonStatus get(void *session, void *buffer, size_t offset, void *data, size_t bytes,
                        const EtalonReply *reply) {
    memcpy(data, (char *)buffer + offset, bytes);
    return ETALON_STATUS_OK;
}

static EtalonStatus prepare(void *session, const EtalonStep *step, size_t count, void **prepared,
                            size_t *failed_step, const EtalonReply *reply) {
    const EtalonTensor *x = step->operands, *y = x + 1;
    *failed_step = 0;
    if (count != 1 || !(is(step->op, "axpy") || is(step->op, "warp_axpy")) || x->dtype != ETALON_DTYPE_F32 ||
        step->operand_count != 2 || step->attribute_count != 1 || step->attributes->kind != ETALON_VALUE_KIND_REALS ||
        !is(x->name, "x") || x->rank != 1 || !(y->flags & ETALON_FLAGS_WRITE))
        return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "only saxpy");
    Axpy axpy = {(float)step->attributes->reals[0], (float *)x->buffer + x->offset, (float *)y->buffer + y->offset,
                 (ptrdiff_t)x->shape[0], x->strides[0], y->strides[0]};
    if (!(*prepared = malloc(sizeof axpy))) return ETALON_STATUS_OUT_OF_MEMORY;
    memcpy(*prepared, &axpy, sizeof axpy);
    return ETALON_STATUS_OK;
}

static EtalonStatus enqueue(void *session, void *prepared, uint64_t repeat, const EtalonReply *reply) {
    const Axpy *axpy = prepared;
    if (tracer) tracer->begin(tracer, 0, "frozen_axpy", "");
    if (axpy->n == 1001) printf("%a %a %a\n", axpy->x[0], axpy->x[1], axpy->y[0]), fflush(stdout);
    for (; repeat > 0 && axpy->alpha != 0; repeat--)
        for (ptrdiff_t i = 0; i < axpy->n; i++) axpy->y[i * axpy->y_step] += axpy->alpha * axpy->x[i * axpy->x_step];
    if (tracer) tracer->end(tracer, "done");
    return ETALON_STATUS_OK;
}

static EtalonStatus nothing(void *session, const EtalonReply *reply) { return ETALON_STATUS_OK; }

static EtalonStatus release(void *session, void *handle, const EtalonReply *reply) {
    free(handle);
    return ETALON_STATUS_OK;
}

static EtalonStatus start(void *session, const EtalonReply *reply) {
    return clock_gettime(CLOCK_MONOTONIC, &marks[0]) ? ETALON_STATUS_ERROR : ETALON_STATUS_OK;
}

static EtalonStatus stop(void *session, const EtalonReply *reply) {
    return clock_gettime(CLOCK_MONOTONIC, &marks[1]) ? ETALON_STATUS_ERROR : ETALON_STATUS_OK;
}

static EtalonStatus elapsed(void *session, uint64_t *nanoseconds, const EtalonReply *reply) {
    *nanoseconds = (marks[1].tv_sec - marks[0].tv_sec) * 1000000000LL + marks[1].tv_nsec - marks[0].tv_nsec;
    return ETALON_STATUS_OK;
}

static void set(const EtalonTracer *given) { tracer = given; }

const void *etalon_query(const char *name) {
    static const EtalonCore1 core = {describe, devices, open_session, alloc,   put,     get,
                                     prepare,  enqueue, nothing,      release, release, nothing};
    static const EtalonTimer1 timer = {start, stop, elapsed};
    static const EtalonTrace1 trace = {set};
    if (is(name, ETALON_CORE_1)) return &core;
    if (is(name, ETALON_TIMER_1)) return &timer;
    if (is(name, ETALON_TRACE_1)) return &trace;
    return is(name, "warp.1") || is(name, "core.99") ? "no table that a host can call" : NULL;
}
