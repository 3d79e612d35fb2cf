"""The fused engine: a traced function becomes one kernel, with its loops inside.

translation  from a function to its source, or to the reason why it can have none
steps        a jaxpr as a flat list of steps
lowering     walks the steps, and decides what may be updated in place
unrolling    which steps get real loops
rules        one rule for each primitive. The longer ones are in `flow`, `indexing`, `movement` and
             `reductions`, and those written in JAX are in `draws`, `linear` and `sorting`
tensors      arrays as scalars, as memory, or as functions of an index
scalars      the scalar operations
code         their statements, with constants folded and repeats shared
schedule     the order of the statements
source       the statements as C++, in which a value is one replica's or a vector of lanes
targets      compiling and launching, on the CPU and on CUDA
"""
