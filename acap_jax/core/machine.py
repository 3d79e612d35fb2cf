"""This machine, and how much of it is ours under Slurm, control groups and `ulimit`."""

import functools
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from acap_jax.core.digests import digest

PROC, CONTROL_GROUPS = Path("/proc"), Path("/sys/fs/cgroup")
MEMORY_FILES = (  # the limit, the use, and the part of that which is spare file cache; v2, then v1
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.high", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


@functools.cache
def cpu_facts() -> list[str]:
    lines = _text(PROC / "cpuinfo").splitlines()
    return sorted({line for line in lines if line.startswith(("model name", "flags", "Features"))})


def processor() -> str:
    names = [
        line.partition(":")[2].strip() for line in cpu_facts() if line.startswith("model name")
    ]
    return f"cpu: {names[0] if names else platform.machine()}"


def cache_folder() -> Path:
    """Compiled code, for this kind of processor: the machines of a cluster share a home folder."""
    root = Path(os.environ.get("ACAP_CACHE_DIR") or user_cache_path("acap_jax"))
    return root / digest(platform.machine(), cpu_facts())[:12]


def has_nvidia_gpu() -> bool:
    return any((PROC / "driver" / "nvidia" / "gpus").glob("*"))


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's group and all those above it, since a limit on any of them binds."""
    for line in _text(PROC / "self" / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (CONTROL_GROUPS / controllers / group for group in (own, *own.parents))


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def cores() -> int:
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    limits = [len(allowed) or os.cpu_count() or 1, _slurm_cores()]
    for group in _control_groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota = " ".join(_text(group / file) for file in files).split()
        if quota and quota[0].isdigit():
            limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(filter(None, limits))


def free_memory() -> int:
    """The bytes that this process may still take."""
    process = psutil.Process()
    used, rooms = process.memory_info(), [psutil.virtual_memory().available]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores():
        rooms.append(megabytes * 2**20 - used.rss)
    if hasattr(process, "rlimit"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        rooms += [limit - used.vms] * (limit != psutil.RLIM_INFINITY)
    for group in _control_groups("memory"):
        for limit_file, use_file, spare in MEMORY_FILES:
            if (limit := _text(group / limit_file).strip()).isdigit():
                parts = dict(map(str.split, _text(group / "memory.stat").splitlines()))
                taken = int(_text(group / use_file) or 0) - int(parts.get(spare, 0))
                rooms.append(int(limit) - taken)
    return max(0, int(min(rooms)))
