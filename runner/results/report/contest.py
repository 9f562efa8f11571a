"""One metric of a sweep, as a table of cases against the configurations that compete in each."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from runner.errors import InputError
from runner.results.report.axes import Axis, Part
from runner.results.schema import PROGRAMS, parse_case
from runner.units import parse_size

# What these choose is the work itself, or how it is measured, so no value of theirs is the best.
_GIVEN = (
    *PROGRAMS,
    *("workload.kernels", "size_bytes", "requested_bytes", "sizes", "iters", "warmup"),
    *("timer", "had_company", "code_digest", "case"),
)


class Contest:
    """`rows` has the metric's summary rows, with the numbers of their `situation` and their `config`."""

    def __init__(self, metric: Part, baseline: Mapping[str, str]) -> None:
        self.metric = metric
        first = metric.table.iloc[0]
        self.name, self.unit, self.better = (str(first[name]) for name in ("metric", "unit", "better"))
        device = metric.fixed.get("device", "")
        self.origin = device if device in ("simulated", "predicted") else ""  # nothing, if it was measured
        self.title = f"{self.origin} {self.name}".strip()
        self.named = {key: text for key, text in baseline.items() if key in metric.axes}
        axes = metric.independent_axes()
        self.choices = _choices(axes, self.named)
        self.cases = [axis for axis in axes if axis not in self.choices]
        # Keys that were swept in step with a choice share the credit for it.
        self.companions = {
            choice.name: [
                axis
                for axis in metric.axes.values()
                if axis.is_swept
                and axis not in axes
                and not _is_given(axis)
                and axis.title != choice.title
                and metric.count(axis) > 1
                and metric.follows(axis, choice)
            ]
            for choice in self.choices
        }
        self.rows = metric.table.assign(
            situation=_numbered(metric, self.cases), config=_numbered(metric, self.choices)
        )
        self.case_labels = metric.select(self._firsts("situation")).labels(self.cases).tolist()
        self._examples = self._firsts("config")
        self.configs = metric.codes.loc[self._examples].reset_index(drop=True)
        self._idle = {axis.name: self._without_the_policy_of(axis) for axis in self.choices}

    def label(self, config: int, against: int | None = None) -> str:
        """Its values, or those in which it differs from another."""
        shown = [axis for axis in self.choices if config not in self._idle[axis.name]]
        if against is not None:
            differs = self.configs.iloc[config] != self.configs.iloc[against]
            shown = [axis for axis in shown if differs[axis.name] or against in self._idle[axis.name]]
        return self._words(config, shown)

    def overrides(self, config: int) -> str:
        """Its values that are not the defaults."""
        return self._words(config, self._overridden(config))

    def key_title(self, choice: Axis) -> str:
        return " with ".join(_short(axis) for axis in (choice, *self.companions[choice.name]))

    def changes(self, against: int) -> "pd.Series[int]":
        """In how many keys each configuration differs from this one. A policy and its parameters are one."""
        codes = self.configs[[axis.name for axis in self.choices if against not in self._idle[axis.name]]]
        return (codes != codes.loc[against]).sum(axis="columns")

    def baseline(self) -> int:
        """Of those that the user's words allow: the most complete, the nearest to the defaults, the first."""
        allowed = pd.Series(True, self.rows.index)
        for key, text in self.named.items():
            axis = self.metric.axes[key]
            allowed &= self.metric.codes[key] == _code_of(axis, text)
            if key in PROGRAMS or self.rows["situation"][allowed].nunique() < min(len(self.case_labels), 2):
                words = " ".join(f"{key}={text}" for key, text in self.named.items())
                raise InputError(f"--baseline {words} names no configuration that the cases were run with.")
        complete = self.rows["config"].value_counts()

        def rank(config: int) -> tuple[int, int, int]:
            return -complete[config], len(self._overridden(config)), self._examples[config]

        return int(min(self.rows["config"][allowed].unique(), key=rank))

    def ranked(self, prefer: int | None = None) -> pd.DataFrame:
        """Each case's rows, the best first. Of equals, the one nearest to `prefer` comes first."""
        distance = 0 if prefer is None else self.rows["config"].map(self.changes(prefer))
        cost = self.rows["p50"] * (1 if self.better == "lower" else -1)
        rows = self.rows.assign(cost=cost, distance=distance).dropna(subset="cost")
        return rows.sort_values(["situation", "cost", "distance", "config"])

    def _without_the_policy_of(self, parameter: Axis) -> set[int]:
        """The configurations that have no use for it, unless they need it to be told apart."""
        keys = self.metric.choosing(parameter.policy)
        fixed = [value for key, value in self.metric.fixed.items() if key.startswith("arch.")]
        if not keys or parameter.policy in fixed:
            return set()
        idle = self.configs
        for key in keys:
            idle = idle[idle[key.name] != key.values.index(parameter.policy)]
        return set(idle.index) if idle[parameter.name].nunique() == 1 else set()

    def _overridden(self, config: int) -> list[Axis]:
        named = parse_case(str(self.rows.at[self._examples[config], "case"]))
        return [axis for axis in self.choices if axis.name in named]

    def _words(self, config: int, choices: Sequence[Axis]) -> str:
        own: dict[Any, int] = self.configs.loc[config].to_dict()
        axes = [axis for choice in choices for axis in (choice, *self.companions[choice.name])]
        known = [axis for axis in axes if axis.values[own[axis.name]] is not None] or axes
        return ", ".join(self._word(axis, own[axis.name]) for axis in known)

    def _word(self, axis: Axis, code: int) -> str:
        if axis.name == "threads":
            return axis.describe(code)
        is_alone = len(self.choices) == 1 and axis is self.choices[0]
        speaks = isinstance(axis.values[code], str) and (is_alone or "." not in axis.name)
        return axis.labels[code] if speaks else f"{_short(axis)}={axis.labels[code]}"

    def _firsts(self, column: str) -> "pd.Index[Any]":
        return self.rows[column].drop_duplicates().sort_values().index


def _choices(axes: Sequence[Axis], named: Collection[str]) -> list[Axis]:
    """Beside a choice of strategies, a number of nodes or of threads only says how large the work is."""
    free = [axis for axis in axes if not _is_given(axis) and not axis.is_identifier]
    firm = [axis for axis in free if not axis.is_numeric or None in axis.values or _is_of_a_group(axis)]
    chosen = firm or [axis for axis in free if axis.name != "threads"] or free
    return [axis for axis in free if axis in chosen or axis.name in named]


def _is_of_a_group(axis: Axis) -> bool:
    return "." in axis.name and not axis.name.startswith("workload.")


def _short(axis: Axis) -> str:
    return axis.title.removeprefix("arch.")


def _numbered(metric: Part, axes: Sequence[Axis]) -> Any:
    return metric.codes.groupby([axis.name for axis in axes]).ngroup() if axes else np.int64(0)


def _code_of(axis: Axis, text: str) -> int:
    spellings: list[object] = [text, None if text == "null" else text]
    with suppress(InputError, ValueError):
        spellings.append(parse_size(text) if axis.is_size else float(text))
    for code, (value, label) in enumerate(zip(axis.values, axis.labels, strict=True)):
        if value in spellings or label == text:
            return code
    raise InputError(f"--baseline {axis.name}={text} was not run. The values are {', '.join(axis.labels)}.")


def _is_given(axis: Axis) -> bool:
    return axis.name in _GIVEN or axis.is_implied
