"""Turning one point of a sweep into a validated job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from runner.config import options as typed
from runner.config.config_files import is_file_choice
from runner.config.interpolation import Context, mentioned
from runner.config.keys import flattened, nested, section
from runner.device.inventory import GpuInfo, driver_installed
from runner.errors import InputError
from runner.plugins.code import describe_code, digest_of
from runner.plugins.job import Settings
from runner.plugins.registry import ConfigGroup, Workload
from runner.results.recorder import JobColumns
from runner.results.schema import JOB_COLUMNS
from runner.sweep import placement, shared_keys
from runner.sweep.composer import Layers
from runner.sweep.grids import Point
from runner.sweep.identity import as_cell, content_digest, normalised
from runner.sweep.inputs import Input
from runner.sweep.spec import JobSpec
from runner.sweep.variables import read_variables
from runner.units import InputPath, Size, WritablePath

_UNCHECKED = "There is no GPU here, so what depends on the card is checked only when the jobs run."


@dataclass
class Resolved:
    """A job but for its repeat number, id and label."""

    spec: JobSpec
    identity: dict[str, Any]
    repeats: int
    ignored: frozenset[str]
    point: Point
    context: Context  # what a reference may name


@dataclass
class _Description:
    """A job's values. Those at their defaults stay out of `identity` and `case`, so that a key added
    by a later release changes neither."""

    ignored: frozenset[str]
    config: dict[str, Any] = field(default_factory=dict)
    types: dict[str, type] = field(default_factory=dict)
    identity: dict[str, Any] = field(default_factory=dict)
    case: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, list[InputPath]] = field(default_factory=dict)
    size_keys: dict[str, None] = field(default_factory=dict)
    implied_keys: list[str] = field(default_factory=list)
    group_digests: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, value: Any, kind: type, at_default: bool = False) -> None:
        if key in self.ignored:
            return
        self.config[key], self.types[key] = normalised(value), kind
        if isinstance(value, Size):
            self.size_keys[key] = None
        if paths := _input_paths(value):
            self.inputs[key] = paths
            self.identity[key] = [content_digest(path) for path in paths]
            self.case[key] = ",".join(f"{path.name}@{content_digest(path)[:8]}" for path in paths)
        elif not at_default:
            self.inputs.pop(key, None)
            self.identity[key], self.case[key] = self.config[key], as_cell(self.config[key])

    def add_options(
        self, schema: type, prefix: str, values: Mapping[str, Any], defaults: Mapping[str, Any]
    ) -> None:
        kinds = _column_types(schema, prefix)
        for key, value in values.items():
            at_default = key in defaults and normalised(defaults[key]) == normalised(value)
            self.add(key, value, kinds.get(key) or typed.column_type(type(value)), at_default)

    def include(self, other: "_Description") -> None:
        for name in ("config", "types", "identity", "case", "inputs", "size_keys"):
            getattr(self, name).update(getattr(other, name))


@dataclass(frozen=True)
class _Preset:
    """One choice of a group such as `arch`, built once for all the jobs that vary it."""

    raw: dict[str, Any]  # empty unless its values refer to each other
    tree: dict[str, Any]
    built: Any
    leaves: dict[str, Any]
    description: _Description
    digest: str


class Resolver:
    def __init__(self, layers: Layers, cluster_has_gpu: bool | None, is_dry: bool) -> None:
        self._layers = layers
        self._cluster_has_gpu = cluster_has_gpu
        self._may_lack_gpu = is_dry and cluster_has_gpu is None and not driver_installed()
        self._input = cache(Input.of)
        self._code = cache(describe_code)
        self._preset: Callable[..., _Preset] = cache(self._load_preset)
        self._defaults: Callable[..., dict[str, Any]] = cache(typed.leaf_defaults)
        self._options: dict[str, Any] = {}
        self.notices: dict[str, None] = {}
        content_digest.cache_clear()  # an `Input` must be stamped before it is read

    def resolve(self, point: Point, number: int) -> Resolved:
        configured = self._layers.configure(point, number)
        workload, values = configured.workload, configured.values
        option_values = nested(section(values, "workload"))
        options = self._build_options(workload, option_values)
        ignored = frozenset(workload.ignores(options) if workload.ignores else ())
        ignored |= shared_keys.idle_goals(values)
        used = shared_keys.keys_used(workload) - ignored
        shared = shared_keys.shared_values(used, values)
        device = self._device(workload, options, values) if "device" in used else None
        pin = shared_keys.parse_pin(values["pin"]) if "pin" in used else False
        kind = None if device is None else "host" if device == "host" else "cuda"
        settings = Settings(device=kind, **shared | shared_keys.sampling(shared, values))

        named = typed.leaves(options, "workload")
        self._stamp(value for key, value in named.items() if key not in ignored)
        description = _describe(workload, kind, shared, pin, ignored)
        description.add_options(
            workload.options, "workload", named, self._defaults(workload.options, "workload")
        )
        group_values, groups = {}, {}
        for key, group in workload.groups.items():
            group_values[key], groups[key] = self._group(key, group, options, values, description)
        variables = read_variables(values, self._cluster_has_gpu is None)
        for name, text in variables.items():
            description.add(f"env.{name}", text, str)
        self._check(workload, options, replace(settings, groups=groups), device, pin)
        files = {key: paths for key, paths in description.inputs.items() if key not in workload.groups}
        inputs = list(strict := self._stamp(files.values()))
        writable: list[Input] = []
        if workload.inputs and (paths := list(workload.inputs(options))):
            for path in paths:
                kind_of_input = writable if isinstance(path, WritablePath) else inputs
                if not any(one.path == Path(path).absolute() for one in strict):
                    kind_of_input.append(self._input(Path(path).absolute(), True))
            description.identity["inputs"] = [content_digest(Path(path).absolute()) for path in paths]
            # No case names them, so this keeps rows from before and after an edit apart.
            description.group_digests["an input"] = digest_of({"": description.identity["inputs"]})
        spec = JobSpec(
            workload=workload.name,
            options=option_values,
            groups=group_values,
            settings=settings,
            device=device,
            pin=pin,
            timeout=shared_keys.timeout(values),
            config=description.config | ({} if device is None else {"device": device}),
            input_keys=frozenset(description.inputs),
            size_keys=tuple(description.size_keys),
            implied_keys=tuple(description.implied_keys),
            columns=_columns(workload, description),
            inputs=tuple(inputs),
            writable_inputs=tuple(writable),
            code=self._code(workload.name, tuple(variables)),
            variables=variables,
            number=number,
            identity=description.identity,
            repeats_goal=shared_keys.goal("repeats", values) if values["repeats"] == "auto" else None,
            group_digests=description.group_digests,
        )
        return Resolved(
            spec, description.identity, shared_keys.repeats(values), ignored, point, configured.context
        )

    def _build_options(self, workload: Workload, values: dict[str, Any]) -> Any:
        """Once for all the jobs that share them. Each gets a copy, since a workload's check may change it."""
        name = repr([workload.name, values])
        if name not in self._options:
            self._options[name] = typed.build(workload.options, values, "workload")
        return copy(self._options[name])

    def _stamp(self, values: Iterable[Any]) -> list[Input]:
        return [self._input(path, False) for value in values for path in _input_paths(value)]

    def _device(self, workload: Workload, options: Any, values: Mapping[str, Any]) -> int | str:
        has_gpu = True if self._may_lack_gpu and workload.needs_gpu_for(options) else self._cluster_has_gpu
        device, notice = placement.resolve_device(values["device"], has_gpu)
        if device == "host" and workload.needs_gpu_for(options):
            cause = notice.split(",")[0] if notice else "device=host was asked for"
            raise InputError(
                f"The {workload.name} workload needs a GPU and has no host counterpart. {cause}."
            )
        if notice:
            self.notices[notice] = None
        return device

    def _group(
        self, key: str, group: ConfigGroup, options: Any, values: Mapping[str, Any], description: _Description
    ) -> tuple[dict[str, Any], Any]:
        """Its values in sections, and its dataclass."""
        choice = str(values.get(key, group.default))
        if choice == "auto" and group.choose:
            choice = group.choose(options)
            self.notices[f"{key}=auto chose {choice}."] = None
        preset = self._preset(key, group.schema, choice, description.ignored)
        own = {name: value for name, value in values.items() if name.startswith(f"{key}.")}
        changes = nested(
            section(self._layers.interpolator.resolve(preset.raw | own) if preset.raw else own, key)
        )
        tree = typed.merged(preset.tree, changes)
        built = typed.rebuild(preset.built, tree, changes.keys(), key)
        changed = typed.leaves(built, key, unlike=preset.built)
        self._stamp(changed.values())
        description.include(preset.description)
        description.add_options(group.schema, key, changed, preset.leaves)
        description.group_digests[key] = preset.digest
        if corrected := group.correct and dict(group.correct(built)):
            description.config |= flattened(corrected, f"{key}.")  # but not its identity
            description.implied_keys += flattened(corrected, f"{key}.")
            return tree | corrected, replace(built, **corrected)
        return tree, built

    def _load_preset(self, key: str, schema: type, choice: str, ignored: frozenset[str]) -> _Preset:
        raw = self._layers.composer.group(key, choice)
        tree = nested(section(self._layers.interpolator.resolve(raw), key))
        built: Any = typed.build(schema, tree, key)
        leaves, description = typed.leaves(built, key), _Description(ignored)
        self._stamp(leaves.values())
        is_file = is_file_choice(choice) and Path(choice).expanduser().is_file()
        description.add(key, InputPath(choice).expanduser().absolute() if is_file else choice, str)
        description.add_options(schema, key, leaves, leaves)
        digest = digest_of({name: value for name, value in leaves.items() if not _input_paths(value)})
        return _Preset(raw if mentioned(raw.values()) else {}, tree, built, leaves, description, digest)

    def _check(
        self,
        workload: Workload,
        options: Any,
        settings: Settings,
        device: int | str | None,
        pin: bool | tuple[int, ...],
    ) -> None:
        gpus: Sequence[GpuInfo] = ()
        if self._cluster_has_gpu is None:
            shared_keys.pinned_cpus(pin, settings.threads or 1)
            if self._may_lack_gpu and placement.needs_gpu(workload, options, device):
                self.notices[_UNCHECKED] = None
            else:
                gpus = placement.eligible_gpus(workload, options, device)
        for gpu in gpus or (None,):
            placement.run_check(workload, options, settings, gpu)


@cache
def _column_types(schema: type, prefix: str) -> dict[str, type]:
    return {key: typed.column_type(annotation) for key, annotation in typed.leaf_annotations(schema, prefix)}


def _input_paths(value: Any) -> list[InputPath]:
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, InputPath)]


def _describe(
    workload: Workload,
    device: str | None,
    shared: Mapping[str, Any],
    pin: bool | tuple[int, ...],
    ignored: frozenset[str],
) -> _Description:
    description = _Description(ignored)
    description.add("workload", workload.name, str)
    if device:
        description.add("device", device, str)
    for key, value in shared.items():
        description.add(key, value, int if isinstance(value, int) or key == "iters" else str)
    if pin:
        description.add("pin", "true" if pin is True else pin, str)
    return description


def _columns(workload: Workload, description: _Description) -> JobColumns:
    config = description.config
    cells = config | {key: as_cell(value) for key, value in config.items() if type(value) is list}
    # A row names its own size, so that `sizes=[1m,2m]` and `sizes=1m,2m` give the same cases.
    sizes = cells.pop("sizes", None)
    if cells.get("iters") == "auto":  # the column holds numbers
        cells["iters"] = None
    case = {
        key: value for key, value in description.case.items() if key not in {"sizes", *workload.selectors}
    }
    if workload.device_label:
        cells["device"] = case["device"] = workload.device_label
    types = {key: kind for key, kind in description.types.items() if key in cells and key not in JOB_COLUMNS}
    return JobColumns(cells, types, case, None if sizes is None else str(sizes))
