_target_: acap_jax.SlidingUCB
window: 2000
bonus: 1.0 # times sqrt(2 ln t / n)
