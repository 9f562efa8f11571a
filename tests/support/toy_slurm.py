"""A stand-in for Slurm and its nodes, for what the real one of .ci/slurm cannot be made to do.

    python toy_slurm.py SETTINGS_AS_JSON OVERRIDE...

runs a sweep whose tasks run in forks of the command, one each time that it asks squeue.
"""

import json
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from types import SimpleNamespace

from submitit.core.utils import FailedJobError

from runner.cli.main import main
from runner.sweep import processes, slurm, slurm_queue, slurm_task

FULL = (
    "sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed: Job violates..."
)


class ToySlurm:
    def __init__(self, queue_limit=99, others=0, arrays=99, late=(), lost=False, fault=False):
        self.queue_limit, self.others, self.arrays, self.late, self.lost = (
            queue_limit,
            others,
            arrays,
            late,
            lost,
        )
        self.queue, self.hidden, self.submissions = {}, [], 0
        if fault:
            slurm_task.write_merged = lambda folder: 1 / 0

    def submit_array(self, tasks):
        if len(self.queue) + self.others + len(tasks) > self.queue_limit:
            raise FailedJobError(FULL)
        if (submission := self.submissions + 1) > self.arrays:
            raise FailedJobError("sbatch: error: Batch job submission failed: Invalid account")
        self.submissions = submission
        names = [f"{submission}_{index}" for index in range(len(tasks))]
        self.queue |= zip(names, tasks, strict=True)
        return [SimpleNamespace(job_id=name, paths=SimpleNamespace(stdout="its log")) for name in names]

    def command(self, *words):
        if words[0] == "scancel":
            print("cancelled", *words[1:])
        elif words[-1].startswith("--user"):
            self.others -= (listed := bool(self.others))
            return CompletedProcess(words, 0, "77" * listed, "")
        else:
            self.run(self.queue.pop(next(iter(self.queue))))
        return CompletedProcess(words, 0, "\n".join(self.queue), "")

    def run(self, task):
        if self.lost:
            return
        os.waitpid(processes.fork(task, 9), 0)
        written = {"outcome": [task.outcome_file], "jobs": map(task.run.job_folder, task.specs)}
        for delay, kind in enumerate(self.late, 1):
            for path in written[kind]:
                self.hidden.append([3 * delay, path.rename(Path(path.name)), path])

    def sleep(self, seconds):
        for entry in self.hidden:
            entry[0] -= 1
            if not entry[0]:
                entry[1].rename(entry[2])


if __name__ == "__main__":
    toy, clock = ToySlurm(**json.loads(sys.argv[1])), iter(range(10**6))
    slurm.check_slurm, slurm._executor, slurm_queue._slurm = lambda: None, lambda *_: toy, toy.command
    slurm.time = SimpleNamespace(sleep=toy.sleep, monotonic=lambda: next(clock))
    sys.exit(main([*sys.argv[2:], "cluster=slurm_cpu"]))
