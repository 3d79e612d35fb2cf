"""Tables II and III of the paper, with error bars, beside its printed values."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.comparison import chooses
from acap_jax.analysis.latex import escaped
from acap_jax.analysis.naming import intervals_over
from acap_jax.analysis.summary import write_csv
from acap_jax.results.intervals import pointwise_critical

DATA_SETS = ["R1", "R2", "R3", "R4", "S1", "S2", "S3"]
# Per cent, from Tekin, Canzian and van der Schaar, "Context-Adaptive Big Data Stream Mining".
PRINTED = {
    "table2": {
        "AM": [3.07, 41.8, 29.5, 34.1, 35.4, 27.7, 25.5],
        "Adaboost": [3.07, 41.8, 29.5, 34.1, 35.4, 27.7, 25.5],
        "Online Adaboost": [2.25, 41.9, 39.3, 19.8, 32.7, 27.1, 26.2],
        "Wang": [1.73, 40.5, 32.7, 19.8, 17.8, 14.3, 13.6],
        "DDD": [1.15, 44.0, 23.9, 19.9, 43.0, 38.0, 37.9],
        "WM": [0.29, 22.9, 14.1, 67.4, 39.2, 30.7, 29.5],
        "Blum": [1.64, 40.3, 22.6, 68.1, 39.3, 31.7, 30.2],
        "TrackExp": [0.52, 23.0, 14.8, 22.0, 31.9, 25.0, 23.0],
        "ACAP": [0.71, 5.8, 19.2, 19.9, 6.9, 7.2, 7.9],
        "ACAP-W": [0.91, 19.4, 20.2, 20.2, 8.0, 6.8, 7.8],
    },
    "table3": {
        "UCB1": [18.3, 20.0, 23.8],
        "Adap1": [9.6, 11.4, 9.2],
        "Adap2": [11.8, 19.1, 17.4],
        "Adap3": [19.9, 23.5, 20.0],
        "ACAP": [7.4, 7.7, 7.9],
        "ACAP-W": [9.1, 7.5, 7.6],
    },
}
CELL = ["scheme", "data", "domain"]
TUNABLE = ("policy.bonus", "policy.bins", "policy.scale", "policy.p", "policy.spread")
"""A case that sweeps any of these is shown at its best."""
POOLS = "pools of classifiers, each with seeds and items of its own"


def report(name: str, results: xr.Dataset, folder: Path) -> str:
    table = cells(results)
    printed = {
        (scheme, data): value
        for scheme, row in PRINTED[name].items()
        for data, value in zip(DATA_SETS[-len(row) :], row, strict=True)
    }
    table["paper"] = [
        printed.get(key, np.nan) for key in zip(table["scheme"], table["data"], strict=True)
    ]
    write_csv(table, folder / f"{name}.csv")
    parts = [
        (_caption(part, str(domain), results.attrs["confidence"]), _wide(part))
        for domain, part in table.groupby("domain", sort=False)
    ]
    markdown = "\n\n".join(f"{title}\n\n{_markdown(rows)}" for title, rows in parts)
    (folder / f"{name}.md").write_text(markdown + "\n", encoding="utf-8")
    (folder / f"{name}.tex").write_text(
        "\n".join(_latex(*part) for part in parts), encoding="utf-8"
    )
    return markdown


def _caption(table: pd.DataFrame, domain: str, confidence: float) -> str:
    sentences = [
        f"Per cent error ± its {confidence:.0%} interval (the paper's), "
        f"{f'{domain} domain' if domain else 'real streams'}.",
        f"Intervals are over {'; or '.join(dict.fromkeys(table['intervals_over']))}.",
    ]
    if table["scheme"].isin(["ACAP", "ACAP-W"]).any():
        sentences.append("ACAP's default scale was chosen to come close to the paper's values.")
    if (table["setting"] != "").any():
        sentences.append("A best setting is chosen on the even seeds, and scored on the odd ones.")
    return " ".join(sentences)


def cells(results: xr.Dataset) -> pd.DataFrame:
    """A row for each scheme and data set. Where there are several pools, they are the sample."""
    points = _points(results)
    extra = [
        points.assign(scheme=scheme, error=points[error], se=0.0, calls=1.0)
        .dropna(subset="error")
        .drop_duplicates([*CELL, "pool"])
        for scheme, error in (
            ("Best fixed classifier", "best"),
            ("The paper's benchmark", "benchmark"),
        )
    ]
    schemes = [_at_its_best(own, results) for _, own in points.groupby(CELL, sort=False)]
    rows = []
    for key, pools in pd.concat([*schemes, *extra]).groupby(CELL, sort=False):
        one = pools.iloc[0]
        se, sample = (
            (pools["error"].sem(), len(pools)) if len(pools) > 1 else (one["se"], one["seeds"])
        )
        error, margin = (
            100 * pools["error"].mean(),
            100 * se * pointwise_critical(sample, results.attrs["confidence"]),
        )
        values = {"error": error, "se": 100 * se, "low": error - margin, "high": error + margin}
        method = {
            "calls_per_item": pools["calls"].mean(),
            "pools": len(pools),
            "seeds_per_pool": one["seeds"],
            "setting": one["setting"],
            "intervals_over": POOLS if len(pools) > 1 else one["over"],
        }
        rows.append(dict(zip(CELL, key, strict=True)) | values | method)
    return pd.DataFrame(rows)


def _points(results: xr.Dataset) -> pd.DataFrame:
    final = results.isel(checkpoint=-1)

    def column(name: str, default: object = np.nan) -> np.ndarray:
        return (
            final[name].values
            if name in final.variables
            else np.full(final.sizes["point"], default)
        )

    error = column("error_mean")
    points = {
        "scheme": column("case"),
        "data": np.char.upper(column("env").astype(str)),
        "domain": column("env.domain", ""),
        "pool": column("env.pool_seed"),
        "seeds": column("seeds"),
        "calls": np.nan_to_num(column("classifier_calls_mean"), nan=1),
        "error": error,
        "se": column("error_se"),
        "best": error - column("excess_error_mean"),
        "benchmark": error - column("regret_mean") / column("horizon"),
        "over": intervals_over(results),
        "setting": "",
    }
    return pd.DataFrame(points | {key: column(key) for key in TUNABLE})


def _at_its_best(points: pd.DataFrame, results: xr.Dataset) -> pd.DataFrame:
    """Of one cell. The best of many looks better than it is on the seeds that chose it."""
    keys = [key for key in TUNABLE if points[key].nunique() > 1]
    if not keys:
        return points
    errors = pd.DataFrame(results["error"].values[points.index], points.index)
    is_choosing = chooses(results["seed"].values)
    choosing, scoring = errors.loc[:, is_choosing], errors.loc[:, ~is_choosing]
    if not (choosing.count(axis=1).all() and scoring.count(axis=1).all()):
        return points.iloc[:0]
    merit = choosing.mean(axis=1).groupby([points[key] for key in keys]).transform("mean")
    best = points.loc[merit.idxmin()]
    return points.assign(
        error=scoring.mean(axis=1),
        se=scoring.sem(axis=1),
        seeds=scoring.count(axis=1),
        setting=" ".join(f"{key.removeprefix('policy.')}={best[key]:g}" for key in keys),
    )[(points[keys] == best[keys]).all(axis=1)]


def _wide(table: pd.DataFrame) -> list[list[str]]:
    data_sets = list(dict.fromkeys(table["data"]))
    rows = [["Scheme", *data_sets, "Calls per item"]]
    for scheme, own in table.groupby("scheme", sort=False):
        texts = {}
        for cell in own.itertuples():
            margin = f" ± {cell.high - cell.error:.2f}" if cell.high > cell.error + 1e-9 else ""
            texts[cell.data] = f"{cell.error:.2f}{margin}" + (
                "" if np.isnan(cell.paper) else f" ({cell.paper:g})"
            )
        rows.append(
            [
                scheme,
                *(texts.get(data, "") for data in data_sets),
                f"{own['calls_per_item'].mean():.3g}",
            ]
        )
    return rows


def _markdown(rows: list[list[str]]) -> str:
    rows = [[re.sub(r"([|<>*_`$\\\[\]])", r"\\\1", text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _latex(caption: str, rows: list[list[str]]) -> str:
    head, *body = (" & ".join(escaped(text) for text in row) + r" \\" for row in rows)
    lines = [
        r"\begin{table*}",
        rf"\caption{{{escaped(caption)}}}",
        r"\centering\small",
    ]
    lines += [
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
    ]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table*}", ""])
