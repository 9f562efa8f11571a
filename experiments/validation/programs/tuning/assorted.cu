// Twelve jobs with independent threads: uneven loops, local arrays, scattered atomics, odd strides and conversions.
#include "../harness.cuh"

#include <cuda_fp16.h>

#include <cmath>
#include <cstring>

namespace {

float unit_float(std::mt19937& next) { return float(next() >> 8) / float(1 << 24); }

uint64_t random_64(std::mt19937& next) {
    uint64_t high = next();
    return high << 32 | next();
}

std::vector<uint8_t> random_bytes(size_t count, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<uint8_t> bytes(count);
    for (size_t at = 0; at < count; at += 4) {
        uint32_t word = uint32_t(next());
        std::memcpy(&bytes[at], &word, std::min<size_t>(4, count - at));
    }
    return bytes;
}

constexpr int STROKE_POINTS = 31;

// Marks the points of each pen stroke that Douglas-Peucker simplification keeps.
__global__ void simplify_strokes(const float2* points, unsigned* kept_masks, float tolerance) {
    const float2* stroke = points + thread_index() * STROKE_POINTS;
    uchar2 pending[STROKE_POINTS];
    int depth = 0;
    unsigned kept = 1u | 1u << (STROKE_POINTS - 1);
    pending[depth++] = make_uchar2(0, STROKE_POINTS - 1);
    while (depth > 0) {
        uchar2 span = pending[--depth];
        float2 from = stroke[span.x], to = stroke[span.y];
        float dx = to.x - from.x, dy = to.y - from.y;
        float widest = tolerance * sqrtf(dx * dx + dy * dy);
        int split = -1;
        for (int i = span.x + 1; i < span.y; ++i) {
            float2 point = stroke[i];
            float area = fabsf((point.x - from.x) * dy - (point.y - from.y) * dx);
            if (area > widest) {
                widest = area;
                split = i;
            }
        }
        if (split < 0) continue;
        kept |= 1u << split;
        if (split - span.x > 1) pending[depth++] = make_uchar2(span.x, split);
        if (span.y - split > 1) pending[depth++] = make_uchar2(split, span.y);
    }
    kept_masks[thread_index()] = kept;
}

constexpr int CELL_NEIGHBOURS = 12, MAX_CORNERS = 16;

// Finds the area of each site's Voronoi cell by clipping a square against the bisectors to its neighbours.
__global__ void clip_voronoi_cells(const float2* neighbour_offsets, float* areas) {
    float2 corners[2][MAX_CORNERS];
    corners[0][0] = make_float2(-1, -1);
    corners[0][1] = make_float2(1, -1);
    corners[0][2] = make_float2(1, 1);
    corners[0][3] = make_float2(-1, 1);
    int count = 4, side = 0;
    for (int n = 0; n < CELL_NEIGHBOURS && count > 0; ++n, side ^= 1) {
        float2 normal = neighbour_offsets[n * thread_count() + thread_index()];
        float limit = 0.5f * (normal.x * normal.x + normal.y * normal.y);
        float2 from = corners[side][count - 1];
        float from_height = from.x * normal.x + from.y * normal.y - limit;
        int made = 0;
        for (int i = 0; i < count; ++i) {
            float2 to = corners[side][i];
            float to_height = to.x * normal.x + to.y * normal.y - limit;
            if ((from_height > 0) != (to_height > 0) && made < MAX_CORNERS) {
                float t = from_height / (from_height - to_height);
                corners[side ^ 1][made++] = make_float2(from.x + t * (to.x - from.x), from.y + t * (to.y - from.y));
            }
            if (to_height <= 0 && made < MAX_CORNERS) corners[side ^ 1][made++] = to;
            from = to;
            from_height = to_height;
        }
        count = made;
    }
    float twice_area = 0;
    for (int i = 0; i < count; ++i) {
        float2 from = corners[side][i], to = corners[side][i + 1 == count ? 0 : i + 1];
        twice_area += from.x * to.y - from.y * to.x;
    }
    areas[thread_index()] = 0.5f * twice_area;
}

enum DatePart { YEAR, MONTH_START, DAY_OF_MONTH, WEEKDAY, HOUR_START, DATE_PARTS };

struct CivilDate {
    int year, day;
};

// Converts days since 1970 to the Gregorian year and the day of the month.
__device__ __noinline__ CivilDate civil_date(int64_t days) {
    int64_t shifted = days + 719468, era = shifted / 146097;
    unsigned day_of_era = unsigned(shifted - era * 146097);
    unsigned year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36524 - day_of_era / 146096) / 365;
    unsigned day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    unsigned month = (5 * day_of_year + 2) / 153;
    return {int(year_of_era + era * 400) + (month >= 10), int(day_of_year - (153 * month + 2) / 5 + 1)};
}

// Derives calendar columns from microsecond timestamps; each row of the grid makes one column.
__global__ void extract_date_parts(const int64_t* timestamps, int64_t* columns, int rows) {
    constexpr int64_t HOUR = 3600000000, DAY = 24 * HOUR;
    for (int row = thread_index(); row < rows; row += thread_count()) {
        int64_t time = timestamps[row], days = time / DAY, part;
        switch (blockIdx.y) {
            case YEAR: part = civil_date(days).year; break;
            case MONTH_START: part = (days - civil_date(days).day + 1) * DAY; break;
            case DAY_OF_MONTH: part = civil_date(days).day; break;
            case WEEKDAY: part = (days + 4) % 7; break;
            default: part = time - time % HOUR; break;
        }
        columns[size_t(blockIdx.y) * rows + row] = part;
    }
}

struct alignas(8) HalfQuad {
    __half2 low, high;
};

// Converts an NV12 video frame to planar half-precision RGB, four by two pixels a thread.
__global__ void nv12_to_planes(const uchar4* luma, const uchar4* chroma, HalfQuad* planes, int quads, int height) {
    int x = thread_index(), pair = blockIdx.y;
    if (x >= quads) return;
    uchar4 uv = chroma[pair * quads + x];
    float u0 = (uv.x - 128) * (1.0f / 224), v0 = (uv.y - 128) * (1.0f / 224);
    float u1 = (uv.z - 128) * (1.0f / 224), v1 = (uv.w - 128) * (1.0f / 224);
    const float from_u[3] = {0.0f, -0.1873f, 1.8556f}, from_v[3] = {1.5748f, -0.4681f, 0.0f};
    const __half2 gain = __float2half2_rn(1.0f / 219);
    for (int row = 2 * pair; row < 2 * pair + 2; ++row) {
        uchar4 y = luma[row * quads + x];
        __half2 low = __floats2half2_rn(y.x - 16, y.y - 16), high = __floats2half2_rn(y.z - 16, y.w - 16);
        for (int c = 0; c < 3; ++c) {
            planes[(c * height + row) * quads + x] = {
                __hfma2_sat(low, gain, __float2half2_rn(from_u[c] * u0 + from_v[c] * v0)),
                __hfma2_sat(high, gain, __float2half2_rn(from_u[c] * u1 + from_v[c] * v1))};
        }
    }
}

// Gives the specific energy of flow in a trapezoidal channel and its slope with depth, under a power-law profile.
__device__ __noinline__ double2 specific_energy(double depth, double flow, double bed_width) {
    double area = depth * (bed_width + 1.5 * depth), surface = bed_width + 3 * depth;
    double speed = flow / area, head = (1 + 0.1 * pow(depth, -1.0 / 6)) * speed * speed / 19.62;
    return make_double2(depth + head, 1 - 2 * head * surface / area);
}

// Solves for the shallow, fast depth below each sluice gate with damped Newton steps in double precision.
__global__ void solve_sluice_depths(const double* flows, const double* widths, const double* heads, double* depths) {
    int gate = thread_index();
    double flow = 4 * flows[gate] * flows[gate], width = 3 * widths[gate], energy = 6 * heads[gate];
    double depth = 0.04;
    for (int step = 0; step < 14; ++step) {
        double2 state = specific_energy(depth, flow, width);
        double change = (energy - state.x) / state.y;
        depth = fmin(fmax(depth + change, 0.5 * depth), 2 * depth);
        if (fabs(change) < 1e-5 * depth) break;
    }
    depths[gate] = depth;
}

__constant__ float IRRADIANCE_BANDS[9] = {0.8862f, 1.0233f, 1.0233f, 1.0233f, 0.8581f,
                                          0.8581f, 0.2477f, 0.8581f, 0.4290f};

// Shades each surface element from its own 27 spherical-harmonic coefficients and packs the colour in bytes.
__global__ void shade_surfels(const float* coefficients, const float3* normals, uchar4* colours) {
    int surfel = thread_index();
    float3 n = normals[surfel];
    float scale = rnorm3df(n.x, n.y, n.z), x = n.x * scale, y = n.y * scale, z = n.z * scale;
    const float basis[9] = {1, y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y};
    unsigned char level[3];
    for (int c = 0; c < 3; ++c) {
        float light = 0;
        for (int k = 0; k < 9; ++k) light += IRRADIANCE_BANDS[k] * basis[k] * coefficients[surfel * 27 + k * 3 + c];
        level[c] = (unsigned char)__float2uint_rn(255 * __powf(__saturatef(0.2f * light), 1 / 2.2f));
    }
    colours[surfel] = make_uchar4(level[0], level[1], level[2], 255);
}

struct Position {
    uint64_t occupied, enemies, sliders;
    int opening;
};

__constant__ int FILE_STEPS[8] = {1, 0, -1, 0, 1, -1, -1, 1};
__constant__ int RANK_STEPS[8] = {0, 1, 0, -1, 1, 1, -1, -1};

// Walks the rays of every sliding chess piece, and tallies the threatened squares by opening.
__global__ void tally_threats(const Position* positions, int* threats, int* mobility) {
    Position position = positions[thread_index()];
    int moves = 0, piece = 0;
    for (uint64_t left = position.sliders; left; left &= left - 1, ++piece) {
        int square = __ffsll(left) - 1;
        // The pieces are a rook, a bishop and a queen in turn.
        int first = piece % 3 == 1 ? 4 : 0, last = piece % 3 == 0 ? 4 : 8;
        for (int ray = first; ray < last; ++ray) {
            int file = square % 8 + FILE_STEPS[ray], rank = square / 8 + RANK_STEPS[ray];
            for (; unsigned(file | rank) < 8; file += FILE_STEPS[ray], rank += RANK_STEPS[ray]) {
                int target = rank * 8 + file;
                if (position.enemies >> target & 1) atomicAdd(&threats[position.opening * 64 + target], 1);
                if (position.occupied >> target & 1) break;
                ++moves;
            }
        }
    }
    mobility[thread_index()] = moves;
}

constexpr int BALLOT_RANKS = 11, CANDIDATES = 24;

// Credits each ranked ballot to its best candidate who is still standing, precinct by precinct.
__global__ void count_runoff_round(const uint8_t* rankings, const int* precincts, int* votes, unsigned standing,
                                   int ballots) {
    for (int ballot = thread_index(); ballot < ballots; ballot += thread_count()) {
        int choice = CANDIDATES;
        for (int rank = 0; rank < BALLOT_RANKS; ++rank) {
            int candidate = rankings[ballot * BALLOT_RANKS + rank];
            if (standing >> candidate & 1) {
                choice = candidate;
                break;
            }
        }
        atomicAdd(&votes[precincts[ballot] * (CANDIDATES + 1) + choice], 1);
    }
}

constexpr int GESTURE_SAMPLES = 53, PATTERN_SAMPLES = 14;

__constant__ float GESTURE_PATTERN[PATTERN_SAMPLES] = {0.6f, 0.7f, 0.9f, 1.2f, 1.4f, 1.5f, 1.3f,
                                                       1.0f, 0.7f, 0.5f, 0.6f, 0.9f, 1.1f, 1.0f};

// Measures the dynamic-time-warping distance from each recorded gesture to one pattern.
__global__ void warp_gestures(const float* gestures, float* distances) {
    const float* gesture = gestures + thread_index() * GESTURE_SAMPLES;
    float costs[PATTERN_SAMPLES];
    for (float& cost : costs) cost = INFINITY;
    for (int t = 0; t < GESTURE_SAMPLES; ++t) {
        float sample = gesture[t], diagonal = t == 0 ? 0 : INFINITY, left = INFINITY;
#pragma unroll
        for (int k = 0; k < PATTERN_SAMPLES; ++k) {
            float above = costs[k];
            left = fabsf(sample - GESTURE_PATTERN[k]) + fminf(fminf(above, diagonal), left);
            diagonal = above;
            costs[k] = left;
        }
    }
    distances[thread_index()] = costs[PATTERN_SAMPLES - 1];
}

constexpr int MARK_SIDE = 13, SEARCH_STEP = 5;

struct FiducialMark {
    int weights[MARK_SIDE][MARK_SIDE];
};

// Correlates a fiducial mark with a circuit-board photograph at every fifth pixel.
__global__ void find_fiducials(const uint8_t* image, int width, FiducialMark mark, float* scores, int side) {
    int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    const uint8_t* window = image + (y * width + x) * SEARCH_STEP;
    int product = 0, energy = 1;
#pragma unroll
    for (int row = 0; row < MARK_SIDE; ++row) {
#pragma unroll
        for (int column = 0; column < MARK_SIDE; ++column) {
            int pixel = window[row * width + column];
            product += pixel * mark.weights[row][column];
            energy += pixel * pixel;
        }
    }
    scores[y * side + x] = product * rsqrtf(float(energy));
}

__device__ uint64_t montgomery_product(uint64_t a, uint64_t b, uint64_t modulus, uint64_t inverse) {
    uint64_t high = __umul64hi(a, b), excess = __umul64hi(a * b * inverse, modulus);
    return high >= excess ? high - excess : high - excess + modulus;
}

__device__ uint64_t gcd_with_odd(uint64_t value, uint64_t odd) {
    while (value) {
        value >>= __ffsll(value) - 1;
        uint64_t smaller = min(value, odd);
        value = max(value, odd) - smaller;
        odd = smaller;
    }
    return odd;
}

// Looks for a factor of each odd 60-bit number with a bounded run of Pollard's rho method.
__global__ void find_rho_factors(const uint64_t* numbers, uint64_t* factors, int batches) {
    uint64_t number = numbers[thread_index()], inverse = number;
    for (int i = 0; i < 5; ++i) inverse *= 2 - number * inverse;
    uint64_t slow = 2, fast = 2, factor = 1;
    for (int batch = 0; batch < batches && factor == 1; ++batch) {
        uint64_t product = 1;
        for (int step = 0; step < 24; ++step) {
            slow = montgomery_product(slow, slow, number, inverse) + 1;
            fast = montgomery_product(fast, fast, number, inverse) + 1;
            fast = montgomery_product(fast, fast, number, inverse) + 1;
            product = montgomery_product(product, max(slow, fast) - min(slow, fast), number, inverse);
        }
        factor = gcd_with_odd(product, number);
    }
    factors[thread_index()] = factor;
}

// Splits doubles into a half-precision head and a scaled single-precision remainder, for mixed-precision solvers.
__global__ void split_precision(const double2* values, __half2* heads, float2* remainders, double scale, int pairs) {
    for (int pair = thread_index(); pair < pairs; pair += thread_count()) {
        double2 value = __ldcs(&values[pair]);
        __half2 head = __halves2half2(__double2half(value.x), __double2half(value.y));
        float2 rounded = __half22float2(head);
        heads[pair] = head;
        remainders[pair] = make_float2(float((value.x - rounded.x) * scale), float((value.y - rounded.y) * scale));
    }
}

}  // namespace

CASE(pen_stroke_simplification) {
    constexpr int strokes = 2048;
    std::mt19937 next(11);
    std::vector<float2> walked;
    for (int stroke = 0; stroke < strokes; ++stroke) {
        float2 at = make_float2(0, 0);
        float shake = 1 + 4 * unit_float(next);
        for (int i = 0; i < STROKE_POINTS; ++i) {
            at.x += unit_float(next);
            at.y += shake * (unit_float(next) - 0.5f);
            walked.push_back(at);
        }
    }
    Buffer<float2> points(walked);
    Buffer<unsigned> kept(strokes);
    simplify_strokes<<<strokes / 64, 64>>>(points, kept, 0.25f);
}

CASE(voronoi_cell_clipping) {
    constexpr int sites = 3 * K;
    std::mt19937 next(12);
    std::vector<float2> around(sites * CELL_NEIGHBOURS);
    for (float2& offset : around) {
        float angle = 6.2831853f * unit_float(next), distance = 0.8f + 0.7f * unit_float(next);
        offset = make_float2(distance * std::cos(angle), distance * std::sin(angle));
    }
    Buffer<float2> offsets(around);
    Buffer<float> areas(sites);
    clip_voronoi_cells<<<sites / 96, 96>>>(offsets, areas);
}

CASE(calendar_part_columns) {
    constexpr int rows = 600000;
    std::mt19937 next(13);
    std::vector<int64_t> times(rows);
    for (int64_t& time : times) time = int64_t(random_64(next) >> 13);
    Buffer<int64_t> timestamps(times), columns(size_t(rows) * DATE_PARTS);
    extract_date_parts<<<dim3(400, DATE_PARTS), 256>>>(timestamps, columns, rows);
}

CASE(nv12_frame_to_half_planes) {
    constexpr int width = 3840, height = 2160, quads = width / 4;
    Buffer<uint8_t> luma(random_bytes(width * height, 14)), chroma(random_bytes(width * height / 2, 15));
    Buffer<HalfQuad> planes(3 * height * quads);
    dim3 grid(blocks_for(quads, 192), height / 2);
    nv12_to_planes<<<grid, 192>>>(luma.as<uchar4>(), chroma.as<uchar4>(), planes, quads, height);
}

CASE(sluice_gate_depths) {
    constexpr int gates = 64 * K;
    Buffer<double> inputs(3 * gates, Noise{}), depths(gates);
    const double* flows = inputs;
    solve_sluice_depths<<<gates / 128, 128>>>(flows, flows + gates, flows + 2 * gates, depths);
}

CASE(surfel_harmonics_27_floats) {
    constexpr int surfels = 384 * K;
    Buffer<float> coefficients(surfels * 27, Noise{}), normals(surfels * 3, Noise{});
    Buffer<uchar4> colours(surfels);
    shade_surfels<<<surfels / 256, 256>>>(coefficients, normals.as<float3>(), colours);
}

CASE(chess_threat_maps) {
    constexpr int count = 16 * K, openings = 500;
    std::mt19937 next(16);
    std::vector<Position> boards(count);
    for (Position& board : boards) {
        board.sliders = 0;
        for (int pieces = 1 + next() % 6; pieces > 0; --pieces) board.sliders |= uint64_t(1) << next() % 64;
        board.occupied = random_64(next);
        board.occupied = (board.occupied & random_64(next)) | board.sliders;
        board.enemies = board.occupied & ~board.sliders & random_64(next);
        board.opening = int(next() % openings);
        board.opening = board.opening * board.opening / openings;
    }
    Buffer<Position> positions(boards);
    Buffer<int> threats(openings * 64, Zeros{}), mobility(count);
    tally_threats<<<count / 128, 128>>>(positions, threats, mobility);
}

CASE(instant_runoff_round) {
    constexpr int ballots = 100000, precinct_count = 1800;
    std::vector<uint8_t> marks = random_bytes(ballots * BALLOT_RANKS, 17);
    for (uint8_t& mark : marks) mark %= CANDIDATES;
    Buffer<uint8_t> rankings(marks);
    Buffer<int> precincts(random_integers(ballots, precinct_count, 18));
    Buffer<int> votes(precinct_count * (CANDIDATES + 1), Zeros{});
    count_runoff_round<<<66, 128>>>(rankings, precincts, votes, 0x492493u, ballots);
}

CASE(gesture_time_warping_53_samples) {
    constexpr int count = 72 * K;
    Buffer<float> gestures(count * GESTURE_SAMPLES, Noise{}), distances(count);
    warp_gestures<<<count / 128, 128>>>(gestures, distances);
}

CASE(board_fiducials_every_fifth_pixel) {
    constexpr int side = 601, width = (side - 1) * SEARCH_STEP + MARK_SIDE;
    std::mt19937 next(19);
    FiducialMark mark;
    for (auto& row : mark.weights)
        for (int& weight : row) weight = int(next() % 31) - 15;
    Buffer<uint8_t> image(random_bytes(width * width, 20));
    Buffer<float> scores(side * side);
    find_fiducials<<<dim3(blocks_for(side, 32), blocks_for(side, 8)), dim3(32, 8)>>>(image, width, mark, scores, side);
}

CASE(pollard_rho_factors) {
    constexpr size_t count = 12 * K;
    std::mt19937 next(21);
    std::vector<uint64_t> survivors;
    while (survivors.size() < count) {
        uint64_t number = random_64(next) >> 4 | uint64_t(1) << 59 | 1;
        unsigned divisor = 3;
        while (divisor < 60 && number % divisor) divisor += 2;
        if (divisor >= 60) survivors.push_back(number);
    }
    Buffer<uint64_t> numbers(survivors), factors(count);
    find_rho_factors<<<count / 64, 64>>>(numbers, factors, 5);
}

CASE(mixed_precision_splitting) {
    constexpr int pairs = 3 * M;
    Buffer<double> values(2 * pairs, Noise{});
    Buffer<__half2> heads(pairs);
    Buffer<float2> remainders(pairs);
    split_precision<<<792, 256>>>(values.as<double2>(), heads, remainders, 2048.0, pairs);
}
