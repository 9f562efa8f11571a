"""Checks of the model against what memory/programs/drive_torch_allocator.py recorded on a GPU."""

import json
from pathlib import Path

import pytest

from runner.memory.caching.model import Model
from runner.memory.caching.reading import history_of
from runner.memory.caching.settings import parse_settings
from runner.memory.logs import read_log


def _model(stem):
    return Model(history_of(read_log(Path(f"{stem}.pickle.gz"))))


def _real(stem):
    return json.loads(Path(f"{stem}.json").read_text())


def check_against_own_requests(stem, settings):
    """The model is given the run's requests and capacity, and decides on retries and failure for itself."""
    model, real = _model(stem), _real(stem)
    assert model.history.settings == parse_settings(settings)
    assert model.history.recorded_peak == model.as_recorded.peak_reserved == real["peak_reserved"], stem
    outcome = model.play(parse_settings(settings), real["capacity"])
    found = {"fits": outcome.fits, "peak_reserved": outcome.peak_reserved, "retries": outcome.retries}
    assert found == {name: real[name] for name in found}, stem


def check_prediction(recorded_stem, stem, settings):
    """From a recording under other settings, in which the driver chose other addresses."""
    real = _real(stem)
    outcome = _model(recorded_stem).play(parse_settings(settings), real["capacity"])
    assert outcome.fits == real["fits"], stem
    assert outcome.peak_reserved == pytest.approx(real["peak_reserved"], rel=0.02), stem
