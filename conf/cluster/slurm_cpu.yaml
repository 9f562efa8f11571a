# @package _global_
# A Slurm job array with no GPU. Set any sbatch option as hydra.launcher.*, such as hydra.launcher.partition=cpu.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 60
    stderr_to_stdout: true
    additional_parameters:
      requeue: true
