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

# Each preset's compute capability. Of two with the same one, the first is the usual choice.
_GENERAL = {"titanx": 61, "v100": 70, "a100": 80, "rtx3070": 86, "h100": 90, "h200": 90}
# These stand only for the card whose name matches.
_PARTICULAR = {
    "p100_pcie": (60, r"P100.PCI[Ee]"),
    "v100_pcie": (70, r"V100.PCI[Ee]"),
    "t4": (75, r"\bT4\b"),
    "a100_pcie_40gb": (80, r"A100.PCI[Ee].40 ?GB"),
    "l4": (89, r"\bL4\b"),
    "b200": (100, r"\bB200\b"),
}
PRESETS = _GENERAL | {name: capability for name, (capability, _) in _PARTICULAR.items()}


def choose_preset(
    compute_capability: int | None, gpu_name: str | None = None, sm_count: int | None = None
) -> str:
    """The preset in the GPU's name, else the nearest in compute capability or in SMs, else the H100."""
    for preset, (_, pattern) in _PARTICULAR.items():
        if re.search(pattern, gpu_name or ""):
            return preset
    squeezed = (gpu_name or "").lower().replace(" ", "")
    for preset, capability in _GENERAL.items():
        if preset in squeezed and compute_capability in (None, 0, capability):
            return preset
    if not compute_capability and sm_count:
        return min(_GENERAL, key=lambda preset: abs(load_arch(preset).sm.count - sm_count))
    if not compute_capability:
        return "h100"
    generation = compute_capability // 10
    return min(_GENERAL, key=lambda p: (PRESETS[p] // 10 != generation, abs(PRESETS[p] - compute_capability)))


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
