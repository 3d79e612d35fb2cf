"""A row for each point, at the horizon."""

import json
from pathlib import Path

import pandas as pd
import xarray as xr

from acap_jax.analysis.naming import intervals_over, swept_keys
from acap_jax.core.storage import replacing
from acap_jax.results.intervals import pointwise_critical

TERMINAL_ROWS = 40
TERMINAL_METRICS = ("regret", "error", "excess_error")


def metric_names(results: xr.Dataset) -> list[str]:
    return list(json.loads(results.attrs["metrics"]))


def summarise(results: xr.Dataset) -> pd.DataFrame:
    """Each metric's mean, standard error and confidence interval, and what those are over."""
    swept = [key for key in swept_keys(results) if key not in ("seeds", "horizon")]
    keys = dict.fromkeys(["policy", "env", *swept, "seeds", "horizon"])
    columns = {key: results[key].to_numpy() for key in keys}
    critical = pointwise_critical(columns["seeds"], results.attrs["confidence"])
    for metric in metric_names(results):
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
    table, metrics = summarise(results), metric_names(results)
    shown = table.iloc[:, : list(table).index(f"{metrics[0]}_mean")].copy()
    for metric in (name for name in metrics if name in TERMINAL_METRICS):
        pairs = zip(table[f"{metric}_mean"], table[f"{metric}_se"], strict=True)
        shown[f"{metric} +- se"] = [
            f"{mean:.5g} +- {se:.2g}".replace("nan +- nan", "") for mean, se in pairs
        ]
    for metric in (name for name in metrics if name.endswith("_share")):
        shown[metric.removesuffix("_share")] = table[f"{metric}_mean"].map("{:.2%}".format)
    return str(shown.to_string(index=False, na_rep="", max_rows=TERMINAL_ROWS))
