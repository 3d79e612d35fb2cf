"""A policy on a live stream, an item at a time."""

import functools
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from acap_jax.core import storage
from acap_jax.core.errors import InputError
from acap_jax.core.precision import single_precision
from acap_jax.core.protocol import Feedback, Observation, Policy, Problem, Traffic, key_argument
from acap_jax.core.randomness import DrawsFor, slot_key, with_keys, without_keys
from acap_jax.core.settings import FLAG, SLOTS, number, whole
from acap_jax.engines.devices import on_gpu
from acap_jax.engines.scan import ONE_THREAD
from acap_jax.experiment.amounts import LARGEST
from acap_jax.experiment.contract import NEEDS_ANSWERS, needs_answers
from acap_jax.experiment.plan import MAX_SEED, Costs, refuse_unbounded

REWARD = number(
    "a number from -10^9 to 10^9, or None", lambda reward: abs(reward) <= float(LARGEST)
)
Leaves = list[Any]
"""Of a state or a receipt, each with a first axis of one replica."""


class Ticket(NamedTuple):
    classifier: int
    """The one to run, numbered from 0."""
    number: int
    """The item's slot. `update` takes the ticket or this number."""


class Live:
    """Ask which classifier to run; say later whether it was right.

    Labels may come late, out of order or never. The state is sized for `horizon` items, however
    their contexts fall.

    Args:
        policy: a bandit, which needs nothing but contexts.
        classifiers: the number of classifiers or arms.
        context_types: the length of a context.
        learners: the number of learners, among which the classifiers are shared out.
        costs: what learners pay for classifiers and calls. By default, nothing.
        seed: decides the policy's random draws.
        horizon: the most items that it will get.
        real_rewards: whether `update` will get a reward in place of True or False.
        unbounded_contexts: whether contexts may lie outside [0, 1].

    >>> from acap_jax import ACAP
    >>> live = Live(ACAP(), classifiers=3, context_types=2)
    >>> ticket = live.select([0.2, 0.9])
    >>> live.update(ticket, correct=True)
    >>> int(live.state.count.sum())
    2
    """

    @single_precision()
    def __init__(
        self,
        policy: Policy,
        classifiers: int,
        context_types: int,
        *,
        learners: int = 1,
        costs: Costs | None = None,
        seed: int = 0,
        horizon: int = 1_000_000_000,
        real_rewards: bool = False,
        unbounded_contexts: bool = False,
    ) -> None:
        if policy.needs:
            raise InputError(
                f"Live runs bandits, and {policy.name} needs {' and '.join(sorted(policy.needs))}"
            )
        classifiers = whole(1, 1024).apply("classifiers", classifiers)
        self._problem = Problem(
            whole(1, classifiers).apply("learners", learners),
            classifiers,
            whole(1, 1024).apply("context_types", context_types),
            unbounded_contexts=FLAG.apply("unbounded_contexts", unbounded_contexts),
            real_rewards=FLAG.apply("real_rewards", real_rewards),
        )
        refuse_unbounded(policy, self._problem, "this stream")
        self._horizon, self._seed = (
            SLOTS.apply("horizon", horizon),
            whole(0, MAX_SEED).apply("seed", seed),
        )
        self._costs = costs or Costs()
        fitted = policy.fitted(
            self._problem, Traffic(self._horizon, 1, None, peak_density=math.inf)
        )
        settings = {
            "policy": policy.name,
            **fitted.as_dict(),
            **self._costs.as_dict(),
            **self._problem._asdict(),
        }
        self._settings = json.loads(
            json.dumps(settings | {"seed": self._seed, "horizon": self._horizon})
        )
        types = self._problem.context_types
        params, cost, model = fitted.params(), self._costs.matrix(self._problem), fitted.structure()

        def init() -> Any:
            key = slot_key(self._seed, DrawsFor.POLICY, 0)
            return without_keys(model.init(params, self._problem, **key_argument(model.init, key)))

        def choose(state: Any, t: Any, present: Any, context: Any) -> Any:
            observation = Observation(t, present, context, jax.numpy.asarray(cost))
            key = slot_key(self._seed, DrawsFor.POLICY, t)
            return without_keys(model.select(params, with_keys(state), observation, key))

        def learn(state: Any, receipt: Any, feedback: Feedback) -> Any:
            state, receipt = with_keys((state, receipt))
            return without_keys(model.update(on_device, state, receipt, feedback.with_reward()))

        item = np.int32(1), np.ones(len(cost), bool), np.zeros((len(cost), types), np.float32)
        state = jax.eval_shape(init)
        self._state_form, self._receipt_form = state, jax.eval_shape(choose, state, *item)[1]

        def select(state: Leaves, *item: Any) -> tuple[Any, Leaves]:
            choice, receipt = choose(_shaped(self._state_form, state), *item)
            return choice.classifier, jax.tree.leaves(receipt)

        def update(state: Leaves, receipt: Leaves, feedback: Feedback) -> Leaves:
            before = _shaped(self._state_form, state), _shaped(self._receipt_form, receipt)
            return jax.tree.leaves(learn(*before, feedback))

        on_device = jax.device_put(params)
        if needs_answers(
            functools.partial(jax.eval_shape, learn, state, self._receipt_form),
            self._feedback(item[1], item[1], None),
        ):
            raise InputError(f"{policy.name}: {NEEDS_ANSWERS}")
        self._select = _for_one_replica(select, (0, None, None, None))
        self._update = _for_one_replica(update, (0, 0, None), donate_argnums=0)
        self._held: list[Leaves] = [_for_one_replica(lambda: jax.tree.leaves(init()), ())()]
        """The state, which each update overwrites."""
        self._slot = 0
        self._unreported = False
        """Whether the policy has yet to be told of the latest item, in case its label is next."""
        self._waiting: dict[int, tuple[int, Any]] = {}

    @property
    def state(self) -> Any:
        """A copy of the policy's state, which later items leave as it is."""
        return with_keys(_shaped(self._state_form, [leaf[0] for leaf in self._held[0]]))

    @state.setter
    def state(self, state: Any) -> None:
        leaves = jax.tree.leaves(without_keys(state))
        self._held[:] = [[jax.numpy.array(np.asarray(x)[None]) for x in leaves]]

    def select(self, context: Any, learner: int = 0) -> Ticket:
        """Choose a classifier for an item of this learner, whose context has a number a type."""
        learners, _, types, *_ = self._problem
        context = np.asarray(context, np.float32).ravel()
        if self._problem.unbounded_contexts:
            if len(context) != types or not np.isfinite(context).all():
                raise InputError(f"a context is {types} finite numbers, not {context.tolist()}")
        elif len(context) != types or not np.all((context >= 0) & (context <= 1)):
            raise InputError(
                f"a context is {types} numbers in [0, 1], not {context.tolist()}: scale it first"
            )
        present = np.arange(learners) == whole(0, learners - 1).apply("learner", learner)
        if self._slot == self._horizon:
            raise InputError(
                f"this state is sized for {self._horizon:,} items: start one with a longer horizon"
            )
        if self._unreported:
            self._tell(self._slot, None)
        classifiers, receipt = self._select(
            self._held[0], np.int32(self._slot + 1), present, np.tile(context, (learners, 1))
        )
        self._slot, self._unreported = self._slot + 1, True
        self._waiting[self._slot] = int(learner), receipt
        return Ticket(int(np.asarray(classifiers)[0, learner]), self._slot)

    def update(self, ticket: Ticket | int, correct: bool | float | None) -> None:
        """Say whether the classifier was right, or with `real_rewards`, what it paid.

        None says that no answer will ever come, which frees the ticket.
        """
        number = ticket.number if isinstance(ticket, Ticket) else ticket
        if number not in self._waiting:
            raise InputError(f"ticket {number} is not waiting for a label: each is updated once")
        if self._problem.real_rewards and correct is not None:
            correct = REWARD.apply("a reward", np.asarray(correct).tolist())
        elif correct not in (True, False, None):
            raise InputError(
                f"correct must be True, False or None, not {correct!r}; for rewards, make the Live "
                "with real_rewards=True"
            )
        self._tell(number, correct)
        del self._waiting[number]

    def _feedback(self, arrived: Any, own: Any, outcome: float | None) -> Feedback:
        labelled = own & (outcome is not None)
        if self._problem.real_rewards:
            return Feedback(arrived, labelled, None, reward=own * np.float32(outcome or 0))
        return Feedback(arrived, labelled, own & bool(outcome))

    def _tell(self, number: int, outcome: float | None) -> None:
        learner, receipt = self._waiting[number]
        own, is_new = (
            np.arange(self._problem.learners) == learner,
            self._unreported and number == self._slot,
        )
        feedback = self._feedback(own & is_new, own, outcome)
        # No Python runs within this line, so Ctrl-C cannot come between the old state and the new.
        self._held[:] = map(self._update, self._held, [receipt], [feedback])
        self._unreported &= not is_new

    def save(self, path: str | Path) -> None:
        """The state, and the tickets that still wait for labels."""
        waiting = [
            [number, learner, _on_host(receipt)]
            for number, (learner, receipt) in self._waiting.items()
        ]
        content = {"settings": self._settings, "slot": self._slot, "unreported": self._unreported}
        storage.write(Path(path), content | {"state": _on_host(self._held[0]), "waiting": waiting})

    @single_precision()
    def load(self, path: str | Path) -> None:
        """Continue from a file that was saved with the same settings."""
        content = storage.read(Path(path))
        if "settings" not in content:
            raise InputError(f"{path} is not a saved Live state")
        if others := {
            key: v for key, v in content["settings"].items() if self._settings.get(key) != v
        }:
            raise InputError(f"{path} was saved with other settings: use {others}")

        def checked(form: Any, leaves: list[np.ndarray]) -> list[np.ndarray]:
            found, wanted = (
                [(x.shape, x.dtype) for x in xs] for xs in (leaves, jax.tree.leaves(form))
            )
            if found != wanted:
                raise InputError(
                    f"{path} holds arrays of other shapes than this policy's: load it with the "
                    "code that saved it"
                )
            return leaves

        state = checked(self._state_form, content["state"])
        self._waiting = {
            n: (learner, [leaf[None] for leaf in checked(self._receipt_form, receipt)])
            for n, learner, receipt in content["waiting"]
        }
        self.state, self._slot, self._unreported = state, content["slot"], content["unreported"]


def _for_one_replica(function: Any, axes: Any, **options: Any) -> Any:
    """Mapped as on `scan`, so that the learners run side by side."""
    # Precision is set inside the trace, so that an item does not pay for it.
    mapped = jax.vmap(single_precision()(function), axes, axis_size=1)
    # XLA would share out a read from a large table, which takes longer than the read.
    return jax.jit(mapped, compiler_options=None if on_gpu() else ONE_THREAD, **options)


def _shaped(form: Any, leaves: Leaves) -> Any:
    return jax.tree.unflatten(jax.tree.structure(form), leaves)


def _on_host(leaves: Leaves) -> list[np.ndarray]:
    return [np.asarray(leaf)[0] for leaf in leaves]
