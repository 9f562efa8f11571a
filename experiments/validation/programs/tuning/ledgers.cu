// Application kernels: tallies kept with integer atomics, odd-sized records, uneven loops and two streaming jobs.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

// Random values from low to low + span - 1. Large inputs repeat a stretch of prime length.
template <typename T>
std::vector<T> random_values(size_t count, int low, uint32_t span, uint32_t seed) {
    const size_t period = std::min<size_t>(count, 1000003);
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (size_t i = 0; i < period; ++i) values[i] = T(low + int(next() % span));
    for (size_t i = period; i < count; ++i) values[i] = values[i - period];
    return values;
}

// Counts each patent's citations and finds the latest year in which it was cited.
__global__ void tally_citations(const int* cited, const uint16_t* year, int n, int* counts, int* latest) {
    const int i = thread_index();
    if (i >= n) return;
    const int patent = cited[i];
    atomicAdd(&counts[patent], 1);
    atomicMax(&latest[patent], int(year[i]));
}

// Adds each game's result to its position's wins, draws and losses, packed as three 21-bit counters.
__global__ void tally_openings(const uint64_t* keys, const uint8_t* results, int n, unsigned long long* book,
                               int slot_bits) {
    for (int i = thread_index(); i < n; i += thread_count()) {
        const uint64_t slot = keys[i] * 0x9e3779b97f4a7c15ull >> (64 - slot_bits);
        atomicAdd(&book[slot], 1ull << (21 * results[i]));
    }
}

// Removes a list of vertices from a graph and queues the neighbours whose degree has just fallen below k.
__global__ void peel_core(const int* first_edge, const int* neighbours, int removed, int k, int* degrees,
                          int* queue, int* queued) {
    const int vertex = thread_index() / 8, lane = threadIdx.x % 8;
    if (vertex >= removed) return;
    const int end = first_edge[vertex + 1];
    for (int edge = first_edge[vertex] + lane; edge < end; edge += 8) {
        const int other = neighbours[edge];
        if (atomicSub(&degrees[other], 1) == k) queue[atomicAdd(queued, 1)] = other;
    }
}

// Marks each parcel's checkpoints as passed and flags the scans that repeat one.
__global__ void record_scans(const int* parcels, const uint8_t* checkpoints, int n, unsigned* passed,
                             uint8_t* repeated) {
    const int i = thread_index();
    if (i >= n) return;
    const unsigned bit = 1u << checkpoints[i];
    repeated[i] = (atomicOr(&passed[parcels[i]], bit) & bit) != 0;
}

struct alignas(8) Ride {
    uint16_t from, to, start_minute, minutes;
};

// Finds the net change in docked bicycles for every station and quarter of an hour.
__global__ void tally_rides(const Ride* rides, int n, int quarters, int* changes) {
    for (int i = thread_index(); i < n; i += thread_count()) {
        const Ride ride = rides[i];
        if (ride.minutes < 2) continue;
        const int left = ride.start_minute / 15, arrived = (ride.start_minute + ride.minutes) / 15;
        atomicSub(&changes[ride.from * quarters + left], 1);
        if (arrived < quarters) atomicAdd(&changes[ride.to * quarters + arrived], 1);
    }
}

constexpr int JOINTS = 17;
struct Pose {
    struct {
        float x, y, confidence;
    } joints[JOINTS];
};

// Scores each detected pose against its image's reference pose by keypoint similarity, scaled by its own extent.
__global__ void score_poses(const Pose* poses, const Pose* references, int n, int per_image, float* scores) {
    const int i = thread_index();
    if (i >= n) return;
    const Pose &pose = poses[i], &reference = references[i / per_image];
    float left = 1e30f, right = -1e30f, top = 1e30f, bottom = -1e30f;
    for (int j = 0; j < JOINTS; ++j) {
        left = fminf(left, pose.joints[j].x), right = fmaxf(right, pose.joints[j].x);
        top = fminf(top, pose.joints[j].y), bottom = fmaxf(bottom, pose.joints[j].y);
    }
    const float falloff = -8.0f / ((right - left) * (bottom - top) + 1e-6f);
    float total = 0;
    int visible = 0;
    for (int j = 0; j < JOINTS; ++j) {
        if (reference.joints[j].confidence < 0.7f) continue;
        const float dx = pose.joints[j].x - reference.joints[j].x, dy = pose.joints[j].y - reference.joints[j].y;
        total += pose.joints[j].confidence * __expf((dx * dx + dy * dy) * falloff);
        ++visible;
    }
    scores[i] = visible ? total / visible : 0.0f;
}

// Finds each gear's worst pitch error between adjacent teeth, and across a span of several teeth.
__global__ void inspect_gears(const double* deviations, int gears, int teeth, int span, double2* errors) {
    const int gear = thread_index();
    if (gear >= gears) return;
    const double* row = deviations + size_t(gear) * teeth;
    double single = 0, spanned = 0;
    for (int t = 0; t < teeth; ++t) {
        const int next = t + 1 < teeth ? t + 1 : 0, far = t + span < teeth ? t + span : t + span - teeth;
        single = fmax(single, fabs(row[next] - row[t]));
        spanned = fmax(spanned, fabs(row[far] - row[t]));
    }
    errors[gear] = make_double2(single, spanned);
}

// Counts the clues (runs of filled cells) in the rows and in the columns of each square nonogram.
__global__ void count_clues(const uint8_t* cells, int puzzles, int side, uchar2* clues) {
    const int i = thread_index();
    if (i >= puzzles * side) return;
    const uint8_t* grid = cells + size_t(i / side) * side * side;
    const int line = i % side;
    int across = 0, down = 0, left = 0, above = 0;
    for (int step = 0; step < side; ++step) {
        const int in_row = grid[line * side + step], in_column = grid[step * side + line];
        across += in_row && !left;
        down += in_column && !above;
        left = in_row, above = in_column;
    }
    clues[i] = make_uchar2(across, down);
}

// Finds the shift at which each bottle's profile best matches the mould's, by sum of absolute differences.
__global__ void align_profiles(const int16_t* profiles, const int16_t* mould, int bottles, int samples, int shifts,
                               int2* best) {
    const int bottle = thread_index();
    if (bottle >= bottles) return;
    const int16_t* row = profiles + size_t(bottle) * samples;
    int2 found = make_int2(0, INT32_MAX);
    for (int shift = 0; shift < shifts; ++shift) {
        int cost = 0;
        for (int s = 0; s <= samples - shifts; ++s) cost += abs(row[s + shift] - mould[s]);
        if (cost < found.y) found = make_int2(shift, cost);
    }
    best[bottle] = found;
}

// Solves for each investment's internal rate of return by Newton's method over its own number of cash flows.
__global__ void solve_returns(const int* first, const float* flows, const float* multiples, int n, float* rates) {
    const int i = thread_index();
    if (i >= n) return;
    const int begin = first[i], end = first[i + 1];
    const float price = 0.6f * multiples[i] * (end - begin);
    float discount = 1.0f;
    for (int round = 0; round < 20; ++round) {
        float value = 0, slope = 0;
        for (int t = end - 1; t >= begin; --t) {
            const float inner = value + flows[t];
            slope = slope * discount + inner;
            value = inner * discount;
        }
        const float step = (value - price) / slope;
        discount -= step;
        if (fabsf(step) < 1e-5f) break;
    }
    rates[i] = 1.0f / discount - 1.0f;
}

// Finds the longest RNA hairpin stem that closes a loop of three to eight bases starting at each position.
__global__ void find_hairpins(const uint8_t* bases, int n, uint8_t* stems) {
    const int i = thread_index();
    if (i >= n) return;
    int longest = 0;
    for (int loop = 3; loop <= 8; ++loop) {
        const int limit = min(40, min(i, n - i - loop));
        int stem = 0;
        while (stem < limit) {
            // A, C, G and U are 0 to 3: A-U and C-G sum to 3, and the G-U wobble pair to 5.
            const int pair = bases[i - 1 - stem] + bases[i + loop + stem];
            if (pair != 3 && pair != 5) break;
            ++stem;
        }
        longest = max(longest, stem);
    }
    stems[i] = uint8_t(longest);
}

// Keys out a green screen, removes the green spill and lays the subject over a backdrop.
__global__ void key_green(const uchar4* studio, const uchar4* backdrop, int width, int height, uchar4* out) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const uchar4 front = studio[y * width + x], back = backdrop[y * width + x];
    const float red = front.x, green = front.y, blue = front.z, other = fmaxf(red, blue);
    const float clear = __saturatef((green - other - 16.0f) * (1.0f / 64.0f)), solid = 1.0f - clear;
    out[y * width + x] = make_uchar4(solid * red + clear * back.x, solid * fminf(green, other) + clear * back.y,
                                     solid * blue + clear * back.z, 255);
}

// Averages each sentence's token vectors and scales the mean to unit length: one block a sentence.
__global__ void pool_sentences(const __half2* tokens, const int* lengths, int padded, float2* embeddings) {
    __shared__ float partial[32];
    const int length = lengths[blockIdx.x], pairs = blockDim.x;
    const __half2* column = tokens + size_t(blockIdx.x) * padded * pairs + threadIdx.x;
    float2 mean = make_float2(0, 0);
    for (int t = 0; t < length; ++t) {
        const float2 value = __half22float2(column[t * pairs]);
        mean.x += value.x, mean.y += value.y;
    }
    mean.x /= length, mean.y /= length;
    const float squares = warp_sum(mean.x * mean.x + mean.y * mean.y);
    const int lane = threadIdx.x % 32;
    if (lane == 0) partial[threadIdx.x / 32] = squares;
    __syncthreads();
    const float scale = rsqrtf(warp_sum(lane < pairs / 32 ? partial[lane] : 0.0f) + 1e-12f);
    embeddings[thread_index()] = make_float2(mean.x * scale, mean.y * scale);
}

// Offsets of consecutive lists whose lengths run from low to low + span - 1, short ones being commoner.
std::vector<int> list_offsets(int lists, int low, uint32_t span, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> first(lists + 1, 0);
    for (int i = 0; i < lists; ++i) {
        const uint32_t a = next() % span, b = next() % span;
        first[i + 1] = first[i] + low + int(std::min(a, b));
    }
    return first;
}

}  // namespace

CASE(patent_citation_tallies) {
    const int n = 480000, patents = 1500000;
    std::mt19937 next(11);
    std::vector<int> targets(n);
    for (int& target : targets) {
        const uint32_t pool = next() % 5 == 0 ? 6000 : patents;
        target = int(uint64_t(next() % pool) * 7919 % patents);
    }
    Buffer<int> cited(targets), counts(patents, Zeros{}), latest(patents, Zeros{});
    Buffer<uint16_t> year(random_values<uint16_t>(n, 1976, 48, 12));
    tally_citations<<<blocks_for(n), 256>>>(cited, year, n, counts, latest);
}

CASE(opening_book_outcomes) {
    const int n = 900000, slot_bits = 21;
    std::mt19937 next(21);
    std::vector<uint64_t> positions(n);
    for (uint64_t& position : positions) {
        const uint32_t pool = 512u << next() % 14;
        position = next() % pool * 0xd1342543de82ef95ull;
        position ^= position >> 29;
    }
    Buffer<uint64_t> keys(positions);
    Buffer<uint8_t> results(random_values<uint8_t>(n, 0, 3, 22));
    Buffer<unsigned long long> book(size_t(1) << slot_bits, Zeros{});
    tally_openings<<<528, 512>>>(keys, results, n, book, slot_bits);
}

CASE(k_core_peeling_round) {
    const int vertices = 800000, removed = 70000, k = 24;
    const std::vector<int> first = list_offsets(removed, 3, 21, 31);
    Buffer<int> first_edge(first), neighbours(random_integers(first.back(), vertices, 32));
    Buffer<int> degrees(random_values<int>(vertices, k, 90, 33)), queue(vertices), queued(1, Zeros{});
    peel_core<<<blocks_for(removed * 8, 128), 128>>>(first_edge, neighbours, removed, k, degrees, queue, queued);
}

CASE(parcel_checkpoint_scans) {
    const int n = 850000, in_transit = 300000;
    Buffer<int> parcels(random_integers(n, in_transit, 41));
    Buffer<uint8_t> checkpoints(random_values<uint8_t>(n, 0, 14, 42)), repeated(n);
    Buffer<unsigned> passed(in_transit, Zeros{});
    record_scans<<<blocks_for(n, 1024), 1024>>>(parcels, checkpoints, n, passed, repeated);
}

CASE(bicycle_dock_flows) {
    const int n = 490000, stations = 1900, minutes = 7 * 24 * 60, quarters = minutes / 15;
    std::mt19937 next(51);
    std::vector<Ride> log(n);
    for (int i = 0; i < n; ++i) {
        log[i].from = uint16_t(next() % stations);
        log[i].to = uint16_t((log[i].from + next() % 200) % stations);
        log[i].start_minute = uint16_t(int64_t(i) * minutes / n);
        log[i].minutes = uint16_t(next() % 50);
    }
    Buffer<Ride> rides(log);
    Buffer<int> changes(stations * quarters, Zeros{});
    tally_rides<<<792, 192>>>(rides, n, quarters, changes);
}

CASE(pose_similarity_17_joints) {
    const int images = 6000, per_image = 20, n = images * per_image;
    Buffer<float> poses(n * JOINTS * 3, Noise{}), scores(n);
    std::vector<float> labels = random_values<float>(images * JOINTS * 3, 500, 1000, 61);
    for (float& label : labels) label *= 0.001f;
    Buffer<float> references(labels);
    score_poses<<<blocks_for(n, 128), 128>>>(poses.as<Pose>(), references.as<Pose>(), n, per_image, scores);
}

CASE(gear_pitch_errors_47_teeth) {
    const int gears = 56000, teeth = 47;
    Buffer<double> deviations(gears * teeth, Noise{});
    Buffer<double2> errors(gears);
    inspect_gears<<<blocks_for(gears, 96), 96>>>(deviations, gears, teeth, 6, errors);
}

CASE(nonogram_clues_35_wide) {
    const int puzzles = 9000, side = 35;
    Buffer<uint8_t> cells(random_values<uint8_t>(puzzles * side * side, 0, 2, 71));
    Buffer<uchar2> clues(puzzles * side);
    count_clues<<<blocks_for(puzzles * side, 320), 320>>>(cells, puzzles, side, clues);
}

CASE(bottle_profiles_75_samples) {
    const int bottles = 42000, samples = 75, shifts = 9;
    Buffer<int16_t> profiles(random_values<int16_t>(bottles * samples, 3000, 400, 81));
    Buffer<int16_t> mould(random_values<int16_t>(samples, 3000, 400, 82));
    Buffer<int2> best(bottles);
    align_profiles<<<blocks_for(bottles, 64), 64>>>(profiles, mould, bottles, samples, shifts, best);
}

CASE(internal_rates_of_return) {
    const int n = 75000;
    const std::vector<int> offsets = list_offsets(n, 3, 58, 91);
    Buffer<int> first(offsets);
    Buffer<float> flows(offsets.back(), Noise{}), multiples(n, Noise{}), rates(n);
    solve_returns<<<blocks_for(n, 160), 160>>>(first, flows, multiples, n, rates);
}

CASE(rna_hairpin_stems) {
    const int n = 440000;
    Buffer<uint8_t> bases(random_values<uint8_t>(n, 0, 4, 101)), stems(n);
    find_hairpins<<<blocks_for(n, 384), 384>>>(bases, n, stems);
}

CASE(green_screen_keying) {
    const int width = 2560, height = 1440;
    Buffer<uint8_t> studio(random_values<uint8_t>(4 * width * height, 0, 256, 111));
    Buffer<uint8_t> backdrop(random_values<uint8_t>(4 * width * height, 0, 256, 112));
    Buffer<uchar4> out(width * height);
    key_green<<<dim3(width / 32, height / 8), dim3(32, 8)>>>(studio.as<uchar4>(), backdrop.as<uchar4>(), width,
                                                             height, out);
}

CASE(sentence_mean_pooling) {
    const int sentences = 640, padded = 64, pairs = 384;
    Buffer<__half> tokens(size_t(sentences) * padded * pairs * 2, Noise{});
    Buffer<int> lengths(random_values<int>(sentences, 12, padded - 11, 121));
    Buffer<float2> embeddings(sentences * pairs);
    pool_sentences<<<sentences, pairs>>>(tokens.as<__half2>(), lengths, padded, embeddings);
}
