"""The regret per slot that a policy keeps for ever, predicted from the environment alone.

The policy's means are replaced by those of true accuracies over a sample of items, in fixed cells.
In each round every item takes the arm that looks best, and adds that arm's accuracy to its cells.
This ignores noise, and treats a peer as its classifiers, so it is a heuristic.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from acap_jax.core.arms import TIE
from acap_jax.core.errors import InputError
from acap_jax.core.precision import on_cpu, single_precision
from acap_jax.core.protocol import Environment, Item, Policy, Problem, defines
from acap_jax.experiment import plan
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.policies.acap.adaptive import CLUP, Adaptive
from acap_jax.policies.bandits.greedy import EpsilonGreedy
from acap_jax.policies.bandits.ucb import UCB1, BinnedUCB
from acap_jax.policies.bandits.uniform import Uniform
from acap_jax.policies.cubes import chosen_types
from acap_jax.runner.simulation import Simulation

ITEMS, ROUNDS = 20_000, 200
FEWEST_ITEMS, MOST_VALUES = 4000, 2**20
"""A round looks at items x partitions x arms values. Past this many, there are fewer items."""
MOMENTS = 4
"""A drifting concept is frozen at this many slots, as a window sees it once tau is large."""
SLICES, ITEMS_IN_A_CELL = 64, 64
FIRST_WEIGHT = 1e-3


class Floor(NamedTuple):
    """The regret per slot that never goes, against each of the two benchmarks."""

    regret: float
    regret_full: float


class Limit(NamedTuple):
    """How a policy chooses in the long run."""

    groups: tuple[tuple[int, ...], ...]
    """The sets of context types that it keeps means for."""
    slices: int | None = None
    """The number of slices on each axis, or None if its cells shrink without end."""
    combine: str = "max"
    is_biased: bool = False
    """Whether it learns from choices that another group's means made."""
    epsilon: float = 0.0


def limit_of(policy: Any, problem: Problem) -> Limit | None:
    """The policy's rule in the long run. None if it is unknown, as in a user's subclass."""
    if not all(own.__module__.startswith("acap_jax.") for own in (policy.select, policy.update)):
        return None
    if isinstance(policy, Adaptive | CLUP):
        groups = (
            policy.groups(problem)
            if isinstance(policy, Adaptive)
            else (chosen_types(policy.types, problem),)
        )
        cap = getattr(policy, "max_depth", None)
        if isinstance(policy, Adaptive):  # a variant's cubes may stop splitting
            levels = range(policy.depth + 1)
            cap = next((n for n in levels if policy.split_after(n) == math.inf), cap)
        is_biased = policy.learn_from == "all" and len(groups) > 1
        return Limit(groups, None if cap is None else 2**cap, policy.combine, is_biased)
    if type(policy) in (BinnedUCB, EpsilonGreedy):
        groups = (chosen_types(policy.types, problem),)
        return Limit(groups, policy.bins, epsilon=getattr(policy, "epsilon", 0.0))
    if type(policy) in (UCB1, Uniform):
        return Limit(((0,),), 1, epsilon=float(isinstance(policy, Uniform)))
    return None


def predict_floor(
    policy: Policy,
    env: Environment,
    *,
    costs: Costs | None = None,
    learners: int = 1,
    horizon: int | None = None,
) -> Floor:
    """Predict the regret per slot that a policy keeps for ever, without simulating a run.

    The prediction applies the policy's rule to true accuracies over a sample of items. It ignores
    noise and exploration that fades, so for ACAP it is a heuristic.

    Args:
        policy: `ACAP`, `ACAPW`, `DCZA`, `CLUP` or a preset or variant of one; or `BinnedUCB`,
            `EpsilonGreedy`, `UCB1` or `Uniform`. A subclass with its own `select` or `update` has
            no prediction.
        env: an environment that lists "accuracy" in its `offers`.
        costs: what the learners pay for their arms. None means nothing.
        learners, horizon: as in `run`.

    Returns:
        A named tuple of two floors: `regret`, against the paper's benchmark, and `regret_full`,
        against the best classifier given the whole context.

    Raises:
        InputError: if there is no prediction for this policy or environment.

    >>> from acap_jax import ACAP, Decoy
    >>> round(predict_floor(ACAP(), Decoy()).regret, 2)
    0.1
    """
    run = Run(learners=learners, horizon=horizon)  # type: ignore[arg-type]
    (point,) = plan.fit([Point(policy, env, run, costs or Costs())])
    limit = limit_of(point.policy, point.problem)
    if "accuracy" not in env.offers or not _is_plain(point) or limit is None:
        raise InputError(
            f"no floor can be predicted for {policy.name} on {env.name}: that takes true "
            "accuracies, no state in the environment, and ACAP, DCZA, CLUP, binned_ucb, "
            "epsilon_greedy, ucb1 or random"
        )
    return _mean_floor(limit, _samples(point))


def with_predictions(
    results: xr.Dataset, simulation: Simulation, wanted: Iterable[int]
) -> xr.Dataset:
    """Add predicted floors and true accuracies, which a study needs, to the `wanted` points."""
    points = {task.fingerprint: task.point for task in simulation.tasks}
    asked = {n: points[results["fingerprint"].values[n]] for n in wanted}
    if not (own := {n: point for n, point in asked.items() if _is_plain(point)}):
        return results
    rows, arms = results.sizes["point"], max(point.problem.classifiers for point in own.values())
    floors, accuracies, types = (np.full((rows, size), np.nan) for size in (2, arms, 1))
    known: dict[Any, tuple[np.ndarray, Any]] = {}
    for n, point in own.items():
        limit = limit_of(point.policy, point.problem)
        if (key := (limit, point.env, point.costs, point.run)) not in known:
            samples = _samples(point)
            accuracy = np.mean([sample.accuracy.mean(axis=0) for sample in samples], axis=0)
            known[key] = accuracy, _mean_floor(limit, samples) if limit else np.nan
        accuracies[n, : point.problem.classifiers], floors[n] = known[key]
        types[n] = point.problem.context_types
    return results.assign(
        predicted_floor=("point", floors[:, 0]),
        predicted_floor_full=("point", floors[:, 1]),
        env_mean_accuracy=(("point", "classifier"), accuracies),
        env_context_types=("point", types[:, 0]),
    )


def _is_plain(point: Point) -> bool:
    """Whether its items are right or wrong, and can be drawn without running a policy."""
    return not (point.real_rewards or defines(point.env, "init"))


class Sample(NamedTuple):
    context: np.ndarray  # [item, D]
    accuracy: np.ndarray  # [item, K]
    one_context_accuracy: np.ndarray  # [item, K]
    cost: np.ndarray  # [K]

    def first(self, items: int) -> "Sample":
        return Sample._make([*(field[:items] for field in self[:-1]), self.cost])


@functools.lru_cache(maxsize=16)
def _drawing(env: Environment, learners: int) -> Callable[..., Item]:
    def draw(params: Any, learner: Any, t: Any) -> Item:
        keys = jax.random.split(jax.random.key(0), ITEMS)
        own = env.params_for(params, learner, learners)
        return jax.vmap(lambda key: env.draw(own, t, key))(keys)

    return jax.jit(draw)


@single_precision()
def _samples(point: Point) -> list[Sample]:
    """A sample of items for each learner and each frozen moment. Equal samples are kept once."""
    draw, samples = _drawing(point.structure.env, point.run.learners), list[Sample]()
    slots = np.ceil((np.arange(MOMENTS) + 0.5) / MOMENTS * point.run.horizon).astype(np.int32)
    for learner, cost in enumerate(point.params.cost):
        for t in slots:
            with on_cpu():
                items = jax.device_get(draw(point.params.env, np.int32(learner), t))
            by_type = items.one_context_accuracy
            by_type = items.accuracy if by_type is None else by_type
            sample = Sample(items.context, items.accuracy, by_type, cost)
            if not any(all(map(np.array_equal, sample, other)) for other in samples):
                samples.append(sample)
    return samples


def _mean_floor(limit: Limit, samples: list[Sample]) -> Floor:
    values_for_an_item = len(limit.groups) * len(samples[0].cost) * len(samples)
    items = max(FEWEST_ITEMS, MOST_VALUES // values_for_an_item) if limit.is_biased else ITEMS
    floors = [_floor(limit, own.first(items)) for own in samples]
    return Floor(*np.mean(floors, axis=0).tolist())


def _floor(limit: Limit, sample: Sample) -> Floor:
    rewards = sample.accuracy.astype(float) - sample.cost
    benchmark = _of_best(sample.one_context_accuracy - sample.cost, rewards)
    best = rewards.max(axis=1).mean()
    if limit.slices is not None:
        earned = (1 - limit.epsilon) * _earned(limit, sample) + limit.epsilon * rewards.mean()
        return Floor(benchmark - earned, best - earned)
    # Cells that shrink without end lose nothing to their width, but a sample's cells do. So the
    # sample measures only what the policy loses against unbiased means in the same cells. What
    # unbiased means earn in the limit, `ideal`, is found separately.
    types, unbiased = sample.context.shape[1], limit._replace(combine="max", is_biased=False)
    if len(limit.groups[0]) == types:
        return Floor(benchmark - best, 0.0)
    fine = _earned(unbiased, sample)
    if limit.groups == tuple((d,) for d in range(types)):
        ideal = benchmark
    else:  # All further halving gains less than the last did.
        ideal = min(best, 2 * fine - _earned(unbiased, sample, coarser=2))
    earned = ideal - (fine - _earned(limit, sample))
    return Floor(benchmark - earned, best - earned)


def _of_best(scores: np.ndarray, rewards: np.ndarray) -> float:
    """The mean reward of the arms with the highest scores, with ties averaged."""
    return float(rewards.mean(axis=1, where=scores >= scores.max(1, keepdims=True) - TIE).mean())


def _earned(limit: Limit, sample: Sample, coarser: int = 1) -> float:
    """The mean reward once the means have settled."""
    rewards = sample.accuracy.astype(float) - sample.cost
    items, arms = rewards.shape
    cells = _cells(limit, sample.context, coarser)  # [group, item], numbered through all groups
    size = (cells.max() + 1) * arms

    def sums(arm: np.ndarray | int, values: np.ndarray) -> np.ndarray:
        """[2, cell and arm] The samples and their sum."""
        places = (cells * arms + arm).ravel()
        weights = None, np.tile(values, len(cells))
        return np.array([np.bincount(places, own, size) for own in weights])

    def scores() -> np.ndarray:
        means = (tallies[1] / tallies[0]).astype(np.float32).reshape(-1, arms)
        by_group = (means.take(own, axis=0) for own in cells)
        return functools.reduce(np.maximum if limit.combine == "max" else np.add, by_group)

    tallies = np.zeros((2, size))
    for first in range(arms):
        tallies += FIRST_WEIGHT * sums(first, rewards[:, first])
    if not limit.is_biased:
        return _of_best(scores(), rewards)
    earned = []
    for _ in range(ROUNDS):
        arm = scores().argmax(axis=1)
        earned.append(own := rewards[np.arange(items), arm])
        tallies += sums(arm, own)
    return float(np.mean(earned[ROUNDS // 2 :]))


def _cells(limit: Limit, context: np.ndarray, coarser: int) -> np.ndarray:
    """[group, item] The cell of each item.

    Where cells split without end, a grid stands in for them: the finest one on the items' range
    that the items can fill.
    """
    if (slices := limit.slices) is None:
        fillable = math.log2(len(context) / ITEMS_IN_A_CELL) / len(limit.groups[0])
        slices, low = min(SLICES, 2 ** max(1, int(fillable))) // coarser, context.min(axis=0)
        context = (context - low) / np.maximum(context.max(axis=0) - low, 1e-30)
    places = np.clip(np.ceil(context * slices), 1, slices)
    cells, used = [], 0
    for group in limit.groups:
        own = np.unique(places[:, group], axis=0, return_inverse=True)[1].ravel()
        cells.append(used + own)
        used += own.max() + 1
    return np.array(cells)
