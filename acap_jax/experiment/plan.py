"""Points, checked and grouped by structure. All bad settings are refused here, before any run."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.precision import shapes_of
from acap_jax.core.protocol import DEFAULT_HORIZON, Environment, Policy, Problem, Traffic
from acap_jax.core.settings import (
    SLOTS,
    ZERO_TO_ONE,
    Rule,
    Settings,
    one_of,
    one_or_many,
    parameter,
    structural,
    whole,
)
from acap_jax.experiment.slot import Params, Structure
from acap_jax.experiment.source import Source
from acap_jax.experiment.watch import is_built_in

MAX_SEED = 2**31 - 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run(Settings):
    seeds: int = parameter(256, whole(1, 10_000_000))
    first_seed: int = parameter(0, whole(0, MAX_SEED - 10_000_000))
    horizon: int = parameter(None, SLOTS)
    learners: int = structural(1, whole(1, 64))
    engine: str = structural("auto", one_of("auto", "scan", "fused"))

    @property
    def seed_numbers(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)


Cost = float | Sequence[float] | Sequence[Sequence[float]]
COSTS = Rule(
    f"{ZERO_TO_ONE.wanted}, a list of them, or such a list for each learner",
    one_or_many(one_or_many(ZERO_TO_ONE)).clean,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Costs(Settings):
    """The paper's c_k^i: what learner i pays for arm k.

    Args:
        classifier: for its own classifiers. One number, a list of all K, or a list for each learner
            with the costs of those that it owns.
        peer: for a call. One number, a list with one for each learner that is called, or such a
            list for each caller, whose entry for itself is not used.
    """

    section: ClassVar[str] = "costs."

    classifier: Cost = parameter(0.0, COSTS)
    peer: Cost = parameter(0.0, COSTS)

    def matrix(self, problem: Problem) -> np.ndarray:
        """[M, K] Another learner's classifier costs a call to that learner, and no more."""
        learners, shares = problem.learners, problem.shares
        own = self._spread("classifier", problem.classifiers, "classifiers", shares.tolist())
        call = self._spread("peer", learners, "learners", [learners] * learners)
        return np.where(problem.owns, own, np.repeat(call.reshape(-1, learners), shares, axis=1))

    def _spread(self, name: str, size: int, things: str, rows: list[int]) -> np.ndarray:
        """Flat, whether it was given as a number, as a list, or as lists of the lengths `rows`."""
        costs = getattr(self, name)
        if not isinstance(costs, tuple):
            return np.full(size, costs, np.float32)
        lengths = [len(row) if isinstance(row, tuple) else None for row in costs]
        if any(lengths) and lengths != rows:
            raise InputError(
                f"costs.{name} must have a list for each of the {len(rows)} learners, of the "
                f"lengths {rows}; or give one number, or one list of {size}"
            )
        if not any(lengths) and len(costs) != size:
            raise InputError(
                f"costs.{name} lists {len(costs)} costs for {size} {things}: give one number, or "
                f"{size}, or a list for each learner"
            )
        return np.hstack(costs, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Point:
    """One setting of everything."""

    policy: Policy
    env: Environment
    run: Run
    costs: Costs
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """More coordinates, such as the name of its case."""
    real_rewards: bool = False

    @functools.cached_property
    def problem(self) -> Problem:
        return self.env.problem(self.run.learners)._replace(real_rewards=self.real_rewards)

    @functools.cached_property
    def structure(self) -> Structure:
        return Structure(
            self.policy.structure(), self.env.structure(), self.problem, self.env.missing > 0
        )

    @functools.cached_property
    def params(self) -> Params:
        policy = self.policy
        pool = (
            self.env.pool() if "pool" in self.env.offers & (policy.needs | policy.may_use) else None
        )
        own = policy.params() if pool is None else policy.pretrained(pool)
        return Params(
            own, self.env.params(), self.costs.matrix(self.problem), np.float32(self.env.missing)
        )

    def coordinates(self) -> dict[str, Any]:
        coordinates = {"policy": self.policy.name, "env": self.env.name, **self.labels}
        for settings in (self.policy, self.env, self.costs, self.run):
            coordinates |= settings.as_dict()
        return coordinates


def fit(points: Sequence[Point]) -> list[Point]:
    """Check that each point's parts go together, and work out its horizon and structure."""
    # A file is hashed once for all its points, and anew for each call.
    traffic_of, fitted_env = functools.cache(_traffic), functools.cache(lambda e, h: e.fitted(h))
    fitted, is_real = [], dict[Environment, bool]()
    for point in points:
        env, run = fitted_env(point.env, point.run.horizon), point.run
        if not is_built_in(env) and env.structure() not in is_real:
            is_real[env.structure()] = _has_real_rewards(env)
        real_rewards = not is_built_in(env) and is_real[env.structure()]
        problem = env.problem(run.learners)._replace(real_rewards=real_rewards)
        if run.learners > problem.classifiers:
            raise InputError(
                f"learners={run.learners} is more than the {problem.classifiers} classifiers, and "
                "each learner needs one: lower learners, or raise env.classifiers"
            )
        if (
            missing := point.policy.needs
            - env.offers
            - ({"two classes"} if problem.classes == 2 else set())
        ):
            raise InputError(
                f"policy={point.policy.name} needs {' and '.join(sorted(missing))}, "
                f"which env={env.name} lacks: choose another environment"
            )
        refuse_unbounded(point.policy, problem, f"env={env.name}")
        point.costs.matrix(problem)
        traffic = traffic_of(env, run.horizon, run.learners)
        run = dataclasses.replace(run, horizon=traffic.horizon)
        policy = point.policy.fitted(problem, traffic)
        fitted.append(Point(policy, env, run, point.costs, point.labels, real_rewards))
    for kind in dict.fromkeys(type(point.env) for point in fitted):
        kind.prepare([point.env for point in fitted if isinstance(point.env, kind)])
    return fitted


def refuse_unbounded(policy: Policy, problem: Problem, source: str) -> None:
    if policy.needs_unit_contexts and problem.unbounded_contexts:
        raise InputError(
            f"policy={policy.name} needs contexts in [0, 1], and those of {source} are unbounded: "
            "scale them into [0, 1], or choose a policy such as linucb"
        )


def _has_real_rewards(env: Environment) -> bool:
    try:
        return shapes_of(Source(env.structure(), 1).first_item, env.params()).reward is not None
    except Exception:  # it comes again when the slot is traced, where it is explained
        return False


def _traffic(env: Environment, horizon: int | None, learners: int) -> Traffic:
    recorded = env.recorded_contexts()
    horizon = horizon or (DEFAULT_HORIZON if recorded is None else len(recorded))
    if recorded is not None:
        if horizon > len(recorded):
            raise InputError(
                f"horizon={horizon} is past the stream's {len(recorded)} test rows: lower it, or "
                "set horizon=null"
            )
        recorded = recorded[:horizon]
    return Traffic(
        horizon, learners if env.feed == "round_robin" else 1, recorded, env.peak_density
    )


def group(points: Sequence[Point]) -> list[list[int]]:
    """The numbers of the points that one compilation can serve."""
    groups: dict[tuple[Structure, str], list[int]] = {}
    for number, point in enumerate(points):
        groups.setdefault((point.structure, point.run.engine), []).append(number)
    return list(groups.values())
