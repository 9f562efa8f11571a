"""What a replay and the model both say about the log that they were given."""

import runner
from runner.memory.logs import AllocationLog
from runner.memory.logs.model import FAILED_REQUESTS
from runner.units import format_size


def tell_about_log(job: "runner.Job", log: AllocationLog, fate_of_caught_failures: str) -> None:
    for note in log.notes:
        if FAILED_REQUESTS not in note:  # each scenario says what it does with them
            job.note(note)
    for warning in log.warnings:
        job.warn(warning)
    if caught := log.caught_failures:
        job.warn(
            f"The program carried on after running out of memory (failed requests: {len(caught):,}, the "
            f"largest for {format_size(max(failure.size for failure in caught))}). {fate_of_caught_failures}"
        )
