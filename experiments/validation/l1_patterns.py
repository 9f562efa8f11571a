"""Times loads that hit the L1, for many patterns of addresses, and writes a CSV. Needs a GPU and CuPy."""

import csv
import sys

import cupy
import numpy as np

WIDTHS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "uint2", 16: "uint4"}
ROUNDS, WARPS, CHAINS = 32, 32, 4
ALIGNMENT = 1 << 28  # so that an offset has the address's lower bits
LANES = np.arange(32)
SOURCE = """
__device__ unsigned sum(unsigned word) { return word; }
__device__ unsigned sum(uint2 words) { return words.x | words.y; }
__device__ unsigned sum(uint4 words) { return words.x | words.y | words.z | words.w; }

// The data and `zero` are 0, which the compiler cannot know.
extern "C" __global__ void load(const char* data, const int* offsets, int rounds, int zero, long long* out) {
    const char* chains[CHAINS];
    for (int chain = 0; chain < CHAINS; ++chain)
        chains[chain] = data + offsets[threadIdx.x % 32] + chain * zero;
    for (int pass = 0; pass < 3; ++pass) {
        __syncthreads();
        const long long start = clock64();
        for (int round = 0; round < rounds << pass; ++round)
            for (const char*& at : chains) at += sum(__ldca(reinterpret_cast<const ELEMENT*>(at)));
        for (const char* at : chains)
            if (!at) out[3] = 0;
        __syncthreads();
        out[pass] = clock64() - start;
    }
}
"""


def patterns(chance: np.random.Generator) -> list[np.ndarray]:
    """In elements: strides, tiles of a matrix, and gathers."""
    strides = [*chance.integers(1, 70, 14), *chance.integers(70, 1100, 8)]
    return [
        *(LANES * stride for stride in strides),
        *(LANES % columns + LANES // columns * chance.integers(16, 700) for columns in (2, 4, 8, 16) * 2),
        *(chance.integers(0, 1 << bits, 32) for bits in range(5, 24, 2)),
    ]


def main() -> None:
    memory = cupy.zeros(2 * ALIGNMENT, cupy.uint8)
    data, out = memory[-memory.data.ptr % ALIGNMENT :], cupy.zeros(4, cupy.int64)
    chance, table = np.random.default_rng(0), csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["width", "cycles", "offsets"])
    for width, element in WIDTHS.items():
        kernel = cupy.RawKernel(f"#define ELEMENT {element}\n#define CHAINS {CHAINS}\n{SOURCE}", "load")
        for elements in patterns(chance):
            offsets = (elements + chance.integers(0, 1 << 16)) * width
            kernel((1,), (32 * WARPS,), (data, cupy.array(offsets, "i4"), np.int32(ROUNDS), np.int32(0), out))
            _, shorter, longer, _ = out.get()
            cycles = (longer - shorter) / (2 * ROUNDS * WARPS * CHAINS)
            table.writerow([width, f"{cycles:.2f}", " ".join(map(str, offsets))])


if __name__ == "__main__":
    main()
