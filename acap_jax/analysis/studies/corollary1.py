"""Corollary 1: where types matter jointly, ACAP falls behind the full benchmark, and DCZA."""

from pathlib import Path

import numpy as np
import xarray as xr

from acap_jax.analysis.naming import case_labels
from acap_jax.analysis.studies import growth

READING = (
    "Against the full benchmark, ACAP is promised Theorem 1's rate only under the corollary's "
    'condition.\nWithout it, "violated" is what the paper expects.'
)


def report(results: xr.Dataset, folder: Path) -> str:
    lines, labels = [READING, growth.report("corollary1", results, folder)], case_labels(results)
    slots, regret = results["slot"].values, results["regret_full_mean"].values
    is_dcza = np.array([name.startswith("dcza") for name in results["policy"].values])
    for dcza in np.flatnonzero(is_dcza):
        for other in np.flatnonzero(~is_dcza & (slots == slots[dcza]).all(axis=1)):
            behind = slots[dcza][regret[dcza] >= regret[other]]
            ahead = slots[dcza][slots[dcza] > behind.max(initial=0)]
            when = f"leads from slot {ahead[0]:,} on" if len(ahead) else "does not lead at the end"
            ends = regret[[dcza, other], -1] / slots[dcza, -1]
            lines.append(
                f"{labels[dcza]} against {labels[other]}: it {when}, with regret_full "
                f"{ends[0]:.2g} a slot against {ends[1]:.2g}"
            )
    return "\n".join(lines)
