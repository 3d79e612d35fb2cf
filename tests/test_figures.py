"""Figures, winners and selections, on results whose every number the test made up."""

import itertools
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

from acap_jax import (
    InputError,
    band,
    estimate_exponent,
    plot_curves,
    plot_window_error,
    summarise,
    window_error,
)
from acap_jax.analysis.report import page, runs, winners
from acap_jax.analysis.summary import for_terminal
from acap_jax.cli.report import main
from acap_jax.results.file import save
from acap_jax.results.intervals import simultaneous_critical
from acap_jax.results.options import QUANTILES

SLOTS = np.arange(1, 9) * 10
AWKWARD = r"[a]_b & 5% $x^2$ #1 \emph{c} <d>|~ β--"


def made_up(policies, taus=(1,), seeds=range(12), metric="regret", kept=None, unit=1.0):
    """`policies` gives each name its values of z. A slot adds about z + tau, plus 1 for each
    earlier policy. A curve depends only on its settings and its seed, as in a run."""
    rows = [
        (name, z, tau, rank)
        for rank, (name, zs) in enumerate(policies.items())
        for z in zs
        for tau in taus
    ]
    noise = [
        [
            np.random.default_rng([rank, int(100 * z) % 9999, tau, seed]).normal(size=8)
            for seed in seeds
        ]
        for _, z, tau, rank in rows
    ]
    levels = np.array([z + tau + rank for _, z, tau, rank in rows])[:, None, None]
    curves = unit * np.cumsum(10 * levels + np.array(noise), axis=-1)
    curves = curves if metric == "regret" else curves / SLOTS
    names, zs, own_taus, _ = zip(*rows, strict=True)
    coordinates = {
        "policy": np.array(names, object),
        "policy.z": list(zs),
        "env.tau": list(own_taus),
        "fingerprint": np.array([repr(row[:3]) for row in rows], object),
    }
    fixed = {"env": "tent", "env_fingerprint": "", "horizon": 80, "recorded": 0}
    fixed |= {"seeds": len(seeds), "first_seed": seeds[0]}
    coordinates |= {key: [value] * len(rows) for key, value in fixed.items()}
    by_slot = ("point", "checkpoint")
    return xr.Dataset(
        {
            metric: (("point", "seed"), curves[..., -1]),
            f"{metric}_mean": (by_slot, curves.mean(axis=1)),
            f"{metric}_se": (by_slot, stats.sem(curves, axis=1)),
            f"{metric}_curves": (("point", "curve_seed", "checkpoint"), curves[:, :kept]),
            f"{metric}_quantiles": (("quantile", *by_slot), np.quantile(curves, QUANTILES, axis=1)),
            f"{metric}_critical": ("point", simultaneous_critical(curves.swapaxes(1, 2), 0.95)),
        },
        {key: ("point", values) for key, values in coordinates.items()}
        | {"seed": list(seeds), "curve_seed": list(seeds)[:kept], "quantile": list(QUANTILES)}
        | {"slot": (by_slot, np.tile(SLOTS, (len(rows), 1)))},
        {
            "swept": json.dumps(["policy", "policy.z", *["env.tau"] * (len(taus) > 1)]),
            "metrics": json.dumps([metric]),
            "confidence": 0.95,
            "format_version": 2,
        },
    ).transpose("point", "seed", "curve_seed", "checkpoint", "quantile")


def raced():
    """The dropped settings look better than the winners."""
    parts = [
        made_up({"a": [0.1, 0.2], "b": [0.1]}, seeds=range(4)).assign_coords(
            race=("point", ["dropped"] * 3)
        ),
        made_up({"a": [0.5], "b": [0.6]}, seeds=range(4, 16)).assign_coords(
            race=("point", ["winner"] * 2)
        ),
    ]
    swept = json.dumps(["policy", "policy.z", "seeds", "first_seed", "race"])
    return xr.concat(parts, "point", join="outer").assign_attrs(swept=swept)


def named(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def look(line):
    return line.get_color(), line._unscaled_dash_pattern, line.get_marker()


def assert_legible(figure, smallest=7):
    """At one column's width nothing is small or cut off, and no legend covers a panel."""
    FigureCanvasAgg(figure).draw()
    texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert min(text.get_fontsize() for text in texts) * 3.4 / figure.get_figwidth() >= smallest
    drawn, whole = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert whole.contains(*drawn.min)
    assert whole.contains(*drawn.max)
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    boxes = [own.get_window_extent() for own in (*legends, *figure.axes, *figure.texts)]
    boxes += [own.get_window_extent() for ax in figure.axes for own in (ax.title, ax.xaxis.label)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert min(ax.bbox.height for ax in figure.axes) > 0.75 * figure.dpi


GRID = {"a": np.arange(12, 0, -1) / 10, "b": [0.1, 0.2], "c": [0.1]}


def test_a_panel_for_each_problem_names_each_policys_best():
    results = made_up(GRID, taus=(1, 2, 3))
    figure = plot_curves(results)
    assert [ax.get_title() for ax in figure.axes] == [f"tent, env.tau={n}" for n in (1, 2, 3)]
    means = summarise(results).set_index(["env.tau", "policy"])["regret_mean"].groupby(level=[0, 1])
    for tau, ax in enumerate(figure.axes, 1):
        lines = named(ax)
        assert list(lines) == ["a, z=0.1", "b, z=0.1", "c"]
        assert [line.get_ydata()[-1] for line in lines.values()] == means.min()[tau].tolist()
        assert list(map(look, lines.values())) == list(map(look, named(figure.axes[0]).values()))
        assert sum(np.isnan(line.get_ydata()).sum() for line in ax.lines) == 12  # the faint ones
    assert_legible(figure)


@pytest.mark.parametrize(
    "policies",
    [{"a": np.arange(10)}, {"a": [1, 2, 3], "b": [1, 2]}, {f"p{n}": [1] for n in range(27)}],
)
def test_curves_differ_in_more_than_colour(policies):
    lines = named(plot_curves(made_up(policies, seeds=range(2))).axes[0]).values()
    assert len({repr(look(line)[1:]) for line in lines}) == sum(map(len, policies.values()))


@pytest.mark.parametrize(
    "taus", [(1,), (1, 2, 3), pytest.param(range(12), marks=pytest.mark.slow)], ids=len
)
def test_long_and_awkward_names_stay_legible(taus):
    policies = {AWKWARD: np.arange(1, 12) / 100, "_" + "W" * 60: [1], "c": [1]}
    results = made_up(policies, taus, range(3), unit=-1e5)
    assert_legible(plot_curves(results, labels={"tent": "a long name for the problem " * 2}))


def test_a_curve_with_nothing_above_zero_on_log_axes():
    figure = plot_curves(made_up({"a": [-5, 1]}), axes="log")
    assert_legible(figure)


@pytest.mark.slow
def test_the_caption_counts_the_problems_that_have_no_panel():
    figure = plot_curves(made_up({"a": [1]}, range(30), range(2)))
    assert len(figure.axes) == 24
    assert "first 24 of 30 problems" in " ".join(figure.get_supxlabel().split())
    assert_legible(figure, smallest=3.5)


@pytest.mark.parametrize(("metric", "axes"), [("regret", "log"), ("error", "linear")])
def test_on_a_users_axes_the_legend_clears_the_curves(metric, axes):
    figure = Figure((3.4, 2.6))
    ax, results = figure.subplots(), made_up({"a": [1, 2], "b": [1]}, metric=metric)
    labels = {"a": "Ours", "b": "_$theirs"}
    assert plot_curves(results, axes=axes, ax=ax, labels=labels) is figure
    FigureCanvasAgg(figure).draw()
    legend = ax.get_legend()
    assert [t.get_text().strip() for t in legend.texts] == ["Ours, z=1", "Ours, z=2", "_$theirs"]
    box = legend.get_window_extent()
    assert ax.bbox.contains(*box.min)
    for line in ax.lines:
        assert not line.get_transform().transform_path(line.get_path()).intersects_bbox(box, False)


def test_axes_and_labels_by_the_list():
    results = made_up({"a": [1], "b": [1]}, taus=(1, 2))
    *two, one = Figure().subplots(3)
    plot_curves(results, ax=two, labels=list("wxyz"))
    assert [list(named(ax)) for ax in two] == [["w", "y"], ["x", "z"]]
    plot_curves(results, ax=one)
    assert len({repr(look(line)) for line in named(one).values()}) == 4
    shared = Figure((6, 2.4)).subplots(1, 2, sharey=True)
    plot_curves(made_up({"a": [1], "b": [1]}, taus=(1, 50)), ax=shared)
    assert shared[1].get_ylim()[1] > shared[1].dataLim.y1
    for bad in ({"labels": ["w"]}, {"ax": "left"}, {"ax": []}, {"metric": "eror"}, {"axes": "x"}):
        with pytest.raises(InputError, match=next(iter(bad))):
            plot_curves(results, **bad)


SELECTIONS = {
    "list": (lambda r: r.sel(seed=[1, 4, 9]), [1, 4, 9]),
    "slice": (lambda r: r.isel(seed=slice(1, None)), range(1, 12)),
    "where": (lambda r: r.where(r["seed"] > 7), range(8, 12)),
    "where, drop": (lambda r: r.where(r["seed"] % 2 == 1, drop=True), range(1, 12, 2)),
    "where, with slots": (lambda r: r.where((r["seed"] < 3) & (r["slot"] > 0)), range(3)),
    "transposed": (lambda r: r.transpose().isel(seed=[2, 3]), [2, 3]),
    "repeats": (lambda r: r.isel(seed=[0, 1, 2] * 4), [0, 1, 2] * 4),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_selection_of_seeds_is_described_as_a_run_of_them_would_be(name):
    select, seeds = SELECTIONS[name]
    subset = select(made_up({"a": [1, 2]}, metric="error"))
    alone = made_up({"a": [1, 2]}, seeds=seeds, metric="error")
    alone = alone.assign_coords(seed=range(len(seeds)), curve_seed=range(len(seeds)))
    pd.testing.assert_frame_equal(summarise(subset), summarise(alone))
    pd.testing.assert_frame_equal(window_error(subset, 20), window_error(alone, 20))
    for kind in ("simultaneous", "pointwise", "quantiles"):
        np.testing.assert_allclose(band(subset, "error", kind), band(alone, "error", kind))
    figure = plot_curves(subset)
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), alone["error_mean"][1])
    assert f"Mean of {len(seeds)} seeds" in figure.get_supxlabel()


def test_one_seed_one_point_and_other_seeds_for_each_point():
    results = made_up({"a": [1, 2]})
    for one in (results.sel(seed=5), results.isel(seed=5, drop=True)):
        table = summarise(one)
        assert table["regret_mean"].tolist() == results["regret"][:, 5].values.tolist()
        assert (table["seeds"].tolist(), table["regret_low"].isna().all()) == ([1, 1], True)
    line = plot_curves(results.isel(seed=5, point=1)).axes[0].lines[0]
    np.testing.assert_array_equal(line.get_ydata(), results["regret_curves"][1, 5])
    assert summarise(results.isel(point=1)).iloc[0].equals(summarise(results).iloc[1])
    xr.testing.assert_equal(band(results.isel(point=1), "regret")[0], band(results, "regret")[0][1])
    low = results["regret"] < results["regret"][0].median()
    table = summarise(results.where(low))
    assert table["seeds"].tolist() == [6, 0]
    assert table["regret_mean"][0] == pytest.approx(results["regret"].values[low].mean())
    assert len(named(plot_curves(results.where(low)).axes[0])) == 1


def test_curves_of_seeds_that_were_not_kept_are_refused():
    subset = made_up({"a": [1]}, metric="error", kept=4).isel(seed=slice(6))
    assert summarise(subset)["error_mean"].item() == pytest.approx(subset["error"].mean())
    for call in (
        lambda: band(subset, "error", "pointwise"),
        lambda: plot_curves(subset),
        lambda: window_error(subset, 20),
    ):
        with pytest.raises(InputError, match=r"2 of these 6 seeds .* curve_megabytes"):
            call()
    with pytest.raises(InputError, match="curve_seed"):
        estimate_exponent(SLOTS, subset.isel(seed=0)["error_curves"][0])


def test_rewards_have_no_error_and_their_bands_have_their_own_unit():
    results, small = (made_up(GRID, metric="reward", unit=unit) for unit in (1, 1e-6))
    np.testing.assert_allclose(np.array(band(small, "reward")) * 1e6, band(results, "reward"))
    assert list(named(plot_curves(results).axes[0])) == ["a, z=1.2", "b, z=0.2", "c"]
    own = {f"my_share{part}": results[f"reward{part}"] for part in ("", "_mean", "_se")}
    both = results.assign(own).assign_attrs(metrics='["reward", "my_share"]')
    assert re.search(r"horizon +reward \+- se +my_share \+- se\n", for_terminal(both))
    with pytest.raises(InputError, match="no metric 'error'"):
        plot_window_error(results, 20)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Of runs by their folders: winners.csv, winners.tex and the first page of winners.pdf."""
    drawn = []

    def keep(_page, pages, name):
        drawn.extend(pages if name == "winners.pdf" else ())

    def make(**by_folder):
        for name, results in by_folder.items():
            (tmp_path / name).mkdir(parents=True)
            save(results, tmp_path / name)
        folders = dict.fromkeys(tmp_path / name.split("/")[0] for name in by_folder)
        page.build(runs.join(list(folders)), tmp_path)
        table = (tmp_path / "winners.tex").read_text(encoding="utf-8")
        return pd.read_csv(tmp_path / "winners.csv"), table, drawn[0]

    monkeypatch.setattr(page.Page, "figures", keep)
    return make


def cells(table):
    """Each row's first cell, with its other cells' means, half-widths and boldness."""
    found = {}
    for name, *others in (line.split(" & ") for line in table.splitlines() if r"\pm" in line):
        numbers = [(*map(float, re.findall(r"-?[\d.]+", c)), "mathbf" in c) for c in others]
        found.setdefault(name, []).extend(numbers)
    return found


@pytest.mark.parametrize(("metric", "sign", "best"), [("regret", 1, "a"), ("reward", -1, "b")])
def test_winners_are_chosen_on_even_seeds_and_shown_on_odd_ones(report, metric, sign, best):
    results = made_up(
        {"a": np.arange(6) / 1000 + np.arange(6) / 100, "b": [0]}, (1, 2), metric=metric
    )
    rows, table, figure = report(run=results)
    assert rows["seeds"].tolist() == [6, 12] * 2
    for column, ax in enumerate(figure.axes):
        rivals = results[f"{metric}_curves"].values[column:12:2]
        odd = rivals[np.argmin(sign * rivals[:, ::2, -1].mean(axis=1)), 1::2]
        np.testing.assert_allclose(named(ax)["a"].get_ydata(), odd.mean(axis=0))
        low, high = stats.ttest_1samp(odd[:, -1], 0).confidence_interval()
        mean, margin, _ = cells(table)["a"][column]
        assert margin == float(f"{(high - low) / 2:.2g}")
        assert mean == pytest.approx(odd[:, -1].mean(), abs=margin / 20)
        assert [name for name in "ab" if cells(table)[name][column][2]] == [best]
    assert "did not choose" in " ".join(figure.get_supxlabel().split())
    assert_legible(figure)


@pytest.mark.parametrize(
    ("kept", "seeds", "words"),
    [(20, slice(1, 20, 2), "Mean of 10 seeds"), (6, slice(None), "flatters them")],
)
def test_the_caption_is_true_when_few_curves_were_kept(report, kept, seeds, words):
    rows, _, figure = report(run=made_up({"a": [1, 2]}, seeds=range(30), kept=kept))
    curves = made_up({"a": [1]}, seeds=range(30))["regret_curves"].values[0]
    np.testing.assert_allclose(named(figure.axes[0])["a"].get_ydata(), curves[seeds].mean(axis=0))
    assert rows["mean"].item() == pytest.approx(curves[1::2, -1].mean())
    assert words in " ".join(figure.get_supxlabel().split())


def test_trials_are_settings_of_their_policy_and_repeats_are_pooled(report):
    trials = [([2], range(6)), ([1], range(6)), ([1], range(6, 12))]
    folders = {
        f"sweep/{n}": made_up({"a": z}, seeds=seeds, metric="error")
        for n, (z, seeds) in enumerate(trials)
    }
    rows, _, figure = report(**folders)
    assert rows[["winner", "settings tried", "seeds"]].values.tolist() == [["a, z=1", 2, 6]]
    odd = made_up({"a": [1]}, seeds=range(1, 12, 2), metric="error")["error_mean"][0]
    np.testing.assert_allclose(named(figure.axes[0])["a"].get_ydata(), odd)


def test_a_search_that_saw_the_scoring_seeds_is_owned_up_to(report, tmp_path):
    (tmp_path / "search").mkdir()
    (tmp_path / "search" / "optimization_results.yaml").touch()
    table = report(**{f"search/{z}": made_up({"a": [z]}) for z in (0, 1)})[1]
    assert "may flatter" in table
    assert "did not choose" not in table


def test_a_heat_map_leaves_out_a_point_that_lacks_its_key(report):
    results = made_up({"a": [1, 2]}, taus=(1, 2, 3))
    unset = results["env.tau"].where(results["env.tau"] > 1)
    assert len(report(run=results.assign_coords({"env.tau": unset}))[0]) == 3


def test_one_setting_with_other_code_is_another_policy(report):
    before = made_up({"a": [1]})
    rows = report(before=before, after=before.assign_coords(fingerprint=("point", ["x"])))[0]
    assert rows["winner"].tolist() == ["before, a", "after, a"]


def test_a_races_winners_lead_and_keep_all_their_seeds(report, tmp_path):
    results = raced()
    (ax,) = plot_curves(results).axes
    assert list(named(ax)) == ["a, z=0.5", "b, z=0.6"]
    assert "Mean of 12 seeds" in ax.figure.get_supxlabel()
    assert "race dropped" in " ".join(ax.figure.get_supxlabel().split())
    assert len(plot_curves(results.isel(point=[0, 1])).axes[0].lines) == 1  # both faint
    assert [line.split()[2] for line in for_terminal(results).splitlines()[1:3]] == ["0.5", "0.6"]
    assert summarise(results)["race"].tolist() == ["dropped"] * 3 + ["winner"] * 2
    rows, _, figure = report(run=results)
    assert rows[["winner", "settings tried", "seeds"]].values.tolist() == [
        ["a, z=0.5", 3, 12],
        ["b, z=0.6", 2, 12],
    ]
    np.testing.assert_allclose(named(figure.axes[0])["b"].get_ydata(), results["regret_mean"][-1])
    assert len(pd.read_csv(tmp_path / "differences.csv")) == 1


@pytest.mark.parametrize(
    ("mean", "margin", "text"),
    [
        (1234.567, 0.996, r"1234.6 \pm 1.0"),
        (-1234567, 4321, r"-1234600 \pm 4300"),
        (-0.00004, 0.0123, r"0.000 \pm 0.012"),
        (0.123456, np.nan, "0.1235"),
        (0.0, 0.0, "0"),
    ],
)
def test_numbers_are_rounded_to_their_intervals(mean, margin, text):
    assert winners._number({"mean": mean, "high": mean + margin}) == text


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX is not installed"
)
def test_the_table_and_the_figure_in_a_papers_column(tmp_path, monkeypatch):
    save(made_up({"b": [1, 2], AWKWARD: [1], "*" + "long name " * 6: [1]}, range(9)), tmp_path)
    monkeypatch.setattr(sys, "argv", ["acap-report", str(tmp_path)])
    main()
    folder = tmp_path / "report"
    (folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{graphicx}\setlength{\textwidth}{3.41in}"
        r"\setlength{\textheight}{20in}\pdfpageheight=24in\setlength{\parindent}{0pt}"
        "\\begin{document}\\input{winners}\n\n\\includegraphics[page=2]{winners}\\end{document}"
    )

    def output(*command):
        return subprocess.check_output(command, cwd=folder, text=True, errors="replace")

    assert "Overfull" not in output("pdflatex", "-interaction=nonstopmode", "paper.tex")
    assert "& 5% $x" in output("pdftotext", "paper.pdf", "-")
    assert b"/Type3" not in (content := (folder / "winners.pdf").read_bytes())
    assert b"/FontFile2" in content
