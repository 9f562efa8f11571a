"""A kernel's instructions as people read them: the worst few, and all in order."""

from pathlib import PurePosixPath

import numpy as np

from runner.results.display import counted, format_number, shorten
from runner.simulator.bottleneck import CONFLICTED
from runner.traces import Instruction
from runner.traces.model import WARP_SIZE, Record
from runner.workloads.simulation.details.profile import STALLS, Profile, operands_of

MAX_LINES = 400
_CONTEXT = 3  # lines before and after a stall, where a listing has to be cut
_BAR = 10
_LOADS_NAMED = 2
_REASONS = {
    "stall_dependency": "arithmetic",
    "stall_memory": "memory",
    "stall_shared_memory": "shared memory",
    "stall_barrier": "other warps",
    "stall_fetch": "code or constants",
    "busy_stall_load_store": "load/store queue",
    "busy_stall_pipeline": "its pipeline",
    "busy_stall_not_selected": "its turn",
}
_NUMBERS = {"stalls", "executed", "lanes", "sectors", "conflicts"}


class Listing:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._code, self._counts = profile, profile.code, profile.counts
        self._awaited = profile.awaited(profile.counts)
        stalls = profile.stalls
        self._shares = stalls / max(stalls.sum(), 1)
        self._worst_first = np.argsort(-stalls, kind="stable")[: np.count_nonzero(stalls)].tolist()

    def worst(self, count: int) -> list[dict[str, str]]:
        return [
            _named(self._code[index])
            | {"stalls": f"{self._shares[index]:.0%}", "waits for": self._waits_for(index)}
            for index in self._worst_first[:count]
        ]

    def wasteful(self, count: int) -> list[dict[str, str]]:
        """These fill the queues, so the stalls that they cause show at other instructions."""
        counts, found = self._counts, []
        for index in np.flatnonzero(counts["shared_conflicts"] + counts["sectors"]).tolist():
            if (ways := self._ways(index)) >= CONFLICTED:
                found.append((counts["shared_conflicts"][index], index, f"{ways:.2g}-way bank conflicts"))
            elif scattering := self._scattering(index):
                found.append((counts["sectors"][index], index, scattering))
        found.sort(key=lambda one: -one[0])
        return [
            _named(self._code[index]) | {"executed": f"{counts['warp_instructions'][index]:,}", "with": cost}
            for _, index, cost in found[:count]
        ]

    def text(self, label: str) -> str:
        executed = np.flatnonzero(self._counts["warp_instructions"]).tolist()
        shown = self._cut(executed)
        rows = [self._cells(index) for index in shown]
        widths = {
            name: max(len(name), *(len(row[name]) for row in rows))
            for name in (rows[0] if rows else ())
            if any(row[name] for row in rows)
        }

        def line(cells: dict[str, str]) -> str:
            padded = (f"{cells[name]:{'>' if name in _NUMBERS else '<'}{n}}" for name, n in widths.items())
            return "  ".join(padded).rstrip()

        launches = f"{self._profile.launches:,} launch{'es' * (self._profile.launches > 1)}"
        title = f"{label}: {counted(len(executed), 'instruction')} executed in {launches}"
        if len(shown) < len(executed):
            title += f". These {len(shown)} have {self._shares[shown].sum():.0%} of the stalls"
        lines = [title, line({name: name for name in widths})]
        for before, index, row in zip([*shown[:1], *shown], shown, rows, strict=False):
            lines += ["..."] * (index > before + 1) + [line(row)]
        return "\n".join(lines) + "\n"

    def _cut(self, executed: list[int]) -> list[int]:
        """The worst stalls, each with its neighbours and the loads that it waits for."""
        if len(executed) <= MAX_LINES:
            return executed
        kept: set[int] = set()
        for index in self._worst_first:
            near = {*range(index - _CONTEXT, index + _CONTEXT + 1), *self._awaited.get(index, [])[:_CONTEXT]}
            if len(kept | near) > MAX_LINES:
                break
            kept |= near
        return [index for index in executed if index in kept]

    def _cells(self, index: int) -> dict[str, str]:
        instruction, share = self._code[index], self._shares[index]
        counts = {name: values[index] for name, values in self._counts.items()}
        executions, ways = counts["warp_instructions"], self._ways(index)
        return {
            "PC": _pc(instruction),
            "source": _source(instruction),
            "instruction": shorten(f"{instruction.opcode} {operands_of(instruction)}", 48),
            "stalls": f"{share:.1%}" if share >= 0.0005 else "",
            " ": "\N{FULL BLOCK}" * round(_BAR * share / (self._shares.max() or 1)),
            "waits for": self._waits_for(index) if share >= 0.005 else "",
            "executed": f"{executions:,}",
            "lanes": f"{counts['thread_instructions'] / executions:.0f}",
            "sectors": format_number(counts["sectors"] / executions) if counts["sectors"] else "",
            "conflicts": f"{ways:.2g}-way" if ways >= 1.05 else "",
        }

    def _ways(self, index: int) -> float:
        passes = self._counts["shared_wavefronts"][index]
        return float(passes / max(passes - self._counts["shared_conflicts"][index], 1))

    def _scattering(self, index: int) -> str:
        sectors, lanes = (
            float(self._counts[name][index] / self._counts["warp_instructions"][index])
            for name in ("sectors", "thread_instructions")
        )
        # Lanes of 16 bytes in a row take half a sector each, and one more if they are not aligned.
        if self._code[index].record == Record.BULK_COPY or sectors <= lanes / 2 + 1:
            return ""
        request = f"request of {lanes:.0f} lanes" if round(lanes) < WARP_SIZE else "request"
        return f"{sectors:.0f} sectors for each {request}"

    def _waits_for(self, index: int) -> str:
        reason = max(STALLS, key=lambda name: self._counts[name][index])
        loads = [self._code[load] for load in self._profile.accesses_behind(index, reason)]
        if not loads:
            return _REASONS.get(reason, reason)
        state = "queued " if reason == "busy_stall_load_store" else ""
        names = [f"{state}{load.opcode.partition('.')[0]} at {_pc(load)}" for load in loads]
        if len(loads) == 1 and loads[0].location not in (None, self._code[index].location):
            return f"{names[0]} ({_source(loads[0])})"
        rest = len(names) - _LOADS_NAMED
        return ", ".join(names[:_LOADS_NAMED]) + f" and {rest} more" * (rest > 0)


def _named(instruction: Instruction) -> dict[str, str]:
    source = {"source": _source(instruction)} if instruction.location else {}
    return {"PC": _pc(instruction), "opcode": instruction.opcode, **source}


def _pc(instruction: Instruction) -> str:
    return f"{instruction.pc:#06x}"


def _source(instruction: Instruction) -> str:
    if not instruction.location:
        return ""
    return f"{shorten(PurePosixPath(instruction.location.file).name, 28)}:{instruction.location.line}"
