# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's stated figures for the card
#   [guess]  no source: an estimate in line with the other presets
defaults: [rtx3070, _self_]
name: L4
compute_capability: 89
clock_mhz: 2040                    # [sheet] 30.3 TFLOP/s in FP32, 121 in FP16
sm:
  count: 58                        # [sheet]
  max_blocks: 24                   # [sheet]
  gpcs: 5                          # [guess]
l2:
  size: 48m                        # [sheet]
  slices: 24                       # [guess]
dram:
  channels: 12                     # [sheet] 192 bits of GDDR6
  gb_per_second: 300               # [sheet]
  size: 24g                        # [sheet]
board:                             # [guess] 72 W: midway between the base clock, 795, and the boost clock
  fp32_clock_mhz: 1418
  tensor_clock_mhz: 1418
