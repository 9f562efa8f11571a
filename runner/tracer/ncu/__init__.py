"""Running Nsight Compute and reading its output."""
