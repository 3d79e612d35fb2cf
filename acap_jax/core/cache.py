"""Where compiled code is kept between runs. The folder can be deleted at any time."""

import functools
import hashlib
import os
import platform
from pathlib import Path

from platformdirs import user_cache_path

CPU_INFO = Path("/proc/cpuinfo")


@functools.cache
def cpu_facts() -> list[str]:
    lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
    return sorted({line for line in lines if line.startswith(("model name", "flags", "Features"))})


def cache_folder() -> Path:
    """One for each kind of processor, since the machines of a cluster share a home folder."""
    processor = hashlib.sha256(repr([platform.machine(), cpu_facts()]).encode()).hexdigest()
    return Path(os.environ.get("ACAP_CACHE_DIR") or user_cache_path("acap_jax")) / processor[:12]
