# Lemma 6 takes evenly spread arrivals for the worst case. Here they are uneven in three ways.
defaults:
  - config
  - override policy: acap_theorem1
  - _self_

study: arrivals
seeds: 16
horizon: 1e7
policy:
  scale: 0.02
env:
  classifiers: 4

cases:
  concentrated: ["env.width=0.01,0.03,0.1,0.2,0.35,0.5,0.7,1", "env.context_types=1,3"]
  correlated: ["env.correlation=0,0.25,0.5,0.75,0.9,1"]
  # A call that costs 1 is never worth it, which shows what a learner could do alone.
  separated:
    - learners=4
    - horizon=1e6
    - env.classifiers=8
    - env.context_types=1
    - env.width=0.25
    - env.separation=-1,-0.5,0,0.5,1
    - costs.peer=0,1
