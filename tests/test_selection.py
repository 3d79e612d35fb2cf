"""How `auto` chooses an engine, and when it distrusts a kernel."""

import dataclasses
import logging
import os
import signal
import stat
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import fitted, program_of
from test_plain_jax import Rejecting

from acap_jax import ACAP, UCB1, Choice, InputError, Tent, Uniform, parameter, run
from acap_jax.core import machine
from acap_jax.engines import devices, selection
from acap_jax.engines.costs import Load, Way
from acap_jax.engines.fused import scalars, targets
from acap_jax.engines.verification import Verification

SMALL = {"seeds": 4, "horizon": 300}


@pytest.fixture
def notices(monkeypatch, caplog):
    """With `auto` wanting a kernel even for a small run."""
    ways = [Way("fused", False), Way("scan", False)]
    monkeypatch.setattr(selection, "quickest_first", lambda *_: ways)
    caplog.set_level(logging.INFO, "acap_jax")
    return caplog


@pytest.mark.parametrize(
    ("learners", "seeds", "horizon", "cores", "has_gpu", "expected"),
    [
        (1, 4, 300, 1, False, Way("scan", False)),
        (1, 256, 20_000, 2, False, Way("fused", False)),
        (8, 16, 2000, 2, False, Way("fused", False)),
        (4, 999, 20_000, 2, False, Way("fused", False)),
        (1, 32_768, 20_000, 16, True, Way("fused", True)),
        (1, 16, 10**8, 16, True, Way("fused", False)),
    ],
)
def test_the_quickest_way(monkeypatch, learners, seeds, horizon, cores, has_gpu, expected):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(devices, "on_gpu", lambda: has_gpu)
    program = program_of(fitted(ACAP(), Tent(), learners=learners, horizon=horizon))
    assert selection.quickest_first(program, [Load(seeds, horizon)])[0] == expected


def test_the_terminal_names_the_engine_and_says_when_it_compiles(acap, capsys, monkeypatch):
    monkeypatch.setenv("ACAP_CACHE_DIR", "cache")
    for seeds in (2, 3):
        acap(f"policy=random engine=fused horizon=5 seeds={seeds}")
        shown = capsys.readouterr()
        assert f"engine=fused on {machine.processor()}" in shown.out
        assert ("compiling random on tent" in shown.err) == (seeds == 2)


def test_a_gpu_that_jax_cannot_use_is_pointed_out(monkeypatch, caplog):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: True)
    for variable in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)
    run(Uniform(), Tent(), **SMALL)
    assert "GPU that JAX cannot use: pip install '.[cuda]'" in caplog.text


@dataclasses.dataclass(frozen=True, kw_only=True)
class Calling(Uniform):
    name: ClassVar[str] = "calling"

    def select(self, params, state, observation, key):
        arm = jax.pure_callback(np.sign, observation.t, observation.t, vmap_method="expand_dims")
        return Choice(arm[None]), None


def test_an_unsupported_primitive(notices):
    assert run(Calling(), Tent(), **SMALL).attrs["engine"] == "scan"
    assert "pure_callback" in notices.text
    line = Calling.select.__code__.co_firstlineno + 1
    with pytest.raises(InputError, match=rf"pure_callback \(.*test_selection.py:{line}\)"):
        run(Calling(), Tent(), engine="fused", **SMALL)


def test_no_compiler(notices, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    assert run(Uniform(), Tent(), **SMALL).attrs["engine"] == "scan"
    assert "there is no C++ compiler absent++" in notices.text


def test_a_compiler_that_is_stopped_with_the_job_pins_nothing(
    acap, notices, monkeypatch, capsys, tmp_path
):
    compiler = tmp_path / "stopped++"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *" -o "*) [ -e stop ] && kill -{signal.SIGTERM:d} $$;; esac\n'
        'exec c++ "$@"\n'
    )
    compiler.chmod(stat.S_IRWXU)
    monkeypatch.setenv("CXX", str(compiler))
    (tmp_path / "stop").touch()
    with pytest.raises(SystemExit, match="130"):
        acap("policy=random seeds=4 horizon=300")
    shown = capsys.readouterr().err
    assert "Stopped before any new work was saved" in shown
    assert "Saved" not in shown
    assert "install" not in shown
    os.remove("stop")
    assert acap("policy=random seeds=4 horizon=300").attrs["engine"] == "fused"


def test_a_damaged_kernel_is_built_again(monkeypatch, tmp_path):
    monkeypatch.setenv("ACAP_CACHE_DIR", str(tmp_path))
    expected = run(Uniform(), Tent(), engine="fused", **SMALL)
    (binary,) = tmp_path.rglob(f"*{targets.Cpu.suffix}")
    whole = binary.read_bytes()
    # As a new process would find it: this one has the file mapped, and knows it by its path.
    monkeypatch.setenv("ACAP_CACHE_DIR", str(tmp_path / "copy"))
    (damaged := tmp_path / "copy" / binary.relative_to(tmp_path)).parent.mkdir(parents=True)
    damaged.write_bytes(whole[:4096] + bytes(len(whole) - 4096))
    xr.testing.assert_identical(run(Uniform(), Tent(), engine="fused", **SMALL), expected)
    assert damaged.read_bytes() == whole


@dataclasses.dataclass(frozen=True, kw_only=True)
class Probing(Uniform):
    """Uses `nextafter`, which the tests below miscompile, from slot `start` on."""

    start: int = parameter(1)
    shows_in: str = "state"

    def init(self, params, problem):
        return jnp.zeros((), np.int32), jnp.zeros((), np.int32)

    def update(self, params, state, receipt, feedback):
        slots = state[0] + feedback.labelled[0]
        return slots, state[1] + (self.shows_in == "state") * self.probe(slots, params)

    def summary(self, params, state):
        return {"probe": (self.shows_in == "summary") * self.probe(state[0], params)}

    def probe(self, slots, params):
        return (slots >= params["start"]) & (jnp.nextafter(slots * 1.0, -1.0) > 0)


@pytest.mark.parametrize(
    ("shows_in", "starts", "horizon", "where"),
    [
        ("state", [1], 300, "in the state by slot"),
        ("summary", [1], 300, "in the summary by slot"),
        ("state", [90_000], 100_000, "in the state by slot 9"),
        ("state", [*range(1000, 1030), 1, 1030, 1031], 300, "in the state"),
    ],
)
def test_a_wrong_kernel_is_caught(notices, monkeypatch, shows_in, starts, horizon, where):
    def engine(starts):
        grid = {"policy.start": starts}
        return run(Probing(shows_in=shows_in), Tent(), grid, 2, horizon=horizon).attrs["engine"]

    monkeypatch.setitem(scalars.ALL, "nextafter", scalars.ALL["min"])
    # A pass where the fault cannot show must not vouch for other parameters.
    assert engine([start + horizon for start in starts]) == "fused"
    assert engine(starts) == "scan"
    assert f"differ from scan's on this machine, {where}" in notices.text


def test_last_bits_of_an_own_environment_raise_no_alarm(notices):
    assert run(UCB1(), Rejecting(), seeds=4, horizon=2000).attrs["engine"] == "fused"


def test_a_right_kernel_is_checked_once(notices, monkeypatch):
    assert run(UCB1(), Tent(), **SMALL).attrs["engine"] == "fused"
    monkeypatch.setattr(Verification, "difference", lambda *_: pytest.fail("checked again"))
    assert run(UCB1(), Tent(), **SMALL).attrs["engine"] == "fused"
