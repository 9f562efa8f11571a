"""Locks that keep jobs, also of other commands and users, from disturbing each other.

They are kernel locks on open files, so they end with the processes that hold them.
"""

import fcntl
import os
import struct
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from runner.device.inventory import GpuInfo
from runner.files import NO_LOCKS, lock
from runner.paths import cache_folder

_TURNSTILE, _HOST, _RUNNING = range(3)  # bytes of the host's lock file
_FLOCK = struct.Struct("hhqqi4x")


class LockFile:
    """Byte-range locks owned by an open file, so that a forked child shares them."""

    def __init__(self, path: Path) -> None:
        flags = os.O_RDWR | os.O_NOFOLLOW
        try:
            self.descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
            with suppress(OSError):
                os.fchmod(self.descriptor, 0o666)
        except FileExistsError:
            self.descriptor = os.open(path, flags)

    def try_lock(self, byte: int, shared: bool = False) -> bool:
        try:
            self._control(fcntl.F_OFD_SETLK, fcntl.F_RDLCK if shared else fcntl.F_WRLCK, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def lock(self, byte: int, on_wait: Callable[[], None], shared: bool = False) -> None:
        if not self.try_lock(byte, shared):
            on_wait()
            self._control(fcntl.F_OFD_SETLKW, fcntl.F_RDLCK if shared else fcntl.F_WRLCK, byte)

    def unlock(self, byte: int) -> None:
        self._control(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)

    def held_by_another(self, byte: int) -> bool:
        return self._control(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK

    def _control(self, command: int, kind: int, byte: int) -> int:
        answer = fcntl.fcntl(self.descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
        return int(_FLOCK.unpack(answer)[0])


def claim_job(run: Path, job_id: str, on_wait: Callable[[str], None]) -> None:
    """Hold the job for the life of this process, so that two sweeps on one folder do not both run it."""
    try:
        LockFile(run / ".jobs.lock").lock(
            int(job_id[:15], 16), lambda: on_wait("another command's copy of it")
        )
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise


def without_locks(run: Path, csv: Path | None) -> Iterator[str]:
    """A warning for each place on a file system that has no locks, as some of a cluster's have not."""
    risks = [(run, "Two commands at once with this output may mix a job's files. Run one at a time.")]
    if csv:
        risks.append((csv.parent, "Jobs that end together may garble the CSV. Keep it elsewhere."))
    with suppress(OSError):
        risks.append((cache_folder(""), "Two commands at once may damage a cached trace. Set RUNNER_CACHE."))
    for folder, risk in risks:
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix=".lock-", dir=folder) as probe:
            if not lock(probe):
                yield f"{folder} has no file locks. {risk}"


class Lease:
    """The host, alone or shared, and one of `gpus`, for the life of this process and its children."""

    def __init__(self, alone: bool, gpus: Sequence[GpuInfo], on_wait: Callable[[str], None]) -> None:
        folder = _lock_folder()
        self._host = LockFile(folder / "host")
        # Whoever waits holds the turnstile, so the job that just ended cannot jump the queue.
        self._host.lock(_TURNSTILE, lambda: on_wait("another job on this host"))
        self._host.lock(_HOST, lambda: on_wait("another job on this host"), shared=not alone)
        self._host.unlock(_TURNSTILE)
        self.gpu = _take_one(folder, gpus, on_wait) if gpus else None
        self._host.try_lock(_RUNNING, shared=True)
        self._company_at_start = self._host.held_by_another(_RUNNING)
        self._signature = uuid.uuid4().bytes
        with suppress(OSError):
            os.pwrite(self._host.descriptor, self._signature, 0)

    @property
    def descriptor(self) -> int:
        return self._host.descriptor

    def had_company(self) -> bool:
        """Whether another job ran on this host at any time since the lease began."""
        return self._company_at_start or os.pread(self._host.descriptor, 16, 0) not in (self._signature, b"")


def _take_one(folder: Path, gpus: Sequence[GpuInfo], on_wait: Callable[[str], None]) -> GpuInfo:
    files = [(gpu, LockFile(folder / gpu.uuid)) for gpu in gpus]
    if len(files) == 1:
        files[0][1].lock(0, lambda: on_wait(f"GPU {gpus[0].ordinal}"))
        return gpus[0]
    while True:
        for gpu, file in files:
            if file.try_lock(0):
                return gpu
        on_wait("a free GPU")
        time.sleep(0.05)


def _lock_folder() -> Path:
    # Not TMPDIR, which differs between users and between cluster tasks.
    folder = Path(os.environ.get("RUNNER_LOCKS") or "/tmp/gpu-experiment-runner-locks")
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder
