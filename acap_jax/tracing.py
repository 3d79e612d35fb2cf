"""One replica, slot by slot.

An engine sums counters over spans of slots. Over spans of one slot those sums are the slot's own
values, so the engine that runs batches gives a trace too.
"""

import contextlib
import dataclasses
import functools
import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax

from acap_jax.core.errors import InputError
from acap_jax.core.learners import each_learner
from acap_jax.core.names import PHASES, Phase
from acap_jax.core.precision import is_debugged, single_precision
from acap_jax.core.protocol import Environment, Policy
from acap_jax.core.settings import whole
from acap_jax.engines import selection
from acap_jax.engines.program import SPANS, Chunk, Program, Replica
from acap_jax.engines.protocol import Engine
from acap_jax.experiment import plan
from acap_jax.experiment.amounts import in_units
from acap_jax.experiment.contract import refuse_mistakes
from acap_jax.experiment.counters import OWN, Counters, of_learner, rows_of
from acap_jax.experiment.plan import MAX_SEED, Costs, Point, Run
from acap_jax.experiment.slot import Params, outcome_of
from acap_jax.experiment.watch import WORST, State, Watched

MOST_VALUES = 2**27
SKIPPED_AT_ONCE = 2**16
FLOATS = ("context", "reward")
"""Columns that pass through the engine as their bits."""

Columns = dict[str, np.ndarray]
"""[..., learner, slot]"""

log = logging.getLogger("acap_jax")


@single_precision()
def trace(
    policy: Policy,
    env: Environment,
    seed: int = 0,
    horizon: int | None = None,
    *,
    learners: int = 1,
    costs: Costs | None = None,
    engine: str = "auto",
    slots: range | None = None,
) -> pd.DataFrame:
    """One seed of a run, with a row for each slot and learner.

    Under JAX_DISABLE_JIT=1 it runs in plain Python, where a debugger and `print` see every value.

    Args:
        policy: the policy, with the run's settings.
        env: the environment, with the run's settings.
        seed: the seed's number, as in the results' `seed` coordinate.
        horizon: the run's horizon, on which a policy or an environment may depend.
        learners: the run's number of learners.
        costs: the run's costs.
        engine: "scan" or "fused", as in the results' `engine` coordinate. They can round apart.
            "auto" takes "fused" where it can, as all but small runs do.
        slots: the slots to keep, such as `range(9_000, 9_100)`. By default all, from 1.

    >>> from acap_jax import ACAP, Tent, run
    >>> rows = trace(ACAP(), Tent(), seed=5, horizon=100, engine="scan")
    >>> batch = run(ACAP(), Tent(), seeds=8, horizon=100, engine="scan")
    >>> bool(rows["regret"].sum() == batch["regret"].sel(seed=5).item())
    True
    """
    if not (isinstance(policy, Policy) and isinstance(env, Environment)):
        raise InputError("trace takes one policy and one environment, as in trace(ACAP(), Tent())")
    number = np.int32(whole(0, MAX_SEED).apply("seed", seed))
    run = Run(horizon=horizon, learners=learners, engine=engine)  # type: ignore[arg-type]
    (point,) = plan.fit([Point(policy, env, run, costs or Costs())])
    slots = _within(slots, point)
    if not is_debugged():
        refuse_mistakes(point)
    while True:
        columns, summary = (_in_python if is_debugged() else _on_engine)(point, number, slots)
        if not (point.policy.can_grow and summary["outgrown"]):
            break
        point = dataclasses.replace(point, policy=point.policy.enlarged())
    if WORST in summary:
        worst = np.reshape(summary[WORST], (-1, 1))
        if fault := Watched(point.structure).fault(worst, range(number, number + 1)):
            log.warning("a run would fail: %s", fault)
    return _table(columns, slots)


def _within(slots: range | None, point: Point) -> range:
    horizon, problem = point.run.horizon, point.problem
    slots = range(1, horizon + 1) if slots is None else slots
    if not (isinstance(slots, range) and slots.step == 1 and 1 <= slots.start < slots.stop):
        raise InputError(
            f"slots must be a range of slots from 1, such as range(1, 101), not {slots}"
        )
    if slots[-1] > horizon:
        raise InputError(f"slots ends at {slots[-1]:,}, past horizon={horizon}: raise horizon")
    if len(slots) > (most := MOST_VALUES // (problem.learners * (problem.context_types + 16))):
        raise InputError(
            f"a trace of this run holds at most {most:,} slots: choose some, as in "
            "slots=range(1, 10_001)"
        )
    return slots


class Recorded(Watched):
    """Its counters are the columns."""

    def slot(self, params: Params, seed: Array, state: State, t: Array) -> tuple[State, Counters]:
        problem = self.structure.problem
        state, played = self.play(params, seed, state, t)
        items, choice = played.items, played.choice
        own, pooled = each_learner(
            functools.partial(of_learner, problem), *rows_of(problem, played)
        )
        columns = {
            "present": played.observation.present,
            "context": items.context.T,
            **choice._asdict(),
            "reward" if items.correct is None else "correct": each_learner(
                outcome_of, items, choice
            ),
            "labelled": played.feedback.labelled,
        }
        shown = ("regret", "cost", OWN)
        columns |= {name: x for name, x in (own | pooled).items() if name.startswith(shown)}
        return state, {
            name: lax.bitcast_convert_type(x, np.int32) if name in FLOATS else x.astype(np.int32)
            for name, x in columns.items()
            if x is not None
        }


def _in_python(point: Point, seed: Any, slots: range) -> tuple[Columns, dict[str, Any]]:
    model, params = Recorded(point.structure), jax.tree.map(jnp.asarray, point.params)
    state, rows = jax.tree.map(jnp.asarray, model.init(params, seed)), []
    for t in range(1, slots.stop):
        state, columns = model.slot(params, seed, state, jnp.int32(t))
        rows += [jax.device_get(columns)] * (t in slots)
    return jax.tree.map(lambda *x: np.stack(x, axis=-1), *rows), model.summary(params, state)


def _on_engine(point: Point, seed: Any, slots: range) -> tuple[Columns, dict[str, Any]]:
    program = Program.of(Recorded(point.structure), [point.params])
    engine = _engine(program, point)
    device, before, last = engine.devices[0], slots.start - 1, slots[-1]
    with device.active():
        session = engine.start(Replica(*np.array([[[0]], [[seed]]], np.int32)), 1, 0, None)
        rows = device.array((len(slots), program.counters.width, 1, 1), np.int32)
        for done in range(0, before, SKIPPED_AT_ONCE):
            session.advance(Chunk.of([done, min(done + SKIPPED_AT_ONCE, before)]), rows[:1])
        for done in range(before, last, SPANS):
            end = min(done + SPANS, last)
            chunk = Chunk.of(range(done, end + 1), is_last=end == last)
            session.advance(chunk, rows[done - before : end - before])
        return program.counters.named(device.to_host(rows)[..., 0, 0].T), session.summary()


def _engine(program: Program, point: Point) -> Engine:
    asked, title = point.run.engine, f"{point.policy.name} on {point.env.name}"
    if asked == "auto":
        with contextlib.suppress(InputError):
            return selection.choose("fused", program, [], title)
    return selection.choose("scan" if asked == "auto" else asked, program, [], title)


def _table(columns: Columns, slots: range) -> pd.DataFrame:
    learners = len(columns["present"])
    flat = {name: x.mT.reshape(*x.shape[:-2], len(slots) * learners) for name, x in columns.items()}
    flat = in_units({n: x.view(np.float32) if n in FLOATS else x for n, x in flat.items()})
    present = flat["present"] == 1
    phase = flat.get("phase", np.full(len(present), Phase.EXPLOIT))
    known = present & np.isin(phase, list(Phase))
    table = {
        "slot": np.repeat(np.arange(slots.start, slots.stop), learners),
        "learner": np.tile(np.arange(learners), len(slots)),
        "present": present,
        **{f"context_{d}": values for d, values in enumerate(flat["context"], 1)},
        "choice": np.where(present, flat["classifier" if "classifier" in flat else "label"], -1),
        "phase": pd.Categorical.from_codes(np.where(known, phase, -1), PHASES),
    }
    if "main_context" in flat:
        decided = present & (phase == Phase.EXPLOIT)
        table["main_context"] = np.where(decided, flat["main_context"] + 1, 0)
    if "correct" in flat:
        table["correct"] = present & (flat["correct"] == 1)
    paid = flat["reward" if "reward" in flat else "correct"]
    table["reward"] = np.where(present, paid, 0).astype(float)
    table["labelled"] = flat["labelled"] == 1
    table |= {name: flat[name] for name in ("cost", "regret", "regret_full") if name in flat}
    return pd.DataFrame(table | {n.removeprefix(OWN): x for n, x in flat.items() if OWN in n})
