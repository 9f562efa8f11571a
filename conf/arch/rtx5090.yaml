# The base of RTX Blackwell. No such card has been measured. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [guess]  no source: an estimate
defaults: [rtx4090, _self_]
name: RTX 5090
compute_capability: 120
clock_mhz: 2407                    # [sheet] 105 TFLOP/s in FP32 and TF32, 210 in FP16, 419 in FP8, 838 in INT8
sm:
  count: 170                       # [sheet]
pipelines:
  tensor: {rates: {fp4: 8}}        # [sheet] 1,676 TFLOP/s
l2:
  size: 96m                        # [sheet]
  slices: 64                       # [guess] two for each channel, as on the RTX 3070
dram:
  channels: 32                     # [sheet] 512 bits of GDDR7
  gb_per_second: 1792              # [sheet]
  size: 32g                        # [sheet]
board:
  link_gb_per_second: 63           # [sheet] PCIe 5.0 x16
