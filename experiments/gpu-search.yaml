# Needs the `optuna` extra. Simulated, so it needs no GPU. For your own program, add workload.trace=FOLDER.
defaults:
  - override /hydra/sweeper: optuna

title: Which L2 and memory system run this program fastest?
workload: simulation
workload.trace: traces/transpose
arch: h100
objective: cycles

hydra:
  sweeper:
    n_trials: 20
    params:
      arch.l2.size: choice(2.5m, 5m, 10m, 25m, 50m)
      arch.l2.interleave: choice(128, 256, 512, 1024, 4096)
      arch.l2.fetch_size: choice(32, 64, 128)
      arch.sm.scheduler: choice(gtob, lrr)
