"""Logistic classifiers: summed log loss + ridge |w|^2 / 2, with an unpenalised intercept.

Weights are [..., N + 1], the intercept last.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.errors import InputError
from acap_jax.core.precision import on_cpu

RIDGE = 1e-3
"""For the paper's data sets, and for the policies that retrain."""


def margins(weights: Any, features: Any) -> Any:
    """[..., K] for weights [K, N + 1] and features [..., N]. Above 0 means label 1."""
    return features @ weights[:, :-1].T + weights[:, -1]


def train_pool(features: np.ndarray, labels: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """One classifier for each block, to convergence: features [K, rows, N], labels [K, rows]."""
    with jax.enable_x64(True), on_cpu():
        weights, decrements = jax.device_get(_fit_blocks(features, labels.astype(float), ridge))
    if not np.all(decrements < 1e-6):
        raise InputError(
            f"classifier {np.argmax(~(decrements < 1e-6)) + 1} does not converge: look for extreme "
            "values in its training rows"
        )
    return np.asarray(weights)


@jax.jit
def _fit_blocks(features: Array, labels: Array, ridge: float) -> tuple[Array, Array]:
    def fit_block(block: tuple[Array, Array]) -> tuple[Array, Array]:
        return fit(*block, jnp.ones_like(block[1]), tolerance=1e-10, most_steps=200, penalty=ridge)

    fitted: tuple[Array, Array] = lax.map(fit_block, (features, labels))
    return fitted


def fit(
    features: Array,
    labels: Array,
    importance: Array,
    tolerance: float = 1e-3,
    most_steps: int = 30,
    penalty: float = RIDGE,
) -> tuple[Array, Array]:
    """The weights, and the Newton decrement: about twice the loss still to be gained.

    So small a ridge leaves the problem ill-conditioned, so optax searches along Newton's direction.
    """
    import optax  # slow to import, and most runs train nothing

    dtype = features.dtype
    design = jnp.column_stack([features, jnp.ones(len(features), dtype)])
    ridge = jnp.full(design.shape[1], penalty, dtype).at[-1].set(0)
    # In float32 the last steps gain less than the loss's rounding, which must not refuse them.
    slack = 1e-5 if dtype == np.float32 else 0.0
    line_search = optax.scale_by_backtracking_linesearch(
        40, decrease_factor=0.5, increase_factor=np.inf, rtol=slack
    )

    def loss(weights: Array) -> Array:
        log_loss = optax.losses.sigmoid_binary_cross_entropy(design @ weights, labels)
        return importance @ log_loss + ridge @ weights**2 / 2

    def step(carry: tuple[Array, Any, Array, int]) -> tuple[Any, Any, Array, int]:
        weights, search, _, steps = carry
        value, gradient = jax.value_and_grad(loss)(weights)
        margin = design @ weights
        curvature = importance * jax.nn.sigmoid(margin) * jax.nn.sigmoid(-margin)
        hessian = (design.T * curvature) @ design + jnp.diag(ridge)
        # A unit diagonal and a little damping keep the solve within the type's precision.
        scale = lax.rsqrt(jnp.diag(hessian) + 1e-30)
        damped = scale[:, None] * hessian * scale + 100 * jnp.finfo(dtype).eps * jnp.eye(
            len(scale), dtype=dtype
        )
        direction = -scale * jnp.linalg.solve(damped, scale * gradient)
        change, search = line_search.update(
            direction, search, weights, value=value, grad=gradient, value_fn=loss
        )
        return (
            optax.apply_updates(weights, jnp.nan_to_num(change)),
            search,
            -gradient @ direction,
            steps + 1,
        )

    start = jnp.zeros(design.shape[1], dtype)
    with jax.default_matmul_precision("highest"):
        weights, _, decrement, _ = lax.while_loop(
            lambda carry: (carry[2] > tolerance) & (carry[3] < most_steps),
            step,
            (start, line_search.init(start), jnp.asarray(np.inf, dtype), 0),
        )
    return weights, decrement
