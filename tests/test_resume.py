"""Runs that are stopped, damaged, spread out or partly broken end as if nothing had happened."""

import dataclasses
import errno
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_numbers, stop_after

from acap_jax import Uniform, load_results
from acap_jax.core import storage
from acap_jax.runner import execution
from acap_jax.runner.folder import Folder
from acap_jax.runner.resume import SavedWork

SWEEP = "-m policy=ucb1 horizon=600,5000 env.delay=2 seeds=300 checkpoints=20 save_every=0"
ACAP = [sys.executable, "-m", "acap_jax"]


def fresh(acap, line):
    found = acap(line)
    os.rename("out", "uninterrupted")
    return found


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_a_run_goes_on_from_the_middle_of_its_horizon(acap, monkeypatch, capsys, engine):
    line, whole = f"{SWEEP} engine={engine}", stop_after(monkeypatch, None)
    expected, all_slots = fresh(acap, line), sum(whole)
    before = stop_after(monkeypatch, 4)
    with pytest.raises(SystemExit, match="130"):
        acap(line)
    assert f"To go on: acap {line} hydra.run.dir=out" in capsys.readouterr().err
    assert list(Path("out/.checkpoint").glob("state-*"))
    stopped_at = sum(before)
    xr.testing.assert_identical(acap(line), expected)
    assert sum(before) - stopped_at < all_slots
    assert "% of the work in this folder" in capsys.readouterr().err
    assert not Path("out/.checkpoint").exists()


def test_damaged_checkpoints_are_redone_and_other_settings_never_reuse_them(
    acap, monkeypatch, capsys
):
    expected = fresh(acap, SWEEP)
    stop_after(monkeypatch, 20)
    with pytest.raises(SystemExit):
        acap(SWEEP.replace("seeds", "env.alpha=0.5 seeds"))
    stop_after(monkeypatch, 20)
    with pytest.raises(SystemExit):
        acap(SWEEP)
    for file in sorted(Path("out/.checkpoint").iterdir())[::-2]:
        file.write_bytes(file.read_bytes()[:-100])
    xr.testing.assert_identical(acap(SWEEP), expected)
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("writes", [3, "results"])
def test_a_full_disk(acap, monkeypatch, capsys, writes):
    expected, fsync, calls = fresh(acap, SWEEP), os.fsync, []

    def filling(descriptor):
        calls.append(descriptor)
        is_results = os.pread(descriptor, 4, 0) == b"\x89HDF"
        if is_results if writes == "results" else len(calls) > writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        with pytest.raises(SystemExit, match="2"):
            acap(SWEEP)
    assert "(No space left on device): free some space" in capsys.readouterr().err
    assert not list(Path("out").rglob("*.partial"))
    xr.testing.assert_identical(acap(SWEEP), expected)


def test_two_runs_on_one_folder(acap, capsys):
    with filelock.FileLock("out/.lock"), pytest.raises(SystemExit):
        acap(SWEEP)
    assert "another run is using" in capsys.readouterr().err


def test_a_finished_run_is_not_run_again(acap, monkeypatch):
    first = acap("policy=random seeds=2 horizon=5")
    Path("out/summary.csv").unlink()
    stop_after(monkeypatch, 1, AssertionError)
    xr.testing.assert_identical(acap("policy=random seeds=2 horizon=5"), first)
    assert Path("out/summary.csv").exists()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Broken(Uniform):
    def select(self, params, state, observation, key):
        if Path("broken").exists():
            raise ZeroDivisionError("a bug")
        return super().select(params, state, observation, key)


def test_one_failing_job_does_not_lose_the_others(acap, capsys, monkeypatch):
    Path("policy").mkdir()
    Path("policy/mine.yaml").write_text("_target_: test_resume.Broken")
    Path("broken").touch()
    line = "-m -cd . policy=mine,ucb1 seeds=1 horizon=50"
    with pytest.raises(SystemExit, match="1"):
        acap(line)
    assert "policy=Broken env=tent: ZeroDivisionError: a bug" in capsys.readouterr().err
    assert load_results("out")["policy"].values.tolist() == ["ucb1"]
    Path("broken").unlink()
    slots = stop_after(monkeypatch, None)
    assert acap(line)["policy"].values.tolist() == ["Broken", "ucb1"]
    assert sum(slots) == 50


@pytest.mark.slow
def test_a_dry_run(acap, capsys, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        acap("-m policy=ucb1,random env.alpha=0.5,1 seeds=40 horizon=1000 engine=scan dry_run=true")
    lines = {line[:15].strip(): line[16:] for line in capsys.readouterr().out.splitlines()}
    assert (lines["points"], lines["compilations"], lines["decisions"]) == (
        "4",
        "2 (scan)",
        "1.6e+05",
    )
    assert {"memory", "size on disk", "estimated time"} < lines.keys()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_several_devices_and_several_jobs_give_the_same_numbers(acap, tmp_path):
    line = "-m policy=ucb1 env.alpha=0.5,0.7,1 horizon=300 seeds=100 engine=scan"
    expected = acap(line)
    uses = "import jax; put = jax.device_put; used = set()\n"
    uses += "jax.device_put = lambda x, device=None: used.add(device) or put(x, device)\n"
    uses += "from acap_jax.cli.main import main; main(); assert len(used) > 1"
    subprocess.run(
        [sys.executable, "-c", uses, *line.split(), "hydra.run.dir=devices"],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"},
        check=True,
    )
    assert_same_numbers(load_results("devices"), expected)
    launcher = ["hydra/launcher=submitit_local", "hydra.sweeper.jobs=2", "hydra.run.dir=jobs"]
    merged = subprocess.run(
        [*ACAP, *line.split(), *launcher], check=True, capture_output=True, text=True
    )
    assert "slots" not in merged.stderr, "the merge had to simulate"
    assert_same_numbers(load_results("jobs"), expected)


@pytest.mark.slow
def test_shuffled_shares_fit_together_and_a_merge_simulates_nothing(acap, capsys, monkeypatch):
    line = "-m policy=random env.alpha=shuffle(range(0.1,1,0.1)) horizon=30 seeds=20 engine=scan"
    expected, slots = fresh(acap, line).sortby("env.alpha"), stop_after(monkeypatch, None)
    with monkeypatch.context() as patch:
        run_share = Folder.run_share
        patch.setattr(Folder, "run_share", lambda self, n, of: n == 1 or run_share(self, n, of))
        with pytest.raises(SystemExit, match="2"):
            acap(f"{line} hydra.sweeper.jobs=3")
    assert "the jobs' shares lack" in capsys.readouterr().err
    assert sum(slots) < 0.75 * 9 * 20 * 30
    assert_same_numbers(acap(f"{line} hydra.sweeper.jobs=3").sortby("env.alpha"), expected)
    assert sum(slots) == 9 * 20 * 30


def test_a_launchers_own_sigterm_handler_is_left_alone(acap, monkeypatch):
    handlers, simulate = [], execution.simulate

    def watched(*arguments, **settings):
        handlers.append(signal.getsignal(signal.SIGTERM))
        return simulate(*arguments, **settings)

    monkeypatch.setattr(execution, "simulate", watched)
    acap("policy=random seeds=2 horizon=5")
    before = signal.signal(signal.SIGTERM, print)
    try:
        acap("policy=random seeds=2 horizon=5")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert handlers == [signal.default_int_handler, print]


def test_files_are_synced_through_a_handle_that_can_write(tmp_path, monkeypatch):
    """Windows refuses any other."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.write(descriptor, b""))
    storage.write(tmp_path / "a.zip", [1])
    assert storage.read(tmp_path / "a.zip") == [1]


def test_the_slurm_config_composes():
    shown = subprocess.check_output([*ACAP, "+cluster=slurm", "--cfg", "hydra"], text=True)
    assert "SlurmLauncher" in shown


def test_nothing_is_unpickled_and_versions_are_checked(tmp_path, monkeypatch):
    content = {"a": [np.arange(6).reshape(2, 3), np.float32(1.5)], "b": "text"}
    storage.write(tmp_path / "saved.zip", content)
    np.testing.assert_equal(storage.read(tmp_path / "saved.zip"), content)
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="format version 1"):
        storage.read(tmp_path / "saved.zip")


@pytest.mark.slow
def test_twenty_kills_and_a_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")  # so that a large machine leaves work to stop
    line = [*ACAP, "-m", "policy=acap,acap_w", "horizon=3e4,8e6", "seeds=64", "save_every=0.2"]
    subprocess.run([*line, "hydra.run.dir=whole"], cwd=tmp_path, check=True)
    rng = random.Random(0)
    for kill in range(20):
        before = set(tmp_path.glob("killed/.checkpoint/state-*"))
        process = subprocess.Popen([*line, "hydra.run.dir=killed"], cwd=tmp_path)
        while kill % 2 and set(tmp_path.glob("killed/.checkpoint/state-*")) <= before:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.3 if kill % 2 else 2))
        process.kill()
        process.wait()
    process = subprocess.Popen(
        [*line, "hydra.run.dir=killed"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    )
    while "slots" not in process.stderr.readline():
        pass
    process.send_signal(signal.SIGINT)
    command = next(
        text for text in process.communicate()[1].splitlines() if "To go on" in text
    ).partition("acap_jax ")[2]
    subprocess.run([*ACAP, *shlex.split(command)], cwd=tmp_path, check=True)
    xr.testing.assert_identical(*(load_results(tmp_path / name) for name in ("whole", "killed")))


@pytest.mark.slow
def test_growth_that_is_killed_on_the_way(tmp_path):
    line = [*ACAP, "-m", "horizon=5e5", "save_every=0.1"]
    small, large = ["policy.z=0.1,0.2", "seeds=32"], ["policy.z=0.1,0.2,0.3", "seeds=128"]
    subprocess.run([*line, *large, "hydra.run.dir=fresh"], cwd=tmp_path, check=True)
    subprocess.run([*line, *small, "hydra.run.dir=grown"], cwd=tmp_path, check=True)
    before = load_results(tmp_path / "grown")
    process = subprocess.Popen([*line, *large, "hydra.run.dir=grown"], cwd=tmp_path)
    while not list(tmp_path.glob("grown/.checkpoint/state-*")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    xr.testing.assert_identical(load_results(tmp_path / "grown"), before)
    resumed = subprocess.run(
        [*line, *large, "hydra.run.dir=grown"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "64 of 384 replicas were finished, and" in resumed.stderr
    assert_same_numbers(*(load_results(tmp_path / name) for name in ("grown", "fresh")))


def test_no_room_for_the_checkpoint_folder_stops_the_run(acap, monkeypatch, capsys):
    def save(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SavedWork, "save", save)
    slots = stop_after(monkeypatch, None)
    with pytest.raises(SystemExit, match="2"):
        acap("policy=random seeds=128000 horizon=1 engine=scan save_every=0")
    assert "No space left on device" in capsys.readouterr().err
    assert len(slots) < 500, "it went on through its 1,000 batches"
