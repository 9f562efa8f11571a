"""The totals of the third-party traces, a trace with every kind of record, and ways to damage files."""

from hypothesis import strategies as st

from runner import traces as t

# folder: kernels, warp instructions, thread instructions, global loads, global stores
SHARED_TOTALS = {
    "accelsim-matrixmul-sm61": (1, 4_416, 139_264, 64, 32),
    "accelsim-vectoradd-sm80": (1, 26_601, 801_056, 3_126, 1_563),
    "accelsim-bfs-sm80": (16, 159_509, 1_280_630, 21_917, 9_032),
    "accelsim-ffma10-sm90": (1, 1_328, 42_432, 0, 0),
    "accelsim-ffma40-sm90": (1, 5_288, 169_152, 0, 0),
    "gpucachesim-matrixmul": (1, 1_472, 47_104, 64, 32),
    "gpucachesim-vectoradd": (1, 48, 1_324, 8, 4),
    "gpucachesim-current": (4, 13, 256, 0, 0),
}
BASE = 0x7F0000000000


def every_record(warp):
    offset = BASE + 4096 * (2 * warp.block + warp.index)
    warp.op("MOV", "R1", constant=(0, 0x28), control=t.Control(stall=2))
    warp.op("EXIT", "", "P0", mask=0, control=t.Control(stall=5))
    bits = t.Control()
    warp.op("LDG.E", "R2", "R4 R5", address=offset, control=t.Control(write_barrier=0))
    for spread in (100, 100_000, 2**33):
        warp.op("LDG.E", "R3", "R4 R5", address=[offset, offset + spread, offset + 4], mask=7, control=bits)
    source, destination = t.Access(t.Space.GLOBAL, (offset,), mask=2), t.Access(t.Space.SHARED, (64, 80))
    warp.op("LDGSTS.E.128", "", "R6 R4 R5", event=t.AsyncCopy(source, destination), mask=3, control=bits)
    warp.op("LDGDEPBAR", control=t.Control(write_barrier=1))
    warp.op("DEPBAR.LE", immediates=[1, 0], control=bits)
    warp.op("STL", "", "R1 R2", address=16, stride=0, control=t.Control(wait_mask=1))
    if warp.index == 0:
        initialise = t.MemoryBarrier(t.BarrierAction.INITIALISE, 8, count=1)
        warp.op("SYNCS.EXCH.64", "", "UR4", event=initialise, mask=1, control=bits)
    warp.op("BAR.SYNC", event=t.Barrier(1, 64), control=bits)
    if warp.index == 0:
        arrive = t.MemoryBarrier(t.BarrierAction.ARRIVE, 8, count=1, bytes=512)
        warp.op("SYNCS.ARRIVE.TRANS64", "", "UR4", event=arrive, mask=1, control=bits)
        copy = t.BulkCopy(t.BulkAction.LOAD, 512, (t.Box(offset, 128, 4, 1024),), 1024, 8)
        warp.op("UTMALDG.2D", "", "UR8", event=copy, mask=1, control=bits)
    wait = t.MemoryBarrier(t.BarrierAction.WAIT, 8, count=1)
    warp.op("SYNCS.PHASECHK.TRANS64.TRYWAIT", "P0", "UR4", event=wait, control=bits)
    warp.op("STG.E", "", "R4 R5 R2", address=offset, control=bits)
    warp.op("EXIT", control=bits)


def write_every_record(folder):
    builder = t.TraceBuilder(folder, t.Device("constructed", 90, 132))
    builder.add(
        t.Allocate(BASE, 65536), t.Memset(BASE, 65536), t.Copy("host_to_device", BASE, 0, 4096, stream=7)
    )
    builder.launch(every_record, grid=4, block=64, name="every_record", shared_bytes=2048, cluster=(2, 1, 1))
    builder.add(t.Free(BASE))
    return builder.finish()


def steps_of(trace):
    kernels = [trace.kernel(launch) for launch in trace.launches]
    return [step for kernel in kernels for block in kernel.blocks() for warp in block.warps for step in warp]


@st.composite
def mutations(draw, data):
    """`data` with up to three places overwritten, cut out, repeated or cut off."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        # Hypothesis prefers small integers, which would leave most of the file alone.
        start = draw(st.randoms(use_true_random=True)).randrange(len(data) + 1)
        end = start + draw(st.integers(1, 8))
        extremes = st.sampled_from([b"\xff" * 4, b"\0" * 4, b"-", b"9" * 25, b" ", b"\n", b"0x"])
        match draw(st.sampled_from(["flip", "flip", "overwrite", "overwrite", "replace", "repeat", "cut"])):
            case "flip" if start < len(data):
                data[start] ^= 1 << draw(st.integers(0, 7))
            case "overwrite":
                patch = draw(extremes | st.binary(min_size=1, max_size=4))
                data[start : start + len(patch)] = patch
            case "replace":
                data[start:end] = draw(extremes | st.binary(max_size=4))
            case "repeat":
                data[start:start] = data[start:end]
            case "cut":
                del data[start:]
    return bytes(data)
