// Instructions of the newer GPUs that ordinary programs lack. Only compiled and disassembled: it has never run.
#include <stdint.h>

extern "C" __global__ void wide_arithmetic(const uint64_t* in, uint64_t* out, uint64_t a, float x, float y, int n) {
    const uint64_t value = in[threadIdx.x], other = in[threadIdx.x + 32];
    out[threadIdx.x] = min(value + a, other) + (value > a + other ? value : a);
    out[threadIdx.x + 32] = __float_as_uint(fmaxf(fmaxf(__uint_as_float(value), x), __uint_as_float(other)));
#pragma unroll 1
    for (int step = 0; step < min(abs(n), int(x * y + 1.0f)); ++step) out[step + 64] = fminf(x + step, y);
#if __CUDA_ARCH__ >= 1000
    const float2* pairs = reinterpret_cast<const float2*>(in) + threadIdx.x;
    const float2 sum = __fadd2_rn(__ffma2_rn(pairs[64], pairs[96], pairs[128]), pairs[160]);
    reinterpret_cast<float2*>(out)[threadIdx.x + 64] = __fmul2_rn(sum, {x, x});
    uint64_t v[4];
    asm volatile("ld.global.v4.u64 {%0, %1, %2, %3}, [%4];"
                 : "=l"(v[0]), "=l"(v[1]), "=l"(v[2]), "=l"(v[3]) : "l"(in + 4 * threadIdx.x));
    asm volatile("st.global.v4.u64 [%4], {%0, %1, %2, %3};"
                 :: "l"(v[0]), "l"(v[1]), "l"(v[2]), "l"(v[3]), "l"(out + 4 * threadIdx.x));
#endif
#if __CUDA_ARCH__ >= 800
    out[threadIdx.x + 128] = __reduce_max_sync(~0u, int(value));
#endif
}

#define MMA(shape_and_types, rest, ...)                                                                     \
    asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "      \
                 "{%0, %1, %2, %3}" rest ";"                                                                \
                 : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)                                               \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(b.z))

extern "C" __global__ void narrow_products(uint4* data) {
    [[maybe_unused]] uint4 a = data[threadIdx.x], b = data[threadIdx.x + 32], c = data[threadIdx.x + 64];
#if __CUDA_ARCH__ >= 800
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "");
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "");
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "");
    MMA("m16n8k64.row.col.s32.s4.s4.s32", "");
#endif
#if __CUDA_ARCH__ >= 890
    MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "");
#endif
#ifdef __CUDA_ARCH_FEAT_SM120_ALL
    MMA("m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0", ", %10, {0, 0}, %10, {0, 0}");
    MMA("m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", ", %10, {0, 0}, %10, {0, 0}");
#endif
    data[threadIdx.x] = c;
}

#ifdef __CUDA_ARCH_FEAT_SM100_ALL
// An instruction descriptor for FP32 sums: N / 8 from bit 17, and M / 16 from bit 24.
constexpr uint32_t descriptor(uint32_t m, uint32_t n) { return 1 << 4 | n / 8 << 17 | m / 16 << 24; }
constexpr uint32_t kWide = descriptor(128, 256), kNarrow = descriptor(64, 32), kPaired = descriptor(256, 128);
constexpr uint32_t kSparse = 1 << 2, kTf32 = 2 << 7 | 2 << 10;

#define PRODUCT(form, shape, scales)                                                                        \
    asm volatile("{ .reg .pred add; setp.ne.u32 add, %4, 0; tcgen05.mma." form " [%0], %1, %2, %3, " scales \
                 "add; }" :: "r"(sums), "l"(a), "l"(b), "r"(shape), "r"(step))

extern "C" __global__ void tensor_memory(uint4* out, uint64_t a, uint64_t b, int steps, uint32_t unknown_shape) {
    __shared__ uint32_t columns;
    __shared__ uint64_t done;
    const uint32_t barrier = __cvta_generic_to_shared(&done), slot = __cvta_generic_to_shared(&columns);
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 256;" :: "r"(slot));
    asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(barrier));
    __syncthreads();
    const uint32_t sums = columns;
    if (threadIdx.x == 0) {
        asm volatile("tcgen05.cp.cta_group::1.128x256b [%0], %1;" :: "r"(sums), "l"(a));
        asm volatile("tcgen05.shift.cta_group::1.down [%0];" :: "r"(sums));
#pragma unroll 1
        for (int step = 0; step < steps; ++step) {
            PRODUCT("cta_group::1.kind::f16", kWide, "");
            PRODUCT("cta_group::1.kind::tf32", kWide | kTf32, "");
            PRODUCT("cta_group::1.kind::f8f6f4", kNarrow, "");
            PRODUCT("cta_group::1.kind::i8", unknown_shape, "");
            PRODUCT("cta_group::1.kind::mxf4.block_scale", kWide, "[%0], [%0], ");
        }
        asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%0];" :: "r"(barrier));
    }
    asm volatile("{ .reg .pred over; wait: mbarrier.try_wait.parity.shared.b64 over, [%0], 0; @!over bra wait; }"
                 :: "r"(barrier));
    asm volatile("tcgen05.fence::after_thread_sync;");
    uint4 c;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0, %1, %2, %3}, [%4]; tcgen05.wait::ld.sync.aligned;"
                 : "=r"(c.x), "=r"(c.y), "=r"(c.z), "=r"(c.w) : "r"(sums));
    asm volatile("tcgen05.st.sync.aligned.16x256b.x1.b32 [%4], {%0, %1, %2, %3}; tcgen05.wait::st.sync.aligned;"
                 :: "r"(c.x), "r"(c.y), "r"(c.z), "r"(c.w), "r"(sums));
    out[threadIdx.x] = c;
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 256;" :: "r"(sums));
}

extern "C" __global__ __cluster_dims__(2) void paired(uint32_t sums, uint64_t a, uint64_t b, int step) {
    __shared__ __align__(16) uint64_t memory[16];
    const uint32_t barrier = __cvta_generic_to_shared(memory);
    asm volatile("st.bulk.weak.shared::cta [%0], 128, 0;" :: "r"(barrier));
    asm volatile("clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
                 :: "r"(barrier + 16), "r"(barrier));
    PRODUCT("cta_group::2.kind::f16", kPaired, "");
    asm volatile("{ .reg .pred add; setp.ne.u32 add, %4, 0; tcgen05.mma.sp.cta_group::2.kind::f16 [%0], %1, %2, [%0], "
                 "%3, add; }" :: "r"(sums), "l"(a), "l"(b), "r"(kPaired | kSparse), "r"(step));
    asm volatile("tcgen05.commit.cta_group::2.mbarrier::arrive::one.multicast::cluster.b64 [%0], %1;"
                 :: "r"(barrier), "h"(uint16_t{3}));
}
#endif
