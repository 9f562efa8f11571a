"""What the jobs gave as their answer, merged over a sweep. docs/plugins.md has the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.results.display import counted, short_paths
from runner.results.status import Status
from runner.results.terminal import Terminal
from runner.units import format_size

MAX_SENTENCES = 40
MAX_TABLES = 12
MAX_ROWS = 60
MAX_JOBS_ACROSS = 8
MAX_PICTURES = 12
_MAX_NAMED = 4
_READABLE = 16

Rows = dict[tuple[str, int], dict[str, str]]  # by name and by how often the job used that name before


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int  # how many leading columns name the row
    left_out: str = ""

    def show(self, terminal: Terminal) -> None:
        terminal.say(f"\n{self.title}", "bold")
        terminal.folded_table(self.header, self.rows, self.labels)
        if self.left_out:
            terminal.say(self.left_out)


@dataclass(frozen=True)
class Picture:
    title: str
    job_id: str
    file: str

    @property
    def is_text(self) -> bool:
        return self.file.endswith(".txt")

    def path_in(self, run_folder: Path, suffix: str = "") -> Path | None:
        """Its file, or the one beside it with that suffix. Never one outside the job's folder."""
        jobs = run_folder / "jobs"
        folder = (jobs / self.job_id if jobs.is_dir() else run_folder).resolve()
        path = folder / self.file
        path = (path.with_suffix(suffix) if suffix else path).resolve()
        return path if path.is_file() and path.is_relative_to(folder) else None


class Answer:
    """`statuses` are all the jobs, since what only some of them say must name those."""

    def __init__(self, statuses: Sequence[Status]) -> None:
        self.blocks: list[str | Table] = []
        self.pictures: list[Picture] = []
        self.pictures_left_out = 0
        if not any(status.answer for status in statuses):
            return
        self._swept = _swept_values(statuses)
        # By kind and text, in the order first given; then by job.
        said: dict[tuple[str, str], dict[int, Rows]] = defaultdict(dict)
        given: list[dict[tuple[str, str], None]] = [{} for _ in statuses]
        pictures = []
        for job, status in enumerate(statuses):
            for entry in status.answer:
                if entry["kind"] == "picture":
                    pictures.append((job, entry["text"], entry["file"]))
                    continue
                kind = "named rows" if entry.get("row") is not None else entry["kind"]
                given[job][kind, entry["text"]] = None
                rows = said[kind, entry["text"]].setdefault(job, {})
                _add_row(rows, entry.get("row") or "", entry.get("cells", {}))
        sentences = [key for key in said if key[0] == "sentence"]
        tables = [key for key in said if key[0] != "sentence"]
        hidden = {*sentences[MAX_SENTENCES:], *tables[MAX_TABLES:]}
        for kind, text in _in_order([key for key in keys if key not in hidden] for keys in given):
            jobs = said[kind, text]
            if kind == "sentence":
                self.blocks.append(self._attributed(text, jobs))
            else:
                self.blocks.append((self._by_name if kind == "named rows" else self._by_job)(text, jobs))
        self.pictures = [
            Picture(self._attributed(title, [job]), statuses[job].job_id, file)
            for job, title, file in pictures[:MAX_PICTURES]
        ]
        for noun, excess in (
            ("more sentence", len(sentences) - MAX_SENTENCES),
            ("more table", len(tables) - MAX_TABLES),
        ):
            if excess > 0:
                self.blocks.append(f"Left out for room: {counted(excess, noun)}, in the jobs' status.json.")
        self.pictures_left_out = len(pictures) - len(self.pictures)

    @property
    def is_long(self) -> bool:
        """Too long to be read as an answer."""
        rows = [len(block.rows) for block in self.blocks if isinstance(block, Table)]
        return max([len(self.blocks), *rows]) > _READABLE

    def show(self, terminal: Terminal) -> None:
        after_sentence = False
        for block in self.blocks:
            if isinstance(block, str):
                terminal.say(block if after_sentence else f"\n{block}", "bold")
            else:
                block.show(terminal)
            after_sentence = isinstance(block, str)

    def _by_job(self, title: str, jobs: dict[int, Rows]) -> Table:
        lines = [(values, cells) for values, rows in self._merged_repeats(jobs) for cells in rows.values()]
        columns = list(dict.fromkeys(column for _, cells in lines for column in cells))
        keys = list(dict.fromkeys(key for values, _ in lines for key in values))
        if len({*keys} - {"repeat"}) > 1:  # in one cell, they would be wider than the figures
            header, names = keys, [[values.get(key, "") for key in keys] for values, _ in lines]
        else:
            header, names = [""] * bool(keys), [[_words(values)] * bool(keys) for values, _ in lines]
        rows = [
            name + [cells.get(column, "") for column in columns]
            for name, (_, cells) in zip(names, lines, strict=True)
        ]
        is_named = bool(columns) and not any(row[len(header)][:1].isdigit() for row in rows)
        return _capped(title, header + columns, rows, len(header) + (is_named and len(columns) > 1))

    def _by_name(self, title: str, jobs: dict[int, Rows]) -> Table:
        groups = [(_words(values), rows) for values, rows in self._merged_repeats(jobs)]
        names = list(dict.fromkeys(name for rows in jobs.values() for name in rows))
        columns, is_cut = [], False
        for column in dict.fromkeys(c for rows in jobs.values() for cells in rows.values() for c in cells):
            each = [(job, [rows.get(name, {}).get(column, "") for name in names]) for job, rows in groups]
            if all(cells == each[0][1] for _, cells in each):
                columns.append((column, each[0][1]))
                continue
            given = [(f"{column} {job}", cells) for job, cells in each if any(cells)]
            columns += given[:MAX_JOBS_ACROSS]
            is_cut |= len(given) > MAX_JOBS_ACROSS
        rows = [[name, *(cells[row] for _, cells in columns)] for row, (name, _) in enumerate(names)]
        header = ["", *(heading for heading, _ in columns)]
        cut = f"These are the first {MAX_JOBS_ACROSS} of {counted(len(groups), 'job')}." * is_cut
        return _capped(self._attributed(title, jobs), header, rows, 1, cut)

    def _merged_repeats(self, jobs: dict[int, Rows]) -> list[tuple[dict[str, str], Rows]]:
        """Each job's rows with its swept values. Repeats that agree are shown once."""
        repeats: dict[str, list[int]] = defaultdict(list)
        for job in jobs:
            repeats[_words(_but_repeat(self._swept[job]))].append(job)
        groups = []
        for alike in repeats.values():
            if all(jobs[job] == jobs[alike[0]] for job in alike):
                groups.append((_but_repeat(self._swept[alike[0]]), jobs[alike[0]]))
            else:
                groups += [(self._swept[job], jobs[job]) for job in alike]
        return groups

    def _attributed(self, text: str, jobs: Collection[int]) -> str:
        if len(jobs) == len(self._swept):
            return text
        first, *others = (self._swept[job] for job in jobs)
        common = {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}
        if sum(common.items() <= values.items() for values in self._swept) == len(jobs):
            return f"{_words(common)}: {text}" if common else text
        names = [_words(values) for values in (first, *others)]
        more = f" and {counted(len(names) - _MAX_NAMED, 'more job')}" * (len(names) > _MAX_NAMED)
        return f"{'; '.join(names[:_MAX_NAMED])}{more}: {text}"


def _in_order(jobs: Iterable[list[tuple[str, str]]]) -> list[tuple[str, str]]:
    """Each job's blocks in that job's order: a new one goes before the known one that it precedes there."""
    order: list[tuple[str, str]] = []
    for keys in jobs:
        place = len(order)
        for key in reversed(keys):
            if key in order:
                place = min(place, order.index(key))
            else:
                order.insert(place, key)
    return order


def _add_row(rows: Rows, name: str, cells: dict[str, str]) -> None:
    """More columns join the row of that name. A column that it already has starts another."""
    uses = 0
    while rows.get((name, uses), {}).keys() & cells.keys():
        uses += 1
    rows.setdefault((name, uses), {}).update(cells)


def _capped(title: str, header: list[str], rows: list[list[str]], labels: int, cut: str = "") -> Table:
    if len(rows) > MAX_ROWS:
        cut = f"These are the first {MAX_ROWS} of {counted(len(rows), 'row')}. {cut}".strip()
    return Table(title, header, rows[:MAX_ROWS], labels, cut)


def swept_keys(statuses: Iterable[Status]) -> set[str]:
    return {key for status in statuses for key in re.findall(r" ([\w.]+)=", status.label)}


def implied_keys(statuses: Iterable[Status]) -> set[str]:
    """They follow from the others, and tell no jobs apart. Older runs do not list `arch.validated`."""
    return {"arch.validated", *(key for status in statuses for key in status.implied_keys)}


def _swept_values(statuses: Sequence[Status]) -> list[dict[str, str]]:
    """What tells each job from the others. Labels alone do not, where several commands wrote to a run."""
    swept = swept_keys(statuses)
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for status in statuses:
        for key, value in status.config.items():
            # `arch=h100,h200` sweeps one key, although every `arch.*` may differ with it.
            owner = key.partition(".")[0] if "." in key else "workload"
            values[key, "" if key == owner else str(status.config.get(owner))].add(str(value))
    swept |= {key for (key, _), seen in values.items() if len(seen) > 1} - implied_keys(statuses)
    paths = short_paths(
        one for (key, _), seen in values.items() if key in swept for one in seen if one[:1] == "/"
    )
    repeated = any(status.repeat for status in statuses)
    found = [
        dict(_shown(status, swept, paths)) | ({"repeat": str(status.repeat)} if repeated else {})
        for status in statuses
    ]
    if len(set(map(_words, found))) < len(found):  # an input file has changed between them
        return [own | {"job": status.job_id} for own, status in zip(found, statuses, strict=True)]
    return found


def _shown(status: Status, keys: Collection[str], paths: dict[str, str]) -> Iterator[tuple[str, str]]:
    for key, value in status.config.items():
        if key not in keys:
            continue
        items = value if isinstance(value, list) else [value]
        if key == "sizes" or key in status.size_keys:
            items = [format_size(item) if isinstance(item, int) else item for item in items]
        yield key, ",".join(paths.get(str(item), str(item).removeprefix(f"{Path.cwd()}/")) for item in items)


def _but_repeat(values: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in values.items() if key != "repeat"}


def _words(values: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())
