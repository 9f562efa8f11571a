"""Resolving `${...}` with OmegaConf, which is shown only the values that are referred to."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from runner.config.keys import is_within, nested
from runner.errors import InputError

Context = Callable[[set[str]], Mapping[str, Any]]  # given the names mentioned, further values to refer to


class Interpolator:
    """Within one of these, `${now:}` is one moment, and equal questions are resolved once."""

    def __init__(self) -> None:
        self._answers: dict[str, dict[str, Any]] = {}
        self._resolver_cache: Any = None

    def resolve(self, values: dict[str, Any], context: Context = lambda names: {}) -> dict[str, Any]:
        pending = {key: value for key, value in values.items() if _refers(value)}
        if not pending:
            return values
        needed, names = dict(pending), set[str]()
        while new := mentioned(needed.values()) - names:
            names |= new
            known = {**context(names), **values}
            needed |= {key: value for key, value in known.items() if any(_covers(n, key) for n in new)}
        question = repr([list(pending), needed])
        if question not in self._answers:
            self._answers[question] = self._answer(needed, pending)
        return values | self._answers[question]

    def _answer(self, values: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
        from omegaconf import OmegaConf

        # `workload` is both a choice and a section. `${workload}` is the choice.
        choices = {key: values[key] for key in values.keys() & {k.rpartition(".")[0] for k in values}}
        with hydra_errors():
            config = OmegaConf.create(
                nested({key: _spelled(value, choices) for key, value in values.items() if key not in choices})
            )
            if self._resolver_cache:
                OmegaConf.set_cache(config, self._resolver_cache)
            found = {key: OmegaConf.select(config, key, throw_on_missing=True) for key in keys}
            found |= {
                key: OmegaConf.to_object(node) for key, node in found.items() if OmegaConf.is_config(node)
            }
            self._resolver_cache = OmegaConf.get_cache(config)
        return found


def interpolated(values: dict[str, Any]) -> dict[str, Any]:
    return Interpolator().resolve(values)


def escaped(text: str) -> str:
    """So that it resolves to itself."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def mentioned(values: Iterable[Any]) -> set[str]:
    """Every word that may be a key in a reference, or more. The empty name stands for a relative one."""
    texts = [str(value).partition("${")[2].replace("hydra:", "hydra.") for value in values if _refers(value)]
    words = [word for text in texts for word in re.findall(r"[\w.-]+", text)]
    relative = any(re.search(r"(?:^|\$\{|:)\s*\.", text) for text in texts)
    return {word.strip(".") for word in words if word.strip(".")} | ({""} if relative else set())


@contextmanager
def hydra_errors() -> Iterator[None]:
    from hydra.core.utils import setup_globals
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    if not OmegaConf.has_resolver("python_version"):
        setup_globals()
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        text = "\n".join(str(part) for part in (error, error.__cause__) if part and str(part))
        key = f"{error.full_key}: " if isinstance(error, OmegaConfBaseException) and error.full_key else ""
        raise InputError(key + text.split("Config search path")[0].split("    full_key")[0].strip()) from None


def _refers(value: Any) -> bool:
    return "${" in value if isinstance(value, str) else isinstance(value, list | dict) and "${" in str(value)


def _covers(name: str, key: str) -> bool:
    return not name or is_within(key, name) or is_within(name, key)


def _spelled(value: Any, choices: Mapping[str, Any]) -> Any:
    """Hydra's `${hydra:key}` reads a global that only a running job has. Here that node is in the config."""
    if isinstance(value, list):
        return [_spelled(item, choices) for item in value]
    if not isinstance(value, str):
        return value
    value = re.sub(r"(?<!\\)\$\{\s*hydra:\s*", "${hydra.", value)
    return re.sub(r"(?<!\\)\$\{\s*([\w.]+)\s*\}", lambda name: str(choices.get(name[1], name[0])), value)
