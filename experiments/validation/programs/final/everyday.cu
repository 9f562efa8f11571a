// Ordinary kernels: tiles in shared memory, a stencil, a reduction and elementwise maths.
#include "../harness.cuh"

namespace {

constexpr int FEATURES = 32, TILE = 32, ROWS_PER_THREAD = 4, TILE_THREAD_ROWS = TILE / ROWS_PER_THREAD;
static_assert(FEATURES == TILE, "each lane loads one feature");

// The counts of samples and of landmarks are both multiples of TILE.
__global__ void fill_gram_matrix(const float* samples, const float* landmarks, float* gram, int landmark_count,
                                 float gamma) {
    // The extra column keeps a warp's landmarks in different banks.
    __shared__ float sample_tile[TILE][FEATURES], landmark_tile[TILE][FEATURES + 1];
    const int lane = threadIdx.x, first_sample = blockIdx.y * TILE, first_landmark = blockIdx.x * TILE;
    for (int row = threadIdx.y; row < TILE; row += TILE_THREAD_ROWS) {
        sample_tile[row][lane] = samples[(first_sample + row) * FEATURES + lane];
        landmark_tile[row][lane] = landmarks[(first_landmark + row) * FEATURES + lane];
    }
    __syncthreads();
    const int first_row = threadIdx.y * ROWS_PER_THREAD;
    float distances[ROWS_PER_THREAD] = {};
    for (int feature = 0; feature < FEATURES; ++feature)
        for (int row = 0; row < ROWS_PER_THREAD; ++row) {
            const float gap = sample_tile[first_row + row][feature] - landmark_tile[lane][feature];
            distances[row] += gap * gap;
        }
    for (int row = 0; row < ROWS_PER_THREAD; ++row)
        gram[(first_sample + first_row + row) * landmark_count + first_landmark + lane] = expf(-gamma * distances[row]);
}

// One Godunov step that nudges a level set back towards a signed distance from its contour.
__global__ void reinitialise_level_set(const float* field, float* next_field, int width, int height, float contour,
                                       float time_step) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const int cell = y * width + x;
    const float centre = field[cell], offset = centre - contour, side = copysignf(1, offset);
    const float west = field[x > 0 ? cell - 1 : cell], east = field[x < width - 1 ? cell + 1 : cell];
    const float north = field[y > 0 ? cell - width : cell], south = field[y < height - 1 ? cell + width : cell];
    const float slope_x = fmaxf(fmaxf(side * (centre - west), side * (centre - east)), 0);
    const float slope_y = fmaxf(fmaxf(side * (centre - north), side * (centre - south)), 0);
    const float smoothed_sign = offset * rsqrtf(offset * offset + 1);
    next_field[cell] = centre - time_step * smoothed_sign * (sqrtf(slope_x * slope_x + slope_y * slope_y) - 1);
}

__device__ float itakura_saito(float observed, float modelled) {
    const float ratio = __fdividef(observed, modelled);
    return ratio - __logf(ratio) - 1;
}

// One block sums the divergence between one clip's spectrogram and its model.
__global__ void sum_divergences(const float2* observed, const float2* modelled, float* totals, int pairs_per_clip) {
    __shared__ float warp_totals[32];
    const int first = blockIdx.x * pairs_per_clip;
    float total = 0;
    for (int pair = threadIdx.x; pair < pairs_per_clip; pair += blockDim.x) {
        const float2 power = observed[first + pair], model = modelled[first + pair];
        total += itakura_saito(power.x, model.x) + itakura_saito(power.y, model.y);
    }
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0) warp_totals[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    total = warp_sum(threadIdx.x < blockDim.x / 32 ? warp_totals[threadIdx.x] : 0);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// Stull's empirical fit. The inputs are stored scaled, as weather files hold them.
__global__ void estimate_wet_bulbs(const float* temperatures, const float* humidities, float celsius_scale,
                                   float percent_scale, float* wet_bulbs, int count) {
    const int index = thread_index();
    if (index >= count) return;
    const float celsius = celsius_scale * temperatures[index], percent = percent_scale * humidities[index];
    wet_bulbs[index] = celsius * atanf(0.151977f * sqrtf(percent + 8.313659f)) + atanf(celsius + percent) -
                       atanf(percent - 1.676331f) +
                       0.00391838f * percent * sqrtf(percent) * atanf(0.023101f * percent) - 4.686035f;
}

}  // namespace

CASE(radial_basis_gram_matrix) {
    const int sample_count = 2048, landmark_count = 896;
    Buffer<float> points((sample_count + landmark_count) * FEATURES, Noise{}), gram(sample_count * landmark_count);
    const float* landmarks = points + sample_count * FEATURES;
    const dim3 grid(landmark_count / TILE, sample_count / TILE), block(TILE, TILE_THREAD_ROWS);
    fill_gram_matrix<<<grid, block>>>(points, landmarks, gram, landmark_count, 0.2f);
}

CASE(level_set_reinitialisation) {
    const int width = 2000, height = 1500;
    Buffer<float> field(width * height, Noise{}), next_field(width * height);
    const dim3 grid(blocks_for(width, 64), blocks_for(height, 8)), block(64, 8);
    reinitialise_level_set<<<grid, block>>>(field, next_field, width, height, 1, 0.3f);
}

CASE(itakura_saito_divergences) {
    const int clips = 600, bins_per_clip = 80 * 120, bins = clips * bins_per_clip;
    Buffer<float> spectrograms(2 * bins, Noise{}), totals(clips);
    const float2* observed = spectrograms.as<float2>();
    sum_divergences<<<clips, 384>>>(observed, observed + bins / 2, totals, bins_per_clip / 2);
}

CASE(wet_bulb_temperatures) {
    const int count = 1800 * 900;
    Buffer<float> weather(2 * count, Noise{}), wet_bulbs(count);
    estimate_wet_bulbs<<<blocks_for(count, 128), 128>>>(weather, weather + count, 22, 60, wet_bulbs, count);
}
