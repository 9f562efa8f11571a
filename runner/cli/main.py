"""Chooses the verb, and turns what goes wrong into a message and an exit status."""

import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module

import runner
from runner.cli.interrupts import interruptible
from runner.errors import InputError, suggestion

VERBS = {
    "list": "listing",
    "doctor": "doctor",
    "report": "report",
    "compare": "compare",
    "trace": "trace",
    "convert": "convert",
    "simulate": "simulate",
    "predict": "predict",
    "vmm": "classic_vmm",
}

HELP = """\
What does this cost on my GPU, and what would it cost on another?

  python -m runner predict --arch h200,a100 -- ./app     your program, on other GPUs
  python -m runner workload=vmm 'sizes=[1m,64m]'         one job with two sizes
  python -m runner sizes=2m..1g threads=1,4 -m           a sweep: a job for each value after a comma
  python -m runner workload=graph workload.nodes=100     a workload's own options
  python -m runner experiment=NAME                       a shipped study, or your ./study.yaml

Workloads: callable, prediction, simulation, calibration, vmm, allocator, graph; RUNNER_PLUGINS=a.py

  device=auto        0, 1, ..., any (a free GPU), host   repeats=1      processes for each job, or auto
  sizes=[2m,8m,64m]  k, m, g, t are powers of 1024       output=DIR     an existing run resumes
  threads=1          host threads; pin=true pins them    csv=FILE       also append the classic CSV
  granularity=...    recommended or minimum              jobs=1         jobs side by side
  iters=100          timed (or auto), after warmup=10    timeout=21600  seconds for one job
  preset=NAME        named values for the keys above     cluster=NAME   slurm_gpu or slurm_cpu
  arch=auto          simulated GPU; arch.l2.size=25m     dry_run=true   list the jobs and stop
  env.NAME=A,B       a job's environment variable        objective=M    name the job with the best M
  redo_stale=true    on resuming, also run again the jobs whose code has changed
  Hydra's flags work too: --config-dir, --config-name, --cfg, --info and others. See --hydra-help.

  list [WORKLOAD]    workloads, options and studies      doctor         what this machine can run
  report RUN         a summary and report.html           compare A B    slower, faster or the same?
  trace -- PROGRAM   record a CUDA program               simulate DIR   replay a trace
  convert DIR        import another simulator's trace    vmm --help     the classic VMM flags

Results go to outputs/<date>/<time>/results.parquet. Read them with pandas or runner.load(folder).
Exit status: 0 success, 1 a job failed, 2 bad input and nothing was run, 70 a fault in the runner."""


def main(arguments: list[str]) -> int:
    return guarded(lambda: _dispatch(arguments), arguments)


def guarded(verb: Callable[[], int], arguments: list[str]) -> int:
    try:
        with interruptible():
            status = verb()
        sys.stdout.flush()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as fault:
        _report_fault(fault, arguments)
        return os.EX_SOFTWARE
    return status


def _report_fault(fault: Exception, arguments: list[str]) -> None:
    import tempfile
    import traceback

    details = f"runner {runner.__version__} {arguments}\n{''.join(traceback.format_exception(fault))}"
    try:
        descriptor, path = tempfile.mkstemp(".log", "runner-fault-")
        with os.fdopen(descriptor, "w", errors="backslashreplace") as file:
            file.write(details)
        details = f"The traceback is in {path}"
    except OSError:
        pass  # then it is printed
    summary = f"{type(fault).__name__}: {fault}".splitlines()[0]
    print(f"error: a fault in the runner or a plugin. {summary}\n{details}", file=sys.stderr)


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in VERBS:
        with interruptible():
            verb = import_module(f"runner.cli.{VERBS[first]}")
        if hasattr(verb, "main"):
            return int(verb.main(arguments[1:]))
        arguments = verb.translate(arguments[1:])  # shorthand for overrides
    elif first == "help" or {"-h", "--help"} & set(arguments):
        print(HELP)
        return 0
    elif first == "--version":
        print(runner.__version__)
        return 0
    elif first.isidentifier():
        raise InputError(
            f"{first} is not a verb. {suggestion(first, VERBS)} To run a workload: workload={first}"
        )
    with interruptible():
        from runner.cli import sweep

    return sweep.main(arguments)
