"""Hydra's config sources for folders and packages, reading with the runner's reader."""

import builtins
from contextlib import suppress
from importlib import resources
from pathlib import Path

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from runner.config.config_files import ConfigFiles, locate, within
from runner.paths import CONF


def sources_over(files: ConfigFiles) -> list[type[ConfigSource]]:
    class Folder(ConfigSource):
        def __init__(self, provider: str, path: str) -> None:
            super().__init__(provider, path if "://" in path else f"file://{path}")
            self.folder = Path(self.path).absolute()

        @staticmethod
        def scheme() -> str:
            return "file"

        def load_config(self, config_path: str) -> ConfigResult:
            file = files.read(config_path, locate(self.folder, config_path))
            config = OmegaConf.create(file.content | ({"defaults": file.defaults} if file.defaults else {}))
            return ConfigResult(self.provider, self.full_path(), config, {"package": file.package})

        def available(self) -> bool:
            return self.folder.is_dir()

        def is_group(self, config_path: str) -> bool:
            is_own = self.folder == CONF and config_path in files.groups
            return is_own or within(self.folder, config_path).is_dir()

        def is_config(self, config_path: str) -> bool:
            return locate(self.folder, config_path).is_file()

        def list(self, config_path: str, results_filter: ObjectType | None) -> builtins.list[str]:
            entries = [*within(self.folder, config_path).glob("[!.]*")]
            configs = [entry.stem for entry in entries if entry.suffix == ".yaml" and entry.is_file()]
            groups = [entry.name for entry in entries if entry.is_dir() and entry.name != "__pycache__"]
            by_type = {ObjectType.CONFIG: configs, ObjectType.GROUP: groups, None: configs + groups}
            return sorted(by_type[results_filter])

    class Package(Folder):
        def __init__(self, provider: str, path: str) -> None:
            super().__init__(provider, path)
            with suppress(ImportError, TypeError, ValueError):  # then it is not available
                self.folder = Path(str(resources.files(self.path.replace("/", ".")) / "_")).parent

        @staticmethod
        def scheme() -> str:
            return "pkg"

    return [Folder, Package]
