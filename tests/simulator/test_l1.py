"""An SM's coalescer, L1 and shared memory, on kernels that can be worked out on paper."""

import pytest

from runner.simulator import load_arch
from runner.traces import Access, Memset, Space
from support.memory_kernels import BASE, chase
from support.simulate import DRAM_LATENCY, L1_LATENCY, L2_LATENCY, build, replay, run

SMALL_L1 = {"l1.size": "16k"}


@pytest.mark.parametrize("set_hash", ["linear", "scrambled"])
@pytest.mark.parametrize(("lines", "hit_rate"), [(128, 0.5), (256, 0)])
def test_l1_holds_its_size_and_no_more(set_hash, lines, hit_rate):
    metrics = run(chase(range(lines), laps=2), arch=SMALL_L1 | {"l1.set_hash": set_hash})
    assert metrics["l1_hit_rate"] == hit_rate


def test_shared_memory_is_carved_out_of_l1():
    program = chase(range(512), laps=2)  # 64 KiB
    assert run(program)["l1_hit_rate"] == 0.5
    assert run(program, shared_bytes=96 << 10)["l1_hit_rate"] == 0


def test_scrambling_spreads_a_stride_that_would_fill_one_set():
    program = chase(range(0, 32 * 8, 8), laps=2)  # 8 sets of 16 ways
    assert run(program, arch=SMALL_L1 | {"l1.set_hash": "linear"})["l1_hit_rate"] == 0
    assert run(program, arch=SMALL_L1 | {"l1.set_hash": "scrambled"})["l1_hit_rate"] == 0.5


def test_replacement_policies():
    def hits(policy, lines, laps=1):
        return run(chase(lines, laps), arch={"l1.size": 256, "l1.ways": 2, "l1.replacement": policy})[
            "l1_read_hits"
        ]

    assert hits("lru", [0, 1, 0, 2, 0]) == 2
    assert hits("fifo", [0, 1, 0, 2, 0]) == 1
    assert hits("lru", [0, 1, 2], laps=100) == 0
    assert 70 < hits("random", [0, 1, 2], laps=100) < 130  # a third of 300


@pytest.mark.parametrize(
    ("opcode", "offset", "stride", "sectors"),
    [
        ("LDG.E", 0, 4, 4),
        ("LDG.E", 4, 4, 5),
        ("LDG.E", 0, 0, 1),
        ("LDG.E", 0, 8, 8),
        ("LDG.E", 0, 4096, 32),
        ("LDG.E", 124, -4, 4),
        ("LDG.E.U8", 0, 1, 1),
        ("LDG.E.128", 0, 16, 16),
        ("LDL", 0, 0, 4),
        ("LDL.128", 0, 0, 16),
        ("LDL", 0, 4, 32),
    ],
)
def test_coalescing(opcode, offset, stride, sectors):
    address = offset if opcode.startswith("LDL") else BASE + offset
    metrics = run(lambda warp: warp.op(opcode, "R1", address=address, stride=stride))
    assert metrics["l1_read_sectors"] == metrics["l2_read_sectors"] == sectors
    assert metrics["global_load_requests"] == opcode.startswith("LDG")


def test_warps_have_their_own_local_memory():
    assert run(lambda warp: warp.op("LDL", "R1", address=0, stride=0), block=128)["l1_read_misses"] == 16


def test_a_load_of_a_sector_on_its_way_waits_for_it_and_sends_nothing():
    def program(warp):
        warp.op("LDG.E", "R1", address=BASE)
        warp.op("LDG.E", "R2", address=BASE)
        warp.op("LDG.E", "R3", "R2", address=BASE)

    metrics = run(program)
    assert (metrics["cycles"], metrics["l2_read_sectors"]) == (DRAM_LATENCY + L1_LATENCY, 4)


@pytest.mark.parametrize(
    ("opcode", "stride", "wavefronts"),
    [
        ("LDS", 4, 1),
        ("LDS", 0, 1),
        ("LDS", 8, 2),
        ("LDS", 12, 1),
        ("LDS", 128, 32),
        ("LDS", 132, 1),
        ("LDS.U8", 1, 1),
        ("LDS.64", 8, 2),
        ("LDS.64", 0, 1),
        ("LDS.128", 16, 4),
        ("LDS.128", 0, 2),
        ("LDS.128", 128, 32),
        ("LDSM.16.M88.4", 16, 4),
        ("LDSM.16.M88.2", 16, 2),
    ],
)
def test_bank_conflicts(opcode, stride, wavefronts):
    def program(warp):
        for _ in range(10):
            warp.op(opcode, "R1", "R1", address=0, stride=stride)

    metrics = run(program)
    assert metrics["shared_wavefronts"] == 10 * wavefronts
    assert metrics["cycles"] == 10 * (20 + wavefronts - 1)


def test_conflicts_hold_the_banks_against_other_warps():
    metrics = run(lambda warp: [warp.op("STS", address=0, stride=128) for _ in range(20)], block=256)
    assert metrics["cycles"] == pytest.approx(8 * 20 * 32, abs=25)


@pytest.mark.parametrize(("policy", "hits"), [("allocate", 8), ("no_allocate", 4), ("evict", 0)])
def test_what_a_store_leaves_in_l1(policy, hits):
    def program(warp):
        warp.op("LDG.E", "R1", address=BASE)
        for line in range(2):
            warp.op("STG.E", "", "R1", address=BASE + 128 * line)
            warp.op("LDG.E", "R1", address=BASE + 128 * line)

    assert run(program, arch={"l1.write_policy": policy})["l1_read_hits"] == hits


def test_stores_hold_up_the_pipeline_once_the_ports_buffer_is_full():
    def program(warp):
        for index in range(20):
            warp.op("STG.E", "", "R2", address=BASE + 128 * index)
        for _ in range(100):
            warp.op("LDS", "R1", "R1", address=0)

    slow_port = {"interconnect.request_bytes_per_cycle": 4}  # 32 cycles for each store
    full, roomy = (run(program, arch=slow_port | {"interconnect.buffer_cycles": n}) for n in (0, 1000))
    assert full["cycles"] - roomy["cycles"] == pytest.approx(19 * (32 - 4), rel=0.1)


@pytest.mark.parametrize(("step", "cycles"), [(4096, 3), (0, 2)])
def test_a_load_that_fetches_its_lines_reads_them_a_few_at_a_time(step, cycles):
    """Its five lines take two cycles of the tags, and two of the data banks if they are read together."""

    def cycles_each(ordered):
        def program(warp):
            for index in range(100):
                warp.op("LDG.E.U8", f"R{index}", address=BASE + step * (index + 100 * warp.index), stride=18)

        arch = {
            "l1.ordered_misses": ordered,
            "dram.latency": 5000,
            "l1.tag_hash_low": 128,
            "l1.tag_hash_high": 256,
        }
        metrics = run(program, block=128, arch=arch)
        return metrics["l1_of_peak"] * metrics["cycles"] * 4 / 400

    assert [cycles_each(False), cycles_each(True)] == pytest.approx([2, cycles], abs=0.01)


@pytest.mark.parametrize(("limit", "trips"), [(16, 1), (4, 2)])
@pytest.mark.parametrize("ordered", [False, True])
def test_only_so_many_loads_wait_even_for_lines_that_are_on_their_way(ordered, limit, trips):
    def program(warp):
        for index in range(8):
            warp.op("LDG.E", f"R{index}", address=BASE + 128 * (index // 4), mask=1)

    metrics = run(program, arch={"l1.ordered_misses": ordered, "l1.waiting_loads": limit})
    assert round(metrics["cycles"] / DRAM_LATENCY) == trips


def test_the_sub_cores_take_turns_at_the_cache():
    def program(warp):
        if warp.index == 0:
            for _ in range(8):
                warp.op("STS", address=0, stride=128)  # 32 cycles each
            return
        for _ in range(40):
            warp.op("NOP")
        warp.op("LDS", "R1", address=0)
        for _ in range(100):
            warp.op("FFMA", "R1", "R1")

    assert run(program, block=64)["cycles"] == pytest.approx(3 * 32 + 20 + 400, abs=5)  # not 8 * 32


@pytest.mark.parametrize(("opcode", "cycles"), [("ATOMS.ADD", 8), ("ATOMS.CAS", 16), ("ATOMS.CAST.SPIN", 4)])
def test_a_swap_in_shared_memory_takes_twice_as_long(opcode, cycles):
    """One that is retried has no bank conflicts, so the sub-core's interval limits it."""

    def program(warp):
        for index in range(200):
            warp.op(opcode, f"R{index}", address=0, stride=32)

    assert run(program, arch={"shared.atomic_interval": 1})["cycles"] == pytest.approx(200 * cycles, abs=25)


def test_the_slowest_shared_atomic_keeps_all_its_cycles():
    metrics = run(
        lambda warp: warp.op("ATOMS.ADD", "R1", address=0, stride=0), arch={"shared.atomic_interval": 10**6}
    )
    assert metrics["cycles"] == pytest.approx(32 * 10**6, abs=25)


@pytest.mark.parametrize(("ordered", "first_wait"), [(False, L2_LATENCY), (True, DRAM_LATENCY)])
def test_a_miss_can_wait_for_the_misses_before_it(ordered, first_wait):
    def program(warp):
        warp.op("LDG.E", "R1", address=BASE + (1 << 20), mask=1)
        warp.op("LDG.E", "R2", address=BASE, mask=1)
        for _ in range(20):
            warp.op("LDG.E", "R2", "R2", address=BASE, mask=1)

    metrics = run(program, arch={"l1.ordered_misses": ordered}, before=[Memset(BASE, 128)])
    assert metrics["cycles"] == pytest.approx(first_wait + 20 * L1_LATENCY, abs=5)


def test_a_miss_does_not_wait_for_another_warps():
    def program(warp):
        if warp.index == 0:
            warp.op("LDG.E", "R1", address=BASE + (1 << 20), mask=1)
            return
        for _ in range(20):
            warp.op("LDG.E", "R2", "R2", address=BASE, mask=1)

    metrics = run(program, block=64, arch={"l1.ordered_misses": True}, before=[Memset(BASE, 128)])
    assert metrics["cycles"] == pytest.approx(L2_LATENCY + 19 * L1_LATENCY, abs=5)


@pytest.mark.parametrize(
    ("others", "measured"),
    [
        ([], 8.6),
        ([("LDG.E.128", 16)], 10.3),
        ([("LDG.E", 4)] * 4, 12.7),
        ([("LDS.128", 16)], 8.9),
        ([("LDG.E", 64)], 19.3),
    ],
)
def test_loads_that_need_the_tags_overlap_those_that_need_the_banks(tmp_path, others, measured):
    """An H200's cycles for a load of 32 lines, with others that take 4 or 16 cycles of the banks."""

    def program(warp):
        for index in range(256):
            for place, (opcode, stride) in enumerate([("LDG.E", 132), *others]):
                address = (0 if opcode.startswith("LDS") else BASE) + index % 4 * (512 if place else 4)
                warp.op(opcode, f"R{32 * (index % 4) + 4 * place}", address=address, stride=stride)

    arch = load_arch("h200")
    (result,) = replay(build(tmp_path, program, block=512), arch)
    assert (result.metrics["cycles"] - arch.launch.latency) / (256 * 16) == pytest.approx(measured, rel=0.1)


@pytest.mark.parametrize(("opcode", "cycles"), [("LDS", 1), ("LD.E", 3)])
def test_a_generic_address_takes_longer_to_reach_shared_memory(opcode, cycles):
    def program(warp):
        for index in range(100):
            warp.op(opcode, f"R{index}", event=Access(Space.SHARED, tuple(range(0, 128, 4))))

    metrics = run(program, block=128, arch={"shared.generic_interval": 3})
    assert metrics["cycles"] == pytest.approx(400 * cycles, abs=25)


@pytest.mark.parametrize(
    ("opcode", "stride", "more"), [("LDS", 4, 0), ("LDS.64", 8, 2), ("LDS.128", 0, 6), ("LDS.128", 128, 31)]
)
def test_a_wide_load_returns_its_registers_in_turn(opcode, stride, more):
    metrics = run(
        lambda warp: warp.op(opcode, "R1", address=0, stride=stride), arch={"l1.register_cycles": 2}
    )
    assert metrics["cycles"] == 20 + more


@pytest.mark.parametrize(
    ("arch", "sectors"),
    [({}, 64), ({"l1.merge_cycles": 40}, 16), ({"l1.merge_cycles": 40, "l1.merge_entries": 3}, 64)],
)
def test_stores_to_the_same_sectors_leave_together_and_fill_them(arch, sectors):
    def program(warp):
        for member in range(4):  # of a structure; each store touches four lines
            warp.op("STG.E", address=BASE + 4 * member, stride=16)
        warp.op("LDG.E.STRONG.GPU", "R1", address=BASE, stride=16)

    metrics = run(program, arch=arch)
    assert (metrics["l1_write_sectors"], metrics["l2_write_sectors"]) == (64, sectors)
    assert metrics["dram_read_bytes"] == 0


def test_a_store_does_not_wait_for_ever():
    def program(warp):
        warp.op("STG.E", address=BASE)
        for _ in range(50):
            warp.op("NOP")
        warp.op("STG.E", address=BASE)

    assert [run(program, arch={"l1.merge_cycles": wait})["l2_write_sectors"] for wait in (40, 400)] == [8, 4]


@pytest.mark.parametrize(("opcode", "sectors"), [("STG.E", 16), ("STG.E.U16", 64)])
def test_stores_of_less_than_a_word_take_twice_the_room_to_wait_in(opcode, sectors):
    def program(warp):
        for member in range(4):
            warp.op(opcode, address=BASE + 4 * member, stride=16)

    merging = {"l1.merge_cycles": 40, "l1.narrow_merge_cycles": 40}
    metrics = run(program, arch=merging | {"l1.merge_entries": 6})
    assert metrics["l2_write_sectors"] == sectors
    assert run(program, arch=merging | {"l1.merge_entries": 8})["l2_write_sectors"] == 16
    roomier = merging | {"l1.merge_entries": 6, "l1.narrow_merge_entries": 0.5}
    assert run(program, arch=roomier)["l2_write_sectors"] == 16


@pytest.mark.parametrize(
    ("opcode", "gap", "sectors"), [("STG.E", 10, 4), ("STG.E", 30, 40), ("STG.E.U8", 10, 1)]
)
def test_each_store_to_a_line_starts_its_wait_anew(opcode, gap, sectors):
    def program(warp):
        for _ in range(10):
            warp.op(opcode, address=BASE)
            for _ in range(gap):
                warp.op("NOP")

    merging = {"l1.merge_cycles": 16, "l1.narrow_merge_cycles": 16}
    assert run(program, arch=merging)["l2_write_sectors"] == sectors


def waiting_loads(warp):
    for index in range(100):
        warp.op("LDG.E", f"R{index}", address=BASE, mask=1)


def test_loads_that_have_waited_go_through_the_banks_when_their_data_comes():
    arch = {"l1.ordered_misses": True, "dram.latency": 2000}
    quick, slow = (run(waiting_loads, block=128, arch=arch | {"l1.late_load_interval": n}) for n in (1, 3))
    assert slow["cycles"] - quick["cycles"] == pytest.approx(400 * 2, abs=3)


@pytest.mark.parametrize(("opcode", "burst", "delay"), [("LDL", 0, 0), ("LDL", 1000, 300), ("LDS", 1000, 0)])
def test_they_keep_a_hit_from_the_banks_only_for_so_long(opcode, burst, delay):
    def cycles(has_loads):
        def program(warp):
            if warp.index and has_loads:
                waiting_loads(warp)
            if not warp.index:
                warp.op("STL", address=0, mask=1)
                for _ in range(200):
                    warp.op(opcode, "R1", "R1", address=0, mask=1)

        arch = {"l1.ordered_misses": True, "dram.latency": 2000, "l1.late_load_burst": burst}
        return run(program, block=128, arch=arch)["cycles"]

    assert cycles(True) - cycles(False) == pytest.approx(delay, abs=40)


@pytest.mark.parametrize(("opcode", "cycles"), [("STG.E", 1), ("STG.E.U8", 11)])
def test_a_store_of_less_than_a_word_takes_the_banks_for_longer(opcode, cycles):
    def program(warp):
        for _ in range(100):
            warp.op(opcode, address=BASE, mask=1)

    metrics = run(program, arch={"l1.narrow_store_cycles": 10})
    assert metrics["l1_of_peak"] * metrics["cycles"] * 4 == pytest.approx(100 * cycles)


@pytest.mark.parametrize(("limit", "trips"), [(8, 2), (32, 1)])
def test_a_waiting_load_of_many_lines_takes_more_room(limit, trips):
    def program(warp):
        for index in range(8):
            warp.op("LDG.E", f"R{index}", address=BASE + 4096 * (index // 4), stride=128)

    arch = {"l1.waiting_loads": limit, "dram.latency": 10_000}
    assert round(run(program, arch=arch)["cycles"] / 10_000) == trips


@pytest.mark.parametrize(("limit", "waits"), [(16, True), (512, False)])
def test_loads_that_have_their_data_keep_their_room_until_an_older_one_has(limit, waits):
    """As on an H100, where a load from the host's memory stops other warps after about 500 of theirs."""

    def program(warp):
        if warp.index == 0:
            warp.op("LDG.E", "R1", address=BASE + (1 << 20))
            return
        for index in range(40):
            warp.op("LDG.E", "R1", "R1", address=BASE + 128 * index)

    arch = {"l1.waiting_loads": limit, "l1.ordered_misses": True, "dram.latency": 10_000}
    cycles = run(program, block=64, arch=arch, before=[Memset(BASE, 8192)])["cycles"]
    assert cycles == pytest.approx(10_200 + waits * (40 - 15) * L2_LATENCY, rel=0.05)
