// One thread for each replica. A warp's memory is interleaved, so its loads can coalesce.
#ifndef INLINE
#define INLINE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#endif
#include "prelude.h"

typedef sf vf;
typedef si vi;
typedef su vu;
typedef sb vb;

#define LANEWISE(Result, function, ...) function(__VA_ARGS__)
template <class T> INLINE T spread(T x) { return x; }

// The steps of CUDA's own correctly rounded division. A whole number over one in [1, 2^32] never
// takes its branch for extreme exponents, and without it divisions can overlap.
INLINE sf ratio(sf a, sf b) {
  sf inverse = 1 / b;
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
#endif
  inverse = fmaf(inverse, fmaf(-b, inverse, 1), inverse);
  sf near = a * inverse;
  return fmaf(inverse, fmaf(-b, near, a), near);
}

INLINE sf power(sf x, sf y) { return powf(x, y); }
INLINE sf log_gamma(sf x) { return lgammaf(x); }
INLINE sf sine(sf x) { return sinf(x); }
INLINE sf cosine(sf x) { return cosf(x); }

template <int stride> INLINE si load(const si* at, si index) { return at[stride ? index * (long long)LANES : index]; }

template <int stride, int spare> INLINE void store(si* at, si index, bool mask, si value) {
  if (mask) at[index * (long long)LANES] = value;
}

template <int stride, int spare> INLINE void increase(si* at, si index, bool mask, si value) {
  if (mask) at[index * (long long)LANES] = (su)at[index * (long long)LANES] + (su)value;
}

INLINE void replica(si* __restrict__ own, const si* __restrict__ shared) {
#include "body.h"
}

extern "C" __global__ void __launch_bounds__(LANES) kernel(si* memory, const si* shared) {
  replica(memory + (long long)blockIdx.x * GROUP_WORDS + threadIdx.x, shared);
}
