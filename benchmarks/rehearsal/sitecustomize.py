"""With this folder on PYTHONPATH, every Python process takes its CPU for two GPUs.

Only the devices are replaced: JAX's are two of its CPU devices, and CuPy is `cupy.py` beside this
file. NVRTC compiles each kernel as it would for an H100.
"""

import os

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}

import cupy
import jax

from acap_jax.engines.fused import targets

jax.default_backend = lambda: "gpu"
targets.cubin = cupy.with_a_cpu_twin(targets.cubin)
