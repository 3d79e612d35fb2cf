# Each policy against its own bound, and its count of cubes. CLUP, ABSE and zooming are tuned to
# their horizon, so they are judged across horizons.
defaults:
  - claim
  - _self_

study: rates
curves: [regret, regret_exploit]
env:
  classifiers: 4

grid:
  - horizon=1000,2150,4640,1e4,21500,46400,1e5,215000,464000,1e6,2.15e6,4.64e6,1e7

cases:
  DCZA: [policy=dcza_theorem, policy.scale=0.02, "env.context_types=1,2,3"]
  CLUP: [policy=clup, policy.scale=0.02, "env.context_types=1,2"]
  ABSE: [policy=abse, policy.L=0.4, "policy.scale=0.25,1", env.context_types=1]
  zooming: [policy=zooming, policy.L=0.4, "env.context_types=1,2"]
