# The base of Ada. Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [cuda]   NVIDIA's cuda_occupancy.h
defaults: [rtx3090, _self_]
name: RTX 4090
compute_capability: 89
clock_mhz: 2520                    # [sheet] 82.6 TFLOP/s in FP32 and TF32, 165 in FP16, 330 in FP8, 661 in INT8
sm:
  count: 128                       # [sheet]
  max_blocks: 24                   # [cuda]
  gpcs: 11                         # [sheet]
l2:
  size: 72m                        # [sheet]
dram:
  gb_per_second: 1008              # [sheet]
