// Built with -rdc=true, so that the functions lie apart from the kernels that call them.
#include "../../../experiments/programs/common.h"

extern __device__ __noinline__ int pick(const int* values, int index) { return values[index * 2]; }
extern __device__ __noinline__ int add_pair(const int* values, int index) {
    return values[index] + pick(values, index);
}
extern __device__ __noinline__ int descend(const int* values, int depth) {
    return depth ? descend(values, depth - 1) * values[depth] + 1 : 0;
}

__device__ int (*functions[])(const int*, int) = {pick, add_pair};

__global__ void direct(const int* values, int* out) { out[threadIdx.x] = add_pair(values, threadIdx.x); }
__global__ void recursive(const int* values, int* out) { out[threadIdx.x] = descend(values, threadIdx.x / 32 + 2); }
__global__ void indirect(const int* values, int* out) {
    out[threadIdx.x] = functions[threadIdx.x / 32 % 2](values, threadIdx.x);
}

int main() {
    DeviceArray<int> values(std::vector<int>(1024, 1)), out(128);
    direct<<<4, 128>>>(values, out);
    recursive<<<4, 128>>>(values, out);
    indirect<<<4, 128>>>(values, out);
    return report("separate", out.to_host()[32] == 2);
}
