"""The options of `workload=prediction`."""

from dataclasses import dataclass
from pathlib import Path

from runner import InputError, InputPath
from runner.paths import EXPERIMENTS
from runner.prediction.recording import INDEX_NAME, index_of
from runner.workloads.app import App, parse_command

SHIPPED = EXPERIMENTS / "prediction" / "llama_1b_decode"


@dataclass
class Options:
    app: str | None = None
    range: str | None = None
    trace: InputPath | None = None
    save: Path | None = None

    def __post_init__(self) -> None:
        if self.trace is not None and self.app is not None:
            raise InputError("workload.trace and workload.app both name what to predict. Set only one.")
        if self.range is not None and (self.app is None or not self.range):
            raise InputError(
                "workload.range must name an NVTX range of workload.app, for when it is recorded."
            )
        if self.trace is not None and self.trace.name == INDEX_NAME:
            self.trace = InputPath(self.trace.parent)
        # Now, since the identity of a job hashes the whole folder, and a wrong one may be huge.
        if self.trace is not None:
            index_of(self.trace)

    @property
    def program(self) -> App | None:
        return (
            None if self.app is None else App(parse_command(self.app), INDEX_NAME, ("timeline", self.range))
        )

    @property
    def stored(self) -> Path | None:
        """Where the recording is. None while the app has yet to be recorded."""
        return app.cached() if (app := self.program) else self.trace or SHIPPED
