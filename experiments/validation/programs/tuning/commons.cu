// Ordinary kernels: a shared-memory tile, a scan, a stencil and elementwise maths.
#include "../harness.cuh"

namespace {

constexpr int TILE = 16;

// The sizes are multiples of the tile.
__global__ void find_cheapest_connections(const float* to_hubs, const float* from_hubs, float* fares, int hubs,
                                          int ports) {
    __shared__ float first_legs[TILE][TILE], second_legs[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, origin = blockIdx.y * TILE + y, destination = blockIdx.x * TILE + x;
    float best = 1e30f;
    for (int base = 0; base < hubs; base += TILE) {
        first_legs[y][x] = to_hubs[origin * hubs + base + x];
        second_legs[y][x] = from_hubs[(base + y) * ports + destination];
        __syncthreads();
        for (int hub = 0; hub < TILE; ++hub) best = fminf(best, first_legs[y][hub] + second_legs[hub][x]);
        __syncthreads();
    }
    fares[origin * ports + destination] = best;
}

// One block scans one hike, four samples a thread.
__global__ void accumulate_ascent(const float4* rises, float4* ascents) {
    __shared__ float warp_totals[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float4 own = rises[thread_index()];
    own.x = fmaxf(own.x, 0.f);
    own.y = fmaxf(own.y, 0.f) + own.x;
    own.z = fmaxf(own.z, 0.f) + own.y;
    own.w = fmaxf(own.w, 0.f) + own.z;
    float running = own.w;
    for (int distance = 1; distance < 32; distance *= 2) {
        float earlier = __shfl_up_sync(~0u, running, distance);
        if (lane >= distance) running += earlier;
    }
    if (lane == 31) warp_totals[warp] = running;
    __syncthreads();
    float before = running - own.w + warp_sum(lane < warp ? warp_totals[lane] : 0.f);
    ascents[thread_index()] = make_float4(own.x + before, own.y + before, own.z + before, own.w + before);
}

__global__ void spread_oil(const float* thickness, const float2* currents, float* updated, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int cell = y * width + x;
    float here = thickness[cell];
    float west = x > 0 ? thickness[cell - 1] : here, east = x < width - 1 ? thickness[cell + 1] : here;
    float south = y > 0 ? thickness[cell - width] : here, north = y < height - 1 ? thickness[cell + width] : here;
    float2 current = currents[cell];
    float drift = current.x * (current.x > 0.f ? here - west : east - here) +
                  current.y * (current.y > 0.f ? here - south : north - here);
    updated[cell] = 0.999f * here - 0.1f * drift + 0.05f * (west + east + south + north - 4.f * here);
}

__device__ float sigmoid(float value) { return 1.f / (1.f + expf(-value)); }

__global__ void update_lstm_cells(const float* gates, const float* biases, float* cells, float* outputs, int hidden) {
    int unit = thread_index(), sequence = blockIdx.y;
    if (unit >= hidden) return;
    auto gate = [&](int kind) { return gates[(sequence * 4 + kind) * hidden + unit] + biases[kind * hidden + unit]; };
    int index = sequence * hidden + unit;
    float input = sigmoid(gate(0)), forget = sigmoid(gate(1)), candidate = tanhf(gate(2)), output = sigmoid(gate(3));
    float cell = forget * cells[index] + input * candidate;
    cells[index] = cell;
    outputs[index] = output * tanhf(cell);
}

}  // namespace

CASE(freight_min_plus_connections) {
    const int ports = 560, hubs = 144;
    Buffer<float> to_hubs(ports * hubs, Noise{}), from_hubs(hubs * ports, Noise{}), fares(ports * ports);
    dim3 grid(ports / TILE, ports / TILE);
    find_cheapest_connections<<<grid, dim3(TILE, TILE)>>>(to_hubs, from_hubs, fares, hubs, ports);
}

CASE(hiking_cumulative_ascent) {
    const int hikes = 2500, samples = 1536;
    Buffer<float> rises(hikes * samples, Noise{}), ascents(hikes * samples);
    accumulate_ascent<<<hikes, samples / 4>>>(rises.as<float4>(), ascents.as<float4>());
}

CASE(oil_slick_drift_step) {
    const int width = 2200, height = 1500;
    Buffer<float> thickness(width * height, Noise{}), currents(2 * width * height, Noise{}), updated(width * height);
    dim3 grid(blocks_for(width, 64), blocks_for(height, 4));
    spread_oil<<<grid, dim3(64, 4)>>>(thickness, currents.as<float2>(), updated, width, height);
}

CASE(lstm_cell_gates) {
    const int sequences = 768, hidden = 1280;
    Buffer<float> gates(sequences * 4 * hidden, Noise{}), biases(4 * hidden, Noise{});
    Buffer<float> cells(sequences * hidden, Noise{}), outputs(sequences * hidden);
    update_lstm_cells<<<dim3(blocks_for(hidden, 128), sequences), 128>>>(gates, biases, cells, outputs, hidden);
}
