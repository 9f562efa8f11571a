# Run it before and after an upgrade, each with its own output=, then compare the two folders.
title: Did the driver upgrade slow anything down?
repeats: 5
grids:
  - {workload: vmm, sizes: [[2m, 64m]], iters: 200, warmup: 100}
  - {workload: graph, workload.scenario: update, workload.nodes: 100, sizes: 64k, iters: 15, warmup: 5}
  - {workload: allocator, workload.allocator: [[malloc, pool]], sizes: 2m, iters: 20, warmup: 5}
