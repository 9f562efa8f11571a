"""`runner.run` and `runner.compare`: the command line's verbs, for scripts and notebooks."""

import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.config.keys import flattened
from runner.errors import InputError
from runner.sweep import processes
from runner.sweep.overrides import as_typed, quoted

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
_STATISTICS = ("p50", "mean", "p95", "p99")


def run(
    *arguments: str, plugins: Iterable[PathLike] = (), quiet: bool = False, **values: Any
) -> "pd.DataFrame":
    """Run `python -m runner ARGUMENTS -m` and return its rows. A keyword sets its key to one value.

    The sweep has a process of its own, since CUDA, once started here, would not survive a fork.
    """
    import pandas as pd

    from runner.results.store import load

    lines = [*map(str, arguments), *(f"{key}={_written(value)}" for key, value in flattened(values).items())]
    files = [*filter(None, [os.environ.get("RUNNER_PLUGINS")]), *_listed(plugins)]
    status, printed, ran = _sweep(lines, {"RUNNER_PLUGINS": ":".join(files)} if files else {}, quiet)
    error = printed.rpartition("error: ")[2].strip()
    if status == 2:
        raise InputError(error)
    if status not in (0, 1) or (status and not ran):
        raise RuntimeError(f"The sweep ended with status {status}: {error[-2000:]}")
    if not ran:  # a dry run
        return pd.DataFrame()
    rows = load(ran["folder"])
    rows = rows[rows["job_id"].isin(ran["job_ids"])].reset_index(drop=True)
    rows.attrs["output"] = ran["folder"]
    if status:
        warnings.warn(
            f"Some jobs failed, so rows are missing. Their logs are in {ran['folder']}.", stacklevel=2
        )
    return rows


def compare(
    base: PathLike,
    new: PathLike | None = None,
    *,
    by: str | None = None,
    strict: bool = False,
    threshold: float | None = None,
    statistic: str = "p50",
    metrics: Iterable[str] = (),
    where: Mapping[str, object] | None = None,
    ignore: Iterable[str] = (),
) -> "pd.DataFrame":
    """The table that `python -m runner compare --csv` writes. `attrs["status"]` is its exit status."""
    from runner.results import compare as comparing
    from runner.results.run import open_run

    if statistic not in _STATISTICS or not 0 <= (threshold or 0) < 1:
        raise InputError(
            f"statistic is one of {', '.join(_STATISTICS)}, and threshold a fraction: 0.05 is 5%."
        )
    pairs = [(key, as_typed(value)) for key, value in (where or {}).items()]
    selection = comparing.Selection(_listed(metrics), pairs, _listed(ignore))
    paths = [path for path in (base, new) if path is not None]
    if len(paths) + bool(by) != 2 or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("Give the paths of two runs, or of one with by=KEY. rows.attrs['output'] is one.")
    runs = [open_run(Path(path).expanduser()) for path in paths]
    how = selection, statistic, threshold, strict
    result = comparing.compare_by(runs[0], by, *how) if by else comparing.compare(runs[0], runs[1], *how)
    for warning in filter(None, [*result.warnings, result.lack_of_evidence]):
        warnings.warn(warning, stacklevel=2)
    table = result.table.drop(columns="doubt")
    table.attrs["status"] = result.status
    return table


def serve(parent: int, descriptor: int, arguments: list[str]) -> None:
    """The sweep's process. It writes which run and jobs it had to `descriptor`."""
    from runner.cli import main, sweep

    def tell(folder: Path, job_ids: list[str]) -> None:
        os.write(descriptor, json.dumps({"folder": str(folder), "job_ids": job_ids}).encode())

    processes.die_with(parent, signal.SIGTERM)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.exit(main.guarded(lambda: sweep.main([*arguments, "-m"], tell), arguments))


def _listed(given: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def _written(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_written, value))}]"
    return quoted(os.fspath(value)) if isinstance(value, str | os.PathLike) else as_typed(value)


def _sweep(arguments: list[str], variables: dict[str, str], quiet: bool) -> tuple[int, str, dict[str, Any]]:
    with os.fdopen(os.memfd_create("ran"), "rb") as ran:
        code = f"import {__name__} as a; a.serve({os.getpid()}, {ran.fileno()}, sys.argv[1:])"
        with subprocess.Popen(
            [*processes.python_command(code), *arguments],
            env=os.environ | variables | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[ran.fileno()],
            errors="replace",
            start_new_session=True,
        ) as sweep:
            printed: list[str] = []

            def relay() -> None:
                for line in sweep.stdout or ():  # a notebook shows only what passes through sys.stdout
                    printed.append(line)
                    print(line * (not quiet), end="", flush=True)

            try:
                relay()
            except KeyboardInterrupt:
                sweep.send_signal(signal.SIGINT)
                relay()
                raise
        ran.seek(0)
        return sweep.returncode, "".join(printed), json.loads(ran.read() or "{}")
