"""What policies and environments implement, and what passes between them in one slot.

Everything here describes one replica. Axis letters, used throughout the package:

    M  learners             K  classifiers, over all learners
    D  context types        F  classifiers of the learner that owns most
    C  cubes of one type    N  features
"""

import dataclasses
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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


class Problem(NamedTuple):
    """What a policy and an environment agree on.

    Args:
        learners: M, the number of learners.
        classifiers: K, the number of classifiers or arms, over all learners.
        context_types: D, the length of a context.
        features: N, the length of an item's features, if it has any.
        classes: the number of labels, if items have one.
        unbounded_contexts: whether contexts may lie outside [0, 1].
        real_rewards: whether items have a `reward` in place of `correct`. A run fills this in.
    """

    learners: int
    classifiers: int
    context_types: int
    features: int = 0
    classes: int = 2
    unbounded_contexts: bool = False
    real_rewards: bool = False

    @property
    def shares(self) -> np.ndarray:
        """[M] How many classifiers each learner owns. Any left over go to the first learners."""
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
    """One data item, with all that there is to know of it. Policies see only a part.

    It has either `correct`, with the accuracies, or `reward`, with `mean_reward`.

    Args:
        context: float32 [D], in [0, 1] unless the problem has `unbounded_contexts`.
        correct: bool [K], whether each classifier is right.
        accuracy: float32 [K], the chance of that given the whole context. Regret needs it.
        one_context_accuracy: float32 [K], the chance given one type, the highest over types.
        predictions: int32 [K], the label that each classifier gives.
        features: float32 [N], what the classifiers were given.
        label: int32, the true label.
        reward: float32 [K], what each arm would pay, between -10^9 and 10^9.
        mean_reward: float32 [K], what each arm pays on average. Regret needs it.
    """

    context: Array
    correct: Any = None
    accuracy: Array | None = None
    one_context_accuracy: Array | None = None
    predictions: Array | None = None
    features: Array | None = None
    label: Array | None = None
    reward: Any = None
    mean_reward: Array | None = None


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
    """Each learner names a classifier or gives a label. The rest is for the metrics.

    Every field is int32 [M], or a single int32 from a `Learner`.

    Args:
        classifier: the classifier or arm, from 0.
        label: the label, from a policy that gives its own.
        phase: 0 to explore its own, 1 to train, 2 to explore a peer, or by default 3 to exploit.
        main_context: the context type that decided, from 0. It is counted in exploit slots.
        calls: how many classifiers the learner ran, where `needs` does not tell.
    """

    classifier: Array | None = None
    label: Array | None = None
    phase: Array | None = None
    main_context: Array | None = None
    calls: Array | None = None


class Feedback(NamedTuple):
    """News of a receipt's items. An item and its label can come in separate updates."""

    arrived: Array  # [M] whose item is reported for the first time
    labelled: Array  # [M] whose label, or reward, has come
    correct: Any  # [M] whether the choice was right; None where rewards are real-valued
    label: Array | None = None  # [M] if the policy needs it
    reward: Any = None  # [M] what the choice paid; 1 for a right answer

    def with_reward(self) -> "Feedback":
        if self.correct is None:
            return self
        return self._replace(reward=self.correct.astype(np.float32))


class Slot(NamedTuple):
    """What `measure` sees of one learner in one slot.

    Attributes:
        t: the slot, from 1.
        learner: the learner, from 0.
        item: its whole `Item`.
        choice: its `Choice`.
        reward: what that paid before costs, even if the learner never hears; 1 for a right answer.
        policy_state: the network's state before the choice, or a `Learner`'s own.
        env_state: the state from which the environment drew the item.
    """

    t: Array
    learner: Array
    item: Item
    choice: Choice
    reward: Array
    policy_state: Any
    env_state: Any


def key_argument(start: Callable[..., PyTree], key: Array) -> dict[str, Array]:
    """For a policy's `init` or `start`, which takes a key only if it has a use for one."""
    more = [*inspect.signature(start).parameters.values()][2:]
    named = (p for p in more if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    return {p.name: key for p in named if p.name == "key" or p.default is p.empty}


def defines(part: Settings, method: str) -> bool:
    """Whether a policy or an environment has its own version of an optional method."""
    own, base = getattr(type(part), method), Policy if isinstance(part, Policy) else Environment
    return callable(own) and own is not getattr(base, method)


def as_arrays(values: dict[str, Any]) -> dict[str, np.ndarray]:
    return {
        name: np.asarray(value, np.int32 if isinstance(value, int) else np.float32)
        for name, value in values.items()
        if value is not None
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy(Settings, ABC):
    """The whole network of learners. To write a policy for one learner, subclass `Learner`.

    `fitted` and `params` run on the host, once for each setting. The other methods are pure JAX
    functions, and see only the structure in `self`.
    """

    section: ClassVar[str] = "policy."
    needs: ClassVar[frozenset[str]] = frozenset()
    """Any of "predictions", "features", "label", "pool" and "two classes"."""
    may_use: ClassVar[frozenset[str]] = frozenset()
    """Holds "pool" if the policy takes one where there is one."""
    needs_unit_contexts: ClassVar[bool] = False
    """If so, it is refused on a problem with `unbounded_contexts`."""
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
        """The state before the first slot. Add an argument `key` to draw it for each seed."""

    @abstractmethod
    def select(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        """A choice for every learner, and a receipt with all that `update` will need."""

    @abstractmethod
    def update(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> PyTree:
        """The next state. The receipt may come from an earlier slot."""

    def measure(self, params: PyTree, slot: Slot) -> dict[str, Array]:
        """Metrics of your own: a number under each name, which is summed over slots."""
        return {}

    def state_of(self, state: Any, learner: Array) -> PyTree:
        """What `measure` sees as this learner's `policy_state`."""
        return state

    def summary(self, params: PyTree, state: Any) -> dict[str, Array]:
        """Numbers that describe a final state. They are stored for every seed."""
        return {}

    def partition_table(self, state: Any, problem: Problem, cost: np.ndarray) -> np.ndarray | None:
        """[cube, CUBE_FIELDS] from the first seed's final state, on the host."""
        return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Environment(Settings, ABC):
    """A source of items. Write `problem` and `draw`, and `init` and `update` if it has a state.

    `draw`, `init`, `update` and `measure` are pure JAX functions for one learner. They see only the
    structure in `self`, and read parameters from `params`.

    Args:
        feed: "independent" gives each learner its own items, "shared" gives all the same ones, and
            "round_robin" deals one stream out in turn.
        delay: the slots until a label or a reward comes.
        missing: the chance that it never does.
    """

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
    def problem(self, learners: int) -> Problem:
        """The numbers of classifiers and context types."""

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

    def init(self, params: PyTree, key: Array) -> PyTree:
        """The state before the first slot. The key is the seed's, and the same for all learners."""
        return None

    @abstractmethod
    def draw(self, params: PyTree, t: Array, key: Array) -> Item:
        """The item of slot t. An environment with an `init` gets `state` as a last argument."""

    def update(
        self, params: PyTree, state: Any, t: Array, item: Item, choice: Choice, key: Array
    ) -> PyTree:
        """The state after a learner has made this choice for this item."""
        return state

    def measure(self, params: PyTree, slot: Slot) -> dict[str, Array]:
        """Metrics of your own, for every policy: a number under each name, summed over slots."""
        return {}
