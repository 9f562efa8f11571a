title: How does the cost of each VMM call grow with size?
workload: vmm
sizes: 2m..1g
iters: 100
warmup: 100
repeats: 5
