# Not validated on hardware. Sources:
#   [sheet]  NVIDIA's stated figures for the card
#   [guess]  no source: an estimate in line with the other presets
defaults: [a100, _self_]
name: A100 PCIe 40 GB
dram:
  gb_per_second: 1555              # [sheet]
  size: 40g                        # [sheet]
board:
  tensor_clock_mhz: 1088           # [guess] 250 W: midway between the base clock, 765, and the boost clock
