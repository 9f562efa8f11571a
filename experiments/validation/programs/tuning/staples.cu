// Ordinary kernels: a shared-memory tile, a reduction, a scan, a stencil and elementwise maths.
#include "../harness.cuh"

namespace {

constexpr int tile_width = 32, tile_height = 32, tile_thread_rows = 8;

// Canny's first two stages: Sobel gradients, then only the ridges of their strength are kept.
__global__ void thin_edges(const float* image, int width, int height, float* edges) {
    __shared__ float pixels[tile_height + 4][tile_width + 4], strengths[tile_height + 2][tile_width + 2];
    __shared__ bool runs_vertically[tile_height + 2][tile_width + 2];
    constexpr int threads = tile_width * tile_thread_rows;
    int left = blockIdx.x * tile_width, top = blockIdx.y * tile_height, thread = threadIdx.y * tile_width + threadIdx.x;
    for (int i = thread; i < (tile_height + 4) * (tile_width + 4); i += threads) {
        int y = i / (tile_width + 4), x = i % (tile_width + 4);
        pixels[y][x] = image[min(max(top + y - 2, 0), height - 1) * width + min(max(left + x - 2, 0), width - 1)];
    }
    __syncthreads();
    for (int i = thread; i < (tile_height + 2) * (tile_width + 2); i += threads) {
        int y = i / (tile_width + 2), x = i % (tile_width + 2);
        float falling = pixels[y + 2][x + 2] - pixels[y][x], rising = pixels[y][x + 2] - pixels[y + 2][x];
        float across = falling + rising + 2 * (pixels[y + 1][x + 2] - pixels[y + 1][x]);
        float down = falling - rising + 2 * (pixels[y + 2][x + 1] - pixels[y][x + 1]);
        strengths[y][x] = fabsf(across) + fabsf(down);
        runs_vertically[y][x] = fabsf(across) > fabsf(down);
    }
    __syncthreads();
    for (int row = threadIdx.y; row < tile_height; row += tile_thread_rows) {
        int y = row + 1, x = threadIdx.x + 1, step_x = runs_vertically[y][x], step_y = 1 - step_x;
        float strength = strengths[y][x];
        bool ridge = strength >= fmaxf(strengths[y - step_y][x - step_x], strengths[y + step_y][x + step_x]);
        if (left + threadIdx.x < width && top + row < height)
            edges[(top + row) * width + left + threadIdx.x] = ridge ? strength : 0;
    }
}

constexpr int solver_block = 512;

// Also leaves each block's share of the new residual's squared norm, which the next step needs.
__global__ void advance_solution(const double* __restrict__ direction, const double* __restrict__ product, double step,
                                 int unknowns, double* __restrict__ solution, double* __restrict__ residual,
                                 double* partial_norms) {
    __shared__ double sums[solver_block];
    double sum = 0;
    for (int i = thread_index(); i < unknowns; i += thread_count()) {
        solution[i] += step * direction[i];
        double remaining = residual[i] - step * product[i];
        residual[i] = remaining;
        sum += remaining * remaining;
    }
    sums[threadIdx.x] = sum;
    for (int half = solver_block / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) partial_norms[blockIdx.x] = sums[0];
}

constexpr int well_block = 128;

// A block integrates one well's density log downwards, carrying the total from one stretch to the next.
__global__ void integrate_overburden(const float* densities, int depths, float pressure_per_density, float* pressures) {
    __shared__ float warp_totals[well_block / 32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float carried = 0;
    for (int top = 0; top < depths; top += well_block) {
        int depth = top + threadIdx.x, at = blockIdx.x * depths + depth;
        float sum = depth < depths ? densities[at] * pressure_per_density : 0;
        for (int distance = 1; distance < 32; distance *= 2) {
            float above = __shfl_up_sync(~0u, sum, distance);
            if (lane >= distance) sum += above;
        }
        if (lane == 31) warp_totals[warp] = sum;
        __syncthreads();
        for (int other = 0; other < well_block / 32; ++other) {
            if (other == warp && depth < depths) pressures[at] = carried + sum;
            carried += warp_totals[other];
        }
        __syncthreads();
    }
}

// One Jacobi sweep. Water crosses each face at the harmonic mean of the two cells' transmissivities.
__global__ void relax_heads(const float* heads, const float* transmissivities, const float* recharge, int width,
                            int height, float* new_heads) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, cell = y * width + x;
    if (x >= width || y >= height) return;
    if (x == 0 || y == 0 || x == width - 1 || y == height - 1) {
        new_heads[cell] = heads[cell];
        return;
    }
    const int neighbours[] = {cell - 1, cell + 1, cell - width, cell + width};
    float own = transmissivities[cell], inflow = recharge[cell], total_conductance = 0;
    for (int neighbour : neighbours) {
        float other = transmissivities[neighbour], conductance = __fdividef(2 * own * other, own + other);
        inflow += conductance * heads[neighbour];
        total_conductance += conductance;
    }
    new_heads[cell] = inflow / total_conductance;
}

// A rational fit to the ACES film curve, then the sRGB transfer function.
__device__ uint8_t display_level(float light) {
    float toned = __saturatef(light * (2.51f * light + 0.03f) / (light * (2.43f * light + 0.59f) + 0.14f));
    float encoded = toned < 0.0031308f ? 12.92f * toned : 1.055f * __powf(toned, 1 / 2.4f) - 0.055f;
    return uint8_t(255 * encoded + 0.5f);
}

__global__ void map_tones(const float4* radiance, int pixels, float exposure, uchar4* display) {
    int i = thread_index();
    if (i >= pixels) return;
    float4 light = radiance[i];
    display[i] = {display_level(exposure * light.x), display_level(exposure * light.y),
                  display_level(exposure * light.z), uint8_t(255 * __saturatef(light.w))};
}

}  // namespace

CASE(canny_edge_thinning) {
    const int width = 1600, height = 1200;
    Buffer<float> image(width * height, Noise{}), edges(width * height);
    dim3 grid(blocks_for(width, tile_width), blocks_for(height, tile_height));
    thin_edges<<<grid, dim3(tile_width, tile_thread_rows)>>>(image, width, height, edges);
}

CASE(conjugate_gradient_update) {
    const int unknowns = 1300000, blocks = 480;
    Buffer<double> direction(unknowns, Noise{}), product(unknowns, Noise{});
    Buffer<double> solution(unknowns, Zeros{}), residual(unknowns, Noise{}), partial_norms(blocks);
    advance_solution<<<blocks, solver_block>>>(direction, product, 0.37, unknowns, solution, residual, partial_norms);
}

CASE(well_log_overburden) {
    const int wells = 900, depths = 3000;
    Buffer<float> densities(wells * depths, Noise{}), pressures(wells * depths);
    integrate_overburden<<<wells, well_block>>>(densities, depths, 9.81f, pressures);
}

CASE(aquifer_head_relaxation) {
    const int width = 1800, height = 1250, cells = width * height;
    Buffer<float> heads(cells, Noise{}), transmissivities(cells, Noise{}), recharge(cells, Noise{}), new_heads(cells);
    dim3 grid(blocks_for(width, 32), blocks_for(height, 16));
    relax_heads<<<grid, dim3(32, 16)>>>(heads, transmissivities, recharge, width, height, new_heads);
}

CASE(filmic_tone_mapping) {
    const int pixels = 1920 * 1080;
    Buffer<float> radiance(pixels * 4, Noise{});
    Buffer<uchar4> display(pixels);
    map_tones<<<blocks_for(pixels), 256>>>(radiance.as<float4>(), pixels, 0.6f, display);
}
