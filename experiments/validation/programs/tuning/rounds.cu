// Loops of uneven length, and cooperative, double-precision, constant-table and streaming kernels.
#include "../harness.cuh"

namespace {

// Lengths from `least` to `most` with a heavy tail: about one in n is over n times `least`.
std::vector<int> heavy_lengths(size_t count, int least, int most, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> lengths(count);
    for (int& length : lengths) length = std::min(most, least * 65536 / int(next() % 65536 + 1));
    return lengths;
}

// Where each item starts when they are laid end to end, and the total at the back.
std::vector<int> starts_of(const std::vector<int>& lengths) {
    std::vector<int> starts(1, 0);
    for (int length : lengths) starts.push_back(starts.back() + length);
    return starts;
}

__device__ unsigned next_random(unsigned& state) {
    state = state * 1664525u + 1013904223u;
    return state >> 8;
}

// Plays roulette with doubling stakes until the purse is empty, has doubled, or the evening ends.
__global__ void play_martingale(const int* purses, int2* outcomes, int count) {
    int player = thread_index();
    if (player >= count) return;
    unsigned state = player * 2654435761u;
    int purse = purses[player], goal = 2 * purse, stake = 1, spins = 0;
    while (purse > 0 && purse < goal && spins < 400) {
        ++spins;
        if (next_random(state) % 37 < 18) {
            purse += stake;
            stake = 1;
        } else {
            purse -= stake;
            stake = min(2 * stake, purse);
        }
    }
    outcomes[player] = make_int2(purse, spins);
}

// Wraps each paragraph's words greedily, a thread to a paragraph, and stores where its lines break.
__global__ void wrap_paragraphs(const int* starts, const int* widths, int* breaks, int* lines, int count) {
    int paragraph = thread_index();
    if (paragraph >= count) return;
    int first = starts[paragraph], last = starts[paragraph + 1], filled = 0, made = 0;
    for (int word = first; word < last; ++word) {
        int width = widths[word] + 2;
        if (filled + width > 60) {
            breaks[first + made++] = word;
            filled = 0;
        }
        filled += width;
    }
    lines[paragraph] = made + 1;
}

// Moves a depot towards the geometric median of a block's customers until it settles.
__global__ void place_depots(const float2* customers, const int* precisions, float2* depots) {
    __shared__ float3 partial[4];
    float2 customer = customers[thread_index()], depot = make_float2(0, 0);
    float tolerance = exp2f(-2.f - precisions[blockIdx.x]);
    for (int round = 0; round < 40; ++round) {
        float dx = customer.x - depot.x, dy = customer.y - depot.y, weight = rsqrtf(dx * dx + dy * dy + 1e-6f);
        float3 sums = make_float3(warp_sum(weight * dx), warp_sum(weight * dy), warp_sum(weight));
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sums;
        __syncthreads();
        float x = 0, y = 0, total = 0;
        for (float3 part : partial) x += part.x, y += part.y, total += part.z;
        x /= total, y /= total;
        depot.x += x, depot.y += y;
        if (__syncthreads_and(fabsf(x) + fabsf(y) < tolerance)) break;
    }
    if (threadIdx.x == 0) depots[blockIdx.x] = depot;
}

// Finds the rank of 20 by 20 bit matrices, keeping each thread's basis in shared memory.
__global__ void rank_bit_matrices(const int* rows, int* ranks) {
    __shared__ unsigned basis[20][64];
    for (int bit = 0; bit < 20; ++bit) basis[bit][threadIdx.x] = 0;
    int rank = 0;
    for (int index = 0; index < 20; ++index) {
        unsigned row = rows[index * thread_count() + thread_index()];
        while (row) {
            int top = 31 - __clz(row);
            unsigned pivot = basis[top][threadIdx.x];
            if (!pivot) {
                basis[top][threadIdx.x] = row;
                ++rank;
                break;
            }
            row ^= pivot;
        }
    }
    ranks[thread_index()] = rank;
}

// Makes each dose-response curve monotone by pooling neighbours that are out of order.
__global__ void pool_violators(const float* responses, int doses, float2* summaries, int count) {
    int curve = thread_index();
    if (curve >= count) return;
    float2 pools[40];
    int depth = 0;
    for (int dose = 0; dose < doses; ++dose) {
        float2 pool = make_float2(responses[dose * count + curve] + 0.03f * dose, 1);
        while (depth > 0 && pools[depth - 1].x * pool.y > pool.x * pools[depth - 1].y) {
            --depth;
            pool.x += pools[depth].x;
            pool.y += pools[depth].y;
        }
        pools[depth++] = pool;
    }
    summaries[curve] = make_float2(pools[depth / 2].x / pools[depth / 2].y, depth);
}

// Scores candidate lines against a point set, a warp to a line, giving up once too many points have missed.
__global__ void score_lines(const float2* points, int count, const int* allowances, int* inliers) {
    int line = thread_index() / 32, lane = threadIdx.x % 32;
    float slope = (line % 97 - 48) / 64.f;
    int allowed = allowances[line], hits = 0, misses = 0;
    for (int first = 0; first < count && misses < allowed; first += 32) {
        float2 point = points[first + lane];
        int near = __popc(__ballot_sync(~0u, fabsf(point.y - 1 - slope * (point.x - 1)) < 0.25f));
        hits += near;
        misses += 32 - near;
    }
    if (lane == 0) inliers[line] = hits;
}

// Counts the whole dies that fit on a round wafer, narrowing the span row by row.
__global__ void count_dies(const int* radii, const int* sizes, int2* counts, int count) {
    int layout = thread_index();
    if (layout >= count) return;
    int radius = radii[layout], width = 3 + sizes[layout] % 8, height = 3 + sizes[layout] / 8;
    int across = radius / width, dies = 0, wasted = 0;
    for (int y = height; y <= radius; y += height) {
        while (across > 0 && across * width * across * width + y * y > radius * radius) {
            --across;
            ++wasted;
        }
        if (across == 0) break;
        dies += 4 * across;
    }
    counts[layout] = make_int2(dies, wasted);
}

// Solves for 31 linear-prediction coefficients by the Levinson recursion, a lane to a coefficient.
__global__ void predict_frames(const float* correlations, float* coefficients) {
    int lane = threadIdx.x % 32;
    float correlation = lane ? 0.01f * correlations[thread_index()] : 1, coefficient = lane == 0, error = 1;
    for (int order = 1; order < 32; ++order) {
        int mirror = (order - lane) & 31;
        float reflection = -warp_sum(coefficient * __shfl_sync(~0u, correlation, mirror)) / error;
        float opposite = __shfl_sync(~0u, coefficient, mirror);
        if (lane <= order) coefficient += reflection * opposite;
        error *= 1 - reflection * reflection;
    }
    coefficients[thread_index()] = coefficient;
}

// Finds the molar volume and fugacity of a real gas by Newton steps on a cubic equation of state.
__global__ void solve_gas(const double* pressures, const double* temperatures, double2* states, int count) {
    int cell = thread_index();
    if (cell >= count) return;
    double pressure = pressures[cell], temperature = 1 + temperatures[cell];
    double a = 0.42748 * pressure / (temperature * temperature * sqrt(temperature));
    double b = 0.08664 * pressure / temperature, linear = a - b - b * b, z = 1;
    for (int step = 0; step < 5; ++step) z -= (((z - 1) * z + linear) * z - a * b) / ((3 * z - 2) * z + linear);
    double fugacity = exp(z - 1 - log(z - b) - a / b * log1p(b / z));
    states[cell] = make_double2(z * temperature / pressure, fugacity);
}

__constant__ float4 inks[600];

// Finds the nearest catalogue ink to each colour; the four threads of a colour take every fourth ink.
__global__ void match_inks(const float4* colours, int* matches) {
    float4 colour = colours[thread_index() / 4];
    unsigned nearest = ~0u;
    for (int index = threadIdx.x % 4; index < 600; index += 4) {
        float4 ink = inks[index];
        float red = ink.x - colour.x, green = ink.y - colour.y, blue = ink.z - colour.z;
        nearest = min(nearest, (__float_as_uint(red * red + green * green + blue * blue + ink.w) & ~1023u) | index);
    }
    for (int distance = 2; distance; distance /= 2) nearest = min(nearest, __shfl_xor_sync(~0u, nearest, distance));
    if (threadIdx.x % 4 == 0) matches[thread_index() / 4] = nearest & 1023;
}

// Folds a new forecast into the running mean and variance of an ensemble.
__global__ void fold_member(const float2* member, float4* moments, float share, int count) {
    int pair = thread_index();
    if (pair >= count) return;
    float2 value = member[pair];
    float4 kept = moments[pair];
    float first = value.x - kept.x, second = value.y - kept.z;
    kept.x += share * first;
    kept.z += share * second;
    kept.y += first * (value.x - kept.x);
    kept.w += second * (value.y - kept.z);
    moments[pair] = kept;
}

// Spreads distances from obstacles across a 32 by 32 tile of a robot's map in 12 rounds.
__global__ void inflate_obstacles(const float* occupancy, float* clearance, int width) {
    __shared__ float tile[2][34][34];
    int x = threadIdx.x + 1, y = threadIdx.y + 1;
    for (int i = threadIdx.y * 32 + threadIdx.x; i < 2 * 34 * 34; i += 1024) tile[i / 1156][i / 34 % 34][i % 34] = 99;
    __syncthreads();
    int cell = (blockIdx.y * 32 + threadIdx.y) * width + blockIdx.x * 32 + threadIdx.x;
    float distance = occupancy[cell] > 1.48f ? 0 : 99;
    for (int round = 0; round < 12; ++round) {
        float(*map)[34] = tile[round & 1];
        map[y][x] = distance;
        __syncthreads();
        float side = fminf(fminf(map[y][x - 1], map[y][x + 1]), fminf(map[y - 1][x], map[y + 1][x]));
        float corner = fminf(fminf(map[y - 1][x - 1], map[y - 1][x + 1]), fminf(map[y + 1][x - 1], map[y + 1][x + 1]));
        distance = fminf(distance, fminf(side + 1, corner + 1.4142f));
    }
    clearance[cell] = distance;
}

// Takes the bitwise majority of three copies of a memory image, and counts each warp's disagreeing bits.
__global__ void vote_copies(const uint2* copies, uint2* voted, int* upsets, int count) {
    int flipped = 0;
    for (int word = thread_index(); word < count; word += thread_count()) {
        uint2 a = copies[word], b = copies[count + word], c = copies[2 * count + word];
        voted[word] = make_uint2((a.x & b.x) | (c.x & (a.x | b.x)), (a.y & b.y) | (c.y & (a.y | b.y)));
        flipped += __popc((a.x ^ b.x) | (a.x ^ c.x)) + __popc((a.y ^ b.y) | (a.y ^ c.y));
    }
    flipped = __reduce_add_sync(~0u, flipped);
    if (threadIdx.x % 32 == 0) upsets[thread_index() / 32] = flipped;
}

}  // namespace

CASE(roulette_doubling_stakes) {
    const int count = 60000;
    Buffer<int> purses(heavy_lengths(count, 4, 300, 31));
    Buffer<int2> outcomes(count);
    play_martingale<<<blocks_for(count, 224), 224>>>(purses, outcomes, count);
}

CASE(paragraph_word_wrap) {
    const int count = 18000;
    std::vector<int> offsets = starts_of(heavy_lengths(count, 8, 260, 32));
    Buffer<int> starts(offsets), widths(random_integers(offsets.back(), 11, 33)), breaks(offsets.back()), lines(count);
    wrap_paragraphs<<<blocks_for(count, 96), 96>>>(starts, widths, breaks, lines, count);
}

CASE(depot_geometric_medians) {
    const int regions = 2200;
    Buffer<float> customers(regions * 128 * 2, Noise{});
    Buffer<int> precisions(heavy_lengths(regions, 2, 18, 34));
    Buffer<float2> depots(regions);
    place_depots<<<regions, 128>>>(customers.as<float2>(), precisions, depots);
}

CASE(bit_matrix_ranks) {
    const int count = 4992;
    Buffer<int> rows(random_integers(count * 20, 1 << 20, 35)), ranks(count);
    rank_bit_matrices<<<count / 64, 64>>>(rows, ranks);
}

CASE(isotonic_dose_curves) {
    const int count = 5000, doses = 40;
    Buffer<float> responses(count * doses, Noise{});
    Buffer<float2> summaries(count);
    pool_violators<<<blocks_for(count, 32), 32>>>(responses, doses, summaries, count);
}

CASE(line_hypothesis_bailouts) {
    const int lines = 1600, count = 6144;
    Buffer<float> points(2 * count, Noise{});
    Buffer<int> allowances(heavy_lengths(lines, 40, 4000, 36)), inliers(lines);
    score_lines<<<lines / 16, 512>>>(points.as<float2>(), count, allowances, inliers);
}

CASE(wafer_die_counts) {
    const int count = 50000;
    Buffer<int> radii(heavy_lengths(count, 40, 900, 37)), sizes(random_integers(count, 64, 38));
    Buffer<int2> counts(count);
    count_dies<<<blocks_for(count, 640), 640>>>(radii, sizes, counts, count);
}

CASE(levinson_speech_frames) {
    const int frames = 10000;
    Buffer<float> correlations(frames * 32, Noise{}), coefficients(frames * 32);
    predict_frames<<<frames / 2, 64>>>(correlations, coefficients);
}

CASE(real_gas_fugacities) {
    const int count = 640000;
    Buffer<double> inputs(2 * count, Noise{});
    Buffer<double2> states(count);
    solve_gas<<<blocks_for(count, 288), 288>>>(inputs, inputs.as<double>() + count, states, count);
}

CASE(ink_catalogue_matching) {
    const int count = 12672;
    check(cudaMemcpyToSymbol(inks, noise<float>().data() + 500000, 600 * sizeof(float4)));
    Buffer<float> colours(4 * count, Noise{});
    Buffer<int> matches(count);
    match_inks<<<count * 4 / 384, 384>>>(colours.as<float4>(), matches);
}

CASE(ensemble_running_moments) {
    const int count = 3200000;
    Buffer<float> member(2 * count, Noise{}), moments(4 * count, Noise{});
    fold_member<<<blocks_for(count, 128), 128>>>(member.as<float2>(), moments.as<float4>(), 0.125f, count);
}

CASE(costmap_obstacle_inflation) {
    const int width = 1056, height = 800;
    Buffer<float> occupancy(width * height, Noise{}), clearance(width * height);
    inflate_obstacles<<<dim3(width / 32, height / 32), dim3(32, 32)>>>(occupancy, clearance, width);
}

CASE(triple_redundancy_vote) {
    const int count = 2900000, blocks = 396, block = 448;
    Buffer<float> copies(6 * size_t(count), Noise{});
    Buffer<uint2> voted(count);
    Buffer<int> upsets(blocks * block / 32);
    vote_copies<<<blocks, block>>>(copies.as<uint2>(), voted, upsets, count);
}
