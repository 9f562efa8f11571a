"""Simulates a recording's samples, each after the L2 has been filled as the launches before it would."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from threading import Event, Lock
from typing import NamedTuple

import msgspec

from runner._engine import Footprint
from runner.digests import file_digest, short_digest
from runner.errors import InputError
from runner.files import replacing
from runner.paths import cache_folder
from runner.plugins.code import runner_digest
from runner.prediction.cards import as_simulated, evenly_dealt, resized, sm_multiple, wave_blocks
from runner.prediction.demand import Demand
from runner.prediction.recording import Recording
from runner.simulator import Arch, Simulator
from runner.simulator.arch import LINE_BYTES
from runner.simulator.footprint import find_footprint
from runner.traces import Launch
from runner.units import round_up

# What a timeline shows of an H100's launch latency. The arch's also holds what Nsight Compute adds.
LAUNCH_MICROSECONDS = 0.53
_L2_FILLS = 1.25  # launches often touch the same lines again
_MOST_COMMANDS = 96
_BEYOND_THE_MODEL = re.compile(": (deadlock within|it does not fit)")


class Request(NamedTuple):
    launch: int
    arch: Arch
    sms: float | None = None  # spread the work evenly over so many, whatever the grid


class Outcome(msgspec.Struct, frozen=True):
    """Of the whole launch, also where only its first blocks were traced."""

    microseconds: float
    demand: Demand
    unknown_opcodes: list[str]
    limit: str  # by the simulator's verdict


class Samples:
    def __init__(self, recording: Recording, source: Arch, cores: int) -> None:
        self._recording, self._source, self._cores = recording, source, cores
        self._commands = recording.trace.commands
        self._places = {
            item.id: place for place, item in enumerate(self._commands) if isinstance(item, Launch)
        }
        self.kernels = {launch.id: recording.trace.kernel(launch) for launch in recording.trace.launches}
        self._footprints, self._locks = cache(find_footprint), {launch: Lock() for launch in self.kernels}
        self._stopped = Event()

    def is_partial(self, launch: int) -> bool:
        return self.kernels[launch].totals.blocks < self.kernels[launch].header.block_count

    def simulate(
        self, requests: Sequence[Request], progress: Callable[[float], None]
    ) -> dict[Request, Outcome]:
        """Side by side, the longest first. Those that deadlock or do not fit are left out."""
        paths = {request: self._cache_path(request) for request in requests}
        outcomes = {}
        for request, path in paths.items():
            with suppress(OSError, msgspec.DecodeError):
                outcomes[request] = msgspec.json.decode(path.read_bytes(), type=Outcome)
        efforts = {request: self._effort(request.launch) for request in paths if request not in outcomes}
        total, done = sum(efforts.values()), 0.0
        with ThreadPoolExecutor(self._cores) as pool:
            futures = {
                request: pool.submit(self._attempt, request, max(1, int(1.5 * self._cores * effort / total)))
                for request, effort in sorted(efforts.items(), key=lambda item: -item[1])
            }
            try:
                for request, future in futures.items():
                    if outcome := future.result():
                        outcomes[request] = outcome
                        with replacing(paths[request]) as scratch:
                            scratch.write_bytes(msgspec.json.encode(outcome))
                    done += efforts[request]
                    progress(done / total)
            except BaseException:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
                raise
        return outcomes

    def _effort(self, launch: int) -> float:
        """In instructions. A nanosecond of the whole GPU's memory traffic costs about a hundred."""
        kernel = self.kernels[launch]
        share = kernel.totals.blocks / max(kernel.header.block_count, self._source.sm.count)
        return kernel.totals.warp_instructions + 100 * self._recording.timeline.work[launch].duration * share

    def _attempt(self, request: Request, threads: int) -> Outcome | None:
        try:
            return self._simulate(request, threads)
        except InputError as error:
            if _BEYOND_THE_MODEL.search(str(error)):
                return None
            raise

    def _simulate(self, request: Request, threads: int) -> Outcome:
        kernel = self.kernels[request.launch]
        arch, share, sharing = self._fitted(request)
        simulator = Simulator(as_simulated(arch), min(threads, self._cores))
        self._warm(simulator, request.launch)
        result = simulator.run(kernel, self._check_stopped)
        metrics, parts = result.metrics, kernel.header.block_count / kernel.totals.blocks
        opcodes = Counter[str]()
        for instruction, count in zip(kernel.instructions, result.executions, strict=True):
            opcodes[instruction.opcode] += count
        demand = Demand(
            {opcode: count * parts for opcode, count in opcodes.items() if count},
            metrics["shared_wavefronts"] * parts,
            sum(metrics[f"l2_{kind}_sectors"] for kind in ("read", "write", "atomic")) * parts,
            (metrics["dram_read_bytes"] + metrics["dram_write_bytes"]) * parts / sharing,
        )
        running = (metrics["cycles"] - arch.launch.latency) / arch.clock_mhz
        return Outcome(
            LAUNCH_MICROSECONDS + running * parts * share,
            demand,
            sorted(result.unknown_opcodes),
            result.verdict.limit,
        )

    def _fitted(self, request: Request) -> tuple[Arch, float, float]:
        """A GPU on which the traced blocks make the waves that they made.

        With it come its share of the real one's SMs, and how many times that share it has of the bandwidth.
        """
        launch, arch, sms = request
        if sms is None:
            return arch, 1, 1
        header, blocks = self.kernels[launch].header, self.kernels[launch].totals.blocks
        wave, busy = wave_blocks(header, self._source), min(header.block_count, self._source.sm.count)
        if blocks >= wave:
            return resized(arch, self._source.sm.count, self._source.sm.gpcs, busy / sms), busy / sms, 1
        used = math.ceil(busy * blocks / wave)
        # Lines that these blocks share, the others would have shared too, at no further cost.
        sharing = min(self._footprint(launch, arch.l2.size).sharing, busy / used)
        return (
            resized(evenly_dealt(arch), round_up(used, sm_multiple(header)), 2, used / sms * sharing),
            used / sms,
            sharing,
        )

    def _warm(self, simulator: Simulator, launch: int) -> None:
        """With what came before, as far back as fills the L2. A step that repeats follows its own end."""
        place, l2_bytes = self._places[launch], simulator.arch.l2.size
        available = len(self._commands) if self._recording.timeline.warmed else place
        steps, room = list[Callable[[], object]](), int(_L2_FILLS * l2_bytes) // LINE_BYTES
        for distance in range(1, min(available, _MOST_COMMANDS) + 1):
            command = self._commands[place - distance]
            if isinstance(command, Launch):
                footprint = self._footprint(command.id, l2_bytes)
                steps.append(partial(simulator.warm, footprint, room))
                if (room := room - footprint.lines) <= 0:
                    break
            elif distance <= place:  # What came before the first launch did so only once.
                steps.append(partial(simulator.apply, command))
        for step in reversed(steps):
            step()
        simulator.warm_code(self.kernels[launch])

    def _footprint(self, launch: int, l2_bytes: int) -> Footprint:
        """Found once, by whichever thread needs it first."""
        most_bytes, kernel = 2 * max(l2_bytes, 64 << 20), self.kernels[launch]
        with self._locks[launch]:
            return self._footprints(
                kernel, self._source, wave_blocks(kernel.header, self._source), most_bytes
            )

    def _check_stopped(self, *_: int) -> None:
        if self._stopped.is_set():
            raise InputError("Another simulation has failed.")

    def _cache_path(self, request: Request) -> Path:
        return self._cache / f"{short_digest(request._replace(arch=as_simulated(request.arch)))}.json"

    @cached_property
    def _cache(self) -> Path:
        """Named after all that an outcome depends on, so that the recording GPU is simulated only once."""
        files = map(file_digest, sorted(self._recording.trace.folder.iterdir()))
        name = short_digest(runner_digest(), self._source, self._recording.timeline.warmed, *files)
        return cache_folder(f"predictions/{name}")
