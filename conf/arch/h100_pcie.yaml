# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [query]  the driver's attributes, as owners of the card have published them
defaults: [h100, _self_]
name: H100 PCIe
validated: false
clock_mhz: 1755                    # [query]
sm:
  count: 114                       # [query]
dram:
  gb_per_second: 2039              # [query]
board:
  tensor_clock_mhz: 1620           # [sheet] by its 756 TFLOP/s in FP16. At 350 W it may hold less
