# The paper's Table II: ACAP against ensembles, every scheme at its defaults.
defaults:
  - config
  - _self_

study: table2
seeds: 8
# Each pool meets items of its own, so that the pools are independent samples.
first_seed: ${times:${oc.select:env.pool_seed,0},${seeds}}
checkpoints: 32
curves: [error]

grid:
  - env=r1,r2,r3,r4,s1,s2,s3
  - env.domain=unit,signed
  - env.pool_seed=range(32)

cases:
  AM: [policy=majority]
  Adaboost: [policy=adaboost]
  Online Adaboost: [policy=online_adaboost, seeds=2, engine=scan]
  Wang: [policy=wang, seeds=2, engine=scan]
  DDD: [policy=ddd, seeds=4]
  WM: [policy=weighted_majority]
  Blum: [policy=blum]
  TrackExp: [policy=track_expert]
  ACAP: [policy=acap, learners=4]
  ACAP-W: [policy=acap_w, learners=4]
  Additive: [policy=additive]
  Previous label: [policy=previous_label]
  Majority class: [policy=majority_class]
  # How much of a real stream's result is owed to its classifiers, and to how they are fitted?
  ACAP, constant classifiers: [policy=acap, env.arms=classes, "env=r1,r2,r3,r4"]
  ACAP, ridge 1: [policy=acap, learners=4, env.ridge=1, "env=r1,r2,r3,r4"]
  ACAP, ridge 100: [policy=acap, learners=4, env.ridge=100, "env=r1,r2,r3,r4"]
  WM, ridge 1: [policy=weighted_majority, env.ridge=1, "env=r1,r2,r3,r4"]
  WM, ridge 100: [policy=weighted_majority, env.ridge=100, "env=r1,r2,r3,r4"]
  AM, ridge 1: [policy=majority, env.ridge=1, "env=r1,r2,r3,r4"]
  AM, ridge 100: [policy=majority, env.ridge=100, "env=r1,r2,r3,r4"]
