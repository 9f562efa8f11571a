# The options and their defaults are in runner/workloads/prediction/options.py; docs/prediction.md explains them.
_name_: prediction
