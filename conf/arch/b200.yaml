# The HGX B200, and the base of data-centre Blackwell. No such card has been measured. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [query]  the driver's attributes, as owners of the card have published them
#   [guess]  no source: an estimate
defaults: [h100, _self_]
name: B200
validated: false
compute_capability: 100
clock_mhz: 1980                    # [sheet] by its 75 TFLOP/s in FP32
sm:
  count: 148                       # [query]
pipelines:
  tensor:
    fma_per_cycle: 512             # [guess]
    warpgroup_fma_per_cycle: 1024  # [sheet] 2.25 PFLOP/s in FP16, 1.1 in TF32, 4.5 in FP8 and INT8, 9 in FP4
    rates: {fp64: 0.015625}        # [sheet] no faster than its FP64 pipeline
interconnect:
  gpc_bytes_per_cycle: 800         # [guess]
l2:
  size: 126m                       # [query] 126.5 MiB
  slices: 160                      # [guess] twice the H100's, for two dies
  remote_bytes_per_cycle: 2500     # [guess]
dram:
  channels: 160                    # [guess]
  gb_per_second: 7700              # [sheet]
  size: 180g                       # [sheet]
board:
  tensor_clock_mhz: 1860           # [sheet] by that FP16 figure. At 1,000 W it may hold less
