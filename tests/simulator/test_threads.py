"""What the host's threads share besides the SMs: copies, decompressing, and lasting between kernels."""

import multiprocessing

import pytest

from runner import InputError
from runner.simulator import Simulator, load_arch
from runner.simulator.footprint import find_footprint
from runner.traces import TraceBuilder, kernel_file
from runner.traces.model import Copy, Memset
from support.memory_kernels import stream
from support.random_kernels import build_random
from support.simulate import build, paper_arch

MIB = 1024**2
BASE = 1 << 32


def reader(warp):
    """Its 256 blocks of 8 warps read every other line of 512 KiB."""
    start = BASE + 256 * (8 * warp.block + warp.index)
    warp.op("LDG.E", "R1", address=start)
    warp.op("EXIT")


@pytest.fixture
def many_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_file, "CHUNK_BYTES", 4096)
    trace = build_random(tmp_path, seed=1, blocks=200, steps=30)
    kernel = trace.kernel(trace.launches[0])
    assert len(list(kernel.chunks())) > 20
    return kernel


def test_threads_agree_on_what_copies_and_warming_leave_in_the_l2(tmp_path):
    trace = build(tmp_path, reader, grid=256, block=256)
    arch, kernel = load_arch("h100", {"l2.size": "2.5m"}), trace.kernel(trace.launches[0])

    def outcomes(threads):
        simulator = Simulator(arch, threads)
        for command in (Memset(BASE, 4 * MIB), Copy("host_to_device", BASE - 2 * MIB, 0, 2 * MIB + 4096)):
            yield simulator.apply(command), simulator.run(kernel)
        simulator.flush()
        simulator.warm(find_footprint(kernel, arch, 256, MIB))
        yield simulator.run(kernel)

    one = list(outcomes(1))
    assert one[-1].metrics["dram_read_bytes"] == 0 < one[0][1].metrics["dram_read_bytes"]
    assert list(outcomes(3)) == one


def test_threads_agree_on_a_kernel_of_many_chunks(many_chunks):
    one, several = (Simulator(load_arch("h100"), threads).run(many_chunks) for threads in (1, 8))
    assert several == one


def test_threads_agree_on_which_chunk_is_corrupt(many_chunks):
    data = bytearray(many_chunks.path.read_bytes())
    for place in (len(data) // 3, len(data) // 2):
        data[place] ^= 0xFF
    many_chunks.path.write_bytes(data)
    messages = set()
    for threads in (1, 2, 4, 8):
        with pytest.raises(InputError, match=r"chunk at byte \d+: the data is corrupt") as raised:
            Simulator(load_arch("h100"), threads).run(many_chunks)
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_process_goes_on_with_its_parents_simulator_and_threads_of_its_own(many_chunks):
    simulators, fork = [Simulator(paper_arch(), threads=3)], multiprocessing.get_context("fork")
    simulators[0].run(many_chunks)
    cycles = fork.Value("d")

    def run_again_and_drop_it():
        cycles.value = simulators.pop().run(many_chunks).metrics["cycles"]

    (child := fork.Process(target=run_again_and_drop_it, daemon=True)).start()
    child.join(timeout=60)
    assert (child.exitcode, cycles.value) == (0, simulators[0].run(many_chunks).metrics["cycles"])


def test_expecting_launches_changes_no_result_and_a_bad_one_fails_in_its_turn(tmp_path):
    builder = TraceBuilder(tmp_path)
    for steps in range(1, 7):
        builder.launch(stream("LDG", 64 * steps), 64, 256)
    trace = builder.finish()
    *good, bad = trace.launches
    (tmp_path / bad.file_name).write_bytes(b"damaged")

    def results(threads):
        simulator = Simulator(load_arch("h100"), threads)
        simulator.expect(trace, trace.launches)
        yield from (simulator.run(trace.kernel(launch)) for launch in good)
        with pytest.raises(InputError, match=bad.file_name):
            simulator.run(trace.kernel(bad))

    assert list(results(2)) == list(results(8)) == list(results(1))
