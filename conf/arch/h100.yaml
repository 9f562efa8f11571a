# The H100 SXM with 80 GB of HBM3, driver 580, clocks left alone. Validated on hardware: docs/validation.md. Sources:
#   [driver]    the card's attributes
#   [measured]  workload=calibration on the card
#   [probe]     a one-off micro-benchmark of that mechanism on the card; calibration does not repeat it
#   [samples]   Nsight Compute's PC samples of the validation study's kernels
#   [fit]       chosen to match the counters of the validation study's probes and tuning kernels
#   [accel]     Accel-Sim's tested configuration SM90_H100 (github.com/accel-sim/gpgpu-sim_distribution)
#   [cuda]      NVIDIA's cuda_occupancy.h
#   [sheet]     NVIDIA's data sheet
#   [guess]     no source: an estimate
name: H100 SXM
validated: true
compute_capability: 90             # [driver]
clock_mhz: 1980                    # [measured]
launch:
  latency: 4040                    # [measured] an empty kernel, less what the model itself gives it
  profiler_share: 0.686            # [probe] 1.4 µs, by the launches of four PyTorch models under both profilers
  block_interval: 1.19             # [measured]
  block_latency: 300               # [probe]
  retire_cycles: 3                 # [fit] on 64 SMs of an H200; empty kernels give 3.4 to 4.1
  warp_interval: 1.6               # [fit]
  lead_blocks: 8                   # [probe] on both cards
sm:
  count: 132                       # [driver]
  sub_cores: 4                     # [accel]
  scheduler: gtob                  # [probe]
  dependencies: auto
  max_threads: 2048                # [driver]
  max_blocks: 32                   # [driver]
  registers: 65536                 # [driver]
  register_unit: 256               # [cuda]
  register_banks: true             # [probe]
  operand_buffer: 1                # [fit]
  late_results: true               # [probe]
  branch_latency: 6                # [fit]
  join_latency: 9                  # [samples]
  switch_latency: 7                # [samples]
  yield_latency: 43                # [samples]
  break_latency: 8                 # [samples]
  indirect_latency: 40             # [samples]
  to_uniform_latency: 11           # [samples]
  range_check_latency: 10          # [samples]
  wide_product_latency: 4          # [probe] on an H200, as is the next
  reduce_latency: 13
  frees_each_warp: true            # [fit] to three kernels whose warps end at different times
  barrier_deferral: 6              # [samples]
  barrier_latency: 14              # [measured]
  barrier_interval: 2              # [measured]
  fence_latency: 680               # [probe]
  gpcs: 8                          # [probe]
  cpcs: 3                          # [probe] on an H200
  cluster_latency: 200             # [guess]
pipelines:
  integer: {latency: 4, interval: 2}           # [measured]
  integer_multiply: {latency: 4, interval: 2}  # [measured]
  fp16: {latency: 8, interval: 1}              # [measured]
  fp32: {latency: 4, interval: 1}              # [measured]
  fp64: {latency: 8, interval: 2}              # [measured]
  special: {latency: 17, interval: 8}          # [measured]
  uniform: {latency: 4, interval: 2}           # [guess]
  system: {latency: 24, interval: 6}           # latency [guess], interval [fit]; an H200's probe gives 6.5
  load_store: {latency: 8, interval: 4}        # latency [guess], interval [measured]
  tensor: {latency: 18, fma_per_cycle: 341, warpgroup_fma_per_cycle: 512, warpgroup_latency: 74}  # [measured]
shared:
  carve_outs: 0 8 16 32 64 100 132 164 196 228  # [cuda]
  headroom: true                   # [fit]
  reserved_per_block: 1k           # [driver]
  banks: 32                        # [measured]
  latency: 23                      # [measured]
  atomic_interval: 1               # [measured]
  operand_latency: 3               # [probe] on an H200
  generic_interval: 2              # [fit] to one kernel, tensor_staged
l1:
  size: 256k                       # [measured]
  reserved: 7k                     # [probe] on an H200, beside four carve-outs
  unified: true                    # [driver]
  ways: 4                          # [probe] on an H200
  pooled_lines: true               # [probe] on an H200
  latency: 32                      # [measured]
  register_cycles: 2               # [fit]
  tags_per_cycle: 4                # [measured]
  tag_hash_low: 935156352          # [probe] 0x37bd5a80; bits above 29 were not tried
  tag_hash_high: 493546752         # [probe] 0x1d6aed00
  overlap_cycles: 16               # [probe] on an H200
  queue: 15                        # [probe] on an H200
  miss_queue: 640                  # [probe]
  ordered_misses: true             # [probe] on an H200
  waiting_loads: 512               # [probe]
  late_load_interval: 1.6          # [probe]
  late_load_burst: 16              # [fit]
  merge_cycles: 16                 # [probe]
  narrow_merge_cycles: 8           # [probe] on an H200
  narrow_store_cycles: 1           # [probe] from the count of wavefronts
  store_cycles: 2                  # [probe] on an H200
  store_data_latency: 5            # [samples]
  drops_busy_lines: true           # [probe] on an H200. For sectors yet to arrive, [fit] to its counters
  busy_line_cycles: 36             # [fit] to an H200's probes, as is narrow_merge_entries
  merge_entries: 27                # [probe]
  narrow_merge_entries: 1.7
  cache_global: true               # [measured]
  replacement: lru                 # [probe] on an H200
  set_hash: xor                    # [probe] on an H200, as is the next
  set_xor: 113 27 374 329 57 481 477 238 404 141 428 244 303 130
  write_policy: allocate           # [fit]
instruction_cache:
  size: 128k                       # [accel]
  miss_latency: 130                # [fit]
  cold_miss_latency: 600           # [fit]
  near_size: 32k                   # [fit]
  far_miss_latency: 400            # [fit]
  prefetch_lines: 32               # [fit]
  line_interval: 20                # [probe]
constant_cache:
  size: 64k                        # [accel]
  miss_latency: 110                # [fit]
  cold_miss_latency: 110           # [fit]
  prefetch_lines: 0                # [guess]
  line_interval: 0                 # unused without prefetching
  data_miss_latency: 460           # [fit] to tables just copied in; one that lies in DRAM takes 620
  data_fetch_size: 256             # [probe]
  load_interval: 2                 # [probe]
  address_latency: 12              # [fit] to one kernel, constant_table_checksum
  indexed_size: 2560               # [probe] from hit rates; some of it may be lines on their way
  uniform_size: 512                # [guess] less than 1 KiB, by a probe
  refill_latency: 72               # [probe]
  refill_interval: 2               # [probe]
copy_engine:
  latency: 200                     # [fit]
  bytes_per_cycle: 128             # [guess]
  miss_queue: 512                  # [fit]
  first_latency: 300               # [fit]
interconnect:
  latency: 85                      # [measured] only twice this plus l2.latency can be seen
  request_bytes_per_cycle: 32      # [measured]
  reply_bytes_per_cycle: 118       # [probe]
  gpc_bytes_per_cycle: 616         # [probe] on an H200
  gpc_request_bytes_per_cycle: 420 # [probe] on an H200
  mask_cycles: 0.15                # [fit] to an H200's probes
  merged_reads: 4                  # [probe]
  merge_cycles: 20                 # [fit]
  merge_entries: 512               # [guess]
l2:
  size: 50m                        # [driver]
  slices: 80                       # [probe] from the rate of random reads
  partitions: 2                    # [measured]
  ways: 16                         # [guess]
  interleave: 512                  # [probe]
  pair_interleave: 256             # [probe]
  partition_interleave: 4k         # [probe]
  partition_xor: 89                # [probe] address bits 13, 16, 17 and 19, beside bit 12
  # [probe] The card has eight linear classes of five slices. This and the next are fitted to its map of 96 MiB.
  slice_xor: 144 16 1396 1909 24 465 146 1540 1576 1337 753
  mirror_xor: 2036
  latency: 74                      # see interconnect.latency
  latency_spread: 25               # [probe]
  loaded_latency: 150              # [fit] to an H200's probes of the L2 and DRAM under load
  remote_latency: 183              # [probe]
  request_interval: 1.19           # [probe] one cycle of the L2's own clock
  write_interval: 1.35             # [probe] on an H200
  write_hold_cycles: 130           # [probe] on an H200, as is the next
  remote_write_hold_cycles: 10
  bytes_per_cycle: 54              # [guess] 64 B in each of those
  remote_bytes_per_cycle: 1100     # [probe] 20 links, of 0.86 packets a cycle each way
  slices_per_link: 2               # [probe]
  remote_mask_bytes: 16            # [fit]
  miss_queue: 256                  # [guess]
  fetch_size: 64                   # [probe]
  atomic_interval: 1.45            # [probe]
  remote_atomic_latency: 30        # [probe]
  atomic_forward_share: 0.65       # [fit] this and the next five to probes of popular words and large tables, on both cards
  atomic_miss_cycles: 1.2
  atomic_write_back_cycles: 8.5
  atomic_queues: 8
  atomics_per_line: 28
  atomic_miss_latency: 260
  float_atomic_latency: 3.5        # [measured]
  fp64_atomic_passes: 2            # [probe]
  replacement: lru                 # [measured]
  set_hash: scrambled              # [guess]
  stray_share: 0.06                # [fit]
  write_policy: write_back         # [probe]
  dirty_share: 0.475               # [probe]
  partial_share: 0.125             # [probe] on an H200
  fill_conflict_cycles: 24         # [fit]
  host_copies: evict_first         # [probe]
  evict_first_share: 0.8           # [fit]
  memset_interleave: 4k            # [guess]
dram:
  channels: 80                     # [accel]
  gb_per_second: 3352              # [driver]
  efficiency: 0.975                # [measured] apart from activate_bus_cycles
  banks: 64                        # [guess]
  row_size: 1k                     # [guess]
  latency: 240                     # [measured] less row_miss_latency and the mean wait for refresh
  row_miss_latency: 55             # [guess]
  open_row_cycles: 50              # [fit] on an H200, a light stream waits as long as a random read
  queued_rows: 2                   # [guess]
  row_cycle: 90                    # [guess]
  activate_interval: 5             # [measured] from the rate of random reads
  write_activate_interval: 9       # [fit]
  activate_bus_cycles: 1.2         # [fit]
  refresh_interval: 3900           # [probe] on an H200, as is the next
  refresh_cycles: 520
  turnaround: 40                   # [fit]
  write_batch: 128                 # [fit]
  size: 80g                        # [sheet]
board:
  link_gb_per_second: 63           # [sheet] PCIe 5.0 x16
  tensor_clock_mhz: 1820           # [probe]
