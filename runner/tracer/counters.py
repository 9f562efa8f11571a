"""The released name of `runner.tracer.ncu.counters`."""

from runner.tracer.ncu.counters import *  # noqa: F403
