"""Real machine code for each generation that nvcc builds for. None of it is run."""

import subprocess

import pytest

from runner.paths import EXPERIMENTS
from runner.simulator import choose_preset, load_arch
from runner.simulator.opcodes import is_known
from runner.simulator.program import lower
from runner.tracer import missing_tools, tools
from runner.tracer.sass.code import Code
from runner.tracer.sass.cubin import Cubin
from runner.tracer.sass.disassembly import parse_listing
from runner.traces.opcodes import is_tcgen05_product
from support.recordings import TEST_PROGRAMS

pytestmark = pytest.mark.skipif(bool(missing_tools()), reason="needs the trace extra")

# Those that can share one unit, and that use the most kinds of instruction.
VALIDATION = [
    EXPERIMENTS / f"validation/programs/tuning/{name}.cu"
    for name in ("applications", "atomics", "compute", "data", "memory", "patterns", "science", "uneven")
]
NEWEST = TEST_PROGRAMS / "blackwell.cu"


def compiled(folder, target, sources):
    """The cubin, and the code of each function. One unit reads the headers only once."""
    (folder / "all.cu").write_text("".join(f'#include "{source}"\n' for source in sources))
    nvcc = [tools.find_nvcc(), "-std=c++17", "-w", "-cubin", f"-arch=sm_{target}", "all.cu"]
    subprocess.run(nvcc, cwd=folder, check=True)
    nvdisasm = [tools.find_nvdisasm(), "--print-code", "--print-instruction-encoding", "all.cubin"]
    listing = subprocess.run(nvdisasm, cwd=folder, check=True, capture_output=True, text=True).stdout
    return Cubin(folder / "all.cubin"), [Code([function]) for function in parse_listing(listing).values()]


@pytest.mark.parametrize("target", ["75", "80", "86", "89", "90a", "100a", "120a"])
def test_every_opcode_of_the_validation_programs_is_known(tmp_path, target):
    cubin, codes = compiled(tmp_path, target, [*VALIDATION, NEWEST])
    assert cubin.compute_capability == int(target.rstrip("a"))
    instructions = [instruction for code in codes for instruction in code.instructions]
    assert len(codes) > 50 and len(instructions) > 10_000
    assert {one.opcode for one in instructions if not is_known(one.opcode)} == set()
    arch = load_arch(choose_preset(cubin.compute_capability))
    assert len(lower(instructions, arch, memory_only=False, complete=True)) == len(instructions)


def test_a_tcgen05_product_gets_the_shape_in_its_descriptor(tmp_path):
    _, codes = compiled(tmp_path, "100a", [NEWEST])
    assert {one.opcode for code in codes for one in code.instructions if is_tcgen05_product(one.opcode)} == {
        "UTCHMMA.128x256x16",
        "UTCHMMA.TF32.128x256x8",
        "UTCQMMA.64x32x32",
        "UTCOMMA.128x256x64",
        "UTCHMMA.2CTA.256x128x16",
        "UTCHMMA.2CTA.SP.256x128x32",
        "UTCIMMA",  # its descriptor is an argument of the kernel
    }
