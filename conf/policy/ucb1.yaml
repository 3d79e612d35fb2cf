_target_: acap_jax.UCB1
bonus: 1.0 # times sqrt(2 ln t / n)
