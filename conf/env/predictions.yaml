# @package _global_
horizon: null # all the rows
env:
  _target_: acap_jax.Predictions
  path: null
  header: null
  encoding: utf-8
  label: null # null: the column named class or label, or else the last
  classes: null # null: as the file declares them, or else as they come
  prediction_columns: null # null: the columns that hold labels
  context_columns: null # null: the other columns
  ignore_columns: null
  shuffle: false # true: each seed meets the stream's rows in an order of its own
  feed: shared # or round_robin
