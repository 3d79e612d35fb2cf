"""What every run checks of a user's policy or environment, by tracing alone."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.names import BUILT_IN_METRIC
from acap_jax.core.protocol import Choice, Environment, Feedback, Item, defines
from acap_jax.core.randomness import with_keys, without_keys
from acap_jax.experiment.plan import Point, Run
from acap_jax.experiment.slot import Carried, Played
from acap_jax.experiment.watch import HAS_NAN, WORST, is_built_in

SEED: Any = np.int32(0)
SLOT: Any = np.int32(1)
PARTS = "_mean|_se|_curves|_quantiles|_critical|_per_learner"
TAKEN = re.compile(
    rf"({BUILT_IN_METRIC.pattern})({PARTS})?|"
    rf"{HAS_NAN}|{WORST}|partition|slot|point|seed|curve_seed|checkpoint|quantile|learner|cube|"
    rf"cube_field|case|race(_seeds)?|intervals_over|run|recorded|fingerprint|(policy|env|costs)(\..*|.*_fingerprint|_items?)?|"
    + "|".join(Run.names())
)
"""The names that results have already."""
NEEDS_ANSWERS = (
    "the policy needs right-or-wrong answers, and these rewards are real-valued: choose ucb1, "
    "linucb or another that learns from feedback.reward"
)


def refuse_mistakes(point: Point) -> None:
    """What would stop a run or spoil it, found by tracing alone."""
    if is_built_in(point.policy) and is_built_in(point.env):
        return
    try:
        mistake = next(_in_shapes(point), None)
    except (
        jax.errors.ConcretizationTypeError,
        jax.errors.TracerIntegerConversionError,
        jax.errors.TracerArrayConversionError,
    ) as error:
        mistake = (
            f"{_line(error)} uses a traced value as a plain one: use jnp.where or lax.cond, or "
            "declare a setting that sets a shape with structural()"
        )
    except TypeError as error:
        if "NoneType" not in str(error):
            raise
        mistake = (
            f'{_line(error)} computes with None: read a parameter as params["name"], not '
            "self.name, and list predictions, features or label in `needs` to get them"
        )
    except NotImplementedError as error:
        if "`poisson`" not in str(error):
            raise
        mistake = (
            f"{_line(error)} needs JAX's own kind of key: write "
            "jax.random.poisson(jax.random.key(jax.random.bits(key)), rate)"
        )
    if mistake:
        raise InputError(f"{point.policy.name} on {point.env.name}: {mistake}")


def _line(error: Exception) -> str:
    libraries = str(Path(jax.__file__).parent), str(Path(__file__).parents[1]) + "/", "<"
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)
    ]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else "it"


def _described(value: Any) -> str:
    return "None" if value is None else f"{np.dtype(value.dtype)}{list(value.shape)}"


def _in_shapes(point: Point) -> Iterator[str]:
    model, params = point.structure, point.params
    yield from _in_environment(point)
    item = jax.eval_shape(model.source.first_item, params.env)
    yield from _in_item(item, point)
    state = jax.eval_shape(model.first_states, params, SEED)
    yield from _in_selection(
        jax.eval_shape(model.select, params, SEED, state, SLOT)[2], item, point
    )
    played = jax.eval_shape(model.decide, params, SEED, state, SLOT)
    yield from _in_updates(point, state, played)
    summary = jax.eval_shape(
        lambda p, s: model.policy.summary(p, with_keys(s)), params.policy, state.policy
    )
    yield from _in_names(summary, list(played.measured))


def _in_environment(point: Point) -> Iterator[str]:
    env = point.env
    try:
        inspect.signature(env.draw).bind(*[None] * (3 + defines(env, "init")))
    except TypeError:
        yield "write draw(self, params, t, key), or with an init, draw(self, params, t, key, state)"
    if defines(env, "update") and not defines(env, "init"):
        yield "an environment with an update needs an init(self, params, key) for its first state"
    for name in ("init", "update", "measure"):
        wanted = [*inspect.signature(getattr(Environment, name)).parameters]
        if defines(env, name) and len(inspect.signature(getattr(env, name)).parameters) + 1 != len(
            wanted
        ):
            yield f"write the environment's {name} as {name}({', '.join(wanted)})"


def _in_item(item: Any, point: Point) -> Iterator[str]:
    if not isinstance(item, Item):
        yield "draw must return an Item"
    _, classifiers, types, *_ = point.problem
    right_or_wrong = (item.correct, item.accuracy, item.one_context_accuracy)
    is_real = item.reward is not None or item.mean_reward is not None
    if is_real and any(field is not None for field in right_or_wrong):
        yield "an Item has correct and accuracy, or reward and mean_reward, and not some of each"
    per_arm = ("accuracy", "one_context_accuracy", "reward", "mean_reward")
    forms = {
        "context": f"float32[{types}]",
        "correct": f"bool[{classifiers}]",
        **dict.fromkeys(per_arm, f"float32[{classifiers}]"),
        "predictions": f"int32[{classifiers}]",
        "label": "int32[]",
    }
    required = point.env.offers - {"one_context_accuracy"}
    required |= {"context", "reward" if is_real else "correct"}
    for name, form in forms.items():
        value = getattr(item, name)
        if (name in required or value is not None) and _described(value) != form:
            hint = "; give real values as reward=" * (name == "correct" and not is_real)
            yield f"Item.{name} is {_described(value)}, and must be {form}{hint}"


def _in_selection(selected: Any, item: Item, point: Point) -> Iterator[str]:
    if not (isinstance(selected, tuple) and len(selected) == 2 and isinstance(selected[0], Choice)):
        yield "select must return (Choice(...), receipt)"
    choice, learners = selected[0], point.problem.learners
    if (choice.classifier is None) == (choice.label is None):
        yield "a Choice has a classifier or a label, and not both"
    if choice.label is not None and item.label is None:
        yield "the policy gives labels, and the items have none: choose another environment"
    if choice.label is not None and item.correct is None:
        yield NEEDS_ANSWERS
    for name, value in choice._asdict().items():
        if value is not None and _described(value) != f"int32[{learners}]":
            yield (
                f"Choice.{name} is {_described(value)}, and must be int32[{learners}], one for "
                "each learner"
            )


def _in_updates(point: Point, state: Carried, played: Played) -> Iterator[str]:
    model, params, feedback = point.structure, point.params, played.feedback

    def learnt(feedback: Feedback) -> Any:
        return jax.eval_shape(model.learn, params, state.policy, played.receipt, feedback)

    if needs_answers(learnt, feedback):
        yield NEEDS_ANSWERS
    yield from _in_state("", state.policy, learnt(feedback))

    def moved(state: Any, items: Item, choice: Choice) -> Any:
        after = model.source.update(params.env, SEED, with_keys(state), SLOT, items, choice)
        return without_keys(after)

    after = jax.eval_shape(moved, state.env, played.items, played.choice)
    yield from _in_state("the environment's ", state.env, after)


def needs_answers(update: Callable[[Feedback], Any], feedback: Feedback) -> bool:
    """Whether a policy's update can be traced only with a `feedback.correct`."""

    def fails(feedback: Feedback) -> bool:
        try:
            update(feedback)
        except (TypeError, AttributeError, ValueError):
            return True
        return False

    is_real = feedback.correct is None
    return is_real and fails(feedback) and not fails(feedback._replace(correct=feedback.labelled))


def _in_state(whose: str, state: Any, after: Any) -> Iterator[str]:
    before, now = str(jax.tree.structure(state)), str(jax.tree.structure(after))
    if before != now:
        yield f"{whose}update must return a state like init's, {before}, not {now}"
    for (path, old), new in zip(
        jax.tree.leaves_with_path(state), jax.tree.leaves(after), strict=True
    ):
        if _described(old) != _described(new):
            yield (
                f"{whose}state{jax.tree_util.keystr(path)} is {_described(old)} from init and "
                f"{_described(new)} from update: it must keep its shape and type"
            )


def _in_names(summary: Any, measured: list[str]) -> Iterator[str]:
    for name in measured:
        if TAKEN.fullmatch(name) or re.search(f"({PARTS})$", name):
            yield f"measure has the key {name!r}, a name or an ending that results use: rename it"
    if not isinstance(summary, dict):
        yield "summary must return a dict of arrays"
    for name, value in summary.items():
        is_free = isinstance(name, str) and "/" not in name and not TAKEN.fullmatch(name)
        if not is_free or re.sub(f"({PARTS})$", "", name) in measured:
            yield f"summary has the key {name!r}, a name that results use or cannot hold: rename it"
        if not hasattr(value, "dtype"):
            yield f"summary[{name!r}] must be an array or a number"
