# @package _global_
horizon: null # all the test rows
env:
  _target_: acap_jax.File
  path: null # CSV, ARFF or Parquet; plain, .gz, .bz2, .xz or .zip
  header: null # null: judged from the first rows
  encoding: utf-8
  label: null # null: the column named class or label, or else the last
  classes: null # null: as the file declares them, or else as they come
  positive: null # one class against the rest
  context_columns: null # null: the first two features that keep to their range, and previous_label
  ignore_columns: null
  arms: classifiers # or classes, with the features as contexts
  classifiers: 8
  ridge: 1.0
  training_rows: null # for each classifier; null: the paper's proportions
  boosting_rows: null
  test_rows: null
  split_seed: null # a number: mix the rows once, before they are cut into blocks
  shuffle: false # true: each seed meets the stream's rows in an order of its own
  feed: shared # or round_robin
