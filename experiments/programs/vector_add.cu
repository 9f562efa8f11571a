// vector_add [elements] [threads in a block]
#include "common.h"

__global__ void vector_add(const float* a, const float* b, float* sum, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}

int main(int argc, char** argv) {
    const int n = argument(argc, argv, 1, 1 << 20), block = argument(argc, argv, 2, 256);
    DeviceArray<float> a(std::vector<float>(n, 1)), b(std::vector<float>(n, 2)), sum(n);
    vector_add<<<blocks_for(n, block), block>>>(a, b, sum, n);
    return report("vector_add", sum.to_host() == std::vector<float>(n, 3));
}
