# Does regret grow as Theorem 1 says? K, A and scale were fixed before any run.
defaults:
  - claim
  - override policy: acap_theorem1
  - _self_

study: theorem1
horizon: 1e8
policy:
  A: 1.0
  scale: 0.02
  audit: true
env:
  classifiers: 4

cases:
  one type: [env.context_types=1]
  one type, two learners: [env.context_types=1, learners=2]
  one type, alpha 0.5: [env.context_types=1, env.alpha=0.5]
  the paper's constants: [env.context_types=1, policy.scale=1]
  three types: [env.context_types=3]
  three types, learning from explorations: [env.context_types=3, policy.learn_from=explorations]
  three types, mean and inherit: [env.context_types=3, policy.combine=mean, policy.inherit=10]
  decoy: &decoy [env=decoy, horizon=1e7]
  decoy, learning from explorations: &repaired
    [env=decoy, horizon=1e7, policy.learn_from=explorations]
  control: &control ["policy=ucb1,random,binned_ucb", env.context_types=1, horizon=3e7]
  # The edges of six bins are those of the classifiers, so only exploring costs anything for good.
  control, constant epsilon: &epsilon
    [policy=epsilon_greedy, policy.epsilon=0.01, policy.bins=6, env.context_types=1, horizon=3e7]

full_cases:
  grid: [horizon=1e9, "env.alpha=0.25,0.5,1", "env.context_types=1,3,10", "learners=1,2,4"]
  the paper's scale:
    - horizon=1e9
    - policy.scale=1
    - policy.A=1e4
    - env.context_types=1,3
    - policy.learn_from=all,explorations
  learning from explorations:
    [horizon=1e9, "env.context_types=3,10", policy.learn_from=explorations]
  mean and inherit: [horizon=1e9, "env.context_types=3,10", policy.combine=mean, policy.inherit=10]
  decoy: *decoy
  decoy, learning from explorations: *repaired
  control: *control
  control, constant epsilon: *epsilon
