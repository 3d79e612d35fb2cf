"""What the terminal says of a race."""

import xarray as xr

from acap_jax.analysis.naming import is_fixed
from acap_jax.analysis.summary import for_terminal


def outcome(results: xr.Dataset) -> str:
    """Each winner's setting and score, and the work that was spent."""
    winners = results.isel(point=results["race"].values == "winner")
    if not winners.sizes["point"]:
        return "The race has no winner, since scoring failed."
    first, seeds = int(winners["first_seed"][0]), int(winners["seeds"][0])
    lines = [
        f"The winners, scored on seeds {first} to {first + seeds - 1}, which did not choose them:",
        for_terminal(winners),
        f"The race took {results.attrs['race_share']:.1%} of the work of running every point on "
        f"{seeds:,} seeds.",
    ]
    if (is_fixed(winners) & (winners["race_seeds"].values > 0)).any():
        lines.append(
            "On a fixed stream, the rows that chose a winner also score it, so its score is "
            "optimistic: score that setting on another stream."
        )
    return "\n".join(lines)
