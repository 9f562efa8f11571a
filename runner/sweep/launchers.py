"""Running jobs through a Hydra launcher. Each task starts a keeper, so isolation is the same as locally."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import time
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from omegaconf import DictConfig

from runner.config.hydra_private import new_context
from runner.config.interpolation import escaped
from runner.plugins.code import describe_code
from runner.plugins.discovery import load_plugins
from runner.plugins.registry import WORKLOADS
from runner.results.status import Status
from runner.sweep import processes
from runner.sweep.events import Listener
from runner.sweep.hydra_settings import with_values
from runner.sweep.local import run_locally
from runner.sweep.plan import Plan
from runner.sweep.spec import JobSpec, Run


class _TaskListener(Listener):
    """Keeps the status of a launcher task's one job."""

    status: Status

    def ended(self, spec: JobSpec, status: Status) -> None:
        self.status = status


def run_one(run: Run, spec: JobSpec) -> Status:
    """Run a job from a launcher's process, which may be new and on another machine."""
    broken = load_plugins(run.plugin_files)
    for workload in WORKLOADS:
        describe_code(workload)  # now, as it was imported: this process may serve jobs after an edit
    listener = _TaskListener()
    run_locally(run, [spec], listener)
    if listener.status.state == "failed":
        listener.status.warnings += broken
    return listener.status


@dataclass(frozen=True)
class _Task:
    """Hydra's task function. It finds its job in a file, since launchers copy it for every task."""

    run: Run
    folder: Path
    sweep_pid: int
    fail_fast: bool

    def __call__(self, config: DictConfig) -> None:
        if os.getppid() == self.sweep_pid:
            processes.die_with(self.sweep_pid, signal.SIGKILL)
        if (self.folder / "stop").exists():
            return
        index = HydraConfig.get().overrides.task[0].removeprefix("job=")
        spec = pickle.loads((self.folder / f"{index}.job").read_bytes())
        try:
            status = run_one(self.run, spec)
        except Exception as fault:
            (self.folder / "fault").write_text(f"{fault}\n{traceback.format_exc()}")
            (self.folder / "stop").touch()
            return
        if self.fail_fast and status.state == "failed":
            (self.folder / "stop").touch()
        scratch = self.folder / f"{index}.tmp"
        scratch.write_text(status.to_json())
        scratch.rename(scratch.with_suffix(".status"))


def run_with_launcher(run: Run, specs: list[JobSpec], plan: Plan, listener: Listener) -> None:
    """The launcher blocks until all tasks have ended, so it gets a process, and this one reports."""
    with ExitStack() as scratch:
        folder = _scratch_folder(scratch, run.folder)
        # Submitit would expand a % in the path. Its launcher that comes here runs on this machine.
        own_folder = _scratch_folder(scratch, None) if "%" in str(folder) else folder
        for index, spec in enumerate(specs):
            (folder / f"{index}.job").write_bytes(pickle.dumps(spec))
        launcher = processes.fork(lambda: _launch(run, len(specs), plan, folder, own_folder), signal.SIGKILL)
        ended = False
        try:
            while not ended:
                time.sleep(0.1)
                ended = os.waitpid(launcher, os.WNOHANG)[0] != 0
                for file in sorted(folder.glob("*.status")):
                    listener.ended(specs[int(file.stem)], Status.from_json(file.read_bytes(), file))
                    file.unlink()
                listener.tick()
            if (folder / "fault").exists():
                raise RuntimeError((folder / "fault").read_text())
        finally:
            if not ended:
                os.kill(launcher, signal.SIGKILL)
                os.waitpid(launcher, 0)


def _scratch_folder(stack: ExitStack, parent: Path | None) -> Path:
    made = tempfile.TemporaryDirectory(prefix=".launch-", dir=parent, ignore_cleanup_errors=True)
    return Path(stack.enter_context(made))


def _launch(run: Run, count: int, plan: Plan, folder: Path, own_folder: Path) -> None:
    # This process ends with no exit handlers, so joblib's tracker removes its semaphores, and would say so.
    filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker:UserWarning"]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    # The job's own process sees to the folder and the logging that the user asked for.
    own = {"sweep.dir": escaped(str(own_folder)), "job.chdir": False, "output_subdir": None}
    own |= {"hydra_logging.root.level": "WARNING", "job_logging.root": None}
    config = with_values(plan.command.hydra_config, {f"hydra.{key}": value for key, value in own.items()})
    task = _Task(run, folder, os.getpid(), plan.options.fail_fast)
    launcher = Plugins.instance().instantiate_launcher(new_context(), task, config)
    try:
        for result in launcher.launch([[f"job={index}"] for index in range(count)], 0):
            _ = result.return_value  # raises what the task raised
    finally:
        # One of joblib's that got no task would idle for minutes, holding the command's output open.
        for process in multiprocessing.active_children():
            process.terminate()
