# The H100's chip with more L2 and faster memory, driver 580, clocks left alone. Validated on hardware: docs/validation.md.
# Most of what calibration finds is within 6% of the H100's, and is left as it is there.
# The sources are as in h100.yaml, and:
#   [accel]   the slices that Accel-Sim's authors count on the card (accel-sim/accel-sim-framework)
defaults: [h100, _self_]
name: H200
validated: true
launch:
  latency: 2950                    # [fit] an empty kernel gives 2,824
  profiler_share: 0.687            # [probe] 1.02 µs, by the launches of four PyTorch models under both profilers
l2:
  size: 60m                        # [driver]
  slices: 96                       # [accel] three cards were found to use 94
  partition_xor: 85                # [probe] address bits 13, 15, 17 and 19, beside bit 12
  # [probe] The card divides by 47. This and the next are fitted to the busiest slices in its map of 96 MiB.
  slice_xor: 1188 908 666 813 1600 7 1693 1903 226 692 191
  mirror_xor: 238
  request_interval: 1.22           # [measured]
  bytes_per_cycle: 50              # [measured]
  remote_bytes_per_cycle: 1290     # [probe] a link as the H100's for each two slices
dram:
  channels: 96                     # [guess] one for each slice
  gb_per_second: 4814              # [driver]
  latency: 217                     # [measured]
  size: 141g                       # [sheet]
