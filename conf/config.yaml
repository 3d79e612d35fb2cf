defaults:
  - _self_
  - policy: acap
  - env: tent
  - override hydra/sweeper: acap_batched
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seeds: 256
first_seed: 0
horizon: 20000
learners: 1
engine: auto # or scan, fused
data_dir: data # where env=r1 to r4 are looked up
env:
  delay: 0 # slots until a label comes
  missing: 0.0 # the chance that it never does
race: false # find each policy's best setting on each problem, dropping clear losers early
dry_run: false # print what the run would take, and stop
save_every: 20.0 # seconds between checkpoints
costs:
  classifier: 0.0 # or a list, with one for each classifier
  peer: 0.0 # or a list, with one for each learner that is called

checkpoints: 128 # saved slots, at most
confidence: 0.95
curves: null # metrics whose per-seed curves are kept and plotted; the headline if null
curve_megabytes: 64.0
plot:
  band: simultaneous # or pointwise, quantiles
  axes: linear # or log
  window: null # slots; also draws the error over a sliding window of so many

cases: null # a sweep file's named grids
full_cases: null # and those for size=full
grid: null # overrides that all its cases share
size: default
study: null # the analysis that follows, such as theorem1

hydra:
  output_subdir: null # the config is in results.nc
  job:
    name: acap
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: ${hydra.run.dir}
    subdir: ${oc.select:hydra.sweeper.subdir,${hydra.job.num}} # other sweepers: one for each trial
  help:
    template: |
      acap: expected regret curves of ACAP, over many seeds and settings.

        acap horizon=100000 policy.z=0.2            one setting
        acap -m policy=acap,ucb1 policy.z=0.1,0.2   a sweep, run in batches
        acap -m policy.z=0.1,0.2,0.3 race=true      only the best setting
        acap -cn drift                              a sweep file

      $APP_CONFIG_GROUPS
      Settings (change any with key=value):

      $CONFIG
      acap --hydra-help lists Hydra's own flags.
