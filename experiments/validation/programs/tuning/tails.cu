// Loops with uneven, heavy-tailed trip counts, and integer atomics on skewed keys.
#include "../harness.cuh"

namespace {

// Counts from `least` to `most`; the share of them above x is about least / x.
std::vector<int> heavy_tailed(size_t count, int least, int most, uint32_t seed) {
    std::vector<int> values = random_integers(count, 65536, seed);
    for (int& value : values) value = std::min(most, least * 65536 / (value + 1));
    return values;
}

// Keys below 2^bits in which every power-of-two band is equally likely, so small keys are very common.
std::vector<int> skewed_keys(size_t count, int bits, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> keys(count);
    for (int& key : keys) {
        const uint32_t band = 1u << (next() % bits);
        key = int(band - 1 + next() % band);
    }
    return keys;
}

__device__ unsigned scramble(unsigned x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

constexpr int MAX_NESTING = 24;

// Finds each document's first badly nested tag. Even tags open; the next odd number closes them.
__global__ void check_nesting(const uint8_t* tags, const int* starts, int* first_error) {
    const int document = thread_index(), end = starts[document + 1];
    uint8_t open[MAX_NESTING];
    int depth = 0, at = starts[document];
    for (; at < end; ++at) {
        const uint8_t tag = tags[at];
        if (tag % 2 == 0) {
            if (depth == MAX_NESTING) break;
            open[depth++] = tag;
        } else if (depth == 0 || open[--depth] != tag - 1) {
            break;
        }
    }
    first_error[document] = at < end ? at : -1;
}

// Measures the period of the continued fraction of each number's square root.
__global__ void root_periods(int* periods) {
    const unsigned number = thread_index() + 2, root = unsigned(sqrtf(number + 0.5f));
    int period = 0;
    if (root * root != number) {
        unsigned offset = 0, divisor = 1, term = root;
        while (term != 2 * root && period < 1000) {
            offset = divisor * term - offset;
            divisor = (number - offset * offset) / divisor;
            term = (root + offset) / divisor;
            ++period;
        }
    }
    periods[thread_index()] = period;
}

constexpr int AGENTS = 6, SHIFTS_PER_BLOCK = 160;

// Plays one call-centre shift per thread: a call goes to the first free agent, or is lost if all are busy.
__global__ void play_shifts(const int* calls, int* lost_calls) {
    __shared__ int busy_until[AGENTS][SHIFTS_PER_BLOCK];
    const int shift = thread_index(), count = calls[shift];
    for (int agent = 0; agent < AGENTS; ++agent) busy_until[agent][threadIdx.x] = 0;
    int now = 0, lost = 0;
    for (int call = 0; call < count; ++call) {
        const unsigned draw = scramble(shift * 1024 + call);
        now += draw % 64;
        int agent = 0;
        while (agent < AGENTS && busy_until[agent][threadIdx.x] > now) ++agent;
        if (agent == AGENTS) ++lost;
        else busy_until[agent][threadIdx.x] = now + 10 + (draw >> 24);
    }
    lost_calls[shift] = lost;
}

// A warp estimates the sky level of a 128-pixel patch, rejecting outliers until no more are found.
__global__ void clip_outliers(const float4* pixels, float* levels) {
    const float4 loaded = pixels[thread_index()];
    const float values[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
    float mean = 0, reach = 1e30f, kept_before = -1;
    for (int round = 0; round < 64; ++round) {
        float kept = 0, sum = 0, squares = 0;
        for (float value : values) {
            if (fabsf(value - mean) > reach) continue;
            kept += 1;
            sum += value;
            squares += value * value;
        }
        kept = warp_sum(kept);
        if (kept == kept_before || kept < 8) break;
        kept_before = kept;
        mean = warp_sum(sum) / kept;
        reach = 1.9f * sqrtf(fmaxf(warp_sum(squares) / kept - mean * mean, 1e-6f));
    }
    if (threadIdx.x % 32 == 0) levels[thread_index() / 32] = mean;
}

constexpr int OUTLINE_POINTS = 96;

// A block smooths one closed outline for as many passes as that outline asks for.
__global__ void smooth_outlines(const int* passes, float2* points) {
    __shared__ float2 ring[2][OUTLINE_POINTS];
    const int own = threadIdx.x, count = passes[blockIdx.x];
    const int before = (own + OUTLINE_POINTS - 1) % OUTLINE_POINTS, after = (own + 1) % OUTLINE_POINTS;
    float2 point = points[thread_index()];
    for (int pass = 0; pass < count; ++pass) {
        ring[pass & 1][own] = point;
        __syncthreads();
        const float2 left = ring[pass & 1][before], right = ring[pass & 1][after];
        point.x = 0.5f * point.x + 0.25f * (left.x + right.x);
        point.y = 0.5f * point.y + 0.25f * (left.y + right.y);
    }
    points[thread_index()] = point;
}

// For each flight offer, finds the first offer in its block that is better in all three respects.
__global__ void find_better_offers(const float4* offers, int* beaten_by) {
    const float4* rivals = offers + blockIdx.x * blockDim.x;
    const float4 own = rivals[threadIdx.x];
    int better = -1;
    for (int rival = 0; rival < blockDim.x; ++rival) {
        const float4 other = rivals[rival];
        if ((other.x < own.x) & (other.y < own.y) & (other.z < own.z)) {
            better = rival;
            break;
        }
    }
    beaten_by[thread_index()] = better;
}

constexpr int CANVAS = 4096;

// Draws one line per thread with Bresenham's algorithm.
__global__ void draw_lines(const int4* lines, uint8_t* canvas) {
    const int4 line = lines[thread_index()];
    const int width = abs(line.z - line.x), height = abs(line.w - line.y);
    const int step_x = line.x < line.z ? 1 : -1, step_y = line.y < line.w ? 1 : -1;
    int x = line.x, y = line.y, error = width - height;
    for (int left = max(width, height); left >= 0; --left) {
        canvas[y * CANVAS + x] = 255;
        const int doubled = 2 * error;
        if (doubled > -height) {
            error -= height;
            x += step_x;
        }
        if (doubled < width) {
            error += width;
            y += step_y;
        }
    }
}

constexpr int MAX_FACTORIAL = 120, MAX_LIMBS = 24;

// Computes n! exactly in 32-bit limbs and counts its set bits. 120! takes 21 limbs.
__global__ void factorial_bits(const int* arguments, int* set_bits) {
    const int n = arguments[thread_index()];
    unsigned limbs[MAX_LIMBS];
    limbs[0] = 1;
    int used = 1, total = 0;
    for (unsigned factor = 2; factor <= n; ++factor) {
        unsigned carry = 0;
        for (int limb = 0; limb < used; ++limb) {
            const uint64_t product = uint64_t(limbs[limb]) * factor + carry;
            limbs[limb] = unsigned(product);
            carry = unsigned(product >> 32);
        }
        if (carry) limbs[used++] = carry;
    }
    for (int limb = 0; limb < used; ++limb) total += __popc(limbs[limb]);
    set_bits[thread_index()] = total;
}

constexpr int SKETCH_ROWS = 4, SKETCH_WIDTH = 65536;

// Counts each queried domain in a count-min sketch and reports how often it had been seen before.
__global__ void update_sketch(const int* domains, unsigned* sketch, unsigned* estimates) {
    const unsigned domain = domains[thread_index()];
    unsigned estimate = ~0u;
    for (int row = 0; row < SKETCH_ROWS; ++row) {
        const unsigned column = scramble(domain * SKETCH_ROWS + row) % SKETCH_WIDTH;
        estimate = min(estimate, atomicAdd(&sketch[row * SKETCH_WIDTH + column], 1u));
    }
    estimates[thread_index()] = estimate;
}

constexpr int FREEZERS = 512;

// Finds each freezer's lowest and highest reading, first in shared memory and then across blocks.
__global__ void temperature_ranges(const int* freezers, const int* readings, int count, int* lowest, int* highest) {
    __shared__ int low[FREEZERS], high[FREEZERS];
    for (int freezer = threadIdx.x; freezer < FREEZERS; freezer += blockDim.x) {
        low[freezer] = INT32_MAX;
        high[freezer] = INT32_MIN;
    }
    __syncthreads();
    for (int i = thread_index(); i < count; i += thread_count()) {
        const int freezer = freezers[i], reading = readings[i];
        atomicMin(&low[freezer], reading);
        atomicMax(&high[freezer], reading);
    }
    __syncthreads();
    for (int freezer = threadIdx.x; freezer < FREEZERS; freezer += blockDim.x) {
        atomicMin(&lowest[freezer], low[freezer]);
        atomicMax(&highest[freezer], high[freezer]);
    }
}

// Adds each ballot's share-weighted points to its three ranked candidates, held in one byte each.
__global__ void borda_count(const int* ballots, const int* shares, unsigned long long* scores) {
    const int ballot = ballots[thread_index()];
    const unsigned long long weight = shares[thread_index()];
    for (int rank = 0; rank < 3; ++rank) {
        const int candidate = (ballot >> (8 * rank)) & 255;
        atomicAdd(&scores[candidate], weight * (3 - rank));
    }
}

constexpr int PALLETS = 32, PARCELS_PER_LORRY = 64;

// A one-warp block loads a lorry, noting how much weight lies under each parcel on its pallet.
__global__ void stack_parcels(const int* pallets, const int* weights, unsigned long long* weight_below) {
    __shared__ unsigned long long loaded[PALLETS];
    loaded[threadIdx.x] = 0;
    __syncthreads();
    for (int parcel = threadIdx.x; parcel < PARCELS_PER_LORRY; parcel += 32) {
        const int i = blockIdx.x * PARCELS_PER_LORRY + parcel;
        weight_below[i] = atomicAdd(&loaded[pallets[i]], (unsigned long long)weights[i]);
    }
}

}  // namespace

CASE(markup_nesting_checks) {
    const int documents = 12 * K;
    std::mt19937 next(11);
    std::vector<uint8_t> text;
    std::vector<int> offsets{0};
    for (int length : heavy_tailed(documents, 5, 300, 12)) {
        std::vector<uint8_t> open;
        for (int i = 0; i < length; ++i) {
            if (open.empty() || (open.size() < MAX_NESTING && next() % 2)) {
                open.push_back(uint8_t(2 * (next() % 40)));
                text.push_back(open.back());
            } else {
                text.push_back(uint8_t(open.back() + (next() % 150 ? 1 : 3)));
                open.pop_back();
            }
        }
        offsets.push_back(int(text.size()));
    }
    Buffer<uint8_t> tags(text);
    Buffer<int> starts(offsets), first_error(documents);
    check_nesting<<<documents / 128, 128>>>(tags, starts, first_error);
}

CASE(square_root_period_lengths) {
    const int numbers = 28 * K;
    Buffer<int> periods(numbers);
    root_periods<<<numbers / 64, 64>>>(periods);
}

CASE(call_centre_lost_calls) {
    const int blocks = 50, shifts = blocks * SHIFTS_PER_BLOCK;
    Buffer<int> calls(heavy_tailed(shifts, 5, 160, 13)), lost_calls(shifts);
    play_shifts<<<blocks, SHIFTS_PER_BLOCK>>>(calls, lost_calls);
}

CASE(sigma_clipped_sky_levels) {
    const int patches = 5600;
    const std::vector<int> counts = heavy_tailed(patches * 128, 200, 60000, 14);
    Buffer<float> pixels(std::vector<float>(counts.begin(), counts.end())), levels(patches);
    clip_outliers<<<patches / 14, 14 * 32>>>(pixels.as<float4>(), levels);
}

CASE(outline_smoothing_passes) {
    const int outlines = 7000;
    Buffer<int> passes(heavy_tailed(outlines, 3, 320, 15));
    Buffer<float> points(2 * outlines * OUTLINE_POINTS, Noise{});
    smooth_outlines<<<outlines, OUTLINE_POINTS>>>(passes, points.as<float2>());
}

CASE(pareto_flight_offers) {
    const int searches = 36, offers_each = 320;
    Buffer<float> offers(4 * searches * offers_each, Noise{});
    Buffer<int> beaten_by(searches * offers_each);
    find_better_offers<<<searches, offers_each>>>(offers.as<float4>(), beaten_by);
}

CASE(bresenham_map_lines) {
    const int count = 16 * K, longest = 900;
    std::mt19937 next(16);
    std::vector<int4> made;
    for (int length : heavy_tailed(count, 6, longest, 17)) {
        const int x = longest + int(next() % (CANVAS - 2 * longest));
        const int y = longest + int(next() % (CANVAS - 2 * longest));
        const int along = next() % 2 ? length : -length, across = int(next() % (2 * length + 1)) - length;
        made.push_back(next() % 2 ? int4{x, y, x + along, y + across} : int4{x, y, x + across, y + along});
    }
    Buffer<int4> lines(made);
    Buffer<uint8_t> canvas(CANVAS * CANVAS, Zeros{});
    draw_lines<<<count / 32, 32>>>(lines, canvas);
}

CASE(exact_factorial_limbs) {
    const int count = 10 * K;
    Buffer<int> arguments(heavy_tailed(count, 4, MAX_FACTORIAL, 18)), set_bits(count);
    factorial_bits<<<count / 256, 256>>>(arguments, set_bits);
}

CASE(dns_count_min_estimates) {
    const int queries = 160 * K;
    Buffer<int> domains(skewed_keys(queries, 20, 19));
    Buffer<unsigned> sketch(SKETCH_ROWS * SKETCH_WIDTH, Zeros{}), estimates(queries);
    update_sketch<<<queries / 512, 512>>>(domains, sketch, estimates);
}

CASE(freezer_temperature_ranges) {
    const int count = 350000;
    Buffer<int> freezers(skewed_keys(count, 9, 20)), readings(random_integers(count, 4000, 21));
    Buffer<int> lowest(std::vector<int>(FREEZERS, INT32_MAX)), highest(FREEZERS, Zeros{});
    temperature_ranges<<<28, 192>>>(freezers, readings, count, lowest, highest);
}

CASE(shareholder_borda_count) {
    const int count = 32 * K, candidates = 23;
    std::mt19937 next(22);
    std::vector<int> made(count);
    for (int& ballot : made) {
        const int one = next() % candidates, other = next() % candidates, first = std::min(one, other);
        const int second = (first + 1 + next() % 11) % candidates, third = (first + 12 + next() % 11) % candidates;
        ballot = first | second << 8 | third << 16;
    }
    Buffer<int> ballots(made), shares(heavy_tailed(count, 100, 1000000, 23));
    Buffer<unsigned long long> scores(candidates, Zeros{});
    borda_count<<<count / 1024, 1024>>>(ballots, shares, scores);
}

CASE(pallet_stack_weights) {
    const int lorries = 11000, parcels = lorries * PARCELS_PER_LORRY;
    Buffer<int> pallets(skewed_keys(parcels, 5, 24)), weights(random_integers(parcels, 30000000, 25));
    Buffer<unsigned long long> weight_below(parcels);
    stack_parcels<<<lorries, 32>>>(pallets, weights, weight_below);
}
