"""Having Hydra read config files with the runner's reader, and not with OmegaConf's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from runner.config.yaml_files import parse_yaml, read_text, with_sections, with_types
from runner.errors import InputError

MAX_VALUES = 5_000  # Hydra copies each several times, slowly


class _Source(FileConfigSource):
    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        text = read_text(file)
        content = parse_yaml(text, file, may_be_empty=True)
        if _count(content) > MAX_VALUES:
            raise InputError(f"{file} has more than {MAX_VALUES:,} values, the limit in a config folder.")
        is_hydras_own = "hydra" in content or config_path.startswith("hydra/")
        content = with_types(content if is_hydras_own else with_sections(content), yes_and_no=is_hydras_own)
        return ConfigResult(
            config=OmegaConf.create(content),
            path=f"{self.scheme()}://{self.path}",
            provider=self.provider,
            header=self._get_header_dict(text),
        )


@contextmanager
def reading_files() -> Iterator[None]:
    """Only for a while, since a workload may use Hydra itself."""
    sources = SourcesRegistry.instance().types
    before, sources["file"] = sources["file"], _Source
    try:
        yield
    finally:
        sources["file"] = before


def _count(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, items))
