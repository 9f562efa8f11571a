"""Coverage-guided fuzzing of a reader: anything but a result or an InputError is a finding.

pip install atheris
python tests/fuzz/readers.py snapshot|rmm|accelsim CORPUS_FOLDER [libFuzzer's options]
"""

import gc
import gzip
import io
import lzma
import pickle
import random
import resource
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import FunctionType

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

from runner import InputError, traces
from runner.memory.logs import read_log
from runner.memory.logs.plain_pickle import load_plain
from support import foreign_traces, toy_torch

ADDRESS_SPACE = 4 << 30
LIMITS = ["-rss_limit_mb=500", "-timeout=30", "-max_len=8192"]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2**63,
    2**64,
    1.5,
    "",
    "segment_map",
    "segment_free",
    "oom",
    [],
    {},
    (0, 1),
]
RMM = (
    "Thread,Time,Action,Pointer,Size,Stream\n7,10:00:00.1,allocate,0x7f00,4096,(nil)\n"
    "7,10:00:00.2,allocate failure,(nil),9000000000,0x2\n8,10:00:00.3,free,0x7f00,4096,0x2\n"
)


def snapshots():
    torch = toy_torch.ToyTorch(capacity=100 * toy_torch.MIB)
    torch.free(torch.allocate(512))
    torch.free(torch.allocate(3 * toy_torch.MIB), delayed=True)
    with suppress(toy_torch.OutOfMemory):
        torch.allocate(200 * toy_torch.MIB)
    plain = [pickle.dumps(torch.snapshot(), protocol) for protocol in (0, 2, 4)]
    return [*plain, gzip.compress(pickle.dumps({}))]


def mutate_snapshot(content, max_size, seed):
    """Most changed bytes only break the pickle, so every other time a value in it is changed."""
    choose = random.Random(seed).choice
    with suppress(ValueError, IndexError, RecursionError):
        holders = [snapshot := load_plain(io.BytesIO(content))] if seed % 2 else []
        places = []
        for holder in islice(holders, 1000):
            keys = (
                holder if isinstance(holder, dict) else range(len(holder) if isinstance(holder, list) else 0)
            )
            places += [(holder, key) for key in keys]
            holders += [holder[key] for key in keys]
        holder, key = choose(places)
        value = choose(choose([ODD_VALUES, holders, [other[key] for other, name in places if name == key]]))
        if choose([False, False, False, True]):
            del holder[key]
        elif isinstance(holder, list):
            holder.insert(key, choose([value, *holder]))
        else:
            holder[key] = value
        return pickle.dumps(snapshot)[:max_size]
    return atheris.Mutate(content, max_size)


def rmm_logs():
    sheet = RMM.replace(",", ";").replace("4096", '"4.096,00"').replace("\n", "\r\n")
    return [RMM.encode(), sheet.encode("utf-8-sig"), sheet.encode("utf-16"), lzma.compress(b"a,b")]


def accelsim_kernels():
    old = foreign_traces.accelsim_kernel(foreign_traces.VECTOR_ADD, blocks=2).encode()
    index = b"MemcpyHtoD,0x1000,64\ncudaMalloc,0x10,4\nkernel-1.traceg\ncudaFree,0x10\n"
    blocks = {(0, rank, 0): foreign_traces.pipeline_block(rank, tiles=1) for rank in range(2)}
    layouts = [
        write(foreign_traces.PIPELINE._replace(blocks=blocks)) for write in foreign_traces.LAYOUTS.values()
    ]
    return [old, lzma.compress(old[:60]), index, *layouts]


def log(folder, content):
    (folder / "log").write_bytes(content)
    assert read_log(folder / "log").live_bytes.min() >= 0


def accelsim(folder, content):
    shutil.rmtree(folder / "out", ignore_errors=True)
    name = "kernel-1.tracez" if b"\n\0" in content else "kernel-1.traceg"
    is_index = content.startswith(b"Mem")
    (folder / "kernelslist.g").write_bytes(content if is_index else name.encode())
    (folder / name).write_bytes(foreign_traces.accelsim_kernel([]).encode() if is_index else content)
    trace = traces.convert_trace(folder, folder / "out")
    for kernel in map(trace.kernel, trace.launches):
        try:
            steps = sum(len(warp) for block in kernel.blocks() for warp in block.warps)
        except InputError as error:
            raise AssertionError("the conversion wrote a damaged file") from error
        assert steps == kernel.totals.warp_instructions


def main():
    name, corpus, *options = sys.argv[1:]
    read, seeds = {
        "snapshot": (log, snapshots),
        "rmm": (log, rmm_logs),
        "accelsim": (accelsim, accelsim_kernels),
    }[name]
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    for found in gc.get_objects():  # atheris's import hook does not see an editable installation
        if isinstance(found, FunctionType) and str(found.__module__).startswith("runner."):
            atheris.instrument_func(found)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    with tempfile.TemporaryDirectory() as folder:

        def test(content):
            with suppress(InputError):
                read(Path(folder), content)

        mutator = {"custom_mutator": mutate_snapshot} if name == "snapshot" else {}
        atheris.Setup([sys.argv[0], corpus, *LIMITS, *options], test, **mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
