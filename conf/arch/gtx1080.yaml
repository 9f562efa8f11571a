# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [guess]  no source: an estimate
defaults: [titanx, _self_]
name: GTX 1080
clock_mhz: 1733                    # [sheet] 8.9 TFLOP/s in FP32
sm:
  count: 20                        # [sheet]
  gpcs: 4                          # [guess]
l2:
  size: 2m                         # [sheet]
  slices: 16                       # [guess] two for each channel, as on the TITAN X
dram:
  channels: 8                      # [sheet] 256 bits of GDDR5X
  gb_per_second: 320               # [sheet]
  size: 8g                         # [sheet]
