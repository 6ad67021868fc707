// A stand-in for cuBLAS, for tests only: column-major GEMM in plain loops, with BLAS's argument checks.
//
// MAJOR is its version.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "stream.h"

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, MAPPING_ERROR = 11 };
enum Math { DEFAULT_MATH = 0, TF32_TENSOR_OP_MATH = 3 };

struct Handle {
    Stream *stream;
    Math math;
};

static double factor(double value, Math) { return value; }

static float factor(float value, Math math) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (math == TF32_TENSOR_OP_MATH) bits &= ~0x1FFFu;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

template <typename T> static bool is_matrix(const T *first, long rows, long columns, long leading) {
    return rows * columns == 0 || is_device_memory(first, ((columns - 1) * leading + rows) * sizeof(T));
}

template <typename T>
static Status gemm(Handle *handle, int trans_a, int trans_b, long m, long n, long k, T alpha, const T *a,
                   long lda, const T *b, long ldb, T beta, T *c, long ldc) {
    // Work on the default stream would not be waited for.
    if (!handle->stream) return NOT_INITIALIZED;
    long a_rows = trans_a ? k : m, b_rows = trans_b ? n : k;
    if (std::min({m, n, k}) < 0 || lda < std::max(a_rows, 1L) || ldb < std::max(b_rows, 1L) || ldc < std::max(m, 1L)) {
        return INVALID_VALUE;
    }
    if (!is_matrix(a, a_rows, trans_a ? m : k, lda) || !is_matrix(b, b_rows, trans_b ? k : n, ldb) ||
        !is_matrix(c, m, n, ldc)) {
        return MAPPING_ERROR;
    }
    handle->stream->work.push_back([=, math = handle->math] {
        for (long j = 0; j < n; j++) {
            for (long i = 0; i < m; i++) {
                T sum = 0;
                for (long l = 0; l < k; l++) {
                    sum += factor(a[trans_a ? l + i * lda : i + l * lda], math) *
                           factor(b[trans_b ? j + l * ldb : l + j * ldb], math);
                }
                c[i + j * ldc] = alpha * sum + (beta == 0 ? 0 : beta * c[i + j * ldc]);
            }
        }
    });
    return SUCCESS;
}

extern "C" {

Status cublasGetProperty(int property, int *value) { return *value = property == 0 ? MAJOR : 0, SUCCESS; }
Status cublasCreate_v2(Handle **handle) { return *handle = new Handle{}, SUCCESS; }
Status cublasDestroy_v2(Handle *handle) { return delete handle, SUCCESS; }
Status cublasSetStream_v2(Handle *handle, Stream *stream) { return handle->stream = stream, SUCCESS; }
Status cublasSetMathMode(Handle *handle, Math math) { return handle->math = math, SUCCESS; }

#define GEMM(name, T)                                                                              \
    Status name(Handle *handle, int trans_a, int trans_b, int m, int n, int k, const T *alpha,     \
                const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) {          \
        return gemm(handle, trans_a, trans_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);     \
    }
GEMM(cublasSgemm_v2, float)
GEMM(cublasDgemm_v2, double)
}
