_target_: acap_jax.EpsilonGreedy
epsilon: 0.05
bins: 4
types: null # context types, numbered from 1; null: all
