"""Accel-Sim's trace folders: a list of copies and launches, and a file for each launch."""

from runner.traces.accel_sim.index import INDEX_NAME, indexes_in, read_index

__all__ = ["INDEX_NAME", "indexes_in", "read_index"]
