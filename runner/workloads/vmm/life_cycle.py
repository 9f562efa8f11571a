"""The life of a mapping, from reserving its addresses to freeing them, as steps of a call program."""

import mmap
from dataclasses import dataclass, field

from runner.device import Device, Gpu
from runner.timing import Call, CallProgram, Function, Slot, Steps, driver, libc

GPU_CALLS = (
    "cuMemGetAllocationGranularity",
    "cuMemAddressReserve",
    "cuMemCreate",
    "cuMemMap",
    "cuMemSetAccess",
    "cuMemUnmap",
    "cuMemRelease",
    "cuMemAddressFree",
)
HOST_CALLS = ("mmap_reserve", "memfd_create", "ftruncate", "mmap", "mprotect", "munmap", "close")

_PROT_NONE, _MAP_FIXED, _MAP_NORESERVE = 0, 0x10, 0x4000


@dataclass(frozen=True)
class Chunk:
    start: Slot
    length: int
    handle: Slot
    mapping: Slot


class Range:
    """The slots of an address range that is mapped chunk by chunk."""

    def __init__(self, program: CallProgram, size: int, chunk: int) -> None:
        self.address = program.slot()
        self.size = size
        self.chunks = [
            Chunk(self.address + offset, min(chunk, size - offset), program.slot(), program.slot())
            for offset in range(0, size, chunk)
        ]


@dataclass
class Script:
    """Adds steps to a program. If `timed`, each call gets a timer of its own, listed under its API's name."""

    steps: Steps
    timed: bool = False
    when: object = None
    timers: list[tuple[str, str]] = field(default_factory=list)

    def call(self, call: Call) -> None:
        self.steps.call(call, timed=self._timer(call), when=self.when)

    def acquire(self, slot: Slot, call: Call, release: Call) -> None:
        self.steps.acquire(slot, call, release=release, timed=self._timer(call), when=self.when)

    def release(self, slot: Slot, call: Call) -> None:
        self.steps.release(slot, call, timed=self._timer(call), when=self.when)

    def _timer(self, call: Call) -> str | bool:
        if not self.timed:
            return False
        self.timers.append((call.function.name, f"call {len(self.timers)}"))
        return self.timers[-1][1]


class GpuLifeCycle:
    def __init__(self, gpu: Gpu, granularity: str) -> None:
        self._properties, self._access = gpu.allocation_properties(), gpu.read_write_access()
        self._granularity = gpu.granularity_flag(granularity)
        self._query, self._reserve, self._create, self._map = map(driver, GPU_CALLS[:4])
        self._set_access, self._unmap, self._release, self._free = map(driver, GPU_CALLS[4:])
        self.write, self.read = driver("cuMemcpyHtoD"), driver("cuMemcpyDtoH")

    def query(self, script: Script, answer: Slot) -> None:
        script.call(self._query(answer.out, self._properties, self._granularity))

    def build(self, script: Script, memory: Range) -> None:
        address, size = memory.address, memory.size
        script.acquire(address, self._reserve(address.out, size, 0, 0, 0), self._free(address, size))
        for chunk in memory.chunks:
            start, length, handle = chunk.start, chunk.length, chunk.handle
            script.acquire(
                handle, self._create(handle.out, length, self._properties, 0), self._release(handle)
            )
            script.acquire(chunk.mapping, self._map(start, length, 0, handle, 0), self._unmap(start, length))
            script.call(self._set_access(start, length, self._access, 1))

    def tear_down(self, script: Script, memory: Range) -> None:
        for chunk in memory.chunks:
            script.release(chunk.mapping, self._unmap(chunk.start, chunk.length))
            script.release(chunk.handle, self._release(chunk.handle))
        script.release(memory.address, self._free(memory.address, memory.size))


class HostLifeCycle:
    """One munmap ends both the mappings and the reservation that they replaced."""

    def __init__(self) -> None:
        self._map, self._create = libc("mmap", "map_failed"), libc("memfd_create")
        self._reserve = Function("mmap_reserve", self._map.address, "map_failed")
        self._resize, self._protect = libc("ftruncate"), libc("mprotect")
        self._unmap, self._close = libc("munmap"), libc("close")
        self.write = self.read = libc("memcpy", "never")

    def query(self, script: Script, answer: Slot) -> None:
        """The page size takes no system call."""

    def build(self, script: Script, memory: Range) -> None:
        address, size = memory.address, memory.size
        unbacked = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
        script.acquire(
            address, self._reserve(None, size, _PROT_NONE, unbacked, -1, 0), self._unmap(address, size)
        )
        for chunk in memory.chunks:
            start, length, file = chunk.start, chunk.length, chunk.handle
            script.acquire(file, self._create(b"vmm", 0), self._close(file))
            script.call(self._resize(file, length))
            script.call(self._map(start, length, _PROT_NONE, mmap.MAP_SHARED | _MAP_FIXED, file, 0))
            script.call(self._protect(start, length, mmap.PROT_READ | mmap.PROT_WRITE))

    def tear_down(self, script: Script, memory: Range) -> None:
        script.release(memory.address, self._unmap(memory.address, memory.size))
        for chunk in memory.chunks:
            script.release(chunk.handle, self._close(chunk.handle))


LifeCycle = GpuLifeCycle | HostLifeCycle


def life_cycle_on(device: Device, granularity: str) -> LifeCycle:
    return GpuLifeCycle(device, granularity) if isinstance(device, Gpu) else HostLifeCycle()
