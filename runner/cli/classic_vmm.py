"""`python -m runner vmm --flags`: the classic flags, translated to overrides."""

import argparse

from runner.sweep.overrides import override


def translate(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(
        prog="python -m runner vmm",
        description="Latency of CUDA's virtual memory calls: workload=vmm. key=value works too.",
    )
    parser.add_argument("--device", help="a CUDA ordinal, any or host (default: auto)")
    parser.add_argument("--iters", help="timed iterations for each thread (default: 100)")
    parser.add_argument("--warmup", help="untimed iterations first (default: 10)")
    parser.add_argument("--threads", help="host threads (default: 1)")
    parser.add_argument("--sizes", help="such as 1m,8m,64m (default: 2m,8m,64m)")
    parser.add_argument("--csv", help="also append the classic CSV to this file")
    parser.add_argument("--output", help="the run's folder")
    parser.add_argument("--min-granularity", action="store_true", help="round to the minimum granularity")
    flags, others = parser.parse_known_args(arguments)
    values = vars(flags) | {"granularity": "minimum" if flags.min_granularity else None}
    return [
        "workload=vmm",
        *(override(key, text) for key, text in values.items() if isinstance(text, str)),
        *others,
    ]
