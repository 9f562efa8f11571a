# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's stated figures for the card
#   [guess]  no source: an estimate in line with the other presets
defaults: [h100, _self_]
name: B200
validated: false
compute_capability: 100
clock_mhz: 1980                    # [sheet] 75 TFLOP/s in FP32
sm:
  count: 148                       # [sheet]
pipelines:
  tensor: {fma_per_cycle: 512, warpgroup_fma_per_cycle: 1024}  # mma.sync [guess]; [sheet] 2.25 PFLOP/s in FP16
interconnect:
  gpc_bytes_per_cycle: 800         # [guess]
l2:
  size: 126m                       # [sheet]
  slices: 160                      # [guess] twice the H100's, for two dies
  remote_bytes_per_cycle: 2500     # [guess]
dram:
  channels: 160                    # [guess]
  gb_per_second: 7700              # [sheet]
  size: 180g                       # [sheet]
board:
  tensor_clock_mhz: 1860           # [sheet] the clock of that FP16 figure
