// Kernels that hit in the L1 at awkward strides: odd pitches, arrays of structs, a row per thread, and windows.
#include "../harness.cuh"

#include <cstring>

namespace {

// Four bytes a draw keeps the set-up short.
std::vector<uint8_t> random_bytes(size_t count, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<uint8_t> bytes(count);
    for (size_t i = 0; i + 4 <= count; i += 4) {
        uint32_t word = uint32_t(next());
        std::memcpy(&bytes[i], &word, 4);
    }
    return bytes;
}

// As in a LAS file. Records are aligned to only two bytes, so wider fields come in halves.
struct SurveyPoint {
    uint16_t x[2], y[2], z[2], intensity;
    uint8_t returns, category;
    int8_t angle;
    uint8_t user;
    uint16_t source, time[4], red, green, blue;
};
static_assert(sizeof(SurveyPoint) == 34);

__device__ int joined(const uint16_t* halves) { return int(halves[0] | unsigned(halves[1]) << 16); }

__global__ void unpack_survey_points(const SurveyPoint* points, int count, float scale, float4* positions,
                                     uchar4* colours) {
    int i = thread_index();
    if (i >= count) return;
    const SurveyPoint& point = points[i];
    // Echoes weaken away from the nadir.
    float brightness = point.intensity * (1 + 1.5e-4f * point.angle * point.angle);
    positions[i] = make_float4(joined(point.x) * scale, joined(point.y) * scale, joined(point.z) * scale, brightness);
    bool last_return = (point.returns & 7) == (point.returns >> 3 & 7);
    colours[i] = make_uchar4(point.red >> 8, point.green >> 8, point.blue >> 8,
                             (point.category & 31) | (last_return ? 128 : 0));
}

constexpr int PRICES = 61;

// Two passes, since a one-pass variance cancels badly in single precision.
__global__ void measure_price_moves(const float* closes, int funds, float4* statistics) {
    int fund = thread_index();
    if (fund >= funds) return;
    const float* row = closes + fund * PRICES;
    float mean = 0;
    for (int month = 0; month < PRICES; ++month) mean += row[month];
    mean /= PRICES;
    float variance = 0, covariance = 0, falls = 0, previous = row[0] - mean;
#pragma unroll 4
    for (int month = 1; month < PRICES; ++month) {
        float deviation = row[month] - mean, fall = fminf(deviation - previous, 0.f);
        variance += previous * previous;
        covariance += previous * deviation;
        falls += fall * fall;
        previous = deviation;
    }
    statistics[fund] = make_float4(mean, variance / (PRICES - 1), covariance / variance, sqrtf(falls / (PRICES - 1)));
}

constexpr int PAD = 13, SEARCH_STEP = 3;

// The coarse pass of a search: only every third position is scored.
__global__ void match_solder_pads(const float* image, int pitch, const float* pad, int columns, int rows,
                                  float* scores) {
    __shared__ float pattern[PAD * PAD];
    for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < PAD * PAD; i += blockDim.x * blockDim.y)
        pattern[i] = pad[i];
    __syncthreads();
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns || y >= rows) return;
    const float* window = image + (y * pitch + x) * SEARCH_STEP;
    float product = 0, energy = 0;
    for (int j = 0; j < PAD; ++j)
        for (int i = 0; i < PAD; ++i) {
            float pixel = window[j * pitch + i];
            product += pixel * pattern[j * PAD + i];
            energy += pixel * pixel;
        }
    scores[y * columns + x] = product * rsqrtf(energy);
}

// The window and the hop are settings of the monitor. Centred times make the fit two independent sums.
__global__ void fit_pressure_slopes(const double* pressures, int windows, int length, int hop, double2* fits) {
    int window = thread_index();
    if (window >= windows) return;
    const double* samples = pressures + window * hop;
    double sum = 0, moment = 0, time = -0.5 * (length - 1);
    for (int i = 0; i < length; ++i, time += 1) {
        sum += samples[i];
        moment += time * samples[i];
    }
    fits[window] = make_double2(sum / length, 12 * moment / (length * (double(length) * length - 1)));
}

constexpr int UNKNOWNS = 15;

// The inverses stay in the layout that the host's solver made them in: one whole matrix after another.
__global__ void apply_block_jacobi(const float* __restrict__ inverses, const float* __restrict__ residuals, int cells,
                                   float* __restrict__ corrections) {
    int cell = thread_index();
    if (cell >= cells) return;
    float residual[UNKNOWNS];
    for (int j = 0; j < UNKNOWNS; ++j) residual[j] = residuals[cell * UNKNOWNS + j];
    for (int row = cell * UNKNOWNS; row < (cell + 1) * UNKNOWNS; ++row) {
        float sum = 0;
        for (int j = 0; j < UNKNOWNS; ++j) sum += inverses[row * UNKNOWNS + j] * residual[j];
        corrections[row] = sum;
    }
}

constexpr int SHRINK = 5, TENT = 7;

// A tent wider than the step keeps fine detail from aliasing. Its weights add up to 256.
__global__ void shrink_photo(const uint8_t* photo, int pitch, int width, int height, uchar4* thumbnail) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int red = 128, green = 128, blue = 128;
    for (int j = 0; j < TENT; ++j) {
        const uint8_t* row = photo + (y * SHRINK + j) * pitch + x * SHRINK * 3;
        for (int i = 0; i < TENT; ++i) {
            int weight = (4 - abs(i - 3)) * (4 - abs(j - 3));
            red += weight * row[3 * i];
            green += weight * row[3 * i + 1];
            blue += weight * row[3 * i + 2];
        }
    }
    thumbnail[y * width + x] = make_uchar4(red >> 8, green >> 8, blue >> 8, 255);
}

constexpr int KNOTS = 17;

__device__ float blend(float from, float to, float share) { return from + share * (to - from); }

// Knots are 16 levels apart, so the last of the 17 is only ever an upper neighbour.
__global__ void grade_colours(const uchar4* __restrict__ frame, int count, const float* __restrict__ cube,
                              uchar4* __restrict__ graded) {
    constexpr int RED = 3, GREEN = RED * KNOTS, BLUE = GREEN * KNOTS;
    for (int i = thread_index(); i < count; i += thread_count()) {
        uchar4 pixel = frame[i];
        const float* corner = cube + pixel.x / 16 * RED + pixel.y / 16 * GREEN + pixel.z / 16 * BLUE;
        float r = pixel.x % 16 / 16.f, g = pixel.y % 16 / 16.f, b = pixel.z % 16 / 16.f;
        int levels[3];
        for (int channel = 0; channel < 3; ++channel) {
            const float *low = corner + channel, *high = low + BLUE;
            float front = blend(blend(low[0], low[RED], r), blend(low[GREEN], low[GREEN + RED], r), g);
            float back = blend(blend(high[0], high[RED], r), blend(high[GREEN], high[GREEN + RED], r), g);
            levels[channel] = int(170 * blend(front, back, b));
        }
        graded[i] = make_uchar4(levels[0], levels[1], levels[2], pixel.w);
    }
}

}  // namespace

CASE(aerial_survey_points_34_bytes) {
    const int count = 600000;
    Buffer<uint8_t> file(random_bytes(count * sizeof(SurveyPoint), 31));
    Buffer<float4> positions(count);
    Buffer<uchar4> colours(count);
    unpack_survey_points<<<blocks_for(count), 256>>>(file.as<SurveyPoint>(), count, 0.001f, positions, colours);
}

CASE(price_persistence_61_months) {
    const int funds = 70000;
    Buffer<float> closes(funds * PRICES, Noise{});
    Buffer<float4> statistics(funds);
    measure_price_moves<<<blocks_for(funds, 96), 96>>>(closes, funds, statistics);
}

CASE(solder_pad_search_1499_wide) {
    const int width = 1499, height = 1213;
    const int columns = (width - PAD) / SEARCH_STEP + 1, rows = (height - PAD) / SEARCH_STEP + 1;
    Buffer<float> image(width * height, Noise{}), pad(PAD * PAD, Noise{}), scores(columns * rows);
    const dim3 grid(blocks_for(columns, 16), blocks_for(rows, 16));
    match_solder_pads<<<grid, dim3(16, 16)>>>(image, width, pad, columns, rows, scores);
}

CASE(pipeline_leak_slopes_hop_11) {
    const int windows = 130000, length = 75, hop = 11;
    Buffer<double> pressures((windows - 1) * hop + length, Noise{});
    Buffer<double2> fits(windows);
    fit_pressure_slopes<<<blocks_for(windows, 128), 128>>>(pressures, windows, length, hop, fits);
}

CASE(block_jacobi_15_unknowns) {
    const int cells = 27000;
    Buffer<float> inverses(cells * UNKNOWNS * UNKNOWNS, Noise{}), residuals(cells * UNKNOWNS, Noise{});
    Buffer<float> corrections(cells * UNKNOWNS);
    apply_block_jacobi<<<blocks_for(cells, 64), 64>>>(inverses, residuals, cells, corrections);
}

CASE(photo_thumbnail_9003_byte_rows) {
    const int photo_width = 3001, photo_height = 2003, pitch = 3 * photo_width;
    const int width = (photo_width - TENT) / SHRINK + 1, height = (photo_height - TENT) / SHRINK + 1;
    Buffer<uint8_t> photo(random_bytes(pitch * photo_height, 32));
    Buffer<uchar4> thumbnail(width * height);
    const dim3 grid(blocks_for(width, 32), blocks_for(height, 4));
    shrink_photo<<<grid, dim3(32, 4)>>>(photo, pitch, width, height, thumbnail);
}

CASE(colour_grading_cube_17_knots) {
    const int width = 1600, height = 900;
    std::mt19937 next(33);
    std::vector<uchar4> pixels(width * height);
    // Gradients with grain, so that a warp's pixels fall in a handful of neighbouring cells.
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < width; ++x) {
            unsigned grain = next();
            pixels[y * width + x] = make_uchar4(x / 8 + (grain & 31), y / 5 + (grain >> 8 & 31),
                                                (x + 2 * y) / 3 % 220 + (grain >> 16 & 31), 255);
        }
    Buffer<uchar4> frame(pixels), graded(pixels.size());
    Buffer<float> cube(KNOTS * KNOTS * KNOTS * 3, Noise{});
    grade_colours<<<528, 512>>>(frame, width * height, cube, graded);
}
