"""What makes two runs the same work, and the same problem."""

import dataclasses
import importlib
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import write_stream

import acap_jax
from acap_jax import (
    ACAP,
    S1,
    UCB1,
    Choice,
    Costs,
    Environment,
    File,
    InputError,
    Item,
    Problem,
    Tent,
    Uniform,
    run,
)
from acap_jax.analysis.lineup import Lineup
from acap_jax.analysis.report import runs
from acap_jax.experiment.plan import Point, Run
from acap_jax.results.file import save
from acap_jax.results.options import ResultOptions
from acap_jax.runner.simulation import Simulation

ARM = 0
SMALL = {"seeds": 4, "horizon": 200}


def fingerprints(*pairs, **settings):
    points = [Point(policy, env, Run(**settings), Costs()) for policy, env in pairs]
    return [task.fingerprint for task in Simulation.of(points, ResultOptions()).tasks]


def choosing(arm):
    """Every class that this makes has the same name and file."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Always(Uniform):
        def select(self, params, state, observation, key):
            return Choice(jnp.full(1, arm(), np.int32)), None

    return Always()


def edited_helper(value, monkeypatch):
    Path("my_helper.py").write_text(f"def arm():\n    return {value}\n" + "\n" * value)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "my_helper", raising=False)
    return choosing(lambda: importlib.import_module("my_helper").arm())


def edited_closure(value, _):
    return choosing(lambda: value)


def edited_global(value, monkeypatch, policy=choosing(lambda: ARM)):  # noqa: B008
    monkeypatch.setitem(globals(), "ARM", value)
    return policy


def edited_file(value, _, policy=choosing(lambda: np.loadtxt("arms.txt")[1500])):  # noqa: B008
    np.savetxt("arms.txt", np.full(2000, value))
    return policy


def edited_notebook_cell(value, _):
    cell = "class Mine(Uniform):\n def select(self, *_): return Choice(jnp.full(1, %d)), None"
    exec(cell % value, names := globals() | {"__name__": "__main__"})
    return names["Mine"]()


def renamed_summary(value, _):
    return type("Mine", (Uniform,), {"summary": lambda *_: {f"total_{value}": 1}})()


@pytest.mark.parametrize(
    "edited",
    [
        edited_helper,
        edited_closure,
        edited_global,
        edited_file,
        edited_notebook_cell,
        renamed_summary,
    ],
)
def test_an_edit_is_other_work_and_undoing_it_is_the_same(edited, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    before, after, undone = (fingerprints((edited(n, monkeypatch), Tent())) for n in (0, 3, 0))
    assert before != after
    assert before == undone


def test_two_classes_of_one_factory_get_their_own_results():
    found = run([choosing(lambda: 0), choosing(lambda: 3)], Tent(), **SMALL)
    np.testing.assert_allclose(found["regret"].mean("seed"), [38.2, 17.4], atol=0.05)


def test_an_edited_policy_is_refused_in_its_folder(monkeypatch, tmp_path):
    first = run(edited_global(0, monkeypatch), Tent(), folder=tmp_path, **SMALL)
    with pytest.raises(InputError, match="other settings, data or code"):
        run(edited_global(3, monkeypatch), Tent(), folder=tmp_path, **SMALL)
    assert acap_jax.load_results(tmp_path).equals(first)


def test_code_that_calls_python_is_never_taken_for_the_same():
    shape = jax.ShapeDtypeStruct((), np.int32)
    policy = choosing(lambda: jax.pure_callback(lambda: np.int32(ARM), shape))
    assert fingerprints((policy, Tent())) != fingerprints((policy, Tent()))


def test_a_file_is_known_by_its_content_and_not_by_its_date_or_path(tmp_path):
    path = write_stream(tmp_path / "a.csv")
    dates, env = path.stat(), File(path=path)
    before, errors = fingerprints((UCB1(), env)), run(UCB1(), env, seeds=1)["error"]
    assert before == fingerprints((UCB1(), File(path=write_stream(tmp_path / "b.csv"))))
    write_stream(path, seed=1)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert before != fingerprints((UCB1(), env))
    assert errors != run(UCB1(), env, seeds=1)["error"]


def test_the_rest_of_the_sweep_the_seeds_and_the_engine_do_not_matter():
    alone = fingerprints((ACAP(z=0.2), Tent()))
    among = fingerprints(
        (ACAP(z=0.1), Tent(alpha=0.5)), (ACAP(z=0.2), Tent()), seeds=7, first_seed=3, engine="scan"
    )
    assert alone == among[1:]
    assert alone != among[:1]


@pytest.mark.slow
def test_other_plotting_code_and_another_processor_reuse_the_work(tmp_path):
    """Trained pools and quadrature tables then differ in their last bits."""
    write_stream(tmp_path / "a.csv")
    line = "-m policy=ucb1 env=s1,file env.path=a.csv seeds=2 horizon=50 hydra.run.dir=out"
    command = [sys.executable, "-m", "acap_jax", *line.split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    checkout = Path(acap_jax.__file__).parents[1]
    subprocess.run(["cp", "-r", *(checkout / x for x in ("acap_jax", "conf", "sweeps")), tmp_path])
    plots = tmp_path / "acap_jax" / "analysis" / "plots.py"
    plots.write_text(plots.read_text().replace('"Slot"', '"Time"'))
    other = {"XLA_FLAGS": "--xla_cpu_max_isa=AVX2", "OPENBLAS_CORETYPE": "Nehalem"}
    again = subprocess.run(
        command, cwd=tmp_path, env=os.environ | other, capture_output=True, text=True
    )
    assert "reused 100% of the work" in again.stderr


def sloped(steepness, late=False):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Slope(Environment):
        def problem(self, learners):
            return Problem(learners, classifiers=2, context_types=1)

        def draw(self, params, t, key):
            luck, x = jax.random.uniform(key, (2,))
            accuracy = 0.5 + steepness * jnp.array([x - 0.5, 0.5 - x])
            accuracy = jnp.where(t == 777, 0, accuracy) if late else accuracy
            return Item(x[None], luck < accuracy, accuracy)

    return Slope()


@pytest.mark.parametrize(
    ("other", "other_versions", "problems"),
    [
        (sloped(1.0), False, 1),
        (sloped(0.99), False, 2),
        (sloped(1.0, late=True), False, 2),
        (sloped(0.99), True, 2),
        (sloped(1 - 1e-7), True, 1),
    ],
)
@pytest.mark.slow
def test_a_report_pairs_only_runs_of_one_problem(tmp_path, other, other_versions, problems):
    first, second = (
        run(policy, env, seeds=2, horizon=1000)
        for policy, env in ((UCB1(), sloped(1.0)), (Uniform(), other))
    )
    for name, found in (
        ("a", first),
        ("b", second.assign_attrs(toolchain="x") if other_versions else second),
    ):
        (tmp_path / name).mkdir()
        save(found, tmp_path / name)
    assert len(Lineup(runs.join([tmp_path / "a", tmp_path / "b"])).problems) == problems


def test_a_subclass_of_s1_has_its_own_draw_run():
    class Hopeless(S1):
        def draw(self, params, t, key):
            return super().draw(params, t, key)._replace(correct=jnp.zeros(8, bool))

    assert (run(Uniform(), Hopeless(), **SMALL)["error"] == 1).all()
