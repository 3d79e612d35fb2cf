"""Real-valued rewards and unbounded contexts, against plain NumPy."""

import dataclasses
import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import EXAMPLE, LinearBandit

import acap_jax
from acap_jax import (
    ACAP,
    UCB1,
    BinnedUCB,
    Costs,
    Environment,
    InputError,
    Item,
    LinUCB,
    Live,
    Problem,
    SlidingUCB,
    Thompson,
    Uniform,
    check,
    parameter,
    run,
    trace,
)
from acap_jax.cli.catalogue import registered
from acap_jax.experiment import amounts
from acap_jax.policies.bandits import samples

MEANS = np.array([0.3, -0.2, 0.5], np.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gaussian(Environment):
    unit: float = parameter(1.0)

    def problem(self, learners):
        return Problem(learners, classifiers=3, context_types=1)

    def draw(self, params, t, key):
        context_key, noise_key = jax.random.split(key)
        context, means = jax.random.uniform(context_key, (1,)), params["unit"] * MEANS
        noise = params["unit"] * jax.random.normal(noise_key, (3,))
        return Item(context, reward=means + noise, mean_reward=means)


def test_digits_hold_any_amount_to_their_last_place_and_fit_the_longest_span():
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-12, 9.3, 5000)
    values = np.float32([*values, 2e9, -2e9, 512, 1536, 0])
    digits = jax.device_get(amounts.in_digits("x", jnp.asarray(values), True))
    assert max(np.abs(digit).max() for digit in digits.values()) <= 2 * amounts.STEPS_IN_ONE
    assert np.abs(amounts.in_units(digits)["x"] - values).max() <= 2.0**-35


def test_engines_may_differ_in_an_amounts_last_bits_and_in_no_more():
    def sums(amount):
        return jax.device_get(amounts.in_digits("x", jnp.float32([amount]), True))

    for unit in (1e-5, 1, 1e8):
        assert not amounts.differences(sums(unit * (1 + 3e-7)), sums(unit), 1)["x"]
        assert amounts.differences(sums(unit * 1.01), sums(unit), 1)["x"]


def test_totals_do_not_drift_in_any_units():
    class Steady(Gaussian):
        def draw(self, params, t, key):
            means = params["unit"] * jnp.array([0.1, 0.1, 0.1])
            return Item(jnp.zeros(1), reward=means, mean_reward=means.at[0].multiply(2))

    class Last(Uniform):
        def select(self, params, state, observation, key):
            return acap_jax.Choice(jnp.full(1, 2)), None

    units, horizon = np.float32([1e-4, 1, 1e8]), 20_000_000
    found = run(Last(), Steady(), {"env.unit": units.tolist()}, 1, horizon=horizon, engine="fused")
    gaps = (units * np.float32(0.1)).astype(float)
    np.testing.assert_allclose(found["regret"][:, 0] / horizon, gaps, rtol=1e-14, atol=2.0**-35)
    np.testing.assert_allclose(found["reward"][:, 0], gaps, rtol=1e-14, atol=2.0**-35)
    assert "error" not in found


def test_a_policys_sums_do_not_drift():
    rewards = np.random.default_rng(1).normal(1000, 1, 300_000).astype(np.float32)

    def add(seen, reward):
        return samples.added(seen, jnp.array(True), reward), None

    seen, _ = jax.lax.scan(add, samples.none(Problem(1, 1, 1, real_rewards=True)), rewards)
    exact = Fraction(math.fsum(rewards.tolist()))
    assert abs(Fraction(float(seen.total)) + Fraction(float(seen.lost)) - exact) < 1e-3
    assert abs(Fraction(float(np.cumsum(rewards)[-1])) - exact) > 1000


@pytest.mark.parametrize(
    ("policy", "unit", "window", "bins"),
    [
        (UCB1(bonus=2e-7), 1e-7, None, 1),
        (SlidingUCB(window=50, bonus=2000), 1000, 50, 1),
        (BinnedUCB(bins=3, bonus=2), 1, None, 3),
    ],
)
def test_the_ucbs_follow_the_textbook_in_any_units(policy, unit, window, bins):
    rows = trace(policy, Gaussian(unit=unit, delay=3, missing=0.2), horizon=600, engine="scan")
    rows["cell"] = np.ceil(rows["context_1"] * bins)
    cell, choice, reward, labelled = (
        rows[c].values for c in ("cell", "choice", "reward", "labelled")
    )
    for t in range(len(rows)):
        heard = np.flatnonzero((labelled & (cell == cell[t]))[: max(0, t - 3)])[-(window or 600) :]
        count = np.bincount(choice[heard], minlength=3)
        total = np.bincount(choice[heard], reward[heard], minlength=3)
        with np.errstate(divide="ignore", invalid="ignore"):
            index = total / count + policy.bonus * np.sqrt(2 * np.log(len(heard)) / count)
        assert choice[t] == np.argmax(np.where(count == 0, np.inf, index))


def plain_linucb(rng, seeds, horizon, arms=5, dimension=4):
    """The regret of each seed, on instances and items from NumPy's generator."""
    weights, rows = rng.normal(size=(seeds, arms, dimension)) / dimension**0.5, np.arange(seeds)
    inverse = np.tile(np.eye(dimension + 1), (seeds, arms, 1, 1))
    moments, regret = np.zeros((seeds, arms, dimension + 1)), np.zeros(seeds)
    for _ in range(horizon):
        x = np.column_stack([rng.normal(size=(seeds, dimension)), np.ones(seeds)])
        means = np.einsum("skd,sd->sk", weights, x[:, :-1])
        solved = np.einsum("skij,sj->ski", inverse, x)
        widths = np.einsum("ski,si->sk", solved, x)
        arm = np.argmax((solved * moments).sum(-1) + np.sqrt(widths), axis=1)
        own = solved[rows, arm]
        inverse[rows, arm] -= own[:, :, None] * own[:, None] / (1 + widths[rows, arm, None, None])
        moments[rows, arm] += x * (means[rows, arm] + rng.normal(size=seeds))[:, None]
        regret += means.max(axis=1) - means[rows, arm]
    return regret


@pytest.mark.slow
def test_the_linear_bandit_agrees_with_a_numpy_loop_in_its_mean_and_its_spread():
    ours = run(LinUCB(), LinearBandit(), seeds=2000, horizon=400, engine="fused")["regret"].values
    plain = plain_linucb(np.random.default_rng(0), 2000, 400)
    assert abs(ours.mean() - plain.mean()) < 4 * np.sqrt((ours.var() + plain.var()) / 2000)
    assert ours.std() == pytest.approx(plain.std(), rel=0.12)


def test_linucb_makes_the_choices_of_exact_ridge_regressions():
    rows = trace(LinUCB(), LinearBandit(), seed=3, horizon=400, engine="scan")
    xs = np.column_stack([rows.filter(like="context_"), np.ones(len(rows))])
    grams, moments = np.tile(np.eye(5), (5, 1, 1)), np.zeros((5, 5))
    for x, choice, reward in zip(xs, rows["choice"], rows["reward"], strict=True):
        solved = np.linalg.inv(grams) @ x
        assert choice == np.argmax((solved * moments).sum(-1) + np.sqrt(solved @ x))
        grams[choice] += np.outer(x, x)
        moments[choice] += reward * x


@pytest.mark.slow
def test_costs_count_in_the_rewards_units_and_without_means_the_reward_leads():
    class Opaque(Gaussian):
        def draw(self, params, t, key):
            return super().draw(params, t, key)._replace(mean_reward=None)

    costs = Costs(classifier=[0, 0.1, 0.9])
    found = run(Uniform(), [Gaussian(), Opaque()], seeds=200, horizon=500, costs=costs)
    net = MEANS - costs.classifier
    assert found["regret"][0].mean() / 500 == pytest.approx(net.max() - net.mean(), abs=0.005)
    np.testing.assert_allclose(found["reward"].mean("seed"), net.mean(), atol=0.015)
    assert found["regret"][1].isnull().all()
    assert found["reward_critical"].notnull().values.tolist() == [False, True]


TAKE_REAL = {"random", "ucb1", "binned_ucb", "sliding_ucb", "linucb"}


@pytest.mark.parametrize("name", sorted(set(registered("policy")) - TAKE_REAL))
def test_any_other_policy_says_so_before_it_runs(name):
    kind = registered("policy")[name]
    policy = kind(tau=5000) if "tau" in kind.names() else kind()
    lacks = "needs " if policy.needs else "needs right-or-wrong answers"
    with pytest.raises(InputError, match=lacks):
        run(policy, Gaussian(), horizon=10**6)


def test_just_the_policies_that_bin_contexts_refuse_unbounded_ones():
    bandits = {name: kind for name, kind in registered("policy").items() if not kind.needs}
    free = {name for name, kind in bandits.items() if not kind.needs_unit_contexts}
    assert free == TAKE_REAL - {"binned_ucb"} | {"thompson"}
    with pytest.raises(InputError, match=r"binned_ucb needs contexts in \[0, 1\]"):
        run(BinnedUCB(), LinearBandit())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda item, t: {"reward": item.reward / (t - 9)}, "Item.reward was inf .* be finite"),
        (lambda item, t: {"mean_reward": item.mean_reward * 1e10}, "mean_reward .* larger units"),
        (lambda item, t: {"context": item.context + 1}, "unbounded_contexts=True"),
        (lambda item, t: {"correct": item.reward > 0}, "not some of each"),
        (lambda item, t: {"reward": None}, r"Item.reward is None, and must be float32\[3\]"),
    ],
)
def test_wrong_items_are_named(change, message):
    class Wrong(Gaussian):
        def draw(self, params, t, key):
            item = super().draw(params, t, key)
            return item._replace(**change(item, t))

    with pytest.raises(InputError, match=message):
        run(Uniform(), Wrong(), seeds=2, horizon=20)


@pytest.mark.slow
def test_live_takes_rewards_and_chooses_as_a_run_does(tmp_path):
    rows = trace(LinUCB(), LinearBandit(), horizon=400, engine="scan")[:120]

    def new():
        return Live(LinUCB(), 5, 4, real_rewards=True, unbounded_contexts=True)

    live = new()
    for t, (context, row) in enumerate(
        zip(rows.filter(like="context_").values, rows.itertuples(), strict=True)
    ):
        ticket = live.select(context)
        if t == 60:
            live.save(tmp_path / "state")
            (live := new()).load(tmp_path / "state")
        assert ticket.classifier == row.choice
        live.update(ticket, row.reward)
    with pytest.raises(InputError, match="a reward must be a number"):
        live.update(live.select(context), float("nan"))
    with pytest.raises(InputError, match="needs right-or-wrong answers"):
        Live(Thompson(), 5, 4, real_rewards=True)
    with pytest.raises(InputError, match=r"needs contexts in \[0, 1\]"):
        Live(ACAP(), 5, 4, unbounded_contexts=True)


@pytest.mark.slow
def test_check_finds_a_stated_mean_that_is_not_the_mean():
    class Swapped(LinearBandit):
        def draw(self, params, t, key, weights):
            item = super().draw(params, t, key, weights)
            return item._replace(mean_reward=item.mean_reward[::-1])

    assert check(LinearBandit()) == []
    assert check(Swapped()) == [
        "Item.mean_reward[0] is not the mean of Item.reward[0], so regret would be wrong"
    ]


def test_the_linear_bandit_is_the_one_in_the_docs():
    page = (EXAMPLE.parent / "own-problems.md").read_text()
    assert (EXAMPLE / "linear_bandit.py").read_text() in page


@pytest.mark.slow
def test_the_linear_bandit_from_the_command_line_grows_and_shows_its_metric(acap, capsys):
    command = f"-m -cd {EXAMPLE} env=linear policy=linucb,random horizon=300 engine=fused"
    acap(f"{command} seeds=8")
    grown = acap(f"{command} seeds=20")
    fresh = run([LinUCB(), Uniform()], LinearBandit(), seeds=20, horizon=300, engine="fused")
    for metric in ("regret", "reward", "best_arm_share", "regret_curves"):
        np.testing.assert_array_equal(grown[metric], fresh[metric])
    assert "best_arm_share +- se" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        acap(f"{command} plot.window=100")
    assert "real-valued rewards lack" in capsys.readouterr().err
