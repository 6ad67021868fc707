/* The backend `cpu` of the plugin at CPU, with the fault that its option `fault` names:
 *   ring            writes each position of the cache from 300 on over an early one
 *   ring-in-lists   the same, but only in a list of several steps
 *   overwrites      also writes position 300 over position 7
 *   short-sighted   attends to the first 300 keys alone
 *   tires           skips lists of several steps once it has been waited for 40 times
 *   lazy            does its work when an output is read
 *   no-rope, no-residual, no-half   refuses those steps */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "etalon.h"

#ifndef POSITION
#define POSITION 300
#endif

static const EtalonCore1 *cpu;
static char fault[32];
static void *pending[4096];
static size_t pending_count, waits, has_lists;

static int is(const char *name) { return strcmp(fault, name) == 0; }

static EtalonStatus describe(const EtalonReply *reply) {
    reply->backend(reply, "flawed", "1", "cpu, with a fault in a decoder");
    return ETALON_STATUS_OK;
}

static EtalonStatus devices(const char *backend, const EtalonReply *reply) { return cpu->devices("cpu", reply); }

static EtalonStatus open_cpu(const char *backend, const EtalonSetting *options, size_t count, void **session,
                             const EtalonReply *reply) {
    const EtalonSetting threads = {"threads", "1"};
    for (size_t i = 0; i < count; i++)
        if (strcmp(options[i].key, "fault") == 0) strncpy(fault, options[i].value, sizeof fault - 1);
    return cpu->open("cpu", &threads, 1, session, reply);
}

static int is_refused(const EtalonStep *step) {
    int found = is("no-rope") && strcmp(step->op, "rope") == 0;
    for (size_t i = 0; i < step->operand_count; i++)
        found |= (is("no-residual") && strcmp(step->operands[i].name, "r") == 0) ||
                 (is("no-half") && step->operands[i].dtype == ETALON_DTYPE_F16);
    return found;
}

/* The changed copies of the steps are never freed. */
static EtalonStatus prepare(void *session, const EtalonStep *steps, size_t count, void **prepared, size_t *failed,
                            const EtalonReply *reply) {
    EtalonStep *all = malloc(2 * count * sizeof *all), *next = all;
    has_lists |= count > 1;
    for (size_t i = 0; i < count; i++, next++) {
        if (is_refused(&steps[i])) return *failed = i, reply->fail(reply, ETALON_STATUS_UNSUPPORTED, fault);
        const size_t bytes = steps[i].operand_count * sizeof(EtalonTensor);
        EtalonTensor *own = memcpy(malloc(bytes), steps[i].operands, bytes);
        *next = steps[i], next->operands = own;
        if (strcmp(next->op, "cast") == 0) {
            const size_t width = own[1].shape[1], position = own[1].offset / width;
            if (is("ring") || (is("ring-in-lists") && count > 1)) own[1].offset = position % POSITION * width;
            if (is("overwrites") && position == POSITION) own[1].offset = 7 * width, *++next = steps[i];
        }
        for (int j = 1; is("short-sighted") && strcmp(next->op, "attention") == 0 && j <= 2; j++) {
            size_t *shape = memcpy(malloc(4 * sizeof *shape), own[j].shape, 4 * sizeof *shape);
            if (shape[2] > POSITION && own[0].shape[2] == 1) shape[2] = POSITION, own[j].shape = shape;
        }
    }
    return cpu->prepare(session, all, (size_t)(next - all), prepared, failed, reply);
}

static EtalonStatus enqueue(void *session, void *prepared, uint64_t repeat, const EtalonReply *reply) {
    if (is("lazy") && pending_count < sizeof pending / sizeof *pending) pending[pending_count++] = prepared;
    return is("lazy") || (is("tires") && has_lists && waits >= 40) ? ETALON_STATUS_OK : cpu->enqueue(session, prepared, repeat, reply);
}

static EtalonStatus wait(void *session, const EtalonReply *reply) { return waits++, cpu->sync(session, reply); }

static EtalonStatus read_buffer(void *session, void *buffer, size_t offset, void *to, size_t bytes, const EtalonReply *reply) {
    for (size_t i = 0; i < pending_count; i++) cpu->enqueue(session, pending[i], 1, reply);
    pending_count = 0;
    return cpu->read(session, buffer, offset, to, bytes, reply);
}

const void *etalon_query(const char *name) {
    static EtalonCore1 core;
    if (strcmp(name, ETALON_CORE_1) != 0) return NULL;
    cpu = ((const void *(*)(const char *))dlsym(dlopen(CPU, RTLD_NOW), "etalon_query"))(name);
    core = *cpu;
    core.describe = describe, core.devices = devices, core.open = open_cpu;
    core.prepare = prepare, core.enqueue = enqueue, core.sync = wait, core.read = read_buffer;
    return &core;
}
