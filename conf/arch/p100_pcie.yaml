# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [guess]  no source: an estimate
defaults: [titanx, _self_]
name: P100 PCIe 16 GB
compute_capability: 60
clock_mhz: 1303                    # [sheet] by its 9.3 TFLOP/s in FP32
sm:
  count: 56                        # [sheet]
  sub_cores: 2                     # [sheet] 64 FP32 lanes
pipelines:
  fp16: {latency: 6, interval: 1}  # latency [guess]; [sheet] 18.7 TFLOP/s, in pairs
  fp64: {latency: 8, interval: 2}  # latency [guess]; [sheet] 4.7 TFLOP/s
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
