"""Hydra's callbacks, logging and working folder, for the runs that configure them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hydra.core.utils import JobReturn, JobStatus, configure_log, run_job
from omegaconf import DictConfig

from runner.config.hydra_private import new_context
from runner.config.interpolation import escaped, hydra_errors
from runner.results.status import Status
from runner.sweep.hydra_settings import with_values
from runner.sweep.spec import JobSpec, Run

_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.runtime.output_dir")


class JobFailed(Exception):
    """What Hydra's plugins are told of a failure that was no exception in their own process."""


@contextmanager
def around_run(run: Run, is_multirun: bool, failures: Callable[[], list[str]]) -> Iterator[None]:
    assert run.hooks is not None
    config = with_values(run.hooks, dict.fromkeys(_FOLDERS, escaped(str(run.folder))))
    with hydra_errors():
        configure_log(config.hydra.hydra_logging, config.hydra.verbose)
    callbacks = new_context(config).callbacks
    about = {"config": config, "config_name": config.hydra.job.config_name}
    (callbacks.on_multirun_start if is_multirun else callbacks.on_run_start)(**about)
    yield
    if is_multirun:
        callbacks.on_multirun_end(**about)
    else:
        status = JobStatus.FAILED if failures() else JobStatus.COMPLETED
        returned = JobReturn(cfg=config, working_dir=str(run.folder), status=status)
        returned.return_value = JobFailed(" ".join(failures())) if failures() else None
        callbacks.on_run_end(**about, job_return=returned)


def around_job(run: Run, spec: JobSpec, status: Status, work: Callable[[], None]) -> None:
    """In the job's own process."""

    def task(_: DictConfig) -> None:
        work()
        if status.errors:
            raise JobFailed(" ".join(status.errors))

    assert run.hooks is not None
    values = {key: escaped(value) if isinstance(value, str) else value for key, value in spec.config.items()}
    for key in ("workload", *spec.groups):
        values[f"{key}._name_"] = values.pop(key)
    folders = {"hydra.run.dir": run.staging_folder(spec), "hydra.sweep.dir": run.folder}
    values |= {key: escaped(str(folder)) for key, folder in folders.items()}
    values |= {
        "hydra.job.id": spec.id,
        "hydra.job.num": spec.number,
        "hydra.overrides.task": spec.label.split(" "),
    }
    config = with_values(run.hooks, values)
    returned = run_job(task, config, "hydra.run.dir", None, new_context(config))
    with suppress(JobFailed):
        _ = returned.return_value  # raises what the workload raised
