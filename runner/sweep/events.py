"""Messages from a job's processes to the sweep: one JSON object a line, over a pipe."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from runner.results.status import Status
from runner.sweep.spec import JobSpec

OnWait = Callable[[str], None]


class Listener:
    """What a launcher tells about its jobs. By default nothing is done with it."""

    def waiting(self, spec: JobSpec, reason: str) -> None: ...

    def progressed(self, spec: JobSpec, fraction: float, doing: str) -> None: ...

    def ended(self, spec: JobSpec, status: Status) -> None: ...

    def tick(self) -> None: ...

    def say(self, message: str) -> None: ...


def send(descriptor: int, **event: Any) -> None:
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb", closefd=False) as pipe:
        pipe.write(json.dumps(event).encode() + b"\n")
