# @package _global_
# The operating system's own calls, as a baseline.
device: host
sizes: [4k, 2m, 64m]
