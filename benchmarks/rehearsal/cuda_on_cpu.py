"""A kernel's CUDA source as C++ that runs one thread after another."""

BEFORE = """
#include <math.h>
#include <string.h>
#define INLINE static inline
#define UNROLL
#define __global__
#define __launch_bounds__(x)
#define kernel thread
static thread_local struct { int x; } blockIdx, threadIdx;
"""
AFTER = """
#undef kernel
extern "C" void kernel(si* memory, const si* shared, int blocks) {
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < LANES; threadIdx.x++) thread(memory, shared);
}
"""


def for_cpu(cuda_source):
    return BEFORE + cuda_source + AFTER
