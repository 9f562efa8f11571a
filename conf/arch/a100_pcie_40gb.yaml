# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's data sheet or architecture whitepaper; tensor figures are dense, with FP32 sums
#   [guess]  no source: an estimate
defaults: [a100, _self_]
name: A100 PCIe 40 GB
dram:
  gb_per_second: 1555              # [sheet]
  size: 40g                        # [sheet]
board:
  tensor_clock_mhz: 1088           # [guess] 250 W: midway between a base clock of 765 and the boost clock
