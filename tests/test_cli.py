import subprocess
import sys

import pandas as pd
import pytest
import xarray as xr
from helpers import write_stream
from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import instantiate
from omegaconf import OmegaConf

import acap_jax
from acap_jax import ACAP, UCB1, Tent, load_results, run
from acap_jax.cli import sweep
from acap_jax.cli.main import ROOT
from acap_jax.experiment.plan import Costs, Run


def test_a_single_run_as_a_user_starts_it(tmp_path):
    write_stream(tmp_path / "stream.csv")
    command = [
        sys.executable,
        "-m",
        "acap_jax",
        "seeds=4",
        "learners=2",
        "env=file",
        "env.path=stream.csv",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    (folder,) = tmp_path.glob("outputs/*/*")
    assert sorted(file.name for file in folder.iterdir()) == [
        "error.png",
        "results.nc",
        "summary.csv",
    ]
    assert str(folder) in done.stdout
    assert "on one fixed stream" in done.stdout
    assert "contexts: a, b, previous_label" in done.stderr


def test_a_mixed_multirun_is_the_python_call(acap):
    found = acap("-m policy=ucb1,acap policy.z=0.1,0.2 policy.A=2 seeds=3 horizon=1e2")
    xr.testing.assert_equal(
        found, run([UCB1(), ACAP(A=2)], Tent(), {"policy.z": [0.1, 0.2]}, 3, horizon=100)
    )
    assert pd.read_csv("out/summary.csv")["policy"].tolist() == ["ucb1", "acap", "acap"]


@pytest.mark.slow
def test_a_sweep_file_is_a_union_of_grids_that_the_command_line_overrides(acap):
    found = acap("-m -cn drift policy.half_window=20,30 seeds=2 horizon=15")
    assert found["case"].values.tolist() == ["no_window"] * 2 + ["window"] * 2
    assert found["policy.half_window"][2:].values.tolist() == [20, 30]
    assert (found["env.tau"] == 20000).all()


def test_a_case_that_narrows_the_grids_environments_keeps_to_its_own():
    grid = ["env=tent,decoy,s1"]
    cases = {"all": grid, "two": [*grid, "env=tent,s1"], "one": [*grid, "env=tent"]}
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        found = [(c.case, c.env.name) for c in sweep.resolve("config", cases, ["env=decoy,s1"])]
    assert found == [("all", "decoy"), ("all", "s1"), ("two", "s1")]


def test_finished_results_are_not_overwritten(acap, capsys):
    first = acap("policy=random seeds=2 horizon=5")
    with pytest.raises(SystemExit):
        acap("policy=random seeds=3 horizon=6")
    assert "already holds results" in capsys.readouterr().err
    xr.testing.assert_identical(load_results("out"), first)


@pytest.mark.parametrize(
    "line",
    [
        "policy=acap,acap_w policy.z=0.1,0.2 policy.scale=${policy.z} env.tau=range(100,300,100)",
        "policy=acap_w_theorem2 env.tau=1e3,1e4 env.alpha=0.5,1 horizon=${env.tau}",
        "+x=0.25,0.5 costs.peer=[${x},0],0.5 policy.scale=3,${x} costs.classifier=${policy.z}",
        "costs={peer:0.1},{classifier:0.2} env.feed=shared,round_robin",
    ],
)
def test_each_point_gets_the_config_that_stock_hydra_gives(line):
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        parsed = OverridesParser.create().parse_overrides(line.split())
        (jobs,) = BasicSweeper.split_arguments(parsed, None)
        stock = [
            sweep._flat(OmegaConf.to_container(compose("config", job), resolve=True))
            for job in jobs
        ]
        ours = [point.values for point in sweep.resolve("config", {None: []}, line.split())]
    assert ours == stock


@pytest.mark.parametrize(
    "file", sorted((ROOT / "conf").glob("[ep]*/*.yaml")), ids=lambda file: file.stem
)
def test_yaml_and_python_have_the_same_defaults(file):
    group = file.parent.name
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        config = compose("config", [f"{group}={file.stem}"])
    built = instantiate(config[group])
    assert (built, built.name) == (type(built)(), file.stem)
    assert set(config[group]) == {"_target_", *built.names()}
    assert (Costs(**config.costs), config.seeds, config.engine) == (Costs(), Run.seeds, Run.engine)
    assert type(built).__name__ in acap_jax.__all__


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("policy.scal=1", "did you mean policy.scale?"),
        ("-m policy=acap,ucb1 policy.zz=0.1,0.2", "did you mean policy.z?"),
        ("policy=ucb1 policy.z=0.2", "nothing in this run has the setting policy.z"),
        ("sedes=3", "did you mean seeds?"),
        ("-m sedes=3,4", "did you mean seeds?"),
        ("+horizn=3", "did you mean horizon?"),
        ("policy=acpa", "Could not find 'policy/acpa'"),
        ("policy.scale=nan", "policy.scale must be a number, 0 or more, not nan"),
        ("-m policy.z=0.5,1", "policy.z must be a number strictly between 0 and 1, not 1"),
        ("-m costs.peer=0,1.5", "costs.peer must be a number in [0, 1]"),
        ("costs.classifier=[0,0.1]", "2 costs for 8 classifiers"),
        ("-m learners=2,9", "learners=9 is more than the 8 classifiers"),
        ("-m env=tent,file env.path=absent.csv", "there is no file absent.csv"),
        ("env=file", "set env.path"),
        ("horizon=2000000001", "horizon must be a whole number from 1 to 2,000,000,000"),
        ("seeds=2.5", "seeds must be a whole number"),
        ("policy.z=0.1,0.2", "add -m"),
        ("policy.z=${nothing}", "nothing"),
        ("-m confidence=0.9,0.95", "holds for a whole sweep"),
        ("-m policy.z=0.1,0.2 first_seed=${hydra:job.num}", "no value for each point"),
        ("curves=regert", "did you mean regret?"),
        ("policy.p=0.01 policy.A=0.01 horizon=2e9", "raise"),
        ("-m policy.z=range(0.1,0.2,1e-10)", "1,000,000,000 points, and the limit"),
        ("study=cooperation", "study=cooperation needs a sweep file"),
        ("study=theorem1", "needs curves=[regret,regret_exploit]"),
        ("study=theorem2", "needs the setting env.tau"),
        ("study=dimension env=decoy", "needs the setting env.context_types"),
        ("study=figure8 env=s1 policy=ucb1", "needs the metric main_context_3"),
        ("-m -cn table3 env=s1 env.pool_seed=0 policy.z=0.1,0.2", "and in nothing else"),
        ("env.path=a(1).csv", "env.path"),
    ],
)
def test_bad_input_gives_one_line_before_any_simulation(
    acap, capsys, monkeypatch, tmp_path, line, message
):
    monkeypatch.setattr(
        "acap_jax.runner.execution.run_batches", lambda *_: pytest.fail("it simulated")
    )
    with pytest.raises(SystemExit) as stop:
        acap(line)
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert stop.value.code == 2
    assert not list(tmp_path.iterdir())
