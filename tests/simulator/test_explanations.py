"""Why a kernel is slow: each unit's share of its peak, the verdict, and the counters of each instruction."""

import random
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import _engine
from runner.paths import EXPERIMENTS
from runner.simulator import Simulator, load_arch
from runner.simulator.bottleneck import Evidence, judge
from runner.simulator.occupancy import Residency
from runner.traces import Memset, open_trace
from support.memory_kernels import stream
from support.random_kernels import arches, build_random
from support.simulate import build, paper_arch, replay, run

BASE = 0x7F00_0000_0000


def result_of(trace, arch, threads=1, **options):
    return Simulator(arch, threads).run(trace.kernel(trace.launches[0]), **options)


def repeated(opcode, count=200, **event):
    def program(warp):
        for step in range(count):
            warp.op(opcode, f"R{step % 16}", "R20 R21", **event)

    return program


@settings(max_examples=20)
@given(st.integers(0, 2**32), arches, st.sampled_from([1, 3]))
def test_the_instructions_add_up_to_the_kernel(seed, arch, threads):
    with tempfile.TemporaryDirectory() as folder:
        trace = build_random(folder, seed)
        plain = result_of(trace, arch)
        result = result_of(trace, arch, threads, by_instruction=True, over_time=True)
    assert (result.metrics, result.verdict) == (plain.metrics, plain.verdict)
    metrics = result.metrics
    sums = {name: sum(row[name] for row in result.instructions) for name in result.instructions[0]}
    for name in ("warp_instructions", "thread_instructions", "shared_wavefronts", "shared_conflicts"):
        assert sums[name] == metrics[name]
    cycles = sums["warp_instructions"] + sum(sums[name] for name in _engine.STALLS)
    for name in _engine.STALLS:
        assert sums[name] / cycles == metrics[name]
    parts = [value for name, value in metrics.items() if name.startswith("busy_stall_")]
    assert sum(parts) == pytest.approx(metrics["stall_busy"])

    ends = [end for end, _ in result.over_time]
    assert ends == sorted(set(ends)) and ends[-1] == metrics["cycles"]
    spans = zip([0, *ends], result.over_time, strict=False)
    issued = sum((end - start) * shares.get("issue", 0) for start, (end, shares) in spans)
    assert issued == pytest.approx(metrics["issue_of_peak"] * metrics["cycles"])


def test_a_long_kernel_keeps_few_samples_over_time(tmp_path):
    def program(warp):
        for line in range(2000):
            warp.op("LDG.E", "R1", "R1", address=BASE + 128 * line, mask=1)

    assert 128 <= len(result_of(build(tmp_path, program), paper_arch(), over_time=True).over_time) <= 256


def test_instructions_count_over_time_when_they_issue(tmp_path):
    def program(warp):
        warp.op("LDG.E", "R1", "R2", address=BASE)
        for _ in range(600):
            warp.op("FADD", "R1", "R1")

    samples = result_of(build(tmp_path, program), paper_arch(), over_time=True).over_time
    shares = [shares["fp32"] for _, shares in samples if shares.get("fp32")]
    assert len(shares) > 4 and shares[1:-1] == pytest.approx([shares[1]] * (len(shares) - 2), rel=0.1)


def test_the_stall_belongs_to_the_instruction_that_waits(tmp_path):
    def program(warp):
        warp.op("LDG.E", "R1", "R2", address=BASE)
        warp.op("IADD3", "R3", "R2")
        warp.op("FADD", "R4", "R1")

    load, other, user = result_of(build(tmp_path, program), paper_arch(), by_instruction=True).instructions
    assert (load["sectors"], load["stall_memory"], other["stall_memory"]) == (4, 0, 0)
    assert user["stall_memory"] > 390


@pytest.mark.parametrize(
    ("opcode", "unit", "each"),
    [
        *(("FFMA", "fp32", 64), ("FADD", "fp32", 32), ("DFMA", "fp64", 64), ("HFMA2", "fp16", 128)),
        *(("HMMA.16816.F32", "tensor", 2 * 16 * 8 * 16), ("MUFU.EX2", "special", 0)),
        *(("HADD2", "fp16", 64), ("HADD2.F32", "fp16", 0)),
    ],
)
def test_a_loop_of_one_opcode_fills_its_unit_and_counts_its_flops(opcode, unit, each):
    metrics = run(repeated(opcode), grid=4, block=512)
    assert metrics[f"{unit}_of_peak"] > 0.95
    flops = {name: value for name, value in metrics.items() if name.endswith("_flops")}
    assert flops == ({f"{unit}_flops": 64 * 200 * each} if each else {})


def test_waiting_for_a_pipeline_is_told_from_waiting_for_the_scheduler():
    slow, fast = (
        run(repeated("FFMA"), grid=4, block=512, arch={"pipelines.fp32.interval": interval})
        for interval in (8, 1)
    )
    assert slow["busy_stall_pipeline"] == pytest.approx(7 / 8 * slow["stall_busy"], rel=0.1)
    assert fast["busy_stall_pipeline"] == 0 < fast["busy_stall_not_selected"]


@pytest.mark.parametrize(
    ("case", "limit", "words"),
    [
        ("bank_conflicts", "shared memory", "from 16-way bank conflicts on average"),
        ("strided_read", "DRAM", "reading 2.0 times the sectors"),  # 64 MiB for 32, beside 4 MiB of stores
        ("atomics_contended", "L2", "one slice of the L2 at 99% of peak, from atomics on few addresses"),
        ("local_memory", "L2", "mostly from local memory"),
        ("linked_lists", "few blocks", "32 for 132 SMs"),
        ("vector_add", "launch", "too short"),
    ],
)
def test_verdicts_on_recorded_kernels(case, limit, words):
    [result] = replay(open_trace(EXPERIMENTS / "validation/traces/tuning" / case), load_arch("h100"))
    assert result.verdict.limit == limit
    assert words in result.verdict.sentence


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ({"grid": 8, "block": 256, "registers": 255}, "8 warps for each SM, held by registers;"),
        ({"grid": 8, "block": 128, "shared_bytes": 90 << 10}, "4 warps for each SM, held by shared memory;"),
        ({"grid": 4, "block": 256, "registers": 255}, "8 warps for each SM, held by registers and the grid;"),
        ({"grid": 4, "block": 256}, "8 warps for each SM, held by the grid;"),
        (
            {"grid": 8, "block": 256, "registers": 255, "shared_bytes": 90 << 10},
            "8 warps for each SM, held by registers and shared memory;",
        ),
    ],
)
def test_latency_names_what_holds_the_occupancy(tmp_path, resources, words):
    def program(warp):
        for step in range(20):
            warp.op("LDG.E", "R1", "R1", address=BASE + 128 * (warp.block * 999 + step), mask=1)

    sentence = result_of(build(tmp_path, program, **resources), paper_arch()).verdict.sentence
    assert sentence.startswith(f"latency: {words}") and sentence.endswith("for global memory")


def test_latency_names_a_unit_that_is_full_until_a_long_tail(tmp_path):
    def program(warp):
        for step in range(400):
            warp.op("FFMA", f"R{step % 8}", "R9")
        for _ in range(3000 * (warp.index == 0)):
            warp.op("IADD3", "R1", "R1")

    result = result_of(build(tmp_path, program, grid=4, block=1024), paper_arch())
    assert 0.4 < (share := result.metrics["fp32_of_peak"]) < 0.6
    assert result.verdict.limit == "latency"
    assert result.verdict.sentence.endswith(f"; FP32 at {share:.0%} of peak")


def test_a_shared_load_without_lanes_is_no_wait_for_global_memory():
    def program(warp):
        warp.op("LDS", "R1", "R2", mask=0)
        warp.op("FADD", "R3", "R1")

    metrics = run(program)
    assert metrics["stall_memory"] == 0 < metrics["stall_shared_memory"]


@pytest.mark.parametrize(
    ("opcode", "stall"),
    [("LDC", "stall_fetch"), ("MATCH.ANY", "stall_shared_memory"), ("REDUX.SUM", "stall_shared_memory")],
)
def test_a_wait_for_the_constant_unit_is_none_for_arithmetic(tmp_path, opcode, stall):
    def program(warp):
        warp.op(opcode, "R1", "R2")
        warp.op("FADD", "R3", "R1")

    arch = paper_arch({"constant_cache.load_interval": 100})
    _, user = result_of(build(tmp_path, program), arch, by_instruction=True).instructions
    assert user["stall_dependency"] == 0 < user[stall]


@pytest.mark.parametrize(("sms", "words"), [(8, "as a few run far longer"), (9, "a few run far longer")])
def test_a_spare_sm_does_not_hide_that_blocks_are_uneven(tmp_path, sms, words):
    def program(warp):
        repeated("FFMA", 9000 if warp.block == 0 else 10)(warp)

    verdict = result_of(build(tmp_path, program, grid=8), paper_arch({"sm.count": sms})).verdict
    assert verdict.limit == "few blocks" and words in verdict.sentence


@pytest.mark.parametrize(
    ("key", "opcode", "link"),
    [
        ("request_bytes_per_cycle", "STG.E.128", "out of the SMs"),
        ("reply_bytes_per_cycle", "LDG.E.128", "into the SMs"),
        ("gpc_request_bytes_per_cycle", "STG.E.128", "out of the GPCs"),
        ("gpc_bytes_per_cycle", "LDG.E.128", "into the GPCs"),
    ],
)
def test_the_link_that_is_full_is_named(tmp_path, key, opcode, link):
    def program(warp):
        for step in range(20):
            warp.op(opcode, f"R{4 * step}" * ("LDG" in opcode), address=BASE + 512 * (20 * warp.block + step))

    arch = load_arch("h100", {f"interconnect.{key}": 1})
    assert result_of(build(tmp_path, program, grid=132), arch).verdict.sentence.startswith(
        f"the interconnect {link}"
    )


def test_a_burst_of_requests_keeps_dram_busy_for_as_long_as_it_takes(tmp_path):
    def program(warp):
        for step in range(8):
            warp.op(
                "LDG.E.128", f"R{4 * step}", address=BASE + 512 * (8 * (32 * warp.block + warp.index) + step)
            )
        warp.op("FADD", "R40", "R28")

    result = result_of(build(tmp_path, program, grid=4, block=1024), paper_arch(), over_time=True)
    ends = [0, *(end for end, _ in result.over_time)]
    busy = sum(
        (end - start) * shares.get("dram", 0)
        for start, (end, shares) in zip(ends, result.over_time, strict=False)
    )
    assert busy == pytest.approx(result.metrics["dram_read_bytes"] / 64, rel=0.01)


def test_constant_loads_from_many_addresses_are_named_as_the_limit():
    def program(warp):
        for index in range(100):
            warp.op("LDC", f"R{index}", address=0, constant=(3, 0))

    assert run(program, grid=4, block=128)["constant_cache_of_peak"] > 0.9
    assert "constant_cache_of_peak" not in run(lambda warp: warp.op("LDC", "R1", constant=(0, 0)))


@pytest.mark.parametrize(("link", "limit"), [(1200, "DRAM"), (900, "interconnect")])
def test_a_stream_is_limited_by_dram_unless_the_way_to_it_is_narrower(tmp_path, link, limit):
    arch = load_arch("h200", {"l2.remote_bytes_per_cycle": link})
    assert result_of(build(tmp_path, stream("LDG", 128), 264, 256), arch).verdict.limit == limit


@pytest.mark.parametrize(("dram", "limit"), [(0.59, "interconnect"), (0.6, "DRAM")])
def test_dram_takes_a_near_tie_only_if_it_is_a_limit_itself(dram, limit):
    units = {"dram": dram, "interconnect": 0.61}
    metrics = run(stream("LDG", 4)) | {"kernel_time": 10}
    evidence = Evidence(metrics, units, units, 1000, Residency(8, 8, 1, 0), 0, 1)
    assert judge(evidence, load_arch("h200")).limit == limit


@pytest.mark.parametrize("writes_back_itself", [False, True])
def test_a_kernel_that_pays_for_earlier_stores_says_so(tmp_path, writes_back_itself):
    simulator = Simulator(paper_arch({"dram.gb_per_second": 16, "l2.size": "256k"}))
    simulator.apply(Memset(BASE - (1 << 20), 256 << 10), write_back=writes_back_itself)

    def read(warp):
        warp.op("LDG.E", "R1", address=BASE + 128 * (32 * warp.block + warp.index))

    trace = build(tmp_path, read, grid=128, block=1024)  # 512 KiB
    limit, _, sentence = simulator.run(trace.kernel(trace.launches[0])).verdict
    assert limit == "DRAM"
    assert sentence.endswith("peak" if writes_back_itself else "33% of it writing back what came before")


@pytest.mark.parametrize(
    ("opcode", "table", "is_named"),
    [("ATOMG.E.ADD", 16 << 10, True), ("RED.E.ADD", 16 << 10, False), ("ATOMG.E.ADD", 4 << 20, False)],
)
def test_one_full_link_is_not_taken_for_latency(tmp_path, opcode, table, is_named):
    draw = random.Random(1)

    def program(warp):
        addresses = [BASE + 4 * draw.randrange(table // 4) for _ in range(32)]
        warp.op(opcode, "R1" * opcode.startswith("ATOM"), address=addresses)

    trace = build(tmp_path, program, 1056, 256, [Memset(BASE, table)])
    verdict = replay(trace, load_arch("h100"))[0].verdict
    assert verdict.limit != "latency"
    assert verdict.sentence.startswith("one link between") == is_named


@pytest.mark.parametrize(("blocks", "is_said"), [(9, True), (16, False)])
def test_a_verdict_says_if_sms_stand_empty(tmp_path, blocks, is_said):
    trace = build(tmp_path, lambda warp: [warp.op("DFMA", "R2", "R2") for _ in range(2000)], grid=blocks)
    verdict = result_of(trace, paper_arch({"sm.count": 8, "sm.max_blocks": 1})).verdict
    assert verdict.limit == "latency" and ("SMs have no block for 4" in verdict.sentence) == is_said
