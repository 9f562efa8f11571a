"""Reading `key=value` overrides in Hydra's grammar."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from runner.config.interpolation import escaped
from runner.config.keys import is_within, mapped
from runner.config.yaml_files import GROUPED_NUMBER, with_types
from runner.errors import InputError, located

MAX_JOBS = 50_000
_TEXT_KEYS = ("output", "csv", "objective")  # never numbers or sweeps
_ALIASES = {"hydra.run.dir": "output", "hydra.sweep.dir": "output", "hydra.job.env_set": "env"}
_KEY = re.compile(r"(?:\+{0,2}|~)([A-Za-z_][\w/-]*(?:\.[\w-]+)*(?:@[\w.]*)?)")
_PLAIN = re.compile(r"(?!(?:null|true|false)$)[\w./-]+", re.ASCII | re.IGNORECASE)
# A quotation, a reference, a function's call, or else a bare word, which in a mapping follows its key.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\w+\(.*\)|(?<=[{,])\s*[\w.]+:(?=.*\})|((?:\\.|\$\{.*\}|[^][{},'"])+)"""
)

Options = Callable[[str], list[str]]  # the choices of a config group


@dataclass(frozen=True)
class Removal:
    """The value of `~key`, or of `~key=expected`."""

    expected: Any = None

    def check(self, key: str, values: Mapping[str, Any]) -> None:
        if not any(is_within(other, key) for other in values):
            raise InputError(f"~{key}: no config file sets {key}, so there is nothing to remove.")
        if self.expected is not None and as_typed(self.expected) != as_typed(values.get(key)):
            raise InputError(f"~{key}={as_typed(self.expected)}: its value is {as_typed(values.get(key))}.")


class Span(list[Any]):
    """A sweep whose values cannot be listed, so only a sweeper can search it. This holds a few of them."""

    def __init__(self, examples: list[Any], refusal: InputError) -> None:
        super().__init__(examples)
        self.refusal = refusal


def key_of(line: str) -> str | None:
    """None for a line that configures Hydra itself."""
    name = line.partition("=")[0]
    bare = name.lstrip("+~")
    for alias, key in _ALIASES.items():
        if bare == alias or bare.startswith(f"{alias}."):
            return key + bare.removeprefix(alias)
    if bare.startswith(("hydra.", "hydra/")):
        return None
    if not (_KEY.fullmatch(name) and ("=" in line or name.startswith("~"))):
        raise InputError(f"{line!r} is not an override. Write key=value, or see `python -m runner --help`.")
    return bare


def parse_overrides(
    lines: Iterable[str], options: Options = lambda group: [], spans: bool = False
) -> tuple[dict[str, list[Any]], list[str]]:
    """Each key's values, and the lines that configure Hydra itself. A later override replaces an earlier."""
    values: dict[str, list[Any]] = {}
    for_hydra = []
    for line in lines:
        text = line.partition("=")[2]
        if (key := key_of(line)) is None:
            for_hydra.append(line)
        elif line.startswith("~"):
            values[key] = [Removal(_parse_values(key, text, options)[0] if text else None)]
        elif key in _TEXT_KEYS and not text.startswith(("'", '"')):
            values[key] = [None if text == "null" else text]
        else:
            values[key] = found = _parse_values(key, text, options)
            if isinstance(found, Span) and not spans:
                raise found.refusal
    return values, for_hydra


def override(key: str, text: str) -> str:
    return f"{key}={quoted(text)}"


def quoted(text: str) -> str:
    """So that the text stays one literal value."""
    if _PLAIN.fullmatch(text):
        return text
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(escaped(text), Quote.single).with_quotes()


def as_typed(value: Any) -> str:
    """A value as it would be written in an override."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_typed, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def too_many_jobs(count: str) -> InputError:
    return InputError(
        f"This sweep has {count} jobs, and the limit is {MAX_JOBS:,}. Split it into several runs."
    )


def _parse_values(key: str, text: str, options: Options) -> list[Any]:
    if all(map(_PLAIN.fullmatch, words := text.split(","))) and not GROUPED_NUMBER.search(text):
        return list(with_types(words))  # Hydra takes longer to import than a small job takes to run
    return _parse_grammar(key, text, options)


def _parse_grammar(key: str, text: str, options: Options = lambda group: []) -> list[Any]:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Glob, IntervalSweep
    from hydra.errors import HydraException

    try:
        parsed = OverridesParser.create().parse_override(f"key={_keeping_spelling(key, text)}")
    except (HydraException, RecursionError) as error:
        if re.match(r"""[\[{'"]|\w+\(""", text):
            raise InputError(f"{key}={text} is malformed: {str(error).splitlines()[0]}") from None
        return [text]  # a path or a command with characters that the grammar does not have
    if GROUPED_NUMBER.search(text) and not re.search("['\"]", text):
        raise InputError(f"{key}={text} would be read as several values. Leave out thousands separators.")
    sweep: Any = parsed.value()
    if not parsed.is_sweep_override():
        return [sweep]
    if isinstance(sweep, IntervalSweep):
        remedy = "Name them, use range(), or search it with hydra/sweeper=optuna."
        return Span([sweep.start, sweep.end], InputError(f"{key}={text} does not list its values. {remedy}"))
    with located(f"{key}={text} is malformed"):
        every = sweep.filter(options(key)) if isinstance(sweep, Glob) else parsed.sweep_iterator()
        values: list[Any] = mapped(
            lambda value: getattr(value, "text", value), list(islice(every, MAX_JOBS + 1))
        )
    if not values:
        raise InputError(f"{key}={text} has no values.")
    return Span(values[::MAX_JOBS], too_many_jobs(f"more than {MAX_JOBS:,}")) if values[MAX_JOBS:] else values


def _keeping_spelling(key: str, text: str) -> str:
    """Quotes `1.10`, `1e3` and a variable's `True`: only the key's type says if they are text."""

    def kept(token: re.Match[str]) -> str:
        word = (token[1] or "").strip()
        is_number = re.fullmatch(r"[-+]?(?:[\d_.]+(?:e[-+]?[\d_]+)?|inf|nan)", word, re.IGNORECASE)
        is_text = is_number or (key.partition(".")[0] == "env" and word.lower() in ("true", "false"))
        return f"'{word}'" if is_text and isinstance(with_types(word), str) else token[0]

    return _TOKEN.sub(kept, text)
