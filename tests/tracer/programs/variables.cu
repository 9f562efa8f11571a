// A loop with no access, whose rounds lie in a __constant__ table that changes between two launches.
#include "../../../experiments/programs/common.h"

__constant__ float factors[5];
static __constant__ int rounds[32];

__global__ void repeat(float* out) {
    float value = threadIdx.x;
#pragma unroll 1
    for (int round = rounds[threadIdx.x]; round > 0; --round) value = value * value + factors[1];
    out[threadIdx.x] = value;
}

int main() {
    DeviceArray<float> out(32);
    for (const int step : {1, 3}) {
        int values[32];
        for (int lane = 0; lane < 32; ++lane) values[lane] = 1 + step * lane;
        check(cudaMemcpyToSymbol(rounds, values, sizeof values));
        repeat<<<1, 32>>>(out);
    }
    return report("variables", cudaDeviceSynchronize() == cudaSuccess);
}
