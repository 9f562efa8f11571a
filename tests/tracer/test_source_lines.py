"""Source lines, from real cubins into a trace."""

import subprocess

import pytest

from runner.tracer import missing_tools, tools
from runner.tracer.sass.code import Code
from runner.tracer.sass.cubin import Cubin
from runner.tracer.sass.disassembly import disassemble
from runner.traces import Kernel, KernelFile, KernelWriter

pytestmark = pytest.mark.skipif(bool(missing_tools()), reason="needs the trace extra")

SOURCE = """\
__device__ __forceinline__ float load(const float* x) {
    return __ldg(x);
}
extern "C" __global__ void k(const float* x, float* y) {
    float value = load(x + threadIdx.x);
    value /= __shfl_down_sync(~0U, value, 1);
    y[threadIdx.x] = value;
}
"""


def stored_instructions(folder, *options):
    (folder / "my kernel.cu").write_text(SOURCE)
    nvcc = [tools.find_nvcc(), "-cubin", "-arch=sm_90", *options, "my kernel.cu", "-o", "k.cubin"]
    subprocess.run(nvcc, cwd=folder, check=True)
    code = Code([disassemble(Cubin(folder / "k.cubin"), ["k"])["k"]])
    KernelWriter(folder / "k.msgpack", Kernel("k", (1, 1, 1), (32, 1, 1)), code.instructions).close()
    return KernelFile(folder / "k.msgpack").instructions


def locations(instructions, name):
    return {one.location for one in instructions if one.opcode.partition(".")[0] == name}


def test_an_instruction_gets_the_users_innermost_line_and_nothing_else_changes(tmp_path):
    instructions, file = stored_instructions(tmp_path, "-lineinfo"), str(tmp_path / "my kernel.cu")
    for name, line in {"LDG": 2, "SHFL": 6, "STG": 7}.items():
        assert locations(instructions, name) == {(file, line)}
    assert locations(instructions, "RET") == {None}  # of the division's subroutine
    assert tuple(one._replace(location=None) for one in instructions) == stored_instructions(tmp_path)


def test_a_debug_build_has_lines_too(tmp_path):
    assert {line for _, line in locations(stored_instructions(tmp_path, "-G"), "ST")} == {7}
