"""The theorem studies, against values from simulators written apart from this package."""

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from acap_jax import ACAP, DCZA, ACAPTheorem1, ACAPWTheorem2, Decoy, Tent, run
from acap_jax.analysis.studies import theorem1, theorem2
from acap_jax.cli.main import ROOT
from acap_jax.cli.resolvers import drift_horizon


@pytest.mark.slow
def test_verdicts_and_negative_controls(acap):
    """The shipped sweep, less its costliest cases."""
    sweep = OmegaConf.load(ROOT / "sweeps" / "theorem1.yaml")
    sweep.cases = {
        name: case
        for name, case in sweep.cases.items()
        if not name.startswith(("one type,", "three", "control,"))
    }
    OmegaConf.save(sweep, "part.yaml")
    acap("-cd . -cn part horizon=1e6 engine=fused")
    table = pd.read_csv("out/verdicts.csv").set_index("case")
    assert table.loc["one type", "verdict"] == "consistent"
    assert table.loc["control", "verdict"].tolist() == ["violated", "violated", "inconclusive"]
    assert table.loc["decoy", "verdict"] == "violated"
    assert table.loc["decoy, learning from explorations", "verdict"] == "consistent"
    assert table.loc["the paper's constants", "reason"].startswith("still exploring")
    assert pd.read_csv("out/lemmas.csv")["holds"].all()
    assert (table["horizon"] == 1e6).all()
    floors = table[["predicted_floor", "measured_floor", "floor_ruled_out"]]
    np.testing.assert_allclose(floors.loc["decoy"], 0.1, atol=0.005)
    assert 0 == floors.loc["one type"].iloc[0] < floors.loc["one type"].iloc[2] < 0.002


@pytest.mark.parametrize(
    ("policy", "horizon", "error", "se"),
    [
        (ACAP(), 2e4, 0.2979, 0.0002),
        (ACAP(), 2e6, 0.2998, 0.0002),
        (DCZA(types=1), 2e4, 0.2053, 0.0004),
        (DCZA(types=1), 2e6, 0.2005, 0.0002),
    ],
)
def test_decoy(policy, horizon, error, se):
    found = run(policy, Decoy(), seeds=32, horizon=horizon, engine="fused").isel(
        point=0, checkpoint=-1
    )
    assert found["error_mean"].item() == pytest.approx(
        error, abs=4 * np.hypot(se, found["error_se"].item())
    )


def test_exploit_regret_on_decoy_stops_growing_once_repaired():
    found = run(
        ACAPTheorem1(scale=0.02, learn_from="explorations"), Decoy(), seeds=16, horizon=1e6
    ).squeeze()
    late = found["regret_exploit_mean"][found["slot"] >= 5e5]
    assert late[-1] - late[0] < 1e-5 * 5e5


@pytest.mark.parametrize(
    ("types", "regret", "from_exploits"), [(1, 0.011, 0.0015), (3, 0.018, 0.010)]
)
def test_regret_per_slot_under_theorem_1(types, regret, from_exploits):
    """The reference values are means of three seeds, to two digits."""
    env = Tent(classifiers=3, context_types=types)
    found = run(ACAPTheorem1(scale=0.02), env, seeds=32, horizon=1e6, engine="fused")
    for metric, expected in (("regret", regret), ("regret_exploit", from_exploits)):
        per_slot = found[metric].values / 1e6
        rounding = 10 ** np.floor(np.log10(expected)) / 20
        combined = per_slot.std(ddof=1) * np.sqrt(1 / 3 + 1 / 32)
        assert per_slot.mean() == pytest.approx(expected, abs=4 * combined + rounding)


@pytest.mark.parametrize(
    ("types", "scale", "expected"), [(1, 0.05, 0.020), (3, 0.05, 0.023), (1, 1, 0.11)]
)
@pytest.mark.slow
def test_average_regret_under_theorem_2(types, scale, expected):
    env = Tent(classifiers=3, context_types=types, tau=1e5)
    found = run(
        ACAPWTheorem2(tau=1e5, scale=scale),
        env,
        seeds=16,
        horizon=drift_horizon(1, 1e5),
        curves=["regret", "regret_exploit"],
    )
    assert theorem2.after_first_round(found.isel(point=0))[0].mean() == pytest.approx(
        expected, rel=0.15
    )


def test_the_lemma_checks_can_fail():
    """Lemma 1 needs A >= 1, and so does the count of cubes."""
    found = run(ACAP(A=0.001, p=2, audit=True), Tent(context_types=1), seeds=2, horizon=500)
    checks = theorem1.lemma_checks(found.isel(point=0))
    assert [check["holds"] for check in checks] == [False, True, False]


def test_the_state_summary_counts_what_was_reached():
    # Levels 0 to 2 have split by about slot 1,100, and level 3 not before 30,000.
    found = run(ACAP(audit=True, scale=0), Tent(context_types=1), seeds=2, horizon=3000)
    assert [found[name].max() for name in ("deepest_level", "cubes", "most_explorations")] == [
        3,
        15,
        8,
    ]


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("-cn theorem2 env.tau=1e3,2e3 policy.tau=1e3 env.context_types=1", "verdicts.csv"),
        ("-cn cooperation learners=2 env.classifiers=2,4 horizon=500", "cooperation.png"),
        ("-cn dimension env.context_types=1,2 horizon=500", "dimension.png"),
        ("-cn alpha policy.alpha=0.5,1 env.alpha=1 horizon=500", "alpha.png"),
        ("-cn figure8 env.pool_seed=0,1 learners=1 horizon=500", "figure8.png"),
    ],
)
@pytest.mark.slow
def test_each_study_writes_its_files(acap, tmp_path, line, file):
    acap(f"-m {line} seeds=2")
    assert (tmp_path / "out" / file).stat().st_size > 100
