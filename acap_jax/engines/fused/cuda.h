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

INLINE sf power(sf x, sf y) { return powf(x, y); }
INLINE sf log_gamma(sf x) { return lgammaf(x); }
INLINE sf sine(sf x) { return sinf(x); }
INLINE sf cosine(sf x) { return cosf(x); }

template <int stride> INLINE si load(const si* at, si index) { return at[stride ? index * LANES : index]; }

template <int stride, int spare> INLINE void store(si* at, si index, bool mask, si value) {
  if (mask) at[index * LANES] = value;
}

template <int stride, int spare> INLINE void increase(si* at, si index, bool mask, si value) {
  if (mask) at[index * LANES] = (su)at[index * LANES] + (su)value;
}

INLINE void replica(si* __restrict__ own, const si* __restrict__ shared) {
#include "body.h"
}

extern "C" __global__ void __launch_bounds__(LANES) kernel(si* memory, const si* shared) {
  replica(memory + (long long)blockIdx.x * GROUP_WORDS + threadIdx.x, shared);
}
