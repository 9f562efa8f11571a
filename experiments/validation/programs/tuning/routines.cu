// Ordinary kernels: a stream, a stencil, a reduction and two that work on shared-memory tiles.
#include "../harness.cuh"

namespace {

__device__ float guided_step(float latent, float plain, float prompted, float guidance, float step) {
    return latent - step * (plain + guidance * (prompted - plain));
}

__global__ void denoise_latents(float4* latents, const float4* plain, const float4* prompted, int count,
                                float guidance, float step) {
    int at = thread_index();
    if (at >= count) return;
    float4 x = latents[at], a = plain[at], b = prompted[at];
    latents[at] = make_float4(guided_step(x.x, a.x, b.x, guidance, step), guided_step(x.y, a.y, b.y, guidance, step),
                              guided_step(x.z, a.z, b.z, guidance, step), guided_step(x.w, a.w, b.w, guidance, step));
}

__global__ void advance_wave(const float* __restrict__ now, const float* __restrict__ speed, float* before,
                             int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 2 || y < 2 || x >= width - 2 || y >= height - 2) return;
    int at = y * width + x;
    float inner = now[at - 1] + now[at + 1] + now[at - width] + now[at + width];
    float outer = now[at - 2] + now[at + 2] + now[at - 2 * width] + now[at + 2 * width];
    float laplacian = 4.0f / 3 * inner - 1.0f / 12 * outer - 5 * now[at];
    before[at] = 2 * now[at] - before[at] + 0.1f * speed[at] * speed[at] * laplacian;
}

__global__ void regression_sums(const float* doses, const float* responses, float* partial_sums, int count) {
    __shared__ float by_warp[4][32];
    float sums[4] = {};
    for (int at = thread_index(); at < count; at += thread_count()) {
        float x = doses[at], y = responses[at];
        sums[0] += x;
        sums[1] += y;
        sums[2] += x * x;
        sums[3] += x * y;
    }
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int term = 0; term < 4; ++term) {
        float total = warp_sum(sums[term]);
        if (lane == 0) by_warp[term][warp] = total;
    }
    __syncthreads();
    if (warp >= 4) return;
    float total = warp_sum(lane < blockDim.x / 32 ? by_warp[warp][lane] : 0);
    if (lane == 0) partial_sums[blockIdx.x * 4 + warp] = total;
}

constexpr int tile = 32, tile_rows = 8;

__global__ void manhattan_distances(const float* left, const float* right, float* distances, int count, int species) {
    __shared__ float left_tile[tile][tile + 1], right_tile[tile][tile + 1];
    float totals[tile / tile_rows] = {};
    for (int first = 0; first < species; first += tile) {
        for (int row = threadIdx.y; row < tile; row += tile_rows) {
            left_tile[row][threadIdx.x] = left[(blockIdx.y * tile + row) * species + first + threadIdx.x];
            right_tile[row][threadIdx.x] = right[(blockIdx.x * tile + row) * species + first + threadIdx.x];
        }
        __syncthreads();
        for (int column = 0; column < tile; ++column)
            for (int part = 0; part < tile / tile_rows; ++part)
                totals[part] += fabsf(left_tile[threadIdx.y + part * tile_rows][column] -
                                      right_tile[threadIdx.x][column]);
        __syncthreads();
    }
    for (int part = 0; part < tile / tile_rows; ++part) {
        int row = blockIdx.y * tile + threadIdx.y + part * tile_rows;
        distances[row * count + blockIdx.x * tile + threadIdx.x] = totals[part];
    }
}

constexpr int relief_width = 64, relief_height = 16;

__global__ void shade_relief(const float* elevations, uint8_t* shades, int width, int height) {
    __shared__ float patch[relief_height + 2][relief_width + 2];
    int left = blockIdx.x * relief_width, top = blockIdx.y * relief_height;
    for (int at = threadIdx.y * blockDim.x + threadIdx.x; at < (relief_height + 2) * (relief_width + 2);
         at += blockDim.x * blockDim.y) {
        int row = at / (relief_width + 2), column = at % (relief_width + 2);
        int y = min(max(top + row - 1, 0), height - 1), x = min(max(left + column - 1, 0), width - 1);
        patch[row][column] = elevations[y * width + x];
    }
    __syncthreads();
    for (int row = threadIdx.y; row < relief_height; row += blockDim.y) {
        const float *above = &patch[row][threadIdx.x], *level = &patch[row + 1][threadIdx.x];
        const float* below = &patch[row + 2][threadIdx.x];
        float east = (above[2] + 2 * level[2] + below[2] - above[0] - 2 * level[0] - below[0]) / 8;
        float south = (below[0] + 2 * below[1] + below[2] - above[0] - 2 * above[1] - above[2]) / 8;
        float light = (0.707f + 0.5f * (east + south)) * rsqrtf(1 + east * east + south * south);
        shades[(top + row) * width + left + threadIdx.x] = uint8_t(255 * __saturatef(light));
    }
}

}  // namespace

CASE(guided_diffusion_euler_step) {
    constexpr int count = 5600000;
    Buffer<float> latents(count, Noise{}), plain(count, Noise{}), prompted(count, Noise{});
    denoise_latents<<<blocks_for(count / 4, 128), 128>>>(latents.as<float4>(), plain.as<float4>(),
                                                         prompted.as<float4>(), count / 4, 7.5f, 0.02f);
}

CASE(ultrasound_wave_fourth_order) {
    constexpr int width = 2500, height = 1500;
    Buffer<float> now(width * height, Noise{}), speed(width * height, Noise{}), before(width * height, Noise{});
    dim3 grid(blocks_for(width, 64), blocks_for(height, 4));
    advance_wave<<<grid, dim3(64, 4)>>>(now, speed, before, width, height);
}

CASE(dose_response_regression_sums) {
    constexpr int count = 11000000, blocks = 500;
    Buffer<float> doses(count, Noise{}), responses(count, Noise{}), partial_sums(blocks * 4);
    regression_sums<<<blocks, 512>>>(doses, responses, partial_sums, count);
}

CASE(microbiome_manhattan_distances) {
    constexpr int count = 768, species = 160;
    Buffer<float> left(count * species, Noise{}), right(count * species, Noise{}), distances(count * count);
    dim3 grid(count / tile, count / tile);
    manhattan_distances<<<grid, dim3(tile, tile_rows)>>>(left, right, distances, count, species);
}

CASE(hillshade_relief_tiles) {
    constexpr int width = 2304, height = 1536;
    Buffer<float> elevations(width * height, Noise{});
    Buffer<uint8_t> shades(width * height);
    dim3 grid(width / relief_width, height / relief_height);
    shade_relief<<<grid, dim3(relief_width, 4)>>>(elevations, shades, width, height);
}
