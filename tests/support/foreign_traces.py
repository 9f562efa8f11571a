"""Writers of small traces in other simulators' formats."""

import json
import struct
from itertools import chain, zip_longest
from typing import NamedTuple

import msgpack
import zstandard

SHARED_BASE = 0x7F0001000000
LOCAL_BASE = 0x7F0003000000

VECTOR_ADD = [
    "0000 ffffffff 1 R1 MOV 0 0",
    "0010 00000000 0 EXIT 0 0",
    "0020 ffffffff 1 R2 LDG.E 1 R4 4 1 0x7f0000000000 4",
    "0030 00000007 1 R3 LDG.E.64 1 R6 8 2 0x7f0000001000 64 -32",
    "0040 ffffffff 1 R2 FADD 2 R2 R3 0",
    "0050 ffffffff 0 BAR.SYNC 0 0",
    "0060 00000101 0 STG.E 2 R8 R2 4 0 0x00007f0000002000 0x00007f0000002100",
    "0070 ffffffff 0 EXIT 0 0",
]


def accelsim_kernel(lines, blocks=1, warps=1, version=4, lineinfo=0, kernel_id=1):
    text = (
        f"-kernel name = _Z3addPf\n-kernel id = {kernel_id}\n-grid dim = ({blocks},1,1)\n"
        f"-block dim = ({32 * warps},1,1)\n-shmem = 128\n-nregs = 16\n-binary version = 70\n"
        f"-cuda stream id = 0\n-shmem base_addr = {SHARED_BASE:#x}\n-local mem base_addr = {LOCAL_BASE:#x}\n"
        f"-accelsim tracer version = {version}\n-enable lineinfo = {lineinfo}\n\n#traces format = ...\n\n"
    )
    for block in range(blocks):
        text += f"#BEGIN_TB\n\nthread block = {block},0,0\n\n"
        for warp in range(warps):
            text += f"warp = {warp}\ninsts = {len(lines)}\n" + "".join(f"{line} \n" for line in lines) + "\n"
        text += "#END_TB\n\n"
    return text


def write_accelsim(folder, lines=VECTOR_ADD, **header):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernelslist.g").write_text("MemcpyHtoD,0x00007f0000000000,4096\nkernel-1.traceg\n")
    (folder / "kernel-1.traceg").write_text(accelsim_kernel(lines, **header))
    return folder


class Recorded(NamedTuple):
    """A launch as Accel-Sim 2.0 sees it. `blocks` has the lines of each warp, by position."""

    blocks: dict
    grid: tuple = (1, 1, 1)
    cluster: tuple = (1, 1, 1)
    version: int = 6

    def header(self):
        text = accelsim_kernel([], 0, len(next(iter(self.blocks.values()))), self.version)
        return text.replace("(0,1,1)", str(self.grid).replace(" ", "")).replace(
            "version = 70", "version = 90"
        )

    def place(self, position):
        """The cluster, the place in it and the rank."""
        cluster, (x, y, z) = zip(*map(divmod, position, self.cluster), strict=True)
        return *cluster, x, y, z, x + self.cluster[0] * (y + self.cluster[1] * z)


def as_traceg(recorded):
    text = recorded.header()
    start = "\n#BEGIN_TB\n\nthread block = %d,%d,%d\ncluster id = %d,%d,%d\ncluster cta = %d,%d,%d\n"
    for position, warps in recorded.blocks.items():
        text += (start + "cluster rank = %d\n") % (*position, *recorded.place(position))
        for index, lines in enumerate(warps):
            text += f"\nwarp = {index}\ninsts = {len(lines)}\n" + "".join(f"{line} \n" for line in lines)
        text += "\n#END_TB\n"
    return text.encode()


def as_raw(recorded, fields=11):
    """The warps take turns. LDGSTS is written twice, first with its address in shared memory."""

    def lines_of(position, index, lines):
        start = " ".join(map(str, [*position, index, *recorded.place(position), 0, 0][:fields]))
        for line in lines:
            if "LDGSTS." in line:
                yield f"{start} {line.replace('0x7f', '0x')} \n"
            yield f"{start} {line} \n"

    warps = [lines_of(at, *warp) for at, block in recorded.blocks.items() for warp in enumerate(block)]
    return "".join([recorded.header(), *chain(*zip_longest(*warps, fillvalue=""))]).encode()


def as_tracez(recorded, chunk_lines=5, dictionary=b""):
    compressor = zstandard.ZstdCompressor(dict_data=zstandard.ZstdCompressionDict(dictionary))
    data = recorded.header().encode() + struct.pack("<x2I", len(dictionary), chunk_lines) + dictionary
    index = struct.pack("<I", len(recorded.blocks))
    for position, warps in recorded.blocks.items():
        index += struct.pack("<11I", *position, *recorded.place(position), len(warps))
        for lines in warps:
            chunks = [lines[at : at + chunk_lines] for at in range(0, len(lines), chunk_lines)]
            index += struct.pack(f"<2IQ{len(chunks)}I", len(lines), len(chunks), len(data), *map(len, chunks))
            data += struct.pack("<2I", len(lines), len(chunks))
            for frame in (compressor.compress(" \n".join(chunk).encode()) for chunk in chunks):
                data += struct.pack("<I", len(frame)) + frame
    return data + index + struct.pack("<Q", len(data))


LAYOUTS = {"traceg": as_traceg, "trace": as_raw, "tracez": as_tracez}


def write_recorded(folder, recorded, layout="traceg", **options):
    folder.mkdir(parents=True, exist_ok=True)
    name = f"kernel-1-ctx_0x55d7.{layout}"
    (folder / ("kernelslist_ctx_0x55d7" if layout == "trace" else "kernelslist.g")).write_text(name + "\n")
    (folder / name).write_bytes(LAYOUTS[layout](recorded, **options))
    return folder


def initialise(address, count, parity=0):
    value = parity << 63 | (2**20 - count) << 43 | (2**20 - count) << 1
    return f"0100 ffffffff 1 UR63 SYNCS.EXCH.64 2 R255 UR6 8 1 {address:#x} 0 0 0 Val 1 0 1 0 1 {value:016x}"


def arrive(address, suffix=".A1T0", value=0):
    opcode = f"SYNCS.ARRIVE.TRANS64{suffix}"
    return f"0110 00000001 1 R255 {opcode} 2 R255 R4 4 2 {address:#x} 0 0 Val 1 0 1 0 1 {value:x}"


def poll(address, parity):
    opcode = "SYNCS.PHASECHK.TRANS64.TRYWAIT"
    return f"0120 ffffffff 0 {opcode} 2 R255 R3 4 1 {address:#x} 0 0 0 Val 1 0 1 {parity << 31:08x}"


FULL, EMPTY = 0x400, 0x408
EXIT = "0200 ffffffff 0 EXIT 0 0 0 0 NoVal"
CLUSTER_SYNC = ["0130 ffffffff 0 UCGABAR_ARV 0 0 0 0 Val", "0140 ffffffff 0 UCGABAR_WAIT 0 0 0 0 Val"]


def pipeline_block(rank, tiles=4):
    """Rank 0 multicasts tiles. Two consumers take turns, so that each sees every other phase."""
    own = rank << 24
    producer = [initialise(own + FULL, 1), initialise(own + EMPTY, 2), *CLUSTER_SYNC]
    consumers = [[*CLUSTER_SYNC], [*CLUSTER_SYNC, "0150 ffffffff 0 BAR.ARV 0 0 1 64 Val"]]
    for tile in range(tiles):
        producer += [poll(own + EMPTY, (tile + 1) % 2), arrive(own + FULL, "", 128)]
        copy = f"16 {FULL:#010x} 1 0x0003 128 32 4 {0x7F0000000000 + 4096 * tile:#x} 8 16 1008 16 1008 16"
        producer += [f"0160 ffffffff 0 UTMALDG.2D.MULTICAST 0 {copy} 0 0 NoVal"] * (rank == 0)
        consumers[tile % 2] += [
            f"0170 ffffffff 1 R5 BAR.SYNC 0 0 64 0 Val 1 {1 + tile % 2:08x}",
            "0000 ffffffff 0 REPLAY_START 0 0 0 0",
            *[poll(own + FULL, tile % 2)] * 2,
            "0000 ffffffff 0 REPLAY_END 0 0 0 0",
            "0180 ffffffff 1 R24 HGMMA.64x8x16.F32 1 R24 1 0 0 0 Val 1 0 1 0",
            "0190 ffffffff 0 WARPGROUP.DEPBAR.LE 0 0 0 0 Val",
            "01a0 ffffffff 0 LDGSTS.E.128 2 R2 R4 16 1 0x7f0000100000 16 0 0 NoVal",
            f"01b0 00000003 1 R255 SYNCS.ARRIVE.TRANS64.RED.A1T0 2 R7 R255 4 1 {EMPTY:#x} {1 << 24} 0 0 Val"
            " 1 0 1 0 1 0",
            f"01c0 ffffffff 0 BAR.ARV 0 0 {2 - tile % 2} 64 Val",
        ]
    return [[*lines, EXIT] for lines in (producer, *consumers)]


PIPELINE = Recorded({(0, rank, 0): pipeline_block(rank) for rank in range(2)}, (1, 2, 1), (1, 2, 1))


def gpucachesim_record(opcode, space="None", addresses=(), mask=0xFFFFFFFF, block=0, warp=0, pc=8, fields=26):
    leading = [1234, *[0] * min(fields - 23, 2), 0]
    is_memory = bool(addresses)
    record = [
        *leading, [block, 0, 0], warp, warp, 32, 0, 4, opcode, pc, pc // 8, [0, False, False], space,
        is_memory, is_memory, False, True, [2], int(is_memory), [4, 0, 0, 0, 0], int(is_memory), mask,
        [*addresses, *[0] * (32 - len(addresses))],
    ]  # fmt: skip
    return record + [[[lane, 0, 0] for lane in range(32)]] * (fields == 26)


def write_gpucachesim(folder, records, blocks=1, warps=1, old=False):
    folder.mkdir(parents=True, exist_ok=True)
    names = {"name": "add"} if old else {"unmangled_name": "add", "mangled_name": "_Z3addPf"}
    launch = names | {
        "trace_file": "kernel-0" if old else "kernel-0.msgpack",
        "id": 0,
        "grid": {"x": blocks, "y": 1, "z": 1},
        "block": {"x": 32 * warps, "y": 1, "z": 1},
        "shared_mem_bytes": 0,
        "num_registers": 8,
        "binary_version": 61,
        "shared_mem_base_addr": SHARED_BASE,
        "local_mem_base_addr": LOCAL_BASE,
    }
    allocation = {"device_ptr": 4096, "num_bytes": 512}
    commands = [{"MemcpyHtoD": {"dest_device_addr": 4096, "num_bytes": 512}}, {"KernelLaunch": launch}]
    (folder / "commands.json").write_text(json.dumps([{"MemAlloc": allocation}] * (not old) + commands))
    (folder / "allocations.json").write_text(json.dumps([allocation]))
    (folder / "kernel-0.msgpack").write_bytes(msgpack.packb(records))
    return folder
