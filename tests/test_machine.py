"""The share of a machine that a scheduler or a container leaves us."""

import os
import subprocess
import sys

import psutil
import pytest

from acap_jax.core import machine

MB = 2**20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes files of /proc and /sys/fs/cgroup, on a machine of 64 cores outside Slurm."""
    monkeypatch.setattr(machine, "PROC", tmp_path / "proc")
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_a_limit_on_a_group_above_ours_in_version_2(system):
    system(
        {
            "proc/self/cgroup": "0::/slurm/job_7/step_0",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_7/memory.max": 100 * MB,
            "slurm/job_7/memory.current": 70 * MB,
            "slurm/job_7/memory.stat": f"anon {20 * MB}\ninactive_file {50 * MB}",
            "slurm/job_7/cpu.max": "250000 100000",
        }
    )
    assert (machine.cores(), machine.free_memory()) == (3, 80 * MB)


def test_a_container_in_version_1_which_sees_its_group_as_the_root(system):
    system(
        {
            "proc/self/cgroup": "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n1:name=systemd:/a",
            "memory/memory.limit_in_bytes": 100 * MB,
            "memory/memory.usage_in_bytes": 40 * MB,
            "memory/memory.stat": f"total_inactive_file {10 * MB}",
            "cpu,cpuacct/cpu.cfs_quota_us": 400_000,
            "cpu,cpuacct/cpu.cfs_period_us": 100_000,
        }
    )
    assert (machine.cores(), machine.free_memory()) == (4, 70 * MB)
    system({"cpu,cpuacct/cpu.cfs_quota_us": -1})
    assert machine.cores() == 64


@pytest.mark.parametrize(("name", "each"), [("MEM_PER_NODE", 1), ("MEM_PER_CPU", 5)])
def test_slurm_without_control_groups(system, monkeypatch, name, each):
    limit = psutil.Process().memory_info().rss // MB + 200
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "5")
    monkeypatch.setenv(f"SLURM_{name}", str(limit // each))
    assert machine.cores() == 5
    assert machine.free_memory() == pytest.approx(200 * MB, abs=30 * MB)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_limit_on_the_address_space():
    script = "from acap_jax.core.machine import free_memory; print(free_memory())"
    line = f'ulimit -v 1000000; "{sys.executable}" -c "{script}"'
    assert 3e8 < int(subprocess.check_output(["bash", "-c", line])) < 1e9
