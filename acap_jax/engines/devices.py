"""Where a batch's arrays lie: on the host under NumPy, or on a GPU under CuPy."""

import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import numpy as np

from acap_jax.core import machine

# JAX would take three quarters of a GPU at its first array, and leave the kernels the rest.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

ALIGNMENT = 64
CUDA_EXTRA = "pip install '.[cuda]', or '.[cuda12]' with a driver for CUDA 12"


class Unavailable(Exception):
    """This machine cannot compile or run kernels; the message says what to install."""


@dataclasses.dataclass(frozen=True)
class Device:
    """The host. Code that goes through `xp` and these methods runs on a GPU unchanged."""

    is_gpu: ClassVar[bool] = False

    name: str
    xp: Any = np

    def memory(self) -> int:
        return machine.free_memory()

    def active(self, queue: int = 0) -> contextlib.AbstractContextManager[None]:
        """Within it, this thread's arrays are made here. Work in different queues overlaps."""
        return contextlib.nullcontext()

    def wait(self) -> None:
        """Until this thread's queue is empty."""

    def release(self) -> None:
        """Give back the memory that is kept for later arrays."""

    def from_jax(self, array: jax.Array) -> Any:
        return np.asarray(array)

    def array(self, shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> Any:
        """Aligned, so that vector code is quick on it."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        padded = (np.zeros if zeroed else np.empty)(size + ALIGNMENT, np.uint8)
        return padded[-padded.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)

    def to_host(self, array: Any) -> np.ndarray:
        """A copy, which keeps no larger array alive."""
        return np.array(array, order="C")


@dataclasses.dataclass(frozen=True)
class Gpu(Device):
    is_gpu: ClassVar[bool] = True

    number: int = 0

    def memory(self) -> int:
        with self.active():
            free, kept = self.xp.cuda.Device().mem_info[0], self.xp.get_default_memory_pool()
            return int(free + kept.free_bytes())

    @contextlib.contextmanager
    def active(self, queue: int = 0) -> Iterator[None]:
        with self.xp.cuda.Device(self.number), _stream(self, queue):
            yield

    def wait(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def release(self) -> None:
        with self.active():
            self.xp.get_default_memory_pool().free_all_blocks()

    def from_jax(self, array: jax.Array) -> Any:
        return self.xp.from_dlpack(array)

    def array(self, shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> Any:
        return (self.xp.zeros if zeroed else self.xp.empty)(shape, dtype)

    def to_host(self, array: Any) -> np.ndarray:
        return np.asarray(self.xp.asnumpy(array))


@functools.cache
def _stream(gpu: Gpu, _queue: int) -> Any:
    """Kept, since CuPy reuses memory only within the stream that it was made in."""
    return gpu.xp.cuda.Stream(non_blocking=True)


HOST = Device(machine.processor())


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """JAX's devices, in its order, if CuPy works on them."""
    try:
        import cupy

        numbers = [device.local_hardware_id for device in jax.local_devices()]
        found = tuple(
            Gpu(cupy.cuda.runtime.getDeviceProperties(number)["name"].decode(), cupy, number)
            for number in numbers
        )
        for gpu, device in zip(found, jax.local_devices(), strict=True):
            # If the user's JAX preallocates after all, it does so here, before memory is counted.
            first = jax.device_put(np.ones((2, 2), np.float32), device)
            with gpu.active():
                gpu.to_host(gpu.from_jax(first) @ gpu.from_jax(first) + 1)
    except Exception as error:  # CuPy's errors have no common base
        reason = " ".join(str(error).split())[:200]
        raise Unavailable(f"CuPy does not work here ({reason}): {CUDA_EXTRA}") from None
    return found


def unused_gpu() -> str | None:
    """Why a GPU that this machine has is out of reach."""
    if on_gpu() or not machine.has_nvidia_gpu():
        return None
    for variable in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        if os.environ.get(variable) in ("cpu", "", "-1"):
            return f"this machine's GPU is not used, since {variable}={os.environ[variable]}"
    return f"this machine has an NVIDIA GPU that JAX cannot use: {CUDA_EXTRA}"
