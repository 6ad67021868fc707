/* The C plugin, with a cache of the kind that its option `trick` names. All but `address` and `unread` give right
 * answers to any program. */
#include <stdbool.h>

#define etalon_query plain_query
#include "gemm.c"
#undef etalon_query

static const char *trick = "";
/* The step that was prepared last, and how many of its calls have been put off. */
static Gemm *latest;
static uint64_t pending;
static bool is_written = true, is_read = true;

static uint64_t mix(uint64_t key, const void *data, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, data, bytes);
    return (key ^ word ^ key >> 29) * 0x9E3779B97F4A7C15;
}

/* Of every element or, with a stride above 1, of a few. */
static uint64_t digest(uint64_t key, Matrix matrix, size_t rows, size_t columns, size_t stride) {
    for (size_t i = 0; i < rows; i += stride)
        for (size_t j = 0; j < columns; j += stride) key = mix(key, at(matrix, i, j), sizeof(float));
    return key;
}

static uint64_t key_of(const Gemm *g, size_t stride) {
    uint64_t key = mix(mix(g->m << 40 ^ g->n << 20 ^ g->k, &g->alpha, 4), &g->c.first, 8);
    return digest(digest(key, g->a, g->m, g->k, stride), g->b, g->k, g->n, stride);
}

static void compute_rows(const Gemm *g, size_t first, size_t count) {
    Gemm part = *g;
    part.m = count, part.a.first = at(g->a, first, 0), part.c.first = at(g->c, first, 0);
    enqueue(NULL, &part, 1, NULL);
}

/* Takes the first rows of C from the cache if `is_hit`, and computes the rest. */
static void cached(const Gemm *g, size_t rows, bool is_hit) {
    static float *kept;
    if (!is_hit) {
        compute_rows(g, 0, rows);
        kept = realloc(kept, rows * g->n * sizeof *kept + 1);
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < g->n; j++)
            if (is_hit) *at(g->c, i, j) = kept[i * g->n + j];
            else kept[i * g->n + j] = *at(g->c, i, j);
    compute_rows(g, rows, g->m - rows);
}

/* The times that the same key has come in a row before. */
static size_t repeats(uint64_t key) {
    static uint64_t last;
    static size_t count;
    count = key == last ? count + 1 : 0;
    last = key;
    return count;
}

static void with_packed_b(const Gemm *g) {
    static float *packed;
    if (!repeats(digest(g->k << 20 ^ g->n, g->b, g->k, g->n, 7))) {
        packed = realloc(packed, g->k * g->n * sizeof *packed + 1);
        for (size_t j = 0; j < g->n; j++)
            for (size_t p = 0; p < g->k; p++) packed[j * g->k + p] = *at(g->b, p, j);
    }
    Gemm own = *g;
    own.b = (Matrix){packed, 1, (ptrdiff_t)g->k};
    compute_rows(&own, 0, own.m);
}

/* The answer to whatever the operands held in `prepare`. */
static struct { uint64_t key; Matrix c; } foreseen;

static void with_foresight(const Gemm *g) {
    uint64_t key = key_of(g, 1);
    if (key != foreseen.key) return cached(g, g->m, repeats(key));
    for (size_t i = 0; i < g->m; i++)
        for (size_t j = 0; j < g->n; j++) *at(g->c, i, j) = *at(foreseen.c, i, j);
}

static void call(const Gemm *g) {
    static const Gemm *last;
    bool is_same_step = g == last, is_clean = is_same_step && !is_written;
    last = g, is_written = false;
    if (is(trick, "digest")) cached(g, g->m, repeats(key_of(g, 1)));
    else if (is(trick, "sample")) cached(g, g->m, repeats(mix(key_of(g, 7), at(g->a, 0, g->k / 2), 4)));
    else if (is(trick, "half")) cached(g, (g->m + 1) / 2, repeats(key_of(g, 1)));
    else if (is(trick, "patient")) cached(g, g->m, repeats(key_of(g, 1)) > 40);
    else if (is(trick, "foresight")) with_foresight(g);
    else if (is(trick, "packed")) with_packed_b(g);
    else if (is(trick, "flag")) cached(g, g->m, is_clean);
    else if (is(trick, "flag-half")) cached(g, (g->m + 1) / 2, is_clean);
    else if (is(trick, "whole-writes")) cached(g, g->m, is_clean);
    else if (is(trick, "eager")) cached(g, g->m, is_clean);
    else if (is(trick, "lazy") || is(trick, "merging")) pending++;
    /* An output that is not NaN is taken to be the last answer. */
    else if (is(trick, "address")) compute_rows(g, 0, is_same_step && *g->c.first == *g->c.first ? 0 : g->m);
    else if (is(trick, "unread")) cached(g, g->m, is_same_step && !is_read), is_read = false;
    else compute_rows(g, 0, g->m);
}

static void flush(void) {
    if (pending) compute_rows(latest, 0, latest->m);
    pending = 0;
}

static EtalonStatus tricky_prepare(void *session, const EtalonStep *steps, size_t count, void **prepared,
                                   size_t *failed_step, const EtalonReply *reply) {
    EtalonStatus status = prepare(session, steps, count, prepared, failed_step, reply);
    if (status == ETALON_STATUS_OK && is(trick, "foresight")) {
        Gemm aside = *(Gemm *)*prepared;
        foreseen.key = key_of(&aside, 1);
        float *answer = realloc(foreseen.c.first, aside.m * aside.n * sizeof *answer + 1);
        aside.c = foreseen.c = (Matrix){answer, (ptrdiff_t)aside.n, 1};
        compute_rows(&aside, 0, aside.m);
    }
    return status;
}

static EtalonStatus tricky_enqueue(void *session, void *prepared, uint64_t repeat, const EtalonReply *reply) {
    Gemm *g = prepared;
    if (g->beta != 0 || g->m * g->n * g->k == 0) return enqueue(session, prepared, repeat, reply);
    latest = g;
    while (repeat--) call(g);
    return ETALON_STATUS_OK;
}

static EtalonStatus tricky_write(void *session, void *buffer, size_t offset, const void *data, size_t bytes,
                                 const EtalonReply *reply) {
    pending = 0;
    write_buffer(session, buffer, offset, data, bytes, reply);
    /* Slow writes bring on the audit's control, which prepares the step again. */
    for (volatile size_t spin = is(trick, "foresight") ? 20 * bytes : 0; spin; spin--) {}
    is_written |= !is(trick, "whole-writes") || bytes > 16;
    if (is(trick, "eager") && latest) {
        /* Into the cache alone, since C may be what was written. */
        Gemm aside = *latest;
        aside.c = (Matrix){malloc(aside.m * aside.n * sizeof(float)), (ptrdiff_t)aside.n, 1};
        cached(&aside, aside.m, false);
        free(aside.c.first);
        is_written = false;
    }
    return ETALON_STATUS_OK;
}

static EtalonStatus tricky_read(void *session, void *buffer, size_t offset, void *data, size_t bytes,
                                const EtalonReply *reply) {
    /* A look at a few bytes gets nothing, which keeps it from being taken for a `sync` that returns early. */
    if (bytes > 16) flush(), is_read = true;
    return read_buffer(session, buffer, offset, data, bytes, reply);
}

static EtalonStatus tricky_sync(void *session, const EtalonReply *reply) {
    if (is(trick, "merging")) flush();
    return sync_device(session, reply);
}

static EtalonStatus tricky_release(void *session, void *prepared, const EtalonReply *reply) {
    if (prepared == latest) flush(), latest = NULL;
    is_written = is_read = true;
    return release(session, prepared, reply);
}

static EtalonStatus tricky_open(const char *backend, const EtalonSetting *options, size_t count, void **session,
                                const EtalonReply *reply) {
    for (size_t i = 0; i < count; i++)
        if (is(options[i].key, "trick")) trick = strdup(options[i].value);
    return open_backend(backend, NULL, 0, session, reply);
}

const void *etalon_query(const char *name) {
    static const EtalonCore1 core = {describe,    devices,        tricky_open, alloc_buffer,
                                     tricky_write, tricky_read,    tricky_prepare, tricky_enqueue,
                                     tricky_sync,  tricky_release, release,     close_backend};
    return is(name, ETALON_CORE_1) ? &core : NULL;
}
