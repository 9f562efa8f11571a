// `steps MODE`: a few kernels and copies on two streams, marked or launched as MODE says.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

constexpr int kElements = 1 << 26;

__global__ void scale(float* values, int count) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] = values[index] * 0.5f + 1;
}

__global__ void sum_rows(const float* values, float* sums, int count) {
    float sum = 0;
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    for (int index = thread; index < count; index += gridDim.x * blockDim.x) sum += values[index];
    sums[thread] = sum;
}

__global__ void set_up(float* values) { values[threadIdx.x] = 1; }

float *values, *sums, *pinned;
cudaStream_t first, second;
cudaEvent_t scaled, copied;

void step() {
    scale<<<kElements / 256, 256, 0, first>>>(values, kElements);
    cudaEventRecord(scaled, first);
    cudaStreamWaitEvent(second, scaled);
    cudaMemcpyAsync(pinned, values, 1 << 22, cudaMemcpyDeviceToHost, second);
    cudaEventRecord(copied, second);
    cudaMemsetAsync(sums, 0, 1 << 20, first);
    sum_rows<<<256, 256, 0, first>>>(values, sums, kElements);
    cudaStreamWaitEvent(first, copied);
    for (int round = 0; round < 8; ++round) scale<<<64, 256, 0, first>>>(sums, 1 << 14);
}

int main(int, char** arguments) {
    const std::string mode = arguments[1];
    cudaMalloc(&values, kElements * sizeof(float));
    cudaMalloc(&sums, 1 << 20);
    cudaMallocHost(&pinned, 1 << 22);
    cudaStreamCreate(&first), cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreate(&scaled), cudaEventCreate(&copied);
    set_up<<<1, 32>>>(values);

    cudaGraphExec_t executable;
    if (mode == "graph") {
        cudaGraph_t graph;
        cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
        step();
        cudaStreamEndCapture(first, &graph);
        cudaGraphInstantiate(&executable, graph);
    }
    const auto run = [&] {
        if (mode == "graph") cudaGraphLaunch(executable, first);
        if (mode == "fickle") scale<<<1 + getpid() % 60000, 256, 0, first>>>(values, kElements);
        if (mode != "graph" && mode != "fickle") step();
        cudaStreamSynchronize(first);
    };
    for (int round = 0; round < 3; ++round) run();
    const auto started = std::chrono::steady_clock::now();
    run();
    std::printf("%f\n", std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - started).count());

    if (mode == "range") {
        for (const char* name : {"step", "other", "step"}) nvtxRangePushA(name), run(), nvtxRangePop();
    } else if (mode != "whole") {
        cudaProfilerStart();
        if (mode != "empty") run();
        if (mode == "crash") std::abort();
        cudaProfilerStop();
    }
    run();
    float result;
    cudaMemcpy(&result, sums, sizeof result, cudaMemcpyDeviceToHost);
    return cudaDeviceSynchronize();
}
