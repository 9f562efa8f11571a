"""Records the kernels of an unmodified CUDA program as a trace (docs/tracer.md)."""

from runner.tracer.record import Recorded, Selection, finish, job_environment, record
from runner.tracer.tools import missing_tools

__all__ = ["Recorded", "Selection", "finish", "job_environment", "missing_tools", "record"]
