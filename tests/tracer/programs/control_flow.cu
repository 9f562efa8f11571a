// Kernels that are hard to follow from their events, each in its own way. control_flow [blocks]
#include <cuda_pipeline.h>
#include <mma.h>

#include "../../../experiments/programs/common.h"

constexpr int kBlock = 128, kElements = 1 << 20;

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void uniform_loop(float* out, int rounds) {
    float value = threadIdx.x;
    for (int round = 0; round < rounds; ++round) value = value * 1.0001f + 0.5f;
    out[thread()] = value;
}

__global__ void loaded_loop(const int* lengths, float* out) {
    float value = 1;
    for (int round = lengths[thread()] % 50; round > 0; --round) value = value * value * 0.5f + 0.25f;
    out[thread()] = value;
}

__global__ void mandelbrot(int* out) {
    const float x0 = thread() % 256 / 100.0f - 2, y0 = thread() / 256 / 60.0f - 1;
    float x = 0, y = 0;
    int round = 0;
    for (; round < 200 && x * x + y * y < 4; ++round) {
        const float next = x * x - y * y + x0;
        y = 2 * x * y + y0;
        x = next;
    }
    out[thread()] = round;
}

__global__ void slow_paths(const int* in, float* out, double* wide) {
    const float x = in[thread()] % 100 == 0 ? 1e-40f : in[thread()] * 0.37f;
    out[thread()] = sinf(x) + 3 / x + sqrtf(x);
    wide[thread()] = exp(x * 1e-6) / (x + 1.0);
}

__global__ void sparse_rows(const int* columns, const float* in, float* out) {
    float sum = 0;
    const int start = thread() * 8;
    for (int k = start; k < start + columns[start] % 23; ++k) sum += in[columns[k]];
    out[thread()] = sum;
}

__global__ void search(const int* keys, int* out) {
    int found = -1;
    for (int k = 0; k < 24; ++k) {
        const int key = keys[(thread() * 5 + k * 64) % kElements];
        if (key % 3 == 0) continue;
        if (key % 11 == 0) {
            found = k;
            break;
        }
        if (key % 97 == 0) return;
    }
    out[thread()] = found;
}

__global__ void rare_store(const int* in, int* out) {
    unsigned state = in[thread()];
#pragma unroll 1
    for (int round = 0; round < 40; ++round) {
        state = state * 1664525 + 1013904223;
        if (state >> 25 == 0) out[state % kElements] = round;
    }
}

__global__ void histogram(const int* in, int* counts, int n) {
    __shared__ int bins[kBlock];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = thread(); i < n; i += gridDim.x * kBlock) atomicAdd(&bins[in[i] % kBlock], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

__global__ void local_array(const int* in, int* out) {
    int table[40];
    for (int k = 0; k < 40; ++k) table[k] = k * thread();
    table[in[thread()] % 40] = 7;
    out[thread()] = table[in[thread() + 1] % 40];
}

__device__ __noinline__ int load_twice(const int* from, int index) {
    return index % 3 ? from[index] + from[index / 2] : index;
}

__global__ void calls(const int* in, int* out) {
    __shared__ int staged[kBlock];
    staged[threadIdx.x] = in[thread()];
    __syncthreads();
    out[thread()] = load_twice(in, thread()) + (threadIdx.x % 4 ? load_twice(staged, threadIdx.x) : 0);
}

__global__ void jump_table(const int* in, float* out) {
    float value = thread();
    switch (in[thread() / 8] % 9) {
        case 0: value = __expf(value); break;
        case 1: value += in[thread() + 7]; break;
        case 2: value = __sinf(value) * value; break;
        case 3: out[thread() + kElements / 2] = 1; break;
        case 4: value = __logf(value) + 3; break;
        case 5: value *= in[thread() * 2]; break;
        case 6: value = rsqrtf(value) - 1; break;
        case 7: value = __cosf(value) + value; break;
    }
    out[thread()] = value;
}

__global__ void stencil(const float* in, float* out, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const int i = y * width + x;
    out[i] = (x > 0 ? in[i - 1] : 0) + (x + 1 < width ? in[i + 1] : 0) + (y > 0 ? in[i - width] : 0) +
             (y + 1 < height ? in[i + width] : 0);
}

__global__ void async_copies(const float4* in, float* out) {
    __shared__ float4 staged[2][kBlock];
    float sum = 0;
    for (int round = 0; round < 4; ++round) {
        __pipeline_memcpy_async(&staged[round % 2][threadIdx.x], in + thread() + round * kBlock, sizeof(float4));
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads();
        sum += staged[round % 2][kBlock - 1 - threadIdx.x].y;
    }
    out[thread()] = sum;
}

__global__ void tensor_cores(const half* in, float* out) {
    using namespace nvcuda::wmma;
    __shared__ half tile[16 * 16];
    for (int i = threadIdx.x; i < 16 * 16; i += kBlock) tile[i] = in[i];
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(a, tile, 16);
    load_matrix_sync(b, in + thread() / 32 * 256, 16);
    mma_sync(sum, a, b, sum);
    store_matrix_sync(out + thread() / 32 * 256, sum, 16, mem_row_major);
}

__global__ void divisions(const int* in, long long* out, long long divisor) {
    long long sum = 0;
    for (int k = 0; k < thread() % (divisor + 3); ++k) sum += (in[thread()] * 5003LL << k * 3) / (divisor + k);
    out[thread()] = sum;
}

__global__ void named_barriers(const int* in, int* out) {
    __shared__ alignas(16) int staged[kBlock * 4];
    if (threadIdx.x < 64) {
        staged[threadIdx.x] = in[thread()];
        asm volatile("bar.arrive 1, 128;");
    } else {
        asm volatile("bar.sync 1, 128;");
    }
    int one, two, three;
    const unsigned row = __cvta_generic_to_shared(staged + threadIdx.x * 4);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(one) : "r"(row));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(two), "=r"(three) : "r"(row));
    out[thread()] = __syncthreads_count(one + two > three);
}

__global__ void warp_votes(const int* in, int* out) {
    int value = in[thread()];
    asm volatile("prefetch.global.L2 [%0];" ::"l"(in + value));
    if (value % 3 == 0) value = in[value] + __popc(__activemask());
    __syncwarp();
    while (__any_sync(~0U, value > 100)) value /= 3;
    const unsigned peers = __match_any_sync(~0U, value % 4);
    value = __shfl_sync(peers, value, __ffs(peers) - 1);
    __syncwarp(peers);
    out[thread()] = value;
}

__global__ void exit_in_loop(int* out, unsigned limit) {
    unsigned value = thread() / 32 + 1;
#pragma unroll 1
    while (value != limit * 1000) {
        value = value * 3 + 1;
        if (value > limit) return;
    }
    out[thread()] = value;
}

int main(int argc, char** argv) {
    const int blocks = argument(argc, argv, 1, 128);
    std::vector<int> numbers(kElements);
    unsigned state = 1;
    for (int& number : numbers) number = ((state = state * 1664525 + 1013904223) >> 8) % kElements;
    DeviceArray<int> random(numbers), integers(kElements);
    DeviceArray<float> in(std::vector<float>(kElements, 1)), out(kElements);
    DeviceArray<double> wide(kElements);
    DeviceArray<long long> longs(kElements);
    const float* raw = in;
    uniform_loop<<<blocks, kBlock>>>(out, 203);
    loaded_loop<<<blocks, kBlock>>>(random, out);
    mandelbrot<<<blocks, kBlock>>>(integers);
    slow_paths<<<blocks, kBlock>>>(random, out, wide);
    sparse_rows<<<blocks, kBlock>>>(random, in, out);
    search<<<blocks, kBlock>>>(random, integers);
    rare_store<<<blocks, kBlock>>>(random, integers);
    histogram<<<blocks, kBlock>>>(random, integers, blocks * 777);
    local_array<<<blocks, kBlock>>>(random, integers);
    calls<<<blocks, kBlock>>>(random, integers);
    jump_table<<<blocks, kBlock>>>(random, out);
    stencil<<<dim3(5, blocks), dim3(20, 5)>>>(in, out, 93, blocks * 5 - 2);
    async_copies<<<blocks, kBlock>>>(reinterpret_cast<const float4*>(raw), out);
    tensor_cores<<<blocks, kBlock>>>(reinterpret_cast<const half*>(raw), out);
    divisions<<<blocks, kBlock>>>(random, longs, 7);
    named_barriers<<<blocks, kBlock>>>(random, integers);
    warp_votes<<<blocks, kBlock>>>(random, integers);
    exit_in_loop<<<blocks, kBlock>>>(integers, 1000000);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
