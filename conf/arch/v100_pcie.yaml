# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [query]  the driver's attributes, as owners of the card have published them
#   [guess]  no source: an estimate
defaults: [v100, _self_]
name: V100 PCIe 32 GB
clock_mhz: 1380                    # [query]; [sheet] 14 TFLOP/s in FP32, 112 in FP16
dram:
  gb_per_second: 900               # [sheet]
  write_batch: 128                 # [guess] as fitted on the H100, so that a stream reaches 90% of the rate
