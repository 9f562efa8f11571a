"""What a spare thread does for later launches, so that all the others need not wait at their start."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from runner.traces.index import Trace
from runner.traces.kernel_file import KERNELS_CACHED, KernelFile
from runner.traces.model import Launch

Chunks = list[tuple[int, bytes]]

_MOST_LAUNCHES = KERNELS_CACHED // 2  # so that no code is forgotten before its turn
_SMALL_FILE_BYTES = 256 * 1024
_MOST_UNPACKED_BYTES = 32 * 1024**2


class WorkAhead:
    """Opens the launches' files, prepares their code, and unpacks the blocks of small ones."""

    def __init__(
        self, trace: Trace, launches: Iterable[Launch], prepare: Callable[[KernelFile], object]
    ) -> None:
        self._trace, self._launches = trace, list(launches)
        self._begun = 0
        self._opened: dict[int, KernelFile] = {}  # by the launch's place in the order
        self._unpacked: dict[int, tuple[Path, Chunks]] = {}
        self._unpacked_bytes = 0
        self._steps = self._work(prepare)

    def kernels(self) -> Iterator[KernelFile]:
        for place, launch in enumerate(self._launches):
            yield self._opened.get(place) or self._trace.kernel(launch)

    def step(self) -> bool:
        """Does a little, and says whether there is more to do now."""
        return next(self._steps, False)

    def begin(self, kernel: KernelFile) -> Chunks | None:
        """The next launch begins. Gives its chunks, if they are unpacked and it is the one expected."""
        path, chunks = self._unpacked.pop(self._begun, (None, []))
        self._opened.pop(self._begun, None)
        self._begun += 1
        self._unpacked_bytes -= sum(len(data) for _, data in chunks)
        return chunks if type(kernel) is KernelFile and kernel.path == path else None

    def _work(self, prepare: Callable[[KernelFile], object]) -> Iterator[bool]:
        for place, launch in enumerate(self._launches):
            while place >= self._begun + _MOST_LAUNCHES or self._unpacked_bytes > _MOST_UNPACKED_BYTES:
                yield False
            if place >= self._begun:
                self._opened[place] = kernel = self._trace.kernel(launch)
                _ = kernel.instructions
                yield True  # the running kernel cannot end during a step, so they are short
                prepare(kernel)
                yield True
                if kernel.path.stat().st_size <= _SMALL_FILE_BYTES:
                    yield from self._unpack(place, kernel)

    def _unpack(self, place: int, kernel: KernelFile) -> Iterator[bool]:
        chunks, size = Chunks(), 0
        for count, data in kernel.chunks():
            chunks.append((count, data))
            size += len(data)
            yield True
            if place < self._begun or size > _MOST_UNPACKED_BYTES:
                return
        self._unpacked[place] = kernel.path, chunks
        self._unpacked_bytes += size
