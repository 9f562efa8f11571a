"""A model of PyTorch's caching allocator, needing neither a GPU nor PyTorch. docs/fit.md has its rules."""
