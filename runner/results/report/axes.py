"""Finding what varies in a run, with no knowledge of its workloads."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from runner.results.answer import implied_keys, swept_keys
from runner.results.display import listed, printable, short_paths
from runner.results.report.summary import CONDITIONS, DESCRIPTION, STATISTICS, config_columns
from runner.results.schema import PROGRAMS
from runner.results.status import Status
from runner.units import format_size

_IDENTIFIERS = ("id", "seed", "index", "allocation")
_LAST = (
    "requested_bytes",
    "sizes",
    "iters",
    "warmup",
    "pin",
    "label",
    *CONDITIONS,
    "git_commit",
    "case",
)
_PARAMETERS = re.compile(r"(?<=[\w>])\([^()]*\)$")
_KEPT = ("run", "case", "timer", *DESCRIPTION, *STATISTICS)


class _Keys(NamedTuple):
    sizes: Collection[str]
    swept: Collection[str]
    implied: Collection[str]


@dataclass(frozen=True)
class Axis:
    """A column that varies. Rows refer to its values by position."""

    name: str
    values: list[Any]  # None stands for null
    labels: list[str]
    is_numeric: bool
    is_size: bool
    is_identifier: bool  # it names things, such as kernels, and is neither a quantity nor a choice
    is_swept: bool  # a command named it and gave it several values
    is_implied: bool = False  # by the other keys of its config group

    @property
    def title(self) -> str:
        return column_title(self.name).removesuffix("_id")

    @property
    def policy(self) -> str:
        """The one whose parameter this is, if any."""
        return self.name.split(".")[2] if self.name.startswith("arch.policies.") else ""

    def describe(self, code: int) -> str:
        """The value, with the axis's name where it would not speak for itself."""
        label, value = self.labels[code], self.values[code]
        if self.name == "threads" and value is not None:
            return f"{label} thread{'' if value == 1 else 's'}"
        speaks = isinstance(value, str) or self.name == "size_bytes" or (self.is_identifier and ": " in label)
        return label if speaks and value is not None else f"{self.title} {label}"


@dataclass(frozen=True)
class Part:
    """Summary rows of one kind, which can share tables and charts."""

    workload: str
    title: str
    table: pd.DataFrame
    codes: pd.DataFrame  # for each row, its position on each axis
    axes: dict[str, Axis]
    fixed: dict[str, str]
    kind: str  # its device and scenario, where those vary

    def select(self, index: "pd.Index[Any]") -> Self:
        return replace(self, table=self.table.loc[index], codes=self.codes.loc[index])

    def independent_axes(self) -> list[Axis]:
        """The fewest axes that tell the rows apart: `arch`, and not its hundred parameters."""
        codes = self.codes.assign(metric=pd.factorize(self.table["metric"])[0])

        def distinct(names: Sequence[str]) -> int:
            return int((~codes.duplicated(["metric", *names])).sum())

        chosen: list[str] = []
        reached = distinct(chosen)
        for name in self.axes:
            if reached < len(codes) and (count := distinct([*chosen, name])) > reached:
                chosen, reached = [*chosen, name], count
        for name in list(chosen):
            if "case" not in chosen and distinct(rest := [n for n in chosen if n != name]) == reached:
                chosen = rest
        # A policy's parameter may tell the jobs apart alone, but says nothing of those with another policy.
        policies = [one.name for name in chosen for one in self.choosing(self.axes[name].policy)]
        axes = [self.axes[name] for name in self.axes if name in (*chosen, *policies)]
        # A search's trials may all differ in three keys, and still have been given a fourth.
        for axis in self.axes.values():
            if axis.is_swept and axis.name not in (*chosen, *_LAST) and self.count(axis) > 1:
                axes += [axis] * (not any(self.follows(axis, other) for other in axes))
        return axes

    def choosing(self, policy: str) -> list[Axis]:
        """The arch's keys that choose this policy in some rows only."""
        keys = [axis for axis in self.axes.values() if policy and axis.name.startswith("arch.")]
        return [axis for axis in keys if policy in axis.values and self.count(axis) > 1]

    def follows(self, axis: Axis, leader: Axis) -> bool:
        """Whether each value of the leader comes with just one of this axis."""
        return len(self.codes[[leader.name, axis.name]].drop_duplicates()) == self.count(leader)

    def groups(self, axes: Sequence[Axis]) -> list[tuple[str, "pd.Index[Any]"]]:
        """The rows of each combination of these axes' values, in order, with its label."""
        if not axes:
            return [("", self.table.index)]
        found = self.codes.groupby([axis.name for axis in axes]).indices
        keyed = {key if isinstance(key, tuple) else (key,): rows for key, rows in found.items()}
        return [(_label(axes, key), self.table.index[keyed[key]]) for key in sorted(keyed)]

    def labels(self, axes: Sequence[Axis]) -> "pd.Series[str]":
        """What each row is called, by its values on these axes."""
        places = self.codes[[axis.name for axis in axes]].to_numpy().tolist()
        return pd.Series([_label(axes, tuple(place)) for place in places], self.table.index, object)

    def count(self, axis: Axis) -> int:
        return int(self.codes[axis.name].nunique())

    def has_nulls(self, axis: Axis) -> bool:
        return any(axis.values[code] is None for code in self.codes[axis.name].unique())


def column_title(name: str) -> str:
    return name.removeprefix("workload.").removesuffix("_bytes")


def find_parts(summary: pd.DataFrame, settings: pd.DataFrame, statuses: Sequence[Status]) -> list[Part]:
    """`settings_row` in the summary says which of the `settings` go with a row."""
    sizes, swept = {key for status in statuses for key in status.size_keys}, swept_keys(statuses)
    keys = _Keys(sizes, swept, implied_keys(statuses) - swept)
    kinds = summary[["workload", "device", "settings_row"]].join(
        settings.filter(["workload.scenario"]), on="settings_row"
    )
    apart = [name for name in kinds if name != "settings_row"]
    variants = settings.assign(any=0).groupby([*settings, "any"], dropna=False).ngroup().to_numpy()
    parts = []
    for _, kind in kinds.groupby(apart, sort=False, dropna=False, observed=True):
        siblings = kinds[kinds["workload"] == kind["workload"].iloc[0]]
        words = [kind[name].iloc[0] for name in apart[1:] if siblings[name].nunique() > 1]
        config = summary.loc[kind.index, config_columns(summary)].dropna(axis="columns", how="all")
        words = [str(word) for word in words if pd.notna(word)]
        for detail, rows in _by_level_of_detail(config.assign(**{".": variants[kind["settings_row"]]})):
            for program, table in _by_program(summary.loc[rows], settings):
                title = ", ".join([*words, *program, *detail])
                parts.append(_part(table, settings, ", ".join(words), title, keys))
    return parts


def _by_program(table: pd.DataFrame, settings: pd.DataFrame) -> Iterator[tuple[list[str], pd.DataFrame]]:
    """Kernel 0 of one program has nothing to do with kernel 0 of another, so they share no chart or mean."""
    keys = [key for key in PROGRAMS if key in settings]
    if keys and any(f"{name}_id" in table and table[name].count() for name in table.columns):
        called = settings[keys].astype(object).bfill(axis="columns").iloc[:, 0].to_numpy()
        places, programs = pd.factorize(called[table["settings_row"]], use_na_sentinel=False)
        if len(programs) > 1:
            for place, label in enumerate(_labels(programs.tolist(), is_size=False)):
                yield [label], table[places == place]
            return
    yield [], table


def _by_level_of_detail(table: pd.DataFrame) -> Iterator[tuple[list[str], list[int]]]:
    """A kernel's totals go apart from its traffic by allocation, and sized rows from those with no size."""
    own = [name for name in table.columns if "." not in name and name not in _LAST]
    partial = [name for name in own if table[name].isna().any()]
    whole = [name for name in table.columns if name not in partial and table[name].nunique(dropna=False) > 1]

    def refines(name: str) -> bool:
        null = table[name].isna()
        keys = [table[other] for other in whole if other not in _LAST] or [table["workload"]]
        return bool((null.groupby(keys, dropna=False, observed=True).nunique() > 1).any())

    details = [name for name in partial if name == "size_bytes" or refines(name)]
    levels: dict[tuple[str, ...], list[int]] = {}
    for row, present in zip(table.index, table[details].notna().to_numpy().tolist(), strict=True):
        levels.setdefault(tuple(compress(details, present)), []).append(row)
    for level in sorted(levels, key=lambda level: ("size_bytes" not in level, len(level))):
        named = [column_title(name) for name in level if name != "size_bytes" or len(level) == 1]
        yield [f"by {listed(named)}"] if named else [], levels[level]


def _part(table: pd.DataFrame, settings: pd.DataFrame, kind: str, title: str, keys: _Keys) -> Part:
    jobs, places = pd.factorize(table["settings_row"])
    settings = settings.iloc[places]
    names = [*settings, *config_columns(table), *(name for name in CONDITIONS if name in table), "case"]
    axes, codes, fixed = {}, {}, {}
    for name in sorted(names, key=lambda name: _priority(name, names, keys.implied)):
        source = table if name in table else settings
        column = source[name]
        # A total over kernels names none, and its kernel_id only says where it ends.
        if any(source[own].isna().all() for own in (name, name.removesuffix("_id")) if own in source):
            continue
        is_size = name in keys.sizes or name.endswith("_bytes")
        numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        positions, uniques = pd.factorize(column, sort=numeric)
        values = [*uniques.tolist(), *([None] if (positions < 0).any() else [])]
        labels = _labels(values, is_size and numeric)
        if len(values) == 1:
            fixed[name] = labels[0]
            continue
        positions = (positions % len(values)).astype(np.min_scalar_type(-len(values)))
        codes[name] = positions if name in table else positions[jobs]
        if name.endswith("_id") and name[:-3] in source:
            called = source[name[:-3]].astype(object).groupby(positions).unique()
            labels = [_named(label, found) for label, found in zip(labels, called, strict=True)]
        identifier = name.replace(".", "_").split("_")[-1] in _IDENTIFIERS or f"{name}_id" in names
        roles = identifier, name in keys.swept, name in keys.implied
        axes[name] = Axis(name, values, labels, numeric and not identifier, is_size, *roles)
    figures = table[list(_KEPT)].astype(
        dict.fromkeys(("run", "case", "timer", "metric", "unit", "better"), object)
    )
    return Part(
        table["workload"].iloc[0], title, figures, pd.DataFrame(codes, index=table.index), axes, fixed, kind
    )


def _priority(name: str, names: Collection[str], implied: Collection[str]) -> tuple[int, bool, bool, bool]:
    """Of columns that say the same, prefer the program, then the workload's own, then the shortest key."""
    last = _LAST.index(name) + 1 if name in _LAST else int(name in implied)
    return last, f"{name}_id" in names, name not in PROGRAMS, "." in name


def _named(label: str, names: Any) -> str:
    """The number tells overloads apart, so a kernel's name can do without its parameters."""
    if len(names) != 1 or pd.isna(names[0]):
        return label
    return f"{label}: {_PARAMETERS.sub('', printable(names[0]))}"


def _labels(values: list[Any], is_size: bool) -> list[str]:
    """Short ones, such as a path's last part, if they still tell the values apart."""
    paths = short_paths(one for one in values if isinstance(one, str) and re.fullmatch(r"(/[^/ ]+)+", one))

    def label(value: Any, rounded: bool) -> str:
        if value is None or isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, str):
            return printable(paths.get(value, value) if rounded else value)
        if is_size:
            return format_size(value) if rounded else f"{value:,} B"
        return f"{value:,}" if isinstance(value, int) or not rounded else f"{value:,.6g}"

    short = [label(value, True) for value in values]
    return short if len(set(short)) == len(short) else [label(value, False) for value in values]


def _label(axes: Sequence[Axis], codes: tuple[Any, ...]) -> str:
    pairs = list(zip(axes, codes, strict=True))
    known = [(axis, code) for axis, code in pairs if axis.values[code] is not None]
    return ", ".join(axis.describe(code) for axis, code in known or pairs)
