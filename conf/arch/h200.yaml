defaults: [h100, _self_]
name: H200
validated: false
l2:
  size: 60m
  slices: 96
dram:
  channels: 96
  gb_per_second: 4814
