// Fourteen real jobs: six with scattered integer atomics, five with L1 hits at awkward strides, three of other kinds.
#include "../harness.cuh"

namespace {

using u64 = unsigned long long;

template <typename T>
std::vector<T> random_values(size_t count, uint32_t below, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(next() % below);
    return values;
}

// Squaring a uniform fraction makes the low indices the popular ones.
std::vector<int> skewed_indices(size_t count, uint32_t below, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> values(count);
    for (int& value : values) {
        double fraction = next() / 4294967296.0;
        value = int(fraction * fraction * below);
    }
    return values;
}

// A parent's index is never above its child's, so the walk ends.
__device__ int find_root(const int* parent, int node) {
    for (int above = parent[node]; above < node; above = parent[node]) node = above;
    return node;
}

// Merges the circles of each pair of friends in a union-find forest, and marks the links that joined two circles.
__global__ void unite_friends(const int2* links, int count, int* parent, uint8_t* joined) {
    int i = thread_index();
    if (i >= count) return;
    int2 link = links[i];
    int a = find_root(parent, link.x), b = find_root(parent, link.y);
    // Each failed attempt lowers the larger of the two indices.
    while (a != b) {
        int high = max(a, b), low = min(a, b);
        int seen = atomicCAS(&parent[high], high, low);
        if (seen == high) break;
        a = find_root(parent, seen);
        b = low;
    }
    joined[i] = a != b;
}

// Counts the traces of a seismic survey whose source-receiver midpoint lies in each bin of the map; a block per shot.
__global__ void count_fold(const float2* shots, const float2* offsets, int channels, float bins_per_metre, int side,
                           unsigned* fold) {
    float2 shot = shots[blockIdx.x];
    for (int channel = threadIdx.x; channel < channels; channel += blockDim.x) {
        float2 offset = offsets[blockIdx.x * channels + channel];
        int x = __float2int_rd((shot.x + 0.5f * offset.x) * bins_per_metre);
        int y = __float2int_rd((shot.y + 0.5f * offset.y) * bins_per_metre);
        if (x >= 0 && x < side && y >= 0 && y < side) atomicAdd(&fold[y * side + x], 1u);
    }
}

// Finds the finest mip level that any pixel asks of each page of a 256 x 256 page virtual texture.
__global__ void request_mips(const ushort4* feedback, int width, int height, int* finest) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    ushort4 pixel = feedback[y * width + x];  // u, v, footprint in texels, covered
    if (!pixel.w) return;
    atomicMin(&finest[(pixel.y >> 8) * 256 + (pixel.x >> 8)], 31 - __clz(pixel.z | 1));
}

// Charges each write to its owner's disk quota, and takes the charge back if it passes the limit.
__global__ void charge_quotas(const int* owners, const unsigned* sizes, int count, u64 limit, u64* used,
                              uint8_t* accepted) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        u64 charge = (u64(sizes[i]) + 4095) & ~4095ull;
        u64* account = &used[owners[i]];
        bool fits = atomicAdd(account, charge) + charge <= limit;
        if (!fits) atomicAdd(account, 0 - charge);
        accepted[i] = fits;
    }
}

// Forbids each newly coloured vertex's colour to all its neighbours; eight lanes share a vertex.
__global__ void forbid_colours(const int* starts, const int* neighbours, const uint8_t* colours, int count,
                               u64* forbidden) {
    int vertex = thread_index() / 8;
    if (vertex >= count) return;
    u64 bit = 1ull << colours[vertex];
    int end = starts[vertex + 1];
    for (int edge = starts[vertex] + threadIdx.x % 8; edge < end; edge += 8)
        atomicOr(&forbidden[neighbours[edge]], bit);
}

// Counts requests per viewer and campaign in hashed 16-bit counters, and writes a bit for those still under the cap.
__global__ void cap_frequencies(const unsigned* viewers, const uint16_t* campaigns, int count, int slot_bits,
                                unsigned cap, unsigned* counter_pairs, unsigned* show) {
    int i = thread_index();
    bool under = false;
    if (i < count) {
        u64 key = (u64(campaigns[i]) << 32 | viewers[i]) * 0x9e3779b97f4a7c15ull;
        unsigned slot = unsigned((key ^ key >> 29) * 0xbf58476d1ce4e5b9ull >> (64 - slot_bits));
        unsigned shift = slot % 2 * 16;
        under = (atomicAdd(&counter_pairs[slot / 2], 1u << shift) >> shift & 0xffff) < cap;
    }
    unsigned votes = __ballot_sync(~0u, under);
    if (i < count && i % 32 == 0) show[i / 32] = votes;
}

constexpr int BOWLING_BALLS = 21;

// Scores ten-pin bowling games stored as two bytes a frame and three for the last.
__global__ void score_games(const uint8_t* pins, int games, uint16_t* scores) {
    int game = thread_index();
    if (game >= games) return;
    const uint8_t* ball = pins + game * BOWLING_BALLS;
    int score = ball[18] + ball[19] + ball[20];
    for (int frame = 0; frame < 9; ++frame, ball += 2) {
        int down = ball[0] + ball[1];
        score += down;
        if (down == 10) score += ball[2];
        if (ball[0] == 10) score += ball[2] == 10 && frame < 8 ? ball[4] : ball[3];
    }
    scores[game] = uint16_t(score);
}

// Computes the Mann-Kendall trend score of each weather station's yearly rainfall.
__global__ void mann_kendall(const float* rainfall, int stations, int years, float* z_scores) {
    int station = thread_index();
    if (station >= stations) return;
    const float* series = rainfall + station * years;
    int sum = 0;
    for (int late = 1; late < years; ++late) {
        float value = series[late];
        for (int early = 0; early < late; ++early) sum += (value > series[early]) - (value < series[early]);
    }
    float variance = years * (years - 1) * (2 * years + 5) / 18.0f;
    z_scores[station] = (sum - (sum > 0) + (sum < 0)) * rsqrtf(variance);
}

constexpr int LENSLET_PIXELS = 14;

// Finds the centroid of the light above half the peak behind each lenslet of a Shack-Hartmann wavefront sensor.
__global__ void centroid_spots(const uint16_t* frames, int lenslets, float2* centroids) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= lenslets || y >= lenslets) return;
    int width = lenslets * LENSLET_PIXELS, lenslet_row = blockIdx.z * lenslets + y;
    const uint16_t* spot = frames + (lenslet_row * width + x) * LENSLET_PIXELS;
    int peak = 0;
#pragma unroll 1
    for (int row = 0; row < LENSLET_PIXELS; ++row)
        for (int column = 0; column < LENSLET_PIXELS; ++column) peak = max(peak, int(spot[row * width + column]));
    int total = 0, moment_x = 0, moment_y = 0;
#pragma unroll 1
    for (int row = 0; row < LENSLET_PIXELS; ++row)
        for (int column = 0; column < LENSLET_PIXELS; ++column) {
            int light = max(spot[row * width + column] - peak / 2, 0);
            total += light;
            moment_x += light * column;
            moment_y += light * row;
        }
    float scale = 1.0f / max(total, 1);
    centroids[lenslet_row * lenslets + x] = make_float2(moment_x * scale, moment_y * scale);
}

// Sums the neutrons scattered into each energy group of each reactor cell; a thread per row of the cell's matrix.
__global__ void scatter_neutrons(const double* cross_sections, const double* flux, int cells, int groups,
                                 double* source) {
    int row = thread_index();
    if (row >= cells * groups) return;
    const double* cell_flux = flux + row / groups * groups;
    double sum = 0;
    for (int from = 0; from < groups; ++from) sum += cross_sections[row * groups + from] * cell_flux[from];
    source[row] = sum;
}

__device__ float simpson_weight(int i, int points) { return i == 0 || i == points - 1 ? 1.0f : i % 2 ? 4.0f : 2.0f; }

// Integrates each hull's half-breadths into its volume and centre of buoyancy; a warp per hull, a lane per station.
__global__ void integrate_hulls(const float* half_breadths, int hulls, int stations, int waterlines, float dx, float dz,
                                float3* results) {
    int hull = thread_index() / 32, station = threadIdx.x % 32;
    if (hull >= hulls) return;
    float area = 0, moment = 0;
    if (station < stations) {
        const float* section = half_breadths + (hull * stations + station) * waterlines;
        for (int line = 0; line < waterlines; ++line) {
            float strip = simpson_weight(line, waterlines) * section[line];
            area += strip;
            moment += strip * line;
        }
    }
    float weight = simpson_weight(station, stations);
    float volume = warp_sum(weight * area), along = warp_sum(weight * area * station), up = warp_sum(weight * moment);
    if (station == 0) results[hull] = make_float3(volume * dx * dz * (2.0f / 9), along * dx / volume, up * dz / volume);
}

// Unfolds the zero-padded 3 x 3 patches of every channel into the rows of a matrix.
__global__ void unfold_patches(const float* image, int channels, int height, int width, float* columns) {
    int i = thread_index(), plane = height * width;
    if (i >= channels * plane) return;
    int channel = i / plane, pixel = i % plane, y = pixel / width, x = pixel % width;
    float* out = columns + channel * 9 * plane + pixel;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx, out += plane) {
            bool inside = y + dy >= 0 && y + dy < height && x + dx >= 0 && x + dx < width;
            *out = inside ? image[i + dy * width + dx] : 0.0f;
        }
}

constexpr int CENSUS_WIDTH = 32, CENSUS_HEIGHT = 16;

// Describes each pixel by which of the others in its 9 x 7 window are darker, for stereo matching.
__global__ void census(const uint8_t* image, int width, int height, u64* codes) {
    constexpr int COLUMNS = CENSUS_WIDTH + 8, ROWS = CENSUS_HEIGHT + 6;
    __shared__ uint8_t tile[ROWS][COLUMNS];
    int left = blockIdx.x * CENSUS_WIDTH, top = blockIdx.y * CENSUS_HEIGHT;
    for (int i = threadIdx.y * CENSUS_WIDTH + threadIdx.x; i < ROWS * COLUMNS; i += CENSUS_WIDTH * CENSUS_HEIGHT) {
        int row = i / COLUMNS, column = i % COLUMNS;
        tile[row][column] = image[min(max(top + row - 3, 0), height - 1) * width +
                                  min(max(left + column - 4, 0), width - 1)];
    }
    __syncthreads();
    int x = left + threadIdx.x, y = top + threadIdx.y;
    if (x >= width || y >= height) return;
    uint8_t centre = tile[threadIdx.y + 3][threadIdx.x + 4];
    u64 code = 0;
#pragma unroll
    for (int dy = 0; dy < 7; ++dy)
#pragma unroll
        for (int dx = 0; dx < 9; ++dx)
            if (dy != 3 || dx != 4) code = code << 1 | (tile[threadIdx.y + dy][threadIdx.x + dx] < centre);
    codes[y * width + x] = code;
}

// Sums the gradients of batch normalization's scale and bias; a block per channel.
__global__ void batch_norm_gradients(const float* input, const float* upstream, const float2* mean_and_inverse_std,
                                     int batch, int plane, float2* gradients) {
    __shared__ float2 partial[32];
    int channel = blockIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float2 statistics = mean_and_inverse_std[channel];
    float scale = 0, bias = 0;
    for (int i = threadIdx.x; i < batch * plane; i += blockDim.x) {
        int at = (i / plane * gridDim.x + channel) * plane + i % plane;
        scale += upstream[at] * (input[at] - statistics.x);
        bias += upstream[at];
    }
    float2 sums = make_float2(warp_sum(scale), warp_sum(bias));
    if (lane == 0) partial[warp] = sums;
    __syncthreads();
    if (warp) return;
    sums = lane < blockDim.x / 32 ? partial[lane] : make_float2(0, 0);
    sums = make_float2(warp_sum(sums.x) * statistics.y, warp_sum(sums.y));
    if (lane == 0) gradients[channel] = sums;
}

}  // namespace

CASE(friend_circle_unions) {
    const int people = 1000000, count = 420000;
    std::vector<int> alone(people);
    for (int i = 0; i < people; ++i) alone[i] = i;
    Buffer<int> links(random_integers(2 * count, people, 11)), parent(alone);
    Buffer<uint8_t> joined(count);
    unite_friends<<<blocks_for(count), 256>>>(links.as<int2>(), count, parent, joined);
}

CASE(seismic_midpoint_fold) {
    const int lines = 40, shots_per_line = 45, channels = 1200, side = 640;
    std::mt19937 next(12);
    std::vector<float2> positions, spreads;
    for (int line = 0; line < lines; ++line)
        for (int shot = 0; shot < shots_per_line; ++shot) {
            positions.push_back(make_float2(700.0f + 150 * shot, 500.0f + 180 * line));
            // Ten receiver lines of 120 channels, each receiver up to 20 m from its planned place.
            for (int channel = 0; channel < channels; ++channel) {
                float x = 50.0f * (channel % 120 - 60) + float(next() % 41) - 20;
                float y = 300.0f * (channel / 120 - 5) + float(next() % 41) - 20;
                spreads.push_back(make_float2(x, y));
            }
        }
    Buffer<float2> shots(positions), offsets(spreads);
    Buffer<unsigned> fold(side * side, Zeros{});
    count_fold<<<lines * shots_per_line, 128>>>(shots, offsets, channels, 1 / 12.5f, side, fold);
}

CASE(virtual_texture_mip_requests) {
    const int width = 1600, height = 900, patch = 12, patches_across = width / patch + 1;
    // Each small patch of the screen shows its own part of the texture at its own scale; an eighth of them are sky.
    std::vector<int> surfaces = random_integers(patches_across * (height / patch + 1), 1 << 30, 13);
    std::vector<ushort4> pixels(width * height);
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < width; ++x) {
            int surface = surfaces[y / patch * patches_across + x / patch], footprint = 1 << surface % 7;
            int u = (surface >> 3 & 0xfff) * 16 + x % patch * footprint;
            int v = (surface >> 15 & 0xfff) * 16 + y % patch * footprint;
            pixels[y * width + x] = make_ushort4(uint16_t(u), uint16_t(v), uint16_t(footprint), surface >> 27 != 0);
        }
    Buffer<ushort4> feedback(pixels);
    Buffer<int> finest(std::vector<int>(256 * 256, 16));
    request_mips<<<dim3(blocks_for(width, 16), blocks_for(height, 8)), dim3(16, 8)>>>(feedback, width, height, finest);
}

CASE(disk_quota_charges) {
    const int users = 30000, count = 750000;
    Buffer<int> owners(skewed_indices(count, users, 14));
    Buffer<unsigned> sizes(random_values<unsigned>(count, 64 * M, 15));
    Buffer<u64> used(random_values<u64>(users, 2000 * M, 16));
    Buffer<uint8_t> accepted(count);
    charge_quotas<<<528, 384>>>(owners, sizes, count, 8192 * M, used, accepted);
}

CASE(graph_colouring_forbidden_masks) {
    const int vertices = 1500000, coloured = 110000;
    std::vector<int> degrees = skewed_indices(coloured, 40, 17), offsets(coloured + 1, 0);
    for (int i = 0; i < coloured; ++i) offsets[i + 1] = offsets[i] + degrees[i] + 2;
    Buffer<int> starts(offsets), neighbours(skewed_indices(offsets.back(), vertices, 18));
    Buffer<uint8_t> colours(random_values<uint8_t>(coloured, 48, 19));
    Buffer<u64> forbidden(vertices, Zeros{});
    forbid_colours<<<blocks_for(coloured * 8, 192), 192>>>(starts, neighbours, colours, coloured, forbidden);
}

CASE(advert_frequency_caps) {
    const int count = 640000, slot_bits = 26;
    Buffer<int> viewers(skewed_indices(count, 200000, 20));
    Buffer<uint16_t> campaigns(random_values<uint16_t>(count, 12, 21));
    Buffer<unsigned> counter_pairs(size_t(1) << (slot_bits - 1), Zeros{}), show(blocks_for(count, 32));
    cap_frequencies<<<blocks_for(count, 1024), 1024>>>(viewers.as<unsigned>(), campaigns, count, slot_bits, 3,
                                                       counter_pairs, show);
}

CASE(bowling_scores_21_bytes) {
    const int games = 1400000;
    std::mt19937 next(22);
    auto roll = [&](int standing) { return uint8_t(std::min<int>(standing, next() % (standing + 4))); };
    std::vector<uint8_t> sheets(size_t(games) * BOWLING_BALLS, 0);
    for (int game = 0; game < games; ++game) {
        uint8_t* ball = &sheets[size_t(game) * BOWLING_BALLS];
        for (int frame = 0; frame < 10; ++frame) {
            ball[2 * frame] = roll(10);
            ball[2 * frame + 1] = roll(10 - ball[2 * frame]);
        }
        if (ball[18] == 10) ball[19] = roll(10);
        if (ball[18] + ball[19] >= 10) ball[20] = roll(ball[18] == 10 && ball[19] < 10 ? 10 - ball[19] : 10);
    }
    Buffer<uint8_t> pins(sheets);
    Buffer<uint16_t> scores(games);
    score_games<<<blocks_for(games, 512), 512>>>(pins, games, scores);
}

CASE(rainfall_trends_42_years) {
    const int stations = 36000, years = 42;
    Buffer<float> rainfall(stations * years, Noise{}), z_scores(stations);
    mann_kendall<<<blocks_for(stations, 96), 96>>>(rainfall, stations, years, z_scores);
}

CASE(lenslet_centroids_14_pixels) {
    const int lenslets = 80, count = 15, width = lenslets * LENSLET_PIXELS;
    Buffer<uint16_t> frames(random_values<uint16_t>(count * width * width, 4096, 23));
    Buffer<float2> centroids(count * lenslets * lenslets);
    centroid_spots<<<dim3(lenslets / 16, lenslets / 4, count), dim3(16, 4)>>>(frames, lenslets, centroids);
}

CASE(neutron_scattering_22_groups) {
    const int cells = 14000, groups = 22;
    Buffer<double> cross_sections(cells * groups * groups, Noise{}), flux(cells * groups, Noise{});
    Buffer<double> source(cells * groups);
    scatter_neutrons<<<blocks_for(cells * groups), 256>>>(cross_sections, flux, cells, groups, source);
}

CASE(hull_buoyancy_19_waterlines) {
    const int hulls = 20000, stations = 29, waterlines = 19;
    Buffer<float> half_breadths(hulls * stations * waterlines, Noise{});
    Buffer<float3> results(hulls);
    integrate_hulls<<<blocks_for(hulls * 32, 160), 160>>>(half_breadths, hulls, stations, waterlines, 0.5f, 0.1f,
                                                          results);
}

CASE(im2col_patch_unfolding) {
    const int channels = 96, height = 150, width = 150, count = channels * height * width;
    Buffer<float> image(count, Noise{}), columns(9 * count);
    unfold_patches<<<blocks_for(count, 512), 512>>>(image, channels, height, width, columns);
}

CASE(census_transform_codes) {
    const int width = 1280, height = 720;
    Buffer<uint8_t> image(random_values<uint8_t>(width * height, 256, 24));
    Buffer<u64> codes(width * height);
    dim3 grid(blocks_for(width, CENSUS_WIDTH), blocks_for(height, CENSUS_HEIGHT));
    census<<<grid, dim3(CENSUS_WIDTH, CENSUS_HEIGHT)>>>(image, width, height, codes);
}

CASE(batch_norm_weight_gradients) {
    const int batch = 24, channels = 320, plane = 28 * 28, count = batch * channels * plane;
    Buffer<float> input(count, Noise{}), upstream(count, Noise{}), statistics(2 * channels, Noise{});
    Buffer<float2> gradients(channels);
    batch_norm_gradients<<<channels, 640>>>(input, upstream, statistics.as<float2>(), batch, plane, gradients);
}
