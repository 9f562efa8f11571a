"""The keys under `hydra`. Each is honoured or refused."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from runner.config.composer import Composition
from runner.config.keys import flattened, is_within, nested, section
from runner.errors import InputError

if TYPE_CHECKING:
    from omegaconf import DictConfig

# With one of these, a job runs inside Hydra's own `run_job`.
_HOOKS = ("callbacks", "job.chdir", "job_logging", "hydra_logging", "verbose", "output_subdir")
_HONOURED = (
    *("launcher", "sweeper", "mode", "searchpath", "run.dir", "sweep.dir", "output", "env"),
    *("job.name", "job.config", "job.env_copy", *_HOOKS),
)
_BASIC_KEYS = {"launcher": ("_target_",), "sweeper": ("_target_", "params")}
_CHOOSING = {"launcher": "Add cluster=slurm_gpu or another.", "sweeper": "Add hydra/sweeper=optuna."}
_REASONS = {
    "sweep.subdir": "a job's folder is jobs/<job_id>, so that the run can be resumed",
    "sweeper.max_batch_size": "limit the jobs at once with jobs=N or hydra.launcher.array_parallelism",
    "job.env_set": "set env.NAME, or hydra.job.env_set in a file with `# @package _global_`",
}


class HydraSettings:
    def __init__(self, composition: Composition, compose_by_hydra: Callable[[], Composition]) -> None:
        self._given = composition.settings
        self._config = composition.config
        self._compose_by_hydra = compose_by_hydra
        for key in self._given:
            reason = next((f": {_REASONS[name]}" for name in _REASONS if is_within(key, name)), "")
            if reason or not any(is_within(key, name) for name in _HONOURED):
                raise InputError(f"hydra.{key} is not supported{reason}. Remove it.")
        for kind, own in _BASIC_KEYS.items():  # Hydra lets a + add any key
            for key in section(self._given, kind):
                if key.partition(".")[0] not in own and self.plugin(kind) == f"Basic{kind.title()}":
                    raise InputError(f"hydra.{kind}.{key} is set, but no {kind} is chosen. {_CHOOSING[kind]}")

    def is_set(self, name: str) -> bool:
        return any(is_within(key, name) for key in self._given)

    @property
    def has_hooks(self) -> bool:
        return any(map(self.is_set, _HOOKS))

    @property
    def of_the_run(self) -> dict[str, Any]:
        """Those on which all jobs of a run must agree."""
        own = ("sweeper.params", "mode")
        return {
            f"hydra.{k}": v for k, v in self._given.items() if not any(is_within(k, name) for name in own)
        }

    @cached_property
    def config(self) -> "DictConfig":
        config = self._config or self._compose_by_hydra().config
        assert config is not None
        for key, value in (("name", "runner"), ("chdir", False)):
            config.hydra.job[key] = config.hydra.job[key] if self.is_set(f"job.{key}") else value
        if not self.is_set("output_subdir"):
            config.hydra.output_subdir = None
        return config

    def plugin(self, kind: str) -> str:
        """The class of the launcher or the sweeper."""
        if not self.is_set(kind):
            return f"Basic{kind.title()}"
        return str(self._values.get(f"hydra.{kind}._target_")).rpartition(".")[2]

    @property
    def mode(self) -> str | None:
        return self._values["hydra.mode"] if self.is_set("mode") else None

    def output(self, multirun: bool) -> str | None:
        keys = ("sweep.dir", "run.dir") if multirun else ("run.dir", "sweep.dir")
        return next((self._values[f"hydra.{key}"] for key in keys if self.is_set(key)), None)

    @property
    def params(self) -> list[str]:
        params = section(self._values, "hydra.sweeper.params") if self.is_set("sweeper") else {}
        return [f"{key}={text}" for key, text in params.items()]

    @property
    def cluster_has_gpu(self) -> bool | None:
        if self.plugin("launcher") != "SlurmLauncher":
            return None
        asked = section(self._values, "hydra.launcher").items()
        return any(
            value and ("gpus" in key or ("gres" in key and "gpu" in str(value))) for key, value in asked
        )

    def for_references(self, lines: Sequence[str], number: int) -> dict[str, Any]:
        """What `${hydra:...}` may name, for the job that `lines` describe."""
        style = section(self._values, "hydra.job.config.override_dirname")
        named = [line for line in sorted(lines) if line.partition("=")[0] not in style["exclude_keys"]]
        dirname = style["item_sep"].join(named).replace("=", style["kv_sep"])
        job = {"num": number, "id": str(number), "override_dirname": dirname}
        return self._values | flattened(job, "hydra.job.")

    def config_with(self, values: Mapping[str, Any], lines: Sequence[str]) -> "DictConfig":
        """The config that launchers, sweepers and callbacks see: with the command line's values."""
        config = with_values(self.config, values)
        config.hydra.overrides.task = list(lines)
        return config

    @cached_property
    def _values(self) -> dict[str, Any]:
        from omegaconf import OmegaConf

        content: Any = OmegaConf.to_container(self.config.hydra, resolve=False, enum_to_str=True)
        return flattened(content, "hydra.")


def with_values(config: "DictConfig", values: Mapping[str, Any]) -> "DictConfig":
    from omegaconf import OmegaConf

    config = deepcopy(config)
    for key, value in flattened(nested(values)).items():
        OmegaConf.update(config, key, value, force_add=True)
    return config
