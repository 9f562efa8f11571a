# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [query]  the driver's attributes, as owners of the card have published them
#   [guess]  no source: an estimate
defaults: [l40s, _self_]
name: L4
clock_mhz: 2040                    # [query]; [sheet] 30.3 TFLOP/s in FP32, 121 in FP16, 60 in TF32, 242 in FP8
sm:
  count: 58                        # [query]
  gpcs: 5                          # [guess]
l2:
  size: 48m                        # [sheet]
  slices: 24                       # [guess] two for each channel, as on the RTX 3070
dram:
  channels: 12                     # [sheet] 192 bits of GDDR6
  gb_per_second: 300               # [sheet]
  size: 24g                        # [sheet]
board:                             # [guess] 72 W: midway between the base clock, 795, and the boost clock
  fp32_clock_mhz: 1418
  tensor_clock_mhz: 1418
