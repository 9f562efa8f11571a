# docs/configuration.md explains each key.
defaults:
  - _self_
  - workload: vmm
  - arch: null
  - cluster: null
  - preset: null

# Shared keys. A workload declares which it uses, and may have defaults of its own.
device: auto
sizes: [2m, 8m, 64m]
threads: 1
granularity: recommended
iters: 100
warmup: 10
pin: false

# Environment variables of each job, as in env.CUDA_MODULE_LOADING=EAGER.
env: {}

# How jobs are run. None of these is part of a job's identity.
iters_precision: 0.5%
iters_seconds: 1
repeats: 1
repeats_precision: 1%
repeats_seconds: 300
paired: null
label: null
timeout: 21600
output: null
csv: null
jobs: 1
jobs_per_task: 1
fail_fast: false
dry_run: false
wait: true
redo_stale: false
objective: null
