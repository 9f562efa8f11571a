// What sets a stream's time besides bandwidth: DRAM's and the L2's latency under load, and starting its blocks.
#include "../harness.cuh"

namespace {

template <int LOADS>
__global__ void read_in_rounds(const float* data, float* sums, int count) {
    float sum = 0;
#pragma unroll 1
    for (int i = thread_index(); i < count; i += LOADS * thread_count())
#pragma unroll
        for (int load = 0; load < LOADS; ++load) sum += data[i + load * thread_count()];
    sums[thread_index()] = sum;
}

template <int LOADS>
void read_with_more_and_more_blocks() {
    Buffer<float> sums(512 * 256), data(960 * 256 * LOADS * 24);
    float* next = data;
    for (const int blocks : {64, 128, 256, 512}) {
        const int count = blocks * 256 * LOADS * 24;
        read_in_rounds<LOADS><<<blocks, 256>>>(next, sums, count);
        next += count;
    }
}

__global__ void add_one(const float* from, float* to) { to[thread_index()] = from[thread_index()] + 1; }

__global__ void chain(float* result, float start, int rounds) {
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) start = start * start + 0.1f;
    if (start == 3) *result = start;
}

#define READ(name) asm volatile("{.reg .u32 r; mov.u32 r, %%" name "; xor.b32 %0, %0, r;}" : "+r"(value))

struct Pointers {
    float* to[8];
};

// What a block does before its work: it reads special registers and parameters.
template <int THREAD_REGISTERS, int BLOCK_REGISTERS, int POINTERS, bool STORES>
__global__ void prologue(Pointers pointers, unsigned never) {
    unsigned value = threadIdx.x;
    if (THREAD_REGISTERS > 1) READ("tid.y");
    if (THREAD_REGISTERS > 2) READ("tid.z");
    if (THREAD_REGISTERS > 3) READ("laneid");
    if (THREAD_REGISTERS > 4) READ("lanemask_lt");
    if (THREAD_REGISTERS > 5) READ("lanemask_gt");
    if (BLOCK_REGISTERS > 0) READ("ctaid.x");
    if (BLOCK_REGISTERS > 1) READ("ctaid.y");
    if (BLOCK_REGISTERS > 2) READ("ctaid.z");
    uintptr_t mixed = value;
    for (int i = 0; i < POINTERS; ++i) mixed ^= uintptr_t(pointers.to[i] + int(value));
    if (STORES || mixed == never) pointers.to[0][thread_index()] = mixed;
}

template <int THREAD_REGISTERS, int BLOCK_REGISTERS, int POINTERS, bool STORES>
void start_blocks() {
    const auto kernel = prologue<THREAD_REGISTERS, BLOCK_REGISTERS, POINTERS, STORES>;
    Buffer<float> data(132 * 24 * 1024);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 200 * K));
    for (const int threads : {32, 256, 1024}) kernel<<<132 * 24, threads, 200 * K>>>({{data}}, 0x12345678);
}

// Each lane reads so many bytes, so far apart, from lines that the L2 holds.
template <class Value, int STRIDE, int LOADS>
__global__ void chase_in_l2(const char* data, unsigned* result, int rounds) {
    unsigned next = threadIdx.x * STRIDE;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        unsigned sum = 0;
        for (int load = 0; load < LOADS; ++load)
            sum += __ldcg(reinterpret_cast<const Value*>(data + next + load * 32 * STRIDE));
        next = (next + sum + 36864 + 4096 * blockIdx.x) % (2 * M);
    }
    if (next == 1) *result = next;
}

template <class Value, int STRIDE, int LOADS>
void chase() {
    Buffer<char> data(3 * M, Zeros{});
    Buffer<unsigned> result(1);
    for (const int threads : {1024, 32, 256, 1024})
        chase_in_l2<Value, STRIDE, LOADS><<<132, threads>>>(data, result, threads == 1024 ? 24 : 64);
}

}  // namespace

CASE(rounds_of_1) { read_with_more_and_more_blocks<1>(); }
CASE(rounds_of_2) { read_with_more_and_more_blocks<2>(); }
CASE(rounds_of_4) { read_with_more_and_more_blocks<4>(); }
CASE(rounds_of_8) { read_with_more_and_more_blocks<8>(); }

// The first launch reads from DRAM, and the second from the L2.
template <int THREADS>
void add_twice() {
    Buffer<float> from(3 * M), to(3 * M);
    for (int launch = 0; launch < 2; ++launch) add_one<<<3 * M / THREADS, THREADS>>>(from, to);
}

CASE(short_blocks_of_256) { add_twice<256>(); }
CASE(short_blocks_of_512) { add_twice<512>(); }
CASE(short_blocks_of_1024) { add_twice<1024>(); }

CASE(prologue_bare) { start_blocks<1, 0, 0, false>(); }
CASE(prologue_threads_3) { start_blocks<3, 0, 0, false>(); }
CASE(prologue_threads_6) { start_blocks<6, 0, 0, false>(); }
CASE(prologue_blocks_3) { start_blocks<1, 3, 0, false>(); }
CASE(prologue_pointers_3) { start_blocks<1, 0, 3, false>(); }
CASE(prologue_pointers_8) { start_blocks<1, 0, 8, false>(); }
CASE(prologue_mixed) { start_blocks<3, 3, 3, false>(); }
CASE(prologue_store) { start_blocks<1, 0, 0, true>(); }

CASE(l2_chase_sector) { chase<uint8_t, 1, 1>(); }
CASE(l2_chase_line) { chase<unsigned, 4, 1>(); }
CASE(l2_chase_two_lines) { chase<unsigned long long, 8, 1>(); }
CASE(l2_chase_four_loads) { chase<unsigned, 4, 4>(); }
CASE(l2_chase_eight_lines) { chase<unsigned, 32, 1>(); }
