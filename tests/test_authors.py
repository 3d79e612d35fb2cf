"""A researcher's own policy, environment and classifiers."""

import dataclasses
import runpy
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import fitted, history
from network_greedy import NetworkGreedy as Greedy
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from acap_jax import (
    ACAP,
    UCB1,
    Choice,
    Environment,
    File,
    InputError,
    Item,
    Majority,
    Predictions,
    Problem,
    Stream,
    SweepFailed,
    Tent,
    Uniform,
    check,
    parameter,
    run,
)
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.results.options import ResultOptions
from acap_jax.runner.simulation import Simulation

EXAMPLE = Path(__file__).parents[1] / "docs" / "example"
Example = runpy.run_path(str(EXAMPLE / "binned_greedy.py"))["BinnedGreedy"]


def test_the_example_is_the_one_in_the_docs_and_passes_the_checker():
    page = (EXAMPLE.parent / "your-own.md").read_text()
    assert (EXAMPLE / "binned_greedy.py").read_text() in page
    assert (EXAMPLE / "compare.sh").read_text() in page
    assert check(Example(), learners=2) == []


def test_the_example_from_a_config_outside_the_checkout(acap, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "mine")
    found = acap(
        "-m -cd mine policy=greedy policy.epsilon=0.05,0.5 seeds=4 horizon=900 engine=fused"
    )
    on_scan = run(Example(), Tent(), {"policy.epsilon": [0.05, 0.5]}, 4, horizon=900, engine="scan")
    np.testing.assert_array_equal(found["error"], on_scan["error"])


def variant(**methods):
    return type("Mine", (Greedy,), methods)()


def selecting(classifier):
    return lambda self, params, state, observation, key: (
        Choice(classifier(self, params)),
        (0, 0, jnp.zeros(1, int)),
    )


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"update": lambda s, p, state, r, f: state[:, :1]},
            "int32[1, 8, 8, 2] from init and int32[1, 1, 8, 2] from update",
        ),
        ({"update": lambda s, p, state, r, f: state + 0.5}, "float32[1, 8, 8, 2] from update"),
        ({"update": lambda s, p, state, r, f: (state, 1)}, "a state like init's"),
        ({"update": lambda s, p, state, r, f: state + 1}, "mask it with feedback.labelled"),
        (
            {"select": selecting(lambda self, p: jnp.int32(0))},
            "Choice.classifier is int32[], and must be int32[1]",
        ),
        (
            {"select": selecting(lambda self, p: jnp.array([8]))},
            "Choice.classifier was 8 with seed 0, and must lie in [0, 7]",
        ),
        (
            {"select": selecting(lambda self, p: jnp.array([int(self.epsilon * 2)]))},
            'as params["name"]',
        ),
        (
            {"select": selecting(lambda self, p: jnp.array([1 if p["epsilon"] > 0 else 0]))},
            "test_authors.py",
        ),
        (
            {"select": selecting(lambda self, p: jnp.ones(1, jnp.int8).astype(int))},
            "engine=scan only",
        ),
    ],
)
def test_the_checker_names_each_mistake(methods, message):
    (finding,) = check(variant(**methods))
    assert message in finding


def test_a_poisson_draw_from_the_slots_key_says_what_to_write():
    def select(self, params, state, observation, key):
        return Choice(jax.random.poisson(key, 1.0, (1,)) % 2), (0, 0, jnp.zeros(1, int))

    (finding,) = check(variant(select=select))
    assert "test_authors.py" in finding
    assert "jax.random.key(jax.random.bits(key))" in finding


def test_the_checker_finds_a_parameter_that_forces_a_recompile():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(Uniform):
        rate: float = 0.1

    class Undecorated(Uniform):
        rate: float = parameter(0.1)

    assert "policy.rate forces a recompile" in check(Mine())[0]
    with pytest.raises(InputError, match=r"put @dataclasses\.dataclass"):
        Undecorated()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slope(Environment):
    reach: float = parameter(1.0)

    def problem(self, learners):
        return Problem(learners, classifiers=2, context_types=1)

    def draw(self, params, t, key):
        luck, x = jax.random.uniform(key, (2,))
        accuracy = jnp.array([x, 1 - x])
        return Item(context=params["reach"] * x[None], correct=luck < accuracy, accuracy=accuracy)


def test_an_own_environment_and_a_point_of_it_that_fails():
    with pytest.raises(
        SweepFailed, match=r"env.reach=2.0: Item.context was 1\.\d+ with seed 0"
    ) as failure:
        run(Uniform(), Slope(), {"env.reach": [1, 2]}, seeds=100, horizon=400)
    found = failure.value.results.squeeze()
    assert found["regret"].mean() == pytest.approx(0.25 * 400, rel=0.02)


class Unsure(Slope):
    by_type = None

    def draw(self, params, t, key):
        item = super().draw(params, t, key)
        return item._replace(one_context_accuracy=self.by_type(item.accuracy, t))


def in_phase(number):
    def select(self, *arguments):
        choice, receipt = Greedy.select(self, *arguments)
        return choice._replace(phase=jnp.full(1, number)), receipt

    return variant(select=select)


def with_accuracy(by_type):
    return type("Mine", (Unsure,), {"by_type": staticmethod(by_type)})()


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (variant(summary=lambda s, p, state: {"regret": state.sum()}), Tent(), "the key 'regret'"),
        (variant(summary=lambda s, p, state: {"error_se": 0}), Tent(), "the key 'error_se'"),
        (variant(summary=lambda s, p, state: {"seed": 0}), Tent(), "the key 'seed'"),
        (in_phase(4), Tent(), r"Choice.phase was 4 with seed 0, and must lie in \[0, 3\]"),
        (in_phase(-1), Tent(), "Choice.phase was -1"),
        (
            Uniform(),
            with_accuracy(lambda accuracy, t: jnp.where(t == 17, np.nan, accuracy)),
            "Item.one_context_accuracy was nan",
        ),
        (
            Uniform(),
            with_accuracy(lambda accuracy, t: accuracy[None]),
            r"Item.one_context_accuracy is float32\[1, 2\], and must be float32\[2\]",
        ),
    ],
)
def test_own_code_cannot_corrupt_the_metrics(policy, env, message):
    with pytest.raises(InputError, match=message):
        run(policy, env, seeds=2, horizon=30)


def test_nan_in_a_final_state_is_reported_with_its_seeds(caplog):
    class Overflowing(Uniform):
        def init(self, params, problem):
            return jnp.float32(1)

        def update(self, params, state, receipt, feedback):
            grown = state * jnp.where(feedback.correct[0], 1.1, 1)
            return grown + (grown - grown)

    found = run(Overflowing(), Tent(), seeds=40, horizon=1250)
    # 1.1^n overflows at n = 931.
    overflows = np.rint(1250 * (1 - found["error"])) >= 931
    np.testing.assert_array_equal(found["nan_in_state"], overflows)
    assert 0 < overflows.sum() < 40
    assert f"holds NaN in {int(overflows.sum())} of 40 seeds" in caplog.text
    assert "holds NaN" in check(Overflowing())[0]


def test_products_are_float32_and_x64_in_the_users_program_changes_nothing():
    class Multiplying(Uniform):
        def select(self, params, state, observation, key):
            return Choice(jnp.argmax(observation.context @ np.eye(3), axis=1)), None

    point = Point(Multiplying(), Tent(), Run(), Costs())
    (group,) = Simulation.of([point], ResultOptions()).groups
    assert "Precision.HIGHEST" in str(group.program.traces[1])
    for engine in ("scan", "fused"):
        expected = run(Greedy(), Tent(), seeds=2, horizon=100, engine=engine)
        jax.config.update("jax_enable_x64", True)
        try:
            assert run(Greedy(), Tent(), seeds=2, horizon=100, engine=engine).identical(expected)
        finally:
            jax.config.update("jax_enable_x64", False)


@pytest.fixture(scope="module")
def models_and_rows():
    x, y = make_classification(900, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
    y = np.array(["cat", "dog", "emu"])[y]
    return (
        [
            DecisionTreeClassifier(max_depth=d, random_state=0).fit(x[:300], y[:300])
            for d in (1, 3, 6)
        ],
        x[300:],
        y[300:],
    )


def test_fitted_models_and_their_recorded_predictions(models_and_rows, tmp_path):
    models, x, y = models_and_rows
    stream = Stream.of_models(models, x, y, contexts=x[:, :2])
    predictions = np.column_stack([model.predict(x) for model in models])
    np.testing.assert_array_equal(stream.params().correct, predictions == y[:, None])

    table = pd.DataFrame(
        {
            "id": range(600),
            "u": x[:, 0],
            "v": x[:, 1],
            **dict(zip("abc", np.char.upper(predictions.T), strict=True)),
            "truth": y,
        }
    )
    table.to_csv(tmp_path / "recorded.csv", index=False)
    found = run(
        [ACAP(), Majority()], [stream, Predictions(path=tmp_path / "recorded.csv")], seeds=3
    )["error"].values
    np.testing.assert_array_equal(found[0::2], found[1::2])
    votes = [max(sorted(row, reverse=True), key=row.count) for row in predictions.tolist()]
    assert found[2, 0] == pytest.approx(np.mean(votes != y))


def test_predictions_that_cannot_be_told_from_contexts_or_matched_to_labels(tmp_path):
    (tmp_path / "a.csv").write_text(
        "x,flag,model,y\n" + "0.5,1,0,1\n0.25,0,1,0\n" * 5 + "0.1,1,7,1\n"
    )
    with pytest.raises(InputError, match=r"name env\.prediction_columns"):
        Predictions(path=tmp_path / "a.csv").params()
    with pytest.raises(InputError, match=r"line 12, column 'model': '7.0' is none of the labels"):
        Predictions(path=tmp_path / "a.csv", prediction_columns="model").params()


def test_a_file_with_three_classes(models_and_rows, tmp_path):
    _, x, y = models_and_rows
    pd.DataFrame(x, columns=list("abcde")).assign(y=y).to_csv(tmp_path / "three.csv", index=False)
    stream = File(path=tmp_path / "three.csv", classifiers=2).params()
    assert set(stream.predictions.ravel()) == {0, 1, 2}
    assert stream.correct.mean() > 0.5


def test_a_late_label_counts_from_exactly_its_delay():
    _, items, _, choice, _ = history(fitted(UCB1(), Tent(classifiers=3, delay=7), horizon=300))
    count, right = np.zeros(3), np.zeros(3)
    for t, played in enumerate(choice.classifier[:, 0]):
        assert played == (
            np.argmin(count)
            if 0 in count
            else np.argmax(right / count + np.sqrt(2 * np.log(count.sum()) / count))
        )
        if t >= 7:
            count[old := choice.classifier[t - 7, 0]] += 1
            right[old] += items.correct[t - 7, 0, old]


@pytest.mark.slow
def test_late_and_missing_labels_leave_the_partition_alone():
    plain, late = (
        history(fitted(ACAP(), Tent(**options), horizon=2000))[0]
        for options in ({}, {"delay": 50, "missing": 0.3})
    )
    jax.tree.map(np.testing.assert_array_equal, plain.partition, late.partition)
    assert late.count[0].sum() == pytest.approx(0.7 * 1950, abs=4 * np.sqrt(1950 * 0.21))
    found = [
        run(ACAP(), Tent(delay=50, missing=0.3), seeds=8, horizon=2000, engine=e)["error"]
        for e in ("scan", "fused")
    ]
    np.testing.assert_array_equal(*found)
