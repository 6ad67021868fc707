/* Etalon's table `core.1`, for a backend that computes on one thread in the host's memory.
 * etalon.h documents each entry, and the ops are in ops.c. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200112L
#endif
#include <stdlib.h>
#include <string.h>

#include "ops.h"

/* A prepared list of steps. */
typedef struct {
    size_t count;
    Call *calls;
} List;

static EtalonStatus describe(const EtalonReply *reply) {
    reply->backend(reply, "@name@", "0.1.0", "plain loops in C");
    return ETALON_STATUS_OK;
}

static EtalonStatus devices(const char *backend, const EtalonReply *reply) {
    (void)backend;
    reply->device(reply, "host", ETALON_DEVICE_KIND_CPU, 0);
    return ETALON_STATUS_OK;
}

static EtalonStatus open_session(const char *backend, const EtalonSetting *options, size_t count,
                                 void **session, const EtalonReply *reply) {
    (void)backend;
    for (size_t i = 0; i < count; i++)
        if (strcmp(options[i].key, "threads") != 0)
            return reply->fail(reply, ETALON_STATUS_BAD_OPTION, "it takes no options");
    reply->fact(reply, "threads", "1");
    *session = NULL;
    return ETALON_STATUS_OK;
}

static EtalonStatus alloc_buffer(void *session, size_t bytes, void **buffer, const EtalonReply *reply) {
    (void)session;
    /* On a cache line, so that operands are aligned as their cases say. */
    if (posix_memalign(buffer, 64, bytes) == 0) return ETALON_STATUS_OK;
    return reply->fail(reply, ETALON_STATUS_OUT_OF_MEMORY, "no memory for a buffer");
}

static EtalonStatus write_buffer(void *session, void *buffer, size_t offset, const void *data,
                                 size_t bytes, const EtalonReply *reply) {
    (void)session, (void)reply;
    memcpy((char *)buffer + offset, data, bytes);
    return ETALON_STATUS_OK;
}

static EtalonStatus read_buffer(void *session, void *buffer, size_t offset, void *data, size_t bytes,
                                const EtalonReply *reply) {
    (void)session, (void)reply;
    memcpy(data, (char *)buffer + offset, bytes);
    return ETALON_STATUS_OK;
}

static EtalonStatus free_buffer(void *session, void *buffer, const EtalonReply *reply) {
    (void)session, (void)reply;
    free(buffer);
    return ETALON_STATUS_OK;
}

static EtalonStatus release(void *session, void *prepared, const EtalonReply *reply) {
    (void)session, (void)reply;
    List *list = (List *)prepared;
    for (size_t i = 0; i < list->count; i++) free(list->calls[i].plan);
    free(list);
    return ETALON_STATUS_OK;
}

static EtalonStatus prepare(void *session, const EtalonStep *steps, size_t count, void **prepared,
                            size_t *failed_step, const EtalonReply *reply) {
    List *list = (List *)malloc(sizeof(List) + count * sizeof(Call));
    if (!list) return reply->fail(reply, ETALON_STATUS_OUT_OF_MEMORY, "no memory for a list");
    list->calls = (Call *)(list + 1);
    for (list->count = 0; list->count < count; list->count++) {
        EtalonStatus status = prepare_step(&steps[list->count], &list->calls[list->count], reply);
        if (status != ETALON_STATUS_OK) {
            *failed_step = list->count;
            release(session, list, reply);
            return status;
        }
    }
    *prepared = list;
    return ETALON_STATUS_OK;
}

static EtalonStatus enqueue(void *session, void *prepared, uint64_t repeat, const EtalonReply *reply) {
    (void)session, (void)reply;
    const List *list = (const List *)prepared;
    for (uint64_t done = 0; done < repeat; done++)
        for (size_t i = 0; i < list->count; i++) list->calls[i].run(list->calls[i].plan);
    return ETALON_STATUS_OK;
}

/* For `sync` and `close`: all work is done when `enqueue` returns, and a session holds nothing. */
static EtalonStatus nothing(void *session, const EtalonReply *reply) {
    (void)session, (void)reply;
    return ETALON_STATUS_OK;
}

const void *etalon_query(const char *name) {
    static const EtalonCore1 core = {describe,     devices,     open_session, alloc_buffer,
                                     write_buffer, read_buffer, prepare,      enqueue,
                                     nothing,      release,     free_buffer,  nothing};
    return strcmp(name, ETALON_CORE_1) == 0 ? &core : NULL;
}
