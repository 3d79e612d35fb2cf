"""Confidence bands for an expected curve, and the spread of single runs around it."""

from typing import TYPE_CHECKING

from acap_jax.core.errors import InputError
from acap_jax.core.settings import one_of
from acap_jax.results.intervals import pointwise_critical

if TYPE_CHECKING:
    import xarray as xr

KINDS = one_of("simultaneous", "pointwise", "quantiles")


def band(
    results: "xr.Dataset", metric: str, kind: str = "simultaneous"
) -> tuple["xr.DataArray", "xr.DataArray"]:
    """The lower and upper curve of each point, at the confidence that the results were made with.

    "quantiles" gives the 5% and 95% quantiles over seeds, which is no confidence band.
    """
    KINDS.apply("the kind of band", kind)
    if f"{metric}_{'mean' if kind == 'pointwise' else 'critical'}" not in results:
        raise InputError(
            f"these results have no {kind} band for {metric!r}: run with curves=[{metric}]"
        )
    if kind == "quantiles":
        quantiles = results[f"{metric}_quantiles"]
        return quantiles.isel(quantile=0, drop=True), quantiles.isel(quantile=-1, drop=True)
    if kind == "pointwise":
        critical = pointwise_critical(results["seeds"], results.attrs["confidence"])
    else:
        critical = results[f"{metric}_critical"]
    mean, margin = results[f"{metric}_mean"], results[f"{metric}_se"] * critical
    return mean - margin, mean + margin
