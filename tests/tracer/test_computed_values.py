"""What nvcc makes of an expression for each generation, evaluated by the tracer, against Python's answer.

Each result indexes a constant table, so that it shows in the trace as an address.
"""

import math
import random
import struct
import subprocess

import numpy as np
import pytest

from runner.tracer import missing_tools, tools
from runner.tracer.build import rebuilder_library
from runner.tracer.rebuild.rebuilder import Rebuilder, Source
from runner.tracer.sass.code import Code
from runner.tracer.sass.cubin import Cubin
from runner.tracer.sass.disassembly import disassemble
from runner.traces import ALL_LANES, Kernel, KernelFile
from support.computing_gpu import CONSTANTS, VALUES
from support.recordings import steps_of
from support.toy_gpu import BASE_PC, EXIT, stored_event

pytestmark = pytest.mark.skipif(bool(missing_tools()), reason="needs the trace extra")

# In both languages: a, b, c and d are ints; x and y are a and b unsigned; big and other are 64 bits of them.
# f and g are floats, u and v doubles. `all` has a for each lane.
EXPRESSIONS = {
    "a + b - c": "",
    "a * b + c": "",
    "a * 8 + b": "",
    "(a & b) ^ (~c | d)": "",
    "a >> (c & 31)": "",
    "x << (c & 31)": "",
    "x % ((y >> 9) + 1)": "",
    "min(a, b)": "",
    "max(x, y)": "",
    "min(a / 2 + b / 2, c)": "min(int(a / 2) + int(b / 2), c)",
    "abs(a | 1)": "",
    "a / 7": "int(a / 7)",
    "x / 7": "x // 7",
    "a / (b >> 12 | 3)": "int(a / (b >> 12 | 3))",
    "__mulhi(a, b)": "a * b >> 32",
    "__umulhi(x, y)": "x * y >> 32",
    "__funnelshift_r(y, x, c)": "big >> c % 32",
    "__funnelshift_lc(y, x, c & 63)": "big << min(c & 63, 32) >> 32",
    "__popc(a)": "x.bit_count()",
    "__clz(a)": "32 - x.bit_length()",
    "__ffs(a)": "(x & -x).bit_length()",
    "__brev(a)": "int(f'{x:032b}'[::-1], 2)",
    "__byte_perm(y, x, c)": "sum((big >> 8 * (c >> 4 * n & 7) & 255) << 8 * n for n in range(4))",
    "x >= y && c != 3 ? a : 5": "a if x >= y and c != 3 else 5",
    "short(a) + (signed char)b": "(a + 2**15) % 2**16 - 2**15 + (b + 128) % 256 - 128",
    "(big + other) >> 20": "",
    "(big - other) >> 20": "",
    "(big * other) >> 20": "",
    "(big * 16 + other) >> 20": "",
    "(big << (c & 63)) >> 16": "",
    "(long)big >> (c & 63)": "(a << 32 | y) >> (c & 63)",
    "((long)a * b + other) >> 20": "(a * b + other) >> 20",
    "__umul64hi(big, other) >> 10": "big * other >> 74",
    "big < other ? a : b": "a if big < other else b",
    "(long)big <= (long)other ? c : d": "c if (a, y) <= (c, d % 2**32) else d",
    "__shfl_sync(~0u, a, b)": "all[b % 32]",
    "__shfl_up_sync(~0u, a, 3, 16)": "all[lane - 3 * (lane % 16 >= 3)]",
    "__shfl_down_sync(~0u, a, 5, 8)": "all[lane + 5 * (lane % 8 < 3)]",
    "__shfl_xor_sync(~0u, a, 9)": "all[lane ^ 9]",
    "__ballot_sync(~0u, a < 0)": "sum((one < 0) << n for n, one in enumerate(all))",
    "__any_sync(~0u, a == 1) ? b : c": "b if 1 in all else c",
    "__float_as_int(fmaf(f, g, -0.75f))": "bits(f * g - 0.75)",
    "__float_as_int(fmaxf(-f, g) + 1)": "bits(max(-f, g) + 1)",
    "__float_as_int(fabsf(f) > g ? f : 2.5f)": "bits(f if abs(f) > g else 2.5)",
    "__float_as_int(__saturatef(f))": "bits(min(max(f, 0), 1))",
    "__float_as_int(floorf(f))": "bits(math.floor(f))",
    "int(f * 1e9f)": "max(-(2**31), min(2**31 - 1, int(np.float32(f * 1e9))))",
    "unsigned(f)": "max(0, int(f))",
    "__float2int_rn(g)": "round(g)",
    "__float_as_int(u * v)": "bits(u * v)",
    "__double2loint(u < v ? u + 0.5 : v)": "int(np.float64(u + 0.5 if u < v else v).view('u8'))",
    "(long)(u * 3.0)": "int(u * 3.0)",
    "__float_as_int(fmin(u, v))": "bits(min(u, v))",
    "__float_as_int(fmax(u, v))": "bits(max(u, v))",
    "__float_as_int(fmin(u, __hiloint2double(c | 0x7ff80000, d)))": "bits(u)",
    "__float_as_int(fmax(__hiloint2double(c | 0x7ff80000, d), v))": "bits(v)",
    "__float_as_int(g * g * 0.5f)": "bits(g * g / 2)",
    "__float_as_int((signed char)d)": "bits((d + 128) % 256 - 128)",
    "__sad(a, b, c)": "abs(a - b) + c",
    "__usad(x, y, c)": "abs(x - y) + c",
    "__dp4a(a, b, c)": "c + int(np.int32([a]).view('i1').astype(int) @ np.int32([b]).view('i1'))",
    "__dp4a(x, y, x)": "x + int(np.int32([a]).view('u1').astype(int) @ np.int32([b]).view('u1'))",
    "table[x & 255] + table[300]": "TABLE[x & 255] + TABLE[300]",
    "((signed char*)table)[y & 1023]": "int(np.array(TABLE, 'u4').view('i1')[y & 1023])",
}
SOURCE = """
__constant__ int table[1 << 14];
extern "C" __global__ void check(const int4* in, volatile int* out) {
    const auto [a, b, c, d] = in[threadIdx.x];
    const unsigned x = a, y = b;
    const unsigned long big = (unsigned long)x << 32 | y, other = (unsigned long)c << 32 | unsigned(d);
    const float f = __fmul_rn(a, 0x1p-20f), g = __fmul_rn(y, 0x1p-24f);
    const double u = a, v = (long)a * b;
    unsigned value;
    %s
}
"""
TABLE = random.Random(1).sample(range(2**32), 512)
EDGES = [0, 1, -1, 31, 32, 2**31 - 1, 1 - 2**31]


def folded(value):
    value %= 2**32
    return 4 * ((value ^ value >> 14 ^ value >> 28) % 2**14)


def answers(inputs):
    for lane, (a, b, c, d) in enumerate(inputs):
        x, y = a % 2**32, b % 2**32
        names = {"a": a, "b": b, "c": c, "d": d, "x": x, "y": y, "lane": lane, "math": math, "np": np}
        names["TABLE"] = TABLE
        names |= {
            "big": x << 32 | y,
            "other": (c << 32 | d % 2**32) % 2**64,
            "u": float(a),
            "v": float(a * b),
        }
        names |= {"f": float(np.float32(a)) / 2**20, "g": float(np.float32(y)) / 2**24}
        names |= {"all": [one[0] for one in inputs], "bits": lambda real: int(np.float32(real).view("u4"))}
        yield [folded(eval(python or cuda, names)) for cuda, python in EXPRESSIONS.items()]


def events_of(code, inputs):
    """The kernel has no branch. It loads once, and then raises events that only show where it is."""
    yield stored_event(0, 0, CONSTANTS, 1, [0, 0, 32])
    for index, line in enumerate(code.lines):
        if line.name == "LDG":
            for word, values in enumerate(zip(*inputs, strict=True)):
                yield stored_event(index, 0, VALUES, ALL_LANES, [word, *(value % 2**32 for value in values)])
        if line.name in ("LDG", "STG"):
            yield stored_event(index, 0x1000, 0, ALL_LANES, [0] * 5)
        elif line.kind.hooked:
            yield stored_event(index, 0, EXIT if line.name == "EXIT" else 4, ALL_LANES, [0])


@pytest.mark.parametrize("capability", [75, 90, 120])
def test_expressions_have_their_values(tmp_path, capability):
    index = "(value ^ value >> 14 ^ value >> 28) % (1 << 14)"
    body = "".join(f"value = {cuda}; *out = table[{index}];\n" for cuda in EXPRESSIONS)
    (tmp_path / "check.cu").write_text(SOURCE % body)
    nvcc = [tools.find_nvcc(), "-std=c++17", "-cubin", f"-arch=sm_{capability}", "check.cu"]
    subprocess.run(nvcc, cwd=tmp_path, check=True)
    code = Code([disassemble(Cubin(tmp_path / "check.cubin"), ["check"])["check"]])
    kernel, events, path = Kernel("check", (1, 1, 1), (32, 1, 1)), tmp_path / "events", tmp_path / "kernel"
    rebuilder, chance = Rebuilder(rebuilder_library(print)), random.Random(capability)
    np.array(TABLE, "u4").tofile(variables := tmp_path / "variables")
    for _ in range(8):
        inputs = [
            [chance.choice([*EDGES, *chance.sample(range(1 - 2**31, 2**31), 9)]) for _ in "abcd"]
            for _ in range(32)
        ]
        content = b"".join(events_of(code, inputs))
        events.write_bytes(struct.pack("<HHII", 2, 0, 0, len(content)) + content)
        rebuilder.rebuild(
            Source(kernel, code, {"check": BASE_PC}, events, variables=variables), path, None, may_defer=False
        )
        found = {step.event.addresses for step in steps_of(KernelFile(path)) if step.event}
        expected = zip(EXPRESSIONS, zip(*answers(inputs), strict=True), strict=True)
        assert [cuda for cuda, addresses in expected if addresses not in found] == []
