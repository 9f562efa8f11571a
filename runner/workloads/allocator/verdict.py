"""The answer of a replay: which allocator to use, by time and memory together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import runner
from runner.units import format_size
from runner.workloads.allocator.contenders import Contender
from runner.workloads.allocator.limit import Limit

# Twice the time has to save a tenth of the memory.
_TIME_EXPONENT = -math.log2(0.9)


@dataclass(frozen=True)
class Result:
    contender: Contender
    microseconds: float = math.nan
    reserved: int | None = None
    failed_event: int | None = None

    @property
    def cost(self) -> float:
        return (self.reserved or math.inf) * math.pow(self.microseconds, _TIME_EXPONENT)


def give_answer(job: "runner.Job", results: Sequence[Result], limit: Limit, cut_short: bool) -> None:
    """The sentences hold no times, so that repeats which agree say them once."""
    ran = sorted((result for result in results if result.failed_event is None), key=lambda one: one.cost)
    failed = [result for result in results if result.failed_event is not None]
    if len(counted := [result for result in ran if result.reserved]) > 1:
        among = "" if len(counted) == len(ran) else f"Among {_names(counted)}: "
        job.answer(among + _recommendation(counted))
    if len(ran) > 1 and (uncounted := [result for result in ran if not result.reserved]):
        job.answer(f"Not ranked, for want of a count of reserved bytes: {_names(uncounted)}.")
    where = f"in {limit}" if limit.size else f"on {job.device.label}"
    if failed:
        job.answer(f"It does not fit {where} with {_names(failed)}.")
    if ran and (failed or limit.size):
        job.answer(f"{'The recorded part' if cut_short else 'It'} fits {where} with {_names(ran)}.")
    if cut_short:
        job.answer(
            "The recording ends in a failed request, which was replayed too. The rest of the program is "
            "unknown, and may need more. workload.scenario=fit tells why PyTorch failed there."
        )
    for result in (*ran, *failed):
        job.tabulate(f"Replayed on {job.device.label}", _cells(result), row=result.contender.label)


def _recommendation(ran: Sequence[Result]) -> str:
    best = min(ran, key=lambda result: result.cost)
    fastest = min(ran, key=lambda result: result.microseconds)
    smallest = min(ran, key=lambda result: (result.reserved, result.microseconds))
    if best is fastest is smallest:
        return f"Use {best.contender.label}: it is the fastest, and holds the least memory."
    parts = [f"Use {best.contender.label}, which is the best for time and memory together."]
    if smallest is not best:
        parts.append(f"{smallest.contender.label} holds less, but not by enough for the time that it takes.")
    if fastest is not best:
        parts.append(f"{fastest.contender.label} is faster, but not by enough for the memory that it holds.")
    return " ".join(parts)


def _names(results: Sequence[Result]) -> str:
    return ", ".join(sorted(result.contender.label for result in results))


def _cells(result: Result) -> dict[str, str]:
    if result.failed_event is not None:
        when = f"at event {result.failed_event:,}" if result.failed_event else "before the first event"
        return {"peak reserved": f"out of memory {when}"}
    return {
        "peak reserved": format_size(result.reserved) if result.reserved else "unknown",
        "time": f"{result.microseconds / 1e3:,.{1 if result.microseconds > 1e3 else 3}f} ms",
        "called from": "C" if result.contender.timer == "native" else "Python",
    }
