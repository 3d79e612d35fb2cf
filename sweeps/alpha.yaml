# What does ACAP lose by taking p and z from a wrong alpha? With one type, Theorem 1 holds.
defaults:
  - config
  - override policy: acap_theorem1
  - _self_

study: alpha
seeds: 16
policy:
  scale: 0.02
env:
  classifiers: 4
  context_types: 1

cases:
  ACAP: ["horizon=1e6,3e7", "env.alpha=0.5,1", "policy.alpha=0.125,0.25,0.5,1,2,4"]
