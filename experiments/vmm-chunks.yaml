# `build` is the time to grow to 1 GiB. Each step of growth stalls for one cuMemCreate, cuMemMap and
# cuMemSetAccess, and up to one chunk lies unused.
title: Which chunk size is best for a cache that grows to 1 GiB?
workload: vmm
sizes: 1g
iters: 4
warmup: 2
repeats: 5
grids:
  - {workload.chunk: [2m, 8m, 32m, 128m]}
