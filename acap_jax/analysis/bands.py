"""Confidence bands for an expected curve, and the spread of single runs around it."""

import numpy as np
import xarray as xr

from acap_jax.analysis.naming import check_metric, metric_names, own_metrics
from acap_jax.analysis.subsets import for_selected_seeds
from acap_jax.core.errors import InputError
from acap_jax.core.names import PER_ITEM
from acap_jax.core.settings import one_of
from acap_jax.results.intervals import pointwise_critical

KINDS = one_of("simultaneous", "pointwise", "quantiles")
SUMS = ("regret", "peer_calls", "main_context")
"""How the metrics start that add up over slots. The others are per item."""
FEW_SEEDS, SKEW, SKEW_SQUARED = 2.5, 0.5, 8.0
"""Chosen for their coverage on skewed curves, which benchmarks/band_coverage.py measures."""


def band(
    results: xr.Dataset, metric: str, kind: str = "simultaneous"
) -> tuple[xr.DataArray, xr.DataArray]:
    """The lower and upper curve of each point, at the confidence that the results were made with.

    Args:
        results: what `run` or `load_results` gave, or a selection of its points and seeds. A
            selection of seeds needs their curves, which `curves` and `curve_megabytes` keep.
        metric: the name of a metric, such as "regret".
        kind: "simultaneous" holds the expected curve at all saved slots at once, and "pointwise"
            at any one slot. "quantiles" gives the 5% and 95% quantiles over seeds, which show how
            single runs vary and are no confidence band.

    Returns:
        The lower and the upper edge, each with the dimensions of `results["slot"]`.
    """
    KINDS.apply("the kind of band", kind)
    low, high = edges(for_selected_seeds(results, check_metric(results, metric)), metric, kind)
    lone = {axis: 0 for axis in low.dims if axis not in results.dims}
    return low.isel(lone), high.isel(lone)


def is_a_sum(results: xr.Dataset, metric: str) -> bool:
    if metric in own_metrics(results):
        return not metric.endswith(PER_ITEM)
    return metric.startswith(SUMS)


def edges(results: xr.Dataset, metric: str, kind: str) -> tuple[xr.DataArray, xr.DataArray]:
    """From the stored statistics, whichever seeds are at hand."""
    if f"{metric}_{'mean' if kind == 'pointwise' else 'critical'}" not in results:
        raise InputError(
            f"these results have no {kind} band for {metric!r}: run with curves=[{metric}]"
        )
    if kind == "quantiles":
        quantiles = results[f"{metric}_quantiles"]
        return quantiles.isel(quantile=0, drop=True), quantiles.isel(quantile=-1, drop=True)
    mean = results[f"{metric}_mean"]
    if kind == "simultaneous":
        below, above = _margins(results, metric)
        return mean - below, mean + above
    critical = pointwise_critical(results["seeds"], results.attrs["confidence"])
    margin = results[f"{metric}_se"] * critical
    return mean - margin, mean + margin


def _margins(results: xr.Dataset, metric: str) -> tuple[xr.Variable, xr.Variable]:
    """The bootstrap's band, widened for what a few seeds do not show.

    A rare seed that goes astray for good moves the mean, and a sample without one has a low mean
    and a small error too. So the band reaches further on the side to which the seeds lean. All this
    comes from stored statistics, so it costs a run nothing.
    """
    mean, se, critical, quantiles = (
        results.variables[f"{metric}_{part}"] for part in ("mean", "se", "critical", "quantiles")
    )
    seeds, slot = results.variables["seeds"], results.variables["slot"]
    along = [axis for axis in mean.dims if axis == "checkpoint"]
    # As if one seed differed by one item, unless the run has no chance in it at all.
    per_item = 1 if is_a_sum(results, metric) else 1 / slot
    # Where an item is not just right or wrong, the widest spread of one gives its size.
    size = (se * seeds**0.5 / (per_item * slot)).max(along)
    item = per_item * size.where(~_is_counted(results, metric), size > 0)
    margin = critical * (se**2 + item**2 / (seeds * (seeds - 1).clip(1))) ** 0.5

    # For a mild skew, the mean lies a sixth of it above the middle, in standard deviations.
    lower, median, upper = (quantiles.isel(quantile=n) for n in (1, 2, 3))
    deviation = (se * seeds**0.5).where(se > 0, np.inf)
    skew = (6 * (mean - (lower + 2 * median + upper) / 4) / deviation).clip(-9, 9)
    if along:  # one slot's skew is noisy, and the earlier ones' foretell it
        is_new = slot != slot.shift(checkpoint=1)
        skew = (skew * is_new).cumsum(along) / is_new.cumsum(along)

    def reach(lean: xr.Variable) -> xr.Variable:
        lean = lean.clip(0) / seeds**0.5
        return margin * (1 + FEW_SEEDS / seeds + SKEW * lean + SKEW_SQUARED * lean**2)

    return reach(-skew), reach(skew)


def _is_counted(results: xr.Dataset, metric: str) -> xr.Variable:
    """Whether an item adds about 1 at most. Real-valued rewards and own metrics have any unit."""
    if metric in own_metrics(results) or "error" not in metric_names(results):
        return xr.Variable((), False)
    errors = results.variables.get("error_mean", results.variables["seeds"])
    return errors.notnull().any([axis for axis in errors.dims if axis != "point"])
