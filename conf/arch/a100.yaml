# The A100 PCIe with 80 GB, and the base of data-centre Ampere. Not validated on hardware. Sources:
#   [accel]  Accel-Sim's tested configuration SM80_A100 (github.com/accel-sim/gpgpu-sim_distribution)
#   [cuda]   NVIDIA's cuda_occupancy.h, for compute capability 8.0
#   [sheet]  NVIDIA's data sheet
#   [guess]  no source: an estimate in line with the other presets
# What is not listed here is taken over from the V100.
defaults: [v100, _self_]
name: A100
compute_capability: 80
clock_mhz: 1410                    # [accel]
sm:
  count: 108                       # [accel]
  gpcs: 8                          # [guess]
pipelines:
  integer_multiply: {latency: 4}   # [accel]
  fp16: {interval: 1}              # [guess]
  tensor: {latency: 17, fma_per_cycle: 256, warpgroup_fma_per_cycle: 256}  # latency [accel], rates [sheet] 312 TFLOP/s in FP16
shared:
  carve_outs: 0 8 16 32 64 100 132 164  # [cuda]
  reserved_per_block: 1k           # [guess]
  latency: 23                      # [guess]
l1:
  size: 192k                       # [accel]
  latency: 34                      # [accel]
interconnect:
  latency: 65                      # [accel] twice this and l2.latency are near its 200
  reply_bytes_per_cycle: 64        # [guess]
l2:
  size: 40m                        # [accel]
  slices: 80                       # [accel] has 160 of half the width
  partitions: 2                    # [guess] as on the H100
  ways: 16                         # [accel]
  remote_latency: 190              # [guess] as on the H100
  bytes_per_cycle: 64              # see slices
  fetch_size: 64                   # [guess] as on the H100
dram:                              # times are [accel]'s at 1,512 MHz, in SM cycles
  channels: 40                     # [accel]
  gb_per_second: 1935              # [accel] 5,120 bits at 1,512 MHz
  banks: 64                        # [guess]
  latency: 210                     # [accel] 190 and CL
  row_cycle: 67                    # [accel] RC
  activate_interval: 3             # [guess]
  write_activate_interval: 3       # [guess]
  write_batch: 128                 # [guess] as fitted on the H100, so that a stream reaches 90% of the rate
  size: 80g                        # [sheet]
board:
  link_gb_per_second: 31.5         # [sheet] PCIe 4.0 x16
