"""Predicted floors, against closed forms and against values that were worked out apart."""

import dataclasses

import pytest

from acap_jax import (
    ACAP,
    ACAPW,
    DCZA,
    UCB1,
    BinnedUCB,
    Costs,
    Decoy,
    EpsilonGreedy,
    InputError,
    Saddle,
    Tent,
    Thompson,
    predict_floor,
    run,
)

ONE, THREE = (Tent(classifiers=4, context_types=types) for types in (1, 3))
RANDOM = 0.4 * (7 / 18 - 1 / 12)
"""What a uniform draw loses with four classifiers: its mean gap to v, less the best one's."""


@pytest.mark.parametrize(
    ("policy", "env", "floor"),
    [
        (ACAP(), ONE, 0),
        (ACAP(), THREE, 0.017),
        (ACAP(learn_from="explorations"), THREE, 0),
        (ACAP(max_depth=2), ONE, 1 / 180),
        (DCZA(), THREE, 0),
        (DCZA(types=[1, 2]), THREE, 0),
        (DCZA(types=2), THREE, 0.4 * (5 / 18 - 1 / 12)),
        (UCB1(), ONE, 0.4 * (5 / 18 - 1 / 12)),
        (BinnedUCB(), ONE, 1 / 180),
        (BinnedUCB(bins=6), ONE, 0),
        (EpsilonGreedy(bins=6, epsilon=0.1), ONE, 0.1 * RANDOM),
    ],
)
def test_closed_forms_on_tent(policy, env, floor):
    assert predict_floor(policy, env).regret == pytest.approx(floor, rel=0.06, abs=1e-6)


def test_costs_that_make_one_classifier_the_best_leave_no_floor():
    costs = Costs(classifier=[0, 0.5, 0.5, 0.5])
    assert predict_floor(UCB1(), ONE, costs=costs).regret == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("policy", "per_slot"), [(ACAP(), 0.113), (ACAP(tuple_size=2), 0.033), (DCZA(), 0.028)]
)
def test_saddle_at_the_defaults(policy, per_slot):
    found = run(policy, Saddle(), seeds=32, horizon=1e5)
    assert found["regret_full"].mean() / 1e5 == pytest.approx(per_slot, rel=0.05)
    floor = predict_floor(policy, Saddle()).regret_full
    assert floor == pytest.approx(0 if policy.name == "dcza" else per_slot, rel=0.12)


@pytest.mark.slow
def test_drift_and_learners_whose_streams_differ():
    drifting = Tent(classifiers=3, tau=1e5)
    assert predict_floor(ACAPW(), drifting, horizon=1e5).regret == pytest.approx(0.013, abs=0.002)
    # Each of two learners meets only the half of the items on which one classifier is the best.
    apart = Tent(classifiers=2, width=0.5, separation=1)
    assert predict_floor(ACAP(), apart, learners=2).regret == pytest.approx(0, abs=1e-4)
    assert predict_floor(ACAP(), apart, learners=1).regret > 0.005


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mended(ACAP):
    def update(self, params, state, receipt, feedback):
        return state


@pytest.mark.parametrize("policy", [Thompson(), Mended()])
def test_an_unknown_rule_gets_no_prediction(policy):
    with pytest.raises(InputError, match="no floor can be predicted"):
        predict_floor(policy, Decoy())


def test_a_variant_whose_cubes_stop_splitting_has_the_floor_of_that_depth():
    rule = {"split_after": lambda self, level: 10 if level < 2 else float("inf")}
    env = Tent(context_types=1, classifiers=4)
    floor = predict_floor(type("Shallow", (ACAP,), rule)(), env)
    assert floor == predict_floor(ACAP(max_depth=2), env)
    assert floor.regret == pytest.approx(0.00556, 0.1)
