"""`--cfg`, `--info` and `--hydra-help`: showing the config instead of running it."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

from runner.config.interpolation import hydra_errors
from runner.config.keys import is_within
from runner.errors import InputError
from runner.sweep.command import Command
from runner.sweep.overrides import Removal, as_typed
from runner.sweep.plan import Plan


class RunnerFolders(SearchPathPlugin):
    folders: Sequence[Path] = ()

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in self.folders:
            search_path.append("runner", f"file://{folder}")


def show_config(plan: Plan, part: str, package: str | None, resolve: bool) -> None:
    """A job's values are shown as it will get them, so they are always resolved."""
    documents: list[dict[str, Any]] = []
    package = None if package == "_global_" else package
    if part != "job" and (not package or is_within(package, "hydra")):
        with hydra_errors():
            node = OmegaConf.select(plan.command.hydra_config, package or "hydra")
            if OmegaConf.is_config(node):
                node = OmegaConf.to_container(node, enum_to_str=True)
        values = {package or "hydra": node}
        documents += [_resolved(values, plan.command) if resolve else values] * (node is not None)
    for spec in plan.jobs if part != "hydra" else ():
        values = {key: value for key, value in spec.config.items() if is_within(key, package or key)}
        documents += [values] * bool(values and spec.repeat == 0)
    if not documents:
        raise InputError(f"--package {package}: the {part} config has no such key.")
    print(yaml.safe_dump_all(documents, sort_keys=False), end="")


def ask_hydra(command: Command, flags: list[str]) -> None:
    """Hydra answers for the first job."""
    layers = command.layers
    lines = layers.composer.lines(layers.choices(command.first), layers.composer.primary)
    for line, key in ((line, line.lstrip("+").partition("=")[0]) for line in command.lines):
        value = command.first.get(key, Removal())
        if not (isinstance(value, Removal) or layers.is_group(key)):
            is_text = isinstance(value, str) or len(command.given[key]) > 1
            lines.append(f"++{key}={as_typed(value)!r}" if is_text else f"++{line.lstrip('+')}")
    main, *RunnerFolders.folders = layers.composer.folders
    before, sys.argv = sys.argv, ["python -m runner", *lines, *flags]
    try:
        with layers.composer.reading(), warnings.catch_warnings(action="ignore"):
            Plugins.instance().register(RunnerFolders)
            hydra.main(str(main), layers.composer.primary, version_base=None)(lambda config: None)()
    except SystemExit as ending:
        if ending.code:
            raise InputError(f"Hydra could not answer {flags[0]}.") from None
    finally:
        sys.argv, RunnerFolders.folders = before, ()


def _resolved(value: Any, command: Command) -> Any:
    """What only a running job knows stays as it is."""
    if isinstance(value, dict):
        return {key: _resolved(item, command) for key, item in value.items()}
    context = command.layers.context(command.main, command.first, 0)
    try:
        return command.layers.interpolator.resolve({"value": value}, context)["value"]
    except InputError:
        return value
