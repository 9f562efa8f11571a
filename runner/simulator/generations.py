"""Which instructions a generation of GPUs has."""

from collections.abc import Iterable

from runner.simulator.arch import Arch
from runner.simulator.opcodes import cost_of
from runner.traces.model import Kernel
from runner.traces.opcodes import Unit, matrix_type

# The first compute capability whose tensor cores have each type.
FIRST_WITH = {"FP16": 70, "INT8": 75, "INT4": 75, "B1": 75, "FP8": 89, "FP4": 100}
FIRST_WITH |= {"BF16": 80, "TF32": 80, "FP64": 80}


def is_matrix(opcode: str, arch: Arch) -> bool:
    return cost_of(opcode, arch).unit == Unit.TENSOR


def missing_types(opcodes: Iterable[str], arch: Arch) -> set[str]:
    """The types of these matrix instructions for which `arch` has no tensor cores."""
    kinds = {matrix_type(opcode) for opcode in opcodes if is_matrix(opcode, arch)}
    return {kind for kind in kinds if arch.compute_capability < FIRST_WITH[kind]}


def missing_features(kernel: Kernel, opcodes: Iterable[str], arch: Arch) -> set[str]:
    """What the code uses that `arch` has no hardware for, by its usual name."""
    opcodes, capability = set(opcodes), arch.compute_capability
    names = {opcode.partition(".")[0] for opcode in opcodes}
    lacks = {
        "wgmma": capability != 90 and any(name.endswith("GMMA") for name in names),
        "tcgen05": capability // 10 not in (10, 11) and any(name.startswith("UTC") for name in names),
        "TMA": capability < 90 and any(name.startswith(("UTMA", "UBLK")) for name in names),
        "clusters": capability < 90 and (kernel.cluster != (1, 1, 1) or any("UCGABAR" in n for n in names)),
        "cp.async": capability < 80 and "LDGSTS" in names,
    }
    types = {f"{kind} tensor cores" for kind in missing_types(opcodes, arch)}
    return types | {feature for feature, is_lacking in lacks.items() if is_lacking}
