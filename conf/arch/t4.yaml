# The base of Turing. Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [accel]  Accel-Sim's tested configuration SM75_RTX2060, which has the same SM
#   [cuda]   NVIDIA's cuda_occupancy.h
#   [guess]  no source: an estimate
defaults: [v100, _self_]
name: T4
compute_capability: 75
clock_mhz: 1590                    # [sheet] 8.1 TFLOP/s in FP32, 65 in FP16, 130 in INT8
sm:
  count: 40                        # [sheet]
  max_threads: 1024                # [accel]
  max_blocks: 16                   # [cuda]
  gpcs: 5                          # [guess]
pipelines:
  fp64: {latency: 48, interval: 64}  # latency [guess], interval [accel]
shared:
  carve_outs: 32 64                # [cuda]
l1:
  size: 96k                        # [accel]
l2:
  size: 4m                         # [sheet]
  slices: 32                       # [accel] two for each channel
  ways: 16                         # [accel]
dram:
  channels: 16                     # [sheet] 256 bits of GDDR6
  gb_per_second: 320               # [sheet]
  latency: 220                     # [guess]
  size: 16g                        # [sheet]
board:                             # [guess] 70 W: midway between the base clock, 585, and the boost clock
  fp32_clock_mhz: 1088
  tensor_clock_mhz: 1088
