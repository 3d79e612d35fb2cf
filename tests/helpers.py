import dataclasses
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from acap_jax.cli.catalogue import registered
from acap_jax.core.protocol import Environment, Item, Problem
from acap_jax.experiment import plan
from acap_jax.experiment.plan import Costs, Point, Run


def fitted(policy, env, costs=None, **run):
    return plan.fit([Point(policy, env, Run(**run), costs or Costs())])[0]


def history(point, seed=0):
    """The final state, and each slot's items, who had one, choices and counters."""
    model, seed = point.structure, np.int32(seed)

    @jax.jit
    def play(params):
        def slot(state, t):
            state, choice, counters = model.play(params, seed, state, t)
            return state, (*model.items(params, seed, t), choice, counters)

        slots = jnp.arange(1, point.run.horizon + 1, dtype=np.int32)
        return jax.lax.scan(slot, model.init(params), slots)

    state, per_slot = jax.device_get(play(point.params))
    return state, *per_slot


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
