_target_: acap_jax.Tent
context_types: 3
classifiers: 8
alpha: 1.0
tau: null # slots for the concept to drift across [0, 1]; null: no drift
width: null # of the interval in which contexts fall; null: all of [0, 1]
correlation: null # the chance that another type repeats the first; null: 0
separation: null # from -1 to 1: how far apart the learners' intervals lie; null: 0
feed: independent # or shared, round_robin
