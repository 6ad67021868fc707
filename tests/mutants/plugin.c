/* The backend `plain`. Its options:
 *   mistake=OP.NAME  the one mistake to make
 *   family=NAME      the file that it is in: `gradients` has the backward passes, and all others the forward ones
 *   ran=FILE         made by the first call. A worker that finds it supports nothing: it replaces one that has
 *                    failed, and further failures would only cost time. */
#include <stdio.h>
#include <unistd.h>

#include "kernel.h"

extern const Kernel blas1[], blas2[], blas3[], elementwise[], reductions[], softmaxes[], norms[], linear_layers[],
    pooling[], movement[], gradients[], transformer[];
static const Kernel *const families[] = {blas1, blas2,         blas3,   elementwise, reductions, softmaxes,
                                         norms, linear_layers, pooling, movement,    gradients,  transformer};

static char mistake[128], ran[4096];
static int is_retired, is_backward, has_run;

int is_chosen(const char *name) { return strcmp(name, mistake) == 0; }

const Tensor *tensor(const Step *step, const char *name) {
    for (const Tensor *one = step->tensors; one->name[0]; one++)
        if (strcmp(one->name, name) == 0) return one;
    return NULL;
}

const Attribute *attribute(const Step *step, const char *name) {
    for (const Attribute *one = step->attributes; one->name[0]; one++)
        if (strcmp(one->name, name) == 0) return one;
    return NULL;
}

float *data(const Step *step, const char *name) { return tensor(step, name) ? tensor(step, name)->data : NULL; }

int says(const Step *step, const char *name, const char *word) {
    return attribute(step, name) && strcmp(attribute(step, name)->text, word) == 0;
}

int is_contiguous(const Tensor *one) {
    long next = 1;
    for (int axis = one->rank - 1; axis >= 0; next *= one->shape[axis--])
        if (one->count > 0 && one->shape[axis] > 1 && one->strides[axis] != next) return 0;
    return 1;
}

int all_contiguous(const Step *step) {
    for (const Tensor *one = step->tensors; one->name[0]; one++)
        if (!is_contiguous(one)) return 0;
    return 1;
}

/* 0 if it has an operand of a type that no kernel here expects. */
static int copy_step(const EtalonStep *from, Step *to) {
    if (from->operand_count > 11 || from->attribute_count > 11) return 0;
    snprintf(to->op, sizeof to->op, "%s", from->op);
    FOR(i, from->operand_count) {
        const EtalonTensor *given = &from->operands[i];
        const size_t size = given->dtype == ETALON_DTYPE_I64 ? 8 : given->dtype == ETALON_DTYPE_BOOL ? 1 : 4;
        const int is_index = given->dtype == ETALON_DTYPE_I64 || given->dtype == ETALON_DTYPE_BOOL;
        const int is_cast = strcmp(from->op, "cast") == 0 && i == 1;
        const int is_known = is_cast ? given->dtype == ETALON_DTYPE_I32 : given->dtype == ETALON_DTYPE_F32 || (i > 0 && is_index);
        if (!is_known) return 0;
        Tensor *own = &to->tensors[i];
        snprintf(own->name, sizeof own->name, "%s", given->name);
        own->data = (float *)((char *)given->buffer + given->offset * size);
        own->rank = (int)given->rank, own->count = 1;
        FOR(axis, own->rank) {
            own->shape[axis] = (long)given->shape[axis], own->strides[axis] = given->strides[axis];
            own->count *= own->shape[axis];
        }
    }
    FOR(i, from->attribute_count) {
        const EtalonAttribute *given = &from->attributes[i];
        Attribute *own = &to->attributes[i];
        snprintf(own->name, sizeof own->name, "%s", given->name);
        own->count = (long)given->count;
        if (given->kind == ETALON_VALUE_KIND_TEXT) snprintf(own->text, sizeof own->text, "%s", given->text);
        if (given->kind == ETALON_VALUE_KIND_REALS) own->real = (float)given->reals[0];
        if (given->kind == ETALON_VALUE_KIND_INTS) FOR(j, own->count) own->ints[j] = given->ints[j];
    }
    return 1;
}

typedef struct {
    Step step;
    const Kernel *kernel;
} Call;

/* A worker has the kernels of one pass, as an author's plugin would. */
static int is_its_pass(const Kernel *family, const Step *step) {
    return (family == gradients) == is_backward && (tensor(step, "dz") != NULL) == is_backward;
}

static EtalonStatus prepare(void *session, const EtalonStep *steps, size_t count, void **prepared, size_t *failed,
                            const EtalonReply *reply) {
    Call *call = calloc(1, sizeof *call);
    if (call && count == 1 && !is_retired && copy_step(steps, &call->step))
        FOR(i, sizeof families / sizeof *families)
        for (const Kernel *kernel = families[i]; kernel->op; kernel++)
            if (strcmp(kernel->op, steps->op) == 0 && is_its_pass(families[i], &call->step) && kernel->takes(&call->step)) {
                call->kernel = kernel, *prepared = call;
                return ETALON_STATUS_OK;
            }
    free(call);
    *failed = 0;
    return reply->fail(reply, ETALON_STATUS_UNSUPPORTED, "unsupported");
}

static EtalonStatus enqueue(void *session, void *prepared, uint64_t repeat, const EtalonReply *reply) {
    FILE *mark = ran[0] && !has_run ? fopen(ran, "w") : NULL;
    if (mark) fclose(mark), has_run = 1;
    const Call *call = prepared;
    while (repeat--) call->kernel->run(&call->step);
    return ETALON_STATUS_OK;
}

static EtalonStatus open_session(const char *backend, const EtalonSetting *options, size_t count, void **session,
                                 const EtalonReply *reply) {
    FOR(i, count) {
        if (strcmp(options[i].key, "mistake") == 0) snprintf(mistake, sizeof mistake, "%s", options[i].value);
        else if (strcmp(options[i].key, "ran") == 0) snprintf(ran, sizeof ran, "%s", options[i].value);
        else if (strcmp(options[i].key, "family") == 0) is_backward = strcmp(options[i].value, "gradients") == 0;
        else if (strcmp(options[i].key, "threads") != 0)
            return reply->fail(reply, ETALON_STATUS_BAD_OPTION, "it takes mistake, family and ran");
    }
    is_retired = ran[0] && access(ran, F_OK) == 0;
    reply->fact(reply, "threads", "1");
    *session = NULL;
    return ETALON_STATUS_OK;
}

static EtalonStatus describe(const EtalonReply *reply) {
    reply->backend(reply, "plain", "1", "plain kernels, with mistakes to choose from");
    return ETALON_STATUS_OK;
}

static EtalonStatus devices(const char *backend, const EtalonReply *reply) {
    reply->device(reply, "host", ETALON_DEVICE_KIND_CPU, 0);
    return ETALON_STATUS_OK;
}

static EtalonStatus alloc_buffer(void *session, size_t bytes, void **buffer, const EtalonReply *reply) {
    if (posix_memalign(buffer, 64, bytes) == 0) return ETALON_STATUS_OK;
    return reply->fail(reply, ETALON_STATUS_OUT_OF_MEMORY, "no memory for a buffer");
}

static EtalonStatus write_buffer(void *session, void *buffer, size_t offset, const void *from, size_t bytes,
                                 const EtalonReply *reply) {
    memcpy((char *)buffer + offset, from, bytes);
    return ETALON_STATUS_OK;
}

static EtalonStatus read_buffer(void *session, void *buffer, size_t offset, void *to, size_t bytes,
                                const EtalonReply *reply) {
    memcpy(to, (char *)buffer + offset, bytes);
    return ETALON_STATUS_OK;
}

static EtalonStatus release(void *session, void *memory, const EtalonReply *reply) {
    free(memory);
    return ETALON_STATUS_OK;
}

static EtalonStatus nothing(void *session, const EtalonReply *reply) { return ETALON_STATUS_OK; }

/* A worker that has failed is killed. One that is closed has not, so its successor goes on. */
static EtalonStatus close_session(void *session, const EtalonReply *reply) {
    if (has_run) unlink(ran);
    return ETALON_STATUS_OK;
}

const void *etalon_query(const char *name) {
    static const EtalonCore1 core = {describe, devices, open_session, alloc_buffer, write_buffer, read_buffer,
                                     prepare,  enqueue, nothing,      release,      release,      close_session};
    return strcmp(name, ETALON_CORE_1) == 0 ? &core : NULL;
}
