# @package _global_
# A smoke test: one small size, few iterations.
sizes: [2m]
iters: 20
warmup: 2
