import dataclasses
import itertools
import math
import runpy
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from acap_jax.cli.catalogue import registered
from acap_jax.core.protocol import Environment, Item, Problem
from acap_jax.engines import driver
from acap_jax.engines.program import Program
from acap_jax.experiment import plan
from acap_jax.experiment.counters import count
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.experiment.watch import Watched

CHUNKS, EDGES = driver.Drive.chunks, driver.Schedule.edges
EXAMPLE = Path(__file__).parents[1] / "docs" / "example"
LinearBandit = runpy.run_path(str(EXAMPLE / "linear_bandit.py"))["LinearBandit"]


def fitted(policy, env, costs=None, **run):
    return plan.fit([Point(policy, env, Run(**run), costs or Costs())])[0]


def program_of(*points):
    return Program.of(Watched(points[0].structure), [point.params for point in points])


def history(point, seed=0):
    """The policy's final state, and each slot's items, who had one, choices and counters."""
    model, seed = point.structure, np.int32(seed)

    @jax.jit
    def play(params):
        def slot(state, t):
            state, played = model.play(params, seed, state, t)
            counters = count(point.problem, played)
            return state, (played.items, played.observation.present, played.choice, counters)

        slots = jnp.arange(1, point.run.horizon + 1, dtype=np.int32)
        return jax.lax.scan(slot, model.init(params, seed), slots)

    state, per_slot = jax.device_get(play(point.params))
    return state.policy, *per_slot


@dataclasses.dataclass(frozen=True, kw_only=True)
class Edges(Environment):
    """Contexts on the edges of cubes, 0 and 1 among them, and twin classifiers that often tie."""

    name: ClassVar[str] = "edges"

    def problem(self, learners):
        return Problem(learners, 5, 2)

    def draw(self, params, t, key):
        draws = jax.random.uniform(key, (3,))
        context = jnp.floor(draws[:2] * 9) / 8
        low = context[0] <= 0.5
        return Item(context, jnp.array([low, low, ~low, ~low, draws[2] < 0.7]))


def write_stream(path, rows=900, seed=0):
    """A small CSV with numbers, text and a label that is nearly linear in them."""
    rng = np.random.default_rng(seed)
    x, colour = rng.normal(size=(rows, 3)).round(3), rng.choice(["red", "dark blue"], rows)
    up = x[:, 0] - x[:, 1] + (colour == "red") + rng.normal(size=rows) > 0
    lines = [
        f"{a},{b},{c},{d},{'up' if y else 'down'}"
        for (a, b, c), d, y in zip(x, colour, up, strict=True)
    ]
    path.write_text("\n".join(["a,b,c,colour,class", *lines, ""]))
    return path


def shared_folder():
    if not (folder := Path(__file__).parents[2] / "shared").is_dir():
        pytest.skip("the public data sets and sample files are not beside this checkout")
    return folder


def sample_environment(name, folder):
    kind = registered("env")[name]
    if name == "predictions":
        rng = np.random.default_rng(0)
        table = pd.DataFrame(rng.choice(["a", "b", "c"], (20_000, 5))).add_prefix("model")
        table.assign(x=rng.random(20_000), label=table["model0"].shift().bfill()).to_csv(
            folder / "a.csv"
        )
        return kind(path=folder / "a.csv")
    if name == "file":
        return kind(
            path=write_stream(folder / "stream.csv", 21_000),
            training_rows=100,
            boosting_rows=200,
            test_rows=20_000,
        )
    return kind(data_dir=shared_folder() / "data") if "data_dir" in kind.names() else kind()


def stop_after(monkeypatch, chunks, error=KeyboardInterrupt):
    """Count the slots of the replicas that are run, and fail once, after so many chunks."""
    slots, numbers = [], itertools.count(1)

    def counted(self):
        for taken in CHUNKS(self):
            slots.append(taken * math.prod(self.gains.shape[2:]))
            if next(numbers) == chunks:
                raise error
            yield taken

    def eighths(self, done, _slots):  # so that the chunks do not depend on timing
        return EDGES(self, done, -(-self.horizon // 8))

    monkeypatch.setattr(driver.Drive, "chunks", counted)
    monkeypatch.setattr(driver.Schedule, "edges", eighths)
    return slots


def assert_same_numbers(found, expected):
    """Statistics are summed batch by batch, so only they may differ, in their last bits."""
    exact = [name for name in expected if not name.endswith(("_mean", "_se", "_critical"))]
    xr.testing.assert_equal(found[exact], expected[exact])
    xr.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)
