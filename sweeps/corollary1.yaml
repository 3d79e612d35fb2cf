# Where two types matter only together, how far is each policy from the full benchmark?
defaults:
  - claim
  - override policy: acap_theorem1
  - override env: saddle
  - _self_

study: corollary1
horizon: 5e7
claim:
  metric: regret_full
policy:
  scale: 0.02

cases:
  ACAP: [policy.tuple_size=1]
  pairs of types: [policy.tuple_size=2]
  pairs of types, learning from explorations: [policy.tuple_size=2, policy.learn_from=explorations]
  DCZA: [policy=dcza_theorem]
