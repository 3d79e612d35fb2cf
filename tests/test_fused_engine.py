"""The fused engine against `scan`."""

import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import test_fused_bounds
from helpers import LinearBandit, fitted, program_of, sample_environment
from test_fused_rules import (
    check,
    draws,
    generated,
    indexes,
    loops,
    operand_pairs,
    scalar_operations,
)

from acap_jax import ACAP, ACAPW, S2, LinUCB, Tent, run
from acap_jax.cli.catalogue import registered
from acap_jax.core.precision import single_precision
from acap_jax.engines import driver
from acap_jax.engines.costs import Load
from acap_jax.engines.fused import scalars, targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.fused.kernel import Kernel
from acap_jax.engines.program import Program, Replica
from acap_jax.engines.scan import ScanEngine
from acap_jax.engines.verification import Verification
from acap_jax.experiment.amounts import STEPS_IN_ONE
from acap_jax.experiment.counters import count
from acap_jax.experiment.watch import Watched

POLICIES, ENVIRONMENTS = registered("policy"), registered("env")


FITTING = {
    "online_adaboost",
    "wang",
}  # their fits magnify rounding, so they have a test of their own

ALWAYS = {
    ("acap", "tent"),
    ("acap", "file"),
    ("acap_w", "tent"),
    ("dcza", "tent"),
    ("sliding_ucb", "tent"),
    ("weighted_majority", "s2"),
}


def pairs():
    """In CI: each policy on the first environment that suits it, and ACAP on all of them."""
    for name, policy in POLICIES.items():
        suited = [
            env
            for env in ENVIRONMENTS
            if policy.needs - {"two classes"} <= ENVIRONMENTS[env].offers
        ]
        first = next(env for env in ("tent", "s2") if env in suited)
        for env in () if name in FITTING else suited:
            for learners in (1,) if name == "ddd" else (1, 2):
                quick = (name == "acap" or env == first) and (
                    learners == 1 or (name, env) == ("acap", "tent")
                )
                marks = [] if quick else [pytest.mark.slow, pytest.mark.exhaustive]
                if quick and (name, env) not in ALWAYS:
                    marks = [pytest.mark.slow]
                yield pytest.param(name, env, learners, marks=marks)


class WithActions(Watched):
    """Adds a checksum of the actions and their slots to the counters."""

    def slot(self, params, seed, state, t):
        state, played = self.play(params, seed, state, t)
        counters, choice = count(self.structure.problem, played), played.choice
        actions = choice.label if choice.classifier is None else choice.classifier
        actions += 0 if choice.calls is None else 16 * choice.calls
        return state, counters | {"actions": actions * (1 + t % 997)}


@single_precision()
def disagreeing(point, target, seeds):
    """The replicas that act differently. The rest must have the same metrics."""
    program = Program.of(WithActions(point.structure), [point.params])
    numbers = np.arange(seeds, dtype=np.int32)[None]
    replicas = Replica(0 * numbers, numbers * 7 % seeds)
    schedule = driver.Schedule(tuple(range(100, point.run.horizon + 1, 100)), 100)
    engines = FusedEngine.of(program, target), ScanEngine.of(program, on_gpu=False)

    def totals(engine):
        drive = driver.Drive(engine, replicas, schedule)
        assert sum(drive.chunks()) == schedule.horizon
        gains = drive.device.to_host(drive.gains)
        return program.counters.named(gains.cumsum(axis=0, dtype=np.int64).swapaxes(0, 1))

    fused, scan = map(totals, engines)

    def differ(name, allowed=0):
        return (np.abs(fused[name] - scan[name]) > allowed).reshape(-1, seeds).any(axis=0)

    alike = ~differ("actions")
    # Rounding can also flip one outcome, or one tie of the benchmark, and change no action.
    for name in scan:
        assert not differ(name, point.run.learners * (STEPS_IN_ONE if "/" in name else 1))[
            alike
        ].any(), name
    return np.flatnonzero(~alike)


@pytest.mark.parametrize(("policy", "env", "learners"), list(pairs()))
def test_seed_by_seed_against_scan(target, tmp_path, policy, env, learners):
    settings = {"tau": 5000} if "tau" in POLICIES[policy].names() else {}
    point = fitted(
        POLICIES[policy](**settings),
        sample_environment(env, tmp_path),
        learners=learners,
        horizon=20_000,
    )
    assert len(disagreeing(point, target, seeds=100)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("policy", sorted(FITTING))
def test_ensembles_that_fit_models_have_nearly_the_same_errors(policy):
    fused, scan = (
        run(POLICIES[policy](), S2(), seeds=32, horizon=8000, engine=engine)["error"]
        for engine in ("fused", "scan")
    )
    assert (fused != scan).sum() <= 2
    np.testing.assert_allclose(fused, scan, atol=1e-3)


@pytest.mark.slow
def test_drift_powers_and_round_robin_against_scan(target):
    env = Tent(tau=3000, alpha=0.5, classifiers=3, context_types=2, feed="round_robin")
    assert len(disagreeing(fitted(ACAP(p=1), env, learners=2), target, 100)) <= 1


class CudaOnCpu(targets.Cpu):
    """The CUDA source and its memory layout, run one thread after another."""

    header = "cuda.h"

    def __init__(self):
        super().__init__(os.environ.get("CXX", "c++"))
        self.layout = targets.Cuda.layout

    def text(self, source):
        rehearsal = Path(__file__).parents[1] / "benchmarks" / "rehearsal"
        return runpy.run_path(rehearsal / "cuda_on_cpu.py")["for_cpu"](super().text(source))


def test_the_cuda_source_means_the_same():
    point = fitted(
        ACAPW(half_window=300), Tent(classifiers=4, context_types=2), learners=2, horizon=1000
    )
    assert len(disagreeing(point, CudaOnCpu(), seeds=40)) == 0


def kernel_differs(target):
    """On real-valued rewards, a random instance, a late reward and a metric of the user's."""
    program = program_of(fitted(LinUCB(), LinearBandit(delay=2), horizon=1500))
    engines = FusedEngine.of(program, target), ScanEngine.of(program, on_gpu=False)
    return Verification.of(*engines, [Load(64, 1500)]).difference()


@pytest.mark.slow
def test_the_linear_bandits_kernel_against_scan(target):
    assert kernel_differs(target) is None


@pytest.mark.slow
def test_the_linear_bandits_cuda_source_against_scan():
    assert kernel_differs(CudaOnCpu()) is None


def test_the_cuda_source_divides_whole_numbers_correctly():
    test_fused_bounds.test_a_mean_of_whole_numbers_is_correctly_rounded(CudaOnCpu())


@pytest.mark.slow
def test_nvrtc_compiles_the_cuda_source():
    pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC is published for Linux and Windows")
    point, host = (
        fitted(ACAPW(), Tent(tau=1000, classifiers=4, context_types=2), learners=2),
        CudaOnCpu(),
    )
    kernels = [FusedEngine.of(program_of(point), host).kernel]

    def everything(_, own, state):
        return state, (
            [scalar_operations(x, x[::-1]) for x in own[:4]],
            draws(own[1][0], jnp.ones(5)),
        )

    kernels.append(
        Kernel(everything, (), [np.zeros(2, dtype) for dtype in scalars.DTYPES.values()], (), host)
    )
    for kernel in kernels:
        assert targets.cubin(targets.Target.text(host, kernel.source), "90").startswith(b"\x7fELF")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="these are x86 instruction sets")
@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["x86-64", "haswell"])
def test_narrower_vectors(architecture):
    target = targets.Cpu(os.environ.get("CXX", "c++"), f"-march={architecture}")
    check(target, scalar_operations, *operand_pairs("u"))
    check(target, indexes, generated("i", 70, 5), generated("i", 4))
    check(target, loops, generated("i", 5, 4), generated("i", 40), generated("i"))


def test_concurrent_compilations_leave_one_whole_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("ACAP_CACHE_DIR", str(tmp_path))
    kernel = Kernel(lambda _, x, s: (s, x * 12345), (), np.int32(0), (), targets.cpu())
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(targets.cpu().binary, [kernel.text] * 4))
    assert not [entry for entry in path.parent.iterdir() if entry.is_dir()]
    written = path.stat().st_mtime_ns
    check(targets.cpu(), lambda x: x * 12345, generated("i"))
    assert path.stat().st_mtime_ns == written
