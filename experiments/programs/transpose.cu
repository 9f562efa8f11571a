// transpose [side]: there with strided stores, and back through a padded tile in shared memory.
#include <numeric>

#include "common.h"

constexpr int kTile = 32, kRows = 8;

__global__ void transpose_naive(const int* in, int* out, int n) {
    const int x = blockIdx.x * kTile + threadIdx.x, y = blockIdx.y * kTile + threadIdx.y;
    for (int row = 0; row < kTile; row += kRows) out[x * n + y + row] = in[(y + row) * n + x];
}

__global__ void transpose_tiled(const int* in, int* out, int n) {
    __shared__ int tile[kTile][kTile + 1];
    const int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * kTile, top = blockIdx.y * kTile;
    for (int row = 0; row < kTile; row += kRows) tile[y + row][x] = in[(top + y + row) * n + left + x];
    __syncthreads();
    for (int row = 0; row < kTile; row += kRows) out[(left + y + row) * n + top + x] = tile[x][y + row];
}

int main(int argc, char** argv) {
    const int tiles = blocks_for(argument(argc, argv, 1, 1024), kTile), n = tiles * kTile;
    std::vector<int> values(n * n);
    std::iota(values.begin(), values.end(), 0);
    DeviceArray<int> matrix(values), transposed(n * n), back(n * n);
    transpose_naive<<<dim3(tiles, tiles), dim3(kTile, kRows)>>>(matrix, transposed, n);
    transpose_tiled<<<dim3(tiles, tiles), dim3(kTile, kRows)>>>(transposed, back, n);
    return report("transpose", back.to_host() == values);
}
