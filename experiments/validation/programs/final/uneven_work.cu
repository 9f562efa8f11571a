// Kernels whose loops and branches depend on the data, so that the lanes of a warp part ways.
#include "../harness.cuh"

namespace {

// The starts of `count` lists of random length laid end to end, and then the end of the last.
std::vector<int> ragged_starts(int count, int shortest, int longest, uint32_t seed) {
    std::vector<int> starts{0};
    for (int extra : random_integers(count, longest - shortest + 1, seed))
        starts.push_back(starts.back() + shortest + extra);
    return starts;
}

// Circular sequences can be compared once each is cut where its smallest rotation begins.
__global__ void find_least_rotations(const uint8_t* bases, const int* starts, int* cuts, int circles) {
    const int circle = thread_index();
    if (circle >= circles) return;
    const uint8_t* sequence = bases + starts[circle];
    const int length = starts[circle + 1] - starts[circle];
    const auto base_at = [&](int position) { return sequence[position < length ? position : position - length]; };
    int first = 0, second = 1, matched = 0;
    while (first < length && second < length && matched < length) {
        const int difference = base_at(first + matched) - base_at(second + matched);
        if (difference == 0) {
            ++matched;
            continue;
        }
        if (difference > 0) first += matched + 1;
        else second += matched + 1;
        if (first == second) ++second;
        matched = 0;
    }
    cuts[circle] = min(first, second);
}

struct Circle {
    float x, y, radius_squared;

    __device__ bool holds(float2 point) const {
        const float across = point.x - x, up = point.y - y;
        return across * across + up * up <= radius_squared * 1.0001f;
    }
};

__device__ Circle circle_through(float2 a, float2 b) {
    const float across = 0.5f * (b.x - a.x), up = 0.5f * (b.y - a.y);
    return {a.x + across, a.y + up, across * across + up * up};
}

__device__ Circle circle_through(float2 a, float2 b, float2 c) {
    const float bx = b.x - a.x, by = b.y - a.y, cx = c.x - a.x, cy = c.y - a.y;
    const float b_squared = bx * bx + by * by, c_squared = cx * cx + cy * cy;
    const float scale = __fdividef(0.5f, bx * cy - by * cx);
    const float across = (cy * b_squared - by * c_squared) * scale, up = (bx * c_squared - cx * b_squared) * scale;
    return {a.x + across, a.y + up, across * across + up * up};
}

// Welzl's method without recursion: a point outside the circle so far lies on the edge of the next one.
__global__ void enclose_shot_groups(const float2* all_shots, const int* starts, Circle* circles, int groups) {
    const int group = thread_index();
    if (group >= groups) return;
    const float2* shots = all_shots + starts[group];
    const int count = starts[group + 1] - starts[group];
    Circle circle = circle_through(shots[0], shots[1]);
    for (int newest = 2; newest < count; ++newest) {
        if (circle.holds(shots[newest])) continue;
        circle = circle_through(shots[newest], shots[0]);
        for (int second = 1; second < newest; ++second) {
            if (circle.holds(shots[second])) continue;
            circle = circle_through(shots[newest], shots[second]);
            for (int third = 0; third < second; ++third)
                if (!circle.holds(shots[third])) circle = circle_through(shots[newest], shots[second], shots[third]);
        }
    }
    circles[group] = circle;
}

// PRIME is 5 * 2^13 + 1, and 3^5 has order 2^13 modulo it.
constexpr unsigned PRIME = 40961, ROOT_OF_UNITY = 243;
constexpr int TWO_ADICITY = 13, NO_ROOT = -1;

__device__ unsigned times(unsigned left, unsigned right) { return left * right % PRIME; }

__device__ int modular_root(unsigned value) {
    if (value == 0) return 0;
    const unsigned square = times(value, value);
    unsigned root = times(square, value), error = times(root, square), unity = ROOT_OF_UNITY;
    int unity_order = TWO_ADICITY;
    while (error != 1) {
        int error_order = 0;
        for (unsigned power = error; power != 1 && error_order < unity_order; power = times(power, power))
            ++error_order;
        if (error_order == unity_order) return NO_ROOT;
        for (int order = unity_order; order > error_order + 1; --order) unity = times(unity, unity);
        root = times(root, unity);
        unity = times(unity, unity);
        error = times(error, unity);
        unity_order = error_order;
    }
    return int(root);
}

__global__ void take_modular_roots(const int* values, int* roots, int count) {
    for (int index = thread_index(); index < count; index += thread_count()) roots[index] = modular_root(values[index]);
}

constexpr int MOST_PARTIES = 9, SEAT_BITS = 6;

// Sainte-Lague: each seat goes to the largest votes / (2 seats + 1), compared without dividing.
__global__ void allocate_seats(const int* votes, const int* extra_parties, const int* extra_seats, int threshold,
                               uint64_t* packed_seats, int districts) {
    const int district = thread_index();
    if (district >= districts) return;
    const int parties = 2 + extra_parties[district], seats = 3 + extra_seats[district];
    uint64_t won = 0;
    for (int seat = 0; seat < seats; ++seat) {
        int winner = 0, winner_votes = 0, winner_divisor = 1;
        for (int party = 0; party < parties; ++party) {
            const int party_votes = votes[party * districts + district];
            if (party_votes < threshold) continue;
            const int divisor = 2 * int(won >> party * SEAT_BITS & ((1 << SEAT_BITS) - 1)) + 1;
            if (party_votes * winner_divisor > winner_votes * divisor) {
                winner = party;
                winner_votes = party_votes;
                winner_divisor = divisor;
            }
        }
        if (winner_votes == 0) break;
        won += 1ull << winner * SEAT_BITS;
    }
    packed_seats[district] = won;
}

constexpr int HALTING_RULE = 7, RAN_OFF_TAPE = -1, UNDECIDED = -2;

// A four-state machine has four bits a rule: the symbol to write, the direction and the next state.
__device__ int marks_left_by(unsigned machine, int step_limit) {
    uint64_t tape = 0;
    int head = 32, state = 0;
    for (int step = 0; step < step_limit; ++step) {
        const int rule_index = 2 * state + int(tape >> head & 1);
        if (rule_index == HALTING_RULE) return __popcll(tape);
        const unsigned rule = machine >> 4 * rule_index;
        tape = (tape & ~(1ull << head)) | uint64_t(rule & 1) << head;
        head += rule & 2 ? 1 : -1;
        if (head < 0 || head > 63) return RAN_OFF_TAPE;
        state = rule >> 2 & 3;
    }
    return UNDECIDED;
}

__global__ void screen_machines(const int* machines, int* verdicts, int count, int step_limit) {
    const int index = thread_index();
    if (index < count) verdicts[index] = marks_left_by(machines[index], step_limit);
}

// Plains with patches of rough hills, in units of the contour interval.
std::vector<float> patchy_terrain(int width, int height) {
    std::mt19937 next(241);
    std::vector<float> heights(size_t(width) * height);
    for (int row = 0; row < height; ++row)
        for (int column = 0; column < width; ++column) {
            const int ridge = std::abs(column % 190 - 95) + std::abs(row % 150 - 75);
            const int roughness = std::max(ridge - 80, 2);
            heights[row * width + column] = float(ridge * 64 + int(next() % 64) * roughness) / 1024;
        }
    return heights;
}

__global__ void measure_contours(const float* heights, float* lengths, int width, int height) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width - 1 || row >= height - 1) return;
    const float* cell = heights + row * width + column;
    const float corners[4] = {cell[0], cell[1], cell[width + 1], cell[width]};
    const float lowest = fminf(fminf(corners[0], corners[1]), fminf(corners[2], corners[3]));
    const float highest = fmaxf(fmaxf(corners[0], corners[1]), fmaxf(corners[2], corners[3]));
    float length = 0;
    for (float level = floorf(lowest) + 1; level <= highest; ++level) {
        bool entered = false;
        float entry_x = 0, entry_y = 0;
#pragma unroll
        for (int edge = 0; edge < 4; ++edge) {
            const float from = corners[edge], to = corners[(edge + 1) % 4];
            if ((from < level) == (to < level)) continue;
            const float along = __fdividef(level - from, to - from);
            const float xs[4] = {along, 1, 1 - along, 0}, ys[4] = {0, along, 1, 1 - along};
            const float across = xs[edge] - entry_x, down = ys[edge] - entry_y;
            if (entered) length += sqrtf(across * across + down * down);
            entry_x = xs[edge];
            entry_y = ys[edge];
            entered = !entered;
        }
    }
    lengths[row * width + column] = length;
}

// Jump consistent hashing visits shards in rising order, so one walk finds both the old home and the new.
__global__ void plan_shard_moves(const int* keys, const int* tenants, const int* size_classes, int* moves, int count) {
    const int index = thread_index();
    if (index >= count) return;
    const int old_shards = 4 << size_classes[tenants[index]], new_shards = old_shards + old_shards / 4;
    uint64_t random = keys[index];
    int old_home = 0, new_home = 0;
    for (int64_t shard = 0; shard < new_shards;) {
        new_home = int(shard);
        if (shard < old_shards) old_home = new_home;
        random = random * 2862933555777941757ull + 1;
        shard = int64_t((new_home + 1) * (2147483648.0 / double((random >> 33) + 1)));
    }
    moves[index] = new_home == old_home ? -1 : new_home;
}

}  // namespace

CASE(circular_dna_least_rotations) {
    const int circles = 46000;
    const std::vector<int> layout = ragged_starts(circles, 16, 96, 201);
    const std::vector<int> letters = random_integers(layout.back(), 4, 202);
    Buffer<uint8_t> bases(std::vector<uint8_t>(letters.begin(), letters.end()));
    Buffer<int> starts(layout), cuts(circles);
    find_least_rotations<<<blocks_for(circles, 128), 128>>>(bases, starts, cuts, circles);
}

CASE(smallest_enclosing_circles) {
    const int groups = 33000;
    const std::vector<int> layout = ragged_starts(groups, 3, 12, 211);
    Buffer<int> starts(layout);
    Buffer<float> coordinates(2 * layout.back(), Noise{});
    Buffer<Circle> circles(groups);
    enclose_shot_groups<<<blocks_for(groups, 64), 64>>>(coordinates.as<float2>(), starts, circles, groups);
}

CASE(tonelli_shanks_roots) {
    const int count = 190000;
    Buffer<int> values(random_integers(count, PRIME, 221)), roots(count);
    take_modular_roots<<<264, 256>>>(values, roots, count);
}

CASE(highest_averages_seats) {
    const int districts = 52000;
    Buffer<int> votes(random_integers(MOST_PARTIES * districts, 90000, 231));
    Buffer<int> extra_parties(random_integers(districts, MOST_PARTIES - 1, 232));
    Buffer<int> extra_seats(random_integers(districts, 22, 233));
    Buffer<uint64_t> packed_seats(districts);
    allocate_seats<<<blocks_for(districts, 96), 96>>>(votes, extra_parties, extra_seats, 12000, packed_seats,
                                                      districts);
}

CASE(busy_beaver_screening) {
    const int count = 100000;
    Buffer<int> machines(random_integers(count, 1u << 4 * HALTING_RULE, 251)), verdicts(count);
    screen_machines<<<blocks_for(count, 224), 224>>>(machines, verdicts, count, 120);
}

CASE(marching_squares_contour_lengths) {
    const int width = 1100, height = 900;
    Buffer<float> heights(patchy_terrain(width, height)), lengths(width * height);
    const dim3 grid(blocks_for(width, 32), blocks_for(height, 6)), block(32, 6);
    measure_contours<<<grid, block>>>(heights, lengths, width, height);
}

CASE(jump_hash_rebalancing) {
    const int count = 480000, tenant_count = 3000;
    Buffer<int> keys(random_integers(count, 1u << 31, 261)), tenants(random_integers(count, tenant_count, 262));
    Buffer<int> size_classes(random_integers(tenant_count, 12, 263)), moves(count);
    plan_shard_moves<<<blocks_for(count, 512), 512>>>(keys, tenants, size_classes, moves, count);
}
