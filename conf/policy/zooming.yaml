_target_: acap_jax.Zooming
alpha: ${oc.select:env.alpha,1.0}
L: 1.0 # accuracies differ by at most L w^alpha over a distance w
scale: 1.0 # of the confidence radius
horizon: null # the items that it is tuned to; null: a learner's share of the run
types: null # context types, numbered from 1; null: all
