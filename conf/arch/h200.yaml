# The H100's chip with more L2 and faster memory. Not validated on hardware; workload=calibration measures one. Sources:
#   [sheet]  NVIDIA's data sheet
#   [accel]  the slices that Accel-Sim's authors count on the card (accel-sim/accel-sim-framework)
#   [guess]  no source: the H100's figure, scaled by that count
defaults: [h100, _self_]
name: H200
validated: false
l2:
  size: 60m                        # [guess]
  slices: 96                       # [accel]
  remote_bytes_per_cycle: 1248     # [guess]
dram:
  channels: 96                     # [guess]
  gb_per_second: 4800              # [sheet]
  size: 141g                       # [sheet]
