// One kind of operation in each case. Its launches are a chain in one warp of each SM, the same in 8 warps,
// and four independent chains in 32 warps.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "../harness.cuh"

namespace {

template <class Step, int CHAINS>
__global__ void repeat(unsigned* results, unsigned zero, int rounds) {
    __shared__ unsigned table[4096];
    for (int i = threadIdx.x; i < 4096; i += blockDim.x) table[i] = 0;
    __syncthreads();
    unsigned values[CHAINS], total = 0;
    for (int chain = 0; chain < CHAINS; ++chain) values[chain] = threadIdx.x * (zero + 1) + chain;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round)
#pragma unroll
        for (int step = 0; step < 8 * CHAINS; ++step) {
            values[step % CHAINS] = Step()(values[step % CHAINS], zero, table);
            asm volatile("" : "+r"(values[step % CHAINS])::"memory");
        }
    for (const unsigned value : values) total ^= value;
    results[thread_index()] = total;
}

template <class Step>
void run() {
    Buffer<unsigned> results(132 * 1024);
    repeat<Step, 1><<<132, 32>>>(results, 0, 100);
    repeat<Step, 1><<<132, 256>>>(results, 0, 60);
    repeat<Step, 4><<<132, 1024>>>(results, 0, 8);
}

__device__ float real(unsigned bits) { return __uint_as_float(bits); }
__device__ unsigned bits(float value) { return __float_as_uint(value); }
__device__ double wide(unsigned bits) { return __hiloint2double(bits, 0); }

}  // namespace

#define STEP(name, ...)                                                              \
    struct Step_##name {                                                             \
        __device__ unsigned operator()(unsigned x, unsigned zero, unsigned* table) { \
            const unsigned own = threadIdx.x + (x & zero), lane = threadIdx.x % 32;  \
            __VA_ARGS__;                                                             \
        }                                                                            \
    }

STEP(shuffle, return __shfl_xor_sync(~0u, x, 1));
CASE(op_shuffle) { run<Step_shuffle>(); }
STEP(shuffle_add, return x + __shfl_down_sync(~0u, x, 4));
CASE(op_shuffle_add) { run<Step_shuffle_add>(); }
STEP(shuffle_indexed, return __shfl_sync(~0u, x, x));
CASE(op_shuffle_indexed) { run<Step_shuffle_indexed>(); }
STEP(ballot, return __ballot_sync(~0u, x > lane));
CASE(op_ballot) { run<Step_ballot>(); }
STEP(any, return x + __any_sync(~0u, x > 40));
CASE(op_any) { run<Step_any>(); }
STEP(reduce, return __reduce_add_sync(~0u, x) ^ lane);
CASE(op_reduce) { run<Step_reduce>(); }
STEP(match, return __match_any_sync(~0u, (x + lane) % 8));
CASE(op_match) { run<Step_match>(); }
STEP(popc, return __popc(x) + x);
CASE(op_popc) { run<Step_popc>(); }
STEP(leading_zeros, return __clz(x) + x);
CASE(op_leading_zeros) { run<Step_leading_zeros>(); }
STEP(reverse, return __brev(x) + 3);
CASE(op_reverse) { run<Step_reverse>(); }
STEP(permute, return __byte_perm(x, zero, x));
CASE(op_permute) { run<Step_permute>(); }
STEP(funnel, return __funnelshift_l(x, zero, x));
CASE(op_funnel) { run<Step_funnel>(); }
STEP(dot, return __dp4a(x, x, zero));
CASE(op_dot) { run<Step_dot>(); }
STEP(high_product, return __umulhi(x, x + 77777));
CASE(op_high_product) { run<Step_high_product>(); }
STEP(wide_product, const auto p = (unsigned long long)x * (x | 5); return unsigned(p >> 32) ^ unsigned(p));
CASE(op_wide_product) { run<Step_wide_product>(); }
STEP(minimum, return min(x, zero + 999) ^ 5);
CASE(op_minimum) { run<Step_minimum>(); }
STEP(absolute, return abs(int(x)) - 7);
CASE(op_absolute) { run<Step_absolute>(); }
STEP(divide, return 1000003 / (x | 1));
CASE(op_divide) { run<Step_divide>(); }
STEP(to_integer, return __float2int_rn(real(x)));
CASE(op_to_integer) { run<Step_to_integer>(); }
STEP(to_float, return bits(__int2float_rn(x)));
CASE(op_to_float) { run<Step_to_float>(); }
STEP(short_to_float, return bits(float(short(x))));
CASE(op_short_to_float) { run<Step_short_to_float>(); }
STEP(floor, return bits(floorf(real(x)) + 0.7f));
CASE(op_floor) { run<Step_floor>(); }
STEP(to_double, return __double2hiint(double(real(x))));
CASE(op_to_double) { run<Step_to_double>(); }
STEP(from_double, return bits(float(wide(x))));
CASE(op_from_double) { run<Step_from_double>(); }
STEP(double_to_integer, return __double2int_rz(wide(x)));
CASE(op_double_to_integer) { run<Step_double_to_integer>(); }
STEP(integer_to_double, return __double2hiint(double(int(x))));
CASE(op_integer_to_double) { run<Step_integer_to_double>(); }
STEP(double_compare, return wide(x) > 1.5 ? x + 1 : x ^ 9);
CASE(op_double_compare) { run<Step_double_compare>(); }
STEP(double_product, return __double2hiint(wide(x) * 1.37));
CASE(op_double_product) { run<Step_double_product>(); }
STEP(double_divide, return __double2hiint(1.7 / wide(x & 0xfffff | 0x3ff00000)));
CASE(op_double_divide) { run<Step_double_divide>(); }
STEP(to_half, return __half_as_ushort(__float2half(real(x))));
CASE(op_to_half) { run<Step_to_half>(); }
STEP(from_half, return bits(__half2float(__ushort_as_half(x))));
CASE(op_from_half) { run<Step_from_half>(); }
STEP(to_bfloat, return __bfloat16_as_ushort(__float2bfloat16(real(x))));
CASE(op_to_bfloat) { run<Step_to_bfloat>(); }
STEP(half_sum, __half2 h = reinterpret_cast<__half2&>(x); h += h; return reinterpret_cast<unsigned&>(h));
CASE(op_half_sum) { run<Step_half_sum>(); }
STEP(float_minimum, return bits(fminf(real(x), 3.f) + 1));
CASE(op_float_minimum) { run<Step_float_minimum>(); }
STEP(float_select, return bits(real(x) > 2 ? real(x) - 1.5f : real(x) * 1.1f));
CASE(op_float_select) { run<Step_float_select>(); }
STEP(float_divide, return bits(1.7f / real(x & 0xfffff | 0x3f800000)));
CASE(op_float_divide) { run<Step_float_divide>(); }
STEP(root, return bits(sqrtf(real(x & 0xfffff | 0x3f800000))));
CASE(op_root) { run<Step_root>(); }
STEP(exponential, return bits(__expf(real(x))));
CASE(op_exponential) { run<Step_exponential>(); }
STEP(sine, return bits(__sinf(real(x))));
CASE(op_sine) { run<Step_sine>(); }
STEP(shared_load, return table[own]);
CASE(op_shared_load) { run<Step_shared_load>(); }
STEP(shared_byte, return reinterpret_cast<uint8_t*>(table)[own]);
CASE(op_shared_byte) { run<Step_shared_byte>(); }
STEP(shared_broadcast, return table[x & zero]);
CASE(op_shared_broadcast) { run<Step_shared_broadcast>(); }
STEP(shared_wide, const uint4 v = reinterpret_cast<uint4*>(table)[own]; return v.x ^ v.y ^ v.z ^ v.w);
CASE(op_shared_wide) { run<Step_shared_wide>(); }
STEP(shared_skipped, if (threadIdx.x < zero) x = table[own]; return x + 1);
CASE(op_shared_skipped) { run<Step_shared_skipped>(); }
STEP(shared_exchange, table[own] = x; __syncwarp(); return table[own ^ 1]);
CASE(op_shared_exchange) { run<Step_shared_exchange>(); }
STEP(shared_atomic, return atomicAdd(&table[own], x));
CASE(op_shared_atomic) { run<Step_shared_atomic>(); }
STEP(shared_compare, return atomicCAS(&table[own], x, 5));
CASE(op_shared_compare) { run<Step_shared_compare>(); }
STEP(shared_compare_4_way, return atomicCAS(&table[4 * own], x, 5));
CASE(op_shared_compare_4_way) { run<Step_shared_compare_4_way>(); }
STEP(shared_float_atomic, return bits(atomicAdd(reinterpret_cast<float*>(table) + own, 1.f)));
CASE(op_shared_float_atomic) { run<Step_shared_float_atomic>(); }
STEP(shared_float_atomic_4_way, return bits(atomicAdd(reinterpret_cast<float*>(table) + 4 * own, 1.f)));
CASE(op_shared_float_atomic_4_way) { run<Step_shared_float_atomic_4_way>(); }
STEP(shared_double_atomic, return __double2hiint(atomicAdd(reinterpret_cast<double*>(table) + own, 1.)));
CASE(op_shared_double_atomic) { run<Step_shared_double_atomic>(); }
STEP(shared_double_atomic_2_way, return __double2hiint(atomicAdd(reinterpret_cast<double*>(table) + 2 * own, 1.)));
CASE(op_shared_double_atomic_2_way) { run<Step_shared_double_atomic_2_way>(); }
STEP(barrier, __syncthreads(); return x + 1);
CASE(op_barrier) { run<Step_barrier>(); }
STEP(barrier_count, return __syncthreads_count(x & 1));
CASE(op_barrier_count) { run<Step_barrier_count>(); }
STEP(barrier_load, __syncthreads(); return table[own]);
CASE(op_barrier_load) { run<Step_barrier_load>(); }
STEP(barrier_exchange, table[own] = x; __syncthreads(); return table[(own + 32) % 256]);
CASE(op_barrier_exchange) { run<Step_barrier_exchange>(); }
STEP(barrier_one_warp, if (threadIdx.x < 32) table[own] = table[own + 1] + x; __syncthreads(); return x + 1);
CASE(op_barrier_one_warp) { run<Step_barrier_one_warp>(); }
