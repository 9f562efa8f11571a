"""A validated job and its run, as plain data that can travel to another machine."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.plugins.job import Settings
from runner.results.recorder import JobColumns
from runner.results.status import Status
from runner.stopping import Goal
from runner.sweep.identity import job_id
from runner.sweep.inputs import Input
from runner.sweep.variables import Variables

if TYPE_CHECKING:
    from omegaconf import DictConfig


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSpec:
    id: str = ""  # these three are given once the whole sweep is known
    repeat: int = 0
    label: str = ""
    workload: str
    options: dict[str, Any]  # as configured; each process builds its own dataclass
    groups: dict[str, dict[str, Any]]  # likewise
    settings: Settings
    device: int | str | None  # an ordinal, "any", "host", or None if the workload uses none
    pin: bool | tuple[int, ...]
    timeout: float | None
    config: dict[str, Any]  # every value that shapes the job, normalised, by override key
    input_keys: frozenset[str]  # those of `config` that are paths, and count only by their content
    size_keys: tuple[str, ...]
    implied_keys: tuple[str, ...] = ()
    columns: JobColumns
    inputs: tuple[Input, ...] = ()
    writable_inputs: tuple[Input, ...] = ()
    code: dict[str, str] = field(default_factory=dict)  # as `describe_code` gives it, when planned
    group_digests: dict[str, str] = field(default_factory=dict)  # of files such as the arch's
    redo_stale: bool = False
    variables: Variables = field(default_factory=dict)  # `env.*`
    number: int = 0  # of its point in the sweep
    identity: dict[str, Any] = field(default_factory=dict)
    repeats_goal: Goal | None = None  # with repeats=auto

    def as_repeat(self, repeat: int) -> "JobSpec":
        return replace(self, id=job_id(self.identity, repeat), repeat=repeat)

    @property
    def slot(self) -> str | None:
        """If it reads files: an id that goes by their paths, and not by their content."""
        paths = {key: self.config[key] for key in self.input_keys}
        if not paths and "inputs" not in self.identity:
            return None
        return job_id(self.identity | paths | {"inputs": None}, self.repeat)

    def new_status(self, *errors: str) -> Status:
        status = Status(self.id, self.workload, self.label, self.repeat, errors=list(errors))
        return replace(
            status, config=self.config, size_keys=list(self.size_keys), implied_keys=list(self.implied_keys)
        )

    def is_settled_by(self, status: Status | None) -> bool:
        if status is None or status.state == "failed":
            return False
        return self.is_configured_as(status) and not (self.redo_stale and self.changes_since(status))

    def changes_since(self, status: Status) -> list[str]:
        """What makes a stored job stale. One from before code was recorded had another runner."""
        if not status.code:
            return ["the runner"]
        changed = {part for part, _ in (self.code | self.group_digests).items() ^ status.code.items()}
        if (submitted := status.submitted_code) is not None:  # A node may set variables of its own.
            changed -= {
                name for name in changed if name.isupper() and self.code.get(name) == submitted.get(name)
            }
        return sorted(changed)

    def is_configured_as(self, status: Status) -> bool:
        """Defaults are no part of the identity, so a stored job may have run with ones changed since."""
        shared = (status.config.keys() & self.config.keys()) - self.input_keys - {"device"}
        return all(status.config[key] == self.config[key] for key in shared)


@dataclass(frozen=True)
class Run:
    folder: Path
    csv: Path | None
    jobs: int
    working_folder: Path
    plugin_files: tuple[Path, ...]
    on_cluster: bool
    hooks: "DictConfig | None" = None  # the config for Hydra's callbacks and logging, if the run has any
    tags: dict[str, str | None] = field(default_factory=dict)  # columns that are no part of any identity

    def job_folder(self, spec: JobSpec) -> Path:
        return self.folder / "jobs" / spec.id

    def staging_folder(self, spec: JobSpec) -> Path:
        return self.folder / ".running" / spec.id
