name: H100 SXM
validated: false
compute_capability: 90
clock_mhz: 1980
launch:
  latency: 4000
  block_interval: 1
  block_latency: 300
  warp_interval: 1
sm:
  count: 132
  sub_cores: 4
  scheduler: gto
  dependencies: auto
  max_threads: 2048
  max_blocks: 32
  registers: 65536
  register_unit: 256
  branch_latency: 6
  barrier_latency: 18
  fence_latency: 500
  gpcs: 8
  cluster_latency: 200
pipelines:
  integer: {latency: 4, interval: 2}
  integer_multiply: {latency: 4, interval: 2}
  fp16: {latency: 6, interval: 1}
  fp32: {latency: 4, interval: 1}
  fp64: {latency: 8, interval: 2}
  special: {latency: 18, interval: 8}
  uniform: {latency: 4, interval: 2}
  system: {latency: 24, interval: 4}
  load_store: {latency: 8, interval: 4}
  tensor: {latency: 26, fma_per_cycle: 330, warpgroup_fma_per_cycle: 512, warpgroup_latency: 60}
shared:
  carve_outs: 0 8 16 32 64 100 132 164 196 228
  headroom: true
  reserved_per_block: 1k
  banks: 32
  latency: 23
  atomic_interval: 2
l1:
  size: 256k
  unified: true
  ways: 16
  latency: 33
  tags_per_cycle: 4
  queue: 8
  miss_queue: 1024
  cache_global: true
  replacement: lru
  set_hash: scrambled
  write_policy: allocate
instruction_cache: {size: 128k, miss_latency: 300, prefetch_lines: 4, line_interval: 8}
constant_cache: {size: 64k, miss_latency: 200, prefetch_lines: 0, line_interval: 0}
copy_engine: {latency: 170, bytes_per_cycle: 128}
interconnect:
  latency: 80
  request_bytes_per_cycle: 32
  reply_bytes_per_cycle: 64
  merge_cycles: 20
l2:
  size: 50m
  slices: 80
  partitions: 2
  ways: 16
  interleave: 512
  latency: 70
  remote_latency: 200
  bytes_per_cycle: 48
  remote_bytes_per_cycle: 24
  miss_queue: 256
  fetch_size: 64
  atomic_interval: 2
  replacement: lru
  set_hash: scrambled
  write_policy: write_back
  host_copies: evict_first
dram:
  channels: 80
  gb_per_second: 3352
  efficiency: 0.94
  banks: 64
  row_size: 1k
  latency: 230
  row_miss_latency: 55
  row_cycle: 90
  activate_interval: 4
  turnaround: 30
  write_batch: 16
