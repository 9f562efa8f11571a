# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's stated figures for the card
#   [guess]  no source: an estimate in line with the other presets
defaults: [v100, _self_]
name: T4
compute_capability: 75
clock_mhz: 1590                    # [sheet] 8.1 TFLOP/s in FP32, 65 in FP16
sm:
  count: 40                        # [sheet]
  max_threads: 1024                # [sheet]
  max_blocks: 16                   # [sheet]
  gpcs: 5                          # [guess]
pipelines:
  fp64: {latency: 48, interval: 64}  # latency [guess], interval [sheet]
shared:
  carve_outs: 32 64                # [sheet]
l1:
  size: 96k                        # [sheet]
l2:
  size: 4m                         # [sheet]
  slices: 32                       # [guess]
  ways: 16                         # [guess]
dram:
  channels: 16                     # [sheet] 256 bits of GDDR6
  gb_per_second: 320               # [sheet]
  latency: 220                     # [guess]
  size: 16g                        # [sheet]
board:                             # [guess] 70 W: midway between the base clock, 585, and the boost clock
  fp32_clock_mhz: 1088
  tensor_clock_mhz: 1088
