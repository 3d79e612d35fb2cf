"""ACAP (Tekin, Canzian and van der Schaar), DCZA and CLUP: partitions for the three phases."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array

from acap_jax import theory
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Policy, Problem, PyTree, Traffic, as_arrays
from acap_jax.core.settings import (
    INSIDE_ZERO_TO_ONE,
    NOT_NEGATIVE,
    POSITIVE,
    parameter,
    structural,
    whole,
)
from acap_jax.policies.acap import depth as sizing
from acap_jax.policies.acap import partition
from acap_jax.policies.acap.active_cubes import active_cubes
from acap_jax.policies.acap.network import Network
from acap_jax.policies.cubes import TYPES, Grid, chosen_types

MOST_GROUPS = 4096


@dataclasses.dataclass(frozen=True, kw_only=True)
class Adaptive(Network):
    """The base of ACAP and DCZA, whose cubes split as items arrive. `ACAP` lists the settings."""

    how_to_shrink: ClassVar[str] = "raise policy.A or policy.p, or set a lower policy.max_depth"

    A: float = parameter(1.0, POSITIVE)
    p: float = parameter(4.0, POSITIVE)
    inherit: float = parameter(0.0, NOT_NEGATIVE)
    max_depth: int | None = parameter(None, whole(0, sizing.DEEPEST))

    def split_after(self, level: int) -> float:
        """Return how many of a learner's own arrivals split a cube: A 2^(p level).

        This is plain Python, which runs before the simulation, so it reads settings from `self`.
        The depth of the arrays follows from it.

        Args:
            level: the cube's level. The first cube has level 0.

        Returns:
            A number, which is rounded up, or `math.inf` if the cube never splits.
        """
        return self.A * 2 ** min(self.p * level, 512)

    def _lifetime(self, level: int) -> int:
        arrivals = self.split_after(level)
        is_number = isinstance(arrivals, Real | Array) and not np.ndim(arrivals)
        if not is_number or arrivals != arrivals:
            raise InputError(f"{self.name}.split_after({level}) must be a number, not {arrivals!r}")
        # 2^(1.1 x 10) comes out a hair above 2,048, and must not round up to 2,049.
        return math.ceil(float(min(max(arrivals, 1), sizing.INT32_MAX)) * (1 - 1e-13))

    def groups(self, problem: Problem) -> sizing.Groups:
        """The sets of context types that are partitioned jointly."""
        raise NotImplementedError

    def life(self, traffic: Traffic) -> tuple[int, int]:
        """How many slots a partition lives, and how often a new one starts."""
        return traffic.horizon, traffic.horizon

    @property
    def depth(self) -> int:
        assert isinstance(self.space, partition.Tree)
        return self.space.depth

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        groups, (life, step) = self.groups(problem), self.life(traffic)
        lifetimes = sizing.reachable(self._lifetime, min(life, traffic.horizon), self.max_depth)
        depth = sizing.depth_needed(lifetimes, groups, traffic, life, step)
        busiest = sizing.busiest_cube(lifetimes[:depth], traffic, life)
        sizing.check_counts_fit(problem.learners, busiest, "horizon, policy.A or policy.p")
        return dataclasses.replace(self, inherits=self.inherit > 0).with_tree(groups, depth)

    @property
    def can_grow(self) -> bool:
        return self.depth != self.max_depth

    def is_outgrown(self, params: PyTree, state: Any) -> Array:
        assert isinstance(self.space, partition.Tree)
        return self.space.is_outgrown(state.partition, params)

    def enlarged(self) -> Policy:
        return self.with_tree(self.space.groups, self.depth + 1)

    def with_tree(self, groups: sizing.Groups, depth: int) -> Self:
        if (bits := depth * len(groups[0])) > sizing.DEEPEST:
            rule = f"policy.A={self.A:g} and policy.p={self.p:g}"
            rule = rule if type(self).split_after is Adaptive.split_after else "its split_after"
            raise InputError(
                f"{self.name} with {rule} needs 2^{bits} "
                "cubes or more, "
                f"over {8 << bits >> 20:,} MB for each arm and replica, and the limit is "
                f"2^{sizing.DEEPEST}: {self.how_to_shrink}"
            )
        return dataclasses.replace(self, space=partition.Tree(groups, 1 << depth))

    def partition_table(self, state: Any, problem: Problem, cost: np.ndarray) -> np.ndarray | None:
        if self.space.width > 1 or not isinstance(self.space, partition.Tree):
            return None
        return active_cubes(self.space, state, cost[0], problem.first_classifiers)

    def params(self) -> PyTree:
        # Points with and without a limit on their depth can share a batch.
        scalars = as_arrays(self.parameter_values() | {"max_depth": None})
        lifetimes = [self._lifetime(level) for level in range(self.depth + 1)]
        return scalars | {"lifetimes": np.array(lifetimes, np.int32)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ACAP(Adaptive):
    """Adaptive Contexts and Adaptive Partitions: the paper's algorithm, with its faults.

    The paper is Tekin, Canzian and van der Schaar, "Context-Adaptive Big Data Stream Mining".

    Each learner cuts each context type into intervals, called cubes. A cube of level l splits in
    two once A 2^(p l) of the learner's items have arrived in it. A learner's arms are its own
    classifiers and the other learners, which it trains before it explores them. It explores while
    an arm has at most D1 = scale t^z ln t samples in one of the cubes that hold the item. Otherwise
    it plays the arm with the highest mean less cost, valuing each arm by its best type.

    `learn_from`, `combine` and `inherit` are attempted repairs that the paper does not have. To
    change the rule itself, override `control` or `split_after`.

    Args:
        A: the arrivals after which the first cube splits; above 0.
        p: the split exponent, above 0. Each level takes 2^p times the arrivals of the one before.
        z: the exploration exponent, strictly between 0 and 1.
        scale: multiplies the control functions; 0 or more. The theorems have 1, which explores for
            millions of slots. The default came closest to the paper's tables.
        max_depth: the level at which cubes stop splitting, from 0 to 24. With None, the results are
            those of an unbounded tree.
        tuple_size: with N, there is one joint partition for each set of N context types.
        learn_from: "all" learns from every label, and "explorations" only in exploration slots.
        combine: "max" values an arm by its best type, and "mean" by its mean over the types.
        inherit: the most samples that a new cube takes over from its parent, at the parent's mean.
            With 0, a new cube starts empty, as in the paper.
        audit: whether to store `most_explorations`, the most slots of exploration and training that
            any one cube asked for, which Lemma 2 bounds.

    >>> from acap_jax import Tent, run
    >>> run(ACAP(p=3, scale=0.1), Tent(), seeds=2, horizon=50)["regret"].shape
    (1, 2)
    """

    name: ClassVar[str] = "acap"

    tuple_size: int = structural(1, whole(1, sizing.DEEPEST))

    def groups(self, problem: Problem) -> sizing.Groups:
        if not 0 < (sets := math.comb(problem.context_types, self.tuple_size)) <= MOST_GROUPS:
            raise InputError(
                f"policy.tuple_size={self.tuple_size} makes {sets:,} sets of the "
                f"{problem.context_types} "
                f"context types, and there must be 1 to {MOST_GROUPS:,}: lower it"
            )
        return tuple(itertools.combinations(range(problem.context_types), self.tuple_size))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DCZA(Adaptive):
    """ACAP's rule on one adaptive partition of several context types jointly (section VI).

    A cube of D types splits into 2^D children. On a single type, this is the paper's Adap1, Adap2
    or Adap3. It also takes `A`, `p`, `z`, `scale`, `max_depth`, `learn_from`, `combine`, `inherit`
    and `audit`, as `ACAP` does.

    Args:
        types: the context type, or a list of types, to partition, numbered from 1. None means all.
    """

    name: ClassVar[str] = "dcza"
    how_to_shrink: ClassVar[str] = f"choose fewer policy.types, or {Adaptive.how_to_shrink}"

    types: int | Sequence[int] | None = structural(None, TYPES)

    def groups(self, problem: Problem) -> sizing.Groups:
        return (chosen_types(self.types, problem),)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CLUP(Network):
    """ACAP's rule on a fixed grid over several context types jointly (section VI).

    For D types and a horizon T, the grid has ceil(T^(1 / (3 alpha + D))) slices on each axis. That
    formula and the one for z are not checked against CLUP's own paper. It also takes `scale`,
    `learn_from`, `combine` and `audit`, as `ACAP` does.

    Args:
        alpha: the similarity exponent that the policy assumes; above 0.
        z: the exploration exponent, strictly between 0 and 1. None means 2 alpha / (3 alpha + D).
        types: the context type, or a list of types, to partition, numbered from 1. None means all.
    """

    name: ClassVar[str] = "clup"
    how_to_shrink: ClassVar[str] = "choose fewer policy.types"

    alpha: float = parameter(1.0, POSITIVE)
    z: float = parameter(None, INSIDE_ZERO_TO_ONE)
    types: int | Sequence[int] | None = structural(None, TYPES)

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        types = chosen_types(self.types, problem)
        grid = Grid((types,), theory.clup_slices(self.alpha, len(types), traffic.horizon))
        sizing.check_counts_fit(problem.learners, traffic.horizon / traffic.stride, "horizon")
        z = theory.clup_control_exponent(self.alpha, len(types)) if self.z is None else self.z
        return dataclasses.replace(self, z=z, space=grid.within_limit(self))
