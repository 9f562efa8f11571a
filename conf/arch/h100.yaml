name: H100 SXM
validated: false
compute_capability: 90
clock_mhz: 1980
launch:
  latency: 3820
  block_interval: 1.19
  block_latency: 300
  warp_interval: 1
  lead_blocks: 7
sm:
  count: 132
  sub_cores: 4
  scheduler: gto
  dependencies: auto
  max_threads: 2048
  max_blocks: 32
  registers: 65536
  register_unit: 256
  register_banks: true
  branch_latency: 6
  barrier_latency: 14
  barrier_interval: 2
  fence_latency: 680
  gpcs: 8
  cluster_latency: 200
pipelines:
  integer: {latency: 4, interval: 2}
  integer_multiply: {latency: 4, interval: 2}
  fp16: {latency: 8, interval: 1}
  fp32: {latency: 4, interval: 1}
  fp64: {latency: 8, interval: 2}
  special: {latency: 17, interval: 8}
  uniform: {latency: 4, interval: 2}
  system: {latency: 24, interval: 4}
  load_store: {latency: 8, interval: 4}
  tensor: {latency: 18, fma_per_cycle: 341, warpgroup_fma_per_cycle: 512, warpgroup_latency: 74}
shared:
  carve_outs: 0 8 16 32 64 100 132 164 196 228
  headroom: true
  reserved_per_block: 1k
  banks: 32
  latency: 23
  atomic_interval: 1
l1:
  size: 256k
  reserved: 8k
  unified: true
  ways: 16
  latency: 32
  tags_per_cycle: 4
  queue: 8
  miss_queue: 640
  cache_global: true
  replacement: lru
  set_hash: scrambled
  write_policy: allocate
instruction_cache: {size: 128k, miss_latency: 250, cold_miss_latency: 750, prefetch_lines: 32, line_interval: 20}
constant_cache: {size: 64k, miss_latency: 150, cold_miss_latency: 200, prefetch_lines: 0, line_interval: 0}
copy_engine: {latency: 170, bytes_per_cycle: 128}
interconnect:
  latency: 85
  request_bytes_per_cycle: 32
  reply_bytes_per_cycle: 118
  gpc_bytes_per_cycle: 505
  merge_cycles: 20
l2:
  size: 50m
  slices: 80
  partitions: 2
  ways: 16
  interleave: 512
  partition_interleave: 4k
  latency: 74
  latency_spread: 25
  remote_latency: 183
  request_interval: 1.19
  bytes_per_cycle: 54
  remote_bytes_per_cycle: 1040
  miss_queue: 256
  fetch_size: 64
  atomic_interval: 1.45
  float_atomic_latency: 3.5
  replacement: lru
  set_hash: scrambled
  write_policy: write_back
  dirty_share: 0.475
  host_copies: evict_first
  evict_first_share: 0.78
dram:
  channels: 80
  gb_per_second: 3352
  efficiency: 0.95
  banks: 64
  row_size: 1k
  latency: 240
  row_miss_latency: 55
  row_cycle: 90
  activate_interval: 5
  write_activate_interval: 6.5
  refresh_interval: 4000
  refresh_cycles: 400
  turnaround: 25
  write_batch: 64
