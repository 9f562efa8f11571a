title: How does the cost of each VMM call grow with size?
workload: vmm
sizes: 2m..1g
iters: 50
warmup: 5
repeats: 5
