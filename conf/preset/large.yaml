# @package _global_
# Buffers the size of model weights and KV caches.
sizes: [256m, 1g, 4g]
