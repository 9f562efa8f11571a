title: What is the cheapest way to point a CUDA graph at new buffers?
workload: graph
workload.scenario: update
sizes: 64k
warmup: 2
repeats: 5
grids:
  - zip: {workload.nodes: [10, 100, 1000], iters: [50, 25, 10]}
