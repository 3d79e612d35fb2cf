"""A finished folder grows, is drawn again, and notices damage."""

import dataclasses
import json
import logging
import os
import shutil
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_same_numbers, stop_after

from acap_jax import ACAP, UCB1, Choice, InputError, SweepFailed, Tent, Uniform, load_results, run
from acap_jax.analysis.report import runs
from acap_jax.cli import redraw, report
from acap_jax.results.file import save

FORMATS = Path(__file__).parent / "formats"
SMALL = {"horizon": 400, "checkpoints": 24, "engine": "fused"}


def sweep(zs, seeds, **settings):
    return run([ACAP(), UCB1()], Tent(), {"policy.z": zs}, seeds, **SMALL | settings)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    sweep([0.1, 0.2], 20, first_seed=5, folder=folder)
    return folder


@pytest.fixture
def folder(small, tmp_path):
    return shutil.copytree(small, tmp_path / "run")


def test_growth_with_a_stop_in_the_middle_gives_a_fresh_run(folder, monkeypatch, caplog):
    before, grown = load_results(folder), ([0.3, 0.2, 0.1], 50)
    slots = stop_after(monkeypatch, 11)
    with pytest.raises(KeyboardInterrupt):
        sweep(*grown, folder=folder, save_every=0)
    assert "reused 30% of the work in this folder: 60 of 200 replicas" in caplog.text
    xr.testing.assert_identical(load_results(folder), before)
    found = sweep(*grown, folder=folder)
    # The chunk that the stop fell in is run twice, and it has at most 50 slots of 50 replicas.
    assert 140 * 400 <= sum(slots) <= 140 * 400 + 50 * 50
    assert_same_numbers(found, sweep(*grown))
    xr.testing.assert_identical(load_results(folder), found)
    assert pd.read_csv(folder / "summary.csv")["seeds"].tolist() == [50] * 4
    assert not (folder / ".checkpoint").exists()


@pytest.mark.parametrize("settings", [{"curve_megabytes": 0.004}, {"curves": ["error"]}])
@pytest.mark.slow
def test_seeds_whose_curves_were_not_kept_are_run_again(tmp_path, caplog, settings):
    sweep([0.1], 20, folder=tmp_path, **settings)
    assert_same_numbers(sweep([0.1], 31, folder=tmp_path, **settings), sweep([0.1], 31, **settings))
    assert "stored replicas are simulated again" in caplog.text


def test_more_points_leave_the_stored_ones_as_they_were(tmp_path, monkeypatch):
    before = sweep([0.1], 20, folder=tmp_path, curve_megabytes=0.004)
    slots = stop_after(monkeypatch, None)
    found = sweep([0.1, 0.2, 0.3], 20, folder=tmp_path, curve_megabytes=0.004)
    assert sum(slots) == 2 * 20 * 400
    xr.testing.assert_equal(found.isel(point=[0, 3]), before)


@pytest.mark.parametrize(
    ("zs", "settings", "message"),
    [
        ([0.1, 0.3], {}, "no point like policy=acap policy.z=0.2"),
        ([0.1, 0.2], {"first_seed": 6}, "seeds 5 to 24"),
        ([0.1, 0.2], {"engine": "scan"}, "on engine=fused"),
        ([0.1, 0.2], {"horizon": 401}, "other settings"),
        ([0.1, 0.2], {"checkpoints": 25}, "with checkpoints=24"),
        ([0.1, 0.2], {"confidence": 0.9}, "with confidence=0.95"),
    ],
)
def test_anything_else_is_refused(folder, zs, settings, message):
    before = (folder / "results.nc").read_bytes()
    with pytest.raises(InputError, match=message):
        sweep(zs, 50, folder=folder, **settings)
    assert (folder / "results.nc").read_bytes() == before


def test_a_point_that_fails_on_new_seeds_keeps_its_old_ones(tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Rarely(Uniform):
        def select(self, params, state, observation, key):
            return Choice(jnp.where(observation.context[:, 0] < 0.01, 8, 0)), None

    before = run(Rarely(), Tent(), seeds=2, horizon=2, folder=tmp_path)
    with pytest.raises(SweepFailed, match=r"Choice\.classifier was 8"):
        run(Rarely(), Tent(), seeds=500, horizon=2, folder=tmp_path)
    xr.testing.assert_equal(load_results(tmp_path), before)


@pytest.mark.parametrize(
    ("second", "curve_megabytes"), [((20, 15), 64), ((10, 25), 64), ((20, 15), 0), ((10, 25), 0)]
)
@pytest.mark.slow
def test_a_report_pools_seeds_and_counts_none_twice(tmp_path, second, curve_megabytes):
    for name, (first_seed, seeds) in {"a": (0, 20), "b": second, "c": (3, 4)}.items():
        (tmp_path / name).mkdir()
        found = run(
            UCB1(),
            Tent(),
            None,
            seeds,
            first_seed=first_seed,
            curve_megabytes=curve_megabytes,
            **SMALL,
        )
        save(found, tmp_path / name)
    pooled, whole = (
        runs.join([tmp_path / name for name in "abc"]),
        run(UCB1(), Tent(), None, 35, **SMALL),
    )
    assert (pooled["run"].item(), pooled["seeds"].item()) == ("a + b + c", 35)
    np.testing.assert_array_equal(pooled["regret"], whole["regret"])
    exact = ["regret_mean", "regret_se"] * (curve_megabytes > 0 or second[0] == 20)
    for name in exact + ["regret_quantiles", "regret_critical"] * (curve_megabytes > 0):
        np.testing.assert_allclose(pooled[name], whole[name], 1e-10, 1e-12)
    for name in ("regret_mean", "regret_se", "error_mean", "error_se"):
        np.testing.assert_allclose(pooled[name][:, -1], whole[name][:, -1], 1e-10)


def command(monkeypatch, module, *arguments):
    monkeypatch.setattr(sys, "argv", ["", *map(str, arguments)])
    module.main()


def test_results_of_format_1_are_drawn_again_reported_and_never_replaced(tmp_path, monkeypatch):
    stored = load_results(shutil.copy(FORMATS / "results-1.nc", tmp_path / "results.nc"))
    command(monkeypatch, redraw, tmp_path, "--axes", "log")
    assert {"regret.png", "summary.csv"} < set(os.listdir(tmp_path))
    config = json.loads(stored.attrs["config"])
    settings = {key: config[key] for key in ("seeds", "horizon", "checkpoints")}
    env = Tent(context_types=config["env.context_types"], classifiers=config["env.classifiers"])
    with pytest.raises(InputError, match=r"earlier acap_jax.*acap-redraw"):
        run([ACAP(), UCB1()], env, folder=tmp_path, **settings)
    run(Uniform(), env, folder=tmp_path / "new", **settings)
    command(monkeypatch, report, tmp_path, tmp_path / "new")
    assert len(pd.read_csv(tmp_path / "report" / "differences.csv")) == 3


def test_a_study_is_made_again_and_follows_growth(acap, monkeypatch, capsys):
    line = "-m policy=random env.context_types=1,2 horizon=20"
    acap(f"{line} seeds=2 study=dimension")
    for again in (lambda: command(monkeypatch, redraw, "out"), lambda: acap(f"{line} seeds=3")):
        os.remove("out/dimension.png")
        again()
        assert Path("out/dimension.png").exists()
    with pytest.raises(SystemExit, match="2"):
        command(monkeypatch, redraw, "out", "--study", "theorem2")
    assert "needs the setting env.tau" in capsys.readouterr().err


def test_a_checkpoint_of_the_first_release_is_worked_out_again(tmp_path, caplog):
    (tmp_path / ".checkpoint").mkdir()
    shutil.copy(FORMATS / "live-1.zip", tmp_path / ".checkpoint" / "finished-1-a.zip")
    caplog.set_level(logging.WARNING)
    run(Uniform(), Tent(), seeds=2, horizon=5, folder=tmp_path)
    assert "unfinished work of other settings, data or code" in caplog.text


def test_a_damaged_file_loads_unchanged_or_gets_one_line(folder):
    file, expected = folder / "results.nc", load_results(folder)
    whole, refused = file.read_bytes(), 0
    starts = [*range(0, len(whole), len(whole) // 40), *range(len(whole) - 8600, len(whole), 1400)]
    for damaged in [
        whole[:n] + bytes(len(whole[n : n + 512])) + whole[n + 512 :] for n in starts
    ] + [
        whole[:5000],
        b"",
    ]:
        file.write_bytes(damaged)
        try:
            xr.testing.assert_identical(load_results(folder), expected)
        except InputError as error:
            refused += "is damaged" in str(error) and "\n" not in str(error)
    assert refused > 30


def test_results_that_xarray_saved_again_still_load(folder):
    part = xr.load_dataset(folder / "results.nc").isel(point=[0])
    part.to_netcdf(folder / "part.nc", engine="h5netcdf")
    xr.testing.assert_identical(load_results(folder / "part.nc"), part)
