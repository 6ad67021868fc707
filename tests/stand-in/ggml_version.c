/* What a ggml says of itself, and nothing else. VERSION, Q4_K and Q6_K_BYTES may each be set to a wrong value. */
#include <stddef.h>
#include <stdint.h>

#ifndef VERSION
#define VERSION "1.0.0"
#endif
#ifndef Q4_K
#define Q4_K 12
#endif
#ifndef Q6_K_BYTES
#define Q6_K_BYTES 210
#endif

static const struct {
    const char *name;
    int64_t numbers;
    size_t bytes;
} types[64] = {
    [0] = {"f32", 1, 4},      [1] = {"f16", 1, 2},         [2] = {"q4_0", 32, 18},    [6] = {"q5_0", 32, 22},
    [8] = {"q8_0", 32, 34},   [Q4_K] = {"q4_K", 256, 144}, [13] = {"q5_K", 256, 176}, [14] = {"q6_K", 256, Q6_K_BYTES},
    [24] = {"i8", 1, 1},      [26] = {"i32", 1, 4},        [30] = {"bf16", 1, 2},     [39] = {"mxfp4", 32, 17},
};

const char *ggml_version(void) { return VERSION; }
const char *ggml_type_name(int type) { return types[type].name ? types[type].name : "NONE"; }
int64_t ggml_blck_size(int type) { return types[type].numbers; }
size_t ggml_type_size(int type) { return types[type].bytes; }
