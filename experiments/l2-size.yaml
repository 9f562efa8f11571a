# Simulated, so it needs no GPU and one repeat is exact. For your own program, add workload.trace=FOLDER.
title: How much L2 does this program need?
workload: simulation
workload.trace: traces/transpose
arch: h100
grids:
  - {arch.l2.size: [2.5m, 5m, 10m, 25m, 50m]}
