"""What every run checks of a user's policy or environment, by tracing alone."""

import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Choice, Item
from acap_jax.experiment.metrics import ANY_METRIC
from acap_jax.experiment.plan import Point, Run
from acap_jax.experiment.watch import HAS_NAN, WORST, is_built_in

SEED: Any = np.int32(0)
TAKEN = re.compile(
    rf"({ANY_METRIC.pattern})(_mean|_se|_curves|_quantiles|_critical|_per_learner)?|"
    rf"{HAS_NAN}|{WORST}|partition|slot|point|seed|curve_seed|checkpoint|quantile|learner|cube|"
    rf"cube_field|case|run|recorded|fingerprint|(policy|env|costs)(\..*|.*_fingerprint|_items?)?|"
    + "|".join(Run.names())
)
"""The names that results have already."""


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
    model, params, (learners, classifiers, types, *_) = point.structure, point.params, point.problem
    item = jax.eval_shape(
        lambda p: model.env.draw(p, jax.numpy.int32(1), jax.random.key(0)), params.env
    )
    if not isinstance(item, Item):
        yield "draw must return an Item"
    wanted = {"context": f"float32[{types}]", "correct": f"bool[{classifiers}]"}
    optional = {
        "accuracy": f"float32[{classifiers}]",
        "one_context_accuracy": f"float32[{classifiers}]",
        "predictions": f"int32[{classifiers}]",
        "label": "int32[]",
    }
    wanted |= {
        name: form
        for name, form in optional.items()
        if name in model.env.offers - {"one_context_accuracy"} or getattr(item, name) is not None
    }
    for name, form in wanted.items():
        if _described(getattr(item, name)) != form:
            yield f"Item.{name} is {_described(getattr(item, name))}, and must be {form}"

    state = jax.eval_shape(lambda p: model.policy.init(p, point.problem), params.policy)
    selected = jax.eval_shape(lambda p, s: _select(point, p, s), params, state)
    if not (isinstance(selected, tuple) and len(selected) == 2 and isinstance(selected[0], Choice)):
        yield "select must return (Choice(...), receipt)"
    choice = selected[0]
    if (choice.classifier is None) == (choice.label is None):
        yield "a Choice has a classifier or a label, and not both"
    if choice.label is not None and item.label is None:
        yield "the policy gives labels, and the items have none: choose another environment"
    for name, value in choice._asdict().items():
        if value is not None and _described(value) != f"int32[{learners}]":
            yield (
                f"Choice.{name} is {_described(value)}, and must be int32[{learners}], one for "
                "each learner"
            )

    def learn(params: Any, state: Any) -> Any:
        receipt, feedback = model.decide(params, SEED, state, jax.numpy.int32(1))[-2:]
        return model.policy.update(params.policy, state, receipt, feedback)

    after = jax.eval_shape(learn, params, state)
    before, now = str(jax.tree.structure(state)), str(jax.tree.structure(after))
    if before != now:
        yield f"update must return a state like init's, {before}, not {now}"
    for (path, old), new in zip(
        jax.tree.leaves_with_path(state), jax.tree.leaves(after), strict=True
    ):
        if _described(old) != _described(new):
            yield (
                f"state{jax.tree_util.keystr(path)} is {_described(old)} from init and "
                f"{_described(new)} "
                "from update: it must keep its shape and type"
            )

    summary = jax.eval_shape(model.policy.summary, params.policy, state)
    if not isinstance(summary, dict):
        yield "summary must return a dict of arrays"
    for name, value in summary.items():
        if not isinstance(name, str) or "/" in name or TAKEN.fullmatch(name):
            yield f"summary has the key {name!r}, a name that results use or cannot hold: rename it"
        if not hasattr(value, "dtype"):
            yield f"summary[{name!r}] must be an array or a number"


def _select(point: Point, params: Any, state: Any) -> Any:
    model = point.structure
    observation = model.observe(
        params, *model.items(params, SEED, jax.numpy.int32(1)), jax.numpy.int32(1)
    )
    return model.policy.select(params.policy, state, observation, jax.random.key(0))
