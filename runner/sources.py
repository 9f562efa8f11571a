"""Which of a user's source files a Python file depends on, found without importing it."""

import ast
import os
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def with_imports(first: Path, root: Path, package: str | None = None) -> list[Path]:
    files = [first]
    for file in files:  # it grows
        files += [found for found in dict.fromkeys(_imported(file, root, package)) if found not in files]
    return files


def _imported(file: Path, root: Path, package: str | None) -> Iterator[Path]:
    """The files under `root`, and in `package` if there is one, that `file` imports at any point."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else ""))
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        start: list[str] = []
        if isinstance(node, ast.ImportFrom):
            start += file.relative_to(root).parts[: -node.level] if node.level else ()
            start += node.module.split(".") if node.module else ()
        for words in ([*start, *alias.name.split(".")] for alias in node.names):
            if words[0] != "runner" and package in (None, words[0]):
                stems = (root.joinpath(*words[:count]) for count in range(1, len(words) + 1))
                endings = (".py", "/__init__.py", *EXTENSION_SUFFIXES)
                yield from filter(os.path.isfile, (Path(f"{stem}{end}") for stem in stems for end in endings))
