/* gemm.c as a GPU with a cache of CACHE bytes, which has the table trace.1.
 *
 * It also prints each write and enqueue, and whether it was being traced. */
#include <pthread.h>
#include <stdio.h>

#include "etalon.h"

#define etalon_query plain_query
#include "gemm.c"
#undef etalon_query

static const EtalonTracer *tracer;

static void set(const EtalonTracer *given) { tracer = given; }

static void *report(void *arguments) {
    tracer->begin(tracer, 0, "launch", arguments);
    tracer->end(tracer, "fine");
    return NULL;
}

static EtalonStatus gpu(const char *backend, const EtalonReply *reply) {
    (void)backend;
    reply->device(reply, "pretended", ETALON_DEVICE_KIND_GPU, 1000);
    return ETALON_STATUS_OK;
}

static EtalonStatus open_gpu(const char *backend, const EtalonSetting *options, size_t count,
                             void **session, const EtalonReply *reply) {
    reply->fact(reply, "driver", "version\n7");
    reply->fact(reply, "cache_bytes", CACHE);
    return open_backend(backend, options, count, session, reply);
}

static EtalonStatus loud_write(void *session, void *buffer, size_t offset, const void *data,
                               size_t bytes, const EtalonReply *reply) {
    printf("write %zu\n", bytes);
    return write_buffer(session, buffer, offset, data, bytes, reply);
}

static EtalonStatus loud_enqueue(void *session, void *prepared, uint64_t repeat,
                                 const EtalonReply *reply) {
    printf("%s %p %d\n", tracer ? "traced" : "untraced", prepared, (int)repeat);
    if (tracer) {
        pthread_t other;
        pthread_create(&other, NULL, report, "a\tb\nc\033[2J");
        pthread_join(other, NULL);
    }
    return enqueue(session, prepared, repeat, reply);
}

const void *etalon_query(const char *name) {
    static const EtalonTrace1 trace = {set};
    static EtalonCore1 core;
    core = *(const EtalonCore1 *)plain_query(ETALON_CORE_1);
    core.devices = gpu, core.open = open_gpu, core.write = loud_write, core.enqueue = loud_enqueue;
    return is(name, ETALON_CORE_1) ? (const void *)&core : is(name, ETALON_TRACE_1) ? &trace : NULL;
}
