"""The function that `workload.target` names. Only a job imports it, since importing may start CUDA."""

import ast
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.errors import InputError, suggestion
from runner.sources import with_imports
from runner.units import parse_size


class Target:
    def __init__(self, text: str) -> None:
        self._text = text
        self._place, _, self._name = text.rpartition(":")
        if not (self._place and self._name):
            raise self._error("name a file or a module, and a function in it, as in bench.py:matmul.")
        self._is_file = self._place.endswith(".py") or "/" in self._place
        self._file = Path(self._place).expanduser().absolute()

    def files(self) -> list[Path]:
        """The user's source files that it imports. An installed module has none."""
        if self._is_file:
            return with_imports(self._file, self._file.parent)
        stem = Path.cwd().joinpath(*self._place.split("."))
        found = filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py"))
        return [file for first in found for file in with_imports(first, Path.cwd())]

    def check(self, arguments: Mapping[str, Any]) -> None:
        """Refuse what the source alone shows to be wrong."""
        if not self._is_file:
            return
        try:
            tree = ast.parse(source := self._file.read_bytes(), self._place)
        except (OSError, SyntaxError) as error:
            raise self._error(f"{error}.") from None
        functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        if self._name.partition(".")[0].encode() not in source and b"import *" not in source:
            raise self._error(f"the file has no {self._name}. {suggestion(self._name, functions)}")
        function = functions.get(self._name)
        if not function or function.decorator_list:
            return
        own = function.args
        names = [parameter.arg for parameter in (*own.args, *own.kwonlyargs)]
        for name in () if own.kwarg else arguments.keys() - set(names):
            raise self._error(f"it has no parameter {name}. {suggestion(name, names)}")
        defaults = [*[None] * (len(own.args) - len(own.defaults)), *own.defaults, *own.kw_defaults]
        for name, default in zip(names, defaults, strict=False):
            if default is None and name not in arguments:
                raise self._error(f"it needs {name}. Set it, as in workload.args.{name}=VALUE.")

    def call(self, arguments: Mapping[str, Any]) -> Any:
        function: Any = reduce(getattr, self._name.split("."), self._import())
        parameters = inspect.signature(function).parameters
        return function(
            **{name: _as_wanted(value, parameters.get(name)) for name, value in arguments.items()}
        )

    def _import(self) -> ModuleType:
        sys.path.insert(0, str(self._file.parent if self._is_file else Path.cwd()))
        if not self._is_file:
            return import_module(self._place)
        # Under its own name, as Triton and pickle expect, unless another module has that.
        name = self._file.stem + "_target" * (self._file.stem in sys.modules)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self._file)
        exec(compile(self._file.read_bytes(), self._file, "exec", dont_inherit=True), vars(module))
        return module

    def _error(self, problem: str) -> InputError:
        return InputError(f"workload.target={self._text}: {problem}".strip())


def _as_wanted(value: Any, parameter: inspect.Parameter | None) -> Any:
    """The config keeps `1e-5`, `0.10` and `64m` as text. The parameter's annotation or default tells more."""
    kinds = (parameter.annotation, type(parameter.default)) if parameter else ()
    if isinstance(value, list):
        return [_as_wanted(item, None) for item in value]
    if value is not None and (str in kinds or "str" in kinds):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, str):
        for parse in (parse_size, float) if int in kinds or "int" in kinds else (int, float):
            with suppress(ValueError):
                return parse(value)
    return value
