"""The interconnect, the L2 and DRAM, on kernels whose cycles and hits can be worked out on paper."""

import pytest

from runner.simulator import Simulator, load_arch
from runner.traces import Allocate, Copy, Memset, TraceBuilder
from support.memory_kernels import BASE, chase, stream
from support.simulate import DRAM_LATENCY, L1_LATENCY, L2_LATENCY, build, paper_arch, replay, run

NO_L1 = {"l1.cache_global": False}
WITH_HEADER = 32 * 5 / 4  # bytes that each sector of a whole line takes out of a GPC


def test_each_level_has_its_latency():
    assert run(chase(range(20)))["cycles"] == 20 * DRAM_LATENCY
    assert run(chase(range(20)), before=[Memset(BASE, 4096)])["cycles"] == 20 * L2_LATENCY
    assert run(chase([0], laps=21))["cycles"] == DRAM_LATENCY + 20 * L1_LATENCY


@pytest.mark.parametrize(("lines", "hit_rate"), [(2048, 0.5), (4096, 0)])
def test_l2_holds_its_size_and_no_more(lines, hit_rate):
    metrics = run(chase(range(lines), laps=2), arch=NO_L1)
    assert metrics["l2_hit_rate"] == hit_rate
    assert metrics["dram_read_bytes"] == 32 * metrics["l2_read_misses"]


@pytest.mark.parametrize("gb_per_second", [16, 32])
def test_a_stream_runs_at_the_bandwidth_of_dram(gb_per_second):
    metrics = run(stream("LDG", 256), grid=4, block=256, arch={"dram.gb_per_second": gb_per_second})
    assert metrics["dram_read_bytes"] == 1 << 20
    assert metrics["cycles"] == pytest.approx((1 << 20) / gb_per_second, rel=0.03)  # at 1 GHz


@pytest.mark.parametrize(
    ("key", "units"),
    [
        ("l2.bytes_per_cycle", 4),
        ("interconnect.reply_bytes_per_cycle", 4),
        ("interconnect.gpc_bytes_per_cycle", 2),
    ],
)
def test_hits_in_l2_run_at_the_narrowest_port(key, units):
    metrics = run(stream("LDG", 64), grid=4, block=256, arch={key: 4}, before=[Memset(BASE, 256 << 10)])
    assert metrics["l2_hit_rate"] == 1
    assert metrics["cycles"] == pytest.approx((256 << 10) / 4 / units, rel=0.03)


@pytest.mark.parametrize(("level", "latency"), [("l1", DRAM_LATENCY - L1_LATENCY), ("l2", 200)])
def test_a_miss_queue_of_one_lets_one_line_through_at_a_time(level, latency):
    arch = {f"{level}.miss_queue": 1, "l2.slices": 1, "dram.channels": 1}
    assert run(stream("LDG", 128), arch=arch)["cycles"] == pytest.approx(128 * latency, rel=0.02)


@pytest.mark.parametrize(("open_cycles", "row_hit_rate"), [(0, 0.5), (1000, 0.5), (50, 0)])
def test_an_idle_row_is_closed(open_cycles, row_hit_rate):
    metrics = run(chase(range(2)), arch={"dram.open_row_cycles": open_cycles, "l2.interleave": 512})
    assert metrics["dram_row_hit_rate"] == row_hit_rate


def test_a_closed_row_costs_its_activation():
    arch = {"dram.row_miss_latency": 40, "dram.channels": 1, "dram.banks": 1}
    assert run(chase(range(16)), arch=arch)["cycles"] == 16 * DRAM_LATENCY + 40  # a row is 16 lines
    metrics = run(chase(range(0, 256, 16)), arch=arch)
    assert (metrics["cycles"], metrics["dram_row_hit_rate"]) == (16 * (DRAM_LATENCY + 40), 0)


def test_a_miss_fetches_whole_fetch_units():
    assert run(chase(range(10)), arch={"l2.fetch_size": 64})["dram_read_bytes"] == 640


@pytest.mark.parametrize(("policy", "written"), [("write_back", 768 << 10), ("write_through", 1 << 20)])
def test_write_back_keeps_the_last_of_the_stores(policy, written):
    metrics = run(stream("STG", 256), grid=4, block=256, arch={"l2.write_policy": policy})
    assert (metrics["dram_write_bytes"], metrics["dram_read_bytes"]) == (written, 0)


@pytest.mark.parametrize(("stride", "packets"), [(0, 32), (4, 5)])
def test_atomics_on_one_word_take_turns(stride, packets):
    def program(warp):
        for _ in range(200):
            warp.op("RED.E.ADD", address=BASE, stride=stride)

    metrics = run(
        program, arch={"l2.atomic_interval": 10, "l2.request_interval": 10}, before=[Memset(BASE, 128)]
    )
    assert metrics["cycles"] == pytest.approx(200 * packets * 10, rel=0.03)


def test_half_of_the_lines_are_in_the_other_partition_and_are_then_copied():
    arch = NO_L1 | {"l2.partitions": 2, "l2.remote_latency": 100}
    metrics = run(chase(range(64), laps=2), arch=arch, before=[Copy("host_to_device", BASE, 0, 8192)])
    assert metrics["cycles"] == 128 * L2_LATENCY + 32 * 100
    assert (metrics["l2_remote_sectors"], metrics["dram_read_bytes"]) == (32, 0)


def test_l2_carries_over_between_kernels_until_it_is_flushed(tmp_path):
    trace = build(tmp_path, chase(range(8)))
    kernel, simulator = trace.kernel(trace.launches[0]), Simulator(paper_arch())
    assert [simulator.run(kernel).metrics["cycles"] for _ in range(2)] == [8 * DRAM_LATENCY, 8 * L2_LATENCY]
    simulator.flush()
    assert simulator.run(kernel).metrics["l2_hit_rate"] == 0


def test_of_a_long_copy_only_the_end_stays_in_l2():
    copy = [Memset(BASE, 1 << 45)]
    assert run(chase(range(8)), before=copy)["l2_hit_rate"] == 0
    assert run(chase(range((1 << 38) - 8, 1 << 38)), before=copy)["l2_hit_rate"] == 1


def test_traffic_is_counted_by_allocation(tmp_path):
    freed, first, second = Allocate(BASE, 1 << 20), Allocate(BASE, 256), Allocate(BASE + 512, 1024)
    [result] = replay(build(tmp_path, chase(range(7)), before=[freed, first, second]), paper_arch())
    assert {index: values["l1_read_sectors"] for index, values in result.allocations.items()} == {1: 2, 2: 3}
    assert result.metrics["l1_read_sectors"] == 7


def test_a_host_copy_can_be_first_to_go():
    def hit_rate(policy):
        old, copied = Memset(BASE, 128 << 10), Copy("host_to_device", BASE + (1 << 30), 0, 400 << 10)
        return run(chase(range(1024)), arch={"l2.host_copies": policy}, before=[old, copied])["l2_hit_rate"]

    assert (hit_rate("normal"), hit_rate("evict_first")) == (0, 1)


def test_dirty_lines_beyond_their_share_are_written_back():
    metrics = run(stream("STG", 64), grid=4, block=256, arch={"l2.dirty_share": 0.25})
    assert metrics["dram_write_bytes"] == 192 << 10


def test_a_partly_written_sector_is_read_before_it_is_written_back():
    metrics = run(
        lambda warp: warp.op("STG.E", address=BASE, stride=8), arch={"l2.write_policy": "write_through"}
    )
    assert (metrics["dram_read_bytes"], metrics["dram_write_bytes"]) == (256, 256)


@pytest.mark.parametrize(("gpcs", "most", "asked"), [(1, 4, 1), (2, 4, 2), (1, 2, 2), (1, 1, 4)])
def test_reads_of_one_gpc_at_the_same_time_are_merged(gpcs, most, asked):
    metrics = run(chase(range(10)), grid=4, arch={"interconnect.merged_reads": most, "sm.gpcs": gpcs})
    assert (metrics["l2_read_sectors"], metrics["merged_read_sectors"]) == (10 * asked, 10 * (4 - asked))


def test_float_atomics_on_one_word_wait_for_each_other():
    def program(warp):
        for _ in range(200):
            warp.op("RED.E.ADD.F32", address=BASE, stride=0)

    metrics = run(program, arch={"l2.float_atomic_latency": 7}, before=[Memset(BASE, 128)])
    assert metrics["cycles"] == pytest.approx(200 * 32 * 7, rel=0.01)


def test_float_atomics_on_different_sectors_share_a_slices_adders():
    def program(warp):
        for _ in range(20):
            warp.op("RED.E.ADD.F32", "", "R2", address=BASE)

    one, four = (
        run(program, arch={"l2.float_atomic_latency": 100, "l2.float_adders": n}, before=[Memset(BASE, 128)])
        for n in (1, 4)
    )
    assert one["cycles"] - four["cycles"] == pytest.approx(3 * 20 * 100, rel=0.01)


@pytest.mark.parametrize(
    ("arch", "cycles_each"),
    [
        ({"interconnect.gpc_request_bytes_per_cycle": 4}, WITH_HEADER / 4 / 2),
        ({"l2.write_interval": 20}, 20 / 4),
    ],
)
def test_stores_run_at_the_narrowest_port(arch, cycles_each):
    metrics = run(stream("STG", 32), grid=4, block=256, arch=arch)
    assert metrics["cycles"] == pytest.approx(metrics["l2_write_sectors"] * cycles_each, rel=0.03)


@pytest.mark.parametrize(
    ("opcode", "stride", "bytes_each"), [("STG.E", 4, 32), ("STG.E.64", 128, 32), ("STG.E.128", 128, 32 + 16)]
)
def test_a_store_of_over_eight_bytes_but_no_whole_sector_takes_a_mask_to_the_other_partition(
    opcode, stride, bytes_each
):
    def program(warp):
        for index in range(256):
            warp.op(opcode, address=BASE + 4096 * index, stride=stride)

    arch = {"l2.partitions": 2, "l2.remote_bytes_per_cycle": 2 * 0.1, "l2.remote_mask_bytes": 16}  # two ways
    metrics = run(program, arch=arch)
    assert metrics["cycles"] == pytest.approx(metrics["l2_remote_sectors"] * bytes_each / 0.1, rel=0.03)


def test_the_link_between_partitions_limits_a_first_read():
    arch = {"l2.partitions": 2, "l2.remote_bytes_per_cycle": 2}
    metrics = run(
        stream("LDG", 32), grid=4, block=256, arch=arch, before=[Copy("host_to_device", BASE, 0, 128 << 10)]
    )
    assert metrics["cycles"] == pytest.approx(32 * metrics["l2_remote_sectors"] / 2, rel=0.05)


def test_a_read_can_only_be_joined_while_it_has_an_entry():
    def merged(entries):
        arch = {"interconnect.merged_reads": 4, "sm.gpcs": 1, "interconnect.merge_entries": entries}
        return run(
            stream("LDG", 8, warps=0), grid=4, arch=arch | {"interconnect.request_bytes_per_cycle": 4096}
        )

    assert merged(1)["merged_read_sectors"] < merged(512)["merged_read_sectors"] == 3 * 8 * 4


@pytest.mark.parametrize(("rows", "row_hit_rate"), [(1, 0), (2, 14 / 16)])
def test_requests_join_the_rows_that_a_bank_has_queued(rows, row_hit_rate):
    def program(warp):
        for index in range(16):
            warp.op("LDG.E", f"R{index}", address=BASE + 2048 * (index % 2) + 128 * (index // 2))

    arch = {"dram.channels": 1, "dram.banks": 1, "dram.row_miss_latency": 100, "dram.queued_rows": rows}
    assert run(program, arch=arch)["dram_row_hit_rate"] == row_hit_rate


def test_a_memset_leaves_copies_in_the_partitions_of_the_sms_that_wrote():
    def hit_rate(interleave):
        arch = {"l2.partitions": 2, "l2.memset_interleave": interleave}
        return run(chase(range(256)), arch=arch, before=[Memset(BASE, 32 << 10)])["l2_hit_rate"]

    assert hit_rate(128) == pytest.approx(0.75, abs=0.08)
    assert hit_rate("2m") in (0.5, 1)


def test_a_request_to_the_other_partition_takes_the_tags_of_two_slices():
    def program(warp):
        for index in range(64):
            warp.op("RED.E.ADD", address=BASE + 4096 * (index % 32), stride=128)

    arch = {"l2.partitions": 2, "l2.slices": 2, "l2.request_interval": 10}
    metrics = run(program, arch=arch, before=[Memset(BASE, 128 << 10)])
    assert metrics["l2_remote_sectors"] == 1024
    assert metrics["cycles"] == pytest.approx(2048 * 10, rel=0.03)  # the one SM's own slice sees them all
    uploaded = [Copy("host_to_device", BASE, 0, 128 << 10)]  # a memset would leave copies to drop
    both_sides = run(program, grid=4, arch=arch, before=uploaded)
    assert both_sides["cycles"] == pytest.approx(4 * 2048 * 1.5 * 10 / 2, rel=0.03)


def test_opening_a_row_leaves_the_bus_idle():
    arch = {"dram.channels": 1, "dram.gb_per_second": 32}  # 64 cycles for a row
    quick, slow = (
        run(stream("LDG", 256), block=256, arch=arch | {"dram.activate_bus_cycles": n}) for n in (0, 32)
    )
    assert slow["cycles"] - quick["cycles"] == pytest.approx(128 * 32, rel=0.05)


@pytest.mark.parametrize(("line", "hit_rate"), [(0, 0), (99 * 1024, 1)])
def test_of_many_uploads_only_the_last_stay_in_l2(line, hit_rate):
    uploads = [Copy("host_to_device", BASE + (piece << 17), 0, 1 << 17) for piece in range(100)]
    assert run(chase(range(line, line + 8)), before=uploads)["l2_hit_rate"] == hit_rate


def test_an_upload_comes_before_the_memset_that_follows_it():
    upload, memset = Copy("host_to_device", BASE, 0, 4096), Memset(BASE, 4096)
    evicting = stream("LDG", 1024)
    written = [
        run(evicting, block=256, before=order)["dram_write_bytes"]
        for order in ([upload, memset], [memset, upload])
    ]
    assert written == [4096, 0]


@pytest.mark.parametrize(("blocks", "parts_in_use"), [(1, 1), (4, 2)])
def test_each_part_of_a_gpc_has_its_share_of_the_way_out(blocks, parts_in_use):
    arch = {"sm.gpcs": 1, "sm.cpcs": 2, "interconnect.gpc_request_bytes_per_cycle": 4}
    metrics = run(stream("STG", 32), grid=blocks, block=256, arch=arch)
    sent = metrics["l2_write_sectors"] * WITH_HEADER
    assert metrics["cycles"] == pytest.approx(sent / 2 / parts_in_use, rel=0.03)


@pytest.mark.parametrize(
    ("step", "other", "slices"), [(0, 256, 1), (0, 512, 2), (256, 256, 2), (256, 512, 1), (1024, 512, 2)]
)
def test_two_slices_can_take_turns_within_a_pair_of_pieces(step, other, slices):
    def program(warp):
        for _ in range(50):
            warp.op("RED.E.ADD", address=BASE + other * warp.index, mask=1)

    arch = {"l2.slices": 2, "l2.interleave": 512, "l2.pair_interleave": step, "l2.atomic_interval": 100}
    assert run(program, block=64, arch=arch)["cycles"] == pytest.approx(100 * 100 / slices, rel=0.05)


@pytest.mark.parametrize(("opcode", "passes"), [("RED.E.ADD.64", 1), ("RED.E.ADD.F64.RN", 2)])
def test_an_atomic_on_doubles_takes_more_passes(opcode, passes):
    def program(warp):
        for _ in range(100):
            warp.op(opcode, address=BASE, mask=1)

    metrics = run(program, arch={"l2.atomic_interval": 100, "l2.fp64_atomic_passes": 2})
    assert metrics["cycles"] == pytest.approx(100 * 100 * passes, rel=0.03)


def scattered_words(times, lines):
    def program(warp):
        for line in range(lines):
            for word in range(times):
                warp.op("STG.E", address=BASE + 128 * line + 4 * word, mask=1)

    return program


@pytest.mark.parametrize(("share", "fetched"), [(1, 0), (0.125, 768), (0, 1024)])
def test_writes_to_parts_of_more_lines_than_have_a_mask_fetch_the_rest(share, fetched):
    """The L2 has 2,048 lines."""
    metrics = run(scattered_words(1, 1024), arch={"l2.partial_share": share})
    assert (metrics["dram_read_bytes"], metrics["dram_write_bytes"]) == (32 * fetched, 0)


@pytest.mark.parametrize(("times", "cycles"), [(1, 0), (2, 1000)])
def test_a_write_that_meets_such_a_fetch_holds_up_its_slice(times, cycles):
    arch = {"l2.partial_share": 0, "l2.slices": 1, "l2.fill_conflict_cycles": 1000}
    assert run(scattered_words(times, 21), arch=arch)["cycles"] == pytest.approx(20 * cycles, abs=500)


@pytest.mark.parametrize(("pages", "slices"), [((0,), 1), ((0, 1), 1), ((0, 2), 2)])
def test_a_pair_of_pages_has_the_same_slices_in_both_partitions(pages, slices):
    def program(warp):
        for _ in range(100):
            for page in pages:
                warp.op("RED.E.ADD", address=BASE + 4096 * page, mask=1)

    arch = {"l2.partitions": 2, "l2.slices": 128, "dram.channels": 128, "l2.request_interval": 100}
    metrics = run(program, arch=arch | {"l2.size": "1m"})
    assert metrics["cycles"] == pytest.approx(100 * 100 * len(pages) / slices, rel=0.05)


def test_data_for_the_other_partition_leaves_the_homes_port_to_its_own_readers():
    arch = NO_L1 | {"l2.partitions": 2, "l2.slices": 2, "dram.channels": 2, "l2.bytes_per_cycle": 1}
    uploaded = [Copy("host_to_device", BASE, 0, 1 << 16)]
    metrics = run(stream("LDG", 16), grid=4, block=256, arch=arch | {"sm.gpcs": 2}, before=uploaded)
    assert metrics["l2_remote_sectors"] > 0.3 * metrics["l2_read_sectors"]
    assert metrics["cycles"] == pytest.approx(32 * metrics["l2_read_sectors"] / 2, rel=0.05)


@pytest.mark.parametrize("preset", ["h100", "h200"])
@pytest.mark.parametrize("grid", [2, 33, 132, 528])
def test_a_grid_of_any_size_begins_in_the_same_partition(tmp_path, preset, grid):
    def first_block_reads(warp):
        for page in range(16):
            warp.op("LDG.E", f"R{page}", address=BASE + 4096 * page, mask=int(warp.block == 0))

    builder = TraceBuilder(tmp_path)
    builder.launch(first_block_reads, grid)
    builder.launch(first_block_reads, 1)
    assert replay(builder.finish(), load_arch(preset))[1].metrics["l2_hit_rate"] == 1


def test_stores_that_merge_are_written_through_once():
    arch = {"l1.merge_cycles": 40, "l2.write_policy": "write_through"}
    metrics = run(scattered_words(times=4, lines=8), arch=arch)
    assert (metrics["l2_write_sectors"], metrics["dram_write_bytes"]) == (8, 8 * 32)
