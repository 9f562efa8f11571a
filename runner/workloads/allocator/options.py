"""The allocator workload's options, and the checks that run before any job starts."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

import runner
from runner.errors import suggestion
from runner.memory.caching.settings import AllocatorSettings, parse_settings
from runner.paths import EXPERIMENTS
from runner.units import format_size

AllocatorName = Literal["malloc", "pool", "cupy", "arena", "torch", "torch_expandable", "libc"]
Backend = Literal["vmm", "malloc", "pool"]

MAX_GROWTH_STEPS = 4096
MAX_RANDOM_ALLOCATIONS = 5_000_000
MAX_SETTINGS = 64

_SMALLEST_SEGMENT = 2 << 20
_LIBRARIES = {"cupy": "cupy", "torch": "torch", "torch_expandable": "torch"}
_ALLOCATOR_KEYS = {"workload.allocator", "workload.release_threshold"}
_LOOP_KEYS = {"device", "sizes", "iters", "warmup"}
_KEYS_USED = {
    "lifecycle": _LOOP_KEYS | _ALLOCATOR_KEYS,
    "grow": _LOOP_KEYS | {"workload.backend", "workload.growth", "workload.step"},
    "random": _LOOP_KEYS | _ALLOCATOR_KEYS | {"threads", "workload.seed", "workload.live"},
    "replay": _ALLOCATOR_KEYS | {"device", "workload.trace", "workload.gpu"},
    "fit": {"workload.trace", "workload.gpu", "workload.capacity", "workload.settings"},
}


@dataclass
class Options:
    scenario: Literal["lifecycle", "grow", "random", "replay", "fit"] | None = None
    allocator: Literal["all"] | AllocatorName | list[AllocatorName] = "all"
    release_threshold: runner.Size = runner.Size(0)  # the driver's default
    trace: Literal["llama-decode", "gpt2-train", "variable-lengths"] | runner.InputPath | None = None
    backend: Literal["all"] | Backend | list[Backend] = "all"
    growth: Literal["double", "step"] = "double"
    step: runner.Size = runner.Size("2m")
    seed: int = 0
    live: int = 64
    gpu: int | None = None
    capacity: runner.Size | str | None = None
    settings: str | list[str] | None = None

    def __post_init__(self) -> None:
        self.scenario = self.scenario or ("replay" if self.trace else "lifecycle")
        if self.scenario in ("replay", "fit"):
            self.trace = self.trace or ("variable-lengths" if self.scenario == "fit" else "llama-decode")
        for name, least in (("step", 1), ("live", 1), ("seed", 0)):
            if (value := getattr(self, name)) < least:
                raise runner.InputError(f"workload.{name}={int(value)}: it must be at least {least}.")
        for name in ("allocator", "backend"):
            if getattr(self, name) == []:
                raise runner.InputError(f"workload.{name}=[] names nothing. Name at least one, or all.")
        for name in ("capacity", "settings"):
            if getattr(self, name) is not None and self.scenario != "fit":
                raise runner.InputError(
                    f"workload.{name} is not supported by workload.scenario={self.scenario} yet. "
                    "Use workload.scenario=fit, which models it."
                )
        if self.capacity is not None:
            self.capacity = _capacity(self.capacity)
        self.named_settings()

    def named_settings(self) -> dict[str, AllocatorSettings]:
        texts = [self.settings] if isinstance(self.settings, str) else self.settings or []
        if self.settings is not None and not 0 < len(texts) <= MAX_SETTINGS:
            raise runner.InputError(f"workload.settings takes from 1 to {MAX_SETTINGS} strings.")
        named = {}
        for text in texts:
            try:
                named["".join(text.split()) or "default"] = parse_settings(text)
            except ValueError as error:
                raise runner.InputError(f"workload.settings={text[:200]}: {error}") from None
        return named

    @property
    def trace_path(self) -> Path:
        if isinstance(self.trace, Path):
            return self.trace
        return next((EXPERIMENTS / "allocations").glob(f"{self.trace}.*.gz"))

    def allocators(self, on_host: bool) -> list[str]:
        on_gpu = [name for name in get_args(AllocatorName) if name != "libc"]
        return _chosen(self.allocator, ["libc"] if on_host else on_gpu)

    def backends(self, on_host: bool) -> list[str]:
        return _chosen(self.backend, [name for name in get_args(Backend) if not (on_host and name == "pool")])

    def growth_steps(self, final_size: int) -> list[int]:
        """The buffer's size after each step."""
        if self.growth == "step":
            return [*range(self.step, final_size, self.step), final_size]
        doublings = ((final_size - 1) // self.step).bit_length()
        return [*(self.step << doubling for doubling in range(doublings)), final_size]


def _capacity(value: int | str) -> runner.Size | str:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        from runner.simulator.presets import PRESETS

        names = ["unlimited", *PRESETS]
        if (name := value.strip().lower()) not in names:
            raise runner.InputError(
                f"workload.capacity={value} is not a size, as in 24g, or a GPU. {suggestion(name, names)}"
            )
        return name
    try:
        size = runner.Size(value)
    except runner.InputError as error:
        raise runner.InputError(f"workload.capacity={value}: {error}") from None
    if size < _SMALLEST_SEGMENT:
        raise runner.InputError(
            f"workload.capacity is {format_size(size)}, less than one 2 MiB segment. Did you leave out g?"
        )
    return size


def _chosen(choice: object, everything: list[str]) -> list[str]:
    if choice == "all":
        return everything
    return list(dict.fromkeys(choice)) if isinstance(choice, list) else [str(choice)]


def ignored_keys(options: Options) -> set[str]:
    ignored = set().union(*_KEYS_USED.values()) - _KEYS_USED[str(options.scenario)]
    return (
        ignored if "pool" in options.allocators(on_host=False) else ignored | {"workload.release_threshold"}
    )


def check(options: Options, settings: runner.Settings) -> None:
    on_host = settings.device == "host"
    if options.scenario == "fit":
        from runner.workloads.allocator.fit.question import read_history

        read_history(options)
        return
    if options.scenario == "grow":
        _check_growth(options, settings.sizes, on_host)
        return
    for name in options.allocators(on_host) if options.allocator != "all" else ():
        if name == "libc" and not on_host:
            raise runner.InputError("workload.allocator=libc allocates host memory. Add device=host.")
        if name != "libc" and on_host:
            raise runner.InputError(f"workload.allocator={name} needs a GPU. On the host there is only libc.")
        if name in _LIBRARIES and settings.gpu and not find_spec(_LIBRARIES[name]):
            raise runner.InputError(f"workload.allocator={name} needs {_LIBRARIES[name]}. Install it.")
    if options.scenario == "replay":
        from runner.memory.logs import read_log

        read_log(options.trace_path, options.gpu)
    if options.scenario == "random":
        count = ((settings.iters or 1) + (settings.warmup or 0)) * (settings.threads or 1)
        if count > MAX_RANDOM_ALLOCATIONS:
            raise runner.InputError(
                f"iters, warmup and threads make {count:,} allocations, and the limit is "
                f"{MAX_RANDOM_ALLOCATIONS:,}. Lower iters."
            )


def _check_growth(options: Options, sizes: tuple[int, ...], on_host: bool) -> None:
    if on_host and "pool" in options.backends(on_host):
        raise runner.InputError("workload.backend=pool needs a GPU. On the host choose vmm or malloc.")
    if options.growth == "step" and max(sizes) > MAX_GROWTH_STEPS * options.step:
        raise runner.InputError(
            f"growing to {format_size(max(sizes))} by workload.step={format_size(options.step)} takes more "
            f"than {MAX_GROWTH_STEPS} steps. Use a larger step, or workload.growth=double."
        )
