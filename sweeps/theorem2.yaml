# Does ACAP-W's average regret fall with tau as Theorem 2 says, and is its half window the best?
defaults:
  - claim
  - override policy: acap_w_theorem2
  - _self_

study: theorem2
horizon: ${drift_horizon:${env.alpha},${env.tau}}
curves: [regret, regret_exploit]
policy:
  A: 1.0
  scale: 0.05
env:
  classifiers: 3

cases:
  acap_w:
    - &taus env.tau=1000,2030,4120,8380,17000,34600,70200,143000,289000,588000,1.19e6,2.42e6,4.92e6,1e7
    - env.context_types=1,3
  learning from explorations: [*taus, policy.learn_from=explorations]
  the paper's constants: [*taus, env.context_types=1, policy.scale=1]
  control: [*taus, policy=random, env.context_types=1]
  # It never drifts, so it meets Definition 2 for every tau.
  decoy:
    - env=decoy
    - policy.tau=1000,2030,4120,8380,17000,34600,70200,143000,289000,588000,1.19e6,2.42e6,4.92e6,1e7
    - policy.learn_from=all,explorations
    - &still horizon='${drift_horizon:${policy.alpha},${policy.tau}}'
  window: &window
    - env.tau=1e5,1e6
    - env.context_types=1,3
    - +window_factor=0.0625,0.125,0.25,0.5,1,2,4,8
    - policy.half_window='${half_window:${env.alpha},${env.tau},${window_factor}}'
    - horizon='${drift_horizon:${env.alpha},${env.tau},${window_factor}}'

full_cases:
  acap_w:
    - &more_taus env.tau=1000,2050,4220,8660,17800,36500,75000,154000,316000,649000,1.33e6,2.74e6,5.62e6,1.15e7,2.37e7,4.87e7,1e8
    - env.context_types=1,3
  learning from explorations: [*more_taus, policy.learn_from=explorations]
  the paper's constants: [*more_taus, env.context_types=1, policy.scale=1]
  control: [*more_taus, policy=random, env.context_types=1]
  decoy:
    - env=decoy
    - policy.tau=1000,2050,4220,8660,17800,36500,75000,154000,316000,649000,1.33e6,2.74e6,5.62e6,1.15e7,2.37e7,4.87e7,1e8
    - policy.learn_from=all,explorations
    - *still
  window: *window
