"""Comparing two runs, with the process as the unit of evidence. docs/compare.md gives the method."""

from dataclasses import dataclass, replace

import pandas as pd

from runner.results.compare import gate
from runner.results.compare.gpus import judged_by_time
from runner.results.compare.matching import Matched, Selection, in_pairs, match
from runner.results.compare.sides import split
from runner.results.compare.verdicts import DEFAULT_THRESHOLD, MIN_REPEATS, judge
from runner.results.display import counted
from runner.results.run import Run, join_values
from runner.results.schema import parse_case

__all__ = ["Comparison", "Selection", "compare", "compare_by"]


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame  # a row for each metric of each case that both runs have
    only_base: pd.DataFrame
    only_new: pd.DataFrame
    environment: dict[str, tuple[str, str]]  # what differs
    warnings: list[str]
    lack_of_evidence: str | None
    threshold: float = DEFAULT_THRESHOLD
    gaps: str = ""  # what NEW has not measured
    strict: bool = False
    sides: tuple[str, str] = ("BASE", "NEW")

    @property
    def ruled_out(self) -> bool:
        """Whether it is shown that nothing is worse by more than the threshold."""
        return not self.gaps and gate.not_ruled_out(gate.gated(self.table), self.threshold).empty

    @property
    def status(self) -> int:
        if (self.table["verdict"] == "slower").any():
            return 1
        return 3 if self.lack_of_evidence or (self.strict and not self.ruled_out) else 0

    @property
    def conclusion(self) -> str:
        rows = gate.gated(self.table)
        beyond, every = f"beyond {self.threshold * 100:g}%", counted(len(rows), "measurement")
        if self.status == 1:
            said = "NEW has a regression."
        elif self.lack_of_evidence:
            said = f"Too little evidence to pass. {self.lack_of_evidence}"
        elif self.ruled_out:
            said = f"No regression found. One {beyond} is ruled out, in {every}."
        else:
            doubtful = len(gate.not_ruled_out(rows, self.threshold))
            hidden = f"a regression {beyond} is neither found nor ruled out in {doubtful:,} of {every}. "
            said = f"Not shown: {hidden * (doubtful > 0)}{self.gaps}"
            said = f"Too little evidence to pass. {said}" if self.strict else said
        return f"{said.strip()} {gate.real_differences(rows, self.threshold)}".strip()


def compare(
    base: Run,
    new: Run,
    selection: Selection | None = None,
    statistic: str = "p50",
    threshold: float | None = None,
    strict: bool = False,
) -> Comparison:
    """Raises InputError when nothing matches. `threshold` is a fraction: 0.05 is 5%."""
    result = _judged(match(base, new, selection or Selection(), statistic), base, new, threshold, False)
    same = ["BASE and NEW are the same run."] * (base.path.resolve() == new.path.resolve())
    sides = str(base.path), str(new.path)
    return replace(result, warnings=result.warnings + same, strict=strict, sides=sides)


def compare_by(
    run: Run,
    by: str,
    selection: Selection | None = None,
    statistic: str = "p50",
    threshold: float | None = None,
    strict: bool = False,
) -> Comparison:
    """Two values of a key within one run, repeat by repeat. `by` is KEY or KEY=BASE,NEW."""
    sides, keys = split(run, by)
    (first, base), (second, new) = sides.items()
    selection = selection or Selection()
    matched = match(base, new, replace(selection, ignore=[*selection.ignore, *keys]), statistic)
    return replace(
        _judged(in_pairs(matched, run), base, new, threshold, True), strict=strict, sides=(first, second)
    )


def _judged(matched: Matched, base: Run, new: Run, threshold: float | None, paired: bool) -> Comparison:
    stopped = any(command.get("stopped_when_sure") for run in (base, new) for command in run.commands)
    matched = judged_by_time(matched, base, new)
    table = judge(matched.base, matched.new, threshold, paired, stopped)
    doubts = [f"{name}: {doubt}" for name, run in (("BASE", base), ("NEW", new)) for doubt in _doubts(run)]
    gaps = [f"NEW lacks {counted(matched.lost, 'measurement')} of BASE."] * (matched.lost > 0)
    gaps += ["NEW has failed or unfinished jobs."] * bool(new.failed or new.unfinished)
    return Comparison(
        table=table,
        only_base=matched.only_base,
        only_new=matched.only_new,
        environment=_differences(base, new) | _unnamed_differences(base, new),
        warnings=matched.warnings + doubts,
        lack_of_evidence=_lack_of_evidence(table, len(matched.only_base), new),
        threshold=DEFAULT_THRESHOLD if threshold is None else threshold,
        gaps=" ".join(gaps),
    )


def _doubts(run: Run) -> list[str]:
    failed = [f"{counted(len(run.failed), 'job')} failed. `report` lists them."] if run.failed else []
    return failed + run.doubts()


def _differences(base: Run, new: Run) -> dict[str, tuple[str, str]]:
    before, after = base.environment(), new.environment()
    # A side without its jobs' statuses knows fewer facts, and that is no difference.
    complete = base.statuses and new.statuses
    return {
        name: (join_values(before.get(name, ["none"])), join_values(after.get(name, ["none"])))
        for name in before | after
        if set(before.get(name, ())) != set(after.get(name, ()))
        and (complete or name in before.keys() & after)
    }


def _unnamed_differences(base: Run, new: Run) -> dict[str, tuple[str, str]]:
    """A case leaves out options at their defaults, so it still matches after a default has changed."""
    before, after = (run.rows.drop_duplicates("case").set_index("case") for run in (base, new))
    cases = before.index.astype(object).intersection(after.index.astype(object))
    sides = (base, before.loc[cases]), (new, after.loc[cases])
    found = {}
    for key in (name for name in base.columns if "." in name and name in new.columns):
        values = [run.column(key, rows) for run, rows in sides]
        if len({*values[0].dropna().unique(), *values[1].dropna().unique()}) < 2:
            continue
        pairs = pd.concat([side.astype("string").set_axis(cases) for side in values], axis=1).dropna()
        pairs = pairs[pairs.iloc[:, 0] != pairs.iloc[:, 1]]
        # An input file is named in the case, by its content, and may lie anywhere.
        pairs = pairs.loc[[key not in parse_case(case) for case in pairs.index]]
        if len(pairs):
            old, current = (join_values(list(pairs.iloc[:, side].unique())) for side in (0, 1))
            found[key] = old, current
    return found


def _lack_of_evidence(table: pd.DataFrame, lost: int, new: Run) -> str | None:
    """Why finding no regression would not mean that there is none."""
    gated = table[table["better"].notna()]
    if gated.empty and not (table["verdict"] == "same").all():
        gated = table
    if few := int((gated["doubt"] == "few").sum()):
        return (
            f"{counted(few, 'measurement')} had fewer than {MIN_REPEATS} repeats on a side. "
            "Run both with repeats=5 or more, or choose deterministic metrics with --metric."
        )
    if unlike := int((gated["doubt"] == "unlike").sum()):
        return f"{counted(unlike, 'measurement')} were not taken in the same way on both sides."
    if (gated["doubt"] == "wide").sum() > (~gated["exact"]).sum() / 2:
        return "Most intervals are too wide to rule out a change by a factor of two. Use more repeats."
    if lost and (new.failed or new.unfinished):
        return (
            f"NEW has failed or unfinished jobs, and lacks {counted(lost, 'measurement')} of BASE. Resume it."
        )
    return None
