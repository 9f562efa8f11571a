"""Corrupt blocks, impossible GPUs and interruptions end in a clean error."""

import _thread
import struct
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.simulator import Simulator, load_arch
from runner.traces import ALL_LANES, Instruction, Kernel, KernelFile, KernelWriter, WarpEncoder, encode_block
from support.random_kernels import build_random
from support.simulate import PAPER, build, paper_arch


class Tampered(KernelFile):
    """A kernel with other bytes in its only chunk, as if a faulty writer had made it."""

    def __init__(self, kernel, data):
        self.__dict__.update(kernel.__dict__)
        self._data = bytes(data)

    def chunks(self):
        yield self.totals.blocks, self._data


def only_kernel(trace):
    kernel = trace.kernel(trace.launches[0])
    [(_, data)] = kernel.chunks()
    return kernel, data


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return [only_kernel(build_random(tmp_path_factory.mktemp("trace"), seed, 2, 24)) for seed in range(6)]


@settings(max_examples=400)
@given(st.integers(0, 5), st.randoms(use_true_random=True), st.sampled_from([1, 3]))
def test_mutated_blocks_run_or_give_a_clean_error(samples, sample, chance, threads):
    kernel, data = samples[sample]
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        place, size = chance.randrange(len(data)), chance.choice([1, 1, 1, 4])
        data[place : place + size] = chance.choice([chance.randbytes(size), b"\xff" * size, bytes(size)])
    if chance.random() < 0.05:
        del data[chance.randrange(len(data)) :]
    try:
        result = Simulator(paper_arch(), threads).run(Tampered(kernel, data))
    except InputError as error:
        assert str(kernel.path) in str(error)
    else:
        assert result.metrics["warp_instructions"] == kernel.totals.warp_instructions


def test_threads_whose_windows_overlap_name_the_same_corrupt_block_and_then_go_on(tmp_path):
    kernel, data = only_kernel(build_random(tmp_path, seed=1, blocks=64, steps=12))
    faults = {1: [], 8: []}
    for threads, messages in faults.items():
        simulator = Simulator(paper_arch({"sm.count": 64}), threads)
        for place in range(7, len(data), len(data) // 60):
            try:
                simulator.run(Tampered(kernel, data[:place] + b"\xff" * 4 + data[place + 4 :]))
            except InputError as error:
                messages.append(str(error).partition(" within ")[0])  # a deadlock's cycle is its window's
        assert simulator.run(kernel).metrics["warp_instructions"] == kernel.totals.warp_instructions
    assert faults[8] == faults[1]
    assert sum(", warp " in message for message in faults[1]) >= 5


@settings(max_examples=100)
@given(st.integers(0, 5), st.randoms(use_true_random=True))
def test_any_opcode_may_come_with_any_record(samples, sample, chance):
    kernel, data = samples[sample]
    kernel = Tampered(kernel, data)
    opcodes = [instruction.opcode for instruction in kernel.instructions] + [
        "LDSM",
        "BAR.ARV",
        "UTMACMDFLUSH",
    ]
    kernel.instructions = tuple(
        instruction._replace(
            opcode=chance.choice(opcodes),
            width=chance.choice([0, 1, 3, 32, 100, 128]),
            immediates=tuple(chance.choices([0, 1, 7, 2**32 - 1], k=chance.randrange(4))),
        )
        if chance.random() < 0.3
        else instruction
        for instruction in kernel.instructions
    )
    try:
        result = Simulator(paper_arch()).run(kernel)
    except InputError as error:
        assert "deadlock" in str(error)
    else:
        assert result.metrics["warp_instructions"] == kernel.totals.warp_instructions


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (0, 9999, "block 0 is corrupt: its size does not fit"),
        (16, 2, "block 0 is corrupt: it has 2 warps, but the launch has 1"),
        (24, 5, "block 0 is corrupt: its size is not that of its warps"),
        (28, 7, "block 0, warp 0 is corrupt: a run of 1 from instruction 7"),
        (36, 0, "block 0, warp 0 is corrupt: it has records that no instruction uses"),
        (36, 1, "header says thread_instructions is 32, but its blocks hold 1"),
        (40, 0x60, "block 0, warp 0 is corrupt: an access has the impossible form"),
        (40, 0x13, "block 0, warp 0 is corrupt: its data ends early"),
    ],
)
def test_an_error_names_the_place_and_leaves_the_simulator_usable(tmp_path, offset, value, message):
    kernel, data = only_kernel(build(tmp_path, lambda warp: warp.op("LDG.E", "R1", address=4096)))
    simulator = Simulator(paper_arch())
    with pytest.raises(InputError, match=f"kernel-0.msgpack.*{message}"):
        simulator.run(Tampered(kernel, data[:offset] + struct.pack("<I", value) + data[offset + 4 :]))
    assert simulator.run(kernel).metrics["l1_read_sectors"] == 4


NUMBERS = [key for key, value in paper_arch().parameters().items() if not isinstance(value, str | bool)]


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(NUMBERS), st.sampled_from([0, 1, 2, 3, 33, 128, 10**6]), max_size=3))
def test_odd_gpus_run_or_are_refused_by_key(samples, overrides):
    kernel, _ = samples[0]
    try:
        result = Simulator(load_arch("v100", PAPER | overrides)).run(kernel)
    except InputError as error:
        assert "arch." in str(error)
    else:
        assert result.metrics["warp_instructions"] == kernel.totals.warp_instructions


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"threads": 10**6}, {"run_ahead": -1}, {"run_ahead": 10**9}]
)
def test_options_out_of_range_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Simulator(paper_arch(), **options)


@pytest.fixture(scope="module")
def endless_kernel(tmp_path_factory):
    """Ten billion instructions."""
    tmp_path = tmp_path_factory.mktemp("endless")
    warp = WarpEncoder()
    for _ in range(1000):
        warp.execute(0, ALL_LANES, 1000)
    instructions = [Instruction(16 * index, "NOP") for index in range(1000)]
    with KernelWriter(
        tmp_path / "kernel", Kernel("endless", (320, 1, 1), (1024, 1, 1)), instructions, 1
    ) as writer:
        for block in range(320):
            writer.add_blocks(encode_block((block, 0, 0), [warp] * 32))
    return KernelFile(tmp_path / "kernel")


@pytest.mark.parametrize(("threads", "sms"), [(1, 4), (2, 4), (8, 40)])
def test_a_long_run_reports_progress_and_stops_on_ctrl_c(endless_kernel, threads, sms):
    reports = []

    def progress(done, total):
        reports.append((done, total))
        if len(reports) == 1:
            threading.Timer(0.01, _thread.interrupt_main).start()

    with pytest.raises(KeyboardInterrupt):
        Simulator(paper_arch({"sm.count": sms}), threads).run(endless_kernel, progress)
    assert reports[0][1] == 320 and reports[0][0] < 320


def test_a_simulator_refuses_other_work_while_it_runs(endless_kernel):
    simulator = Simulator(paper_arch())
    with pytest.raises(RuntimeError, match="running a kernel"):
        simulator.run(endless_kernel, lambda *_: simulator.flush())
