// Kernels whose loop lengths and branches depend on the data.
#include "../harness.cuh"

namespace {

float between(std::mt19937& next, float low, float high) {
    return low + (high - low) * float(next() >> 8) / float(1 << 24);
}

// Mostly near `low`, with a tail that stays below `high`.
int long_tailed(std::mt19937& next, int low, int high) {
    float u = between(next, 0, 1);
    return std::min(high - 1, low + int((high - low) * u * u * u));
}

__global__ void play_darts(const float* accuracy, int* darts_thrown, int legs) {
    int leg = thread_index();
    if (leg >= legs) return;
    float skill = accuracy[leg];
    uint32_t state = leg * 2654435761u + 17;
    int left = 501, at_visit = 501, darts = 0;
    while (left > 0 && darts < 120) {
        if (darts % 3 == 0) at_visit = left;
        state = state * 1664525u + 1013904223u;
        float luck = (state >> 8) * (1.0f / (1 << 24));
        bool on_double = false;
        if (left > 61) {
            left -= luck < skill ? 60 : luck < 0.4f + skill ? 20 : luck < 0.85f ? 5 : 1;
        } else if (left > 40 || left % 2) {
            int aim = left > 40 ? min(left - 32, 20) : 1;
            left -= luck < 0.5f + skill ? aim : 1 + (state >> 12) % 20;
        } else if (luck < skill) {
            left = 0;
            on_double = true;
        } else if (luck > 0.7f) {
            left -= left / 2;
        }
        ++darts;
        if (left < 2 && !on_double) left = at_visit;
    }
    darts_thrown[leg] = darts;
}

// Four threads share a position, two ranks each.
__global__ void count_flips(const uint64_t* mine, const uint64_t* theirs, int* best_move) {
    int position = thread_index() / 4, part = threadIdx.x % 4;
    uint64_t own = mine[position], other = theirs[position];
    uint32_t vacant = uint32_t(~(own | other) >> 16 * part) & 0xffff;
    int best = 0;
    for (; vacant; vacant &= vacant - 1) {
        int square = 16 * part + __ffs(vacant) - 1, flips = 0;
        for (int dy = -1; dy <= 1; ++dy)
            for (int dx = -1; dx <= 1; ++dx) {
                if (!dx && !dy) continue;
                unsigned x = square % 8 + dx, y = square / 8 + dy;
                int run = 0;
                for (; x < 8 && y < 8 && (other >> (8 * y + x) & 1); x += dx, y += dy) ++run;
                if (run && x < 8 && y < 8 && (own >> (8 * y + x) & 1)) flips += run;
            }
        if (flips) best = max(best, flips << 6 | square);
    }
    best = max(best, __shfl_xor_sync(~0u, best, 1));
    best = max(best, __shfl_xor_sync(~0u, best, 2));
    if (part == 0) best_move[position] = best;
}

constexpr int CHRONOLOGY_YEARS = 640, MOST_RINGS = 256;

__global__ void cross_date(const float* chronology, const float* widths, const int* starts, float2* best_per_warp) {
    __shared__ float sample[MOST_RINGS];
    int first = starts[blockIdx.x], rings = starts[blockIdx.x + 1] - first;
    for (int i = threadIdx.x; i < rings; i += blockDim.x) sample[i] = widths[first + i] - 1.0f;
    __syncthreads();
    float best = -1e30f;
    int best_year = 0;
    for (int year = threadIdx.x; year + rings <= CHRONOLOGY_YEARS; year += blockDim.x) {
        float product = 0, energy = 1e-6f;
        for (int i = 0; i < rings; ++i) {
            float reference = chronology[year + i] - 1.0f;
            product += reference * sample[i];
            energy += reference * reference;
        }
        float score = product * rsqrtf(energy);
        if (score > best) best = score, best_year = year;
    }
    for (int distance = 16; distance; distance /= 2) {
        float score = __shfl_xor_sync(~0u, best, distance);
        int year = __shfl_xor_sync(~0u, best_year, distance);
        if (score > best) best = score, best_year = year;
    }
    if (threadIdx.x % 32 == 0) best_per_warp[thread_index() / 32] = make_float2(best, best_year);
}

struct Element {
    int parent;
    uint32_t classes;
};

// A selector packs its class numbers, each plus one, into bytes, innermost first.
__global__ void match_selectors(const Element* elements, const uint32_t* selectors, int* anchors, int count) {
    int i = thread_index();
    if (i >= count) return;
    uint32_t wanted = selectors[i];
    int anchor = -1;
    for (int node = elements[i].parent; node >= 0;) {
        Element ancestor = elements[node];
        if (ancestor.classes >> ((wanted & 255) - 1) & 1) {
            wanted >>= 8;
            if (!wanted) {
                anchor = node;
                break;
            }
        }
        node = ancestor.parent;
    }
    anchors[i] = anchor;
}

__global__ void dry_boards(const float* green_moisture, const float* thickness, int* hours, float* stress, int count) {
    int board = thread_index();
    if (board >= count) return;
    float moisture = green_moisture[board], conductance = 22.0f / (thickness[board] * thickness[board]);
    float temperature = 40, strain = 0;
    int hour = 0;
    for (; moisture > 0.12f && hour < 400; ++hour) {
        float loss;
        if (moisture > 0.3f) {
            loss = conductance * 0.6f;
        } else {
            temperature = fminf(temperature + 0.5f, 75.0f);
            loss = conductance * __expf(5.2f - 1750.0f / (temperature + 273.0f)) * (moisture - 0.08f);
            strain = 0.97f * strain + loss;
        }
        moisture -= loss;
    }
    hours[board] = hour;
    stress[board] = strain;
}

enum Command { TRAVEL, EXTRUDE, ARC, RETRACT };

struct alignas(16) Move {
    float x, y, feed;
    int command;
};

__global__ void time_layers(const Move* moves, const int* starts, float* seconds, int layers) {
    int layer = thread_index();
    if (layer >= layers) return;
    constexpr float acceleration = 1500;
    float x = 0, y = 0, total = 0;
    for (int i = starts[layer], end = starts[layer + 1]; i < end; ++i) {
        Move move = moves[i];
        if (move.command == RETRACT) {
            total += 0.08f;
            continue;
        }
        float length = sqrtf((move.x - x) * (move.x - x) + (move.y - y) * (move.y - y));
        if (move.command == ARC) length = 40 * asinf(fminf(length / 40, 1.0f));
        float speed = move.command == TRAVEL ? 200 : move.feed;
        if (length * acceleration > speed * speed) total += length / speed + speed * (1 / acceleration);
        else total += 2 * sqrtf(length * (1 / acceleration));
        x = move.x;
        y = move.y;
    }
    seconds[layer] = total;
}

__global__ void trace_sound(const float* water_depth, const float* seabed_loss, float2* ends) {
    float bottom = 200 * water_depth[blockIdx.x], reflection = 5 * seabed_loss[blockIdx.x];
    float slope = (threadIdx.x - 0.5f * blockDim.x) * 0.004f, depth = 40, loss = 0;
    int step = 0;
    for (; step < 420 && loss < 60; ++step) {
        slope += depth < 30 ? -0.0005f : depth < 80 ? 0.003f : -0.0004f;
        depth += 50 * slope;
        loss += 0.02f;
        if (depth < 0) {
            depth = -depth;
            slope = -slope;
            loss += 0.3f + 8 * slope * slope;
        } else if (depth > bottom) {
            depth = 2 * bottom - depth;
            slope = -slope;
            loss += reflection * log1pf(9 * fabsf(slope));
        }
    }
    ends[thread_index()] = make_float2(50.0f * step, depth);
}

constexpr int SHELLS = 96;

__global__ void cross_shells(const float4* from, const float4* to, const int* starts, int* profiles) {
    __shared__ int crossings[SHELLS];
    if (threadIdx.x < SHELLS) crossings[threadIdx.x] = 0;
    __syncthreads();
    for (int i = starts[blockIdx.x] + threadIdx.x, end = starts[blockIdx.x + 1]; i < end; i += blockDim.x) {
        float4 a = from[i];
        if (a.w < 0.3f) continue;  // Thin processes are axon.
        float4 b = to[i];
        float r0 = sqrtf(a.x * a.x + a.y * a.y + a.z * a.z), r1 = sqrtf(b.x * b.x + b.y * b.y + b.z * b.z);
        int last = min(int(fmaxf(r0, r1) * 0.2f), SHELLS - 1);
        for (int shell = int(fminf(r0, r1) * 0.2f) + 1; shell <= last; ++shell) atomicAdd(&crossings[shell], 1);
    }
    __syncthreads();
    if (threadIdx.x < SHELLS) profiles[blockIdx.x * SHELLS + threadIdx.x] = crossings[threadIdx.x];
}

}  // namespace

CASE(darts_leg_lengths) {
    const int legs = 36000;
    std::mt19937 next(401);
    std::vector<float> skills(legs);
    for (float& skill : skills) skill = between(next, 0.06f, 0.42f);
    Buffer<float> accuracy(skills);
    Buffer<int> darts(legs);
    play_darts<<<blocks_for(legs, 96), 96>>>(accuracy, darts, legs);
}

CASE(reversi_greedy_moves) {
    const int positions = 12 * K;
    std::mt19937 next(402);
    std::vector<uint64_t> own(positions), other(positions);
    for (int i = 0; i < positions; ++i) {
        uint32_t filled_percent = 40 + next() % 55;
        for (int square = 0; square < 64; ++square)
            if (next() % 100 < filled_percent) (next() % 2 ? own : other)[i] |= uint64_t(1) << square;
    }
    Buffer<uint64_t> mine(own), theirs(other);
    Buffer<int> best(positions);
    count_flips<<<positions * 4 / 128, 128>>>(mine, theirs, best);
}

CASE(tree_ring_cross_dating) {
    const int samples = 850, block = 192;
    std::mt19937 next(403);
    std::vector<int> offsets(1, 0);
    for (int i = 0; i < samples; ++i) offsets.push_back(offsets.back() + long_tailed(next, 30, MOST_RINGS));
    Buffer<float> chronology(CHRONOLOGY_YEARS, Noise{}), widths(offsets.back(), Noise{});
    Buffer<int> starts(offsets);
    Buffer<float2> best(samples * block / 32);
    cross_date<<<samples, block>>>(chronology, widths, starts, best);
}

CASE(css_descendant_selectors) {
    const int count = 110000;
    std::mt19937 next(404);
    std::vector<Element> tree(count);
    std::vector<uint32_t> rules(count);
    std::vector<int> open;
    for (int i = 0; i < count; ++i) {
        if (i % 2500 == 0) open.clear();
        while (open.size() > 1 && (open.size() > 48 || next() % 100 < 52)) open.pop_back();
        tree[i].parent = open.empty() ? -1 : open.back();
        for (int n = 1 + next() % 3; n; --n) tree[i].classes |= 1u << next() % 32;
        for (int n = 1 + next() % 3; n; --n) rules[i] = rules[i] << 8 | (1 + next() % 32);
        open.push_back(i);
    }
    Buffer<Element> elements(tree);
    Buffer<uint32_t> selectors(rules);
    Buffer<int> anchors(count);
    match_selectors<<<blocks_for(count), 256>>>(elements, selectors, anchors, count);
}

CASE(timber_kiln_drying_hours) {
    const int boards = 30000;
    const float sawn_sizes[] = {19, 25, 25, 25, 32, 38, 38, 50};
    std::mt19937 next(405);
    std::vector<float> wet(boards), sizes(boards);
    for (int i = 0; i < boards; ++i) {
        wet[i] = between(next, 0.25f, 0.95f);
        sizes[i] = i % 20 ? sizes[i - 1] : sawn_sizes[next() % 8];
    }
    Buffer<float> moisture(wet), thickness(sizes), stress(boards);
    Buffer<int> hours(boards);
    dry_boards<<<blocks_for(boards, 64), 64>>>(moisture, thickness, hours, stress, boards);
}

CASE(gcode_layer_print_times) {
    const int layers = 26000;
    std::mt19937 next(406);
    std::vector<int> offsets(1, 0);
    std::vector<Move> program;
    for (int layer = 0; layer < layers; ++layer) {
        float x = 0, y = 0;
        for (int n = long_tailed(next, 8, 72); n; --n) {
            x += between(next, -6, 6);
            y += between(next, -6, 6);
            uint32_t roll = next() % 100;
            Command command = roll < 70 ? EXTRUDE : roll < 86 ? TRAVEL : roll < 92 ? ARC : RETRACT;
            program.push_back({x, y, between(next, 30, 110), command});
        }
        offsets.push_back(int(program.size()));
    }
    Buffer<Move> moves(program);
    Buffer<int> starts(offsets);
    Buffer<float> seconds(layers);
    time_layers<<<blocks_for(layers, 128), 128>>>(moves, starts, seconds, layers);
}

CASE(underwater_sound_ray_fans) {
    const int sites = 120, rays = 160;
    std::mt19937 next(407);
    std::vector<float> losses(sites);
    for (float& loss : losses) loss = between(next, 0.3f, 2.0f);
    Buffer<float> depth(sites, Noise{}), seabed(losses);
    Buffer<float2> ends(sites * rays);
    trace_sound<<<sites, rays>>>(depth, seabed, ends);
}

CASE(dendrite_sholl_crossings) {
    const int neurons = 900;
    std::mt19937 next(408);
    std::vector<int> offsets(1, 0);
    std::vector<float4> tails, heads;
    for (int neuron = 0; neuron < neurons; ++neuron) {
        float4 tip{};
        for (int i = 0, segments = long_tailed(next, 100, 2600); i < segments; ++i) {
            if (i % 24 == 0) tip = {between(next, -150, 150), between(next, -150, 150), 0, between(next, 0.1f, 1.2f)};
            float reach = float(long_tailed(next, 3, 50));
            tails.push_back(tip);
            tip.x += between(next, -reach, reach);
            tip.y += between(next, -reach, reach);
            tip.z += between(next, -2, 2);
            heads.push_back(tip);
        }
        offsets.push_back(int(tails.size()));
    }
    Buffer<float4> from(tails), to(heads);
    Buffer<int> starts(offsets), profiles(neurons * SHELLS);
    cross_shells<<<neurons, 128>>>(from, to, starts, profiles);
}
