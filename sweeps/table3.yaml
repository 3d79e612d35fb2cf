# The paper's Table III: one learner, against other bandits, at their defaults and at their best.
defaults:
  - config
  - _self_

study: table3
seeds: 8
# Each pool meets items of its own, so that the pools are independent samples.
first_seed: ${times:${oc.select:env.pool_seed,0},${seeds}}
checkpoints: 32
curve_megabytes: 0 # no two pools share a seed, so the curves would be mostly padding

grid:
  - env=s1,s2,s3
  - env.domain=unit,signed
  - env.pool_seed=range(32)

cases:
  UCB1: [policy=ucb1]
  Adap1: [policy=dcza, policy.types=1]
  Adap2: [policy=dcza, policy.types=2]
  Adap3: [policy=dcza, policy.types=3]
  ACAP: [policy=acap]
  ACAP-W: [policy=acap_w]
  Additive: [policy=additive]
  Majority class: [policy=majority_class]
  Binned UCB: [policy=binned_ucb]
  # A case with several settings is shown at the one that does best on its even seeds.
  UCB1, tuned:
    - policy=ucb1
    - policy.bonus=0.05,0.15,0.3,0.5,1
    - &pools env.pool_seed=range(8)
    - &seeds seeds=4
  Adap1, tuned:
    - policy=dcza
    - policy.types=1
    - &scales policy.scale=0.03,0.1,0.3,1
    - &splits policy.p=3,4,5
    - *pools
    - *seeds
  Adap2, tuned: [policy=dcza, policy.types=2, *scales, *splits, *pools, *seeds]
  Adap3, tuned: [policy=dcza, policy.types=3, *scales, *splits, *pools, *seeds]
  ACAP, tuned: [policy=acap, *scales, *splits, *pools, *seeds]
  ACAP-W, tuned: [policy=acap_w, *scales, *splits, *pools, *seeds]
  Additive, tuned: [policy=additive, "policy.spread=0.1,0.25,0.5,1", *pools, *seeds]
  Binned UCB, tuned:
    [policy=binned_ucb, "policy.bonus=0.05,0.15,0.3,1", "policy.bins=2,4", *pools, *seeds]
