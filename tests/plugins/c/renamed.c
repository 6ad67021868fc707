/* The backend `cpu` of the plugin at CPU, as a plugin of its own with the one backend `mine`. */
#include <dlfcn.h>
#include <string.h>

#include "etalon.h"

static const EtalonCore1 *cpu;

static EtalonStatus describe(const EtalonReply *reply) {
    reply->backend(reply, "mine", "1", "cpu under another name");
    return ETALON_STATUS_OK;
}

static EtalonStatus devices(const char *backend, const EtalonReply *reply) {
    return cpu->devices("cpu", reply);
}

static EtalonStatus open_cpu(const char *backend, const EtalonSetting *options, size_t count,
                             void **session, const EtalonReply *reply) {
    return cpu->open("cpu", options, count, session, reply);
}

const void *etalon_query(const char *name) {
    static EtalonCore1 core;
    if (strcmp(name, ETALON_CORE_1) != 0) return NULL;
    cpu = ((const void *(*)(const char *))dlsym(dlopen(CPU, RTLD_NOW), "etalon_query"))(name);
    core = *cpu;
    core.describe = describe, core.devices = devices, core.open = open_cpu;
    return &core;
}
