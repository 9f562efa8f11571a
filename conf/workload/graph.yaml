# The options and their defaults are in runner/workloads/graph/options.py; docs/graph.md explains them.
_name_: graph
