import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from acap_jax import ACAP, UCB1, InputError, Live, Tent, load_results, plot_curves, run, summarise
from acap_jax.analysis.summary import write_csv
from acap_jax.results.file import save


@pytest.fixture(scope="module")
def results():
    grid = {"policy.z": [0.1, 0.2], "horizon": [20, 250]}
    return run([ACAP(), UCB1()], Tent(), grid, seeds=300, curves=["regret", "error"])


def test_streamed_statistics_are_those_of_the_stored_curves(results):
    curves = results["regret_curves"]
    np.testing.assert_allclose(results["regret_mean"], curves.mean("curve_seed"), rtol=1e-12)
    np.testing.assert_allclose(results["regret_se"], stats.sem(curves, axis=1), rtol=1e-9)
    np.testing.assert_allclose(
        results["regret_quantiles"].sel(quantile=0.5), curves.median("curve_seed")
    )
    np.testing.assert_array_equal(results["regret"], curves.isel(checkpoint=-1))


def test_the_last_checkpoint_is_each_points_horizon(results):
    assert results["slot"][:, -1].values.tolist() == [20, 250] * 3
    assert np.isnan(results["policy.z"][-2:]).all()


def test_summary_has_the_t_interval(results):
    table = summarise(results)
    assert list(table)[:9] == [
        "policy",
        "env",
        "policy.z",
        "seeds",
        "horizon",
        "regret_mean",
        "regret_se",
        "regret_low",
        "regret_high",
    ]
    interval = stats.ttest_1samp(results["error"][3], 0).confidence_interval()
    assert tuple(table.loc[3, ["error_low", "error_high"]]) == pytest.approx(interval)


def test_round_trip(results, tmp_path):
    save(results, tmp_path)
    xr.testing.assert_identical(load_results(tmp_path), results)
    save(results.assign_attrs(format_version=99), tmp_path)
    with pytest.raises(InputError, match="version 99"):
        load_results(tmp_path)


@pytest.mark.parametrize("room", [100, 30_000, 1_000_000])
def test_a_disk_that_fills_during_the_writing(results, tmp_path, room):
    resource = pytest.importorskip("resource")
    save(results.isel(point=[0]), tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write .*File too large"):
            save(results, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.name for file in tmp_path.iterdir()] == ["results.nc"]
    assert load_results(tmp_path).sizes["point"] == 1


def test_curves_are_capped_but_bands_use_every_seed():
    full, capped = (
        run(UCB1(), Tent(), seeds=50, horizon=300, curve_megabytes=cap) for cap in (64, 0.01)
    )
    assert 0 < capped["regret_curves"].nbytes <= 10_000
    xr.testing.assert_equal(*(found.drop_dims("curve_seed") for found in (full, capped)))


def test_points_with_different_seeds_line_up_by_seed_number():
    found = run(UCB1(), Tent(), {"first_seed": [0, 2]}, seeds=3, horizon=50)["regret"]
    assert found.notnull().values.tolist() == [[True] * 3 + [False] * 2, [False] * 2 + [True] * 3]
    assert found[0, 2] == found[1, 2]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("simultaneous", "simultaneous"),
        ("pointwise", "pointwise"),
        ("quantiles", "quantiles over seeds"),
    ],
)
def test_the_plot_says_which_band_it_shows(results, kind, words):
    figure = plot_curves(results, band=kind)
    assert words in " ".join(figure.get_supxlabel().split())
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), results["regret_mean"][1])


def test_users_text_stays_text(results, tmp_path):
    names = ["=1+1", r"$\bad{$", "_hidden", "<b>", "-x", "@y"]
    named = results.assign_coords(case=("point", np.array(names, object))).assign_attrs(
        swept='["case"]'
    )
    figure = plot_curves(named, axes="log")
    figure.savefig(tmp_path / "plot.png", dpi=20)
    shown = [text.get_text().strip() for text in figure.legends[0].texts]
    assert sorted(shown) == sorted(names)
    write_csv(summarise(named), tmp_path / "summary.csv")
    assert pd.read_csv(tmp_path / "summary.csv")["case"][0] == "'=1+1"


def test_files_of_format_1_still_open():
    """The files in tests/formats are never regenerated."""
    folder = Path(__file__).parent / "formats"
    stored = load_results(folder / "results-1.nc")
    assert summarise(stored)["policy"].tolist() == ["acap", "ucb1"]
    np.testing.assert_allclose(stored["regret"].mean("seed"), stored["regret_mean"][:, -1])
    assert len(plot_curves(stored).axes[0].lines) == 2
    live = Live(ACAP(), classifiers=2, context_types=1, horizon=100)
    live.load(folder / "live-1.zip")
    live.update(2, True)
    assert live.state.count.sum() == 2


def test_both_formats_hold_what_a_run_gives_today():
    """A fingerprint cannot see a change to the generator or the metrics, and this does."""
    today = run([ACAP(), UCB1()], Tent(context_types=1), seeds=2, horizon=20, checkpoints=4)
    for version in (1, 2):
        stored = load_results(Path(__file__).parent / "formats" / f"results-{version}.nc")
        assert stored.attrs["format_version"] == version
        for name in stored:
            np.testing.assert_allclose(today[name], stored[name], 1e-5, 1e-5, err_msg=name)


def test_reading_plotting_and_reporting_load_no_jax(tmp_path):
    stored = Path(__file__).parent / "formats" / "results-1.nc"
    script = f"""
import sys
from acap_jax import band, load_results, plot_curves, summarise
from acap_jax.cli.report import main
found = load_results({str(stored)!r})
summarise(found), band(found, "regret"), plot_curves(found)
sys.argv[1:] = [{str(stored)!r}, "-o", "report"]
main()
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "report" / "report.html").exists()
