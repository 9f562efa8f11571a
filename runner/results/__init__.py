"""The result schema and store, and what reads them. Nothing here knows of CUDA."""
