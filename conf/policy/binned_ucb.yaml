_target_: acap_jax.BinnedUCB
bins: 4
types: null # context types, numbered from 1; null: all
bonus: 1.0 # times sqrt(2 ln t / n)
