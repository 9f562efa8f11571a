// Ordinary kernels: a shared-memory stencil, a scan, a reduction and elementwise maths.
#include "../harness.cuh"

namespace {

constexpr int TILE = 32, TILE_THREAD_ROWS = 8, HALO = 2, PADDED = TILE + 2 * HALO;

__global__ void vibrate_plate(const float* now, float* before_then_next, int width, int height, float stiffness) {
    __shared__ float tile[PADDED][PADDED];
    int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int i = threadIdx.y * TILE + threadIdx.x; i < PADDED * PADDED; i += TILE * TILE_THREAD_ROWS) {
        int x = left + i % PADDED - HALO, y = top + i / PADDED - HALO;
        tile[i / PADDED][i % PADDED] = x >= 0 && y >= 0 && x < width && y < height ? now[y * width + x] : 0;
    }
    __syncthreads();
    for (int row = threadIdx.y; row < TILE; row += TILE_THREAD_ROWS) {
        int x = threadIdx.x + HALO, y = row + HALO, at = (top + row) * width + left + threadIdx.x;
        float sides = tile[y][x - 1] + tile[y][x + 1] + tile[y - 1][x] + tile[y + 1][x];
        float corners = tile[y - 1][x - 1] + tile[y - 1][x + 1] + tile[y + 1][x - 1] + tile[y + 1][x + 1];
        float outer = tile[y][x - 2] + tile[y][x + 2] + tile[y - 2][x] + tile[y + 2][x];
        float bending = 20 * tile[y][x] - 8 * sides + 2 * corners + outer;
        before_then_next[at] = 2 * tile[y][x] - 0.9995f * before_then_next[at] - stiffness * bending;
    }
}

__device__ float warp_running_sum(float value) {
    for (int distance = 1; distance < 32; distance *= 2) {
        float earlier = __shfl_up_sync(~0u, value, distance);
        if (threadIdx.x % 32 >= distance) value += earlier;
    }
    return value;
}

__global__ void accumulate_tonnage(const float2* loads, const float* belt_speed, float2* delivered) {
    __shared__ float warp_totals[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float2 load = loads[thread_index()];
    float speed = belt_speed[blockIdx.x], running = warp_running_sum((load.x + load.y) * speed);
    if (lane == 31) warp_totals[warp] = running;
    __syncthreads();
    if (warp == 0) warp_totals[lane] = warp_running_sum(lane < blockDim.x / 32 ? warp_totals[lane] : 0);
    __syncthreads();
    if (warp) running += warp_totals[warp - 1];
    delivered[thread_index()] = make_float2(running - load.y * speed, running);
}

__global__ void measure_power(const float4* volts, const float4* amps, float* power_factors, int quads) {
    __shared__ float partial[3][32];
    float power = 0, volts_squared = 0, amps_squared = 0;
    for (int i = threadIdx.x; i < quads; i += blockDim.x) {
        float4 v = volts[blockIdx.x * quads + i], a = amps[blockIdx.x * quads + i];
        power += v.x * a.x + v.y * a.y + v.z * a.z + v.w * a.w;
        volts_squared += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
        amps_squared += a.x * a.x + a.y * a.y + a.z * a.z + a.w * a.w;
    }
    float sums[3] = {warp_sum(power), warp_sum(volts_squared), warp_sum(amps_squared)};
    if (threadIdx.x % 32 == 0)
        for (int k = 0; k < 3; ++k) partial[k][threadIdx.x / 32] = sums[k];
    __syncthreads();
    if (threadIdx.x >= 32) return;
    for (int k = 0; k < 3; ++k) sums[k] = warp_sum(threadIdx.x < blockDim.x / 32 ? partial[k][threadIdx.x] : 0);
    if (threadIdx.x == 0) power_factors[blockIdx.x] = sums[0] * rsqrtf(sums[1] * sums[2]);
}

__global__ void grip_forces(const float* slip, const float* load, const float* friction, float* force, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        float scaled = 4.0f * (slip[i] - 1.0f);
        float shaped = scaled - 0.97f * (scaled - atanf(scaled));
        force[i] = 4000 * load[i] * friction[i] * sinf(1.9f * atanf(shaped));
    }
}

}  // namespace

CASE(gong_plate_vibration_step) {
    const int width = 1536, height = 1280;
    Buffer<float> now(width * height, Noise{}), before(width * height, Noise{});
    vibrate_plate<<<dim3(width / TILE, height / TILE), dim3(TILE, TILE_THREAD_ROWS)>>>(now, before, width, height,
                                                                                       0.05f);
}

CASE(conveyor_daily_running_tonnage) {
    const int belts = 2400, minutes = 1440, block = 736;  // Rows are padded to whole warps of pairs.
    static_assert(2 * block >= minutes);
    Buffer<float> loads(belts * 2 * block, Noise{}), speed(belts, Noise{});
    Buffer<float2> delivered(belts * block);
    accumulate_tonnage<<<belts, block>>>(loads.as<float2>(), speed, delivered);
}

CASE(feeder_power_factors) {
    const int feeders = 1100, samples = 7680;
    Buffer<float> volts(feeders * samples, Noise{}), amps(feeders * samples, Noise{}), factors(feeders);
    measure_power<<<feeders, 384>>>(volts.as<float4>(), amps.as<float4>(), factors, samples / 4);
}

CASE(pacejka_grip_forces) {
    const int count = 1800000;
    Buffer<float> slip(count, Noise{}), load(count, Noise{}), friction(count, Noise{}), force(count);
    grip_forces<<<2112, 128>>>(slip, load, friction, force, count);
}
