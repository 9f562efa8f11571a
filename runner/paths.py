"""Where the shipped files and the cache live."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# A wheel holds conf/ and experiments/ inside the package; a checkout holds them beside it.
_ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent
CONF = _ROOT / "conf"
EXPERIMENTS = _ROOT / "experiments"


def cache_folder(name: str) -> Path:
    """A folder for files that can be made again: under RUNNER_CACHE, else the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("RUNNER_CACHE") or user_cache / "gpu-experiment-runner") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
