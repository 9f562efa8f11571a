"""Counts the L1's misses on laps over more and more lines, and writes a CSV. Needs a GPU and CuPy."""

import csv
import sys

import cupy
import numpy as np

LAPS = 8
ALIGNMENT = 1 << 28  # so that an offset has the address's lower bits
STRIDES = (128, 1024, 1152, 2176, 4224, 12416, 65536)
# KiB of shared memory that fill a carve-out, and roughly the lines that it leaves.
CARVE_OUTS = {99: 1200, 195: 400}
SOURCE = r"""
extern "C" __global__ void laps(const char* data, int stride, int lines, int laps, int* out) {
    int misses = 0;
#pragma unroll 1
    for (int step = 0; step < lines * laps; ++step) {
        unsigned start, end, word;
        asm volatile("{ .reg .pred odd; mov.u32 %0, %%clock; ld.global.u32 %2, [%3];"
                     "setp.eq.u32 odd, %2, 1; @odd trap; mov.u32 %1, %%clock; }"  // that waits for the word
                     : "=r"(start), "=r"(end), "=r"(word) : "l"(data + step % lines * stride) : "memory");
        misses += end - start > 150;
    }
    *out = misses;
}
"""


def main() -> None:
    memory = cupy.zeros(2 * ALIGNMENT, cupy.uint8)
    data, out = memory[-memory.data.ptr % ALIGNMENT :], cupy.zeros(1, cupy.int32)
    kernel, table = cupy.RawKernel(SOURCE, "laps"), csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["shared_kib", "stride", "lines", "laps", "misses"])
    for shared, room in CARVE_OUTS.items():
        kernel.max_dynamic_shared_size_bytes = shared << 10
        kernel.preferred_shared_memory_carveout = shared * 100 // 228
        for stride in STRIDES:
            for lines in (room * percent // 100 for percent in (50, 75, 95, 110, 125, 150, 200)):
                kernel((1,), (1,), (data, *np.int32([stride, lines, LAPS]), out), shared_mem=shared << 10)
                table.writerow([shared, stride, lines, LAPS, out.item()])


if __name__ == "__main__":
    main()
