"""Each preset's simulated peak rates, against the figures that NVIDIA states for the card."""

from functools import cache

import pytest

from runner.simulator import PRESETS, Simulator, load_arch
from support.simulate import build

TOLERANCE = 0.1
# TFLOP/s, dense and with FP32 or INT32 sums unless named otherwise, and GB/s.
SHEETS = {
    "titanx": {"fp32": 11.0, "dram": 480},
    "gtx1080": {"fp32": 8.87, "dram": 320},
    "p100_pcie": {"fp32": 9.3, "dram": 732},
    "v100": {"fp32": 14.8, "fp16": 118.5, "dram": 870},
    "v100_pcie": {"fp32": 14, "fp16": 112, "dram": 900},
    "t4": {"fp32": 8.1, "fp16": 65, "int8": 130, "int4": 260, "dram": 320},
    "a100": {"fp32": 19.5, "fp16": 312, "tf32": 156, "int8": 624, "fp64": 19.5, "dram": 1935},
    "a100_pcie_40gb": {"fp32": 19.5, "fp16": 312, "tf32": 156, "int8": 624, "fp64": 19.5, "dram": 1555},
    "rtx3070": {"fp32": 20.3, "fp16": 40.6, "fp16_sums": 81.3, "tf32": 20.3, "int8": 162.6, "dram": 448},
    "rtx3090": {"fp32": 35.6, "fp16": 71.2, "fp16_sums": 142, "tf32": 35.6, "int8": 284, "dram": 936},
    "rtx4090": {"fp32": 82.6, "fp16": 165.2, "fp16_sums": 330.3, "fp8": 330.3, "int8": 660.6, "dram": 1008},
    "l40s": {"fp32": 91.6, "fp16": 362, "fp16_sums": 362, "tf32": 183, "fp8": 733, "int8": 733, "dram": 864},
    "l4": {"fp32": 30.3, "fp16": 121, "tf32": 60, "fp8": 242, "int8": 242, "dram": 300},
    "h100": {"fp32": 67, "fp16": 989, "tf32": 495, "fp8": 1979, "int8": 1979, "fp64": 67, "dram": 3350},
    "h100_pcie": {"fp32": 51, "fp16": 756, "tf32": 378, "fp8": 1513, "int8": 1513, "dram": 2000},
    "h200": {"fp32": 67, "fp16": 989, "tf32": 495, "fp8": 1979, "int8": 1979, "fp64": 67, "dram": 4800},
    "b200": {"fp32": 75, "fp16": 2250, "tf32": 1100, "fp8": 4500, "fp4": 9000, "fp64": 37, "dram": 7700},
    "rtx5090": {
        "fp32": 104.8,
        "fp16": 209.5,
        "tf32": 104.8,
        "fp8": 419,
        "int8": 838,
        "fp4": 1676,
        "dram": 1792,
    },
}
# What a library would issue for each type, and the multiply-adds that one warp's instruction stands for.
INSTRUCTIONS = {
    "fp32": ("FFMA", 32),
    "fp16": ("HMMA.16816.F32", 16 * 8 * 16),
    "fp16_sums": ("HMMA.16816.F16", 16 * 8 * 16),
    "tf32": ("HMMA.1688.F32.TF32", 16 * 8 * 8),
    "fp8": ("QMMA.16832.F32.E4M3.E4M3", 16 * 8 * 32),
    "int8": ("IMMA.16832.S8.S8", 16 * 8 * 32),
    "int4": ("IMMA.8832.S4.S4", 8 * 8 * 32),
    "fp4": ("OMMA.SF.16864.F32.E2M1.E2M1.E8", 16 * 8 * 64),
    "fp64": ("DMMA.884", 8 * 8 * 4),
}
BY_CAPABILITY = {
    70: {"fp16": ("HMMA.884.F32.F32.STEP0", 256)},
    90: {
        "fp16": ("HGMMA.64x256x16.F32", 16 * 256 * 16),
        "tf32": ("HGMMA.64x256x8.F32.TF32", 16 * 256 * 8),
        "fp8": ("QGMMA.64x256x32.F32.E4M3.E4M3", 16 * 256 * 32),
        "int8": ("IGMMA.64x256x32.S8.S8", 16 * 256 * 32),
    },
    100: {
        "fp16": ("UTCHMMA.128x256x16", 128 * 256 * 16),
        "tf32": ("UTCHMMA.TF32.128x256x8", 128 * 256 * 8),
        "fp8": ("UTCQMMA.128x256x32", 128 * 256 * 32),
        "fp4": ("UTCOMMA.128x256x64", 128 * 256 * 64),
    },
}


@pytest.fixture(scope="module")
def kernel_of(tmp_path_factory):
    """A block repeats one instruction. Each load of a stream reads 512 new bytes."""

    @cache
    def make(opcode, blocks, warps, count):
        def program(warp):
            for step in range(count):
                place = (warp.block * count + step) * warps + warp.index
                address = (1 << 32) + 512 * place if opcode.startswith("LDG") else None
                warp.op(opcode, f"R{step % 8}", address=address)

        trace = build(tmp_path_factory.mktemp("peak"), program, blocks, 32 * warps)
        return trace.kernel(trace.launches[0])

    return make


def extra_microseconds(arch, short, long):
    """The difference of two lengths leaves out the launch, and the filling of the pipelines."""
    first, second = (Simulator(arch).run(kernel).metrics["cycles"] for kernel in (short, long))
    return (second - first) / arch.clock_mhz


def test_every_preset_has_a_sheet():
    assert SHEETS.keys() == PRESETS.keys()


@pytest.mark.parametrize("preset", SHEETS)
def test_peak_arithmetic(kernel_of, preset):
    arch, stated = load_arch(preset), {kind: rate for kind, rate in SHEETS[preset].items() if kind != "dram"}
    simulated = {}
    for kind in stated:
        opcode, fmas = (INSTRUCTIONS | BY_CAPABILITY.get(arch.compute_capability, {}))[kind]
        warps = 1 if opcode.startswith("UTC") else 16  # one thread issues tcgen05's for the SM
        time = extra_microseconds(arch, *(kernel_of(opcode, 1, warps, count) for count in (64, 192)))
        simulated[kind] = arch.sm.count * warps * 128 * fmas * 2 / time / 1e6
    assert simulated == pytest.approx(stated, rel=TOLERANCE)


@pytest.mark.long
@pytest.mark.parametrize("preset", SHEETS)
def test_peak_dram_bandwidth(kernel_of, preset):
    time = extra_microseconds(load_arch(preset), *(kernel_of("LDG.E.128", n, 8, 8) for n in (1024, 2048)))
    assert 1024 * 8 * 8 * 512 / time / 1e3 == pytest.approx(SHEETS[preset]["dram"], rel=TOLERANCE)
