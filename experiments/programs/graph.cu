// graph [launches]: a captured CUDA graph with a memset, two branches and a copy, launched several times.
#include "common.h"

constexpr int kBlock = 128, kElements = 1 << 14;

__global__ void add(int* values, int amount) { values[blockIdx.x * kBlock + threadIdx.x] += amount; }

__global__ void add_reversed(const int* in, int* out) {
    extern __shared__ int staged[];
    const int i = blockIdx.x * kBlock + threadIdx.x;
    staged[threadIdx.x] = in[i];
    __syncthreads();
    out[i] += staged[kBlock - 1 - threadIdx.x];
}

int main(int argc, char** argv) {
    const int launches = argument(argc, argv, 1, 2), blocks = kElements / kBlock, bytes = kElements * sizeof(int);
    DeviceArray<int> scratch(kElements), totals(std::vector<int>(kElements, 0)), result(kElements);
    cudaStream_t trunk, branch;
    cudaEvent_t fork, join;
    for (cudaStream_t* stream : {&trunk, &branch}) check(cudaStreamCreate(stream));
    for (cudaEvent_t* event : {&fork, &join}) check(cudaEventCreate(event));

    check(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
    check(cudaMemsetAsync(scratch, 0, bytes, trunk));
    check(cudaEventRecord(fork, trunk));
    check(cudaStreamWaitEvent(branch, fork));
    add<<<blocks, kBlock, 0, trunk>>>(scratch, 2);
    add<<<blocks, kBlock, 0, branch>>>(totals, 1);
    check(cudaEventRecord(join, branch));
    check(cudaStreamWaitEvent(trunk, join));
    add_reversed<<<blocks, kBlock, kBlock * sizeof(int), trunk>>>(scratch, totals);
    check(cudaMemcpyAsync(result, totals, bytes, cudaMemcpyDeviceToDevice, trunk));
    cudaGraph_t graph;
    check(cudaStreamEndCapture(trunk, &graph));

    cudaGraphExec_t executable;
    check(cudaGraphInstantiate(&executable, graph));
    for (int launch = 0; launch < launches; ++launch) check(cudaGraphLaunch(executable, trunk));
    return report("graph", result.to_host() == std::vector<int>(kElements, 3 * launches));
}
