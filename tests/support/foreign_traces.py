"""Writers of small traces in other simulators' formats."""

import json

import msgpack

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
