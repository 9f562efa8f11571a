// Kernels whose loop lengths and branches depend on the data.
#include "../harness.cuh"

#include <cmath>

namespace {

__device__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ float2 operator*(float scale, float2 a) { return {scale * a.x, scale * a.y}; }
__device__ float dot(float2 a, float2 b) { return a.x * b.x + a.y * b.y; }

__device__ float2 farthest_corner(const float2* corners, int begin, int end, float2 direction) {
    float2 best = corners[begin];
    for (int i = begin + 1; i < end; ++i) {
        float2 corner = corners[i];
        if (dot(corner, direction) > dot(best, direction)) best = corner;
    }
    return best;
}

__device__ float2 normal_towards(float2 edge, float2 side) {
    float2 normal = {-edge.y, edge.x};
    return dot(normal, side) >= 0 ? normal : -1.f * normal;
}

// Two convex shapes overlap when their Minkowski difference holds the origin.
__global__ void test_overlaps(const float2* corners, const int* starts, const int* partners, int partners_per_shape,
                              int pairs, uint8_t* overlaps) {
    int pair = thread_index();
    if (pair >= pairs) return;
    int first = pair / partners_per_shape, second = partners[pair];
    auto support = [&](float2 direction) {
        return farthest_corner(corners, starts[first], starts[first + 1], direction) -
               farthest_corner(corners, starts[second], starts[second + 1], -1.f * direction);
    };
    float2 older = support({1, 0}), oldest = older, direction = -1.f * older;
    bool overlap = true;
    for (int step = 0; step < 16; ++step) {
        float2 newest = support(direction), to_origin = -1.f * newest;
        if (dot(newest, direction) < 0) {
            overlap = false;
            break;
        }
        if (step == 0) {
            direction = normal_towards(older - newest, to_origin);
            oldest = older;
        } else {
            float2 past_older = normal_towards(older - newest, newest - oldest);
            float2 past_oldest = normal_towards(oldest - newest, newest - older);
            if (dot(past_older, to_origin) > 0) {
                direction = past_older;
                oldest = older;
            } else if (dot(past_oldest, to_origin) > 0) {
                direction = past_oldest;
            } else {
                break;
            }
        }
        older = newest;
    }
    overlaps[pair] = overlap;
}

// A prime, so that no step revisits a source symbol.
constexpr int source_symbols = 8191;

// A warp makes one 512-byte symbol.
__global__ void encode_fountain(const uint4* __restrict__ source, const int* degrees, const int* seeds, int symbols,
                                uint4* __restrict__ encoded) {
    int symbol = thread_index() / 32, lane = threadIdx.x % 32;
    if (symbol >= symbols) return;
    int seed = seeds[symbol], degree = degrees[symbol];
    int pick = seed % source_symbols, step = 1 + seed / source_symbols % (source_symbols - 1);
    uint4 sum = {0, 0, 0, 0};
    for (int i = 0; i < degree; ++i) {
        uint4 part = source[pick * 32 + lane];
        sum = {sum.x ^ part.x, sum.y ^ part.y, sum.z ^ part.z, sum.w ^ part.w};
        pick += step;
        if (pick >= source_symbols) pick -= source_symbols;
    }
    encoded[thread_index()] = sum;
}

constexpr int go_side = 9, go_points = go_side * go_side;
enum Stone : uint8_t { vacant, black, white };

__global__ void count_liberties(const Stone* boards, uint8_t* liberty_planes) {
    __shared__ Stone board[go_points];
    int start = threadIdx.x;
    if (start < go_points) board[start] = boards[blockIdx.x * go_points + start];
    __syncthreads();
    if (start >= go_points) return;
    Stone colour = board[start];
    uint8_t pending[go_points];
    uint64_t seen_low = 0, seen_high = 0;
    int depth = 0, liberties = 0;
    auto visit = [&](int point) {
        uint64_t bit = 1ull << point % 64;
        if ((point < 64 ? seen_low : seen_high) & bit) return;
        if (point < 64) seen_low |= bit;
        else seen_high |= bit;
        if (board[point] == vacant) ++liberties;
        else if (board[point] == colour) pending[depth++] = point;
    };
    if (colour != vacant) visit(start);
    while (depth) {
        int point = pending[--depth], column = point % go_side;
        if (column > 0) visit(point - 1);
        if (column < go_side - 1) visit(point + 1);
        if (point >= go_side) visit(point - go_side);
        if (point < go_points - go_side) visit(point + go_side);
    }
    liberty_planes[blockIdx.x * go_points + start] = liberties;
}

struct ChargingSession {
    float capacity_kwh, charger_kw, charge, celsius;
    int arrival_minute, parked_minutes;
};

__global__ void simulate_charging(const ChargingSession* sessions, const float* hourly_prices, int count,
                                  float2* charge_and_bill) {
    constexpr int step_minutes = 2;
    constexpr float step_hours = step_minutes / 60.f;
    int i = thread_index();
    if (i >= count) return;
    ChargingSession car = sessions[i];
    float bill = 0, charge_per_kw = 0.93f * step_hours / car.capacity_kwh;
    for (int minute = 0; minute < car.parked_minutes && car.charge < 0.95f; minute += step_minutes) {
        float kw = car.charger_kw;
        if (car.celsius < 5) {
            // A cold pack must be heated before it may be charged.
            kw = fminf(kw, 6);
            car.celsius += 0.25f * kw;
        } else {
            if (car.charge > 0.75f) kw = fminf(kw, 1.5f * car.capacity_kwh * __expf(14 * (0.75f - car.charge)));
            if (car.celsius > 38) kw /= 1 + 0.3f * (car.celsius - 38);
            car.charge += kw * charge_per_kw;
            car.celsius += 2e-4f * kw * kw - 0.02f * (car.celsius - 20);
        }
        bill += kw * step_hours * hourly_prices[(car.arrival_minute + minute) / 60 % 24];
    }
    charge_and_bill[i] = {car.charge, bill};
}

__device__ bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Every field ends with a comma, which stops each loop. A field with no digits is a missing value.
__global__ void parse_decimals(const char* text, const int* starts, int fields, double* values) {
    for (int field = thread_index(); field < fields; field += thread_count()) {
        const char* next = text + starts[field];
        bool negative = *next == '-';
        next += negative;
        if (!is_digit(*next)) {
            values[field] = nan("");
            continue;
        }
        uint64_t digits = 0;
        int exponent = 0;
        for (; is_digit(*next); ++next) digits = digits * 10 + (*next - '0');
        if (*next == '.')
            for (++next; is_digit(*next); ++next, --exponent) digits = digits * 10 + (*next - '0');
        if (*next == 'e') {
            int sign = *++next == '-' ? -1 : 1, written = 0;
            for (next += sign < 0; is_digit(*next); ++next) written = written * 10 + (*next - '0');
            exponent += sign * written;
        }
        double scale = 1, power = 10;
        for (int left = abs(exponent); left; left /= 2, power *= power)
            if (left % 2) scale *= power;
        double value = exponent < 0 ? digits / scale : digits * scale;
        values[field] = negative ? -value : value;
    }
}

constexpr int motifs = 10, motif_length = 14, motif_entries = motifs * motif_length;

// Scores are losses against the best base, so a site can be dropped as soon as it passes the allowance.
// An entry holds one byte for each of the four bases.
__global__ void scan_motifs(const uint8_t* bases, const int* all_losses, int allowance, int sites, uint16_t* matches) {
    __shared__ int losses[motif_entries];
    for (int i = threadIdx.x; i < motif_entries; i += blockDim.x) losses[i] = all_losses[i];
    __syncthreads();
    for (int site = thread_index(); site < sites; site += thread_count()) {
        unsigned matched = 0;
        for (int motif = 0; motif < motifs; ++motif) {
            int loss = 0;
            for (int i = 0; i < motif_length && loss <= allowance; ++i)
                loss += losses[motif * motif_length + i] >> 8 * bases[site + i] & 255;
            if (loss <= allowance) matched |= 1u << motif;
        }
        matches[site] = matched;
    }
}

constexpr int beacons = 5;
struct BeaconLayout {
    float2 at[beacons];
};
struct Guess {
    float2 at;
    float error;
};

__device__ void put_in_order(Guess& better, Guess& worse) {
    if (better.error <= worse.error) return;
    Guess held = better;
    better = worse;
    worse = held;
}

// Absolute errors tolerate echoes but have no gradient at the answer, hence the simplex search.
__global__ void locate_tags(BeaconLayout layout, const float* all_ranges, int tags, float2* positions) {
    int tag = thread_index();
    if (tag >= tags) return;
    float ranges[beacons];
    for (int b = 0; b < beacons; ++b) ranges[b] = all_ranges[b * tags + tag];
    auto judge = [&](float2 at) {
        float error = 0;
        for (int b = 0; b < beacons; ++b) {
            float2 offset = at - layout.at[b];
            float squared = dot(offset, offset) + 1e-6f;
            error += fabsf(squared * rsqrtf(squared) - ranges[b]);
        }
        return Guess{at, error};
    };
    Guess best = judge({18, 13}), middle = judge({24, 13}), worst = judge({18, 19});
    for (int step = 0; step < 60; ++step) {
        put_in_order(best, middle);
        put_in_order(middle, worst);
        put_in_order(best, middle);
        if (worst.error - best.error < 0.02f) break;
        float2 centre = 0.5f * (best.at + middle.at), away = centre - worst.at;
        Guess reflected = judge(centre + away);
        if (reflected.error < best.error) {
            worst = judge(centre + 2.f * away);
            put_in_order(worst, reflected);
        } else if (reflected.error < middle.error) {
            worst = reflected;
        } else if (Guess contracted = judge(centre - 0.5f * away); contracted.error < worst.error) {
            worst = contracted;
        } else {
            middle = judge(centre);
            worst = judge(0.5f * (best.at + worst.at));
        }
    }
    positions[tag] = best.at;
}

}  // namespace

CASE(gjk_convex_overlaps) {
    const int shapes = 3000, partners_per_shape = 6, pairs = shapes * partners_per_shape;
    std::mt19937 next(11);
    std::vector<float2> corners;
    std::vector<int> starts = {0};
    for (int shape = 0; shape < shapes; ++shape) {
        int sides = next() % 3 ? 4 + next() % 6 : 12 + next() % 21;
        float x = next() % 400 / 100.f, y = next() % 400 / 100.f;
        float half_width = 0.4f + next() % 100 / 80.f, half_height = 0.4f + next() % 100 / 80.f;
        for (int i = 0; i < sides; ++i) {
            float angle = shape % 7 + 6.2831853f * i / sides;
            corners.push_back({x + half_width * std::cos(angle), y + half_height * std::sin(angle)});
        }
        starts.push_back(int(corners.size()));
    }
    Buffer<float2> all_corners(corners);
    Buffer<int> shape_starts(starts), partners(random_integers(pairs, shapes, 12));
    Buffer<uint8_t> overlaps(pairs);
    test_overlaps<<<blocks_for(pairs, 64), 64>>>(all_corners, shape_starts, partners, partners_per_shape, pairs,
                                                 overlaps);
}

CASE(fountain_code_symbols) {
    const int symbols = 14000;
    // The soliton distribution, cut off: degree d has a chance of 1 / (d (d - 1)).
    std::vector<int> soliton = random_integers(symbols, 1 << 16, 13);
    for (int& degree : soliton) degree = degree < 1000 ? 1 : std::min(1 + (1 << 16) / (degree + 1), 60);
    Buffer<int> degrees(soliton), seeds(random_integers(symbols, 1 << 30, 14));
    Buffer<float> source(source_symbols * 128, Noise{});
    Buffer<uint4> encoded(symbols * 32);
    encode_fountain<<<blocks_for(symbols * 32), 256>>>(source.as<uint4>(), degrees, seeds, symbols, encoded);
}

CASE(go_chain_liberties) {
    const int games = 1000;
    std::mt19937 next(15);
    std::vector<Stone> stones(games * go_points, vacant);
    for (int game = 0; game < games; ++game) {
        unsigned percent_played = 20 + next() % 65;
        for (int point = 0; point < go_points; ++point) {
            if (next() % 100 >= percent_played) continue;
            // Each player holds most of one side.
            bool black_side = point % go_side < 4;
            stones[game * go_points + point] = (next() % 4 != 0) == black_side ? black : white;
        }
    }
    Buffer<Stone> boards(stones);
    Buffer<uint8_t> liberty_planes(stones.size());
    count_liberties<<<games, 96>>>(boards, liberty_planes);
}

CASE(ev_charging_sessions) {
    const int count = 20000;
    const float charger_kw[] = {7.4f, 11, 11, 22, 22, 50, 150};
    std::mt19937 next(16);
    std::vector<ChargingSession> made(count);
    for (ChargingSession& car : made)
        car = {40.f + next() % 60, charger_kw[next() % 7], 0.1f + next() % 60 / 100.f, next() % 40 - 8.f,
               int(next() % 1440), int(20 + next() % 340)};
    Buffer<ChargingSession> sessions(made);
    Buffer<float> hourly_prices(24, Noise{});
    Buffer<float2> charge_and_bill(count);
    simulate_charging<<<blocks_for(count, 128), 128>>>(sessions, hourly_prices, count, charge_and_bill);
}

CASE(decimal_text_to_doubles) {
    const int fields = 130000;
    std::mt19937 next(17);
    std::vector<char> letters;
    std::vector<int> field_starts;
    auto add_digits = [&](int count) {
        while (count--) letters.push_back(char('0' + next() % 10));
    };
    for (int field = 0; field < fields; ++field) {
        field_starts.push_back(int(letters.size()));
        unsigned form = next() % 20;
        if (form > 0) {
            if (next() % 4 == 0) letters.push_back('-');
            add_digits(1 + next() % 5);
        }
        if (form > 6) {
            letters.push_back('.');
            add_digits(next() % 4 ? 2 : 3 + next() % 10);
        }
        if (form > 17) {
            letters.push_back('e');
            if (next() % 2) letters.push_back('-');
            add_digits(1 + next() % 2);
        }
        letters.push_back(',');
    }
    Buffer<char> text(letters);
    Buffer<int> starts(field_starts);
    Buffer<double> values(fields);
    parse_decimals<<<200, 128>>>(text, starts, fields, values);
}

CASE(binding_motif_lookahead) {
    const int sites = 260000;
    std::vector<int> sequence = random_integers(sites + motif_length, 4, 18);
    std::vector<int> table = random_integers(motif_entries, 1 << 30, 19);
    std::vector<int> consensus = random_integers(motif_entries, 4, 20);
    for (int i = 0; i < motif_entries; ++i)
        table[i] = ((table[i] & 0x1f1f1f1f) + 0x0c0c0c0c) & ~(255u << 8 * consensus[i]);
    Buffer<uint8_t> bases(std::vector<uint8_t>(sequence.begin(), sequence.end()));
    Buffer<int> losses(table);
    Buffer<uint16_t> matches(sites);
    scan_motifs<<<254, 512>>>(bases, losses, 70, sites, matches);
}

CASE(nelder_mead_beacon_fixes) {
    const int tags = 16000;
    const BeaconLayout layout = {{{0, 0}, {40, 0}, {40, 30}, {0, 30}, {22, 17}}};
    std::mt19937 next(21);
    std::vector<float> measured(beacons * tags);
    for (int tag = 0; tag < tags; ++tag) {
        float x = next() % 4000 / 100.f, y = next() % 3000 / 100.f;
        for (int b = 0; b < beacons; ++b) {
            float excess = next() % 8 ? next() % 20 / 100.f : next() % 400 / 100.f;
            measured[b * tags + tag] = std::hypot(x - layout.at[b].x, y - layout.at[b].y) + excess;
        }
    }
    Buffer<float> ranges(measured);
    Buffer<float2> positions(tags);
    locate_tags<<<blocks_for(tags, 32), 32>>>(layout, ranges, tags, positions);
}
