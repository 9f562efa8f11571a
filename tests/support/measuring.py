"""A Job in this process, whose rows can be read back."""

import numpy as np

from runner.device import Host
from runner.plugins.job import Job, Settings
from runner.results.recorder import JobColumns, Recorder
from runner.results.status import Status


class Outcome(Recorder):
    def __init__(self, device=None, iters=20, goal=None):
        super().__init__(JobColumns({}, {}, {}, None))
        self.status = Status("0" * 16, "callable", "", 0)
        self.samples, self.meanings, self.cases = {}, {}, []
        settings = Settings(iters=iters, warmup=2, goal=goal)
        self.job = Job(settings, self.status, self, None, device or Host(), (), lambda *_: None)

    def add(self, metric, values, unit, better, exact, timer, case):
        self.samples[metric], self.meanings[metric] = np.ravel(values), (unit, better, timer)
        self.cases += [case] * (case not in self.cases)
        return super().add(metric, values, unit, better, exact, timer, case)

    def __getitem__(self, metric):
        return float(np.median(self.samples[metric]))

    @property
    def warnings(self):
        return " ".join(warning for warning in self.status.warnings if "throttled" not in warning)
