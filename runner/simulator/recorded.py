"""The arch of the GPU that made a recording: its preset, or a base with the card's own figures."""

import hashlib
import json
import math
import re
from functools import cache
from typing import Any

from runner.config.cards import PRESETS, is_named
from runner.errors import failing_as
from runner.files import replacing
from runner.paths import cache_folder
from runner.simulator.arch import Arch
from runner.simulator.presets import choose_preset, load_arch, preset_arch
from runner.traces.model import Device

Values = dict[str, Any]

_HEADING = "# Written by arch=auto, from what a recording says of its GPU."
_BRANDS = ("nvidia", "geforce")
_ALIKE = 0.02  # Drivers and data sheets round differently.
_CARVE_OUTS = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)  # KiB, from cuda_occupancy.h
_TURING, _TURING_CARVE_OUTS = 75, (32, 64)
_MIG_MEMORY = {"1": 1 / 8, "2": 2 / 8, "3": 4 / 8, "4": 4 / 8}  # the usual share, by the N of "MIG Ng"


def preset_of(device: Device) -> str:
    return choose_preset(device.compute_capability, device.name, device.sm_count)


@cache
def arch_of(device: Device) -> Arch:
    return load_arch(preset_of(device), differences(device))


def choice_for(device: Device) -> str:
    """What `arch=auto` stands for: a preset, or a file that is written for a card without one."""
    if not (values := differences(device)):
        return preset_of(device)
    lines = [_HEADING, f"defaults: [{preset_of(device)}, _self_]"]
    text = "\n".join([*lines, *(f"{key}: {json.dumps(value)}" for key, value in values.items()), ""])
    # Tables show the file's name, so the folder has what keeps two versions apart.
    words = [word for word in re.findall(r"[a-z0-9]+", device.name[:80].lower()) if word not in _BRANDS]
    version = hashlib.sha256(text.encode()).hexdigest()[:6]
    with failing_as("arch=auto cannot write its file", "Set RUNNER_CACHE, or name an arch."):
        path = cache_folder(f"arch/{version}").absolute() / f"{'-'.join(words) or 'gpu'}.yaml"
        if not path.exists():
            with replacing(path) as scratch:
                scratch.write_text(text)
    return str(path)


@cache
def differences(device: Device) -> Values:
    """What to set in the device's preset. Nothing if it is that card, or if nothing is known of it."""
    if not device.name:
        return {}
    preset = preset_of(device)
    base = preset_arch(preset)
    may_be_another = base.validated and not device.dram_gb_per_second and not is_named(preset, device.name)
    if not unlike(device, base) and not may_be_another:
        return {}
    ours, reported = base.parameters(), _reported(device, base)
    values = reported | _in_proportion(device, base, reported) | of_another_board(preset, device.name)
    name = re.sub(r"[^\w .()+-]", "_", device.name, flags=re.ASCII)  # A config would expand a ${...} in it.
    return {"name": name, "validated": False} | {key: one for key, one in values.items() if one != ours[key]}


def unlike(device: Device, arch: Arch) -> Values:
    """The device's figures that the arch does not have."""
    ours, reported = arch.parameters(), _reported(device, preset_arch(preset_of(device)))
    return {key: value for key, value in reported.items() if not _is_alike(key, value, ours[key])}


def caveat(device: Device, arch: Arch) -> str | None:
    """What `arch` takes from another card, if it stands for the device."""
    base, values = preset_arch(preset_of(device)), differences(device)
    is_the_preset = not values and (is_named(preset_of(device), device.name) or device.dram_gb_per_second)
    if not device.name or is_the_preset or arch.name != values.get("name", base.name):
        return None
    own = "The SMs, clock, L2 size and memory bandwidth are its own."
    if not device.dram_gb_per_second:
        guess = "estimated from the instance's name" if _mig_share(device) else f"the {base.name}'s"
        own = f"The trace gives no clock, L2 size or memory bandwidth, so those are {guess}: record it again."
    return (
        f"{device.name} matches no preset. {own} Latencies, L1, tensor rates and the L2's speed follow "
        f"the {base.name}. To measure them, run workload=calibration on that GPU."
    )


def of_another_board(base: str, gpu_name: str) -> Values:
    """A preset's memory size and power limit say nothing of another card with the same SM."""
    if base not in PRESETS or (is_named(base, gpu_name) and " MIG " not in gpu_name):
        return {}
    return {"dram.size": 0, "board.fp32_clock_mhz": 0, "board.tensor_clock_mhz": 0}


def carve_outs(compute_capability: int, shared_bytes_per_sm: int) -> str:
    """The value of `shared.carve_outs`. Before Volta, shared memory is not carved out of L1."""
    usual = _TURING_CARVE_OUTS if compute_capability == _TURING else _CARVE_OUTS
    most = shared_bytes_per_sm >> 10
    smaller = [size for size in usual if size < most and compute_capability >= 70]
    return " ".join(map(str, [*smaller, most]))


def _reported(device: Device, base: Arch) -> Values:
    share = _mig_share(device)
    values: Values = {
        "compute_capability": device.compute_capability,
        "clock_mhz": device.clock_mhz,
        "sm.count": device.sm_count,
        "sm.max_threads": device.threads_per_sm,
        "sm.max_blocks": device.blocks_per_sm,
        "sm.registers": device.registers_per_sm,
        "l2.size": device.l2_bytes or int(base.l2.size * share),
        "dram.gb_per_second": device.dram_gb_per_second or round(base.dram.gb_per_second * share),
    }
    if shared := device.shared_bytes_per_sm:
        values["shared.carve_outs"] = carve_outs(device.compute_capability, shared)
        if base.l1.unified and shared >= base.l1.size:  # L1 keeps what it has beside the base's largest
            values["l1.size"] = shared + base.l1.size - base.shared.sizes[-1]
    return {key: value for key, value in values.items() if value}


def _is_alike(key: str, value: Any, ours: Any) -> bool:
    is_rounded = key in ("clock_mhz", "l2.size", "dram.gb_per_second")
    return math.isclose(value, ours, rel_tol=_ALIKE) if is_rounded else bool(value == ours)


def _mig_share(device: Device) -> float:
    return _MIG_MEMORY.get(device.name.partition(" MIG ")[2].partition("g")[0].rpartition(".")[2], 0)


def _in_proportion(device: Device, base: Arch, values: Values) -> Values:
    """No driver reports these. GPCs go with the SMs, and the L2's slices with the memory channels."""
    sms = values.get("sm.count", base.sm.count) / base.sm.count
    memory: float = values.get("dram.gb_per_second", base.dram.gb_per_second) / base.dram.gb_per_second
    partitions = 1 if _mig_share(device) else base.l2.partitions

    def scaled(count: int) -> int:
        return max(1, round(count * memory / partitions)) * partitions

    return {
        "sm.gpcs": max(1, round(base.sm.gpcs * sms)),
        "l2.partitions": partitions,
        "l2.slices": scaled(base.l2.slices),
        "dram.channels": scaled(base.dram.channels),
    }
