// matmul [side]: a product of square matrices, tiled in shared memory. The side is rounded up to whole tiles.
#include "common.h"

constexpr int kTile = 16;

__global__ void matmul(const float* a, const float* b, float* product, int n) {
    __shared__ float a_tile[kTile][kTile], b_tile[kTile][kTile];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
    float sum = 0;
    for (int start = 0; start < n; start += kTile) {
        a_tile[y][x] = a[row * n + start + x];
        b_tile[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < kTile; ++k) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    product[row * n + column] = sum;
}

int main(int argc, char** argv) {
    const int tiles = blocks_for(argument(argc, argv, 1, 256), kTile), n = tiles * kTile;
    DeviceArray<float> a(std::vector<float>(n * n, 1)), b(std::vector<float>(n * n, 2)), product(n * n);
    matmul<<<dim3(tiles, tiles), dim3(kTile, kTile)>>>(a, b, product, n);
    return report("matmul", product.to_host() == std::vector<float>(n * n, 2.0f * n));
}
