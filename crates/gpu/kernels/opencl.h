// The words that kernels are written in, for OpenCL C 1.2. cuda.h defines the same ones.
//
// A plan sets REAL, OUT, WIDTH and THREADS, and ALIGNED if every whole vector that the kernel loads
// or stores is at a multiple of its size. For an Out of a signed integer, OUT_LIMIT is its largest value.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define HELPER static inline
#define GLOBAL __global
#define SHARED __local __attribute__((aligned(32)))
#define IN_SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")
// For a loop with branches, which Clang warns of if it is told to unroll it and cannot.
#define MAY_UNROLL
#define NO_UNROLL _Pragma("unroll 1")
#define THREAD ((int)get_local_id(0))
#define GROUP ((Index)get_group_id(0))
#define GROUPS ((Index)get_num_groups(0))

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#if WIDTH == 1
#define WIDE(name) name
#define VLOAD(from) (*(from))
#define VSTORE(value, to) (*(to) = (value))
#else
#define WIDE(name) JOIN(name, WIDTH)
#define VLOAD(from) WIDE(vload)(0, from)
#define VSTORE(value, to) WIDE(vstore)(value, 0, to)
#endif

// Unlike a typedef, this can be part of a vector type's name.
#define schar char
typedef long Index;
typedef REAL Real;
typedef OUT Out;
typedef WIDE(REAL) Vector;
typedef JOIN(REAL, 2) Pair;

HELPER Vector splat(Real value) { return (Vector)(value); }
HELPER Vector pack(const Real *parts) { return VLOAD(parts); }
HELPER void unpack(Vector value, Real *parts) { VSTORE(value, parts); }
HELPER Vector if_less(Vector a, Vector b, Vector then, Vector otherwise) { return a < b ? then : otherwise; }
HELPER Vector if_equal(Vector a, Vector b, Vector then, Vector otherwise) { return a == b ? then : otherwise; }

HELPER Vector load_shared(IN_SHARED const Real *from) { return *(IN_SHARED const Vector *)from; }
HELPER void store_shared(IN_SHARED Real *to, Vector value) { *(IN_SHARED Vector *)to = value; }

// An integer is truncated, and saturates.
#ifdef OUT_LIMIT
#define CONVERT(type) JOIN(JOIN(convert_, type), _sat)
#else
#define CONVERT(type) JOIN(convert_, type)
#endif
HELPER Out to_out(Real value) { return CONVERT(OUT)(value); }

#define OUTS WIDE(OUT)
#if ALIGNED
HELPER Vector load(GLOBAL const Real *from) { return *(GLOBAL const Vector *)from; }
HELPER void store(GLOBAL Out *to, Vector value) { *(GLOBAL OUTS *)to = CONVERT(OUTS)(value); }
#else
HELPER Vector load(GLOBAL const Real *from) { return VLOAD(from); }
HELPER void store(GLOBAL Out *to, Vector value) { VSTORE(CONVERT(OUTS)(value), to); }
#endif
