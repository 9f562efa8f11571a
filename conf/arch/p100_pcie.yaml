# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's stated figures for the card
#   [guess]  no source: an estimate in line with the other presets
defaults: [titanx, _self_]
name: P100 PCIe 16 GB
compute_capability: 60
clock_mhz: 1303                    # [sheet] 9.3 TFLOP/s in FP32
sm:
  count: 56                        # [sheet]
  sub_cores: 2                     # [sheet] 64 FP32 lanes
pipelines:
  fp16: {latency: 6, interval: 1}  # [sheet] twice FP32, in pairs
  fp64: {latency: 8, interval: 2}  # [sheet] half of FP32
shared:
  carve_outs: "64"                 # [sheet]
l1:
  size: 24k                        # [guess]
l2:
  size: 4m                         # [sheet]
  slices: 32                       # [guess]
dram:
  channels: 32                     # [sheet] 4,096 bits
  gb_per_second: 732               # [sheet]
  write_batch: 128                 # [guess] as fitted on the H100, so that a stream reaches 90% of the rate
  size: 16g                        # [sheet]
