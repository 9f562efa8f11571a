# Run it before and after an upgrade, each with its own output=, then compare the two folders.
title: Did the driver upgrade slow anything down?
repeats: 5  # for a grid that does not say
repeats_precision: 2%
repeats_seconds: 150
grids:
  - {workload: vmm, sizes: [[2m, 64m]], iters: auto, iters_seconds: 0.2, warmup: 20, repeats: auto}
  - {workload: graph, workload.scenario: update, workload.nodes: 100, sizes: 64k, iters: 40, warmup: 5, repeats: auto}
  - {workload: allocator, workload.allocator: [[malloc, pool]], sizes: 2m, iters: 50, warmup: 5, repeats: auto}
