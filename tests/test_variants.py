"""Changing ACAP by subclassing it, and writing a policy for one learner."""

import dataclasses
import itertools
import math
import re
import runpy
import shutil
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Edges, fitted, history, program_of
from network_greedy import NetworkGreedy

from acap_jax import ACAP, ACAPW, DCZA, Costs, InputError, Live, Problem, Tent, parameter, run
from acap_jax.cli.catalogue import registered
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.scan import ScanEngine

EXAMPLE = Path(__file__).parents[1] / "docs" / "example"
Greedy = runpy.run_path(str(EXAMPLE / "binned_greedy.py"))["BinnedGreedy"]
Careful = runpy.run_path(str(EXAMPLE / "careful_acap.py"))["CarefulACAP"]


def subclass(kind, **methods):
    return type("Mine", (kind,), methods)


def test_the_variant_is_the_one_in_the_docs():
    assert (EXAMPLE / "careful_acap.py").read_text() in (EXAMPLE.parent / "variants.md").read_text()


@pytest.mark.slow
def test_the_docs_sweep_of_the_variant(acap, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    page = (EXAMPLE.parent / "variants.md").read_text().splitlines()
    (command,) = (line for line in page if line.startswith("acap -m"))
    found = acap(f"{command.removeprefix('acap ')} seeds=4")
    assert found["policy"].values.tolist() == ["acap", *["CarefulACAP"] * 3]
    assert np.all(np.diff(found["explore_own_share"].mean("seed")[1:]) > 0)


@pytest.mark.parametrize(
    "kind", [ACAP, *(pytest.param(kind, marks=pytest.mark.slow) for kind in (ACAPW, DCZA))]
)
def test_own_parameters_and_an_own_summary_and_the_tree_still_deepens(kind):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(kind):
        weight: float = parameter(1.0)

        def split_after(self, level):
            return 10 * 3**level

        def summary(self, params, state):
            return {"weighed": params["weight"] * state.count.sum()}

    # These contexts sit on nine points, though the environment claims that they are uniform.
    found = run(Mine(), Edges(), {"policy.weight": [1, 3]}, seeds=2, horizon=3000, engine="scan")
    types = 1 if kind is DCZA else 2
    assert found["weighed"].values.tolist() == [[3000 * types] * 2, [9000 * types] * 2]
    assert not found["outgrown"].any()
    assert run(Mine(max_depth=1), Edges(), seeds=1, horizon=3000, engine="scan")["outgrown"].all()


@pytest.mark.parametrize(
    ("rule", "depth"),
    [(lambda level: math.inf, 0), (lambda level: [0, -3, math.inf][level], 2), (lambda _: 3000, 3)],
)
def test_the_depth_follows_the_split_rule(rule, depth):
    # Uniform contexts fill level 0 by slot 3,000, level 1 by 9,000 and level 2 by 21,000.
    policy = subclass(ACAP, split_after=lambda self, level: rule(level))()
    assert fitted(policy, Tent(), horizon=30_000).policy.depth == depth


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"split_after": lambda self, level: None}, r"Mine.split_after\(0\) must be a number"),
        ({"split_after": lambda self, level: math.nan}, "must be a number, not nan"),
        ({"split_after": lambda self, level: "soon"}, "must be a number, not 'soon'"),
        ({"control": lambda self, params, problem, t, level: t}, "must return D1, D2 and D3"),
        ({"control": lambda *_: (1, 2, jnp.ones(2))}, "an array shaped like level"),
        ({"control": lambda self, *_: (self.scale * 2,) * 3}, r'read a parameter as params\["name'),
    ],
)
def test_a_mistake_in_a_variant_is_named(methods, message):
    with pytest.raises(InputError, match=message):
        run(subclass(ACAP, **methods)(), Tent(), seeds=1, horizon=10)


def test_a_variant_acts_in_live_as_in_a_run(tmp_path):
    _, items, _, choice, _ = history(fitted(Careful(growth=1.5), Tent(), horizon=400), seed=3)
    live, chosen = Live(Careful(growth=1.5), 8, 3, seed=3, horizon=10**4), []
    for context, correct in zip(items.context[:, 0], items.correct[:, 0], strict=True):
        chosen.append((ticket := live.select(context)).classifier)
        live.update(ticket, bool(correct[ticket.classifier]))
    assert chosen == choice.classifier[:, 0].tolist()

    live.save(tmp_path / "state")
    shallower = type("CarefulACAP", (Careful,), {"split_after": lambda self, level: math.inf})
    with pytest.raises(InputError, match="arrays of other shapes"):
        Live(shallower(growth=1.5), 8, 3, seed=3, horizon=10**4).load(tmp_path / "state")


def test_a_state_that_was_read_from_live_stays_as_it_was():
    live = Live(ACAP(), classifiers=2, context_types=1, horizon=100)
    states = []
    for _ in range(3):
        states.append(live.state)
        live.update(live.select([0.5]), True)
    assert [int(state.count.sum()) for state in (*states, live.state)] == [0, 1, 2, 3]
    live.state = states[1]
    live.update(live.select([0.5]), True)
    assert (states[1].count.sum(), live.state.count.sum()) == (1, 2)


def test_ctrl_c_at_any_moment_leaves_live_its_state():
    live = Live(ACAP(), classifiers=2, context_types=1, horizon=9999)

    def interrupt(*_):
        """Python takes a signal only where it would call a tracer."""
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return interrupt

    for _ in range(3):
        live.update(live.select([0.5]), True)
    for calls in range(999):
        ticket, countdown, tracer = live.select([0.5]), itertools.count(calls, -1), sys.gettrace()
        sys.settrace(interrupt)
        try:
            live.update(ticket, True)
            break
        except KeyboardInterrupt:
            continue
        finally:
            sys.settrace(tracer)
    assert 5 < calls < 998
    assert 3 < live.state.count.sum() <= 4 + calls


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name != "random"))
        for name, kind in registered("policy").items()
        if not kind.needs and "tau" not in kind.names()
    ],
)
def test_every_bandit_goes_on_in_live_after_a_save(name, tmp_path):
    def choices(live):
        tickets = (live.select([n / 20], n % 2) for n in range(20))
        return [(t.classifier, live.update(t, t.classifier == 1)) for t in tickets]

    one, other = (Live(registered("policy")[name](), 3, 1, learners=2, horizon=99) for _ in "ab")
    choices(one)
    one.save(tmp_path / "state")
    other.load(tmp_path / "state")
    assert choices(one) == choices(other)


def test_costs_for_each_caller():
    costs = Costs(classifier=[[0.1, 0.2], [0.3]], peer=[[1, 0.4], [0.5, 1]])
    expected = np.float32([[0.1, 0.2, 0.4], [0.5, 0.5, 0.3]])
    np.testing.assert_array_equal(costs.matrix(Problem(2, 3, 1)), expected, strict=True)
    for wrong in ({"peer": [[0, 1]]}, {"peer": [0, [0, 1]]}, {"classifier": [[0], [0, 0]]}):
        with pytest.raises(InputError, match=f"costs.{min(wrong)} must have a list for each"):
            Costs(**wrong).matrix(Problem(2, 3, 1))
    with pytest.raises(InputError, match=r"costs.peer must be a number in \[0, 1\], a list"):
        Costs(peer=[[0, 2], [0, 0]])


@pytest.mark.parametrize("learners", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_a_policy_for_one_learner_is_the_same_as_for_the_network(learners):
    """Without random exploration, since they draw differently."""
    env, settings = Tent(delay=2, missing=0.2), {"seeds": 3, "horizon": 500, "learners": learners}
    expected = run(NetworkGreedy(epsilon=0), env, engine="scan", **settings)["error_per_learner"]
    for engine in ("scan", "fused"):
        found = run(Greedy(epsilon=0), env, engine=engine, **settings)
        np.testing.assert_array_equal(found["error_per_learner"], expected)


def test_learners_draw_apart():
    choice = history(fitted(Greedy(epsilon=1), Tent(feed="shared"), learners=2, horizon=2000))[3]
    assert np.mean(choice.classifier[:, 0] == choice.classifier[:, 1]) == pytest.approx(1 / 8, 0.2)


def kernel(policy, env, learners):
    program = program_of(fitted(policy, env, learners=learners))
    return FusedEngine.of(program, targets.cpu()).kernel


def test_a_kernel_has_the_learners_in_a_loop_and_no_second_copy_of_their_tables():
    few, many = (kernel(Greedy(bins=1000), Tent(classifiers=32), n) for n in (4, 32))
    assert many.source.text.count("\n") < 1.25 * few.source.text.count("\n")
    assert many.replica_bytes < 1.2 * 4 * (32 * 1000 * 32 * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "env", "learners"),
    [
        (ACAP(p=1, inherit=2, audit=True), Tent(classifiers=23, delay=3, missing=0.1), 19),
        (ACAPW(half_window=200), Tent(classifiers=9, feed="shared"), 7),
        (Careful(), Tent(classifiers=40, context_types=2, feed="round_robin"), 40),
    ],
)
def test_many_learners_in_a_kernel_against_scan(policy, env, learners):
    costs = Costs(peer=np.random.default_rng(0).uniform(0, 0.1, (learners, learners)))
    fused, scan = (
        run(policy, env, seeds=5, horizon=1500, learners=learners, costs=costs, engine=engine)
        for engine in ("fused", "scan")
    )
    for name in ("error_per_learner", "peer_calls", "cubes", "explore_own_share", "train_share"):
        np.testing.assert_array_equal(fused[name], scan[name], name)


@pytest.mark.parametrize("learners", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_scan_does_not_copy_a_learners_table_in_every_slot(learners):
    def copies(policy):
        program = program_of(fitted(policy, Tent(), learners=learners))
        text = ScanEngine.of(program, on_gpu=False).compile(4).func.as_text()
        operations = re.findall(r"= s32\[4,(?:\d,)?1000,8,2\]\S* ([\w-]+)\(", text)
        assert operations
        return operations.count("copy")

    assert copies(Greedy(bins=1000)) <= copies(NetworkGreedy(bins=1000))
