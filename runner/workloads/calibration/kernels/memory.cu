// Kernels that take `cycles` time themselves, on one block. The others fill the GPU and are timed from outside.
// `sink` is never written; it keeps results alive.

using Address = unsigned long long;
constexpr int LINE = 128;
constexpr int IN_FLIGHT = 8;  // loads of one thread, so that even one block is not bound by latency

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned thread_count() { return gridDim.x * blockDim.x; }

// Times `trips` times 16 calls of `step(trip, i)`, in every thread of the block.
template <typename Step>
__device__ void time_block(long long* cycles, int trips, Step step) {
    __syncthreads();
    long long start = clock64();
#pragma unroll 1
    for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
        for (int i = 0; i < 16; ++i) step(trip, i);
    }
    __syncthreads();
    if (threadIdx.x == 0) *cycles = clock64() - start;
}

// Links the lines into one ring, in steps that have no factor in common with their count.
extern "C" __global__ void link(Address first, Address lines, Address step) {
    for (Address line = thread_index(); line < lines; line += thread_count())
        *(Address*)(first + line * LINE) = first + (line + step) % lines * LINE;
}

// The whole block reads `warm_lines` of the ring, in its order. Then one thread follows it.
extern "C" __global__ void chase(long long* cycles, int trips, Address first, Address lines, Address step,
                                 Address warm_lines, int use_l1, Address* sink) {
    auto through_l1 = [](Address at) {
        asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(at));
        return at;
    };
    auto past_l1 = [](Address at) {
        asm volatile("ld.global.cg.u64 %0, [%0];" : "+l"(at));
        return at;
    };
    Address at = first, seen = 0;
    for (Address i = threadIdx.x; i < warm_lines; i += blockDim.x) {
        Address line = first + i * step % lines * LINE;
        seen ^= use_l1 ? through_l1(line) : past_l1(line);
    }
    if (__syncthreads_or(seen == 1) || threadIdx.x) return;
    long long start = clock64();
#pragma unroll 1
    for (int trip = 0; trip < trips && use_l1; ++trip)
        for (int i = 0; i < 16; ++i) at = through_l1(at);
#pragma unroll 1
    for (int trip = 0; trip < trips && !use_l1; ++trip)
        for (int i = 0; i < 16; ++i) at = past_l1(at);
    *cycles = clock64() - start;
    if (sink) *sink = at;
}

extern "C" __global__ void chase_shared(long long* cycles, int trips, unsigned* sink) {
    __shared__ unsigned cell;
    unsigned at = cell = __cvta_generic_to_shared(&cell) + threadIdx.x;
    time_block(cycles, trips, [&](int, int) { asm volatile("ld.volatile.shared.u32 %0, [%0];" : "+r"(at)); });
    if (sink) *sink = at;
}

// Neighbouring lanes are `stride` words apart, in this and the next two.
extern "C" __global__ void read_shared(long long* cycles, int trips, int stride, int* sink) {
    __shared__ volatile int words[2048];
    int sum = 0;
    const volatile int* mine = words + threadIdx.x % 32 * stride;
    time_block(cycles, trips, [&](int, int i) { sum ^= mine[i * 32]; });
    if (sink) *sink = sum;
}

extern "C" __global__ void exchange_shared(long long* cycles, int trips, int stride, int* sink) {
    __shared__ int words[2048];
    int sum = 0;
    time_block(cycles, trips, [&](int, int i) { sum ^= atomicExch(&words[threadIdx.x % 32 * stride], i); });
    if (sink) *sink = sum;
}

extern "C" __global__ void read_l1(long long* cycles, int trips, int stride, const int* words, int* sink) {
    int sum = 0;
    const int* mine = words + threadIdx.x % 32 * stride;
    time_block(cycles, trips, [&](int trip, int i) { sum ^= __ldca(mine + trip % 2 * 512 + i * 32); });
    if (sink) *sink = sum;
}

// The grid sweeps `count` elements; `mask` wraps them into the footprint.
extern "C" __global__ __launch_bounds__(1024, 1) void read(const int4* data, unsigned count, unsigned mask, int* sink) {
    int sum = 0;
#pragma unroll 1
    for (unsigned i = thread_index(); i < count / IN_FLIGHT; i += thread_count()) {
        int4 values[IN_FLIGHT];
        for (int j = 0; j < IN_FLIGHT; ++j) values[j] = __ldcg(data + ((i / 32 * IN_FLIGHT + j) * 32 + i % 32 & mask));
        for (int4 value : values) sum ^= value.x ^ value.y ^ value.z ^ value.w;
    }
    if (sink) *sink = sum;
}

extern "C" __global__ void write(int4* data, unsigned count, unsigned mask, int*) {
    for (unsigned i = thread_index(); i < count; i += thread_count()) __stcg(data + (i & mask), make_int4(i, 1, 2, 3));
}

// From the footprint's first half to its second.
extern "C" __global__ void copy(int4* data, unsigned count, unsigned mask, int*) {
    for (unsigned i = thread_index(); i < count / 2; i += thread_count())
        __stcg(data + mask / 2 + 1 + (i & mask / 2), __ldcg(data + (i & mask / 2)));
}

__device__ unsigned scramble(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3bu;
    x = (x ^ x >> 16) * 0x45d9f3bu;
    return x ^ x >> 16;
}

extern "C" __global__ void gather(const int4* data, unsigned count, unsigned mask, int* sink) {
    int sum = 0;
    for (unsigned i = thread_index(); i < count; i += thread_count()) sum ^= __ldcg(&data[scramble(i) & mask].x);
    if (sink) *sink = sum;
}

// Neighbouring lanes add to words that are `stride` apart, wrapped by `mask`.
extern "C" __global__ void add_atomically(float* words, unsigned count, unsigned mask, unsigned stride) {
    for (unsigned i = thread_index(); i < count; i += thread_count()) atomicAdd(&words[i * stride & mask], 1.0f);
}
