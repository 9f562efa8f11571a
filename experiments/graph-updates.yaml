title: What is the cheapest way to point a CUDA graph at new buffers?
workload: graph
workload.scenario: update
sizes: 64k
repeats: 5
grids:
  - zip: {workload.nodes: [10, 100, 1000], iters: [50, 20, 10], warmup: [30, 5, 2]}
