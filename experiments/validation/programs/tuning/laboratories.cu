// Laboratory kernels from science, engineering, imaging, signals and machine learning, written as a blind test.
#include "../harness.cuh"

#include <cmath>
#include <cstring>

namespace {

__host__ __device__ inline uint32_t next_state(uint32_t& state) { return state = state * 1664525u + 1013904223u; }
__host__ __device__ inline float next_unit(uint32_t& state) { return float(next_state(state) >> 8) / 16777216.f; }

// Random bits, eight bytes a step, so that large inputs take little time. The count is a multiple of 8.
template <typename T>
std::vector<T> random_bits(size_t count, uint64_t mask = ~0ull) {
    std::vector<T> values(count);
    uint64_t state = 0x9e3779b97f4a7c15ull;
    for (size_t at = 0; at + 8 / sizeof(T) <= count; at += 8 / sizeof(T)) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        const uint64_t word = (state ^ (state >> 32)) & mask;
        std::memcpy(&values[at], &word, 8);
    }
    return values;
}

// Solves Laplace's equation between a charged wire and an earthed square duct by walks on spheres.
__global__ void walk_on_spheres(float* potential, int width, int height, int walks) {
    const int point = thread_index();
    if (point >= width * height) return;
    const float start_x = (point % width + 0.5f) * 2.f / width - 1.f;
    const float start_y = (point / width + 0.5f) * 2.f / height - 1.f;
    uint32_t state = uint32_t(point) * 2654435761u;
    state ^= state >> 15;
    int wire_hits = 0;
    for (int walk = 0; walk < walks; ++walk) {
        float x = start_x, y = start_y;
        for (int step = 0; step < 96; ++step) {
            const float to_wire = sqrtf((x - 0.3f) * (x - 0.3f) + y * y) - 0.12f;
            const float to_duct = 1.f - fmaxf(fabsf(x), fabsf(y));
            const float radius = fminf(to_wire, to_duct);
            if (radius < 1e-3f) {
                wire_hits += to_wire < to_duct;
                break;
            }
            float sine, cosine;
            __sincosf(6.2831853f * next_unit(state), &sine, &cosine);
            x += radius * cosine;
            y += radius * sine;
        }
    }
    potential[point] = float(wire_hits) / walks;
}

struct alignas(8) SearchStep {
    int offset;
    float distance_term;
};

// Compares a measured dose with the plan, searching outwards until distance alone exceeds the best gamma so far.
__global__ void dose_gamma_search(const float* planned, const float* measured, const SearchStep* steps, int step_count,
                                  float* gamma, int width, int height, int margin) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const float* centre = planned + (y + margin) * (width + 2 * margin) + x + margin;
    const float dose = measured[y * width + x];
    float best = 1e9f;
    for (int s = 0; s < step_count; ++s) {
        const SearchStep step = steps[s];
        if (step.distance_term >= best) break;
        const float difference = (centre[step.offset] - dose) * (1.f / 0.03f);
        best = fminf(best, step.distance_term + difference * difference);
    }
    gamma[y * width + x] = sqrtf(best);
}

constexpr int COMPONENTS = 6;

// Finds each reservoir cell's vapour fraction from the Rachford-Rice equation by bracketed Newton steps.
__global__ void flash_vapour_fractions(const double* feed, const double* pressure, double* vapour, int cells) {
    const int cell = thread_index();
    if (cell >= cells) return;
    const double saturation[COMPONENTS] = {9.0, 2.4, 0.9, 0.3, 0.08, 0.01};
    const double p = pressure[cell], inverse_pressure = 1.0 / (p * p * p * p);
    double z[COMPONENTS], excess[COMPONENTS], at_bubble = 0, at_dew = 0;
    for (int c = 0; c < COMPONENTS; ++c) {
        z[c] = feed[c * cells + cell];
        excess[c] = saturation[c] * inverse_pressure - 1.0;
        at_bubble += z[c] * excess[c];
        at_dew += z[c] * excess[c] / (1.0 + excess[c]);
    }
    if (at_bubble <= 0 || at_dew >= 0) {
        vapour[cell] = at_bubble <= 0 ? 0.0 : 1.0;
        return;
    }
    double low = 0, high = 1, fraction = 0.5;
    for (int iteration = 0; iteration < 40; ++iteration) {
        double value = 0, slope = 0;
        for (int c = 0; c < COMPONENTS; ++c) {
            const double term = excess[c] / (1.0 + fraction * excess[c]);
            value += z[c] * term;
            slope += z[c] * term * term;
        }
        if (fabs(value) < 1e-11) break;
        if (value > 0) low = fraction;
        else high = fraction;
        fraction += value / slope;
        if (fraction <= low || fraction >= high) fraction = 0.5 * (low + high);
    }
    vapour[cell] = fraction;
}

constexpr int RESIDUES = 20, LYSINE = 11, PROLINE = 3, ARGININE = 17;

// Cuts each protein as trypsin does and counts the peptides that lie in the spectrometer's mass range.
__global__ void digest_proteins(const uint8_t* residues, const int* starts, const float* residue_masses,
                                int* detectable, float* heaviest, int proteins) {
    __shared__ float masses[RESIDUES];
    if (threadIdx.x < RESIDUES) masses[threadIdx.x] = residue_masses[threadIdx.x];
    __syncthreads();
    const int protein = thread_index();
    if (protein >= proteins) return;
    const int end = starts[protein + 1];
    float mass = 18.011f, largest = 0;
    int count = 0;
    for (int at = starts[protein]; at < end; ++at) {
        const int residue = residues[at];
        mass += masses[residue];
        if (at + 1 == end || ((residue == LYSINE || residue == ARGININE) && residues[at + 1] != PROLINE)) {
            count += mass > 600.f && mass < 4000.f;
            largest = fmaxf(largest, mass);
            mass = 18.011f;
        }
    }
    detectable[protein] = count;
    heaviest[protein] = largest;
}

constexpr int ORDER = 8, PATTERNS = 40320;

// Counts each EEG channel's orderings of eight delayed samples, by Lehmer code, for permutation entropy.
__global__ void count_ordinal_patterns(const float* signal, unsigned* counts, int samples, int delay) {
    const int start = thread_index(), channel = blockIdx.y;
    if (start + (ORDER - 1) * delay >= samples) return;
    float window[ORDER];
    for (int i = 0; i < ORDER; ++i) window[i] = signal[channel * samples + start + i * delay];
    int code = 0;
    for (int i = 0; i < ORDER; ++i) {
        int smaller = 0;
        for (int j = i + 1; j < ORDER; ++j) smaller += window[j] < window[i];
        code = code * (ORDER - i) + smaller;
    }
    atomicAdd(&counts[channel * PATTERNS + code], 1u);
}

// Projects each grain's three cube axes stereographically and adds its volume to its phase's pole figure.
__global__ void project_crystal_poles(const float4* orientations, const int* volumes, const int* phases,
                                      unsigned long long* figures, int grains, int side) {
    for (int grain = thread_index(); grain < grains; grain += thread_count()) {
        const float4 q = orientations[grain];
        const float s = 2.f / (q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w);
        const float3 poles[3] = {
            {1.f - s * (q.y * q.y + q.z * q.z), s * (q.x * q.y + q.z * q.w), s * (q.x * q.z - q.y * q.w)},
            {s * (q.x * q.y - q.z * q.w), 1.f - s * (q.x * q.x + q.z * q.z), s * (q.y * q.z + q.x * q.w)},
            {s * (q.x * q.z + q.y * q.w), s * (q.y * q.z - q.x * q.w), 1.f - s * (q.x * q.x + q.y * q.y)}};
        unsigned long long* figure = figures + phases[grain] * side * side;
        const unsigned long long volume = volumes[grain];
        for (const float3& pole : poles) {
            const float scale = copysignf(0.5f * side, pole.z) / (1.f + fabsf(pole.z));
            const int column = min(max(int(pole.x * scale + 0.5f * side), 0), side - 1);
            const int row = min(max(int(pole.y * scale + 0.5f * side), 0), side - 1);
            atomicAdd(&figure[row * side + column], volume);
        }
    }
}

// Gives each gyroscope's Allan variance at doubling averaging times, from its row of integrated angles.
__global__ void allan_variances(const float* angles, float* variances, int gyros, int samples, int octaves) {
    const int gyro = thread_index();
    if (gyro >= gyros) return;
    const float* row = angles + gyro * samples;
    for (int octave = 0; octave < octaves; ++octave) {
        const int span = 1 << octave;
        float older = row[0], newer = row[span], sum = 0;
        int terms = 0;
        for (int at = 2 * span; at < samples; at += span, ++terms) {
            const float angle = row[at], bend = angle - 2.f * newer + older;
            sum += bend * bend;
            older = newer;
            newer = angle;
        }
        variances[octave * gyros + gyro] = sum / (2.f * span * span * terms);
    }
}

// Scales each wind-tunnel scan by its stagnation pressure and integrates force and moment around the aerofoil.
__global__ void integrate_tap_pressures(const double* scans, const double2* taps, double* loads, int scan_count,
                                        int tap_count) {
    const int scan = thread_index();
    if (scan >= scan_count) return;
    const double* row = scans + scan * tap_count;
    double stagnation = row[0];
    for (int t = 1; t < tap_count; ++t) stagnation = fmax(stagnation, row[t]);
    const double scale = 1.0 / stagnation;
    double normal = 0, axial = 0, moment = 0, before = row[tap_count - 1];
    double2 from = taps[tap_count - 1];
    for (int t = 0; t < tap_count; ++t) {
        const double2 to = taps[t];
        const double pressure = row[t], mean = 0.5 * (pressure + before) * scale;
        normal += mean * (to.x - from.x);
        axial -= mean * (to.y - from.y);
        moment -= mean * (to.x - from.x) * (0.5 * (to.x + from.x) - 0.25);
        before = pressure;
        from = to;
    }
    loads[scan] = normal;
    loads[scan_count + scan] = axial;
    loads[2 * scan_count + scan] = moment;
}

// Computes the first four Hu invariants of each cell's square thumbnail: the centroid, then moments about it.
__global__ void hu_invariants(const uint8_t* thumbnails, float4* invariants, int cells, int side) {
    const int cell = thread_index();
    if (cell >= cells) return;
    const uint8_t* image = thumbnails + cell * side * side;
    int total = 1, sum_x = 0, sum_y = 0;
    for (int y = 0; y < side; ++y)
        for (int x = 0; x < side; ++x) {
            const int value = image[y * side + x];
            total += value;
            sum_x += value * x;
            sum_y += value * y;
        }
    const float centre_x = float(sum_x) / total, centre_y = float(sum_y) / total;
    float m20 = 0, m11 = 0, m02 = 0, m30 = 0, m21 = 0, m12 = 0, m03 = 0;
    for (int y = 0; y < side; ++y)
        for (int x = 0; x < side; ++x) {
            const float value = image[y * side + x], dx = x - centre_x, dy = y - centre_y;
            const float xx = value * dx * dx, yy = value * dy * dy;
            m20 += xx;
            m02 += yy;
            m11 += value * dx * dy;
            m30 += xx * dx;
            m21 += xx * dy;
            m12 += yy * dx;
            m03 += yy * dy;
        }
    const float second = 1.f / (float(total) * total), third = second * rsqrtf(float(total));
    const float a = (m20 - m02) * second, b = 2.f * m11 * second;
    const float c = (m30 - 3.f * m12) * third, d = (3.f * m21 - m03) * third;
    const float e = (m30 + m12) * third, f = (m21 + m03) * third;
    invariants[cell] = make_float4((m20 + m02) * second, a * a + b * b, c * c + d * d, e * e + f * f);
}

// Runs eight Goertzel filters over each telephone line's frame and names the key with the strongest tone pair.
__global__ void goertzel_keypad_tones(const int16_t* frames, uint8_t* keys, int lines, int samples) {
    const int line = thread_index();
    if (line >= lines) return;
    const float coefficient[8] = {1.7077f, 1.6453f, 1.5687f, 1.4782f, 1.1641f, 0.9964f, 0.7986f, 0.5685f};
    float last[8] = {}, before[8] = {};
    for (int at = 0; at < samples; ++at) {
        const float sample = frames[line * samples + at];
        for (int tone = 0; tone < 8; ++tone) {
            const float next = sample + coefficient[tone] * last[tone] - before[tone];
            before[tone] = last[tone];
            last[tone] = next;
        }
    }
    float strongest[2] = {};
    int chosen[2] = {};
    for (int tone = 0; tone < 8; ++tone) {
        const float u = last[tone], v = before[tone], power = u * u + v * v - coefficient[tone] * u * v;
        if (power > strongest[tone / 4]) {
            strongest[tone / 4] = power;
            chosen[tone / 4] = tone % 4;
        }
    }
    keys[line] = uint8_t(chosen[0] * 4 + chosen[1]);
}

// Turns each 2 by 2 cell of a polariser mosaic into intensity, degree and angle of linear polarisation.
__global__ void mosaic_to_stokes(const ushort2* mosaic, float* intensity, float* degree, float* angle, int width) {
    const int x = thread_index(), y = blockIdx.y;
    if (x >= width) return;
    const ushort2 upper = mosaic[2 * y * width + x], lower = mosaic[(2 * y + 1) * width + x];
    const float s0 = 0.5f * (upper.x + upper.y + lower.x + lower.y);
    const float s1 = float(lower.y - upper.x), s2 = float(upper.y - lower.x);
    intensity[y * width + x] = s0;
    degree[y * width + x] = sqrtf(s1 * s1 + s2 * s2) / fmaxf(s0, 1.f);
    angle[y * width + x] = 0.5f * atan2f(s2, s1);
}

// Takes one step of Perona-Malik diffusion, which smooths a micrograph but keeps its edges.
__global__ void perona_malik_step(const float* __restrict__ image, float* __restrict__ smoothed, int width, int height,
                                  float sharpness) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const float centre = image[y * width + x];
    const float around[4] = {image[y * width + max(x - 1, 0)], image[y * width + min(x + 1, width - 1)],
                             image[max(y - 1, 0) * width + x], image[min(y + 1, height - 1) * width + x]};
    float flow = 0;
    for (const float neighbour : around) {
        const float gradient = neighbour - centre;
        flow += gradient * __expf(-sharpness * gradient * gradient);
    }
    smoothed[y * width + x] = centre + 0.2f * flow;
}

constexpr int OBSERVATIONS = 1023;

// Scores one feature a block by Kendall's tau against the target, over all pairs held in shared memory.
__global__ void __launch_bounds__(1024) kendall_tau(const float* features, const float* target, float* tau) {
    __shared__ float2 points[2 * OBSERVATIONS];
    __shared__ float partial[32];
    const int i = threadIdx.x;
    if (i < OBSERVATIONS)
        points[i] = points[i + OBSERVATIONS] = make_float2(features[blockIdx.x * OBSERVATIONS + i], target[i]);
    __syncthreads();
    float balance = 0;
    if (i < OBSERVATIONS) {
        const float2 own = points[i];
        for (int ahead = 1; ahead <= OBSERVATIONS / 2; ++ahead) {
            const float2 other = points[i + ahead];
            balance += copysignf(1.f, (own.x - other.x) * (own.y - other.y));
        }
    }
    balance = warp_sum(balance);
    if (i % 32 == 0) partial[i / 32] = balance;
    __syncthreads();
    if (i >= 32) return;
    balance = warp_sum(partial[i]);
    if (i == 0) tau[blockIdx.x] = balance / (OBSERVATIONS * (OBSERVATIONS / 2));
}

}  // namespace

CASE(walk_on_spheres_potentials) {
    const int width = 200, height = 192;
    Buffer<float> potential(width * height);
    walk_on_spheres<<<blocks_for(width * height, 64), 64>>>(potential, width, height, 6);
}

CASE(radiotherapy_gamma_index) {
    const int width = 608, height = 448, margin = 9, pitch = width + 2 * margin;
    std::vector<SearchStep> order;
    for (int dy = -margin; dy <= margin; ++dy)
        for (int dx = -margin; dx <= margin; ++dx)
            if (dx * dx + dy * dy <= margin * margin) order.push_back({dy * pitch + dx, (dx * dx + dy * dy) / 25.f});
    std::stable_sort(order.begin(), order.end(),
                     [](SearchStep a, SearchStep b) { return a.distance_term < b.distance_term; });
    uint32_t state = 11;
    std::vector<float> plan(pitch * (height + 2 * margin)), film(width * height);
    for (size_t at = 0; at < plan.size(); ++at)
        plan[at] = 1.f + 1e-4f * float(at % pitch) + 0.004f * next_unit(state);
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < width; ++x)
            film[y * width + x] = plan[(y + margin) * pitch + x + margin] + 0.02f * (next_unit(state) - 0.5f) +
                                  0.04f * std::sin(0.031f * x) * std::sin(0.043f * y);
    Buffer<float> planned(plan), measured(film), gamma(width * height);
    Buffer<SearchStep> steps(order);
    dose_gamma_search<<<dim3(width / 16, height / 16), dim3(16, 16)>>>(planned, measured, steps, int(order.size()),
                                                                       gamma, width, height, margin);
}

CASE(rachford_rice_flash) {
    const int cells = 230000;
    Buffer<double> feed(COMPONENTS * cells, Noise{}), pressure(cells, Noise{}), vapour(cells);
    flash_vapour_fractions<<<blocks_for(cells, 192), 192>>>(feed, pressure, vapour, cells);
}

CASE(tryptic_peptide_masses) {
    const int proteins = 36000;
    uint32_t state = 23;
    std::vector<int> offsets(proteins + 1);
    for (int protein = 0; protein < proteins; ++protein) {
        const float u = next_unit(state);
        offsets[protein + 1] = offsets[protein] + 30 + int(230.f * u * u * u);
    }
    std::vector<uint8_t> sequence(offsets.back());
    for (uint8_t& residue : sequence) residue = uint8_t((next_state(state) >> 16) * RESIDUES >> 16);
    const std::vector<float> table = {57.021f,  71.037f,  87.032f,  97.053f,  99.068f,  101.048f, 103.009f,
                                      113.084f, 113.084f, 114.043f, 115.027f, 128.095f, 128.059f, 129.043f,
                                      131.040f, 137.059f, 147.068f, 156.101f, 163.063f, 186.079f};
    Buffer<uint8_t> residues(sequence);
    Buffer<int> starts(offsets), detectable(proteins);
    Buffer<float> masses(table), heaviest(proteins);
    digest_proteins<<<blocks_for(proteins, 128), 128>>>(residues, starts, masses, detectable, heaviest, proteins);
}

CASE(eeg_ordinal_patterns) {
    const int channels = 256, samples = 2304;
    Buffer<float> signal(channels * samples, Noise{});
    Buffer<unsigned> counts(channels * PATTERNS, Zeros{});
    count_ordinal_patterns<<<dim3(blocks_for(samples, 384), channels), 384>>>(signal, counts, samples, 3);
}

CASE(crystal_pole_figures) {
    const int grains = 198000, side = 900, phase_count = 6;
    uint32_t state = 37;
    std::vector<float4> turns(grains);
    for (float4& q : turns)
        q = {next_unit(state) - 0.5f, next_unit(state) - 0.5f, next_unit(state) - 0.5f, next_unit(state) + 0.1f};
    Buffer<float4> orientations(turns);
    Buffer<int> volumes(random_integers(grains, 1 << 20, 3)), phases(random_integers(grains, phase_count, 4));
    Buffer<unsigned long long> figures(phase_count * side * side, Zeros{});
    project_crystal_poles<<<120, 512>>>(orientations, volumes, phases, figures, grains, side);
}

CASE(gyro_allan_variance_89_samples) {
    const int gyros = 58000, samples = 89, octaves = 4;
    Buffer<float> angles(gyros * samples, Noise{}), variances(octaves * gyros);
    allan_variances<<<blocks_for(gyros, 160), 160>>>(angles, variances, gyros, samples, octaves);
}

CASE(aerofoil_loads_41_taps) {
    const int scan_count = 90000, tap_count = 41;
    std::vector<double2> outline(tap_count);
    for (int t = 0; t < tap_count; ++t) {
        const double turn = 6.283185307179586 * t / tap_count;
        outline[t] = {0.5 + 0.5 * std::cos(turn), 0.05 * std::sin(turn) * (1.0 - std::cos(turn))};
    }
    Buffer<double2> taps(outline);
    Buffer<double> scans(scan_count * tap_count, Noise{}), loads(3 * scan_count);
    integrate_tap_pressures<<<blocks_for(scan_count), 256>>>(scans, taps, loads, scan_count, tap_count);
}

CASE(cell_hu_moments_225_bytes) {
    const int cells = 36000, side = 15;
    Buffer<uint8_t> thumbnails(random_bits<uint8_t>(cells * side * side));
    Buffer<float4> invariants(cells);
    hu_invariants<<<blocks_for(cells, 96), 96>>>(thumbnails, invariants, cells, side);
}

CASE(goertzel_tones_205_samples) {
    const int lines = 48000, samples = 205;
    Buffer<int16_t> frames(random_bits<int16_t>(lines * samples));
    Buffer<uint8_t> keys(lines);
    goertzel_keypad_tones<<<blocks_for(lines, 32), 32>>>(frames, keys, lines, samples);
}

CASE(polarisation_camera_stokes) {
    const int width = 2048, height = 1200;
    Buffer<uint16_t> mosaic(random_bits<uint16_t>(4 * width * height, 0x0fff0fff0fff0fffull));
    Buffer<float> intensity(width * height), degree(width * height), angle(width * height);
    mosaic_to_stokes<<<dim3(width / 256, height), 256>>>(mosaic.as<ushort2>(), intensity, degree, angle, width);
}

CASE(perona_malik_micrograph) {
    const int width = 2880, height = 1620;
    Buffer<float> image(width * height, Noise{}), smoothed(width * height);
    const dim3 grid(blocks_for(width, 64), blocks_for(height, 8));
    perona_malik_step<<<grid, dim3(64, 8)>>>(image, smoothed, width, height, 9.f);
}

CASE(kendall_tau_feature_screening) {
    const int feature_count = 124;
    const std::vector<int> labels = random_integers(OBSERVATIONS, 1 << 24, 5);
    Buffer<float> target(std::vector<float>(labels.begin(), labels.end()));
    Buffer<float> features(feature_count * OBSERVATIONS, Noise{}), tau(feature_count);
    kendall_tau<<<feature_count, 1024>>>(features, target, tau);
}
