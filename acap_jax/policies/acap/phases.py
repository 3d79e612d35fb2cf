"""The paper's Fig. 3, lines 5 to 23: the arm that learner i picks for one item.

Its arms are its own classifiers, F_i, and then the other learners, M_-i. Every count and mean is
that of the active cube which holds the item, one for each context type d.

Lines 24 to 31, which split cubes, are `Tree.arrive`. Fig. 5, which learns, is `tables.learn`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from acap_jax.core.arms import at_most_in_some_row, best_of, first_not_empty, pick


class Arms(NamedTuple):
    N: Array  # [D, arm] N_k, the samples of arm k
    accuracy: Array  # [D, arm] their mean; less the cost, it is the mean reward r_k
    cost: Array  # [arm] c_k


def choose(
    own: Arms, peers: Arms, N1: Array, D1: Array, D2: Array, D3: Array, draw: Array
) -> tuple[Array, Array]:
    """The `Phase` and the arm, which `draw` picks uniformly among those that qualify.

    N1, [D, peer], counts the items that a peer has seen beyond i's samples of it (lines 8 to 13).
    D1, D2 and D3 are the control functions at this slot, as numbers or one for each type.
    """
    no_own, no_peer = jnp.zeros(len(own.cost), bool), jnp.zeros(len(peers.cost), bool)

    explore_own = at_most_in_some_row(own.N, D1)  # line 5
    train = at_most_in_some_row(N1, D2)  # lines 7 and 14
    explore_peer = at_most_in_some_row(peers.N, D3)  # line 19
    reward = [arms.accuracy.max(axis=0) - arms.cost for arms in (own, peers)]  # Exploit, line 1

    phase, arms = first_not_empty(
        jnp.concatenate([explore_own, no_peer]),  # line 6
        jnp.concatenate([no_own, train]),  # line 15
        jnp.concatenate([no_own, explore_peer]),  # line 20
        best_of(jnp.concatenate(reward)),  # line 22
    )
    return phase, pick(arms, draw)
