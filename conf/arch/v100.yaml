# The V100's chip as the Quadro GV100 has it, and the base of Volta. Not validated on hardware. Sources:
#   [accel]  Accel-Sim's tested configuration SM7_GV100 (github.com/accel-sim/gpgpu-sim_distribution)
#   [cuda]   NVIDIA's cuda_occupancy.h, for compute capability 7.0
#   [sheet]  NVIDIA's data sheet
#   [guess]  no source: an estimate in line with the other presets
name: V100
validated: false
compute_capability: 70
clock_mhz: 1447                    # [accel]
launch:                            # [guess]
  latency: 3000
  profiler_share: 0.725            # the H100's
  block_interval: 1
  block_latency: 200
  warp_interval: 1
  lead_blocks: 0
sm:
  count: 80                        # [accel]
  sub_cores: 4                     # [accel]
  scheduler: gto                   # [guess]
  dependencies: auto
  max_threads: 2048                # [accel]
  max_blocks: 32                   # [accel]
  registers: 65536                 # [accel]
  register_unit: 256               # [cuda]
  register_banks: true             # [guess] as on the H100
  branch_latency: 6                # [guess]
  barrier_latency: 18              # [guess]
  barrier_interval: 0              # [guess]
  fence_latency: 300               # [guess]
  gpcs: 6                          # [guess]
  cluster_latency: 200             # [guess] the card has no clusters
pipelines:
  integer: {latency: 4, interval: 2}           # [accel]
  integer_multiply: {latency: 5, interval: 2}  # [accel]
  fp16: {latency: 6, interval: 2}              # [guess]
  fp32: {latency: 4, interval: 2}              # [accel]
  fp64: {latency: 8, interval: 4}              # [accel]
  special: {latency: 18, interval: 8}          # latency [guess], interval [accel]
  uniform: {latency: 4, interval: 2}           # [guess] the card has no uniform unit
  system: {latency: 24, interval: 4}           # [guess]
  load_store: {latency: 8, interval: 4}        # [guess]
  tensor: {latency: 10, fma_per_cycle: 128, warpgroup_fma_per_cycle: 128, warpgroup_latency: 60}  # latencies [guess], rates [sheet]
shared:
  carve_outs: 0 8 16 32 64 96      # [accel]
  headroom: false                  # [accel]
  reserved_per_block: 0            # [guess]
  banks: 32                        # [accel]
  latency: 20                      # [accel]
  atomic_interval: 2               # [guess]
l1:
  size: 128k                       # [accel]
  reserved: 0                      # [accel]
  unified: true                    # [accel]
  ways: 16                         # [guess]
  latency: 28                      # [accel] 20, and [guess] 8 for issue and write-back
  tags_per_cycle: 4                # [accel]
  queue: 8                         # [guess]
  miss_queue: 512                  # [accel]
  cache_global: true               # [accel]
  replacement: lru                 # [accel]
  set_hash: scrambled              # [guess]
  write_policy: allocate           # [accel]
instruction_cache: {size: 128k, miss_latency: 200, cold_miss_latency: 200, prefetch_lines: 8, line_interval: 8}  # size [accel], rest [guess]
constant_cache: {size: 64k, miss_latency: 200, cold_miss_latency: 200, prefetch_lines: 0, line_interval: 0}      # size [accel], rest [guess]
copy_engine: {latency: 170, bytes_per_cycle: 128}  # [guess] the card has none
interconnect:
  latency: 60                      # [accel] twice this and l2.latency are its 160, and [guess] 10 for queues
  request_bytes_per_cycle: 32      # [accel]
  reply_bytes_per_cycle: 32        # [accel]
  gpc_bytes_per_cycle: 4096        # [accel] has no such limit
  merged_reads: 1                  # [accel]
  merge_cycles: 0                  # unused without merging
l2:
  size: 6m                         # [accel]
  slices: 64                       # [accel]
  partitions: 1                    # [accel]
  ways: 24                         # [accel]
  interleave: 256                  # [accel]
  partition_interleave: 4k         # one partition
  latency: 50                      # see interconnect.latency
  latency_spread: 0                # [accel]
  remote_latency: 0                # one partition
  request_interval: 1              # [accel]
  bytes_per_cycle: 32              # [accel]
  remote_bytes_per_cycle: 1000     # [guess] unused with one partition
  miss_queue: 192                  # [accel]
  fetch_size: 32                   # [accel]
  atomic_interval: 2               # [guess]
  float_atomic_latency: 3          # [guess]
  replacement: lru                 # [accel]
  set_hash: scrambled              # [accel] hashes too, in another way
  stray_share: 0                   # [accel]
  write_policy: write_back         # [accel]
  dirty_share: 1                   # [accel]
  host_copies: normal              # [accel]
  evict_first_share: 1             # unused with normal copies
dram:                              # times are [accel]'s at 850 MHz, in SM cycles
  channels: 32                     # [accel]
  gb_per_second: 870               # [accel]
  efficiency: 0.94                 # [guess]
  banks: 16                        # [accel]
  row_size: 2k                     # [accel]
  latency: 120                     # [accel] 100 and CL
  row_miss_latency: 41             # [accel] RP and RCD
  row_cycle: 68                    # [accel] RC
  activate_interval: 5             # [accel] RRD
  write_activate_interval: 5       # [accel] RRD
  refresh_interval: 5600           # [guess]
  refresh_cycles: 0                # [accel]
  turnaround: 15                   # [guess]
  write_batch: 16                  # [guess]
  size: 32g                        # [sheet]
board:
  link_gb_per_second: 15.75        # [sheet] PCIe 3.0 x16
