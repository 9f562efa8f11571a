"""Times a user's own function. docs/callable.md is the manual."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import runner
from runner.errors import suggestion
from runner.workloads.callable.target import Target

_KEYS = ("run", "flops", "bytes", "dtype", "check", "stream", "case")


@dataclass
class Options:
    target: str  # FILE.py:FUNCTION or MODULE:FUNCTION
    args: dict[str, Any] = field(default_factory=dict)
    l2: Literal["cold", "warm"] = "cold"
    launch: Literal["eager", "graph"] = "eager"


def check(options: Options, settings: runner.Settings) -> None:
    Target(options.target).check(options.args)
    if settings.device == "host" and (options.l2, options.launch) != ("cold", "eager"):
        raise runner.InputError("workload.l2 and workload.launch need a GPU; this runs on the host.")
    if settings.gpu:
        from runner.device import nvrtc_version

        nvrtc_version()


@runner.register(
    "callable",
    Options,
    uses=["device", "iters", "warmup"],
    defaults={"iters": "auto", "warmup": 3},
    check=check,
    inputs=lambda options: Target(options.target).files(),
    selectors=["workload.l2", "workload.launch"],  # rows name their own
    headline=[
        *("device_time", "host_time", "flops", "flops_of_peak", "bandwidth", "bandwidth_of_peak"),
        *("graph_gain", "break_even"),
    ],
)
def time_callable(options: Options, job: "runner.Job") -> None:
    """Your own PyTorch, Triton, CuPy or CUDA code, timed on the device."""
    returned = Target(options.target).call(options.args)
    cases = []
    for item in returned if isinstance(returned, Iterator | list | tuple) else [returned]:
        work = _described(item, options.target)
        if (case := dict(work.pop("case", {}))) in cases:
            raise runner.InputError(
                f"{options.target} gives several things to time, and two have the same case. "
                "Tell them apart, as in dict(run=..., case=dict(block=64))."
            )
        cases.append(case)
        job.measure(work.pop("run"), l2=options.l2, launch=options.launch, **work, **case)
    if not cases:
        job.skip(f"{options.target} gave nothing to time.")


def _described(item: object, target: str) -> dict[str, Any]:
    work = dict(item) if isinstance(item, Mapping) else {"run": item}
    for key in work.keys() - set(_KEYS):
        raise runner.InputError(f"{target} returned the unknown key {key!r}. {suggestion(str(key), _KEYS)}")
    if not callable(work.get("run")):
        raise runner.InputError(
            f"{target} must return what to time: a function, such as `lambda: a @ b`, or dict(run=function). "
            f"It gave {'run=' * isinstance(item, Mapping)}{type(work.get('run')).__name__}."
        )
    return work
