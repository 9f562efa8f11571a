# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's stated figures for the card
#   [guess]  no source: an estimate in line with the other presets
defaults: [v100, _self_]
name: V100 PCIe 32 GB
clock_mhz: 1380                    # [sheet] 14 TFLOP/s in FP32
dram:
  gb_per_second: 900               # [sheet]
  write_batch: 128                 # [guess] as fitted on the H100, so that a stream reaches 90% of the rate
