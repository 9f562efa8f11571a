"""`workload.by_instruction`: where in a kernel its warps wait."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache

import numpy as np
import pyarrow as pa

from runner import Job
from runner.simulator import KernelResult
from runner.traces import Instruction, KernelFile
from runner.traces.kernel_file import KERNELS_CACHED
from runner.workloads.simulation.details.launch_table import LaunchTable
from runner.workloads.simulation.details.listing import Listing
from runner.workloads.simulation.details.profile import COUNTERS, Profile, operands_of

_KERNELS_LISTED = 5
_KERNELS_TABULATED = _WORST = 3
_STATIC = pa.schema(
    {
        "pc": pa.int64(),
        "opcode": pa.string(),
        "operands": pa.string(),
        "file": pa.string(),
        "line": pa.int64(),
    }
)
_COLUMNS = {
    **{field.name: field.type for field in _STATIC},
    **dict.fromkeys(COUNTERS, pa.int64()),
    "waits_for": pa.list_(pa.int64()),
}


class ByInstruction:
    def __init__(self, job: Job, files: ExitStack) -> None:
        self._job = job
        self._table = files.enter_context(closing(LaunchTable(job.folder / "instructions.parquet", _COLUMNS)))
        self._profiles: dict[str, dict[int, Profile]] = {}  # by name, then by `_identity`

    def add(self, launch_id: int, kernel: KernelFile, result: KernelResult) -> None:
        name, code = kernel.header.name, kernel.instructions
        profiles = self._profiles.setdefault(name, {})
        if (identity := _identity(code)) not in profiles:
            profiles[identity] = Profile(kernel, self._job.groups["arch"].sm.dependencies == "auto")
        counts = {key: np.array([one[key] for one in result.instructions], np.int64) for key in COUNTERS}
        profiles[identity].add(kernel, counts)

        executed, awaited = np.flatnonzero(counts["warp_instructions"]), profiles[identity].awaited(counts)
        columns = dict(zip(_STATIC.names, _described(code).take(executed).columns, strict=True))
        columns |= {key: values[executed] for key, values in counts.items()}
        columns["waits_for"] = [[code[load].pc for load in awaited.get(at, ())] for at in executed.tolist()]
        self._table.add(launch_id, name, columns)

    def report(self, labels: Mapping[str, str]) -> None:
        job, shown = self._job, {}
        for name, label in labels.items():
            for number, profile in enumerate(self._profiles[name].values(), 1):
                shown[label if number == 1 else f"{label} (code {number})"] = profile
        listings = {label: Listing(shown[label]) for label in list(shown)[:_KERNELS_LISTED]}
        for label in list(listings)[:_KERNELS_TABULATED]:
            for cells in listings[label].worst(_WORST):
                job.tabulate("Where warps wait longest", {"kernel": label, **cells})
        for label in list(listings)[:_KERNELS_TABULATED]:
            for cells in listings[label].wasteful(_WORST):
                job.tabulate("Conflicting and scattered accesses", {"kernel": label, **cells})
        texts = [listing.text(label) for label, listing in listings.items()]
        if len(shown) > len(listings):
            texts.append(f"These are the {len(listings)} longest of {len(shown)} kernels.\n")
        (job.folder / "listing.txt").write_text("\n".join(texts), "utf-8")
        job.show("Stalls by instruction", "listing.txt")
        job.note("The job's folder has listing.txt, and every launch's counters in instructions.parquet.")
        if not all(any(one.location for one in shown[label].code) for label in listings):
            job.note("For source lines, compile with nvcc -lineinfo and trace the program again.")


@lru_cache(maxsize=KERNELS_CACHED)
def _identity(code: Sequence[Instruction]) -> int:
    """The tracer describes an instruction more fully in a launch that runs it, so tables differ."""
    return hash(tuple((one.pc, one.opcode, one.destinations, one.sources) for one in code))


@lru_cache(maxsize=KERNELS_CACHED)
def _described(code: Sequence[Instruction]) -> pa.Table:
    rows = [(one.pc, one.opcode, operands_of(one), *(one.location or (None, 0))) for one in code]
    return pa.Table.from_pylist([dict(zip(_STATIC.names, row, strict=True)) for row in rows], _STATIC)
