// Each of these isolates one mechanism. They guide the tuning and count towards no figure.
#include "../harness.cuh"

__global__ void nothing() {}

CASE(empty) {
    for (int blocks : {1, 132, 2112, 32768})
        for (int threads : {32, 256, 1024}) nothing<<<blocks, threads>>>();
}

__global__ void store_one(int* out) { out[thread_index()] = 1; }
__global__ void increment(int* data) { ++data[thread_index()]; }

CASE(first_access) {
    Buffer<int> data(M);
    for (int repeat = 0; repeat < 2; ++repeat) store_one<<<1, 32>>>(data);
    for (int repeat = 0; repeat < 2; ++repeat) increment<<<1, 32>>>(data + 4096);
    for (int repeat = 0; repeat < 2; ++repeat) increment<<<132, 256>>>(data + 8192);
}

__global__ void straight_line(float* out, float x) {
    float y = x + 1, z = x + 2, w = x + 3;
#pragma unroll
    for (int i = 0; i < 1024; ++i) x = x * x + 1, y = y * y + 1, z = z * z + 1, w = w * w + 1;
    out[thread_index()] = x + y + z + w;
}

CASE(cold_code) {
    Buffer<float> out(132 * 32);
    for (int blocks : {1, 1, 132}) straight_line<<<blocks, 32>>>(out, 0);
}

__global__ void read_all(const float4* data, float* out, int n) {
    float sum = 0;
#pragma unroll 4
    for (int i = thread_index(); i < n; i += thread_count()) {
        float4 value = data[i];
        sum += value.x * value.y + value.z * value.w;
    }
    if (sum < 0) *out = sum;
}

__global__ void write_all(float4* data, int n) {
    for (int i = thread_index(); i < n; i += thread_count()) data[i] = {1, 1, 1, 1};
}

static void read_twice(const Buffer<float>& data, size_t bytes) {
    for (int blocks : {1024, 1000}) read_all<<<blocks, 256>>>(data.as<float4>(), data, bytes / 16);
}

CASE(after_copy_8m) { read_twice(Buffer<float>(2 * M, Noise{}), 8 * M); }
CASE(after_copy_20m) { read_twice(Buffer<float>(5 * M, Noise{}), 20 * M); }
CASE(after_copy_32m) { read_twice(Buffer<float>(8 * M, Noise{}), 32 * M); }
CASE(after_copy_48m) { read_twice(Buffer<float>(12 * M, Noise{}), 48 * M); }
CASE(after_memset_8m) { read_twice(Buffer<float>(2 * M, Zeros{}), 8 * M); }
CASE(after_memset_32m) { read_twice(Buffer<float>(8 * M, Zeros{}), 32 * M); }

static void write_then_read(size_t bytes) {
    Buffer<float> data(bytes / 4);
    write_all<<<1056, 256>>>(data.as<float4>(), bytes / 16);
    read_twice(data, bytes);
}

CASE(after_write_8m) { write_then_read(8 * M); }
CASE(after_write_20m) { write_then_read(20 * M); }
CASE(after_write_32m) { write_then_read(32 * M); }

CASE(few_sms) {
    Buffer<float> data(M, Noise{});
    for (int blocks : {1, 2, 16}) read_all<<<blocks, 1024>>>(data.as<float4>(), data, M / 4);
    for (int blocks : {1, 2, 16}) write_all<<<blocks, 1024>>>(data.as<float4>(), M / 4);
}

__global__ void add_at(float* sums, int lane_stride, int mask) {
    atomicAdd(&sums[thread_index() * lane_stride & mask], 1);
}

__global__ void take_ticket(int* next, int* tickets) {
    if (threadIdx.x % 32 == 0) tickets[thread_index() / 32] = atomicAdd(next, blockIdx.x);
}

CASE(atomics) {
    Buffer<float> sums(M, Zeros{});
    add_at<<<64, 256>>>(sums, 0, 0);
    add_at<<<1024, 256>>>(sums, 1, 31);
    add_at<<<4096, 256>>>(sums, 1, M - 1);
    add_at<<<1024, 256>>>(sums, 32, M - 1);
    take_ticket<<<2048, 256>>>(sums.as<int>(), sums.as<int>() + 1024);
}

CASE(copy_into_full_l2) {
    Buffer<float> filler(16 * M, Zeros{});
    read_twice(Buffer<float>(2 * M, Noise{}), 8 * M);
}

// Every block reads the same bytes past L1, starting `stagger` elements after the block before it.
__global__ void read_together(const float4* data, float* out, int n, int stagger) {
    float sum = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < n; i += 512) {
        float4 value = __ldcg(data + ((i + blockIdx.x * stagger) & (n - 1)));
        sum += value.x * value.y + value.z * value.w;
    }
    if (sum < 0) *out = sum;
}

CASE(shared_reads) {
    Buffer<float> data(M / 8, Noise{});
    for (int stagger : {0, 256}) read_together<<<132, 512>>>(data.as<float4>(), data, M / 32, stagger);
    read_together<<<2, 512>>>(data.as<float4>(), data, M / 32, 0);
}

__global__ void store_apart(float* data, unsigned stride, unsigned mask) {
    unsigned i = thread_index();
    data[(i * stride + i * stride / (mask + 1)) & mask] = 1;
}

CASE(scattered_stores) {
    Buffer<float> data(2 * M, Zeros{});
    for (int stride : {8, 32, 2048}) store_apart<<<4096, 256>>>(data, stride, 2 * M - 1);
    store_apart<<<8, 1024>>>(data, 32, 2 * M - 1);
}

// Shared memory lets only three of these blocks run at once, so the time between two shows.
CASE(block_turnover) {
    Buffer<int> data(M, Zeros{});
    check(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 * K));
    check(cudaFuncSetAttribute(store_one, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 * K));
    check(cudaFuncSetAttribute(increment, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 * K));
    nothing<<<8192, 128, 60 * K>>>();
    store_one<<<8192, 128, 60 * K>>>(data);
    increment<<<8192, 128, 60 * K>>>(data);
}

__global__ void publish(int* data, int rounds) {
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        data[thread_index()] = round;
        __threadfence();
    }
}

CASE(fences) {
    Buffer<int> data(M, Zeros{});
    publish<<<1, 32>>>(data, 32);
    publish<<<264, 256>>>(data, 32);
}

__constant__ int table[8192];

__global__ void look_up(int* out, int lane_stride, int mask) {
    int at = threadIdx.x * lane_stride;
#pragma unroll
    for (int step = 0; step < 64; ++step) at += table[at & mask] + 64;
    out[thread_index()] = at;
}

CASE(constants) {
    Buffer<int> out(M);
    look_up<<<132, 32>>>(out, 0, 63);
    look_up<<<132, 32>>>(out, 0, 8191);
    look_up<<<132, 256>>>(out, 1, 255);
}
