"""The page itself. All text is escaped, and all images are inside it."""

import base64
import html
import io
import itertools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from acap_jax.analysis import comparison
from acap_jax.analysis.comparison import Entry
from acap_jax.analysis.naming import caveat, describe, intervals_over, is_fixed, nan_notices
from acap_jax.analysis.plots import plot_curves, plot_window_error, save_figure
from acap_jax.analysis.report import figures
from acap_jax.analysis.report.runs import problems
from acap_jax.analysis.summary import summarise, write_csv
from acap_jax.analysis.windows import window_error

MOST_PROBLEMS, MOST_ROWS, MOST_FIGURES = 8, 30, 6
OVER = "intervals_over"
SHOWN = re.compile(
    "(regret|error)(_mean|_se|_critical|_quantiles)?|error_curves|partition|env_items"
)
PAIRED_TESTS = (
    "Student's t on the seeds that both have. Holm's correction covers every test in this report; "
    "the intervals are not corrected."
)
NO_TESTS = (
    "There are no p-values, and an interval that leaves out 0 does not show a better policy: one "
    "fixed stream favours one of two equal policies in every seed alike. If the order of the rows "
    "means nothing, run with env.shuffle=true."
)
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h2 { border-top: 1px solid #ccc; padding-top: 1rem; overflow-wrap: anywhere }
img { max-width: 100% } figure { margin: 1rem 0 }
figcaption, p.note { color: #555; font-size: 13px }
div.table { overflow-x: auto } table { border-collapse: collapse; font-size: 13px; border: 0 }
th, td { padding: 3px 10px; border: 0; border-bottom: 1px solid #ddd; text-align: left }
"""


class Page:
    def __init__(self, folder: Path) -> None:
        self._folder, self._parts, self._figures = folder, [""], 0

    def text(self, tag: str, text: str) -> None:
        self._parts.append(f"<{tag}>{html.escape(text)}</{tag.split()[0]}>")

    def table(self, table: pd.DataFrame, file: str = "") -> None:
        markup = table.head(MOST_ROWS).to_html(index=False, na_rep="", float_format="{:.4g}".format)
        self._parts.append(f'<div class="table">{markup}</div>')
        if len(table) > MOST_ROWS:
            self.text(
                'p class="note"',
                f"The first {MOST_ROWS} of {len(table):,} rows. All are in {file}.",
            )

    def figure(self, figure: Figure, kind: str) -> None:
        self._figures += 1
        name = f"{self._figures:02d}-{kind}.pdf"
        save_figure(figure, self._folder / name)
        figure.savefig(image := io.BytesIO(), format="png", dpi=120)
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        self._parts.append(
            f'<figure><img alt="{kind}" src="{source}">'
            f'<figcaption><a href="{name}">{name}</a></figcaption></figure>'
        )

    def markup(self) -> str:
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        head += f"<title>acap report</title><style>{STYLE}</style>"
        return (
            f'<!doctype html><html lang="en"><head>{head}</head><body>'
            + "\n".join(self._parts)
            + "</body></html>\n"
        )


def build(
    results: xr.Dataset, folder: Path, band: str = "simultaneous", window: int | None = None
) -> str:
    """Write the figures and tables to the folder, and return the page."""
    page, confidence = Page(folder), results.attrs["confidence"]
    write_csv(summarise(results), folder / "summary.csv")
    if window:
        write_csv(window_error(results, window), folder / "window_error.csv")
    notices = nan_notices(results)
    results = results[[name for name in results if SHOWN.fullmatch(str(name))]]
    parts = problems(results.assign_coords(number=("point", np.arange(results.sizes["point"]))))
    policy_keys = [
        str(key)
        for key in results.coords
        if str(key).startswith(("policy", "run", "case", "seeds", "first_seed"))
    ]
    names = describe(results, [int(part["number"][0]) for part in parts], policy_keys)
    titles = [label or names[0] for label in names[1].values()]
    if len(set(titles)) < len(titles):  # the same settings on different data
        titles = [f"{number}. {title}" for number, title in enumerate(titles, 1)]
    entries = [_entries(part) for part in parts]
    tests = pd.DataFrame(
        [
            {"problem": title, "metric": _metric(part)} | row | _over(part)
            for title, part, own in zip(titles, parts, entries, strict=True)
            for row in comparison.differences(own, confidence, bool(is_fixed(part).any()))
        ],
        columns=["problem", "metric", "first", "second", "mean", "low", "high", "seeds", "p", OVER],
    )
    tests.insert(len(tests.columns) - 1, "p corrected", comparison.holm(tests["p"].to_numpy(float)))
    write_csv(tests, folder / "differences.csv")
    best = [list(comparison.winners(own, confidence)) for own in entries]
    write_csv(
        pd.DataFrame(
            [
                {"problem": title} | row | _over(part)
                for title, part, own in zip(titles, parts, best, strict=True)
                for _, row in own
            ]
        ),
        folder / "winners.csv",
    )

    page.text("h1", "acap report")
    page.text(
        "p",
        f"Points: {results.sizes['point']:,}. Problems: {len(parts):,}. Intervals are at "
        f"{100 * confidence:g}%. Lower is better.",
    )
    for notice in notices:
        page.text("p", notice)
    for metric in dict.fromkeys(map(_metric, parts)):
        alike = [part["number"].values for part in parts if _metric(part) == metric]
        together = results.isel(point=np.sort(np.concatenate(alike)))
        if len(alike) > 1:
            page.text("h2", f"All problems: {metric}")
            page.figure(plot_curves(together, metric, band), "curves")
        for figure in itertools.islice(figures.heat_maps(together, metric), MOST_FIGURES):
            page.figure(figure, "heat-map")
    for title, part, own, chosen in list(zip(titles, parts, entries, best, strict=True))[
        :MOST_PROBLEMS
    ]:
        _section(page, title, part, own, chosen, tests[tests["problem"] == title], band, window)
    if len(parts) > MOST_PROBLEMS:
        page.text(
            "p",
            f"{len(parts) - MOST_PROBLEMS:,} more problems are in summary.csv, winners.csv and "
            "differences.csv.",
        )
    page.text("h2", "Runs")
    page.table(
        pd.DataFrame(json.loads(results.attrs["provenance"]))
        .replace("", np.nan)
        .dropna(axis=1, how="all")
    )
    return page.markup()


def _section(
    page: Page,
    title: str,
    part: xr.Dataset,
    entries: list[Entry],
    winners: list[tuple[Entry, dict[str, Any]]],
    tests: pd.DataFrame,
    band: str,
    window: int | None,
) -> None:
    metric = _metric(part)
    page.text("h2", title)
    page.figure(plot_curves(part, metric, band), "curves")
    if window:
        page.figure(plot_window_error(part, window), "window-error")
    page.text("h3", f"Each policy's {metric} at the horizon")
    page.table(pd.DataFrame([row for _, row in winners]), "winners.csv")
    page.text('p class="note"', caveat(part))
    if len({entry.family for entry in entries}) < len(entries):
        page.text(
            'p class="note"',
            "Where several settings were tried, even seeds chose the winner and odd seeds scored "
            "it. That takes four seeds or more.",
        )
    if len(tests):
        _differences(page, part, tests)
    labels = [entry.label for entry in entries]
    points = (
        part.isel(point=labels.index(entry.label)) for entry, _ in winners if "partition" in part
    )
    for point, (entry, _) in zip(points, winners[:MOST_FIGURES], strict=False):
        if point["partition"].notnull().any():
            page.figure(
                figures.partition(
                    point,
                    f"{entry.label}: the first learner's cubes and best arms, in the first seed",
                ),
                "partition",
            )


def _over(part: xr.Dataset) -> dict[str, str]:
    return {OVER: intervals_over(part)[0]}


def _differences(page: Page, part: xr.Dataset, tests: pd.DataFrame) -> None:
    page.text("h3", f"Paired differences in {_metric(part)}, first less second")
    hidden, note = ["problem", "metric", OVER], PAIRED_TESTS
    if is_fixed(part).any():
        hidden, note = [*hidden, "p", "p corrected"], NO_TESTS
    page.table(tests.drop(columns=hidden), "differences.csv")
    page.text('p class="note"', f"{caveat(part)} {note}")


def _metric(part: xr.Dataset) -> str:
    return "regret" if "regret" in part and part["regret"].notnull().any("seed").all() else "error"


def _entries(part: xr.Dataset) -> list[Entry]:
    points, values = np.arange(part.sizes["point"]), part[_metric(part)].to_pandas()
    labels, policies = describe(part, points)[1], part["policy"].values
    families = zip(
        part["run"].values,
        part["case"].values if "case" in part.coords else policies,
        policies,
        strict=True,
    )
    return [
        Entry(
            labels[n]
            if len(set(policies)) > 1
            else ", ".join(filter(None, [policies[n], labels[n]])),
            repr(family),
            values.iloc[n].dropna(),
        )
        for n, family in enumerate(families)
    ]
