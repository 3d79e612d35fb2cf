"""The page itself. All text is escaped, and all images are inside it."""

import base64
import html
import io
import itertools
import json
from collections.abc import Iterable
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from acap_jax.analysis import comparison
from acap_jax.analysis.comparison import Entry
from acap_jax.analysis.lineup import Lineup
from acap_jax.analysis.naming import caveat, intervals_over, is_fixed, nan_notices
from acap_jax.analysis.plots import Quantity, compare
from acap_jax.analysis.report import figures, winners
from acap_jax.analysis.report.winners import Winner
from acap_jax.analysis.style import SAVING, laid_out
from acap_jax.analysis.summary import summarise, write_csv
from acap_jax.analysis.windows import window_error
from acap_jax.core.storage import replacing
from acap_jax.results.options import higher_is_better

MOST_PROBLEMS, MOST_ROWS, MOST_FIGURES = 8, 30, 6
OVER = "intervals_over"
NARROW, PIXELS_AN_INCH = 4, 100
"""A figure under so many inches wide is made for print, and the page enlarges it by half."""
SPLIT = (
    "Where several settings were tried, even seeds chose the winner and odd seeds scored it. That "
    "takes four seeds or more."
)
RACED = "A race's winner is scored on all its seeds, none of which chose it."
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
img { max-width: 100%; vertical-align: top }
figure { display: inline-block; margin: 1rem 1rem 0 0 }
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
        self.figures([figure], f"{self._figures:02d}-{kind}.pdf")

    def figures(self, pages: Iterable[Figure], name: str) -> None:
        """They become the pages of one PDF."""
        images = []
        with (
            replacing(self._folder / name) as partial,
            matplotlib.rc_context(SAVING),
            PdfPages(partial) as file,
        ):
            for figure in map(laid_out, pages):
                file.savefig(figure)
                inches = figure.get_figwidth()
                scale = PIXELS_AN_INCH * (1.5 if inches < NARROW else 1)
                figure.savefig(image := io.BytesIO(), format="png", dpi=1.5 * scale)
                source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
                images.append(f'<img alt="{name}" width="{inches * scale:.0f}" src="{source}">')
        caption = f'<figcaption><a href="{name}">{name}</a></figcaption>'
        self._parts.append(f"<figure>{' '.join(images)}{caption}</figure>")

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
    page, lineup, confidence = Page(folder), Lineup(results), results.attrs["confidence"]
    write_csv(summarise(results), folder / "summary.csv")
    if window:
        write_csv(window_error(results, window), folder / "window_error.csv")
    titles, over = [", ".join(title) for title in lineup.titles], intervals_over(results)
    metrics, fixed = [lineup.metric(n) for n in range(len(titles))], is_fixed(results)
    best, rows, pairs = [], [], []
    for title, metric, points in zip(titles, metrics, lineup.problems, strict=True):
        entries = _entries(lineup, points, metric)
        found = comparison.winners(entries, confidence, higher_is_better(metric))
        best.append([Winner(*winner) for winner in found])
        chosen, last = [winner.entry for winner in best[-1]], {OVER: over[points[0]]}
        rows += [{"problem": title} | own.row | last | {"metric": metric} for own in best[-1]]
        pairs += [
            {"problem": title, "metric": metric} | row | last
            for row in comparison.differences(entries, chosen, confidence, any(fixed[points]))
        ]
    names = ["problem", "metric", "first", "second", "mean", "low", "high", "seeds", "p", OVER]
    tests = pd.DataFrame(pairs, columns=names)
    tests.insert(len(names) - 1, "p corrected", comparison.holm(tests["p"].to_numpy(float)))
    write_csv(tests, folder / "differences.csv")
    write_csv(pd.DataFrame(rows), folder / "winners.csv")

    page.text("h1", "acap report")
    page.text(
        "p",
        f"Points: {results.sizes['point']:,}. Problems: {len(titles):,}. Intervals are at "
        f"{100 * confidence:g}%. "
        + " ".join(
            f"{'Higher' if higher_is_better(metric) else 'Lower'} {metric} is better."
            for metric in dict.fromkeys(metrics)
        ),
    )
    for notice in nan_notices(results):
        page.text("p", notice)
    page.text("h2", "Each policy at its best")
    if rows:
        page.figures(winners.pages(lineup, best, band), "winners.pdf")
        with replacing(folder / "winners.tex") as partial:
            partial.write_text(winners.table(lineup, best), encoding="utf-8")
        most = winners.PANELS_ON_A_PAGE * winners.MOST_PAGES
        rest = f" The figure stops at {most} problems." * (sum(map(bool, best)) > most)
        page.text('p class="note"', f"winners.tex has their table, for LaTeX.{rest}")
    else:
        page.text("p", f"There are no winners, and so no winners.pdf or winners.tex. {SPLIT}")
    for metric in dict.fromkeys(metrics):
        has_it = np.array(metrics)[lineup.problem] == metric
        maps = figures.heat_maps(results.isel(point=has_it), metric, lineup.family[has_it])
        for number, figure in enumerate(itertools.islice(maps, MOST_FIGURES)):
            if number == 0:
                page.text("h2", f"Mean {metric} by setting, over all the seeds that it ran")
            page.figure(figure, "heat-map")

    windowed = Quantity.in_windows(results, window) if window else None
    for problem, title in enumerate(titles[:MOST_PROBLEMS]):
        page.text("h2", title)
        curves = Quantity.of(results, metrics[problem], band, lineup.problems[problem])
        page.figure(compare(lineup, curves, [problem]), "curves")
        if windowed and not np.isnan(windowed.mean[lineup.problems[problem]]).all():
            page.figure(compare(lineup, windowed, [problem]), "window-error")
        _section(page, lineup, problem, best[problem], tests[tests["problem"] == title])
    if len(titles) > MOST_PROBLEMS:
        page.text(
            "p",
            f"{len(titles) - MOST_PROBLEMS:,} more problems are in summary.csv, winners.csv and "
            "differences.csv.",
        )
    page.text("h2", "Runs")
    runs = pd.DataFrame(json.loads(results.attrs["provenance"]))
    page.table(runs.replace("", np.nan).dropna(axis=1, how="all"), "their results.nc")
    return page.markup()


def _section(
    page: Page, lineup: Lineup, problem: int, best: list[Winner], tests: pd.DataFrame
) -> None:
    points, metric = lineup.problems[problem], lineup.metric(problem)
    part, families = lineup.results.isel(point=points), lineup.family[points]
    page.text("h3", f"Each policy's {metric} at the horizon")
    page.table(pd.DataFrame([winner.row for winner in best]), "winners.csv")
    rivals = families[~lineup.dropped[points]]
    notes = [SPLIT] * (len(set(rivals)) < len(rivals)) + [RACED] * (len(rivals) < len(points))
    page.text('p class="note"', " ".join([caveat(part), *notes]))
    if len(tests):
        page.text("h3", f"Paired differences in {metric}, first less second")
        hidden, note = ["problem", "metric", OVER], PAIRED_TESTS
        if is_fixed(part).any():
            hidden, note = [*hidden, "p", "p corrected"], NO_TESTS
        page.table(tests.drop(columns=hidden), "differences.csv")
        page.text('p class="note"', f"{caveat(part)} {note}")
    for entry, _ in best[: MOST_FIGURES * ("partition" in part)]:
        point = lineup.results[["partition"]].isel(point=entry.point)
        if point["partition"].notnull().any():
            title = f"{entry.label}: the first learner's cubes and best arms, in the first seed"
            page.figure(figures.partition(point, title), "partition")


def _entries(lineup: Lineup, points: np.ndarray, metric: str) -> list[Entry]:
    finals, seeds = lineup.results[metric].values, lineup.results.get_index("seed")
    return [
        Entry(
            ", ".join(lineup.label(point)),
            lineup.family[point],
            pd.Series(finals[point], seeds).dropna(),
            point,
            lineup.dropped[point],
        )
        for point in points
    ]
