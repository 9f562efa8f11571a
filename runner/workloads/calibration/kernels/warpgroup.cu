// Hopper's warpgroup product, 64 x 128 x 16, with both operands in shared memory.

#define EIGHT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                 "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])

// Each trip issues BATCH products and waits for them.
template <int BATCH>
__device__ void multiply(long long* cycles, int trips, float* sink) {
    __shared__ __align__(1024) int tile[4096];
    for (int i = threadIdx.x; i < 4096; i += blockDim.x) tile[i] = 0;
    // The tile's address, 1024 bytes between groups of eight rows, and the 128-byte swizzle.
    const unsigned long long descriptor =
        __cvta_generic_to_shared(tile) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
    float d[64] = {};
    __syncthreads();
    long long start = clock64();
#pragma unroll 1
    for (int trip = 0; trip < trips; ++trip) {
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < BATCH; ++i)
            asm volatile(
                "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
                "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
                "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
                "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
                "}, %64, %64, 1, 1, 1, 0, 0;"
                : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56)
                : "l"(descriptor));
        asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
    }
    if (threadIdx.x == 0) *cycles = clock64() - start;
    if (sink)
        for (int i = 0; i < 64; ++i) sink[i] = d[i];
}

#define KERNEL(batch)                                                                         \
    extern "C" __global__ void batch_of_##batch(long long* cycles, int trips, float* sink) { \
        multiply<batch>(cycles, trips, sink);                                                 \
    }

KERNEL(1)
KERNEL(8)
KERNEL(16)
