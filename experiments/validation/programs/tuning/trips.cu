// Fourteen application kernels: eight with uneven loops, two that reread L1 at odd strides, four of common kinds.
#include "../harness.cuh"

#include <cuda_bf16.h>

#include <cmath>
#include <cstring>
#include <numeric>

namespace {

// Pareto-distributed sizes: half are under twice `least`, and a few reach `most`.
std::vector<int> long_tailed(size_t count, int least, int most, uint32_t seed) {
    std::vector<int> sizes = random_integers(count, 65536, seed);
    for (int& size : sizes) size = std::min(most, least * 65536 / (size + 1));
    return sizes;
}

// Where each of the consecutive runs starts, followed by their total length.
std::vector<int> offsets_of(const std::vector<int>& sizes) {
    std::vector<int> offsets(sizes.size() + 1, 0);
    std::partial_sum(sizes.begin(), sizes.end(), offsets.begin() + 1);
    return offsets;
}

enum CigarOp : uint32_t { MATCH = 0, INSERTION = 1, DELETION = 2, SOFT_CLIP = 4 };

// Computes each read's reference span, query length, indel count and longest match from its CIGAR operations.
__global__ void measure_alignments(const uint32_t* __restrict__ cigar, const int* __restrict__ first, int reads,
                                   int4* __restrict__ summaries) {
    int read = thread_index();
    if (read >= reads) return;
    int span = 0, query = 0, indels = 0, longest = 0;
    for (int i = first[read]; i < first[read + 1]; ++i) {
        uint32_t op = cigar[i] & 15;
        int length = cigar[i] >> 4;
        if (op == MATCH || op == DELETION) span += length;
        if (op != DELETION) query += length;
        if (op == INSERTION || op == DELETION) ++indels;
        if (op == MATCH) longest = max(longest, length);
    }
    summaries[read] = make_int4(span, query, indels, longest);
}

constexpr int MAX_BEATS = 320;

// Computes the sample entropy (template length 2) of one recording's beat intervals per block.
__global__ void sample_entropy(const short* intervals, const int* first, int tolerance, float* entropy) {
    __shared__ short beats[MAX_BEATS];
    __shared__ int totals[2];
    int begin = first[blockIdx.x], count = first[blockIdx.x + 1] - begin;
    for (int i = threadIdx.x; i < count; i += blockDim.x) beats[i] = intervals[begin + i];
    if (threadIdx.x < 2) totals[threadIdx.x] = 0;
    __syncthreads();
    int pairs = 0, triples = 0;
    for (int i = threadIdx.x; i < count - 2; i += blockDim.x) {
        for (int j = i + 1; j < count - 2; ++j) {
            if (abs(beats[i] - beats[j]) > tolerance) continue;
            if (abs(beats[i + 1] - beats[j + 1]) > tolerance) continue;
            ++pairs;
            if (abs(beats[i + 2] - beats[j + 2]) <= tolerance) ++triples;
        }
    }
    if (pairs) atomicAdd(&totals[0], pairs);
    if (triples) atomicAdd(&totals[1], triples);
    __syncthreads();
    if (threadIdx.x == 0) entropy[blockIdx.x] = totals[1] ? logf(float(totals[0]) / totals[1]) : INFINITY;
}

constexpr int COHORT = 16;

__device__ int nibble(uint64_t packed, int index) { return int(packed >> (4 * index)) & 15; }

// Pairs each cohort's 16 students and 16 mentors by Gale-Shapley, giving each mentor's student as a nibble.
__global__ void match_mentors(const uint8_t* __restrict__ wishes, const uint8_t* __restrict__ ranks, int cohorts,
                              uint64_t* __restrict__ matchings) {
    int cohort = thread_index();
    if (cohort >= cohorts) return;
    wishes += cohort * COHORT * COHORT;
    ranks += cohort * COHORT * COHORT;
    uint64_t refusals = 0, student_of = 0;
    unsigned taken = 0;
    for (int newcomer = 0; newcomer < COHORT; ++newcomer) {
        int student = newcomer;
        // Wish lists are complete and some mentor is free, so nobody is refused more than 15 times.
        while (true) {
            int mentor = wishes[student * COHORT + nibble(refusals, student)];
            if (!(taken >> mentor & 1)) {
                taken |= 1u << mentor;
                student_of |= uint64_t(student) << (4 * mentor);
                break;
            }
            int rival = nibble(student_of, mentor);
            if (ranks[mentor * COHORT + student] < ranks[mentor * COHORT + rival]) {
                student_of ^= uint64_t(student ^ rival) << (4 * mentor);
                student = rival;
            }
            refusals += 1ull << (4 * student);
        }
    }
    matchings[cohort] = student_of;
}

constexpr int TASKS_PER_SET = 12;

struct alignas(8) Task {
    unsigned cost, period;
};

// Computes each task's worst-case response time under rate-monotonic scheduling, or 0 if it misses its deadline.
__global__ void response_times(const Task* __restrict__ tasks, int count, unsigned* __restrict__ responses) {
    int index = thread_index();
    if (index >= count) return;
    Task own = tasks[index];
    int most_urgent = index - index % TASKS_PER_SET;
    unsigned response = 0, demand = own.cost;
    while (demand > response && demand <= own.period) {
        response = demand;
        demand = own.cost;
        for (int other = most_urgent; other < index; ++other) {
            Task task = tasks[other];
            demand += (response + task.period - 1) / task.period * task.cost;
        }
    }
    responses[index] = demand <= own.period ? demand : 0;
}

struct alignas(16) Cubic {
    float2 p[4];
};

// Wang's bound on the line segments needed to stay within `tolerance` of the curve.
int segments_for(const Cubic& curve, double tolerance) {
    double bend = 0;
    for (int i = 0; i < 2; ++i) {
        double x = curve.p[i].x - 2 * curve.p[i + 1].x + curve.p[i + 2].x;
        double y = curve.p[i].y - 2 * curve.p[i + 1].y + curve.p[i + 2].y;
        bend = std::max(bend, std::sqrt(x * x + y * y));
    }
    return std::max(1, int(std::ceil(std::sqrt(0.75 * bend / tolerance))));
}

// Turns each cubic Bezier curve into its polyline's vertices and measures that polyline's length.
__global__ void flatten_curves(const Cubic* __restrict__ curves, const int* __restrict__ first, int count,
                               float2* __restrict__ vertices, float* __restrict__ lengths) {
    int index = thread_index();
    if (index >= count) return;
    Cubic curve = curves[index];
    int begin = first[index], segments = first[index + 1] - begin;
    float step = 1.0f / segments, length = 0;
    float2 last = curve.p[0];
    for (int i = 0; i < segments; ++i) {
        float t = (i + 1) * step, s = 1 - t;
        float a = s * s * s, b = 3 * s * s * t, c = 3 * s * t * t, d = t * t * t;
        float2 point = {a * curve.p[0].x + b * curve.p[1].x + c * curve.p[2].x + d * curve.p[3].x,
                        a * curve.p[0].y + b * curve.p[1].y + c * curve.p[2].y + d * curve.p[3].y};
        vertices[begin + i] = point;
        float dx = point.x - last.x, dy = point.y - last.y;
        length += sqrtf(dx * dx + dy * dy);
        last = point;
    }
    lengths[index] = length;
}

// Sums the Mie series for each clear droplet's extinction efficiency; larger droplets need more terms.
__global__ void mie_extinction(const double* sizes, int count, double refraction, double* efficiency) {
    int droplet = thread_index();
    if (droplet >= count) return;
    double x = sizes[droplet], over_x = 1 / x, over_refraction = 1 / refraction;
    int terms = int(x + 4 * cbrt(x) + 2);
    double psi, chi;
    sincos(x, &psi, &chi);
    double psi_before = chi, chi_before = -psi, log_derivative = 1 / tan(refraction * x), sum = 0;
    for (int n = 1; n <= terms; ++n) {
        double outside = n * over_x, inside = outside * over_refraction, growth = (2 * n - 1) * over_x;
        log_derivative = 1 / (inside - log_derivative) - inside;
        double psi_next = growth * psi - psi_before, chi_next = growth * chi - chi_before;
        double electric = log_derivative * over_refraction + outside;
        double magnetic = log_derivative * refraction + outside;
        double a = electric * psi_next - psi, b = electric * chi_next - chi;
        double c = magnetic * psi_next - psi, d = magnetic * chi_next - chi;
        sum += (2 * n + 1) * (a * a / (a * a + b * b) + c * c / (c * c + d * d));
        psi_before = psi;
        chi_before = chi;
        psi = psi_next;
        chi = chi_next;
    }
    efficiency[droplet] = 2 * sum * over_x * over_x;
}

// Computes the longest common prefix of each suffix and the one before it in the suffix array.
__global__ void common_prefixes(const char* __restrict__ text, const int* __restrict__ suffixes, int length,
                                int* __restrict__ prefixes) {
    int rank = thread_index();
    if (rank >= length) return;
    int shared = 0;
    if (rank > 0) {
        int a = suffixes[rank - 1], b = suffixes[rank], limit = length - max(a, b);
        while (shared < limit && text[a + shared] == text[b + shared]) ++shared;
    }
    prefixes[rank] = shared;
}

constexpr int YEAR = 365;

struct alignas(16) Field {
    int station, sowing_day;
    float base_temperature, degree_days_needed;
};

// Finds the day each field has gathered its crop's growing degree days, or -1 if frost or the year's end comes first.
__global__ void maturity_days(const Field* __restrict__ fields, const short2* __restrict__ weather, int count,
                              short* __restrict__ ripe_on) {
    int index = thread_index();
    if (index >= count) return;
    Field field = fields[index];
    float gathered = 0;
    int ripe = -1;
    for (int day = field.sowing_day; day < YEAR; ++day) {
        short2 tenths = weather[field.station * YEAR + day];
        float low = 0.1f * tenths.x, high = fminf(0.1f * tenths.y, 30.0f);
        if (low < -2.0f) break;
        gathered += fmaxf(0.5f * (low + high) - field.base_temperature, 0.0f);
        if (gathered >= field.degree_days_needed) {
            ripe = day;
            break;
        }
    }
    ripe_on[index] = short(ripe);
}

// Totals each nurse's hours above the limit over every rolling window of a roster, and finds the busiest window.
__global__ void roster_overtime(const uint8_t* __restrict__ hours, int nurses, int days, int window, int limit,
                                int2* __restrict__ reports) {
    int nurse = thread_index();
    if (nurse >= nurses) return;
    const uint8_t* roster = hours + nurse * days;
    int excess = 0, busiest = 0;
    for (int start = 0; start + window <= days; ++start) {
        int worked = 0;
        for (int day = 0; day < window; ++day) worked += roster[start + day];
        excess += max(worked - limit, 0);
        busiest = max(busiest, worked);
    }
    reports[nurse] = make_int2(excess, busiest);
}

struct Hexahedron {
    double corners[8][3];
    double density;
};

__constant__ int adjacent_corners[8][3] = {{1, 3, 4}, {2, 0, 5}, {3, 1, 6}, {0, 2, 7},
                                           {7, 5, 0}, {4, 6, 1}, {5, 7, 2}, {6, 4, 3}};

// Grades each hexahedral mesh cell by the smallest scaled Jacobian at its eight corners.
__global__ void scaled_jacobians(const Hexahedron* __restrict__ cells, int count, float* __restrict__ quality) {
    int index = thread_index();
    if (index >= count) return;
    const Hexahedron& cell = cells[index];
    double worst = 1;
    for (int corner = 0; corner < 8; ++corner) {
        double e[3][3], squares = 1;
        for (int edge = 0; edge < 3; ++edge) {
            const double* end = cell.corners[adjacent_corners[corner][edge]];
            for (int axis = 0; axis < 3; ++axis) e[edge][axis] = end[axis] - cell.corners[corner][axis];
            squares *= e[edge][0] * e[edge][0] + e[edge][1] * e[edge][1] + e[edge][2] * e[edge][2];
        }
        double determinant = e[0][0] * (e[1][1] * e[2][2] - e[1][2] * e[2][1]) -
                             e[0][1] * (e[1][0] * e[2][2] - e[1][2] * e[2][0]) +
                             e[0][2] * (e[1][0] * e[2][1] - e[1][1] * e[2][0]);
        worst = fmin(worst, determinant * rsqrt(squares));
    }
    quality[index] = float(worst);
}

constexpr int TILE_WIDTH = 32, TILE_HEIGHT = 12, WINDOW = 7;

// Computes the structural similarity of two 8-bit pictures over the 7 x 7 window round each pixel.
__global__ void similarity_map(const uint8_t* original, const uint8_t* decoded, int width, int height, float* map) {
    constexpr int COLUMNS = TILE_WIDTH + WINDOW - 1, ROWS = TILE_HEIGHT + WINDOW - 1;
    __shared__ float2 tile[ROWS][COLUMNS];
    int left = blockIdx.x * TILE_WIDTH, top = blockIdx.y * TILE_HEIGHT;
    for (int i = threadIdx.y * TILE_WIDTH + threadIdx.x; i < ROWS * COLUMNS; i += TILE_WIDTH * TILE_HEIGHT) {
        int row = i / COLUMNS, column = i % COLUMNS;
        int x = min(max(left + column - WINDOW / 2, 0), width - 1);
        int y = min(max(top + row - WINDOW / 2, 0), height - 1);
        tile[row][column] = make_float2(original[y * width + x], decoded[y * width + x]);
    }
    __syncthreads();
    int x = left + threadIdx.x, y = top + threadIdx.y;
    if (x >= width || y >= height) return;
    float a = 0, b = 0, squares = 0, products = 0;
    for (int dy = 0; dy < WINDOW; ++dy) {
        for (int dx = 0; dx < WINDOW; ++dx) {
            float2 pixel = tile[threadIdx.y + dy][threadIdx.x + dx];
            a += pixel.x;
            b += pixel.y;
            squares += pixel.x * pixel.x + pixel.y * pixel.y;
            products += pixel.x * pixel.y;
        }
    }
    constexpr float SHARE = 1.0f / (WINDOW * WINDOW), C1 = 6.5025f, C2 = 58.5225f;
    a *= SHARE;
    b *= SHARE;
    float variances = squares * SHARE - a * a - b * b, covariance = products * SHARE - a * b;
    map[y * width + x] = (2 * a * b + C1) * (2 * covariance + C2) / ((a * a + b * b + C1) * (variances + C2));
}

constexpr int LATITUDES = 721, QUADS_PER_LATITUDE = 1440 / 4;

// Sums a forecast's area-weighted error, absolute error and squared error against the analysis at each level.
__global__ void forecast_errors(const float4* __restrict__ forecast, const float4* __restrict__ analysis,
                                const float* __restrict__ areas, double* scores) {
    constexpr int QUADS = LATITUDES * QUADS_PER_LATITUDE;
    __shared__ float partial[3][32];
    int level = blockIdx.y, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sums[3] = {};
    for (int i = thread_index(); i < QUADS; i += thread_count()) {
        float4 f = forecast[level * QUADS + i], a = analysis[level * QUADS + i];
        float area = areas[i / QUADS_PER_LATITUDE];
        float errors[4] = {f.x - a.x, f.y - a.y, f.z - a.z, f.w - a.w};
        for (float error : errors) {
            sums[0] += area * error;
            sums[1] += area * fabsf(error);
            sums[2] += area * error * error;
        }
    }
    for (int score = 0; score < 3; ++score) {
        float total = warp_sum(sums[score]);
        if (lane == 0) partial[score][warp] = total;
    }
    __syncthreads();
    if (warp < 3) {
        float total = warp_sum(lane < blockDim.x / 32 ? partial[warp][lane] : 0.0f);
        if (lane == 0) atomicAdd(&scores[level * 3 + warp], double(total));
    }
}

struct Wave {
    float heading_x, heading_z, wavenumber, frequency, amplitude, steepness;
};

// Displaces a sea surface grid by a sum of Gerstner waves and computes each vertex's normal.
__global__ void gerstner_surface(const Wave* __restrict__ waves, int wave_count, int side, float spacing, float time,
                                 float4* __restrict__ positions, float4* __restrict__ normals) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= side || row >= side) return;
    float x = column * spacing, z = row * spacing;
    float3 position = {x, 0, z}, normal = {0, 1, 0};
    for (int i = 0; i < wave_count; ++i) {
        Wave wave = waves[i];
        float sine, cosine;
        sincosf(wave.wavenumber * (wave.heading_x * x + wave.heading_z * z) - wave.frequency * time, &sine, &cosine);
        float sway = wave.steepness * wave.amplitude * cosine, slope = wave.wavenumber * wave.amplitude;
        position.x += sway * wave.heading_x;
        position.y += wave.amplitude * sine;
        position.z += sway * wave.heading_z;
        normal.x -= slope * cosine * wave.heading_x;
        normal.y -= slope * sine * wave.steepness;
        normal.z -= slope * cosine * wave.heading_z;
    }
    float scale = rnorm3df(normal.x, normal.y, normal.z);
    positions[row * side + column] = make_float4(position.x, position.y, position.z, 1);
    normals[row * side + column] = make_float4(normal.x * scale, normal.y * scale, normal.z * scale, 0);
}

struct alignas(16) EightWeights {
    __nv_bfloat16 values[8];
};

// Adds two fine-tuned models' changes to their base weights, keeping only the larger where their signs conflict.
__global__ void merge_models(const uint4* __restrict__ base, const uint4* __restrict__ first,
                             const uint4* __restrict__ second, int groups, float strength,
                             uint4* __restrict__ merged) {
    for (int group = thread_index(); group < groups; group += thread_count()) {
        uint4 packed[3] = {base[group], first[group], second[group]};
        EightWeights models[3];
        memcpy(models, packed, sizeof(packed));
        for (int i = 0; i < 8; ++i) {
            float weight = __bfloat162float(models[0].values[i]);
            float a = __bfloat162float(models[1].values[i]) - weight;
            float b = __bfloat162float(models[2].values[i]) - weight;
            float change = a * b > 0 ? 0.5f * (a + b) : fabsf(a) > fabsf(b) ? a : b;
            models[0].values[i] = __float2bfloat16(weight + strength * change);
        }
        memcpy(packed, models, sizeof(uint4));
        merged[group] = packed[0];
    }
}

}  // namespace

CASE(cigar_reference_spans) {
    const int reads = 60000;
    std::vector<int> first = offsets_of(long_tailed(reads, 4, 360, 11));
    std::vector<uint32_t> cigar(first.back());
    std::mt19937 next(12);
    for (int read = 0; read < reads; ++read) {
        for (int i = first[read]; i < first[read + 1]; ++i) {
            int place = i - first[read];
            uint32_t op = place == 0 ? SOFT_CLIP : place % 2 ? MATCH : next() % 2 ? INSERTION : DELETION;
            cigar[i] = uint32_t(1 + next() % (op == MATCH ? 120 : 6)) << 4 | op;
        }
    }
    Buffer<uint32_t> operations(cigar);
    Buffer<int> offsets(first);
    Buffer<int4> summaries(reads);
    measure_alignments<<<blocks_for(reads, 128), 128>>>(operations, offsets, reads, summaries);
}

CASE(heartbeat_sample_entropy) {
    const int recordings = 640;
    std::vector<int> first = offsets_of(long_tailed(recordings, 48, MAX_BEATS, 21));
    std::vector<short> milliseconds(first.back());
    std::mt19937 next(22);
    for (int recording = 0; recording < recordings; ++recording) {
        int resting = 650 + next() % 400, variability = 10 + next() % 60, deviation = 0;
        for (int i = first[recording]; i < first[recording + 1]; ++i) {
            deviation = deviation * 3 / 4 + int(next() % (2 * variability + 1)) - variability;
            milliseconds[i] = short(resting + deviation);
        }
    }
    Buffer<short> intervals(milliseconds);
    Buffer<int> offsets(first);
    Buffer<float> entropy(recordings);
    sample_entropy<<<recordings, 160>>>(intervals, offsets, 8, entropy);
}

CASE(stable_mentor_matchings) {
    const int cohorts = 9000;
    std::vector<uint8_t> wish_lists(cohorts * COHORT * COHORT), rank_lists(wish_lists.size());
    std::mt19937 next(31);
    // A short reach leaves the lists alike, so that everyone competes for the same few mentors.
    auto shuffle = [&](uint8_t* list, int reach) {
        std::iota(list, list + COHORT, 0);
        for (int i = 0; i < COHORT - 1; ++i) std::swap(list[i], list[i + next() % std::min(reach, COHORT - i)]);
    };
    for (int cohort = 0; cohort < cohorts; ++cohort) {
        int reach = 2 + next() % 20;
        for (int person = cohort * COHORT; person < (cohort + 1) * COHORT; ++person) {
            shuffle(&wish_lists[person * COHORT], reach);
            shuffle(&rank_lists[person * COHORT], COHORT);
        }
    }
    Buffer<uint8_t> wishes(wish_lists), ranks(rank_lists);
    Buffer<uint64_t> matchings(cohorts);
    match_mentors<<<blocks_for(cohorts, 32), 32>>>(wishes, ranks, cohorts, matchings);
}

CASE(real_time_task_deadlines) {
    const int sets = 5000, count = sets * TASKS_PER_SET;
    std::vector<Task> workload(count);
    std::mt19937 next(41);
    for (int set = 0; set < sets; ++set) {
        unsigned percent_load = 35 + next() % 65, period = 1000 + next() % 1000;
        for (int i = 0; i < TASKS_PER_SET; ++i) {
            unsigned fair_cost = period * percent_load / (100 * TASKS_PER_SET);
            workload[set * TASKS_PER_SET + i] = {fair_cost / 2 + unsigned(next() % fair_cost), period};
            period += next() % period;
        }
    }
    Buffer<Task> tasks(workload);
    Buffer<unsigned> responses(count);
    response_times<<<blocks_for(count, 192), 192>>>(tasks, count, responses);
}

CASE(bezier_path_flattening) {
    const int count = 80000;
    std::vector<int> extents = long_tailed(count, 8, 4000, 51), segments(count);
    std::vector<Cubic> drawing(count);
    std::mt19937 next(52);
    for (int i = 0; i < count; ++i) {
        float left = next() % 4096, top = next() % 4096;
        for (float2& point : drawing[i].p) point = {left + next() % extents[i], top + next() % extents[i]};
        segments[i] = segments_for(drawing[i], 0.1);
    }
    std::vector<int> first = offsets_of(segments);
    Buffer<Cubic> curves(drawing);
    Buffer<int> offsets(first);
    Buffer<float2> vertices(first.back());
    Buffer<float> lengths(count);
    flatten_curves<<<blocks_for(count), 256>>>(curves, offsets, count, vertices, lengths);
}

CASE(droplet_mie_extinction) {
    const int count = 28000;
    std::vector<int> hundredths = long_tailed(count, 100, 12000, 61);
    std::vector<double> size_parameters(count);
    for (int i = 0; i < count; ++i) size_parameters[i] = 0.01 * hundredths[i];
    Buffer<double> sizes(size_parameters), efficiency(count);
    mie_extinction<<<blocks_for(count, 64), 64>>>(sizes, count, 1.333, efficiency);
}

CASE(suffix_array_common_prefixes) {
    const int length = 170000, longest_quote = 300;
    std::vector<char> letters(length + 1, 0);
    std::mt19937 next(71);
    for (int i = 0; i < length; ++i) letters[i] = char('a' + next() % 26);
    for (int quote : long_tailed(130, 12, longest_quote, 72)) {
        int from = next() % (length - longest_quote), to = next() % (length - longest_quote);
        std::memmove(&letters[to], &letters[from], quote);
    }
    std::vector<int> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int a, int b) { return std::strcmp(&letters[a], &letters[b]) < 0; });
    Buffer<char> text(letters);
    Buffer<int> suffixes(order), prefixes(length);
    common_prefixes<<<blocks_for(length, 512), 512>>>(text, suffixes, length, prefixes);
}

CASE(crop_maturity_dates) {
    const int stations = 900, count = 21000;
    std::vector<short2> lows_and_highs(stations * YEAR);
    std::vector<Field> farms(count);
    std::mt19937 next(81);
    for (int station = 0; station < stations; ++station) {
        int midsummer = 170 + next() % 110;
        for (int day = 0; day < YEAR; ++day) {
            int mean = midsummer - std::abs(day - 200) * 5 / 4 + int(next() % 81) - 40, swing = 30 + next() % 40;
            lows_and_highs[station * YEAR + day] = make_short2(short(mean - swing), short(mean + swing));
        }
    }
    for (int i = 0; i < count; ++i)
        farms[i] = {i * stations / count, int(70 + next() % 90), float(4 + next() % 7), float(300 + next() % 2100)};
    Buffer<short2> weather(lows_and_highs);
    Buffer<Field> fields(farms);
    Buffer<short> ripe_on(count);
    maturity_days<<<blocks_for(count, 96), 96>>>(fields, weather, count, ripe_on);
}

CASE(nurse_overtime_91_days) {
    const int nurses = 33000, days = 91;
    const uint8_t shift_hours[] = {0, 0, 0, 6, 8, 8, 10, 12};
    std::vector<uint8_t> rosters;
    for (int shift : random_integers(nurses * days, 8, 91)) rosters.push_back(shift_hours[shift]);
    Buffer<uint8_t> hours(rosters);
    Buffer<int2> reports(nurses);
    roster_overtime<<<blocks_for(nurses, 128), 128>>>(hours, nurses, days, 7, 48, reports);
}

CASE(hexahedron_quality_200_bytes) {
    const int count = 95000;
    const int cube[8][3] = {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}, {1, 0, 1}, {1, 1, 1}, {0, 1, 1}};
    std::vector<Hexahedron> mesh(count);
    std::mt19937 next(101);
    for (Hexahedron& cell : mesh) {
        for (int corner = 0; corner < 8; ++corner)
            for (int axis = 0; axis < 3; ++axis) cell.corners[corner][axis] = cube[corner][axis] + next() % 400 * 1e-3;
        cell.density = 7850;
    }
    Buffer<Hexahedron> cells(mesh);
    Buffer<float> quality(count);
    scaled_jacobians<<<blocks_for(count, 192), 192>>>(cells, count, quality);
}

CASE(structural_similarity_map) {
    const int width = 1024, height = 576, pixels = width * height;
    std::vector<int> levels = random_integers(pixels, 240, 111), errors = random_integers(pixels, 16, 112);
    std::vector<uint8_t> before(levels.begin(), levels.end()), after(pixels);
    for (int i = 0; i < pixels; ++i) after[i] = uint8_t(levels[i] + errors[i]);
    Buffer<uint8_t> original(before), decoded(after);
    Buffer<float> map(pixels);
    dim3 grid(blocks_for(width, TILE_WIDTH), blocks_for(height, TILE_HEIGHT));
    similarity_map<<<grid, dim3(TILE_WIDTH, TILE_HEIGHT)>>>(original, decoded, width, height, map);
}

CASE(weather_forecast_scores) {
    const int levels = 8;
    const size_t points = size_t(levels) * LATITUDES * QUADS_PER_LATITUDE * 4;
    std::vector<float> weights(LATITUDES), observed(points);
    for (int row = 0; row < LATITUDES; ++row) weights[row] = float(std::sin(M_PI * row / (LATITUDES - 1)));
    const std::vector<float>& values = noise<float>();
    for (size_t i = 0; i < points; ++i) observed[i] = values[(i + 977) % values.size()];
    Buffer<float> forecast(points, Noise{}), analysis(observed), areas(weights);
    Buffer<double> scores(levels * 3, Zeros{});
    forecast_errors<<<dim3(32, levels), 1024>>>(forecast.as<float4>(), analysis.as<float4>(), areas, scores);
}

CASE(gerstner_ocean_surface) {
    const int side = 448, wave_count = 24;
    std::vector<Wave> spectrum;
    float wavenumber = 0.05f;
    for (int degrees : random_integers(wave_count, 120, 131)) {
        float heading = degrees * float(M_PI / 180);
        spectrum.push_back({std::cos(heading), std::sin(heading), wavenumber, std::sqrt(9.81f * wavenumber),
                            0.04f / wavenumber, 0.8f});
        wavenumber *= 1.2f;
    }
    Buffer<Wave> waves(spectrum);
    Buffer<float4> positions(side * side), normals(side * side);
    dim3 grid(blocks_for(side, 16), blocks_for(side, 16));
    gerstner_surface<<<grid, dim3(16, 16)>>>(waves, wave_count, side, 0.5f, 12.5f, positions, normals);
}

CASE(fine_tuned_model_merge) {
    const int count = 4096 * 3584;
    const std::vector<float>& values = noise<float>();
    auto model = [&](int shift) {
        std::vector<__nv_bfloat16> weights(count);
        for (int i = 0; i < count; ++i)
            weights[i] = __float2bfloat16(values[i % M] - 1 + 0.1f * (values[(i + shift) % M] - 1));
        return weights;
    };
    Buffer<__nv_bfloat16> base(model(101)), first(model(2003)), second(model(30011)), merged(count);
    merge_models<<<1584, 320>>>(base.as<uint4>(), first.as<uint4>(), second.as<uint4>(), count / 8, 0.8f,
                                merged.as<uint4>());
}
