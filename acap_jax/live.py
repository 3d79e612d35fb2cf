"""A policy on a live stream, an item at a time."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from acap_jax.core import storage
from acap_jax.core.errors import InputError
from acap_jax.core.precision import single_precision
from acap_jax.core.protocol import Feedback, Observation, Policy, Problem, Traffic
from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.core.settings import SLOTS, whole
from acap_jax.engines.devices import on_gpu
from acap_jax.engines.scan import CPU_OPTIONS
from acap_jax.experiment.plan import MAX_SEED, Costs

ONE_THREAD = CPU_OPTIONS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
"""XLA would share out a read from a large table, which takes longer than the read."""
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
        )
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
            return model.init(params, self._problem)

        def choose(state: Any, t: Any, present: Any, context: Any) -> Any:
            observation = Observation(t, present, context, jax.numpy.asarray(cost))
            return model.select(
                params, state, observation, slot_key(self._seed, DrawsFor.POLICY, t)
            )

        item = np.int32(1), np.ones(len(cost), bool), np.zeros((len(cost), types), np.float32)
        state = jax.eval_shape(init)
        self._state_form, self._receipt_form = state, jax.eval_shape(choose, state, *item)[1]

        def select(state: Leaves, *item: Any) -> tuple[Any, Leaves]:
            choice, receipt = choose(_shaped(self._state_form, state), *item)
            return choice.classifier, jax.tree.leaves(receipt)

        def update(state: Leaves, receipt: Leaves, feedback: Any) -> Leaves:
            before = _shaped(self._state_form, state), _shaped(self._receipt_form, receipt)
            return jax.tree.leaves(model.update(on_device, *before, Feedback(*feedback)))

        on_device = jax.device_put(params)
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
        return _shaped(self._state_form, [leaf[0] for leaf in self._held[0]])

    @state.setter
    def state(self, state: Any) -> None:
        self._held[:] = [[jax.numpy.array(np.asarray(x)[None]) for x in jax.tree.leaves(state)]]

    def select(self, context: Any, learner: int = 0) -> Ticket:
        """`context` has a number in [0, 1] for each type."""
        learners, _, types, *_ = self._problem
        context = np.asarray(context, np.float32).ravel()
        if len(context) != types or not np.all((context >= 0) & (context <= 1)):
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

    def update(self, ticket: Ticket | int, correct: bool | None) -> None:
        """`correct=None` says that the label will never come, which frees the ticket."""
        number = ticket.number if isinstance(ticket, Ticket) else ticket
        if number not in self._waiting:
            raise InputError(f"ticket {number} is not waiting for a label: each is updated once")
        if correct not in (True, False, None):
            raise InputError(f"correct must be True, False or None, not {correct!r}")
        self._tell(number, correct)
        del self._waiting[number]

    def _tell(self, number: int, correct: bool | None) -> None:
        learner, receipt = self._waiting[number]
        own, is_new = (
            np.arange(self._problem.learners) == learner,
            self._unreported and number == self._slot,
        )
        feedback = own & is_new, own & (correct is not None), own & bool(correct)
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
    return jax.jit(mapped, compiler_options=None if on_gpu() else ONE_THREAD, **options)


def _shaped(form: Any, leaves: Leaves) -> Any:
    return jax.tree.unflatten(jax.tree.structure(form), leaves)


def _on_host(leaves: Leaves) -> list[np.ndarray]:
    return [np.asarray(leaf)[0] for leaf in leaves]
