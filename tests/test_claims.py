"""Which bound a policy meets, what a verdict needs, and the studies of the paper's other claims."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from omegaconf import OmegaConf

from acap_jax import InputError, theory
from acap_jax.analysis.studies import Outline, check_needs, growth
from acap_jax.analysis.studies.bounds import regret_bound
from acap_jax.cli.main import ROOT

SLOTS = np.geomspace(1, 1e7, 200).round()
PHASES = {"learn_from": "all", "combine": "max"}
THEOREM = PHASES | {"p": theory.split_exponent(1), "z": theory.control_exponent(1), "tuple_size": 1}


def made_up(policy, settings=(), types=3, power=0.5, **others):
    """Results of one point, whose regret is a power of the slot."""
    curves = np.outer(np.linspace(0.99, 1.01, 8), SLOTS**power)
    variables = {"exploit_share_mean": ("checkpoint", np.ones(len(SLOTS)))}
    for name in ("regret", "regret_exploit", "regret_full"):
        variables[f"{name}_curves"] = ("curve_seed", "checkpoint"), curves
        variables[f"{name}_mean"] = "checkpoint", curves.mean(axis=0)
    coordinates = {"policy": policy, "env.context_types": types, "recorded": 0, **others}
    coordinates |= {f"policy.{key}": value for key, value in dict(settings).items()}
    coordinates["slot"] = "checkpoint", SLOTS
    return xr.Dataset(variables, coordinates, {"confidence": 0.95})


def assess(point):
    return growth.assess(point.expand_dims("point"), np.array([0]))


@pytest.mark.parametrize(
    ("point", "name", "exponent", "across"),
    [
        (made_up("acap_theorem1", THEOREM), "Theorem 1's", 0.7808, "slots"),
        (made_up("acap", THEOREM | {"p": 4, "z": 0.125}), "Theorem 1's", 0.95, "slots"),
        (made_up("acap", THEOREM, **{"env.alpha": 0.5}), "Theorem 1's", 0.8904, "slots"),
        (made_up("dcza", PHASES | {"p": 4, "z": 0.5}, types=2), "DCZA's", 5 / 6, "slots"),
        (made_up("dcza", PHASES | {"p": 4, "z": 0.5, "types": "[1, 3]"}), "DCZA's", 5 / 6, "slots"),
        (made_up("clup", PHASES | {"alpha": 1, "z": 1 / 3}), "CLUP's", 5 / 6, "horizons"),
        (made_up("abse", {"alpha": 1}), "abse's", 0.8, "horizons"),
        (made_up("Mine"), "Theorem 1's", 0.7808, "slots"),
        (made_up("abse", {"alpha": 1}, **{"claim.exponent": 0.4}), "the claimed", 0.4, "horizons"),
    ],
)
def test_each_policy_has_its_own_bound(point, name, exponent, across):
    bound = regret_bound(point)
    assert (bound.name, bound.across) == (name, across)
    assert bound.exponent == pytest.approx(exponent, abs=1e-4)


def test_what_withholds_a_consistent_verdict():
    point = made_up("acap_theorem1", THEOREM)
    assert assess(point.assign(predicted_floor=0.0))["verdict"] == "consistent"
    for changed, words in [
        (point.assign(predicted_floor=0.01), "a floor is predicted"),
        (point, "hold no predicted floor"),
        (point.assign(predicted_floor=0.0).isel(checkpoint=SLOTS < 5e5), "run longer"),
    ]:
        row = assess(changed)
        assert (row["verdict"], words in row["reason"]) == ("inconclusive", True)
    assert assess(point.assign(predicted_floor=0.01))["floor_ruled_out"] == 0.01


def test_the_floor_that_is_ruled_out_is_the_late_rate():
    row = assess(made_up("Mine"))
    assert row["measured_floor"] == pytest.approx((1e7**0.5 - 5e6**0.5) / 5e6)
    assert row["measured_floor"] < row["floor_ruled_out"] < 1.01 * row["measured_floor"]


@pytest.mark.parametrize(("key", "value"), [("exponent", 1), ("period", 1), ("across", "seeds")])
def test_a_bad_claim_is_refused_before_the_run(key, value):
    settings = {"policy": "acap", "env": "tent", f"claim.{key}": value}
    with pytest.raises(InputError, match=f"claim.{key} must be"):
        check_needs("claim", [Outline(settings, [])], [])


def verdicts():
    return pd.read_csv("out/verdicts.csv")


def part_of(name, **changes):
    """The start of a command line, for a shipped sweep with some of its keys replaced."""
    sweep = OmegaConf.load(ROOT / "sweeps" / f"{name}.yaml")
    for key, value in changes.items():
        sweep[key] = value(sweep[key]) if callable(value) else value
    OmegaConf.save(sweep, "part.yaml")
    return "-cd . -cn part"


@pytest.mark.slow
def test_a_users_policy_against_their_own_exponent(acap, capsys):
    shutil.copytree(ROOT / "docs" / "example", ".", dirs_exist_ok=True)
    acap("-cd . -cn claim policy=greedy env.classifiers=4 claim.exponent=0.6 horizon=3e6")
    (row,) = verdicts().itertuples()
    assert (row.verdict, row.theory, row.bound) == ("violated", 0.6, "the claimed")
    assert 0.007 < row.measured_floor < row.floor_ruled_out < 0.009
    assert "as far as T = 3e+06" in capsys.readouterr().out


@pytest.mark.slow
def test_theorem_2_fails_on_decoy(acap):
    line = part_of("theorem2", cases=lambda cases: {"decoy": cases["decoy"]}, env={})
    acap(f"{line} -m policy.tau=200,1000,5000,25000,125000,1.2e6 policy.learn_from=all seeds=8")
    (row,) = verdicts().itertuples()
    assert (row.verdict, row.tau) == ("violated", 1.2e6)
    np.testing.assert_allclose([row.predicted_floor, row.measured_floor], 0.1, atol=0.004)


@pytest.mark.slow
def test_the_bias_goes_when_only_explorations_count(acap):
    acap(part_of("bias", cases={"decoy": ["env=decoy"]}, env={}) + " horizon=3e5 seeds=8")
    table = pd.read_csv("out/bias.csv").query("classifier == 1").set_index("policy.learn_from")
    np.testing.assert_allclose(table["accuracy"], 0.5, atol=0.01)
    np.testing.assert_allclose(table["estimate"][["all", "explorations"]], [0.7, 0.5], atol=0.015)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_dcza_overtakes_acap_on_saddle(acap, capsys):
    line = part_of("corollary1", cases=lambda cases: {k: cases[k] for k in ("ACAP", "DCZA")})
    acap(f"{line} horizon=3e5 seeds=4")
    table = verdicts().set_index("case")
    assert (table.loc["ACAP", "verdict"], table.loc["ACAP", "metric"]) == (
        "violated",
        "regret_full",
    )
    assert table.loc["DCZA", "theory"] == pytest.approx(theory.regret_exponent(1, 3))
    assert "DCZA against ACAP: it leads from slot" in capsys.readouterr().out


@pytest.mark.slow
def test_abse_keeps_to_its_published_rate_and_dcza_to_its_cubes(acap):
    cases = {
        "ABSE": ["policy=abse", "policy.L=0.4", "policy.scale=0.25", "env.context_types=1"],
        "DCZA": ["policy=dcza_theorem", "env.context_types=2", "horizon=100,1e4"],
    }
    acap(part_of("rates", cases=cases, grid=["horizon=1e3,1e4,1e5,1e6,5e6"], seeds=4))
    assert verdicts().loc[0, ["verdict", "theory"]].tolist() == ["consistent", pytest.approx(2 / 3)]
    # The root splits at once, its 4 cubes after 16 arrivals each, and their 16 after 256.
    assert pd.read_csv("out/cubes.csv")["cubes"].tolist() == [21, 85]


@pytest.mark.slow
def test_cooperation_pays_where_streams_suit_the_peers(acap, capsys):
    separated = ["learners=2", "env.classifiers=2", "env.width=0.5", "env.context_types=1"]
    cases = {"separated": [*separated, "env.separation=-1,1", "costs.peer=0,1"]}
    found = acap(part_of("arrivals", cases=cases) + " horizon=2e4")
    # The best classifier errs 0.2 on its own half, and the other 0.4.
    alone = re.search(r"each item: .* is (\S+) at -1, (\S+) at 1", capsys.readouterr().out)
    np.testing.assert_allclose(np.array(alone.groups(), float), [0.4, 0.2], atol=0.004)
    assert (found["error_mean"].values[found["costs.peer"] == 0, -1] < 0.23).all()
