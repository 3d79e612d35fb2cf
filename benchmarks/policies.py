"""Policies written with no thought for the engine: how much faster `fused` runs them than `scan`.

    taskset -c 0 python benchmarks/policies.py [NAME ...]

Each runs on `Tent()` through `run`, with all default metrics. Speed is the slots that a longer run
adds over the CPU time that it adds, so that tracing and compiling drop out.
"""

import argparse
import dataclasses
import os
import tempfile
import time

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.scipy.special import rel_entr

from acap_jax import Choice, Policy, Tent, parameter, run, structural

FLOOR, GOAL = 3, 8
SEEDS, FIRST_HORIZON, TIMED_SECONDS, REPEATS = 128, 200, 2, 3

settings = dataclasses.dataclass(frozen=True, kw_only=True)


def bin_of(context, bins):
    return jnp.minimum((context[..., 0] * bins).astype(jnp.int32), bins - 1)


@settings
class BetaThompson(Policy):
    bins: int = structural(8)

    def init(self, params, problem):
        return jnp.ones((problem.learners, self.bins, problem.classifiers, 2))

    def select(self, params, state, observation, key):
        learner, cell = jnp.arange(len(state)), bin_of(observation.context, self.bins)
        shape = state[learner, cell]
        arm = jax.random.beta(key, shape[..., 0], shape[..., 1]).argmax(1)
        return Choice(classifier=arm), (learner, cell, arm)

    def update(self, params, state, receipt, feedback):
        outcome = jnp.stack([feedback.correct, ~feedback.correct], 1)
        return state.at[receipt].add(outcome * feedback.labelled[:, None])


@settings
class LinearThompson(Policy):
    spread: float = parameter(0.3)

    def init(self, params, problem):
        arms, size = (problem.learners, problem.classifiers), problem.context_types + 1
        return jnp.tile(jnp.eye(size), (*arms, 1, 1)), jnp.zeros((*arms, size))

    def select(self, params, state, observation, key):
        gram, moments = state
        x = jnp.concatenate([observation.context, jnp.ones((len(gram), 1))], 1)
        root = jnp.linalg.cholesky(gram)
        mean = jax.scipy.linalg.cho_solve((root, True), moments[..., None])
        noise = jax.random.normal(key, mean.shape)
        noise = jax.scipy.linalg.solve_triangular(root, noise, lower=True, trans=1)
        arm = jnp.einsum("mkd,md->mk", (mean + params["spread"] * noise)[..., 0], x).argmax(1)
        return Choice(classifier=arm), (arm, x)

    def update(self, params, state, receipt, feedback):
        (gram, moments), (arm, x) = state, receipt
        at, x = (jnp.arange(len(x)), arm), x * feedback.labelled[:, None]
        gram = gram.at[at].add(x[:, :, None] * x[:, None])
        return gram, moments.at[at].add(x * feedback.correct[:, None])


def network(weights, x):
    hidden = jax.nn.gelu((2 * x - 1) @ weights["w1"] + weights["b1"])
    return jax.nn.sigmoid(hidden @ weights["w2"] + weights["b2"])


@settings
class SquareCB(Policy):
    rate: float = parameter(0.01)
    hidden: int = structural(16)

    def init(self, params, problem):
        first, second = jax.random.split(jax.random.key(0))
        weights = {
            "w1": jax.random.normal(first, (problem.context_types, self.hidden)),
            "b1": jnp.zeros(self.hidden),
            "w2": 0.1 * jax.random.normal(second, (self.hidden, problem.classifiers)),
            "b2": jnp.zeros(problem.classifiers),
        }
        return weights, optax.adam(params["rate"]).init(weights)

    def select(self, params, state, observation, key):
        value = network(state[0], observation.context)
        best, gap = jax.nn.one_hot(value.argmax(1), value.shape[1]), value.max(1)[:, None] - value
        chance = (1 - best) / (value.shape[1] + 10 * jnp.sqrt(observation.t) * gap)
        arm = jax.random.categorical(key, jnp.log(chance + best * (1 - chance.sum(1)[:, None])))
        return Choice(classifier=arm), (observation.context, arm)

    def update(self, params, state, receipt, feedback):
        def loss(weights):
            value = network(weights, receipt[0])[jnp.arange(len(receipt[0])), receipt[1]]
            return jnp.sum(feedback.labelled * (value - feedback.correct) ** 2)

        step, moments = optax.adam(params["rate"]).update(jax.grad(loss)(state[0]), state[1])
        learnt = optax.apply_updates(state[0], step), moments
        return jax.tree.map(lambda a, b: jnp.where(feedback.labelled.any(), a, b), learnt, state)


@settings
class KLUCB(Policy):
    """In each bin, the highest mean that the counts allow, found by bisection."""

    bins: int = structural(8)

    def init(self, params, problem):
        return jnp.zeros((self.bins, problem.classifiers, 2))

    def select(self, params, state, observation, key):
        cell = bin_of(observation.context[0], self.bins)
        n, wins = state[cell].T
        mean = (wins + 0.5) / (n + 1)

        def halve(_, bounds):
            low, high = bounds
            middle = (low + high) / 2
            divergence = rel_entr(mean, middle) + rel_entr(1 - mean, 1 - middle)
            allowed = n * divergence <= jnp.log(observation.t + 1)
            return jnp.where(allowed, middle, low), jnp.where(allowed, high, middle)

        arm = lax.fori_loop(0, 10, halve, (mean, jnp.ones_like(mean)))[0].argmax()
        return Choice(classifier=arm[None]), (cell, arm)

    def update(self, params, state, receipt, feedback):
        return state.at[receipt].add(jnp.array([feedback.labelled[0], feedback.correct[0]]))


@settings
class NearestNeighbours(Policy):
    """UCB on the most similar of the latest items."""

    memory: int = structural(200)
    neighbours: int = structural(30)

    def init(self, params, problem):
        contexts = jnp.full((self.memory, problem.context_types), jnp.inf)
        return contexts, jnp.full(self.memory, -1), jnp.zeros(self.memory), jnp.int32(0)

    def select(self, params, state, observation, key):
        contexts, arms, rewards, _ = state
        x, classifiers = observation.context[0], observation.problem.classifiers
        _, near = lax.top_k(-jnp.linalg.norm(contexts - x, axis=1), self.neighbours)
        played = jax.nn.one_hot(arms[near], classifiers)
        n = played.sum(0) + 1
        arm = jnp.argmax((rewards[near] @ played + 1) / n + 0.3 / n**0.5)
        return Choice(classifier=arm[None]), (x, arm)

    def update(self, params, state, receipt, feedback):
        *tables, seen = state
        place = jnp.where(feedback.labelled[0], seen % self.memory, self.memory)
        news = zip(tables, (*receipt, feedback.correct[0]), strict=True)
        return *(table.at[place].set(new) for table, new in news), seen + feedback.labelled[0]


@settings
class Bootstrap(Policy):
    """Each replicate counts an item a Poisson number of times. A random three give their median."""

    replicates: int = structural(10)

    def init(self, params, problem):
        return jnp.ones((problem.classifiers, self.replicates, 2))

    def select(self, params, state, observation, key):
        for_choice, for_copies = jax.random.split(key)
        chosen = jax.random.permutation(for_choice, self.replicates)[:3]
        arm = jnp.median(state[:, chosen, 1] / state[:, chosen, 0], axis=1).argmax()
        threefry = jax.random.key(jax.random.bits(for_copies))
        copies = jax.random.poisson(threefry, 1.0, (self.replicates,))
        return Choice(classifier=arm[None]), (arm, copies)

    def update(self, params, state, receipt, feedback):
        arm, copies = receipt
        outcome = jnp.array([feedback.labelled[0], feedback.correct[0]])
        return state.at[arm].add(jnp.outer(copies, outcome))


@settings
class FourierUCB(Policy):
    """GP-UCB with random Fourier features."""

    features: int = structural(12)
    bonus: float = parameter(0.5)

    def init(self, params, problem):
        first, second = jax.random.split(jax.random.key(1))
        return {
            "frequencies": 2 * jax.random.normal(first, (self.features, problem.context_types)),
            "phases": jax.random.uniform(second, (self.features,), maxval=2 * jnp.pi),
            "gram": jnp.tile(jnp.eye(self.features), (problem.classifiers, 1, 1)),
            "moments": jnp.zeros((problem.classifiers, self.features)),
        }

    def select(self, params, state, observation, key):
        x = jnp.cos(state["frequencies"] @ observation.context[0] + state["phases"])
        x *= (2 / self.features) ** 0.5
        solved = jax.vmap(lambda gram: jnp.linalg.solve(gram, x))(state["gram"])
        index = (solved * state["moments"]).sum(1) + params["bonus"] * jnp.sqrt(solved @ x)
        return Choice(classifier=index.argmax()[None]), (index.argmax(), x)

    def update(self, params, state, receipt, feedback):
        arm, x = receipt
        return state | {
            "gram": state["gram"].at[arm].add(jnp.outer(x, x) * feedback.labelled[0]),
            "moments": state["moments"].at[arm].add(x * feedback.correct[0]),
        }


@settings
class Tsallis(Policy):
    """Mirror descent with Tsallis entropy. Newton's method makes the chances sum to 1."""

    alpha: float = parameter(0.5)

    def init(self, params, problem):
        return jnp.zeros(problem.classifiers)

    def select(self, params, state, observation, key):
        losses, power = (state - state.min()) / jnp.sqrt(observation.t), 1 / (params["alpha"] - 1)

        def chances(shift):
            return (losses + shift) ** power

        def improve(shift):
            excess, slope = jax.value_and_grad(lambda s: chances(s).sum() - 1)(shift)
            return shift - excess / slope

        chance = chances(lax.while_loop(lambda s: chances(s).sum() > 1.001, improve, 1.0))
        arm = jax.random.choice(key, len(state), p=chance)
        return Choice(classifier=arm[None]), (arm, chance[arm])

    def update(self, params, state, receipt, feedback):
        return state.at[receipt[0]].add((feedback.labelled & ~feedback.correct)[0] / receipt[1])


WITH_TARGETS = [BetaThompson, LinearThompson, SquareCB]
POLICIES = [*WITH_TARGETS, KLUCB, NearestNeighbours, Bootstrap, FourierUCB, Tsallis]


def timed(policy, engine, horizon):
    """CPU seconds, the compiler's among them, and the mean regret."""
    start = sum(os.times()[2:4]) + time.process_time()
    found = run(policy, Tent(), seeds=SEEDS, horizon=horizon, engine=engine)
    return sum(os.times()[2:4]) + time.process_time() - start, float(found["regret"].mean())


def measure(policy, engine):
    """Decisions per second, seconds for a first short run, and its regret."""
    (first, regret), horizon = timed(policy, engine, FIRST_HORIZON), FIRST_HORIZON
    short = min(timed(policy, engine, FIRST_HORIZON)[0] for _ in range(REPEATS))
    while (long := timed(policy, engine, horizon := 3 * horizon)[0]) < short + TIMED_SECONDS:
        pass
    long = min(long, *(timed(policy, engine, horizon)[0] for _ in range(REPEATS - 1)))
    return SEEDS * (horizon - FIRST_HORIZON) / (long - short), first, regret


def main():
    by_name = {policy.__name__: policy for policy in POLICIES}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(by_name))
    names = parser.parse_args().names or by_name
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ACAP_CACHE_DIR"] = cache
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for name in names:
            fused, scan = (measure(by_name[name](), engine) for engine in ("fused", "scan"))
            ratio = fused[0] / scan[0]
            verdict = "goal met" if ratio >= GOAL else "above floor" if ratio >= FLOOR else "BELOW"
            target = f" (floor {FLOOR}, goal {GOAL}: {verdict})" * (by_name[name] in WITH_TARGETS)
            print(
                f"{name:18} {fused[0] / 1e6:6.2f} against {scan[0] / 1e6:5.3f} M/s: {ratio:5.1f} x"
                f"{target}; first run {fused[1]:.1f} against {scan[1]:.1f} s; "
                f"regret {fused[2]:.2f} against {scan[2]:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
