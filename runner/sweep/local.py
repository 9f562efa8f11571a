"""Running jobs on this machine, each under a keeper of its own."""

import json
import os
import selectors
from collections.abc import Sequence
from contextlib import suppress

from runner.results.status import Status
from runner.sweep import processes
from runner.sweep.events import Listener
from runner.sweep.keeper import STOP, keep
from runner.sweep.spec import JobSpec, Run
from runner.sweep.worker import preload


class _Keeper:
    def __init__(self, run: Run, spec: JobSpec) -> None:
        self.spec = spec
        self.status: Status | None = None
        self._unread = b""
        self.pipe, sending_end = os.pipe()
        try:
            self.pid = processes.fork(lambda: self._child(run, sending_end), STOP)
        finally:
            os.close(sending_end)

    def _child(self, run: Run, sending_end: int) -> None:
        os.close(self.pipe)
        keep(run, self.spec, sending_end)

    def relay(self, listener: Listener) -> bool:
        """Pass on what has arrived. Returns False once the job has nothing more to say."""
        received = os.read(self.pipe, 1 << 16)
        *lines, self._unread = (self._unread + received).split(b"\n")
        for event in map(json.loads, lines):
            if "status" in event:
                self.status = Status.from_json(event["status"], "the keeper's report")
            elif "fault" in event:
                raise RuntimeError(event["fault"])
            elif "waiting" in event:
                listener.waiting(self.spec, event["waiting"])
            else:
                listener.progressed(self.spec, event["progress"], event["doing"])
        return bool(received) and self.status is None

    def reap(self) -> str:
        os.close(self.pipe)
        return processes.describe_exit(os.waitpid(self.pid, 0)[1])


def run_locally(run: Run, specs: Sequence[JobSpec], listener: Listener, fail_fast: bool = False) -> None:
    preload(any(spec.device is not None for spec in specs))
    pending = iter(specs)
    with selectors.DefaultSelector() as running:
        try:
            while True:
                while len(running.get_map()) < run.jobs and (spec := next(pending, None)):
                    keeper = _Keeper(run, spec)
                    running.register(keeper.pipe, selectors.EVENT_READ, keeper)
                if not running.get_map():
                    return
                for key, _ in running.select(timeout=1):
                    keeper = key.data
                    if keeper.relay(listener):
                        continue
                    running.unregister(keeper.pipe)
                    ending = keeper.reap()
                    status = keeper.status or keeper.spec.new_status(
                        f"The job was interrupted: its keeper {ending}."
                    )
                    listener.ended(keeper.spec, status)
                    if fail_fast and status.state == "failed":
                        return
                listener.tick()
        finally:
            _stop([key.data for key in running.get_map().values()], listener)


def _stop(keepers: list[_Keeper], listener: Listener) -> None:
    for keeper in keepers:
        with suppress(ProcessLookupError):
            os.kill(keeper.pid, STOP)
    for keeper in keepers:
        # The signal may have cut a read short, in the middle of a line. And one fault is enough to report.
        with suppress(ValueError, RuntimeError):
            while keeper.status is None and keeper.relay(listener):
                pass
        keeper.reap()
        if keeper.status:
            listener.ended(keeper.spec, keeper.status)
