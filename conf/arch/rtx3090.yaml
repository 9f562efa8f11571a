# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [guess]  no source: an estimate
defaults: [rtx3070, _self_]
name: RTX 3090
clock_mhz: 1695                    # [sheet] 35.6 TFLOP/s in FP32 and TF32, 71 in FP16
sm:
  count: 82                        # [sheet]
  gpcs: 7                          # [guess]
l2:
  size: 6m                         # [sheet]
  slices: 48                       # [guess] two for each channel, as on the RTX 3070
dram:
  channels: 24                     # [sheet] 384 bits of GDDR6X
  gb_per_second: 936               # [sheet]
  size: 24g                        # [sheet]
