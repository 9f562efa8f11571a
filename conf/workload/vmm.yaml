# Latency of CUDA's virtual memory calls. `python -m runner list vmm` shows the options.
_name_: vmm
