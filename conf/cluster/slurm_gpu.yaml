# @package _global_
# A Slurm job array with one GPU for each task. A task that finds no GPU fails.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    gres: gpu:1
    timeout_min: 60
    stderr_to_stdout: true
    additional_parameters:
      requeue: true
