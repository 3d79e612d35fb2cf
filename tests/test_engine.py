import dataclasses
import subprocess
import sys
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import Edges, fitted, program_of

from acap_jax import ACAP, ACAPW, Costs, InputError, Tent, Uniform, run, trace
from acap_jax.core import tally
from acap_jax.core.protocol import Choice, Environment, Item, Policy, Problem, Traffic
from acap_jax.engines import driver, scan
from acap_jax.engines.devices import Device
from acap_jax.engines.program import SPANS, Chunk, Replica
from acap_jax.experiment.counters import STEPS_IN_ONE, longest_span
from acap_jax.experiment.slot import Structure
from acap_jax.results.options import saved_slots


def per_seed(results, **point):
    return (
        results[[name for name in results if "seed" in results[name].dims]]
        .isel(point)
        .reset_coords(drop=True)
    )


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_a_replica_is_the_same_alone_in_any_batch_and_under_any_chunking(monkeypatch, engine):
    policy, env = (
        ACAPW(half_window=300, z=0.2),
        Tent(tau=2000, alpha=0.5, classifiers=3, context_types=1),
    )
    settings = {"learners": 2, "horizon": 1500, "costs": Costs(peer=0.05), "engine": engine}
    grid = {"policy.half_window": [299, 300], "policy.z": [0.1, 0.2], "env.alpha": [1, 0.5]}
    among_others = per_seed(run(policy, env, grid, seeds=9, **settings), point=-1)
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 1e-4)
    alone = per_seed(run(policy, env, seeds=1, first_seed=6, checkpoints=37, **settings), point=0)
    xr.testing.assert_equal(alone, among_others.sel(seed=[6]))


@pytest.mark.slow
def test_unrolled_runs_of_slots_change_nothing():
    point = fitted(ACAP(), Tent(), horizon=100)
    program = program_of(point)
    chunk = Chunk.of([0, 1, 9, 30, 100], True)
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), program.state)
    advance = jax.jit(program.advance, static_argnames="stride")
    plain, unrolled = (
        advance(program.table, chunk, Replica(np.int32(0), np.int32(1)), state, stride=stride)
        for stride in (1, scan.GPU_STRIDE)
    )
    jax.tree.map(np.testing.assert_array_equal, plain, unrolled)


def test_a_sweep_traces_once_per_structure_and_depth(monkeypatch):
    traced, play = [], Structure.play

    def counted(self, *arguments):
        traced.append((self.problem.classifiers, self.policy.depth))
        return play(self, *arguments)

    monkeypatch.setattr(Structure, "play", counted)
    grid = {"env.classifiers": [2, 3], "policy.A": [1, 1.5, 10_000], "policy.z": [0.1, 0.2]}
    grid |= {"horizon": [300, 350], "costs.classifier": [0, 0.1], "env.alpha": [0.5, 1]}
    assert run(ACAP(), Tent(), grid, seeds=2).sizes["point"] == 96
    assert sorted(traced) == [(2, 0), (2, 2), (3, 0), (3, 2)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Constant(Environment):
    name: ClassVar[str] = "constant"

    def problem(self, learners):
        return Problem(learners, 2, 1)

    def draw(self, params, t, key):
        accuracy = jnp.array([0.0, 1.0])
        return Item(jnp.zeros(1), jnp.array([t % 3 == 0, True]), accuracy, accuracy)


@dataclasses.dataclass(frozen=True, kw_only=True)
class First(Policy):
    name: ClassVar[str] = "first"

    def init(self, params, problem):
        return tally.empty()

    def select(self, params, state, observation, key):
        return Choice(jnp.zeros(1, np.int32)), None

    def update(self, params, state, receipt, feedback):
        return state + tally.sample(feedback.labelled[0], feedback.correct[0])

    def summary(self, params, state):
        return {"tally": state}


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_totals_are_exact_past_two_to_the_24(engine):
    horizon = 3 * (2**24 // 3 + 1000) + 1
    results = run(
        First(), Constant(), seeds=1, horizon=horizon, engine=engine, costs=Costs(classifier=[1, 0])
    ).squeeze()
    np.testing.assert_array_equal(results["regret_mean"], 2 * results["slot"])
    assert results["error"] == (horizon - horizon // 3) / horizon
    assert results["tally"].values.tolist() == [horizon, horizon // 3]


def test_the_clock_and_counters_are_exact_at_the_longest_horizon():
    point = fitted(First(), Constant(), Costs(classifier=[1, 0]), horizon=2_000_000_000)
    program, span = program_of(point), longest_span(1)
    schedule = driver.Schedule((2_000_000_000,), span)
    chunk = Chunk.of(schedule.edges(2_000_000_000 - span, span))
    _, report = program.advance(
        program.table, chunk, Replica(0, np.int32(0)), program.init(point.params, 0)
    )
    totals = program.counters.named(np.array(report.counters[0]))
    assert totals["regret/20"] == 2 * STEPS_IN_ONE * span
    assert totals["errors"] == sum(t % 3 != 0 for t in range(2_000_000_001 - span, 2_000_000_001))


def test_a_run_that_outgrows_its_depth_is_repeated_deeper():
    # These contexts sit on nine points, though the environment claims that they are uniform.
    policy, settings = ACAP(p=2), {"seeds": 4, "horizon": 3000}
    guess = fitted(policy, Edges(), **settings).policy.depth
    grown, capped = (
        run(dataclasses.replace(policy, max_depth=cap), Edges(), **settings)
        for cap in (None, guess)
    )
    assert not grown["outgrown"].any()
    assert capped["outgrown"].all()
    assert (grown["explore_own_share"] > capped["explore_own_share"]).all()
    rows = trace(policy, Edges(), seed=3, horizon=3000, engine=grown["engine"].item())
    assert (rows["phase"] == "explore_own").mean() == grown["explore_own_share"][0, 3]


@pytest.mark.parametrize("seed", range(20))
def test_a_recorded_stream_gets_exactly_the_depth_it_needs(seed):
    rng = np.random.default_rng(seed)
    contexts = rng.beta(0.3, 2, 400).round(2).astype(np.float32)
    A, p = rng.uniform(0.5, 4), rng.uniform(0.7, 2)
    arrivals, split, deepest = {}, set(), 0
    for x in contexts:
        level = 0
        while (cube := (level, max(1, np.ceil(x * 2**level)))) in split:
            level += 1
        arrivals[cube] = arrivals.get(cube, 0) + 1
        if arrivals[cube] >= A * 2 ** (p * level):
            split.add(cube)
            deepest = max(deepest, level + 1)
    traffic = Traffic(len(contexts), 1, contexts[:, None], 1.0)
    assert ACAP(A=A, p=p).fitted(Problem(1, 2, 1), traffic).depth == deepest


def test_uniform_contexts_need_few_levels():
    assert fitted(ACAP(p=0.5), Tent()).policy.depth <= 11


def test_batches_shrink_to_the_memory_and_what_cannot_fit_is_refused(monkeypatch):
    settings = {"seeds": 6, "horizon": 200, "engine": "scan"}
    roomy = run(ACAP(), Tent(), **settings)
    monkeypatch.setattr(Device, "memory", lambda _: 200_000)
    xr.testing.assert_equal(per_seed(run(ACAP(), Tent(), **settings)), per_seed(roomy))
    with pytest.raises(InputError, match=r"would take \d.* [kM]B.*max_depth"):
        run(ACAP(p=0.3), Tent(), **settings)


def test_results_that_cannot_fit_are_refused():
    with pytest.raises(InputError, match=r"results would take .*B.*lower seeds"):
        run(Uniform(), Tent(), {"env.alpha": np.linspace(0.1, 1, 500)}, seeds=10_000_000)


def test_a_grid_past_the_limit_is_refused_before_it_is_expanded():
    with pytest.raises(InputError, match="10,000,000,000 points"):
        run(ACAP(), Tent(), {"first_seed": range(10**5), "horizon": range(1, 10**5 + 1)})
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        run(ACAP(), Tent(), {"first_seed": range(10**12)})


def test_counts_that_could_overflow_are_refused():
    with pytest.raises(InputError, match="past the limit"):
        run(ACAP(A=1e9), Tent(), learners=4, horizon=2e9)


@pytest.mark.parametrize("horizon", [1, 2, 100, 20_000, 2_000_000_000])
def test_saved_slots_suit_linear_and_log_axes(horizon):
    slots = np.array(saved_slots(horizon, 128))
    assert (slots[0], slots[-1]) == (1, horizon)
    assert len(slots) <= 128
    assert (np.diff(slots) <= np.minimum(horizon / 64, 0.5 * slots[:-1]) + 1).all()


def test_a_chunk_has_as_many_of_the_spans_ahead_as_it_can_hold():
    rng = np.random.default_rng(0)
    for _ in range(300):
        saved = np.cumsum(rng.integers(1, rng.choice([3, 40, 900]), rng.integers(1, 150))).tolist()
        done, slots, span = (int(rng.integers(1, n + 1)) for n in (saved[-1], 3000, 20))
        expected, end = [done - 1], min(saved[-1], done - 1 + slots)
        for slot in range(done, end + 1):
            expected += [slot] * (slot in saved or slot == end or slot == expected[-1] + span)
        assert driver.Schedule(tuple(saved), span).edges(done - 1, slots) == expected[: SPANS + 1]


SOLVING = """
import jax.numpy as jnp
from acap_jax import Choice, Learner, Tent, run

class Solving(Learner):
    def start(self, params, problem):
        return jnp.tile(jnp.eye(24), (2, 8, 1, 1))

    def choose(self, params, state, observation, key):
        x = jnp.resize(observation.context, 24)
        one, other = jnp.linalg.inv(state[0]), jnp.linalg.cholesky(state[1])
        return Choice(jnp.argmax((one + other) @ x @ x)), x

    def learn(self, params, state, x, feedback):
        return state + feedback.reward * jnp.outer(x, x)

run(Solving(), Tent(), seeds=512, horizon=12, engine="scan")
"""


@pytest.mark.slow
def test_batches_with_linear_algebra_do_not_wait_for_each_other_for_ever():
    subprocess.run([sys.executable, "-c", SOLVING], check=True, timeout=120)
