"""What results say of their intervals, the sliding window, and a table's best settings."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import write_stream
from scipy import stats

from acap_jax import S1, UCB1, Majority, Stream, Tent, Uniform, run, window_error
from acap_jax.analysis import windows
from acap_jax.analysis.report import page, runs
from acap_jax.analysis.studies import tables
from acap_jax.cli import redraw
from acap_jax.results.file import save
from acap_jax.results.options import saved_slots

RNG = np.random.default_rng(0)
LABELS, PREDICTIONS = RNG.integers(2, size=1000), RNG.integers(2, size=(1000, 3))


def stream(**settings):
    return Stream.of_predictions(PREDICTIONS, LABELS, np.zeros(1000), **settings)


@pytest.fixture(scope="module")
def fixed():
    return run([Majority(), Uniform()], stream(), seeds=6, checkpoints=2000, engine="scan")


@pytest.mark.parametrize("window", [1, 70, 5000])
def test_the_window_is_a_rolling_mean_of_the_mistakes(fixed, window):
    votes, draws = (own for _, own in window_error(fixed, window).groupby("point"))
    wrong = pd.Series((PREDICTIONS.sum(axis=1) >= 2) != LABELS)
    np.testing.assert_allclose(votes["mean"], wrong.rolling(window, 1).mean(), atol=1e-9)
    totals = fixed["error_curves"].values[1] * np.arange(1, 1001)
    last = np.diff(totals, prepend=0)[:, -window:].mean(axis=1)
    np.testing.assert_allclose(
        draws[["low", "high"]].iloc[-1], stats.ttest_1samp(last, 0).confidence_interval()
    )


def test_chosen_checkpoints_fit_the_window():
    for horizon, window in [(21_000, 1000), (463_453, 1000), (139, 50), (50, 200), (10**9, 10**7)]:
        saved = np.array(saved_slots(horizon, windows.checkpoints_for(horizon, window)))
        ends = saved[windows._even_steps(saved)]
        assert np.abs((horizon - np.append(0, ends)) / min(window, horizon) - 1).min() < 0.01


@pytest.mark.slow
def test_the_command_draws_the_window_and_says_when_it_cannot_be_met(
    acap, tmp_path, capsys, monkeypatch
):
    write_stream(tmp_path / "a.csv", 3000)
    acap("policy=ucb1 env=file env.path=a.csv seeds=4 horizon=1300 plot.window=100")
    table = pd.read_csv("out/window_error.csv")
    assert set((table["slot"] - table["first_slot"] + 1)[table["slot"] >= 100]) == {100}
    assert table["low"].notna().all()
    assert "rows: 8 x 132 to train" in capsys.readouterr().err
    monkeypatch.setattr(sys, "argv", ["acap-redraw", "out", "--window", "50"])
    redraw.main()
    assert "no nearer to 50: run with checkpoints=156" in capsys.readouterr().out


def report_of(found, folder, **options):
    folder.mkdir()
    save(found, folder)
    markup = page.build(runs.join([folder], error_curves=True), folder, **options)
    tables = {file.stem: pd.read_csv(file) for file in folder.glob("*.csv")}
    return markup, tables


def test_a_fixed_stream_gets_no_p_value(fixed, tmp_path):
    markup, found = report_of(
        fixed.isel(checkpoint=slice(99, None, 100)), tmp_path / "a", window=100
    )
    assert len(found["differences"]) == 1
    assert found["differences"][["p", "p corrected"]].isna().all(axis=None)
    assert "There are no p-values" in markup
    assert found.keys() == {"summary", "winners", "differences", "window_error"}
    for table in found.values():
        assert table["intervals_over"].str.endswith("on one fixed stream").all()


@pytest.mark.slow
def test_shuffled_and_generated_streams_get_one(tmp_path):
    found = run([UCB1(), Uniform()], [stream(shuffle=True), Tent()], seeds=6, horizon=300)
    differences = report_of(found, tmp_path / "a")[1]["differences"]
    assert differences["p"].notna().tolist() == [True, True]
    assert differences["intervals_over"].nunique() == 2


@pytest.mark.slow
def test_a_tables_best_setting_is_chosen_and_scored_on_different_seeds():
    grid = {"policy.bonus": [0.1, 1], "env.pool_seed": [0, 1]}
    found = run(UCB1(), S1(), grid, seeds=4, horizon=100).assign_coords(case=("point", ["U"] * 4))
    found["error"].values[:] = [
        [0.1, 0.5, 0.1, 0.7],
        [0.1, 0.7, 0.1, 0.9],
        [0.2, 0.0, 0.2, 0.0],
        [0.0, 0.0, 0.2, 0.0],
    ]
    cell = tables.cells(found).iloc[0]
    assert (cell["setting"], cell["pools"], cell["seeds_per_pool"]) == ("bonus=0.1", 2, 2)
    assert (cell["error"], cell["se"]) == pytest.approx((70, 10))
