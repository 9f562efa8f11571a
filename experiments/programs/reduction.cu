// reduction [elements]: a sum by a tree in shared memory, then by shuffles and one atomic for each warp.
#include "common.h"

constexpr int kBlock = 256;

__global__ void sum_blocks(const int* values, int* sums, int n) {
    __shared__ int partial[kBlock];
    const int i = blockIdx.x * kBlock + threadIdx.x;
    partial[threadIdx.x] = i < n ? values[i] : 0;
    for (int half = kBlock / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

__global__ void sum_warps(const int* values, int* total, int n) {
    int sum = 0;
    for (int i = threadIdx.x; i < n; i += kBlock) sum += values[i];
    for (int half = 16; half > 0; half /= 2) sum += __shfl_down_sync(~0U, sum, half);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

int main(int argc, char** argv) {
    const int n = argument(argc, argv, 1, 1000000), blocks = blocks_for(n, kBlock);
    DeviceArray<int> values(std::vector<int>(n, 1)), sums(blocks), total(1);
    check(cudaMemset(total, 0, sizeof(int)));
    sum_blocks<<<blocks, kBlock>>>(values, sums, n);
    sum_warps<<<1, kBlock>>>(sums, total, blocks);
    return report("reduction", total.to_host()[0] == n);
}
