import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import InputError
from runner._memory import PickleCheck
from runner.memory.logs import model, read_log
from runner.traces import Allocate, Device, Free, write_index
from runner.workloads.allocator.options import Options

TOTALS = {
    "gpt2-train": (6_871, 6_639, 9_784_498_880),
    "llama-decode": (17_579, 17_536, 1_331_976_729),
    "gpt2-late-start": (914, 1_043, 6_182_354_624),
}

RMM = """\
Thread,Time,Action,Pointer,Size,Stream
101,23:59:59.999990,allocate,0x7f00a000,1048576,0x0
101,23:59:59.999999,allocate,0x7f10a000,256,0x55e0
102,00:00:00.000001,allocate failure,(nil),99999999999,0x55e0
102,00:00:00.000002,free,0x7f00a000,1048576,(nil)
101,00:00:00.000003,allocate,(nil),0,0x0
101,00:00:00.000004,free,(nil),0,0x0
101,00:00:00.000005,allocate,0x7f00a000,4096,0x55e0
"""
RMM_EVENTS = [(1, 0, 1048576, 0), (1, 1, 256, 1), (0, 0, 1048576, 0), (1, 2, 4096, 1)]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path)

    return read


def totals(log):
    return log.allocations, log.frees, log.peak_live_bytes


def events(log):
    return list(map(tuple, np.array([log.allocates, log.blocks, log.sizes, log.streams]).T.tolist()))


def entry(action, address, size, stream=0):
    return {"action": action, "addr": address, "size": size, "stream": stream, "frames": []}


def snapshot(*traces, segments=()):
    return pickle.dumps({"segments": list(segments), "device_traces": list(traces)})


@pytest.mark.parametrize("name", TOTALS)
def test_real_snapshots(shared_data, name):
    log = read_log(shared_data / "allocations" / f"{name}.pickle")
    assert totals(log) == TOTALS[name]
    if name == "gpt2-late-start":
        assert log.live_bytes[log.prelude - 1] == 3_586_157_416
    else:
        assert events(log) == events(read_log(Options(trace=name).trace_path))


@pytest.mark.parametrize("name", ["gpt2-train", "llama-decode"])
def test_shipped_logs(name):
    assert totals(read_log(Options(trace=name).trace_path)) == TOTALS[name]


@pytest.mark.parametrize(
    "content",
    [
        RMM,
        RMM.rstrip(),
        RMM.replace("101,", "#N/A,") + "# the end\n",
        gzip.compress(RMM.encode()),
        "\ufeff" + RMM.replace("\n", "\r\n"),
        RMM.replace("\n", "\r"),
        RMM.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + RMM.replace(",", ";").replace(".", ",").upper(),
        "Größe\n\n".encode("cp1252") + RMM.lower().replace("\n", ",,\n,,,,,,,\n\n").encode(),
        "".join(f'"{line}"\n'.replace(",", '", "') for line in RMM.splitlines()),
        "".join(",".join(line.split(",")[:0:-1]) + "\n" for line in RMM.splitlines()),
        RMM.replace("1048576", '"1,048,576.00"').replace(",256,", ",256.0,"),
        RMM.replace(",", ";").replace("1048576", "1.048.576").replace("4096", "4\u00a0096"),
    ],
    ids=range(13),
)
def test_an_rmm_log_reads_the_same_however_it_was_saved(read, content):
    log = read(content)
    assert events(log) == RMM_EVENTS and len(log.notes) == 2


def test_thousands_are_told_from_decimals_by_the_other_sizes(read):
    assert read("Action;Pointer;Size\nallocate;0x10;512.000\nallocate;0x20;8").sizes.tolist() == [512_000, 8]


programs = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 1 << 40), st.integers(0, 2)), min_size=1)


@given(programs, st.data())
def test_any_tail_of_a_program_has_its_true_totals(tmp_path_factory, steps, data):
    live, history, live_bytes = {}, [], [0]
    for address, size, stream in steps:
        if address in live:
            history.append(("free", address, live.pop(address), stream))
        else:
            history.append(("allocate", address, live.setdefault(address, size), stream))
        live_bytes.append(sum(live.values()))
    start = data.draw(st.integers(0, len(history) - 1))
    tail, trace = history[start:], []
    for action, *rest in tail:
        names = ["segment_alloc", "alloc"] if action == "allocate" else ["free_requested", "free_completed"]
        trace += [entry(name, *rest) for name in names]
    blocks = [{"address": a, "requested_size": size, "state": "active_allocated"} for a, size in live.items()]
    path = tmp_path_factory.getbasetemp() / "tail"
    path.write_bytes(snapshot(trace, segments=[{"device": 0, "blocks": blocks}]))
    frees = sum(action == "free" for action, *_ in tail)
    assert totals(read_log(path)) == (len(tail) - frees, frees, max(live_bytes[start:]))
    # An RMM log cannot tell of an old block that it never names.
    path.write_text("Action,Pointer,Size,Stream\n" + "".join("{},{:#x},{},{:x}\n".format(*e) for e in tail))
    unnamed = sum(size for address, size in live.items() if all(e[1] != address for e in tail))
    assert totals(read_log(path)) == (len(tail) - frees, frees, max(live_bytes[start:]) - unnamed)


def test_a_snapshot_of_several_gpus_from_an_older_release(read):
    old_blocks = [
        {"size": 512, "state": state} for state in ("inactive", "active_allocated", "active_allocated")
    ]
    segments = [{"device": device, "address": 4096, "blocks": old_blocks} for device in (1, 2)]
    busiest = [entry("alloc", 4096 + 512, 500), {"action": "oom", "size": 1 << 40}]
    log = read(gzip.compress(snapshot([], [entry("alloc", 8, 9)], busiest, segments=segments)))
    assert totals(log) == (1, 0, 1012) and "GPU 2" in log.notes[0]


def test_a_tracer_folder(tmp_path):
    commands = [Allocate(4096, 100), Allocate(8192, 50, "pool", 7), Free(4096), Free(64), Allocate(4096, 30)]
    write_index(tmp_path, commands, Device())
    for path in (tmp_path, tmp_path / "commands.json"):
        assert events(read_log(path)) == [(1, 0, 100, 0), (1, 1, 50, 1), (0, 0, 100, 0), (1, 2, 30, 0)]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_never_runs_code(read, tmp_path, protocol):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(InputError, match="which was not run"):
        read(pickle.dumps({"segments": [Touches()], "device_traces": []}, protocol))
    assert not (tmp_path / "ran").exists()


REFUSED = [
    (b"", "empty"),
    (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a PyTorch memory snapshot"),
    (b"PK\x03\x04....", "zip archive"),
    ("name,age\nAda,36\n", "Thread,Time,Action"),
    ("----- RMM LOG BEGIN [PID] -----\n", "debug log"),
    (RMM.splitlines()[0], "no allocation"),
    (RMM[:-15], "line 8: .*truncated"),
    (RMM[:-7], "line 8: .*truncated"),
    (gzip.compress(RMM.encode())[:-20], "gzip file is truncated"),
    (RMM.replace("1048576", "1.05E+06"), "line 2: Size is '1.05E"),
    (RMM.replace("1048576", "1,048,576"), "line 2: it has more fields"),
    ("Action,Pointer,Size\nallocate,0x10,256.000\nallocate,0x20,4096.000", "'256.000' has two readings"),
    (RMM.replace("Size", "Bytes"), "line 1: the header has no Size column"),
    (RMM.replace(",256,", ",-256,"), "line 3: Size"),
    (RMM.replace(",256,", f",{1 << 70},"), "line 3: the size"),
    (RMM.replace("0x7f10a000", "0x7f00a000"), "line 3: 0x7f00a000 is allocated again"),
    (RMM.replace("allocate,0x7f00a000,4096", "free,0x7f00a000,4096"), "line 8: .*freed again"),
    (RMM.replace("free", "release"), "line 5: Action is 'release'"),
    (snapshot([], []), "no history.*_record_memory_history"),
    (pickle.dumps([{"blocks": []}]), "no history"),
    (pickle.dumps({"weights": [1]}), "not a PyTorch memory snapshot"),
    (snapshot([entry("alloc", 8, "9")]), "entry 1 of device 0: size"),
    (snapshot([entry("alloc", 8, 9)], segments=[3]), "segment 1"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_file_gets_its_cause(read, content, cause):
    with pytest.raises(InputError, match=f"log: .*{cause}"):
        read(content)


def test_every_truncation_of_a_snapshot_is_refused(read):
    whole = snapshot([entry("alloc", 8, 9)])
    for content in (whole, gzip.compress(whole)):
        for length in range(2, len(content)):
            with pytest.raises(InputError, match="truncated"):
                read(content[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x02})" + b"\x85" * 1_000_000 + b"K\x01s.", "nested too deeply"),
        (b"\x80\x02})q\x00" + b"".join(b"h%c\x86q%c" % (n, n + 1) for n in range(99)) + b"Ns.", "too large"),
        (b"\x80\x02" + b"(" * 1_000_000, "nested too deeply"),
        (b"\x80\x02}r\x00\x00\x00\x08.", "memo is out of order"),
        (b"(dp134217728\n.", "memo is out of order"),
        (b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little"), "over 256 MiB"),
        (b"(dp0\nV" + b"a" * (3 << 20), "over 1 MiB"),
        (gzip.compress(b"\x80\x02") + gzip.compress(bytes(1 << 24)) * 512, "opcode"),
    ],
    ids=range(8),
)
def test_a_pickle_that_would_exhaust_the_loader_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
        max_leaves=20,
    ),
    st.integers(0, 5),
    st.integers(1, 9),
)
def test_plain_data_passes_the_check_in_chunks_of_any_size(value, protocol, chunk):
    content, check = pickle.dumps([value, value], protocol), PickleCheck(1000)
    wanted = [check.feed(content[at : at + chunk]) for at in range(0, len(content), chunk)]
    assert wanted == [True] * (len(wanted) - 1) + [False]


def test_limits(read, monkeypatch):
    monkeypatch.setattr(model, "MAX_EVENTS", 3)
    with pytest.raises(InputError, match="more than 3 events"):
        read(RMM)
    monkeypatch.setattr(model, "MAX_STREAMS", 1)
    with pytest.raises(InputError, match="more than 1 streams"):
        read(RMM)


@pytest.mark.parametrize(
    ("repeated", "message"),
    [(b"\n", "11,000,000 lines"), (b"\r", "11,000,000 lines"), (b"a", "line 2 is over a MiB long")],
)
def test_a_log_that_unpacks_to_gigabytes_is_refused_early(read, repeated, message):
    with pytest.raises(InputError, match=message):
        read(gzip.compress(b"Action,Pointer,Size\n") + gzip.compress(repeated * (1 << 20)) * 4096)


KEYS = st.sampled_from(["action", "addr", "size", "stream", "blocks", "state", "address", "device"])
plain_data = st.recursive(
    st.none() | st.integers() | st.sampled_from(["alloc", "free_completed", "active_allocated", 1.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)
edited_text = st.builds(lambda at, text: RMM[:at] + text + RMM[at + 3 :], st.integers(0, len(RMM)), st.text())


@settings(max_examples=150)
@given(
    edited_text.map(str.encode) | st.builds(lambda a, b: snapshot([a], segments=[b]), plain_data, plain_data)
)
def test_any_content_is_read_or_explained(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes(content)
    try:
        assert read_log(path).live_bytes.min() >= 0
    except InputError as error:
        assert str(error).startswith(str(path))
