"""No decision depends on a label that has not come, or on a later row."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import fitted, history, shared_folder

from acap_jax import ACAP, File, Predictions, Stream, run
from acap_jax.cli.catalogue import registered
from acap_jax.core.randomness import DrawsFor, shuffled, slot_key
from acap_jax.streams import published
from acap_jax.streams.table import Table

EARLY, SLOTS, CUT, SEED = 400, 200, 120, 3
MODES = {
    "late": {"delay": 7, "missing": 0.3},
    "shuffled": {"delay": 2, "missing": 0.3, "shuffle": True, "feed": "round_robin"},
    "prompt": {},
}
SMALL = {"block": 30, "tau": 100, "half_window": 40, "p": 2}


def table_of(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    table["site"] = rng.choice(["north", "south"], rows)
    score = table["a"] * table["b"] + table["a"] + 2 * np.sin(np.arange(rows) / 9)
    return table.assign(label=np.where(score > 0, "up", "down"))


def with_predictions(table):
    guesses = {f"m{k}": np.where(table["a"] > k - 1, "up", "down") for k in range(3)}
    return table.assign(**guesses)


def unknown_rows(rows, mode):
    """Of the stream: those whose label has not come by slot CUT, and those that come after it."""
    slots, order = np.arange(1, rows + 1, dtype=np.int32), np.arange(rows)
    if mode.get("shuffle"):
        order = jax.vmap(lambda t: shuffled(slot_key(SEED, DrawsFor.POLICY, t), t - 1, rows))(slots)
    luck = jax.vmap(lambda t: jax.random.uniform(slot_key(SEED, DrawsFor.LABELS, t)))(slots)
    has_come = (slots + mode.get("delay", 0) < CUT) & (np.asarray(luck) >= mode.get("missing", 0))
    return np.asarray(order)[~has_come], np.asarray(order)[CUT:]


def altered(table, unlabelled, later):
    table = table.copy()
    table.loc[unlabelled, "label"] = table["label"][unlabelled].map({"up": "down", "down": "up"})
    table.loc[later, ["a", "b"]] = 1e4 * np.random.default_rng(1).normal(size=(len(later), 2))
    table.loc[later, "site"] = "east"
    return table


@functools.cache
def twins(kind, mode_name):
    """An environment, and the items of one that differs in all that is unknown at slot CUT."""
    mode = MODES[mode_name]
    if kind in ("file", "classes"):
        table, (unlabelled, later) = table_of(EARLY + SLOTS), unknown_rows(SLOTS, mode)
        blocks = {"training_rows": 40, "boosting_rows": 80, "test_rows": SLOTS}
        if kind == "classes":
            blocks = {"arms": "classes", "training_rows": EARLY, "split_seed": 5}
        order = (
            np.random.default_rng(5).permutation(len(table)) if kind == "classes" else table.index
        )
        other = altered(table, order[EARLY + unlabelled], order[EARLY + later])
        env, twin = (File(path=own, **blocks, **mode) for own in (table, other))
    elif kind in ("predictions", "stream"):
        table, (unlabelled, later) = table_of(1500), unknown_rows(1500, mode)
        # A shuffled stream's scale comes from its first 1,000 rows, wherever a seed meets them.
        other = altered(table, unlabelled, later[later >= 1000 * mode.get("shuffle", 0)])
        models, contexts = ["m0", "m1", "m2"], ["a", "site", "previous_label"]
        env, twin = (
            Predictions(path=own, prediction_columns=models, context_columns=contexts, **mode)
            if kind == "predictions"
            else Stream.of_predictions(own[models], own["label"], own[["b", "site"]], **mode)
            for own in map(with_predictions, (table, other))
        )
    else:
        env = registered("env")[kind](data_dir=shared_folder() / "data", **mode)
        return env, published_twin(env, mode)
    assert env.fitted(None).label_context() == twin.fitted(None).label_context()
    return env, twin.recording()


def published_twin(env, mode):
    """The two columns that are contexts stay: the paper scales them over all of its fixed rows."""
    arguments = env.name, env.folder, env.read_content()
    table, labels = published._checked_rows(*arguments)
    start = len(table) - (rows := len(env.params().label))
    unlabelled, later = unknown_rows(rows, mode)
    cells, codes = table.cells.copy(), labels.codes.copy()
    codes[start + unlabelled] ^= 1
    for column in range(2, cells.shape[1] - 1):
        cells.iloc[start + later, column] = cells.iloc[0, column]
    changed = Table(cells, table.declared), dataclasses.replace(labels, codes=codes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(published, "_checked_rows", lambda *_: changed)
        return published.record_published.__wrapped__(*arguments, env.arms, env.ridge)


def agree_so_far(point, twin):
    model = point.structure

    @jax.jit
    def seen_and_chosen(params):
        def slot(state, t):
            state, (_, observation, choice, *_) = model.play(params, np.int32(SEED), state, t)
            return state, (observation.context, choice)

        return jax.lax.scan(
            slot, model.init(params, np.int32(SEED)), jnp.arange(1, SLOTS + 1, dtype=np.int32)
        )[1]

    jax.tree.map(np.testing.assert_array_equal, point.env.pool(), twin.pool)
    ours, theirs = (
        jax.tree.leaves(seen_and_chosen(point.params._replace(env=items)))
        for items in (point.params.env, twin.items)
    )
    assert not np.array_equal(ours[0], theirs[0]), "the twin must differ later on"
    return all(np.array_equal(a[:CUT], b[:CUT]) for a, b in zip(ours, theirs, strict=True))


def marks(kind, mode):
    if (kind, mode) == ("file", "late"):
        return []
    return [pytest.mark.slow, *[pytest.mark.exhaustive] * ((kind, mode) != ("file", "shuffled"))]


@pytest.mark.parametrize("name", registered("policy"))
@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        pytest.param(kind, mode, marks=marks(kind, mode))
        for kind in ("file", "classes", "predictions", "stream", "r1", "r2", "r3", "r4")
        for mode in MODES
    ],
)
def test_what_is_unknown_changes_no_decision_so_far(kind, mode, name):
    (env, twin), policy = twins(kind, mode), registered("policy")[name]
    policy = policy(**{key: value for key, value in SMALL.items() if key in policy.names()})
    if missing := policy.needs - env.offers - {"two classes"}:
        pytest.skip(f"it needs {missing}")
    if (kind, name) == ("classes", "adaboost"):
        pytest.skip("there is no boosting block")
    learners = 2 if mode == "shuffled" and "features" not in policy.needs else 1
    assert agree_so_far(fitted(policy, env, learners=learners, horizon=SLOTS), twin)


def test_the_property_fails_where_the_row_above_gives_the_label():
    env, twin = twins("file", "late")
    point = fitted(registered("policy")["random"](), env)
    leaky = dataclasses.replace(point, env=dataclasses.replace(point.env, live_label=None))
    assert not agree_so_far(leaky, twin)


@pytest.mark.parametrize("mode", [MODES["shuffled"], {"missing": 0.5}])
def test_the_context_is_what_the_previous_label_rule_would_answer(mode):
    env = File(path=table_of(EARLY + SLOTS), **mode)
    point = fitted(registered("policy")["previous_label"](), env, learners=3)
    _, items, _, choice, _ = history(point)
    np.testing.assert_array_equal(items.context[..., 2], choice.label)


def test_a_class_that_comes_late_changes_nothing_before_it():
    table = with_predictions(table_of(1100))
    other = table.copy()
    other.loc[1090, "label"] = "a new one"
    columns = {"prediction_columns": ["m0", "m1"], "context_columns": ["previous_label"]}
    for make in (File, functools.partial(Predictions, **columns)):
        ours, theirs = (make(path=own).params() for own in (table, other))
        for field in ("context", "predictions", "label"):
            np.testing.assert_array_equal(getattr(ours, field)[:-10], getattr(theirs, field)[:-10])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_late_labels_in_long_runs_help_no_more_than_a_constant(engine):
    """Lost labels also crowd the context into one cube, past the depth that the rows foretell."""
    labels = np.repeat(np.random.default_rng(0).random(200) < 0.66, 20)
    table = pd.DataFrame({"truth": labels, "yes": True, "no": False})
    env = Predictions(path=table, prediction_columns=["yes", "no"])
    grid = {"env.delay": [0, 200]}
    prompt, late = run(ACAP(), env, grid, 16, engine=engine)["error"].mean("seed").values
    assert prompt < 0.05
    assert late > 1 - labels.mean() - 0.02
    found = run(ACAP(p=1), dataclasses.replace(env, missing=1), seeds=2, engine=engine)
    assert found["deepest_level"].min() == 11  # 2^11 - 1 arrivals lead there, and 2^12 - 1 on
