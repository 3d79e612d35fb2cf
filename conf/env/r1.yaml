# @package _global_
horizon: null
env:
  _target_: acap_jax.R1
  data_dir: ${data_dir}
  arms: classifiers # or classes
  ridge: 0.001
  shuffle: false # true: each seed meets the stream's rows in an order of its own
  feed: shared # or round_robin
