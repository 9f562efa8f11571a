"""The clock, and the latency and issue interval of each class of instruction."""

from collections.abc import Iterator

from runner.workloads.calibration.bench import NULL, Bench, Reading

CLASSES = ("integer", "integer_multiply", "fp16", "fp32", "fp64", "special", "conversion", "shuffle")
TENSOR_FMAS = 16 * 8 * 16
WARPGROUP_FMAS = 64 * 128 * 16

_TRIPS = 64
_EXTRA_INSTRUCTIONS = 64  # of a long loop over a short one
_SUB_CORES = 4
_WARPS_EACH = 4


def clock(bench: Bench) -> Iterator[Reading]:
    def hertz() -> float:
        cycles, nanoseconds = bench.results("instructions.spin", 1, 20_000_000)
        return cycles / nanoseconds * 1e9

    yield Reading("sm_clock", "1/s", bench.sample(hertz))


def pipelines(bench: Bench) -> Iterator[Reading]:
    def cycles_each(kernel: str, warps: int) -> float:
        short, long = (
            bench.cycles(f"instructions.{kernel}_{length}", 32 * warps, _TRIPS, 1, NULL)
            for length in ("short", "long")
        )
        return (long - short) / (_TRIPS * _EXTRA_INSTRUCTIONS)

    def interval(name: str) -> float:
        return cycles_each(f"{name}_spread", _SUB_CORES * _WARPS_EACH) / _WARPS_EACH

    has_tensor = bench.gpu.compute_capability >= 80
    for name in (*CLASSES, "tensor") if has_tensor else CLASSES:
        yield Reading(f"{name}_latency", "cycles", bench.sample(cycles_each, f"{name}_chain", 1))
        yield Reading(f"{name}_interval", "cycles", bench.sample(interval, name))
    for warps in (1, 4, 16):
        samples = bench.sample(cycles_each, "barrier_chain", warps)
        yield Reading("barrier_latency", "cycles", samples, {"block_threads": 32 * warps})


def warpgroup(bench: Bench) -> Iterator[Reading]:
    def batch(kernel: str) -> float:
        short, long = (
            bench.cycles(f"warpgroup.{kernel}", 128, trips, NULL) for trips in (_TRIPS, 2 * _TRIPS)
        )
        return (long - short) / _TRIPS

    def interval() -> float:
        return (batch("batch_of_16") - batch("batch_of_8")) / 8

    if bench.gpu.compute_capability == 90:
        yield Reading("warpgroup_latency", "cycles", bench.sample(batch, "batch_of_1"))
        yield Reading("warpgroup_interval", "cycles", bench.sample(interval))
