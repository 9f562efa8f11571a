title: Did the driver upgrade slow anything down?
description: >-
  It takes two runs to tell, one before the upgrade and one after.
  "compare BEFORE AFTER" gives the verdict, and "report BEFORE AFTER --output FILE" draws it.
repeats: 5  # for a grid that does not say
repeats_precision: 2%
repeats_seconds: 150
grids:
  - {workload: vmm, sizes: [[2m, 64m]], iters: auto, iters_seconds: 0.2, warmup: 20, repeats: auto}
  - {workload: graph, workload.scenario: update, workload.nodes: 100, sizes: 64k, iters: 40, warmup: 5, repeats: auto}
  - {workload: allocator, workload.allocator: [[malloc, pool]], sizes: 2m, iters: 50, warmup: 5, repeats: auto}
