"""Letting a Hydra sweeper, such as Optuna's, choose the jobs.

The sweeper is given a launcher that plans each trial and runs it as any other job is run. A trial that is
stored is not run again, and the sampler is seeded, so the same command replays a search and carries on.
"""

import logging
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.config.hydra_private import new_context
from runner.config.interpolation import escaped, hydra_errors
from runner.errors import InputError
from runner.results.schema import split_objective
from runner.sweep.hooks import JobFailed
from runner.sweep.hydra_settings import with_values
from runner.sweep.objective import NoValue, Objective
from runner.sweep.plan import Plan
from runner.sweep.spec import JobSpec, Run

_PLUGIN_MODULE = "hydra_plugins.runner"  # Hydra starts no plugin from outside that package
_DIRECTIONS = {"lower": "minimize", "higher": "maximize"}


class TrialLauncher(Launcher):
    __module__ = _PLUGIN_MODULE

    def setup(self, *, hydra_context: Any, task_function: Any, config: DictConfig) -> None:
        self._launch = task_function

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return list(self._launch(job_overrides, initial_job_idx))


class _Outcome(JobReturn):
    @property
    def return_value(self) -> Any:
        """As Hydra's, but silent: the failure has been reported."""
        if self.status is JobStatus.FAILED:
            raise self._return_value
        return self._return_value

    @return_value.setter
    def return_value(self, value: Any) -> None:
        self._return_value = value


class _Leave(BaseException):
    """Ends the sweeper's loop from inside it."""


class Search:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._settings = plan.command.hydra_config.hydra.sweeper
        self.trials: int | None = self._settings.get("n_trials")
        if not plan.options.objective:
            raise InputError(
                "A sweeper needs to know what to optimise. Name a metric, as in objective=cycles."
            )
        if not plan.options.wait:
            raise InputError("wait=false cannot be honoured: a sweeper chooses from the results so far.")
        if self._settings.get("storage"):
            raise InputError(
                "hydra.sweeper.storage is not supported: the run's folder holds the trials. "
                "Remove it, and resume with the same output."
            )
        self._told = None
        if plan.hydra.is_set("sweeper.direction"):
            direction = str(getattr(self._settings.direction, "name", self._settings.direction))
            self._told = next((better for better, name in _DIRECTIONS.items() if name == direction), None)
            if not self._told:
                raise InputError(
                    f"hydra.sweeper.direction={direction}: use minimize or maximize, for one objective."
                )
            if split_objective(plan.options.objective)[1] not in (None, self._told):
                raise InputError(
                    "objective and hydra.sweeper.direction give opposite directions. Remove one."
                )
        if not (plan.command.searched or self._settings.get("custom_search_space") or not self.trials):
            raise InputError(
                "There is nothing to search. Give a key a range, as in 'workload.n=range(1,64)'."
            )

    def run(
        self,
        run: Run,
        objective: Objective,
        launch: Callable[[list[JobSpec]], bool],
        say: Callable[[str], None],
    ) -> None:
        """`launch` runs those of the jobs that are missing, and returns whether to go on."""
        self._run, self._objective, self._launch, self._say = run, objective, launch, say
        self._reported: set[tuple[int, str]] = set()
        objective.better = objective.better or self._told
        logging.getLogger("hydra_plugins").setLevel(logging.ERROR)  # it would repeat each failure
        self._stopped = False
        if not objective.better:  # only a stored row says which way is better
            self._sweep(until_first_value=True)
        if objective.better and not self._stopped:
            self._sweep(until_first_value=False)

    def _sweep(self, until_first_value: bool) -> None:
        self._until_first_value = until_first_value
        try:
            self._sweeper().sweep(self._plan.command.searched)
        except (_Leave, JobFailed):  # the latter, past the user's own max_failure_rate
            pass
        except ValueError as error:
            if isinstance(error, InputError) or self._objective.has_values:
                raise
            if not self._reported:  # else it has only found no best trial
                raise InputError(f"The sweeper refused the search: {error}") from None

    def _sweeper(self) -> Sweeper:
        hydra = self._plan.hydra
        config = with_values(
            self._plan.command.hydra_config, {"hydra.sweep.dir": escaped(str(self._run.folder))}
        )
        settings = config.hydra.sweeper
        with hydra_errors(), open_dict(config.hydra):
            config.hydra.launcher = None
            config.hydra.launcher = {"_target_": f"{_PLUGIN_MODULE}.{TrialLauncher.__name__}"}
            ours = {"params": None, "direction": _DIRECTIONS[self._objective.better or "lower"]}
            defaults = {"max_failure_rate": 1.0, "sampler.seed": 0}
            for key, value in (
                ours | {k: v for k, v in defaults.items() if not hydra.is_set(f"sweeper.{k}")}
            ).items():
                if OmegaConf.select(settings, key, default=...) is not ...:
                    OmegaConf.update(settings, key, value, merge=False)
            sys.modules[_PLUGIN_MODULE] = sys.modules[__name__]
            Plugins.instance().register(TrialLauncher)
            task: Any = self._run_trials
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=new_context(), task_function=task, config=config
            )
        logging.getLogger("optuna").setLevel(logging.ERROR)
        return sweeper

    def _run_trials(self, batch: Sequence[Sequence[str]], first: int) -> list[JobReturn]:
        trials: list[list[JobSpec] | InputError] = []
        for number, lines in enumerate(batch, first):
            try:
                trials.append(self._plan.trial(lines, number))
            except InputError as refusal:
                trials.append(refusal)
        specs = [spec for trial in trials if isinstance(trial, list) for spec in trial]
        self._stopped = not self._launch(sorted(specs, key=lambda spec: spec.repeat))
        outcomes = [self._outcome(first + index, batch[index], trial) for index, trial in enumerate(trials)]
        self._objective.check_name()
        if self._stopped or (self._until_first_value and self._objective.better):
            raise _Leave
        return outcomes

    def _outcome(self, number: int, lines: Sequence[str], trial: list[JobSpec] | InputError) -> JobReturn:
        outcome = _Outcome(overrides=list(lines), status=JobStatus.COMPLETED)
        try:
            if isinstance(trial, InputError):
                raise NoValue(f"it was refused. {trial}")
            value = self._objective.score(trial)
            result = self._objective.shown(value)
            # A sweeper that takes no direction is taken to minimise.
            is_flipped = self._objective.better == "higher" and "direction" not in self._settings
            outcome.return_value = -value if is_flipped else value
        except NoValue as reason:
            result = f"no value, since {reason}"
            if "max_failure_rate" in self._settings:
                outcome.status, outcome.return_value = JobStatus.FAILED, JobFailed(result)
            else:  # it would stop at a failure
                is_maximising = self._objective.better == "higher" and "direction" in self._settings
                outcome.return_value = -math.inf if is_maximising else math.inf
        if (number, name := " ".join(lines)) not in self._reported:
            self._reported.add((number, name))
            self._say(f"Trial {number + 1}{f' of {self.trials}' if self.trials else ''}, {name}: {result}")
        return outcome
