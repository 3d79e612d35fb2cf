"""A row for each point, at the horizon."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.naming import (
    intervals_over,
    is_dropped,
    is_raced,
    metric_names,
    own_metrics,
    swept_keys,
)
from acap_jax.analysis.subsets import is_cut, seeds_present, with_all_axes
from acap_jax.core.storage import replacing
from acap_jax.results.intervals import pointwise_critical

TERMINAL_ROWS = 40
TERMINAL_METRICS = ("regret", "error", "excess_error")


def summarise(results: xr.Dataset) -> pd.DataFrame:
    """The table of summary.csv, with a row for each point at its horizon.

    Args:
        results: what `run` or `load_results` gave, or a selection of its points and seeds, such
            as `results.sel(seed=slice(0, 9))`. The table describes just what is selected.

    Returns:
        A DataFrame with the point's settings, then each metric's mean, standard error and
        confidence interval, and last what those intervals are over.
    """
    results = with_all_axes(results)
    swept = [key for key in swept_keys(results) if key not in ("seeds", "horizon")]
    raced = ["race", "first_seed"] * is_raced(results)
    keys = dict.fromkeys(["policy", "env", *swept, *raced, "seeds", "horizon"])
    columns = {key: results[key].to_numpy() for key in keys}
    if from_finals := is_cut(results).any():
        columns["seeds"] = seeds_present(results).sum(axis=1)
    critical = pointwise_critical(columns["seeds"], results.attrs["confidence"])
    for metric in metric_names(results):
        if (metric if from_finals else f"{metric}_mean") not in results:
            continue
        if from_finals:
            finals = pd.DataFrame(results[metric].values.T)
            mean, se = finals.mean().to_numpy(), finals.sem().to_numpy()
        else:
            mean, se = (results[f"{metric}_{part}"].to_numpy()[:, -1] for part in ("mean", "se"))
        parts = {"mean": mean, "se": se, "low": mean - critical * se, "high": mean + critical * se}
        columns |= {f"{metric}_{part}": values for part, values in parts.items()}
    return pd.DataFrame(columns | {"intervals_over": intervals_over(results)})


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """An apostrophe keeps spreadsheets from running text as a formula."""

    def as_text(value: object) -> object:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
        )

    texts = {name: table[name].map(as_text) for name in table.select_dtypes(exclude="number")}
    with replacing(path) as partial:
        table.assign(**texts).rename(columns=as_text).to_csv(partial, index=False)


def for_terminal(results: xr.Dataset) -> str:
    """Of a race, only the winners."""
    dropped, metrics, own = is_dropped(results), metric_names(results), own_metrics(results)
    table = summarise(results)[~dropped].drop(columns=["race", "first_seed"] * is_raced(results))
    shown = table.iloc[:, : list(table).index(f"{metrics[0]}_mean")].copy()
    lacks_error = np.isnan(table.get("error_mean", np.nan)).any()
    wanted = [*TERMINAL_METRICS, *["reward"] * int(lacks_error), *own]
    for metric in (name for name in metrics if name in wanted):
        pairs = zip(table[f"{metric}_mean"], table[f"{metric}_se"], strict=True)
        shown[f"{metric} +- se"] = [
            f"{mean:.5g} +- {float(f'{se:.2g}'):g}".replace("nan +- nan", "") for mean, se in pairs
        ]
    for metric in (name for name in metrics if name.endswith("_share") and name not in own):
        shown[metric.removesuffix("_share")] = table[f"{metric}_mean"].map(
            "{:.2%}".format, "ignore"
        )
    text = str(shown.to_string(index=False, na_rep="", max_rows=TERMINAL_ROWS))
    if dropped.any():
        text += (
            "\nThese are the race's winners, on seeds that did not choose them. "
            f"summary.csv also has the settings that it dropped, {dropped.sum():,} in all."
        )
    return text
