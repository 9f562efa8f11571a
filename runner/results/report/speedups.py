"""A design study: each configuration's speed-up over a baseline, and which key matters most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from runner.results.display import counted, listed, shorten
from runner.results.report.axes import Axis
from runner.results.report.charts import Chart, Ratios, Speedups, spread
from runner.results.report.contest import Contest
from runner.results.report.findings import NEAR, are_level, times
from runner.results.schema import PROGRAMS

MEAN = "geometric mean"
_MAX_SERIES = 6
_MAX_CASES = 16
_MAX_RANKED = 10
_MAX_FITTED = 200  # values of all the keys together
_NO_EFFECT = 1.005
_MODEL_ERROR = 1.07  # between two simulated changes, each off by about 5%: docs/validation.md


@dataclass(frozen=True)
class Effect:
    key: str
    ratio: float  # of its best value over its worst
    best: str
    worst: str


class Study:
    """Every case weighs the same in a mean, and a configuration that lacks one has no mean."""

    def __init__(self, contest: Contest) -> None:
        self.contest = contest
        self.baseline = contest.baseline()
        values = contest.rows.pivot_table("p50", "situation", "config")
        values = values[values[self.baseline].notna()]
        ratios = values.div(values[self.baseline], axis="index")
        self.speedups = 1 / ratios if contest.better == "lower" else ratios
        self.means = self.speedups.dropna(axis="columns").transform(np.log).mean().transform(np.exp)
        self._changes = contest.changes(self.baseline)
        order = pd.DataFrame({"mean": -self.means.round(9), "changes": self._changes}).dropna()
        self.ranking: list[int] = order.sort_values(["mean", "changes"], kind="stable").index.tolist()
        self.effects = self._effects()
        is_speed = contest.unit in ("us", "cycles") or contest.unit.endswith("/s")
        self.gain = "speed-up" if is_speed else "gain"

    def label(self, config: int) -> str:
        """With one case there is room for every key, which helps unless they change one at a time."""
        is_full = config == self.baseline or (len(self.speedups) == 1 and self._changes.max() > 1)
        return self.contest.label(config, None if is_full else self.baseline)

    def sentences(self) -> list[str]:
        contest, (best, runner_up, *_) = self.contest, self.ranking
        reference = self._reference()
        if len(contest.choices) > 1 and (overrides := contest.overrides(self.baseline)):
            reference += f" ({overrides})"  # or it would be taken for the GPU as it is sold
        over = f", as the {MEAN} of {self._cases()}" * (len(self.speedups) > 1)
        if best == self.baseline:
            second = f"{self.label(runner_up)}, with a {self._what()} of {times(self.means[runner_up])}"
            first = f"Nothing beats {reference}. Next is {second}{over}."
        else:
            gain = f"a {self._what()} of {times(self.means[best])} over {reference}"
            first = f"The best is {self.label(best)}: {gain}{over}.{self._range(best)}"
            first += " That is within the spread of the processes." * self._is_level(best)
            if contest.origin == "simulated" and self.means[best] < 1 + NEAR:
                first += " So small a gain can come from the order of accesses alone."
        return [first, *self._what_matters()]

    def notes(self) -> list[str]:
        contest = self.contest
        how = " (report --baseline names another)" * (not contest.named)
        found = [f"The {self.gain} is in {contest.name}. The baseline is {self.label(self.baseline)}{how}."]
        if lost := len(contest.case_labels) - len(self.speedups):
            found.append(f"It has no result for {counted(lost, 'case')}, which the means leave out.")
        if partial := len(contest.configs) - len(self.means):
            found.append(f"Left out for lack of a case: {counted(partial, 'configuration')}.")
        return found

    def charts(self) -> list[Chart]:
        title = f"{self._what()} over {self._reference()}"
        found: list[Chart] = [self._by_case(title) if len(self.speedups) > 1 else self._ranked(title)]
        if self.effects:
            names = [f"{one.key}\n{one.best} over {one.worst}" for one in self.effects]
            ratios = pd.Series([one.ratio for one in self.effects], names)
            chart = Ratios(title=f"{self._what()} from each key", unit="ratio", ratios=ratios)
            chart.finding = "Its best value over its worst, averaged over the other keys."
            if len(self.means) < np.prod([self.contest.metric.count(one) for one in self.contest.choices]):
                chart.finding = "Its best value over its worst, from a fit: not every combination was run."
            chart.width = "third"
            found.append(chart)
        return found

    def _by_case(self, title: str) -> Speedups:
        shown, how = self._telling()
        cases = spread(self.speedups.index.tolist(), _MAX_CASES)
        table = self.speedups.loc[cases, shown].set_axis([self.contest.case_labels[case] for case in cases])
        table = pd.concat([table, self.means[shown].to_frame(MEAN).T])
        series = {self.label(config): table[config] for config in shown}
        chart = Speedups(title=title, unit="ratio", series=series, width="most", finding=how)
        if len(cases) < len(self.speedups):
            chart.omitted = f"{len(cases)} of {self._cases()} are drawn. The mean is of all."
        return chart

    def _telling(self) -> tuple[list[int], str]:
        """All that fit. Otherwise what each key does alone, and then the best."""
        others = [config for config in self.ranking if config != self.baseline]
        if len(others) <= _MAX_SERIES:
            return sorted(others, key=lambda config: (self._changes[config], config)), ""
        of_all = f"of {counted(len(self.contest.configs), 'configuration')}"
        if len(self.contest.choices) == 1 and self.contest.choices[0].is_numeric:
            return spread(sorted(others), _MAX_SERIES), f"{_MAX_SERIES} {of_all}."
        singles = [config for config in others if self._changes[config] == 1]
        singles.sort(key=lambda config: -abs(np.log(self.means[config])))
        codes = self.contest.configs[[axis.name for axis in self.contest.choices]]
        strongest = (codes.loc[singles] != codes.loc[self.baseline]).drop_duplicates().index.tolist()
        if len(strongest) < 2:
            return others[:_MAX_SERIES], f"The best {_MAX_SERIES} {of_all}."
        alone = [config for config in strongest if config != others[0]][: _MAX_SERIES - 1]
        last = "best" if others[0] == self.ranking[0] else "next best"
        return [*alone, others[0]], f"One key is changed at a time. The last bar is the {last} {of_all}."

    def _ranked(self, title: str) -> Ratios:
        shown = [
            config
            for place, config in enumerate(self.ranking)
            if place < _MAX_RANKED - 2 or config in (self.baseline, self.ranking[-1])
        ]
        names = ["the baseline" if config == self.baseline else self.label(config) for config in shown]
        if len(self.contest.choices) == 1:
            names = [self.label(config) for config in shown]
        chart = Ratios(title=title, unit="ratio", ratios=self.means[shown].set_axis(names), width="most")
        if len(shown) < len(self.ranking):
            chart.omitted = f"The best, the baseline and the worst of {len(self.ranking):,} configurations."
        return chart

    def _what(self) -> str:
        return f"{self.contest.origin} {self.gain}".strip()

    def _reference(self) -> str:
        return shorten(self.label(self.baseline), 40) if len(self.contest.choices) == 1 else "the baseline"

    def _cases(self) -> str:
        are_programs = all(axis.name in PROGRAMS for axis in self.contest.cases)
        return counted(len(self.speedups), "program" if are_programs else "case")

    def _is_level(self, config: int) -> bool:
        """With the baseline, in every case."""
        rows = self.contest.rows
        pairs = rows[rows["config"].isin([config, self.baseline])].groupby("situation")
        return all(are_level(*pair.itertuples()) for _, pair in pairs if len(pair) == 2)

    def _range(self, config: int) -> str:
        own: Any = self.speedups[config]
        if own.max() <= own.min() * (1 + NEAR):
            return ""
        low, high = (
            f"{times(own[case])} for {shorten(self.contest.case_labels[case], 40)}"
            for case in (own.idxmin(), own.idxmax())
        )
        return f" It ranges from {low} to {high}."

    def _effects(self) -> list[Effect]:
        """From a least-squares fit of the logarithms, which on a full grid gives each value's own mean."""
        choices = self.contest.choices
        codes = self.contest.configs.loc[self.means.index]
        levels = {axis.name: np.unique(codes[axis.name]) for axis in choices}
        if len(choices) < 2 or sum(map(len, levels.values())) > _MAX_FITTED:
            return []
        columns = [codes[name] == code for name, own in levels.items() for code in own[1:]]
        design = np.column_stack([np.ones(len(codes)), *columns])
        fitted, _, rank, _ = np.linalg.lstsq(design, np.log(self.means.to_numpy(float)), rcond=None)
        if rank < design.shape[1]:  # what was run cannot tell the keys' effects apart
            return []
        ends = np.cumsum([len(own) - 1 for own in levels.values()])[:-1]
        effects = [
            self._effect(axis, pd.Series([0, *logs], levels[axis.name]))
            for axis, logs in zip(choices, np.split(fitted[1:], ends), strict=True)
            if len(logs)
        ]
        return sorted(effects, key=lambda effect: -effect.ratio)

    def _effect(self, axis: Axis, logs: "pd.Series[float]") -> Effect:
        worst, *_, best = (axis.labels[code] for code in logs.round(12).sort_values(kind="stable").index)
        return Effect(self.contest.key_title(axis), float(np.exp(logs.max() - logs.min())), best, worst)

    def _what_matters(self) -> list[str]:
        if not self.effects:
            return []
        first, *others = self.effects
        if first.ratio < _NO_EFFECT:
            return [f"No key changes {self.contest.name} by as much as {_NO_EFFECT - 1:.1%} on average."]
        said = f"{first.key} matters most: {first.best} gives {times(first.ratio)} over {first.worst}."
        if lesser := [one for one in others if one.ratio >= _NO_EFFECT][:3]:
            said += f" Then {listed([f'{one.key} ({times(one.ratio)})' for one in lesser])}."
            close = sum(first.ratio < one.ratio * _MODEL_ERROR for one in lesser)
            if self.contest.origin and close:
                count = ("two", "three", "four")[close - 1]
                said += f" The first {count} are within the model's error, and may swap on a real card."
        if idle := [one.key for one in others if one.ratio < _NO_EFFECT]:
            said += f" Under {_NO_EFFECT - 1:.1%}: {listed(idle)}."
        return [said]
