# What does ACAP believe of each classifier in a type that says nothing of it?
defaults:
  - config
  - override policy: acap_theorem1
  - _self_

study: bias
seeds: 16
policy:
  _target_: acap_jax.policies.acap.observed.Observed
  scale: 0.02
env:
  classifiers: 4

grid:
  - horizon=1e3,3e3,1e4,3e4,1e5,3e5,1e6,3e6,1e7
  - policy.learn_from=all,explorations

cases:
  decoy: [env=decoy]
  tent, three types: [env=tent]
