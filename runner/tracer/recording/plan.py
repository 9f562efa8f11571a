"""Tells the injected library which launches to record, in the form that native/plan.h reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from runner.traces import Kernel


class Pick(NamedTuple):
    id: int  # that the launch gets in the trace
    kernel: Kernel
    occurrence: int  # how many launches of this name, grid and block come before it in the region
    blocks: int  # the first so many are recorded, rounded up to whole clusters


def write_plan(picks: Sequence[Pick], folder: Path) -> dict[str, str]:
    """Returns the variables that put the plan in force."""
    rows = (
        (id, occurrence, blocks, *kernel.grid, *kernel.block, kernel.mangled_name)
        for id, kernel, occurrence, blocks in picks
    )
    path = folder.absolute() / "plan"
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return {"RUNNER_TRACE_PLAN": str(path), "RUNNER_TRACE_COUNT": str(len(picks))}
