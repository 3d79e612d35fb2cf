"""Hydra's other sweepers run a job for each trial."""

import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from acap_jax import UCB1, Tent, load_results, run
from acap_jax.cli import job
from acap_jax.cli.main import main

SMALL = "horizon=200 seeds=16 checkpoints=4 engine=scan"


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs a sweep in this process, and gives its trials' results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")

    def command(line):
        words = f"acap -m {line} {SMALL} hydra.run.dir=out".split()
        monkeypatch.setattr(sys, "argv", words)
        main()
        return [load_results(file) for file in sorted(Path("out").glob("*/results.nc"))]

    return command


@pytest.fixture
def optuna(sweep):
    reason = "hydra-optuna-sweeper is not installed"
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper", reason=reason)
    return lambda line: sweep(
        f"hydra/sweeper=optuna hydra.sweeper.sampler.seed=0 policy=ucb1 {line}"
    )


def test_each_trial_of_the_basic_sweeper_has_a_folder_and_returns_its_regret(sweep, monkeypatch):
    returned, run_job = [], job.run_job
    monkeypatch.setattr(job, "run_job", lambda *given: returned.append(run_job(*given)))
    trials = sweep("hydra/sweeper=basic policy=ucb1,random policy.bonus=0.1,2")
    assert [trial["policy"].item() for trial in trials] == ["ucb1", "ucb1", "random", "random"]
    expected = run(UCB1(), Tent(), {"policy.bonus": [0.1, 2]}, 16, horizon=200, engine="scan")
    np.testing.assert_allclose(returned[:2], expected["regret"].mean("seed"))


@pytest.mark.slow
def test_a_key_that_no_trial_has_is_refused(sweep, capsys):
    with pytest.raises(SystemExit, match="2"):
        sweep("hydra/sweeper=basic policy=random,ucb1 policy.bonsu=0.1,2")
    assert "did you mean policy.bonus?" in capsys.readouterr().err


def test_optuna_reports_the_trial_with_the_least_regret(optuna, capsys):
    trials = optuna("policy.bonus=interval(0.05,2) hydra.sweeper.n_trials=4")
    best = min(trials, key=lambda trial: trial["regret"].mean())
    reported = yaml.safe_load(Path("out/optimization_results.yaml").read_text())
    assert len(trials) == 4
    assert reported["best_value"] == pytest.approx(float(best["regret"].mean()))
    assert list(reported["best_params"].values()) == [best["policy.bonus"].item()]
    assert "Best parameters" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hydra.sweeper.direction=maximize", "set hydra.sweeper.direction=minimize"),
        ("--config-dir=. env=payouts policy=ucb1", "set hydra.sweeper.direction=maximize"),
        ("--config-name=drift", "needs one number from each trial"),
    ],
)
def test_optuna_is_not_given_a_wrong_objective(optuna, sweep, capsys, line, message):
    Path("env").mkdir()
    Path("env/payouts.yaml").write_text("_target_: test_race.Payouts")
    with pytest.raises(SystemExit, match="2"):
        sweep(f"{line} hydra/sweeper=optuna costs.classifier=interval(0,1)")
    assert message in capsys.readouterr().err
