"""The allocator workload's options, and the checks that run before any job starts."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import runner
from runner.errors import located, prefixed, suggestion
from runner.memory.caching.settings import AllocatorSettings, parse_settings
from runner.paths import EXPERIMENTS
from runner.units import format_size
from runner.workloads.allocator.limit import limit_of

if TYPE_CHECKING:
    from runner.memory.allocators.registry import AllocatorKind

Backend = Literal["vmm", "malloc", "pool"]

MAX_GROWTH_STEPS = 4096
MAX_RANDOM_ALLOCATIONS = 5_000_000
MAX_SETTINGS = 64

_SMALLEST_SEGMENT = 2 << 20
_ALLOCATOR_KEYS = {"workload.allocator", "workload.release_threshold"}
_LOOP_KEYS = {"device", "sizes", "iters", "warmup"}
_LOG_KEYS = {"workload.trace", "workload.gpu", "workload.capacity", "workload.settings"}
_KEYS_USED = {
    "lifecycle": _LOOP_KEYS | _ALLOCATOR_KEYS,
    "grow": _LOOP_KEYS | {"workload.backend", "workload.growth", "workload.step"},
    "random": _LOOP_KEYS | _ALLOCATOR_KEYS | {"threads", "workload.seed", "workload.live"},
    "replay": _ALLOCATOR_KEYS | _LOG_KEYS | {"device"},
    "fit": _LOG_KEYS,
}


def _kinds() -> dict[str, "AllocatorKind"]:
    from runner.memory.allocators import allocator_kinds  # late, because it loads the CUDA bindings

    return allocator_kinds()


@dataclass
class Options:
    scenario: Literal["lifecycle", "grow", "random", "replay", "fit"] | None = None
    allocator: str | list[str] = field(default="all", metadata={"choices": lambda: ["all", *_kinds()]})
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
            if getattr(self, name) is not None and self.scenario not in ("replay", "fit"):
                raise runner.InputError(
                    f"workload.{name} does not apply to workload.scenario={self.scenario}. "
                    "Leave it out, or choose replay or fit."
                )
        if isinstance(self.allocator, list):
            self.allocator = [_allocator_name(name) for name in self.allocator]
        else:
            self.allocator = _allocator_name(self.allocator, "all")
        if self.capacity is not None:
            self.capacity = _capacity(self.capacity)
        self.named_settings()

    def named_settings(self) -> dict[str, AllocatorSettings]:
        texts = [self.settings] if isinstance(self.settings, str) else self.settings or []
        if self.settings is not None and not 0 < len(texts) <= MAX_SETTINGS:
            raise runner.InputError(f"workload.settings takes from 1 to {MAX_SETTINGS} strings.")
        named = {}
        for text in texts:
            with located(f"workload.settings={text[:200]}"):
                named["".join(text.split()) or "default"] = parse_settings(text)
        return named

    @property
    def trace_path(self) -> Path:
        if isinstance(self.trace, Path):
            return self.trace
        return next((EXPERIMENTS / "allocations").glob(f"{self.trace}.*.gz"))

    def allocators(self, on_host: bool) -> list[str]:
        return _chosen(self.allocator, [name for name, kind in _kinds().items() if kind.on_host == on_host])

    def backends(self, on_host: bool) -> list[str]:
        return _chosen(self.backend, [name for name in get_args(Backend) if not (on_host and name == "pool")])

    def growth_steps(self, final_size: int) -> list[int]:
        """The buffer's size after each step."""
        if self.growth == "step":
            return [*range(self.step, final_size, self.step), final_size]
        doublings = ((final_size - 1) // self.step).bit_length()
        return [*(self.step << doubling for doubling in range(doublings)), final_size]


def _allocator_name(text: str, *others: str) -> str:
    name = text.strip().lower()
    if name not in others and name not in _kinds():
        raise runner.InputError(f"workload.allocator={text}: choose from {', '.join([*others, *_kinds()])}.")
    return name


def _capacity(value: int | str) -> runner.Size | str:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        from runner.simulator.presets import PRESETS

        names = ["unlimited", *PRESETS]
        if (name := value.strip().lower()) not in names:
            raise runner.InputError(
                f"workload.capacity={value} is not a size, as in 24g, or a GPU. {suggestion(name, names)}"
            )
        return name
    with prefixed(f"workload.capacity={value}"):
        size = runner.Size(value)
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
    if options.allocator == "all" or _any_takes(options.allocators(on_host=False), "release_threshold"):
        return ignored
    return ignored | {"workload.release_threshold"}


def _any_takes(names: list[str], option: str) -> bool:
    return any(_kinds()[name].takes(option) for name in names)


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
        _check_allocator(name, settings)
    if options.scenario == "replay":
        from runner.memory.logs import read_log

        _check_replay(options, settings)
        read_log(options.trace_path, options.gpu)
    if options.scenario == "random":
        count = ((settings.iters or 1) + (settings.warmup or 0)) * (settings.threads or 1)
        if count > MAX_RANDOM_ALLOCATIONS:
            raise runner.InputError(
                f"iters, warmup and threads make {count:,} allocations, and the limit is "
                f"{MAX_RANDOM_ALLOCATIONS:,}. Lower iters."
            )


def _check_allocator(name: str, settings: runner.Settings) -> None:
    kind, on_host = _kinds()[name], settings.device == "host"
    if kind.on_host and not on_host:
        raise runner.InputError(f"workload.allocator={name} allocates host memory. Add device=host.")
    if on_host and not kind.on_host:
        others = ", ".join(Options().allocators(on_host))
        raise runner.InputError(f"workload.allocator={name} needs a GPU. On the host there is only {others}.")
    if kind.needs and (on_host or settings.gpu) and not find_spec(kind.needs):
        raise runner.InputError(f"workload.allocator={name} needs {kind.needs}. Install it.")


def _check_replay(options: Options, settings: runner.Settings) -> None:
    instead = "workload.scenario=fit models it with no GPU."
    names = options.allocators(on_host=settings.device == "host")
    if options.settings is not None and not _any_takes(names, "settings"):
        remedy = "which needs a GPU" if settings.device == "host" else "so add that to workload.allocator"
        raise runner.InputError(f"workload.settings is for the allocator torch, {remedy}. Or: {instead}")
    limit = limit_of(options.capacity)
    if limit.size and settings.gpu and limit.size > settings.gpu.memory_bytes:
        raise runner.InputError(
            f"workload.capacity is {limit}, and the {settings.gpu.name} has only "
            f"{format_size(settings.gpu.memory_bytes)}. Lower it. Or: {instead}"
        )


def _check_growth(options: Options, sizes: tuple[int, ...], on_host: bool) -> None:
    if on_host and "pool" in options.backends(on_host):
        raise runner.InputError("workload.backend=pool needs a GPU. On the host choose vmm or malloc.")
    if options.growth == "step" and max(sizes) > MAX_GROWTH_STEPS * options.step:
        raise runner.InputError(
            f"growing to {format_size(max(sizes))} by workload.step={format_size(options.step)} takes more "
            f"than {MAX_GROWTH_STEPS} steps. Use a larger step, or workload.growth=double."
        )
