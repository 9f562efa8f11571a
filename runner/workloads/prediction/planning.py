"""What is decided and checked before any job starts."""

import filecmp
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from runner import InputError, Settings
from runner.prediction.recording import INDEX_NAME, open_recording
from runner.simulator.recorded import choice_for
from runner.traces import Device
from runner.workloads.app import recording_gpu
from runner.workloads.prediction.options import Options


def choose_arch(options: Options) -> str:
    if path := options.stored:
        return choice_for(_card(path))
    gpu = recording_gpu("python -m runner predict --save FOLDER")
    # Only what a recording keeps, so that `arch=auto` is the same before and after it is made.
    return choice_for(
        replace(gpu, threads_per_sm=0, blocks_per_sm=0, registers_per_sm=0, shared_bytes_per_sm=0)
    )


def input_files(options: Options) -> list[Path]:
    return app.files() if (app := options.program) else [options.stored or Path()]


def check(options: Options, settings: Settings) -> None:
    if path := options.stored:
        _card(path)
    elif settings.gpu:
        from runner.tracer import missing_tools

        if missing := missing_tools(timeline=True):
            raise InputError(f"workload.app has to be recorded. {' '.join(missing)}")
    if options.save:
        is_saved(options.save, path)


def is_saved(folder: Path, recording: Path | None) -> bool:
    """False if the folder is free. It is refused if it holds anything else."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    index = folder / INDEX_NAME
    if recording and index.is_file() and filecmp.cmp(index, recording / INDEX_NAME, shallow=False):
        return True
    raise InputError(f"workload.save: {folder} holds something else already. Name a new folder.")


@lru_cache(maxsize=16)  # A sweep asks about the same recording for every job.
def _card(folder: Path) -> Device:
    return open_recording(folder).timeline.gpu
