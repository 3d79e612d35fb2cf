"""The tables and plots of a run's folder, made from its results alone."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from acap_jax.analysis import summary, windows
from acap_jax.analysis.naming import caveat, metric_names
from acap_jax.analysis.plots import Plot, plot_curves, plot_window_error
from acap_jax.analysis.studies import STUDIES, Outline, check_needs
from acap_jax.analysis.style import save_figure


@dataclasses.dataclass(frozen=True)
class Drawing:
    """What is made of a run's results. They keep it, as their attribute "drawing"."""

    plot: Plot = dataclasses.field(default_factory=Plot)
    study: str | None = None

    @classmethod
    def of(cls, results: xr.Dataset | None) -> "Drawing":
        kept = json.loads("{}" if results is None else results.attrs.get("drawing", "{}"))
        return cls(Plot(**kept.get("plot", {})), kept.get("study"))

    def as_attributes(self) -> dict[str, str]:
        return {"drawing": json.dumps(dataclasses.asdict(self))}


def write_outputs(results: xr.Dataset, folder: Path, drawing: Drawing) -> str:
    """Returns what the terminal shows."""
    if drawing.study:
        check_needs(
            drawing.study, _outlines(results), json.loads(results.attrs["config"])["curves"]
        )
    summary.write_csv(summary.summarise(results), folder / "summary.csv")
    for metric in metric_names(results):
        if f"{metric}_critical" in results:
            figure = plot_curves(results, metric, drawing.plot.band, drawing.plot.axes)
            save_figure(figure, folder / f"{metric}.png")
    notes = [_write_windows(results, folder, drawing.plot.window)] if drawing.plot.window else []
    if drawing.study:
        shown = STUDIES[drawing.study].report(results, folder)
        return "\n".join([shown, f"In summary.csv and the curves: {caveat(results)}", *notes])
    return "\n".join([summary.for_terminal(results), caveat(results), *notes])


def _write_windows(results: xr.Dataset, folder: Path, window: int) -> str:
    table = windows.window_error(results, window)
    summary.write_csv(table, folder / "window_error.csv")
    save_figure(plot_window_error(results, window), folder / "window_error.png")
    horizon, length = int(results["horizon"][0]), windows.lengths(table).iloc[0]
    note = f"window_error.png and .csv have the error over the last {length:,} slots."
    if abs(length / min(window, horizon) - 1) > 0.01:
        wanted = windows.checkpoints_for(horizon, window)
        note += f" The saved slots come no nearer to {window:,}: run with checkpoints={wanted}."
    return note


def _outlines(results: xr.Dataset) -> list[Outline]:
    keys = [str(key) for key in results.coords if results[key].dims == ("point",)]
    settings: Any = pd.DataFrame({key: results[key].values for key in keys}).to_dict("records")
    names = metric_names(results)
    has = pd.DataFrame({name: results[f"{name}_mean"].values[:, -1] for name in names}).notna()
    return [
        Outline(
            {key: value for key, value in own.items() if value != "" and pd.notna(value)},
            has.columns[present],
        )
        for own, present in zip(settings, has.to_numpy(), strict=True)
    ]
