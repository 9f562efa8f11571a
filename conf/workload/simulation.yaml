# The options and their defaults are in runner/workloads/simulation/options.py; docs/simulation.md explains them.
_name_: simulation
