# Micro-benchmarks of the GPU at hand, and an arch file for the simulator. See docs/calibration.md.
_name_: calibration
