"""The runner on a GPU, against the CPU. `benchmarks/gpu.sh --rehearse` runs these without one."""

import contextlib
import logging
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_numbers, stop_after, write_stream

from acap_jax import ACAP, S1, UCB1, InputError, Tent, load_results, run
from acap_jax.engines import devices, selection
from acap_jax.engines.costs import Way
from acap_jax.engines.devices import Gpu
from acap_jax.engines.fused import engine as fused
from acap_jax.engines.fused.workspace import Workspace

pytestmark = pytest.mark.gpu
SWEEP = "-m policy.z=0.1,0.2,0.3 policy.scale=range(0.05,0.54,0.05) horizon=150"


@contextlib.contextmanager
def only_the_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "on_gpu", lambda: False)
        yield


def on_both(*arguments, **settings):
    with only_the_cpu():
        expected = run(*arguments, **settings)
    return run(*arguments, **settings), expected


def assert_agree(found, expected):
    """A GPU's logarithm differs in its last bit, which sends a rare replica another way."""
    assert found.attrs["device"] == devices.gpus()[0].name
    if "standing in" in found.attrs["device"] or found["regret"].equals(expected["regret"]):
        assert_same_numbers(found, expected)
    else:
        assert (found["error"] != expected["error"]).mean() <= 0.01
        np.testing.assert_allclose(found["regret_mean"], expected["regret_mean"], 0.01, 0.01)


def assert_statistics_are_those_of_the_curves(found):
    curves = found["regret_curves"].values
    np.testing.assert_allclose(found["regret_mean"], curves.mean(axis=1), 1e-12, 1e-12)
    se = curves.std(axis=1, ddof=1) / np.sqrt(curves.shape[1])
    np.testing.assert_allclose(found["regret_se"], se, 1e-9, 1e-12)
    quantiles = np.quantile(curves, found["quantile"].values, axis=1).transpose(1, 2, 0)
    np.testing.assert_allclose(found["regret_quantiles"], quantiles, 1e-12, 1e-12)


@pytest.fixture
def small_waves(monkeypatch):
    """So that a small run is cut into many batches, over all the devices."""
    monkeypatch.setattr(fused, "GPU_WAVE", 512)


@pytest.fixture
def kernels_first(monkeypatch):
    """As `auto` ranks the engines for a large run."""
    ways = [Way("fused", True), Way("scan", True)]
    monkeypatch.setattr(selection, "quickest_first", lambda *_: ways)


def test_auto_takes_the_gpu_from_the_command_line(tmp_path):
    command = [sys.executable, "-m", "acap_jax", "seeds=32768", "hydra.run.dir=out"]
    is_real = "standing in" not in devices.gpus()[0].name
    # Four cores at most, since a large processor would rightly win.
    variables = os.environ | {"SLURM_CPUS_PER_TASK": "4" if is_real else "1"}
    command += [f"horizon={20_000 if is_real else 4000}"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"engine=fused on {devices.gpus()[0].name}" in done.stdout
    found = load_results(tmp_path / "out")
    assert_statistics_are_those_of_the_curves(found)
    with only_the_cpu():
        first = run(ACAP(), Tent(), seeds=512, horizon=found["horizon"].item(), engine="fused")
    assert (found["error"][0, :512].values != first["error"][0].values).mean() <= 0.01 * is_real


def test_a_sweep_has_one_seed_in_each_warp_and_equals_the_cpus(acap, monkeypatch, small_waves):
    line, write, warps, used = f"{SWEEP} seeds=40 engine=fused", Workspace.write, [], set()
    with only_the_cpu():
        expected = acap(line)
    os.rename("out", "cpu")

    def watched(self, memories, values):
        if hasattr(values, "seed"):
            warps.extend(values.seed.reshape(-1, 32))
            used.add((self.device.number, self.device.xp.cuda.get_current_stream()))
        write(self, memories, values)

    monkeypatch.setattr(Workspace, "write", watched)
    found = acap(line)
    assert_agree(found, expected)
    assert_statistics_are_those_of_the_curves(found)
    assert {len(set(warp)) for warp in warps} == {1}
    assert len(used) > 1, "one stream did all the work, so nothing overlapped"
    assert len({number for number, _ in used}) >= min(2, len(devices.gpus()))


def test_scan_keeps_its_statistics_on_the_device():
    found, expected = on_both(
        UCB1(), Tent(), {"env.alpha": [0.5, 1]}, 50, horizon=90, engine="scan"
    )
    assert_agree(found, expected)


def test_little_comes_back_for_each_replica(monkeypatch):
    to_host, copied = Gpu.to_host, []
    monkeypatch.setattr(Gpu, "to_host", lambda self, x: copied.append(y := to_host(self, x)) or y)
    found = run(ACAP(), Tent(), seeds=4096, horizon=150, engine="fused", curve_megabytes=1)
    beyond = sum(array.nbytes for array in copied) - found["regret_curves"].nbytes
    assert 100 < beyond / 4096 < 200


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_a_stopped_run_resumes_and_then_grows(acap, monkeypatch, small_waves, engine):
    line = f"{SWEEP} engine={engine} save_every=0"
    expected = acap(f"{line} seeds=48")
    os.rename("out", "fresh")
    with monkeypatch.context() as patch:
        stop_after(patch, 5)
        with pytest.raises(SystemExit, match="130"):
            acap(f"{line} seeds=40")
    assert list(Path("out/.checkpoint").glob("state-*"))
    acap(f"{line} seeds=40")
    assert_same_numbers(acap(f"{line} seeds=48"), expected)


def test_batches_shrink_to_the_devices_memory(monkeypatch):
    settings = {"seeds": 700, "horizon": 150, "engine": "fused"}
    roomy, start, sizes = run(ACAP(), Tent(), **settings), fused.FusedEngine.start, []

    def watched(self, replicas, *others):
        sizes.append(replicas.seed.size)
        return start(self, replicas, *others)

    monkeypatch.setattr(fused.FusedEngine, "start", watched)
    monkeypatch.setattr(Gpu, "memory", lambda _: 20_000_000)
    monkeypatch.setattr("acap_jax.runner.simulation.Simulation.curve_bytes", lambda *_: 10**7)
    assert_same_numbers(run(ACAP(), Tent(), **settings), roomy)
    assert max(sizes) < 128
    monkeypatch.setattr(Gpu, "memory", lambda _: 1_000_000)
    with pytest.raises(InputError, match="smallest batch"):
        run(ACAP(), Tent(), **settings)


@pytest.mark.parametrize("is_checked", [False, True])
def test_a_failed_first_launch_falls_back(monkeypatch, caplog, kernels_first, tmp_path, is_checked):
    monkeypatch.setenv("ACAP_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "acap_jax")
    settings = {"seeds": 50, "horizon": 90}
    if is_checked:
        assert run(UCB1(), Tent(), **settings).attrs["engine"] == "fused"

    def fail(self):
        raise RuntimeError("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")

    monkeypatch.setattr(Workspace, "launch", fail)
    xr.testing.assert_equal(
        run(UCB1(), Tent(), **settings), run(UCB1(), Tent(), engine="scan", **settings)
    )
    assert "first launch failed (RuntimeError: CUDA_ERROR_LAUNCH_OUT" in caplog.text


def test_trained_pools_when_jax_has_no_cpu(monkeypatch, kernels_first, tmp_path):
    """As under JAX_PLATFORMS=cuda."""
    every_device = jax.devices

    def without_cpu(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return every_device(backend)

    monkeypatch.setattr(jax, "devices", without_cpu)
    found = run(UCB1(), S1(pool_seed=77), seeds=32, horizon=300)
    assert found.attrs["engine"] == "fused"
    assert 0.1 < found["error"].mean() < 0.4


def test_four_learners_on_a_file(acap, tmp_path):
    write_stream(tmp_path / "a.csv")
    line = "learners=4 env=file env.path=a.csv seeds=32 engine=fused"
    with only_the_cpu():
        expected = acap(line)
    os.rename("out", "cpu")
    found = acap(line)
    assert found.attrs["device"] == devices.gpus()[0].name
    assert (found["error"] != expected["error"]).sum() <= 1
