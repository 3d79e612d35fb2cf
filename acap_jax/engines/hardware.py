"""The device that JAX runs on, and how much of it is ours."""

import os
import platform
from pathlib import Path

import jax
import psutil

from acap_jax.core.cache import cpu_facts

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    names = [
        line.partition(":")[2].strip() for line in cpu_facts() if line.startswith("model name")
    ]
    return f"cpu: {names[0] if names else platform.machine()}"


def description() -> str:
    return jax.devices()[0].device_kind if on_gpu() else processor()


def host_memory() -> int:
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    available: int = psutil.virtual_memory().available
    return min(available, int(limit)) if limit.isdigit() else available


def device_memory() -> int:
    return int(jax.devices()[0].memory_stats()["bytes_limit"]) if on_gpu() else host_memory()
