title: Do VMM calls scale with host threads?
workload: vmm
sizes: 2m
iters: 50
warmup: 50
repeats: 5
grids:
  - {threads: [1, 2, 4, 8]}
