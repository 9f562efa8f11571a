"""Prints the visible GPUs as JSON. A program of its own: a process that has started CUDA cannot fork."""

import ctypes
import json
import uuid
from typing import Any

# CUdevice_attribute values, from cuda.h.
_CLOCK_KHZ, _MEMORY_CLOCK_KHZ, _BUS_BITS, _MAJOR, _MINOR, _VMM, _MEMORY_POOLS = 13, 36, 37, 75, 76, 102, 115
_AS_REPORTED = {
    "sm_count": 16,
    "l2_bytes": 38,
    "threads_per_sm": 39,
    "shared_bytes_per_sm": 81,
    "registers_per_sm": 82,
    "blocks_per_sm": 106,
}


def list_gpus() -> list[dict[str, Any]]:
    library = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := library[name](*arguments):
            text = ctypes.c_char_p()
            library.cuGetErrorName(status, ctypes.byref(text))
            raise OSError(f"{name} failed: {text.value.decode() if text.value else status}")

    def integer(name: str, *arguments: object) -> int:
        value = ctypes.c_uint64()
        call(name, ctypes.byref(value), *arguments)
        return value.value

    def describe(ordinal: int) -> dict[str, Any]:
        handle = integer("cuDeviceGet", ordinal)
        name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        call("cuDeviceGetName", name, len(name), handle)
        call("cuDeviceGetUuid_v2", identity, handle)

        def attribute(number: int) -> int:
            return integer("cuDeviceGetAttribute", number, handle)

        prefix = "MIG" if b" MIG " in name.value else "GPU"  # as NVML and CUDA_VISIBLE_DEVICES write it
        return {
            "ordinal": ordinal,
            "name": name.value.decode(),
            "uuid": f"{prefix}-{uuid.UUID(bytes=identity.raw)}",
            "memory_bytes": integer("cuDeviceTotalMem_v2", handle),
            "compute_capability": attribute(_MAJOR) * 10 + attribute(_MINOR),
            "has_vmm": bool(attribute(_VMM)),
            "has_memory_pools": bool(attribute(_MEMORY_POOLS)),
            "clock_mhz": attribute(_CLOCK_KHZ) // 1000,
            "dram_gb_per_second": round(attribute(_MEMORY_CLOCK_KHZ) * 2 * attribute(_BUS_BITS) / 8e6),
        } | {key: attribute(number) for key, number in _AS_REPORTED.items()}

    call("cuInit", 0)
    return [describe(ordinal) for ordinal in range(integer("cuDeviceGetCount"))]


if __name__ == "__main__":
    try:
        print(json.dumps({"gpus": list_gpus()}))
    except (OSError, AttributeError) as error:
        print(json.dumps({"error": str(error)}))
