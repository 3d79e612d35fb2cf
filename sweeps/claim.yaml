# Does a policy's regret keep to a bound? acap -cd . -cn claim policy=mine claim.exponent=0.67
defaults:
  - config
  - _self_

study: claim
seeds: 16
horizon: 1e7
checkpoints: 512
curves: [regret, regret_exploit, regret_full]
plot:
  axes: log
claim: # null: as the policy's own bound has it
  exponent: null # regret is of order T^exponent ln T at most
  period: null # the factor in T from one step of its staircase to the next
  metric: null # regret or regret_full
  across: null # slots; or horizons, which you sweep, if the policy is tuned to its horizon
