"""What cooperation costs: regret against M and F_max, and the price of a call."""

from pathlib import Path

import numpy as np
import xarray as xr

from acap_jax import theory
from acap_jax.analysis.naming import series
from acap_jax.analysis.studies.drawing import final_values, legend_above, save_captioned
from acap_jax.analysis.style import (
    new_figure,
    styled,
)

CASES = {"learners": "Learners, M", "classifiers": "Classifiers of each learner, F_max"}


@styled
def report(results: xr.Dataset, folder: Path) -> str:
    figure = new_figure(11, 7.5)
    (by_learners, by_owned), (reward, calls) = figure.subplots(2, 2)
    case, learners = results["case"].values, results["learners"].values
    owned = -(-results["env.classifiers"].values // learners)
    arms = np.array(list(map(theory.arms_to_learn, owned, learners, owned)))
    regret, lines = results["regret_mean"].values[:, -1], []
    for (name, title), panel, x in zip(
        CASES.items(), (by_learners, by_owned), (learners, owned), strict=True
    ):
        for members in series(results, "env.classifiers", ("learners", "owned"), case == name):
            final_values(panel, results, "regret", x, members, label="measured")
            first = members[0]
            panel.plot(
                x[members],
                regret[first] * arms[members] / arms[first],
                "k--",
                linewidth=1,
                label="in proportion to the bound's F + (M - 1)(F + 1)",
            )
            if len(members) > 1:
                slope = np.polyfit(np.log(x[members]), np.log(regret[members]), 1)[0]
                lines.append(f"{title}: regret grows as its power {slope:.2f}; the bound is linear")
            legend_above(panel, 2)
        panel.set(xlabel=title, ylabel="Regret of one learner")
        panel.set_ylim(bottom=0)
    cost = results["costs.peer"].values
    results = results.assign(
        {
            f"call_share_{part}": results[f"peer_calls_{part}"] / results["horizon"]
            for part in ("mean", "se")
        }
    )
    for members in series(results, "costs.peer", (), case == "cost"):
        final_values(reward, results, "reward", cost, members)
        final_values(calls, results, "call_share", cost, members)
    reward.set(xlabel="Cost of a call", ylabel="Reward per item: accuracy less cost")
    calls.set(xlabel="Cost of a call", ylabel="Share of items sent to a peer")
    save_captioned(figure, results, folder / "cooperation.png")
    return "\n".join(lines)
