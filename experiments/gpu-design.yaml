# Simulated, so it needs no GPU. For your own programs, add workload.trace=A,B,C.
title: Which part of the GPU matters most to these programs?
workload: simulation
arch: h100
grids:
  - workload.trace: [matmul, reduction, transpose]
    arch.sm.count: [66, 132]
    arch.sm.scheduler: [gtob, lrr]
    arch.l2.size: [2.5m, 50m]
    arch.dram.gb_per_second: [1676, 3352]
