# Regret against the number of context types, each policy with its own theorem's p and z.
# DCZA has 2^D cubes after one split, and CLUP at least as many, so they stop sooner, as do
# zooming and ABSE.
defaults:
  - config
  - override policy: acap_theorem1
  - _self_

study: dimension
seeds: 16
horizon: 1e6
policy:
  scale: 0.02
env:
  classifiers: 4

cases:
  ACAP: ["env.context_types=1,2,4,8,16,32"]
  ACAP, learning from explorations:
    ["env.context_types=1,2,4,8,16,32", policy.learn_from=explorations]
  DCZA: [policy=dcza_theorem, "env.context_types=1,2,4,8,16"]
  CLUP: [policy=clup, "env.context_types=1,2,4,8,12"]
  # Their scale multiplies a confidence radius, so 0.25 asks for a sixteenth of the samples.
  zooming: [policy=zooming, policy.L=0.4, "policy.scale=0.25,1", "env.context_types=1,2,4,8"]
  ABSE: [policy=abse, policy.L=0.4, "policy.scale=0.25,1", "env.context_types=1,2,4,8"]

full_cases:
  ACAP: [horizon=1e8, "learners=1,2", "env.context_types=1,2,4,8,16,32"]
  ACAP, learning from explorations:
    [horizon=1e8, "learners=1,2", "env.context_types=1,2,4,8,16,32", policy.learn_from=explorations]
  DCZA: [horizon=1e8, "learners=1,2", policy=dcza_theorem, "env.context_types=1,2,4,8"]
  CLUP: [horizon=1e8, "learners=1,2", policy=clup, "env.context_types=1,2,4,8"]
  zooming:
    [horizon=1e8, policy=zooming, policy.L=0.4, "policy.scale=0.25,1", "env.context_types=1,2,4"]
  ABSE: [horizon=1e8, policy=abse, policy.L=0.4, "policy.scale=0.25,1", "env.context_types=1,2,4"]
