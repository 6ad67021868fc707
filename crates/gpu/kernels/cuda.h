// The words that kernels are written in, for CUDA C++. opencl.h defines the same ones.
//
// A whole vector that is loaded or stored must be at a multiple of its size.

// No kernel uses every helper, and warnings of that would bury an error.
#pragma nv_diag_suppress 177

// Two groups must fit a multiprocessor, so that one computes while the other waits at a barrier.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 2)
#define HELPER static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__ __align__(32)
#define IN_SHARED
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define UNROLL _Pragma("unroll")
#define MAY_UNROLL UNROLL
#define NO_UNROLL _Pragma("unroll 1")
#define THREAD ((int)threadIdx.x)
#define GROUP ((Index)blockIdx.x)
#define GROUPS ((Index)gridDim.x)

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

typedef long long Index;
typedef unsigned char uchar;
typedef signed char schar;
typedef REAL Real;
typedef OUT Out;

template <typename T> struct alignas(sizeof(T) * WIDTH) Packed {
    T part[WIDTH];
};
typedef Packed<Real> Vector;
struct alignas(2 * sizeof(Real)) Pair {
    Real s0, s1;
};

// The body of a function that returns this expression of `i` in each part.
#define EACH_PART(expression)                                                                      \
    Vector result;                                                                                 \
    UNROLL for (int i = 0; i < WIDTH; i++) result.part[i] = (expression);                          \
    return result

HELPER Vector splat(Real value) { EACH_PART(value); }
HELPER Vector pack(const Real *parts) { EACH_PART(parts[i]); }
HELPER void unpack(Vector value, Real *parts) {
    UNROLL for (int i = 0; i < WIDTH; i++) parts[i] = value.part[i];
}
HELPER Vector if_less(Vector a, Vector b, Vector then, Vector otherwise) {
    EACH_PART(a.part[i] < b.part[i] ? then.part[i] : otherwise.part[i]);
}
HELPER Vector if_equal(Vector a, Vector b, Vector then, Vector otherwise) {
    EACH_PART(a.part[i] == b.part[i] ? then.part[i] : otherwise.part[i]);
}

HELPER Vector operator-(Vector a) { EACH_PART(-a.part[i]); }
HELPER Vector operator+(Vector a, Vector b) { EACH_PART(a.part[i] + b.part[i]); }
HELPER Vector operator-(Vector a, Vector b) { EACH_PART(a.part[i] - b.part[i]); }
HELPER Vector operator*(Vector a, Vector b) { EACH_PART(a.part[i] * b.part[i]); }
HELPER Vector operator/(Vector a, Vector b) { EACH_PART(a.part[i] / b.part[i]); }
#define OF_EACH_PART(name) HELPER Vector name(Vector a) { EACH_PART(name(a.part[i])); }
OF_EACH_PART(fabs) OF_EACH_PART(floor) OF_EACH_PART(sqrt) OF_EACH_PART(exp) OF_EACH_PART(log)
OF_EACH_PART(tanh) OF_EACH_PART(erf) OF_EACH_PART(rint) OF_EACH_PART(atan)

HELPER Out to_out(Real value) {
#ifdef OUT_LIMIT
    // As a Real, the limit may round up to the first value that is out of range.
    if (value >= (Real)OUT_LIMIT) return OUT_LIMIT;
    if (value <= -(Real)OUT_LIMIT - 1) return -OUT_LIMIT - 1;
#endif
    return (Out)value;
}

HELPER Vector load_shared(const Real *from) { return *(const Vector *)from; }
HELPER void store_shared(Real *to, Vector value) { *(Vector *)to = value; }

HELPER Vector load(const Real *from) { return *(const Vector *)from; }
HELPER void store(Out *to, Vector value) {
    Packed<Out> converted;
    UNROLL for (int i = 0; i < WIDTH; i++) converted.part[i] = to_out(value.part[i]);
#ifdef __CUDACC__
    // Hides where the pointer came from. In a loop with a variable step, NVRTC 13.0 would otherwise
    // store the parts one by one.
    asm("" : "+l"(to));
    __builtin_assume(__isGlobal(to));
#endif
    *(Packed<Out> *)to = converted;
}
