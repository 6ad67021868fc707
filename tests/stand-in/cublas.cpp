// A stand-in for cuBLAS, for tests only. The real GEMM and GemmEx are plain loops, with BLAS's argument checks.
// Every other routine goes to a Fortran BLAS, whichever `libblas.so.3` is.
//
// MAJOR is its version.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "stream.h"

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, MAPPING_ERROR = 11, NOT_SUPPORTED = 15 };
enum Math { DEFAULT_MATH = 0, TF32_TENSOR_OP_MATH = 3, DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };
enum Type { R_32F = 0, R_16F = 2, R_8I = 3, R_32I = 10, R_16BF = 14 };
enum Compute { COMPUTE_32F = 68, COMPUTE_32I = 72 };

struct Handle {
    Stream *stream;
    int math;
    bool points_to_device;
};

struct Bf16 {
    uint16_t bits;

    Bf16(float value) {
        uint32_t all = __builtin_bit_cast(uint32_t, value);
        bits = value != value ? 0x7FFF : (all + 0x7FFF + (all >> 16 & 1)) >> 16;
    }
    operator float() const { return __builtin_bit_cast(float, (uint32_t)bits << 16); }
};

template <typename T> static T factor(T value, int) { return value; }

static float factor(float value, int math) {
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    return __builtin_bit_cast(float, math & TF32_TENSOR_OP_MATH ? bits & ~0x1FFFu : bits);
}

template <typename T> static bool is_matrix(const T *first, long rows, long columns, long leading) {
    return rows * columns == 0 || is_device_memory(first, ((columns - 1) * leading + rows) * sizeof(T));
}

template <typename Sum, typename In, typename Out>
static Status gemm(Handle *handle, int trans_a, int trans_b, long m, long n, long k, Sum alpha, const In *a,
                   long lda, const In *b, long ldb, Sum beta, Out *c, long ldc) {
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
                Sum sum = 0;
                for (long l = 0; l < k; l++) {
                    sum += (Sum)factor(a[trans_a ? l + i * lda : i + l * lda], math) *
                           (Sum)factor(b[trans_b ? j + l * ldb : l + j * ldb], math);
                    // Unless it is told not to, cuBLAS may keep the parts of a sum in the output's type.
                    if (l == k / 2 && !(math & DISALLOW_REDUCED_PRECISION_REDUCTION)) sum = (Out)sum;
                }
                c[i + j * ldc] = alpha * sum + (beta == 0 ? 0 : beta * (Sum)c[i + j * ldc]);
            }
        }
    });
    return SUCCESS;
}

// `kinds` has a letter for each argument: a transposition, a triangle, a diagonal or a side (t, u, d,
// l), an integer (i), a scalar of the routine's type or a real one (s, r), rotm's five (h), an array
// (a), an array of a routine with no scalars (A), or its result (R).
static Status forward(Handle *handle, std::string name, const char *kinds, size_t real, size_t parts,
                      std::vector<intptr_t> words) {
    if (!handle->stream) return NOT_INITIALIZED;
    // trmm's output, which must be its input here.
    if (name.substr(1) == "trmm" && (words[9] != words[11] || (int)words[10] != (int)words[12])) return INVALID_VALUE;
    std::vector<std::string> values;
    for (const char *kind = kinds; *kind; kind++) {
        int integer = words[kind - kinds];
        const char *pointer = (const char *)words[kind - kinds];
        if (strchr("AR", *kind) ? !handle->points_to_device : strchr("srh", *kind) && handle->points_to_device) return MAPPING_ERROR;
        if (strchr("aAR", *kind) && !is_device_memory(pointer, 1)) return MAPPING_ERROR;
        switch (*kind) {
        case 't': values.emplace_back(1, "NTC"[integer]); break;
        case 'u': values.emplace_back(1, "LU"[integer]); break;
        case 'd': values.emplace_back(1, "NU"[integer]); break;
        case 'l': values.emplace_back(1, "LR"[integer]); break;
        case 'i': values.emplace_back((const char *)&integer, sizeof integer); break;
        case 's': values.emplace_back(pointer, real * parts); break;
        case 'r': values.emplace_back(pointer, real); break;
        case 'h': values.emplace_back(pointer, real * 5); break;
        default: values.emplace_back();
        }
    }
    for (char &letter : name) letter = tolower(letter);
    static void *blas = dlopen("libblas.so.3", RTLD_NOW);
    void *routine = dlsym(blas, (name + "_").c_str());
    handle->stream->work.push_back([=] {
        // What follows the arguments are the lengths of the strings.
        std::vector<intptr_t> all(17, 1);
        for (size_t index = 0; index < values.size(); index++) {
            all[index] = values[index].empty() ? words[index] : (intptr_t)values[index].data();
        }
        auto call = [&](auto *result) {
            using Result = std::remove_pointer_t<decltype(result)>;
            *result = ((Result(*)(intptr_t, ...))routine)(all[0], all[1], all[2], all[3], all[4], all[5], all[6], all[7],
                all[8], all[9], all[10], all[11], all[12], all[13], all[14], all[15], all[16]);
        };
        void *result = (void *)words[values.size() - 1];
        int place;
        if (kinds[values.size() - 1] != 'R') call(&place);
        else if (name[0] == 'i') call(&place), *(int64_t *)result = place;
        else if (parts == 2 && name.find("dot") == 1) real == 4 ? call((float _Complex *)result) : call((double _Complex *)result);
        else real == 4 ? call((float *)result) : call((double *)result);
    });
    return SUCCESS;
}

extern "C" {

Status cublasGetProperty(int property, int *value) { return *value = property == 0 ? MAJOR : 0, SUCCESS; }
Status cublasCreate_v2(Handle **handle) { return *handle = new Handle{}, SUCCESS; }
Status cublasDestroy_v2(Handle *handle) { return delete handle, SUCCESS; }
Status cublasSetStream_v2(Handle *handle, Stream *stream) { return handle->stream = stream, SUCCESS; }
Status cublasSetMathMode(Handle *handle, int math) { return handle->math = math, SUCCESS; }

Status cublasSetPointerMode_v2(Handle *handle, int mode) { return handle->points_to_device = mode, SUCCESS; }

#define GEMM(name, T)                                                                              \
    Status name(Handle *handle, int trans_a, int trans_b, int m, int n, int k, const T *alpha,     \
                const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) {          \
        return gemm(handle, trans_a, trans_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);     \
    }
GEMM(cublasSgemm_v2, float)
GEMM(cublasDgemm_v2, double)

Status cublasGemmEx(Handle *handle, int trans_a, int trans_b, int m, int n, int k, const void *alpha, const void *a,
                    Type a_type, int lda, const void *b, Type b_type, int ldb, const void *beta, void *c, Type c_type,
                    int ldc, Compute compute, int) {
    if (handle->points_to_device) return MAPPING_ERROR;
    if (a_type == R_8I && ((intptr_t)a | (intptr_t)b | lda | ldb) % 4) return NOT_SUPPORTED;
#define MIXED(sums, Sum, in, In, out, Out)                                                         \
    if (compute == sums && a_type == in && b_type == in && c_type == out) {                        \
        return gemm(handle, trans_a, trans_b, m, n, k, *(const Sum *)alpha, (const In *)a, lda,    \
                    (const In *)b, ldb, *(const Sum *)beta, (Out *)c, ldc);                        \
    }
    MIXED(COMPUTE_32F, float, R_16F, _Float16, R_16F, _Float16)
    MIXED(COMPUTE_32F, float, R_16F, _Float16, R_32F, float)
    MIXED(COMPUTE_32F, float, R_16BF, Bf16, R_16BF, Bf16)
    MIXED(COMPUTE_32F, float, R_16BF, Bf16, R_32F, float)
    MIXED(COMPUTE_32I, int32_t, R_8I, int8_t, R_32I, int32_t)
    return NOT_SUPPORTED;
}

// A caller passes only as many words as the routine has.
using W = intptr_t;
#define SUFFIXED(name, suffix, kinds, real, parts)                                                 \
    Status cublas##name##suffix(Handle *handle, W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k, W l, W m) { \
        return forward(handle, #name, kinds, sizeof(real), parts, {a, b, c, d, e, f, g, h, i, j, k, l, m}); \
    }
#define REAL(s, d, kinds) SUFFIXED(s, _v2, kinds, float, 1) SUFFIXED(d, _v2, kinds, double, 1)
#define COMPLEX(c, z, kinds) SUFFIXED(c, _v2, kinds, float, 2) SUFFIXED(z, _v2, kinds, double, 2)
#define SD(op, kinds) REAL(S##op, D##op, kinds)
#define CZ(op, kinds) COMPLEX(C##op, Z##op, kinds)
#define ALL(op, kinds) SD(op, kinds) CZ(op, kinds)

ALL(swap, "iaiai") ALL(copy, "iaiai") ALL(scal, "isai") COMPLEX(Csscal, Zdscal, "irai") ALL(axpy, "isaiai")
SD(dot, "iaiaiR") CZ(dotu, "iaiaiR") CZ(dotc, "iaiaiR") SD(rot, "iaiairr") COMPLEX(Csrot, Zdrot, "iaiairr")
ALL(rotg, "AAAA") SD(rotm, "iaiaih") SD(rotmg, "AAAAA")
SD(nrm2, "iaiR") COMPLEX(Scnrm2, Dznrm2, "iaiR") SD(asum, "iaiR") COMPLEX(Scasum, Dzasum, "iaiR")
SUFFIXED(Isamax, _v2_64, "iaiR", float, 1) SUFFIXED(Idamax, _v2_64, "iaiR", double, 1)
SUFFIXED(Icamax, _v2_64, "iaiR", float, 2) SUFFIXED(Izamax, _v2_64, "iaiR", double, 2)

ALL(gemv, "tiisaiaisai") ALL(gbmv, "tiiiisaiaisai")
SD(symv, "uisaiaisai") CZ(hemv, "uisaiaisai") SD(sbmv, "uiisaiaisai") CZ(hbmv, "uiisaiaisai")
SD(spmv, "uisaaisai") CZ(hpmv, "uisaaisai")
ALL(trmv, "utdiaiai") ALL(tbmv, "utdiiaiai") ALL(tpmv, "utdiaai")
ALL(trsv, "utdiaiai") ALL(tbsv, "utdiiaiai") ALL(tpsv, "utdiaai")
SD(ger, "iisaiaiai") CZ(geru, "iisaiaiai") CZ(gerc, "iisaiaiai")
SD(syr, "uiraiai") CZ(her, "uiraiai") SD(spr, "uiraia") CZ(hpr, "uiraia")
SD(syr2, "uisaiaiai") CZ(her2, "uisaiaiai") SD(spr2, "uisaiaia") CZ(hpr2, "uisaiaia")

CZ(gemm, "ttiiisaiaisai") ALL(symm, "luiisaiaisai") CZ(hemm, "luiisaiaisai")
ALL(syrk, "utiisaisai") CZ(herk, "utiirairai") ALL(syr2k, "utiisaiaisai") CZ(her2k, "utiisaiairai")
ALL(trmm, "lutdiisaiai") ALL(trsm, "lutdiisaiai")
}
