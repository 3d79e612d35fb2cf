"""JAX's settings for the package's own work, whatever the user's program has chosen."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax


@contextlib.contextmanager
def single_precision() -> Iterator[None]:
    """32-bit numbers, with matrix products in full float32, where a GPU would take TF32.

    These settings belong to a thread, so each thread that traces must enter this.
    """
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        yield


def is_debugged() -> bool:
    """Under JAX_DISABLE_JIT a user's code is to see plain values, and never a traced one."""
    return bool(jax.config.jax_disable_jit)  # type: ignore[attr-defined]


def shapes_of(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments) if is_debugged() else jax.eval_shape(function, *arguments)


def has_cpu() -> bool:
    """`JAX_PLATFORMS=cuda` leaves JAX none."""
    try:
        return bool(jax.devices("cpu"))
    except RuntimeError:
        return False


def on_cpu() -> contextlib.AbstractContextManager[object]:
    """For small one-off work. Without a CPU, the GPU does it."""
    return jax.default_device(jax.devices("cpu")[0]) if has_cpu() else contextlib.nullcontext()
