"""What policies and environments implement, and what passes between them in one slot.

Everything here describes one replica. Axis letters, used throughout the package:

    M  learners             K  classifiers, over all learners
    D  context types        F  classifiers of the learner that owns most
    C  cubes of one type    N  features
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.settings import ZERO_TO_ONE, Settings, one_of, parameter, structural, whole

DEFAULT_HORIZON = 20_000
FEEDS = one_of("independent", "shared", "round_robin")

CUBE_FIELDS = ("type", "low", "high", "classifier", "peer", "reward")
"""A cube, its best arm and that arm's mean reward. Types, classifiers and peers count from 1."""

PyTree = Any
"""A pytree of 32-bit or boolean arrays."""


class Phase(IntEnum):
    EXPLORE_OWN = 0
    TRAIN = 1
    EXPLORE_PEER = 2
    EXPLOIT = 3


class Problem(NamedTuple):
    """The sizes that a policy and an environment agree on."""

    learners: int
    classifiers: int
    context_types: int
    features: int = 0
    classes: int = 2

    @property
    def shares(self) -> np.ndarray:
        """[M] How many classifiers each learner owns. Earlier learners get the odd ones."""
        even, odd = divmod(self.classifiers, self.learners)
        return (even + (np.arange(self.learners) < odd)).astype(np.int32)

    @property
    def first_classifiers(self) -> np.ndarray:
        """[M]"""
        return (np.cumsum(self.shares) - self.shares).astype(np.int32)

    @property
    def owns(self) -> np.ndarray:
        """[M, K] Whether a learner owns a classifier."""
        learners = np.arange(self.learners)
        return learners[:, None] == np.repeat(learners, self.shares)


@dataclasses.dataclass(frozen=True, eq=False)
class Traffic:
    """What is known of the arrivals before a run, for policies that size their state by it."""

    horizon: int
    stride: int
    """Slots between two items of one learner: M under round robin, otherwise 1."""
    recorded: np.ndarray | None
    """[horizon, D] The contexts of a recorded stream. A replica may meet them in another order,
    and with other previous labels."""
    peak_density: float
    """Otherwise, a bound on the density of each context type."""


class Pool(NamedTuple):
    """What is known of the classifiers before the stream starts."""

    weights: np.ndarray  # [K, N + 1] of the logistic models, the intercept last
    boosting_correct: np.ndarray  # [rows, K] on the boosting block
    last_label: int


class LabelContext(NamedTuple):
    """A context type that shows the latest label to have come to a learner."""

    type: int
    first: int
    """The label that it shows until one has come."""
    highest: int
    """The class that is at 1. Any class past it is there too."""

    def value(self, label: Any) -> Any:
        # A product, since the engines round a division by a constant differently.
        return (label.astype(np.float32) * np.float32(1 / self.highest)).clip(max=1)

    def put(self, context: Array, label: Array) -> Array:
        """Into contexts [..., D], for labels [...]."""
        is_own = np.arange(context.shape[-1]) == self.type
        return jnp.where(is_own, self.value(label)[..., None], context)


class Item(NamedTuple):
    """One data item, with all that there is to know of it. Policies see only a part."""

    context: Array  # [D] in [0, 1]
    correct: Array  # [K] whether each classifier is right
    accuracy: Array | None = None  # [K] given the whole context
    one_context_accuracy: Array | None = None  # [K] given one type, the highest over types
    predictions: Array | None = None  # [K]
    features: Array | None = None  # [N]
    label: Array | None = None  # []


class Observation(NamedTuple):
    t: Array  # [] the slot, from 1
    present: Array  # [M] who has an item
    context: Array  # [M, D]
    cost: Array  # [M, K] what a learner pays to have a classifier used
    predictions: Array | None = None  # [M, K] if the policy needs them
    features: Array | None = None  # [M, N] if the policy needs them

    @property
    def problem(self) -> Problem:
        """To a `Learner`, which sees only its own row, there is one learner."""
        features = 0 if self.features is None else self.features.shape[-1]
        return Problem(self.present.size, self.cost.shape[-1], self.context.shape[-1], features)


class Choice(NamedTuple):
    """Each learner names a classifier or gives a label. The rest is for the metrics."""

    classifier: Array | None = None  # [M]
    label: Array | None = None  # [M]
    phase: Array | None = None  # [M] EXPLOIT if left out
    main_context: Array | None = None  # [M] counted in exploit slots
    calls: Array | None = None  # [M] the classifiers that it ran, if `needs` does not tell


class Feedback(NamedTuple):
    """News of a receipt's items. An item and its label can come in separate updates."""

    arrived: Array  # [M] whose item is reported for the first time
    labelled: Array  # [M] whose label has come
    correct: Array  # [M] whether the choice was right
    label: Array | None = None  # [M] if the policy needs it


def as_arrays(values: dict[str, Any]) -> dict[str, np.ndarray]:
    return {
        name: np.asarray(value, np.int32 if isinstance(value, int) else np.float32)
        for name, value in values.items()
        if value is not None
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy(Settings, ABC):
    """The whole network of learners.

    `fitted` and `params` run on the host, once for each setting. The other methods are pure JAX
    functions, and see only the structure in `self`.
    """

    section: ClassVar[str] = "policy."
    needs: ClassVar[frozenset[str]] = frozenset()
    """Any of "predictions", "features", "label", "pool" and "two classes"."""
    may_use: ClassVar[frozenset[str]] = frozenset()
    """Holds "pool" if the policy takes one where there is one."""
    how_to_shrink: ClassVar[str] = "use fewer learners, classifiers or context types"

    def fitted(self, problem: Problem, traffic: Traffic) -> "Policy":
        """This policy with its derived structure filled in."""
        return self

    @property
    def can_grow(self) -> bool:
        """Whether to rerun with `enlarged` when a final state `is_outgrown`."""
        return False

    def is_outgrown(self, params: PyTree, state: Any) -> Array | None:
        """None if the state's size never binds."""
        return None

    def enlarged(self) -> "Policy":
        raise NotImplementedError

    def params(self) -> PyTree:
        return as_arrays(self.parameter_values())

    def pretrained(self, pool: Pool) -> PyTree:
        """Replaces `params` for a policy that needs the "pool"."""
        return self.params()

    @abstractmethod
    def init(self, params: PyTree, problem: Problem) -> PyTree:
        """The state before the first slot."""

    @abstractmethod
    def select(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        """A choice for every learner, and a receipt with all that `update` will need."""

    @abstractmethod
    def update(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> PyTree:
        """The next state. The receipt may come from an earlier slot."""

    def summary(self, params: PyTree, state: Any) -> dict[str, Array]:
        """Numbers that describe a final state. They are stored for every seed."""
        return {}

    def partition_table(self, state: Any, problem: Problem, cost: np.ndarray) -> np.ndarray | None:
        """[cube, CUBE_FIELDS] from the first seed's final state, on the host."""
        return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Environment(Settings, ABC):
    """A source of items. `draw` is a pure JAX function, and sees only the structure in `self`."""

    section: ClassVar[str] = "env."
    offers: ClassVar[frozenset[str]] = frozenset()
    """The optional fields of `Item` that `draw` fills, and "pool" if it has that method."""
    peak_density: ClassVar[float] = 1.0

    feed: str = structural("independent", FEEDS)
    delay: int = structural(0, whole(0, 1_000_000))
    missing: float = parameter(0.0, ZERO_TO_ONE)

    def fitted(self, horizon: int | None) -> Self:
        """This environment with its derived settings filled in."""
        return self

    @classmethod
    def prepare(cls, environments: Sequence[Any]) -> None:
        """Work that a sweep's environments of this class can do together, before `params`."""

    def pool(self) -> Pool:
        raise NotImplementedError

    @abstractmethod
    def problem(self, learners: int) -> Problem: ...

    def recorded_contexts(self) -> np.ndarray | None:
        """[slots, D] for a stream of fixed rows. A replica may meet them in another order."""
        return None

    def label_context(self) -> LabelContext | None:
        """The context that the slot fills in, since `draw` cannot know which labels have come."""
        return None

    def params(self) -> PyTree:
        return as_arrays(self.parameter_values())

    def params_for(self, params: PyTree, learner: Array, learners: int) -> PyTree:
        """What `draw` gets for this learner's items, where the feed is independent."""
        return params

    @abstractmethod
    def draw(self, params: PyTree, t: Array, key: Array) -> Item: ...
