"""All that is imported from Hydra's private modules, each for want of a public way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

# A launcher, a sweeper and `run_job` take a HydraContext, whose `callbacks` has no public class.
from hydra._internal.callbacks import Callbacks

# `hydra.initialize` takes one folder, and is global: it fails inside a program that uses Hydra itself.
from hydra._internal.config_loader_impl import ConfigLoaderImpl

# A plugin may add a scheme, but not replace the readers of file:// and pkg://, which have no limits.
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.plugins.config_source import ConfigSource
from hydra.types import HydraContext
from omegaconf import DictConfig

from runner.config.interpolation import hydra_errors


def new_loader(main: str, others: Sequence[str]) -> ConfigLoader:
    search_path = create_config_search_path(main)
    for path in others:
        search_path.prepend("runner", path, SearchPathQuery("schema"))
    return ConfigLoaderImpl(search_path)


@contextmanager
def reading_with(sources: Sequence[type[ConfigSource]]) -> Iterator[None]:
    """Only for a while, since a workload may use Hydra itself."""
    registered = SourcesRegistry.instance().types
    before = {source.scheme(): registered[source.scheme()] for source in sources}
    registered.update({source.scheme(): source for source in sources})
    try:
        yield
    finally:
        registered.update(before)


class _Composed(ConfigLoaderImpl):
    """Jobs are composed and checked before they reach a plugin, so it need not compose them again."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = deepcopy(master_config)
        config.hydra.overrides.task = sweep_overrides
        return config


def new_context(callbacks_of: DictConfig | None = None) -> HydraContext:
    with hydra_errors():
        return HydraContext(_Composed(create_config_search_path(None)), Callbacks(callbacks_of))
