"""Laying a point of a sweep over the config that its choice of groups composes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.config.composer import Composer, Composition
from runner.config.config_files import STUDY_KEYS
from runner.config.interpolation import Context, Interpolator, escaped
from runner.config.keys import flattened, is_within
from runner.config.options import leaf_defaults
from runner.config.yaml_files import read_yaml, with_types
from runner.errors import InputError
from runner.paths import CONF
from runner.plugins.discovery import find_workload
from runner.plugins.registry import WORKLOADS, Workload
from runner.sweep.experiment import anchored, experiment_choice
from runner.sweep.grids import Point
from runner.sweep.hydra_settings import HydraSettings
from runner.sweep.identity import normalised
from runner.sweep.overrides import Removal, as_typed
from runner.sweep.shared_keys import RUN_KEYS, accepts


@dataclass(frozen=True)
class SearchPath:
    """Where configs are looked for: `--config-dir`, `--config-path` and `--config-name`."""

    folders: Sequence[Path] = ()
    first: Path | None = None
    primary: str = "config"

    def composer(self, hydra_lines: Sequence[str] = ()) -> Composer:
        groups = [pair for workload in WORKLOADS.values() for pair in workload.groups.items()]
        folders = [self.first, CONF, *self.folders, *(group.folder for _, group in groups)]
        open_groups = {
            "workload": WORKLOADS,
            **dict.fromkeys(["arch", *(key for key, _ in groups)], ("auto",)),
        }
        primary = self.primary.removesuffix(".yaml")
        return Composer(open_groups, [Path(folder) for folder in folders if folder], primary, hydra_lines)


@dataclass(frozen=True)
class Setup:
    """What one choice of groups gives."""

    composition: Composition
    hydra: HydraSettings
    values: dict[str, Any]  # those that files set, apart from conf/config.yaml
    layers: "Layers"

    @cached_property
    def workload(self) -> Workload:
        for group, choice in self.composition.choices.items():
            if choice == "???" or (group, choice) == ("workload", None):
                options = ", ".join(self.layers.composer.options(group.partition("@")[0]))
                raise InputError(f"{group} has no default. Set it to one of: {options}.")
        return find_workload(
            str(self.values.get("workload._name_", self.composition.choices.get("workload")))
        )

    @cached_property
    def defaults(self) -> dict[str, Any]:
        shared = {key: value for key, value in self.layers.base.items() if key not in RUN_KEYS}
        return {**shared, **self.workload.defaults}

    @cached_property
    def accepted(self) -> dict[str, Any]:
        """The values for the workload. Of a group such as `arch`, its choice and what departs from that."""
        values = {key: value for key, value in self.values.items() if accepts(self.workload, key)}
        for group in self.workload.groups:
            if choice := self.composition.choices.get(group):
                own = {} if choice == "auto" else self.layers.composer.group(group, choice)
                values = {key: value for key, value in values.items() if (key, value) not in own.items()}
                values[group] = escaped(choice)
        return values


@dataclass(frozen=True)
class Configured:
    workload: Workload
    values: dict[str, Any]  # resolved
    context: Context


class Layers:
    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.interpolator = Interpolator()
        self.setups: dict[str, Setup] = {}
        self.appended: set[str] = set()  # the keys that were written with a +
        self._is_group: dict[str, bool] = {}
        shipped = with_types(read_yaml(CONF / "config.yaml"))
        self.base = flattened({key: shipped[key] for key in shipped if key not in ("defaults", "hydra")})

    def is_group(self, key: str) -> bool:
        if key not in self._is_group:
            name = key.partition("@")[0]
            may_be = "." not in name and name not in self.base
            self._is_group[key] = name in self.composer.files.groups or (
                may_be and bool(self.composer.options(name))
            )
        return self._is_group[key]

    def choices(self, point: Point) -> dict[str, Any]:
        chosen = {key: value for key, value in point.items() if self.is_group(key)}
        if referring := [key for key, value in chosen.items() if "${" in str(value)]:
            context = self.context(
                self.setup({k: v for k, v in chosen.items() if k not in referring}), point, 0
            )
            chosen = self.interpolator.resolve(chosen, context)
        for key, value in chosen.items():
            if isinstance(value, Removal):
                if value.expected is not None:
                    others = self.setup({k: v for k, v in point.items() if k != key})
                    value.check(key, others.composition.choices)
                chosen[key] = None
            elif key == "experiment" and isinstance(value, str | int | float):
                chosen[key] = experiment_choice(str(value), self.composer)
        own = self.composer.files.groups
        return {"+" * (key in self.appended and key not in own) + key: one for key, one in chosen.items()}

    def setup(self, point: Point) -> Setup:
        chosen = {key: value for key, value in point.items() if self.is_group(key)}
        name = repr(point if "${" in repr(chosen) else chosen)
        if name not in self.setups:
            choices = self.choices(point)
            composition = self.composer.compose(choices)
            values = {}
            for key, value in composition.values.items():
                file = composition.origins.get(key)
                if key not in STUDY_KEYS and not (file and file.path == CONF / "config.yaml"):
                    values[key] = anchored(key, value, file)
            hydra = HydraSettings(composition, lambda: self.composer.compose(choices, by_hydra=True))
            self.setups[name] = Setup(composition, hydra, values, self)
        return self.setups[name]

    def configure(self, point: Point, number: int) -> Configured:
        setup = self.setup(point)
        own = {key: value for key, value in point.items() if not self.is_group(key)}
        given = {key: value for key, value in own.items() if accepts(setup.workload, key)}
        context = self.context(setup, own, number)
        values = setup.defaults | _without_removed(setup.accepted | given, own)
        for key in (key for key, value in values.items() if value == "???"):
            raise InputError(f"{key} has no default. Set it, as in {key}=VALUE.")
        return Configured(setup.workload, self.interpolator.resolve(values, context), context)

    def context(self, setup: Setup, point: Point, number: int) -> Context:
        def known(names: set[str]) -> Mapping[str, Any]:
            composition, sections = setup.composition, {name.partition(".")[0] for name in names}
            values = {group: composition.choices.get(group) for group in self.composer.files.groups}
            if studies := [file for file in composition.origins.values() if file.group == "experiment"]:
                values["here"] = escaped(str(studies[-1].path.parent))
            if "workload" in sections:
                defaults = leaf_defaults(setup.workload.options, "workload")
                values |= {key: normalised(value) for key, value in defaults.items()}
            if "hydra" in sections:
                lines = [f"{key}={as_typed(value)}" for key, value in point.items()]
                values |= setup.hydra.for_references(lines, number)
            own = {key: value for key, value in point.items() if not self.is_group(key)}
            defaults = self.base | setup.defaults if sections & {"", *self.base} else {}
            return values | defaults | _without_removed(setup.values | own, own)

        return known


def _without_removed(values: dict[str, Any], point: Point) -> dict[str, Any]:
    for name in (key for key, value in point.items() if isinstance(value, Removal)):
        values = {key: value for key, value in values.items() if not is_within(key, name)}
    return values
