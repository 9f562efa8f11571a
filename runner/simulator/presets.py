"""The GPUs in conf/arch/, and which of them suits a trace."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.config.options import build, merged
from runner.config.yaml_files import read_yaml, with_sections, with_types
from runner.errors import InputError, suggestion
from runner.paths import CONF
from runner.simulator.arch import Arch

# Each preset's compute capability, and the driver's name for that card. The first of each is the base.
_CARDS = {
    "titanx": (61, r"TITAN X \(Pascal"),
    "gtx1080": (61, r"GTX ?1080"),
    "p100_pcie": (60, r"P100.PCIE.16"),
    "v100": (70, r"\bGV100"),
    "v100_pcie": (70, r"V100.PCIE"),
    "t4": (75, r"\bT4\b"),
    "a100": (80, r"A100.80 ?GB.PCIE"),
    "a100_pcie_40gb": (80, r"A100.PCIE.40 ?GB"),
    "rtx3070": (86, r"RTX ?3070"),
    "rtx3090": (86, r"RTX ?3090"),
    "rtx4090": (89, r"RTX ?4090"),
    "l40s": (89, r"\bL40S"),
    "l4": (89, r"\bL4\b"),
    "h100": (90, r"H100 (80GB HBM3|SXM)"),
    "h100_pcie": (90, r"H100.PCIE"),
    "h200": (90, r"H200"),
    "b200": (100, r"\bB200\b"),
    "rtx5090": (120, r"RTX ?5090"),
}
PRESETS = {name: capability for name, (capability, _) in _CARDS.items()}
_BASES = {capability: name for name, capability in reversed(PRESETS.items())}
_OLDEST_BASE = 60  # the P100's SM is unlike those before it, which the TITAN X's continues


def is_named(preset: str, gpu_name: str) -> bool:
    return bool(re.search(_CARDS[preset][1], gpu_name, re.IGNORECASE))


def choose_preset(
    compute_capability: int | None, gpu_name: str | None = None, sm_count: int | None = None
) -> str:
    """The preset of that name, else the base nearest in compute capability or in SMs, else the H100."""
    for preset, capability in PRESETS.items():
        if compute_capability in (None, 0, capability) and is_named(preset, gpu_name or ""):
            return preset
    if not compute_capability and sm_count:
        return min(_BASES.values(), key=lambda preset: abs(load_arch(preset).sm.count - sm_count))
    if not compute_capability:
        return "h100"
    if compute_capability < _OLDEST_BASE:
        return "titanx"
    generation = compute_capability // 10
    return _BASES[
        min(_BASES, key=lambda base: (base // 10 != generation, abs(base - compute_capability), base))
    ]


def load_arch(source: str | Path, overrides: Mapping[str, object] | None = None) -> Arch:
    """A preset or a YAML file, with overrides such as `{"l2.size": "25m"}`."""
    values = _read(source, ())
    for key, value in (overrides or {}).items():
        nested: Any = value
        for part in reversed(key.removeprefix("arch.").split(".")):
            nested = {part: nested}
        values = merged(values, nested)
    return build(Arch, values, "arch")


def _read(source: str | Path, children: tuple[Path, ...]) -> dict[str, Any]:
    path = CONF / "arch" / f"{source}.yaml" if source in PRESETS else Path(source)
    if not path.is_file():
        raise InputError(f"arch={source} is neither a preset nor a file. {suggestion(str(source), PRESETS)}")
    if path in children:
        raise InputError(f"{path} inherits from itself.")
    values = with_types(with_sections(read_yaml(path)))
    if not isinstance(parents := values.pop("defaults", []), list):
        raise InputError(f"{path} must hold an arch's keys, and may start with `defaults: [h100, _self_]`.")
    inherited: dict[str, Any] = {}
    for parent in parents:
        if parent != "_self_":
            inherited = merged(inherited, _read(str(parent), (*children, path)))
    return merged(inherited, values)
