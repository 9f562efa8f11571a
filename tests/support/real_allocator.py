"""Checks of the model against what memory/programs/drive_torch_allocator.py recorded on a GPU."""

import json
import re
from pathlib import Path

import pytest

from runner.memory.caching.model import Model
from runner.memory.caching.reading import history_of
from runner.memory.caching.settings import parse_settings
from runner.memory.logs import read_log

PROGRAMS = ["random_requests", "delayed_frees", "training", "decoding", "graphs"]
SETTINGS = [
    "default",
    "expandable_segments:True",
    "max_split_size_mb:32",
    "roundup_power2_divisions:4",
    "garbage_collection_threshold:0.6",
    "max_split_size_mb:24,max_non_split_rounding_mb:40,roundup_power2_divisions:[4:2,8:1,16:8,>:4]",
    "expandable_segments:True,max_split_size_mb:40,garbage_collection_threshold:0.7",
    "large_segment_size_mb:32",
]


def folder_name(settings):
    return re.sub(r"\W+", "-", settings).strip("-")


def runs_of(folder, program):
    return [folder / f"{program}.{limit}" for limit in ("unlimited", "tight", "above", "below")]


def _model(stem):
    return Model(history_of(read_log(next(stem.parent.glob(f"{stem.name}.pickle*")))))


def _real(stem):
    return json.loads(Path(f"{stem}.json").read_text())


def check_against_own_requests(stem, settings):
    """The model is given the run's requests and capacity, and decides on retries and failure for itself."""
    model, real = _model(stem), _real(stem)
    assert model.history.settings == parse_settings(settings)
    assert model.history.recorded_peak == model.as_recorded.peak_reserved == real["peak_reserved"], stem
    outcome = model.play(parse_settings(settings), real["capacity"])
    found = {"fits": outcome.fits, "peak_reserved": outcome.peak_reserved, "retries": outcome.retries}
    if (
        stem.name.startswith("delayed_frees")
        and real["capacity"]
        and re.search("garbage|max_split", settings)
    ):
        # A snapshot does not show whether the frees before a partial release had ended or were waited for.
        found = {"fits": outcome.fits}
    assert found == {name: real[name] for name in found}, stem


def check_prediction(recorded_stem, stem, settings):
    """From a recording under other settings, in which the driver chose other addresses."""
    real = _real(stem)
    outcome = _model(recorded_stem).play(parse_settings(settings), real["capacity"])
    assert outcome.fits == real["fits"] == (stem.suffix != ".below"), stem
    assert outcome.peak_reserved == pytest.approx(real["peak_reserved"], rel=0.02), stem
