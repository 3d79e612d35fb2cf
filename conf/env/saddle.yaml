_target_: acap_jax.Saddle
feed: independent # or shared, round_robin
