"""A race finds the best setting for a share of the work, and scores it on seeds of its own."""

import dataclasses
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import Edges, stop_after, write_stream

from acap_jax import ACAP, UCB1, File, InputError, SweepFailed, Tent, Uniform, run
from acap_jax.core.protocol import Choice, Environment, Item, Problem
from acap_jax.core.settings import parameter, whole
from acap_jax.engines import selection
from acap_jax.runner import heats

BONUSES = "policy.bonus=0.05,0.1,0.2,0.4,0.8,1.2,1.6,2"
LINE = f"-m policy=ucb1 {BONUSES} env.width=0.1 seeds=64 race=true"
LINE += " horizon=200 checkpoints=4 engine=scan"
GRID = {"policy.bonus": [0.05, 0.1, 0.2, 0.4, 0.8, 1.2, 1.6, 2]}
NARROW = Tent(width=0.1)  # one classifier is best nearly everywhere, so a large bonus is wasted
SMALL = {"horizon": 200, "checkpoints": 4, "engine": "scan"}


def race(table):
    """The winner among the rows, and how many of its seeds each row took."""
    counts, scores = None, [row[:0] for row in table]
    while (after := heats.next_round(scores, table.shape[1])) != counts:
        counts, scores = after, [row[:count] for row, count in zip(table, after, strict=True)]
    return heats.leader(scores), np.array(counts)


def winners(results):
    return results.isel(point=results["race"].values == "winner")


@pytest.mark.parametrize("kind", ["noise", "identical", "fixed", "not numbers"])
def test_no_scores_take_a_race_past_its_share(kind):
    rng = np.random.default_rng(0)
    for _ in range(60):
        entrants, seeds = (int(2 ** rng.uniform(0, top)) for top in (8, 10))
        noise = rng.normal(size=(entrants, seeds))
        table = {
            "noise": noise,
            "identical": noise[[0] * entrants],
            "fixed": noise[:, [0] * seeds],
            "not numbers": np.where(noise > 1.5, np.nan, noise),
        }[kind]
        winner, counts = race(table)
        share = (counts.sum() + seeds) / table.size
        assert counts.max() <= seeds
        assert counts.min() > 0 or entrants == 1 == share
        assert share <= 0.25 or min(entrants, seeds) < 8
        assert share <= 0.1 or entrants < 80 or seeds < 256
        if kind == "fixed":
            assert winner == table[:, 0].argmin()


def test_differences_are_paired():
    """What all settings share in a seed is a hundred times what sets them apart."""
    rng = np.random.default_rng(0)
    for best in range(20):
        table = 100 * rng.normal(size=512) + rng.normal(size=(20, 512)) + 2
        table[best] -= 2
        winner, counts = race(table)
        assert (winner, counts.max()) == (best, heats.TESTED_FROM)


def test_a_setting_that_fails_rarely_but_badly_seldom_wins():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(50, 16, 256)) + np.arange(16)[:, None] * 5
    tables[:, 0] += 500 * (rng.random((50, 256)) < 0.08)
    assert sum(race(table)[0] == 1 for table in tables) >= 45


def test_copies_do_not_crowd_out_a_setting_that_starts_badly():
    table = np.tile(np.random.default_rng(0).normal(size=256), (100, 1))
    table[70] += np.where(np.arange(256) < 8, 0.1, -1)
    assert race(table)[0] == 70


def test_a_score_that_is_no_number_never_wins():
    table = np.arange(8.0)[:, None] + np.zeros(64)
    table[0, 1], table[1, 9] = np.nan, -np.inf
    assert race(table)[0] == 2


def test_a_race_has_the_numbers_of_a_plain_run_and_runs_no_seed_twice(monkeypatch):
    grid = GRID | {"env.alpha": [0.5, 1]}
    plain = run([UCB1(), Uniform()], NARROW, grid, 128, first_seed=5, **SMALL)
    slots, engines, choose = stop_after(monkeypatch, None), [], selection.choose
    monkeypatch.setattr(selection, "choose", lambda *a, **k: engines.append(1) or choose(*a, **k))
    found = run([UCB1(), Uniform()], NARROW, grid, 64, first_seed=5, race=True, **SMALL)
    best = winners(found)
    assert best["policy"].values.tolist() == ["ucb1"] * 2 + ["random"] * 2
    assert sorted(best["env.alpha"].values) == [0.5, 0.5, 1, 1]
    assert (best["policy.bonus"][:2] < 0.8).all()
    assert (best["first_seed"] == 69).all()
    assert (best["seeds"] == 64).all()
    for point in range(found.sizes["point"]):
        row = found.isel(point=point)
        seeds = int(row["first_seed"]) + np.arange(int(row["seeds"]))
        assert row["race"] == "winner" or (seeds[0], seeds[-1] < 69) == (5, True)
        expected = plain["regret"].isel(point=point).sel(seed=seeds)
        np.testing.assert_array_equal(row["regret"].dropna("seed"), expected)
        np.testing.assert_allclose(row["regret_mean"][-1], expected.mean())
    assert sum(slots) == pytest.approx(found.attrs["race_share"] * 18 * 64 * 200)
    assert sum(slots) <= (16 / 4 + 2) * 64 * 200
    assert len(engines) == 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Payouts(Environment):
    """It does not tell its means, so there is no regret."""

    def problem(self, learners):
        return Problem(learners, 3, 1)

    def draw(self, params, t, key):
        return Item(jnp.zeros(1), reward=jnp.array([1, 3, 2]) + jax.random.normal(key, (3,)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fixed(Uniform):
    arm: int = parameter(0, whole(0, 99))

    def select(self, params, state, observation, key):
        return Choice(jnp.full(1, params["arm"])), None


def test_the_highest_reward_wins_and_a_setting_that_fails_leaves_the_race_to_the_others():
    with pytest.raises(SweepFailed, match=r"policy\.arm=99") as failed:
        run(Fixed(), Payouts(), {"policy.arm": [99, 0, 1, 2]}, 16, race=True, **SMALL)
    assert failed.value.results["race"].values.tolist() == ["dropped", "winner", "dropped"]


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 2, 8])
def test_few_seeds_and_repeated_settings_give_one_winner(seeds):
    found = run(UCB1(), NARROW, {"policy.bonus": [0.1, 5, 0.1]}, seeds, race=True, **SMALL)
    assert found["race"].values.tolist() == ["winner", "dropped", "dropped"]
    assert found["first_seed"].values.tolist() == [seeds, 0, 0]


@pytest.mark.slow
def test_settings_of_different_shapes_race_each_other_even_if_they_outgrow_their_state():
    grid = {"policy.max_depth": [None, 1], "policy.scale": [0.1, 5]}
    found = run(ACAP(p=2), Edges(), grid, 16, horizon=3000, engine="scan", race=True)
    plain = run(ACAP(p=2), Edges(), grid, 32, horizon=3000, engine="scan")
    assert winners(found)["policy.scale"].values.tolist() == [0.1]
    xr.testing.assert_equal(
        found["error"].reset_coords(drop=True).fillna(plain["error"].reset_coords(drop=True)),
        plain["error"].sel(seed=found["seed"]).reset_coords(drop=True),
    )


@pytest.mark.slow
def test_a_fixed_stream_is_said_to_flatter_the_winner(tmp_path, caplog):
    env = File(path=write_stream(tmp_path / "stream.csv"))
    found, plain = (run(UCB1(), env, GRID, 8, engine="scan", race=own) for own in (True, False))
    assert winners(found)["error_mean"][0, -1] == plain["error_mean"][:, -1].min()
    assert caplog.text.count("its score is optimistic") == 1


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_a_race_that_is_stopped_again_and_again_ends_alike(acap, monkeypatch, engine):
    line, slots = f"{LINE} engine={engine} save_every=0", stop_after(monkeypatch, None)
    expected, unbroken, stops = acap(line), sum(slots), 0
    os.rename("out", "uninterrupted")
    while not Path("out/results.nc").exists():
        slots = stop_after(monkeypatch, 13)
        try:
            found = acap(line)
        except SystemExit:
            stops += 1
    assert stops > 2
    assert sum(slots) < unbroken / 2
    xr.testing.assert_identical(found, expected)
    assert not Path("out/.checkpoint").exists()


@pytest.mark.slow
def test_a_finished_race_is_kept_and_gains_settings_and_problems(acap, monkeypatch, capsys):
    first = acap(LINE.replace(BONUSES, "policy.bonus=1.2,1.6,2"))
    assert f"took {first.attrs['race_share']:.1%} of" in capsys.readouterr().out
    assert pd.read_csv("out/summary.csv")["race"].tolist() == ["winner", "dropped", "dropped"]
    grown = acap(f"{LINE} env.alpha=1,0.5")
    assert (winners(grown)["policy.bonus"] < 0.8).values.tolist() == [True, True]
    kept = grown.isel(point=(grown["policy.bonus"] > 1).values & (grown["env.alpha"] == 1).values)
    for name in ("regret", "regret_mean", "regret_curves"):
        own = kept[name].sel({axis: first[axis] for axis in first[name].indexes})
        np.testing.assert_array_equal(own, first[name])
    stop_after(monkeypatch, 1, AssertionError)
    xr.testing.assert_identical(acap(f"{LINE} env.alpha=1,0.5"), grown)
    for change, reason in {
        "env.alpha=1,0.5 seeds=128": "a race with seeds=64 first_seed=0",
        "env.alpha=1,0.5 race=false": "results with race=true",
        "env.alpha=1": "this run has no point like",
    }.items():
        with pytest.raises(SystemExit, match="2"):
            acap(f"{LINE} {change}")
        assert reason in capsys.readouterr().err


@pytest.mark.slow
def test_a_dry_run_counts_the_most_that_the_race_can_take(acap, capsys):
    with pytest.raises(SystemExit, match="0"):
        acap(f"{LINE} dry_run=true")
    assert f"decisions       {8 * 64 * 200 / 4:.3g}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seeds=8,16", "give seeds and first_seed one value each"),
        ("first_seed=2137483640", "lower first_seed"),
        ("race=true,false", "holds for a whole sweep"),
        ("study=rates", "set race=false"),
        ("hydra.sweeper.jobs=2", "cannot be shared among jobs"),
    ],
)
def test_what_cannot_race_is_refused(acap, capsys, line, message):
    with pytest.raises(SystemExit, match="2"):
        acap(f"{LINE} {line}")
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_the_python_call_names_a_wrong_keyword():
    with pytest.raises(InputError, match="race must be true or false"):
        run(UCB1(), NARROW, race="yes")
    with pytest.raises(InputError, match="did you mean horizon"):
        run(UCB1(), NARROW, horizn=3)
