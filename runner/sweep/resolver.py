"""Turning one point of a sweep into a validated job."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from runner.config import options as typed
from runner.errors import InputError
from runner.plugins.code import describe_code, digest_of
from runner.plugins.discovery import all_workloads, find_workload
from runner.plugins.registry import ConfigGroup, Settings, Workload
from runner.results.recorder import JobColumns
from runner.results.schema import JOB_COLUMNS
from runner.sweep import placement, shared_keys
from runner.sweep.composer import Composer, interpolated, is_file_choice
from runner.sweep.identity import as_cell, content_digest, normalised
from runner.sweep.inputs import Input
from runner.sweep.overrides import nested
from runner.sweep.spec import JobSpec
from runner.units import InputPath, Size, WritablePath


@dataclass
class Resolved:
    """A job but for its repeat number, id and label."""

    spec: JobSpec
    identity: dict[str, Any]
    repeats: int
    ignored: frozenset[str]
    values: Mapping[str, Any]  # as configured


@dataclass
class _Description:
    """A job's values. Those at their defaults stay out of `identity` and `case`, so that a key added
    by a later release changes neither."""

    ignored: frozenset[str]
    config: dict[str, Any] = field(default_factory=dict)
    types: dict[str, type] = field(default_factory=dict)
    identity: dict[str, Any] = field(default_factory=dict)
    case: dict[str, Any] = field(default_factory=dict)
    input_keys: set[str] = field(default_factory=set)
    size_keys: list[str] = field(default_factory=list)
    group_digests: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, value: Any, kind: type, at_default: bool = False) -> None:
        if key in self.ignored:
            return
        self.config[key], self.types[key] = normalised(value), kind
        if isinstance(value, Size):
            self.size_keys.append(key)
        if paths := _input_paths(value):
            self.input_keys.add(key)
            self.identity[key] = [content_digest(path) for path in paths]
            self.case[key] = ",".join(f"{path.name}@{content_digest(path)[:8]}" for path in paths)
        elif not at_default:
            self.identity[key], self.case[key] = self.config[key], as_cell(self.config[key])

    def add_options(self, instance: Any, prefix: str, defaults: Mapping[str, Any]) -> None:
        annotations = dict(typed.leaf_annotations(type(instance), prefix))
        for key, value in typed.leaves(instance, prefix).items():
            at_default = key in defaults and normalised(defaults[key]) == normalised(value)
            self.add(key, value, typed.column_type(annotations.get(key, type(value))), at_default)


class Resolver:
    def __init__(
        self, composer: Composer, base: Mapping[str, Any], cluster_has_gpu: bool | None, here: Path | None
    ) -> None:
        self._composer = composer
        self._base = base
        self._cluster_has_gpu = cluster_has_gpu
        self._here = here
        self._named_files: dict[str, dict[str, Any]] = {}
        self._preset_values: dict[tuple[str, str], dict[str, Any]] = {}
        self._input = cache(Input.of)
        self._code = cache(describe_code)
        self._preset_digests: dict[tuple[str, str], str] = {}
        self.notices: dict[str, None] = {}
        content_digest.cache_clear()  # an `Input` must be stamped before it is read

    def workload_of(self, point: Mapping[str, Any]) -> tuple[Workload, dict[str, Any]]:
        """The workload that a point chooses, and the options that its file in conf/workload/ sets."""
        choice = str(point.get("workload", self._base["workload"]))
        if choice not in self._named_files:
            has_file = self._composer.has("workload", choice)
            self._named_files[choice] = self._composer.group("workload", choice) if has_file else {}
        values = dict(self._named_files[choice])
        workload = find_workload(str(values.pop("_name_", choice)))
        return workload, {f"workload.{key}": value for key, value in values.items()}

    def resolve(self, point: Mapping[str, Any]) -> Resolved:
        workload, from_file = self.workload_of(point)
        values = self._layered(workload, from_file, point)
        option_values = _section(values, "workload")
        options = typed.build(workload.options, option_values, "workload")
        ignored = frozenset(workload.ignores(options))
        ignored |= shared_keys.idle_goals(values)
        used = shared_keys.keys_used(workload) - ignored
        shared = shared_keys.shared_values(used, values)
        device = self._device(workload, options, values) if "device" in used else None
        pin = shared_keys.parse_pin(values["pin"]) if "pin" in used else False
        kind = None if device is None else "host" if device == "host" else "cuda"
        settings = Settings(device=kind, **shared | shared_keys.sampling(shared, values))

        named = {key: value for key, value in typed.leaves(options, "workload").items() if key not in ignored}
        inputs = [self._input(path, False) for value in named.values() for path in _input_paths(value)]
        description = _describe(workload, options, kind, shared, pin, ignored)
        group_values = {
            key: self._group(key, group, options, values, description)
            for key, group in workload.groups.items()
        }
        groups = {
            key: typed.build(workload.groups[key].schema, group_values[key], key) for key in group_values
        }
        for key, built in groups.items():
            values_in_group = typed.leaves(built, key).values()
            inputs += [self._input(path, False) for value in values_in_group for path in _input_paths(value)]
        self._check(workload, options, replace(settings, groups=groups), device, pin)
        writable: list[Input] = []
        if workload.inputs and (paths := list(workload.inputs(options))):
            for path in paths:
                kind_of_input = writable if isinstance(path, WritablePath) else inputs
                kind_of_input.append(self._input(Path(path).absolute(), True))
            description.identity["inputs"] = [content_digest(Path(path).absolute()) for path in paths]
            # No case names them, so this keeps rows from before and after an edit apart.
            description.group_digests["an input"] = digest_of({"": description.identity["inputs"]})
        spec = JobSpec(
            id="",
            repeat=0,
            label="",
            workload=workload.name,
            options=option_values,
            groups=group_values,
            settings=settings,
            device=device,
            pin=pin,
            timeout=shared_keys.timeout(values),
            config=description.config | ({} if device is None else {"device": device}),
            input_keys=frozenset(description.input_keys),
            size_keys=tuple(description.size_keys),
            columns=_columns(workload, description),
            inputs=tuple(inputs),
            writable_inputs=tuple(writable),
            code=self._code(workload.name),
            group_digests=description.group_digests,
        )
        return Resolved(spec, description.identity, shared_keys.repeats(values), ignored, values)

    def _layered(
        self, workload: Workload, from_file: dict[str, Any], point: Mapping[str, Any]
    ) -> dict[str, Any]:
        preset = point.get("preset", self._base.get("preset"))
        from_preset = self._composer.group("preset", str(preset)) if preset else {}
        for key in from_preset:
            if key in ("workload", "preset") or not any(accepts(other, key) for other in all_workloads()):
                raise InputError(f"preset={preset} sets {key}. A preset holds only the keys of a workload.")
        given = {key: value for key, value in {**from_preset, **point}.items() if accepts(workload, key)}
        here = {"here": str(self._here)} if self._here else {}
        return interpolated({**here, **self._base, **workload.defaults, **from_file, **given})

    def _device(self, workload: Workload, options: Any, values: Mapping[str, Any]) -> int | str:
        device, notice = placement.resolve_device(values["device"], self._cluster_has_gpu)
        if device == "host" and workload.needs_gpu(options):
            cause = notice.split(",")[0] if notice else "device=host was asked for"
            raise InputError(
                f"The {workload.name} workload needs a GPU and has no host counterpart. {cause}."
            )
        if notice:
            self.notices[notice] = None
        return device

    def _group(
        self, key: str, group: ConfigGroup, options: Any, values: Mapping[str, Any], description: _Description
    ) -> dict[str, Any]:
        choice = str(values.get(key, group.default))
        if choice == "auto" and group.choose:
            choice = group.choose(options)
            self.notices[f"{key}=auto chose {choice}."] = None
        preset = {f"{key}.{name}": value for name, value in self._composer.group(key, choice).items()}
        if (key, choice) not in self._preset_values:
            self._preset_values[key, choice] = typed.leaves(
                typed.build(group.schema, _section(preset, key), key), key
            )
            self._preset_digests[key, choice] = digest_of(
                {
                    name: value
                    for name, value in self._preset_values[key, choice].items()
                    if not _input_paths(value)
                }
            )
        description.group_digests[key] = self._preset_digests[key, choice]
        group_values = _section(interpolated(preset) | dict(values), key)
        description.add(
            key, InputPath(choice).expanduser().absolute() if is_file_choice(choice) else choice, str
        )
        built = typed.build(group.schema, group_values, key)
        description.add_options(built, key, self._preset_values[key, choice])
        corrected = dict(group.correct(built)) if group.correct else {}
        description.config |= {
            f"{key}.{name}": value for name, value in corrected.items()
        }  # not its identity
        return group_values | corrected

    def _check(
        self,
        workload: Workload,
        options: Any,
        settings: Settings,
        device: int | str | None,
        pin: bool | tuple[int, ...],
    ) -> None:
        if self._cluster_has_gpu is None:
            shared_keys.pinned_cpus(pin, settings.threads or 1)
            for gpu in placement.eligible_gpus(workload, options, device) or (None,):
                placement.run_check(workload, options, settings, gpu)
        else:
            placement.run_check(workload, options, settings, None)


def accepts(workload: Workload, key: str) -> bool:
    """Whether setting `key` means anything to the workload."""
    return key in keys_of(workload) or key.rpartition(".")[0] + ".*" in keys_of(workload)


def keys_of(workload: Workload) -> frozenset[str]:
    if workload.name not in _keys:
        schemas = {"workload": workload.options} | {
            key: group.schema for key, group in workload.groups.items()
        }
        leaves = [
            key for prefix, schema in schemas.items() for key, _ in typed.leaf_annotations(schema, prefix)
        ]
        leaves += typed.open_sections(workload.options, "workload")
        _keys[workload.name] = frozenset(
            [*shared_keys.keys_used(workload), *schemas, *leaves, "preset", "repeats", "timeout"]
        )
    return _keys[workload.name]


_keys: dict[str, frozenset[str]] = {}


def _input_paths(value: Any) -> list[InputPath]:
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, InputPath)]


def _section(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    start = f"{prefix}."
    return nested({key.removeprefix(start): value for key, value in values.items() if key.startswith(start)})


def _describe(
    workload: Workload,
    options: Any,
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
    description.add_options(options, "workload", typed.leaf_defaults(workload.options, "workload"))
    return description


def _columns(workload: Workload, description: _Description) -> JobColumns:
    cells = {key: as_cell(value) for key, value in description.config.items()}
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
