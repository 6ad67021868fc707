/* A library that is linked to the real oneDNN, and stands in for it on a processor with VNNI, f16 and bf16.
 * It describes each primitive in f32, so the caller's own reorders convert every tensor. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "dnnl.h"

dnnl_cpu_isa_t dnnl_get_effective_cpu_isa(void) { return dnnl_cpu_isa_avx2_vnni_2; }

dnnl_status_t dnnl_gemm_s8s8s32(char transa, char transb, char offsetc, dnnl_dim_t m, dnnl_dim_t n, dnnl_dim_t k,
                                float alpha, const int8_t *a, dnnl_dim_t lda, int8_t ao, const int8_t *b,
                                dnnl_dim_t ldb, int8_t bo, float beta, int32_t *c, dnnl_dim_t ldc, const int32_t *co) {
    if (lda < (transa == 'N' ? k : m) || ldb < (transb == 'N' ? n : k) || ldc < n) return dnnl_invalid_arguments;
    if (offsetc != 'F' || alpha != 1) return dnnl_unimplemented;
    for (dnnl_dim_t i = 0; i < m; i++)
        for (dnnl_dim_t j = 0; j < n; j++) {
            int32_t sum = *co + (beta ? c[i * ldc + j] : 0);
            for (dnnl_dim_t p = 0; p < k; p++)
                sum += (a[transa == 'N' ? i * lda + p : p * lda + i] - ao) *
                       (b[transb == 'N' ? p * ldb + j : j * ldb + p] - bo);
            c[i * ldc + j] = sum;
        }
    return dnnl_success;
}

typedef const_dnnl_memory_desc_t desc;
typedef const dnnl_dims_t dims;

/* The same shape and layout in f32. A primitive takes a copy, so the oldest can be destroyed. */
static desc in_f32(desc of) {
    static dnnl_memory_desc_t made[16];
    static unsigned count;
    int rank = 0;
    dnnl_format_kind_t kind;
    const dnnl_dims_t *sizes, *strides;
    if (of) dnnl_memory_desc_query(of, dnnl_query_ndims_s32, &rank);
    if (!rank) return of;
    dnnl_memory_desc_query(of, dnnl_query_dims, &sizes);
    dnnl_memory_desc_query(of, dnnl_query_format_kind, &kind);
    dnnl_memory_desc_t *own = &made[count++ % 16];
    if (*own) dnnl_memory_desc_destroy(*own);
    if (kind == dnnl_format_kind_any) {
        dnnl_memory_desc_create_with_tag(own, rank, *sizes, dnnl_f32, dnnl_format_tag_any);
    } else {
        dnnl_memory_desc_query(of, dnnl_query_strides, &strides);
        dnnl_memory_desc_create_with_strides(own, rank, *sizes, dnnl_f32, *strides);
    }
    return *own;
}

#define LIST(...) __VA_ARGS__
#define WRAP(name, parameters, arguments)                                                                   \
    dnnl_status_t dnnl_##name##_primitive_desc_create(dnnl_primitive_desc_t *made, dnnl_engine_t engine,    \
                                                      LIST parameters, const_dnnl_primitive_attr_t attr) {  \
        __typeof__(dnnl_##name##_primitive_desc_create) *real = dlsym(RTLD_NEXT, __func__);                 \
        return real(made, engine, LIST arguments, attr);                                                    \
    }
#define PASS dnnl_prop_kind_t pass
#define METHOD dnnl_alg_kind_t method
#define HINT const_dnnl_primitive_desc_t hint
#define TWO desc a, desc b
#define THREE TWO, desc c
#define FOUR THREE, desc d
#define WINDOW dims p, dims q, dims r, dims s
#define LRN dnnl_dim_t size, float alpha, float beta, float k
#define NORM float epsilon, unsigned flags
#define two in_f32(a), in_f32(b)
#define three two, in_f32(c)
#define four three, in_f32(d)

WRAP(matmul, (FOUR), (four))
WRAP(convolution_forward, (PASS, METHOD, FOUR, WINDOW), (pass, method, four, p, q, r, s))
WRAP(convolution_backward_data, (METHOD, THREE, WINDOW, HINT), (method, three, p, q, r, s, hint))
WRAP(convolution_backward_weights, (METHOD, FOUR, WINDOW, HINT), (method, four, p, q, r, s, hint))
WRAP(inner_product_forward, (PASS, FOUR), (pass, four))
WRAP(inner_product_backward_data, (THREE, HINT), (three, hint))
WRAP(inner_product_backward_weights, (FOUR, HINT), (four, hint))
WRAP(pooling_forward, (PASS, METHOD, TWO, WINDOW, dims t), (pass, method, two, p, q, r, s, t))
WRAP(pooling_backward, (METHOD, TWO, WINDOW, dims t, HINT), (method, two, p, q, r, s, t, hint))
WRAP(softmax_forward, (PASS, METHOD, TWO, int axis), (pass, method, two, axis))
WRAP(softmax_backward, (METHOD, THREE, int axis, HINT), (method, three, axis, hint))
WRAP(lrn_forward, (PASS, METHOD, TWO, LRN), (pass, method, two, size, alpha, beta, k))
WRAP(lrn_backward, (METHOD, THREE, LRN, HINT), (method, three, size, alpha, beta, k, hint))
WRAP(batch_normalization_forward, (PASS, TWO, NORM), (pass, two, epsilon, flags))
WRAP(batch_normalization_backward, (PASS, THREE, NORM, HINT), (pass, three, epsilon, flags, hint))
/* The statistics stay as they are given, since the library takes them only in f32. */
WRAP(layer_normalization_forward, (PASS, THREE, NORM), (pass, two, c, epsilon, flags))
WRAP(layer_normalization_backward, (PASS, FOUR, NORM, HINT), (pass, three, d, epsilon, flags, hint))
