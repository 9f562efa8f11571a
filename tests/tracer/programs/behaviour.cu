// What programs do around their kernels. behaviour SCENARIO
#include <cooperative_groups.h>
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <thread>

#include "../../../experiments/programs/common.h"

__global__ void fill(int* out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void twice(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }
__global__ void greet(int* out) {
    if (threadIdx.x == 0) printf("hello from block %d\n", blockIdx.x);
    out[threadIdx.x] = 1;
}

__global__ void meet(int* out) {
    out[blockIdx.x] = 1;
    cooperative_groups::this_grid().sync();
    out[blockIdx.x] += 1;
}

__global__ void take_turns(volatile int* turn) {
    for (int seen = -1; __syncthreads_and(seen != blockIdx.x);)
        if (threadIdx.x == 0) seen = *turn;
    if (threadIdx.x == 0) *turn = blockIdx.x + 1;
}

bool wait_for_each_other() {
    DeviceArray<int> out(64), turn(std::vector<int>(1, 0));
    int* pointer = out;
    void* arguments[] = {&pointer};
    check(cudaLaunchCooperativeKernel(meet, 64, 64, arguments));
    take_turns<<<64, 64>>>(turn);
    return turn.to_host()[0] == 64;
}

// Launches fill, twice, fill, twice, ... with the given number of blocks.
bool work(int blocks, int rounds = 2) {
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    DeviceArray<int> out(blocks * 64);
    for (int round = 0; round < rounds; ++round) {
        fill<<<blocks, 64, 0, stream>>>(out, blocks);
        twice<<<blocks, 64, 0, stream>>>(out);
    }
    return out.to_host() == std::vector<int>(blocks * 64, 2 * blocks);
}

template <typename Function>
Function* driver(const char* name) {
    void* function;
    check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    return reinterpret_cast<Function*>(function);
}
#define DRIVER(name, ...) \
    if (driver<decltype(name)>(#name)(__VA_ARGS__)) std::exit(1)

void allocate_every_way() {
    constexpr size_t kPage = 2 << 20;
    int *plain, *pooled;
    check(cudaMalloc(&plain, 1000));
    check(cudaMallocAsync(&pooled, 2000, nullptr));
    CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr range;
    DRIVER(cuMemAddressReserve, &range, 2 * kPage, 0, 0, 0);
    for (const size_t offset : {size_t{0}, kPage}) {
        CUmemGenericAllocationHandle handle;
        DRIVER(cuMemCreate, &handle, kPage, &properties, 0);
        DRIVER(cuMemMap, range + offset, kPage, 0, handle, 0);
        DRIVER(cuMemRelease, handle);
    }
    DRIVER(cuMemSetAccess, range, 2 * kPage, &access, 1);
    fill<<<1, 64>>>(reinterpret_cast<int*>(range), 1);
    check(cudaMemset(plain, 0, 400));
    check(cudaMemset2D(pooled, 200, 1, 100, 3));
    DRIVER(cuMemsetD32, range, 5, 16);
    check(cudaMemcpy(pooled, plain, 300, cudaMemcpyDeviceToDevice));
    check(cudaMemcpy2D(pooled, 200, plain, 100, 50, 4, cudaMemcpyDeviceToDevice));
    check(cudaFreeAsync(pooled, nullptr));
    check(cudaDeviceSynchronize());
    DRIVER(cuMemUnmap, range, 2 * kPage);
    check(cudaFree(plain));
}

int main(int, char** argv) {
    const std::string scenario = argv[1];
    bool right = true;
    if (scenario == "nothing") {
        check(cudaFree(nullptr));
    } else if (scenario == "allocations") {
        allocate_every_way();
    } else if (scenario == "threads") {
        std::vector<std::thread> threads;
        for (int blocks = 1; blocks <= 4; ++blocks)
            threads.emplace_back([=] { work(blocks * 50, 5) || (_exit(1), 0); });
        for (std::thread& thread : threads) thread.join();
    } else if (scenario == "children") {
        for (int blocks = 1; blocks <= 2; ++blocks)
            if (fork() == 0) return !work(blocks);
        right = work(3);
        for (int status; wait(&status) > 0;) right &= status == 0;
    } else if (scenario == "waits") {
        right = wait_for_each_other();
    } else if (scenario == "reset") {
        right = work(1);
        check(cudaDeviceReset());
        right &= work(2);
    } else if (scenario == "printf") {
        DeviceArray<int> out(64);
        greet<<<1, 64>>>(out);
        right = out.to_host()[63] == 1;
    } else {
        right = work(8);
        if (scenario == "abort") std::abort();
        if (scenario == "fault") fill<<<1, 64>>>(nullptr, 1), check(cudaDeviceSynchronize());
        if (scenario == "status") return std::fputs("to stderr\n", stderr), 7;
    }
    return report(argv[1], right);
}
