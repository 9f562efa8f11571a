// Tensor-map and bulk copies, shared-memory barriers and clusters, with addresses known on paper.
#include <cooperative_groups.h>
#include <cuda.h>

#include <numeric>

#include "../../../experiments/programs/common.h"

constexpr int kWidth = 200, kHeight = 40, kPitch = 208, kBoxWidth = 64, kBoxHeight = 16;
constexpr int kBoxBytes = kBoxWidth * kBoxHeight * sizeof(int);

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void initialise(unsigned barrier, unsigned arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;" ::"r"(barrier), "r"(arrivals));
}

__device__ void arrive_expecting(unsigned barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

__device__ void wait(unsigned barrier, unsigned parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            barrier),
        "r"(parity)
        : "memory");
}

__device__ void finish_stores() { asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"); }

// Each block copies one column of boxes, the last of which hang over the tensor's edge.
__global__ void tensor_copy(const __grid_constant__ CUtensorMap in, const __grid_constant__ CUtensorMap out) {
    __shared__ alignas(128) int box[kBoxWidth * kBoxHeight];
    __shared__ uint64_t barrier;
    if (threadIdx.x == 0) initialise(shared(&barrier), 1);
    const int x = blockIdx.x * kBoxWidth;
#pragma unroll 1
    for (int y = 0; y < kHeight; y += kBoxHeight) {
        __syncthreads();
        if (threadIdx.x == 0) {
            arrive_expecting(shared(&barrier), kBoxBytes);
            asm volatile(
                "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], "
                "[%4];" ::"r"(shared(box)),
                "l"(&in), "r"(x), "r"(y), "r"(shared(&barrier))
                : "memory");
        }
        wait(shared(&barrier), y / kBoxHeight % 2);
        if (threadIdx.x == 0) {
            asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&out),
                         "r"(x), "r"(y), "r"(shared(box))
                         : "memory");
            finish_stores();
        }
    }
}

// The first block of each pair loads for both; the second tells the first when it has its copy.
__global__ void __cluster_dims__(2, 1, 1) multicast(const int* in, int* out) {
    __shared__ alignas(128) int staged[256];
    __shared__ uint64_t full, done;
    auto cluster = cooperative_groups::this_cluster();
    if (threadIdx.x == 0) initialise(shared(&full), 1), initialise(shared(&done), blockDim.x);
    if (threadIdx.x == 0) asm volatile("mbarrier.expect_tx.shared.b64 [%0], 1024;" ::"r"(shared(&full)));
    if (threadIdx.x == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(&full)));
    cluster.sync();
    if (threadIdx.x == 0 && cluster.block_rank() == 0)
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 1024, "
            "[%2], %3;" ::"r"(shared(staged)),
            "l"(in + blockIdx.x * 256), "r"(shared(&full)), "h"(uint16_t{3})
            : "memory");
    wait(shared(&full), 0);
    if (cluster.block_rank() == 1) {
        asm volatile(
            "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, 0; mbarrier.arrive.shared::cluster.b64 _, "
            "[remote]; }" ::"r"(shared(&done))
            : "memory");
    } else {
        wait(shared(&done), 0);
        out[4096 + blockIdx.x * 64 + threadIdx.x] = cluster.map_shared_rank(staged, 1)[threadIdx.x];
    }
    if (threadIdx.x == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(out + blockIdx.x * 256),
                     "r"(shared(staged))
                     : "memory");
        finish_stores();
    }
    cluster.sync();
}

__global__ void copies_then_barrier(const int4* in, int* out) {
    __shared__ int4 staged[64];
    __shared__ uint64_t barrier;
    if (threadIdx.x == 0) initialise(shared(&barrier), 128);
    __syncthreads();
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared(staged + threadIdx.x)),
                 "l"(in + threadIdx.x), "r"(threadIdx.x < 40 ? 16 : 0));
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared(&barrier)));
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared(&barrier)));
    uint64_t token;
    asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(token) : "r"(shared(&barrier)));
    asm volatile("{ .reg .pred done; again: mbarrier.test_wait.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(
                     shared(&barrier)),
                 "l"(token)
                 : "memory");
    out[threadIdx.x] = staged[63 - threadIdx.x].x;
}

CUtensorMap describe(int* data) {
    void* encode;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault));
    const cuuint64_t sizes[] = {kWidth, kHeight}, pitch[] = {kPitch * sizeof(int)};
    const cuuint32_t box[] = {kBoxWidth, kBoxHeight}, steps[] = {1, 1};
    CUtensorMap map;
    if (reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
            &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, data, sizes, pitch, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
            CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        std::exit(1);
    return map;
}

int main() {
    std::vector<int> values(kPitch * kHeight);
    std::iota(values.begin(), values.end(), 0);
    DeviceArray<int> in(values), out(values.size());
    tensor_copy<<<blocks_for(kWidth, kBoxWidth), 64>>>(describe(in), describe(out));
    const int last = kPitch * (kHeight - 1) + kWidth - 1;
    bool right = out.to_host()[last] == last;
    multicast<<<4, 64>>>(in, out);
    right &= out.to_host()[3 * 256 + 5] == 2 * 256 + 5;
    copies_then_barrier<<<1, 64>>>(reinterpret_cast<int4*>(static_cast<int*>(in)), out);
    return report("hopper", right && out.to_host()[60] == 12);
}
