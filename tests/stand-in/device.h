// Lets CUDA C++ compile for the host. It includes no library header, which keeps that quick.
#include "module.h"

extern "C" HostKernel host_kernel;

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
// One block runs at a time.
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() host_kernel.barrier()
#define threadIdx host_kernel.thread
#define blockIdx host_kernel.block
#define gridDim host_kernel.grid

#define OVERLOADS(name)                                                                            \
    static inline float name(float x) { return __builtin_##name##f(x); }                           \
    static inline double name(double x) { return __builtin_##name(x); }
OVERLOADS(fabs) OVERLOADS(floor) OVERLOADS(sqrt) OVERLOADS(exp) OVERLOADS(log)
OVERLOADS(sin) OVERLOADS(cos) OVERLOADS(tanh) OVERLOADS(erf) OVERLOADS(rint) OVERLOADS(atan)
static inline float pow(float x, float y) { return __builtin_powf(x, y); }
static inline double pow(double x, double y) { return __builtin_pow(x, y); }

// Unnamed, or the loader would give all kernels of one name the parameters of the first.
namespace {

template <typename T> constexpr bool is_pointer = false;
template <typename T> constexpr bool is_pointer<T *> = true;

// As a driver does, this takes each argument by the size of the kernel's own parameter.
template <auto kernel> struct Entry;
template <typename... P, void (*kernel)(P...)> struct Entry<kernel> {
    static constexpr Parameter parameters[] = {{sizeof(P), is_pointer<P>}...};

    template <typename T, T... index> struct With {
        static void run(void **arguments) { kernel(*(P *)arguments[index]...); }
    };
#if __has_builtin(__make_integer_seq)
    using All = __make_integer_seq<With, int, sizeof...(P)>;
#else
    using All = With<int, __integer_pack(sizeof...(P))...>;
#endif

    static constexpr HostKernel named(const char *name, unsigned most_threads) {
        return {name, most_threads, parameters, sizeof...(P), All::run, {}, {}, {}, nullptr};
    }
};

} // namespace

#define EXPORT_KERNEL(name) HostKernel host_kernel = Entry<name>::named(#name, THREADS);
