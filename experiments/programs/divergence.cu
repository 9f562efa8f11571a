// divergence [blocks]: warps whose lanes part ways, with memory accesses on the way and without.
#include "common.h"

constexpr int kBlock = 256;

// Each lane loops its own number of times, and loads in every other round.
__global__ void gather(const float* values, float* total, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int j = 0; j < (i * 7) % 13; j++) {
        if ((i + j) & 1) {
            sum += values[(i * 97U + j * 4099U) % n];
        } else {
            sum *= 1.5f;
        }
    }
    for (int half = 16; half; half /= 2) sum += __shfl_down_sync(~0U, sum, half);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

__host__ __device__ inline int collatz_steps(unsigned long long value) {
    int steps = 0;
    for (; value != 1; steps++) value = value & 1 ? 3 * value + 1 : value / 2;
    return steps;
}

// A loop whose length depends on its data, and which never touches memory.
__global__ void collatz(float* steps) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    steps[i] = collatz_steps(i + 1);
}

int main(int argc, char** argv) {
    const int blocks = argument(argc, argv, 1, 256), n = 1 << 20;
    DeviceArray<float> values(std::vector<float>(n, 1.25f)), total(std::vector<float>(1, 0)), steps(blocks * kBlock);
    gather<<<blocks, kBlock>>>(values, total, n);
    collatz<<<blocks, kBlock>>>(steps);
    std::vector<float> expected(blocks * kBlock);
    for (size_t i = 0; i < expected.size(); ++i) expected[i] = collatz_steps(i + 1);
    return report("divergence", total.to_host()[0] > 0 && steps.to_host() == expected);
}
