"""Fixed speed baselines: single-learner ACAP written the obvious way.

It runs the workload W1 of docs/performance.md, and prints one JSON line.
`regret` shows that a faster program did the same work: it must agree within the standard errors.

    python benchmarks/yardstick.py jax --seeds 4096     # plain vmap over scan
    python benchmarks/yardstick.py numba --seeds 256    # a scalar loop on one core
"""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np

CONTEXTS, ARMS, DEPTH = 3, 8, 5
A, P, Z, SCALE = 50.0, 1.5, 0.3, 0.05
CENTRES = np.linspace(0, 1, ARMS, dtype=np.float32)
LIFETIME = np.append(np.ceil(A * 2 ** (P * np.arange(DEPTH))), 2**31 - 1).astype(np.int32)
NODES = 2 ** (DEPTH + 1)


def plain_jax(seeds: int, horizon: int) -> Callable[[], np.ndarray]:
    import jax
    import jax.numpy as jnp

    def slot(state, t):
        key, arrivals, count, mean, regret = state
        key, context_key, tie_key, label_key = jax.random.split(key, 4)
        x = jax.random.uniform(context_key, (CONTEXTS,))
        d = jnp.arange(CONTEXTS)
        leaf = (x * 2**DEPTH).astype(int) + 2**DEPTH
        path = leaf[:, None] >> jnp.arange(DEPTH, -1, -1)
        node = leaf >> (DEPTH - jnp.sum(arrivals[d[:, None], path] >= LIFETIME, axis=1))

        under = jnp.any(count[d, node] <= SCALE * t**Z * jnp.log(t), axis=0)
        value = mean[d, node].max(axis=0)
        candidates = jnp.where(under.any(), under, value >= value.max() - 1e-6)
        arm = jnp.argmax(jnp.where(candidates, jax.random.uniform(tie_key, (ARMS,)), -1))

        accuracy = 0.9 - 0.4 * jnp.abs(x[0] - CENTRES)
        correct = jax.random.bernoulli(label_key, accuracy[arm])
        count = count.at[d, node, arm].add(1)
        mean = mean.at[d, node, arm].add((correct - mean[d, node, arm]) / count[d, node, arm])
        regret += accuracy.max() - accuracy[arm]
        return (key, arrivals.at[d, node].add(1), count, mean, regret), None

    def replica(seed):
        table = jnp.zeros((CONTEXTS, NODES, ARMS))
        state = jax.random.key(seed), jnp.zeros((CONTEXTS, NODES), int), table, table, 0.0
        return jax.lax.scan(slot, state, jnp.arange(1.0, horizon + 1))[0][-1]

    run = jax.jit(jax.vmap(replica))
    return lambda: np.asarray(run(np.arange(seeds)))


def scalar_numba(seeds: int, horizon: int) -> Callable[[], np.ndarray]:
    import numba

    @numba.njit
    def replica(seed):
        np.random.seed(seed)
        arrivals = np.zeros((CONTEXTS, NODES), np.int32)
        count = np.zeros((CONTEXTS, NODES, ARMS))
        mean = np.zeros((CONTEXTS, NODES, ARMS))
        x, node = np.zeros(CONTEXTS), np.zeros(CONTEXTS, np.int64)
        value, candidates = np.zeros(ARMS), np.zeros(ARMS, np.int64)
        regret = 0.0
        for t in range(1, horizon + 1):
            for d in range(CONTEXTS):
                x[d] = np.random.random()
                leaf, level = int(x[d] * 2**DEPTH) + 2**DEPTH, 0
                while arrivals[d, leaf >> (DEPTH - level)] >= LIFETIME[level]:
                    level += 1
                node[d] = leaf >> (DEPTH - level)

            control, found = SCALE * t**Z * np.log(t), 0
            for k in range(ARMS):
                fewest, value[k] = np.inf, 0.0
                for d in range(CONTEXTS):
                    fewest = min(fewest, count[d, node[d], k])
                    value[k] = max(value[k], mean[d, node[d], k])
                candidates[found] = k
                found += fewest <= control
            if found == 0:
                best = value.max()
                for k in range(ARMS):
                    candidates[found] = k
                    found += value[k] >= best - 1e-6
            arm = candidates[int(np.random.random() * found)]

            gap = abs(x[0] - CENTRES[arm])
            regret += 0.4 * (gap - abs(x[0] - CENTRES[int(x[0] * (ARMS - 1) + 0.5)]))
            correct = np.random.random() < 0.9 - 0.4 * gap
            for d in range(CONTEXTS):
                h = node[d]
                arrivals[d, h] += 1
                count[d, h, arm] += 1
                mean[d, h, arm] += (correct - mean[d, h, arm]) / count[d, h, arm]
        return regret

    return lambda: np.array([replica(seed) for seed in range(seeds)])


def main() -> None:
    baselines = {"jax": plain_jax, "numba": scalar_numba}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("baseline", choices=baselines)
    parser.add_argument("--seeds", type=int, default=256)
    parser.add_argument("--horizon", type=int, default=20_000)
    args = parser.parse_args()

    run = baselines[args.baseline](args.seeds, args.horizon)
    regret = run()  # compiles
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    figures = {
        "decisions_per_second": args.seeds * args.horizon / float(np.median(seconds)),
        "regret": float(regret.mean()),
        "regret_standard_error": float(regret.std(ddof=1) / np.sqrt(args.seeds)),
    }
    print(json.dumps(vars(args) | figures))


if __name__ == "__main__":
    main()
