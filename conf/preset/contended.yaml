# @package _global_
# Eight threads making the smallest allocations at once.
sizes: [2m]
threads: 8
granularity: minimum
