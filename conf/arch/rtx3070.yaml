# The base of RTX Ampere. Not validated on hardware. Sources:
#   [accel]  Accel-Sim's tested configuration SM86_RTX3070 (github.com/accel-sim/gpgpu-sim_distribution)
#   [cuda]   NVIDIA's cuda_occupancy.h, for compute capability 8.6
#   [sheet]  NVIDIA's GA102 whitepaper; tensor figures are dense, with FP32 sums
#   [guess]  no source: an estimate in line with the other presets
# What is not listed here is taken over from the V100.
defaults: [v100, _self_]
name: RTX 3070
compute_capability: 86
clock_mhz: 1725                    # [sheet] the boost clock; [accel] has 1,132
sm:
  count: 46                        # [accel]
  max_threads: 1536                # [accel]
  max_blocks: 16                   # [cuda]
pipelines:
  integer_multiply: {latency: 4}   # [accel]
  fp32: {interval: 1}              # [accel]
  fp64: {latency: 64, interval: 64}  # [accel]
  special: {latency: 21}           # [accel]
  tensor:                          # [sheet] 40.6 TFLOP/s in FP16, twice that with FP16 sums, 163 in INT8
    latency: 17                    # [guess]
    fma_per_cycle: 64
    warpgroup_fma_per_cycle: 64
    rates: {fp16_sums: 2, int8: 4, fp64: 0.0078125}  # fp64 [guess] as its FP64 pipeline
shared:
  carve_outs: 0 8 16 32 64 100     # [accel]
  reserved_per_block: 1k           # [guess]
  latency: 29                      # [accel]
l1:
  latency: 39                      # [accel]
  miss_queue: 384                  # [accel]
interconnect:
  latency: 68                      # [accel] twice this and l2.latency are its 187
l2:
  size: 4m                         # [accel]
  slices: 32                       # [accel]
  ways: 16                         # [accel]
  latency: 51                      # see interconnect.latency
dram:                              # times are [accel]'s at 3,500 MHz, in SM cycles
  channels: 16                     # [accel]
  gb_per_second: 448               # [accel]
  latency: 266                     # [accel] 254 and CL
  row_miss_latency: 24             # [accel] RP and RCD
  row_cycle: 38                    # [accel] RC
  activate_interval: 6             # [accel] RRD
  write_activate_interval: 6       # [accel] RRD
  size: 8g                         # [sheet]
board:
  link_gb_per_second: 31.5         # [sheet] PCIe 4.0 x16
