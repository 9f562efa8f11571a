# The Pascal TITAN X. Not validated on hardware. Sources:
#   [accel]  Accel-Sim's tested configuration SM6_TITANX (github.com/accel-sim/gpgpu-sim_distribution)
#   [sheet]  NVIDIA's data sheet
#   [guess]  no source: an estimate in line with the other presets
# What is not listed here is taken over from the V100. Pascal's dual issue is not modelled.
defaults: [v100, _self_]
name: TITAN X (Pascal)
compute_capability: 61
clock_mhz: 1417                    # [accel]
sm:
  count: 28                        # [accel]
pipelines:
  integer: {latency: 6, interval: 1}           # latency [guess], interval [accel]
  integer_multiply: {latency: 6, interval: 1}  # latency [guess], interval [accel]
  fp16: {latency: 12, interval: 128}           # latency [guess], interval [guess]
  fp32: {latency: 6, interval: 1}              # latency [guess], interval [accel]
  fp64: {latency: 48, interval: 32}            # latency [guess], interval [guess]
  special: {latency: 20, interval: 4}          # [accel]
shared:
  carve_outs: "96"                 # [accel]
  latency: 24                      # [accel]
l1:
  size: 48k                        # [accel]
  unified: false                   # [accel]
  latency: 82                      # [accel]
  tags_per_cycle: 2                # [accel]
  miss_queue: 256                  # [accel]
  cache_global: false              # [accel]
  write_policy: no_allocate        # [accel]
interconnect:
  latency: 45                      # [accel] twice this and l2.latency are its 120, and [guess] 10 for queues
l2:
  size: 3m                         # [accel]
  slices: 24                       # [accel]
  ways: 16                         # [accel]
  latency: 40                      # see interconnect.latency
  miss_queue: 256                  # [accel]
dram:                              # times are [accel]'s at 2,500 MHz, in SM cycles
  channels: 12                     # [accel]
  gb_per_second: 480               # [accel]
  latency: 109                     # [accel] 100 and CL
  row_miss_latency: 18             # [accel] RP and RCD
  row_cycle: 29                    # [accel] RC
  activate_interval: 4.5           # [accel] RRD
  write_activate_interval: 4.5     # [accel] RRD
  size: 12g                        # [sheet]
