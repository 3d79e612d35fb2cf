import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, history
from scipy import stats

from acap_jax import ACAP, UCB1, Choice, Tent, Uniform, run
from acap_jax.analysis import comparison
from acap_jax.analysis.comparison import Entry
from acap_jax.cli.report import main
from acap_jax.results.file import save

NASTY = "=<script>document.title='run'</script>$\\x{$"


def test_the_paired_test_is_scipys_on_the_common_seeds():
    rng = np.random.default_rng(0)
    first, second = pd.Series(rng.normal(size=30)), pd.Series(rng.normal(size=30), range(10, 40))
    assert comparison.paired_test(first, second)["p"] == pytest.approx(
        stats.ttest_rel(first[10:], second[:20]).pvalue
    )
    np.testing.assert_allclose(
        comparison.holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06]
    )


def test_equal_policies_are_told_apart_about_5_percent_of_the_time():
    class Mirrored(Uniform):
        def select(self, params, state, observation, key):
            return Choice(7 - super().select(params, state, observation, key)[0].classifier), None

    regret = run([Uniform(), Mirrored()], Tent(), seeds=32_000, horizon=50, checkpoints=1)[
        "regret"
    ].values
    p = [
        comparison.paired_test(*map(pd.Series, pair))["p"]
        for pair in np.split(regret, 2000, axis=1)
    ]
    assert np.mean(np.array(p) < 0.05) == pytest.approx(0.05, abs=0.015)


def test_a_winners_interval_is_honest():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        entries = [Entry(str(n), 0, pd.Series(rng.normal(size=20))) for n in range(15)]
        ((_, row),) = comparison.winners(entries, 0.95)
        covered.append(row["low"] < 0 < row["high"])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.04)


def test_the_stored_partition_is_the_first_seeds():
    settings = {"horizon": 1500, "learners": 1}
    state = history(fitted(ACAP(), Tent(), **settings), seed=3)[0]
    cubes = run(ACAP(), Tent(), seeds=2, first_seed=3, **settings)["partition"][0].to_pandas()
    np.testing.assert_allclose((cubes["high"] - cubes["low"]).groupby(cubes["type"]).sum(), 1)
    for kind, low, high, classifier, _, reward in cubes.to_numpy():
        means = state.mean[int(kind) - 1, round((1 + low) / (high - low)), 0]
        assert (means[int(classifier) - 1], means.max()) == pytest.approx((reward, reward))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    grid = {"policy.z": [0.1, 0.2, 0.3], "policy.scale": [0.1, 0.2, 0.3]}
    runs = {
        "sweep": run(ACAP(), Tent(), grid, 8, horizon=300),
        "other": run(type(NASTY, (UCB1,), {})(), Tent(), seeds=12, horizon=300, checkpoints=20),
    }
    for name, found in runs.items():
        (folder / name).mkdir()
        save(found, folder / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["acap-report", *(str(folder / name) for name in runs)])
        main()
    return folder / "sweep" / "report"


def test_the_report(report):
    assert sorted(file.name for file in report.glob("*.pdf")) == [
        "01-heat-map.pdf",
        "02-curves.pdf",
        "03-partition.pdf",
        "winners.pdf",
    ]
    (test,) = pd.read_csv(report / "differences.csv").to_dict("records")
    assert test["seeds"] == 4
    assert pd.read_csv(report / "summary.csv")["policy"].iloc[-1] == f"'{NASTY}"
    page = (report / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "=&lt;script&gt;" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_in_a_browser(report, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    dom = subprocess.check_output(
        [*command, "--dump-dom", (report / "report.html").as_uri()],
        text=True,
        stderr=subprocess.DEVNULL,
        timeout=60,
    )
    assert "<title>acap report</title>" in dom
    assert dom.count('src="data:image/png') == 4
