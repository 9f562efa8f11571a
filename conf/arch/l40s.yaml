# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [query]  the driver's attributes, as owners of the card have published them
#   [guess]  no source: an estimate
defaults: [rtx4090, _self_]
name: L40S
sm:
  count: 142                       # [query], at 2,520 MHz too; [sheet] 91.6 TFLOP/s in FP32
  gpcs: 12                         # [guess]
pipelines:
  tensor:                          # [sheet] 362 TFLOP/s in FP16, 183 in TF32, 733 in FP8 and INT8
    fma_per_cycle: 128
    warpgroup_fma_per_cycle: 128
    rates: {fp16_sums: 1, int8: 2, fp64: 0.00390625}
l2:
  size: 96m                        # [query]
dram:
  gb_per_second: 864               # [sheet]
  size: 48g                        # [sheet]
