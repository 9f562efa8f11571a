"""`python -m runner simulate TRACE --flags`: shorthand for workload=simulation."""

import argparse
import os
import re

from runner.sweep.overrides import override

_PARALLEL_THREADS = 8
_OVERRIDE = re.compile(r"[+~]{0,2}(hydra[./][\w./]*|[A-Za-z_][\w.]*)=")


def translate(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(
        prog="python -m runner simulate",
        description="Replay a trace on a GPU model. Shorthand for workload=simulation; key=value works too.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "words",
        nargs="*",
        metavar="TRACE",
        help="a trace folder or its index file (default: a shipped trace)",
    )
    parser.add_argument(
        "--parallel",
        action="store_true",
        help=f"use up to {_PARALLEL_THREADS} cores; the results are the same",
    )
    parser.add_argument(
        "--nondeterministic",
        metavar="CYCLES",
        help="let threads run this far ahead: faster, and approximate. Implies --parallel",
    )
    parser.add_argument("--threads", help="use this many cores")
    parser.add_argument("--arch", help="a preset or a YAML file (default: chosen from the trace)")
    parser.add_argument("--output", help="the run's folder")
    parser.add_argument("-m", "--multirun", action="store_true", help="make a job of each value of key=a,b")
    flags = parser.parse_intermixed_args(arguments)

    overrides = [word for word in flags.words if _OVERRIDE.match(word) and not os.path.exists(word)]  # noqa: PTH110 - never raises
    traces = [word for word in flags.words if word not in overrides]
    if len(traces) > 1:
        parser.error(f"name one trace, not {len(traces)}. To sweep several: workload.trace=a,b -m")
    if flags.threads is None and (flags.parallel or flags.nondeterministic is not None):
        flags.threads = str(min(_PARALLEL_THREADS, len(os.sched_getaffinity(0))))
    values = {
        "workload.trace": traces[0] if traces else None,
        "workload.run_ahead": flags.nondeterministic,
        "threads": flags.threads,
        "arch": flags.arch,
        "output": flags.output,
    }
    translated = [override(key, text) for key, text in values.items() if text is not None]
    return ["workload=simulation", *translated, *overrides, *["-m"] * flags.multirun]
