// Kernels that reread their data from the L1 at awkward strides: per-thread rows, odd structs and odd pitches.
#include "../harness.cuh"

namespace {

template <typename T>
std::vector<T> random_values(size_t count, uint32_t below, uint32_t seed) {
    std::vector<int> values = random_integers(count, below, seed);
    return std::vector<T>(values.begin(), values.end());
}

// Typing speed varies between logins, so each row is scaled to the same total before they are compared.
__global__ void score_keystrokes(const float* attempts, const float* enrolled, float* distances, int logins, int gaps) {
    int login = thread_index();
    if (login >= logins) return;
    const float *attempt = attempts + login * gaps, *reference = enrolled + login * gaps;
    float attempt_total = 0, reference_total = 0;
    for (int gap = 0; gap < gaps; ++gap) {
        attempt_total += attempt[gap];
        reference_total += reference[gap];
    }
    float scale = reference_total / attempt_total, distance = 0;
    for (int gap = 0; gap < gaps; ++gap) distance += fminf(fabsf(attempt[gap] * scale - reference[gap]), 0.6f);
    distances[login] = distance / reference_total;
}

constexpr int lorry_axles = 5;
struct Lorry {
    int axle_stations[lorry_axles];
    float axle_loads[lorry_axles];
};

__global__ void roll_lorry_over_girders(const float* influence_lines, Lorry lorry, float* worst_moments, int girders,
                                        int stations) {
    int girder = thread_index();
    if (girder >= girders) return;
    const float* influence = influence_lines + girder * stations;
    float worst = 0;
    for (int front = 0; front + lorry.axle_stations[lorry_axles - 1] < stations; ++front) {
        float moment = 0;
        for (int axle = 0; axle < lorry_axles; ++axle)
            moment += lorry.axle_loads[axle] * influence[front + lorry.axle_stations[axle]];
        worst = fmaxf(worst, moment);
    }
    worst_moments[girder] = worst;
}

struct PanelReading {
    float volts, amps, celsius;
};

// Panels in series all carry the current of the weakest.
__global__ void measure_string_mismatch(const PanelReading* readings, float* losses, int* weak_panels, int strings,
                                        int panels) {
    int string = thread_index();
    if (string >= strings) return;
    const PanelReading* panel = readings + string * panels;
    float least_amps = panel[0].amps, volts = 0, ideal_watts = 0;
    for (int i = 0; i < panels; ++i) {
        float corrected_volts = panel[i].volts * (1 + 0.003f * (panel[i].celsius - 25));
        least_amps = fminf(least_amps, panel[i].amps);
        volts += corrected_volts;
        ideal_watts += corrected_volts * panel[i].amps;
    }
    int weak = 0;
    for (int i = 0; i < panels; ++i) weak += panel[i].volts * panel[i].amps * panels < 0.7f * ideal_watts;
    losses[string] = 1 - least_amps * volts / ideal_watts;
    weak_panels[string] = weak;
}

// One thread per repeat of the weave, which should look like the repeats to its right and below it.
__global__ void compare_weave_repeats(const float* image, float* defects, int pitch, int repeat, int across, int down) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= across || row >= down) return;
    const float* corner = image + (row * pitch + column) * repeat;
    float along_weft = 0, along_warp = 0;
    for (int y = 0; y < repeat; ++y)
        for (int x = 0; x < repeat; ++x) {
            const float* pixel = corner + y * pitch + x;
            along_weft += fabsf(pixel[0] - pixel[repeat]);
            along_warp += fabsf(pixel[0] - pixel[repeat * pitch]);
        }
    defects[row * across + column] = fminf(along_weft, along_warp);
}

// The penalty for runs of five or more like modules. One thread per row and column of one number.
__global__ void penalise_qr_runs(const uint8_t* symbols, int* penalties, int lines, int side) {
    int i = thread_index();
    if (i >= lines) return;
    const uint8_t* modules = symbols + i / side * side * side;
    int line = i % side, penalty = 0, row_run = 1, column_run = 1;
    for (int at = 1; at < side; ++at) {
        row_run = modules[line * side + at] == modules[line * side + at - 1] ? row_run + 1 : 1;
        column_run = modules[at * side + line] == modules[(at - 1) * side + line] ? column_run + 1 : 1;
        penalty += (row_run == 5 ? 3 : row_run > 5) + (column_run == 5 ? 3 : column_run > 5);
    }
    penalties[i] = penalty;
}

constexpr int remembered_rounds = 20;
struct GolfRound {
    int16_t differential_tenths, course, day;
};
struct Golfer {
    GolfRound rounds[remembered_rounds];
    int16_t club, lowest_index_tenths, flags;
};

__global__ void average_best_rounds(const Golfer* golfers, int16_t* handicaps, int count, int played, int counted) {
    int i = thread_index();
    if (i >= count) return;
    const Golfer& golfer = golfers[i];
    int last_taken = -1, total = 0;
    for (int taken = 0; taken < counted; ++taken) {
        int best = INT32_MAX;
        for (int round = 0; round < played; ++round) {
            int key = golfer.rounds[round].differential_tenths * 32 + round;
            if (key > last_taken) best = min(best, key);
        }
        last_taken = best;
        total += best / 32;
    }
    handicaps[i] = int16_t(min(total / counted, golfer.lowest_index_tenths + 50));
}

constexpr int most_coefficients = 8;
struct FlightSegment {
    double seconds;
    double coefficients[3][most_coefficients];
};

__global__ void find_peak_speeds(const FlightSegment* segments, float* peak_speeds, int count, int degree,
                                 int samples) {
    int i = thread_index();
    if (i >= count) return;
    const FlightSegment& segment = segments[i];
    double interval = segment.seconds / (samples - 1), peak = 0;
    for (int sample = 0; sample < samples; ++sample) {
        double time = sample * interval, squared_speed = 0;
        for (int axis = 0; axis < 3; ++axis) {
            double velocity = 0;
            for (int power = degree; power > 0; --power)
                velocity = velocity * time + power * segment.coefficients[axis][power];
            squared_speed += velocity * velocity;
        }
        peak = fmax(peak, squared_speed);
    }
    peak_speeds[i] = sqrtf(float(peak));
}

}  // namespace

CASE(keystroke_rhythms_29_gaps) {
    const int logins = 90000, gaps = 29;
    Buffer<float> timings(2 * logins * gaps, Noise{}), distances(logins);
    score_keystrokes<<<blocks_for(logins, 128), 128>>>(timings, timings + logins * gaps, distances, logins, gaps);
}

CASE(bridge_influence_lines_86_stations) {
    const int girders = 42000, stations = 86;
    const Lorry lorry{{0, 7, 18, 21, 24}, {70, 115, 80, 80, 80}};
    Buffer<float> influence_lines(girders * stations, Noise{}), worst_moments(girders);
    roll_lorry_over_girders<<<blocks_for(girders, 64), 64>>>(influence_lines, lorry, worst_moments, girders, stations);
}

CASE(solar_strings_26_panels) {
    const int strings = 60000, panels = 26;
    Buffer<float> readings(3 * strings * panels, Noise{}), losses(strings);
    Buffer<int> weak_panels(strings);
    measure_string_mismatch<<<blocks_for(strings, 160), 160>>>(readings.as<PanelReading>(), losses, weak_panels,
                                                               strings, panels);
}

CASE(fabric_defects_2909_wide) {
    const int pitch = 2909, height = 1500, repeat = 10, across = pitch / repeat - 1, down = height / repeat - 1;
    Buffer<float> image(pitch * height, Noise{}), defects(across * down);
    const dim3 block(32, 4), grid(blocks_for(across, block.x), blocks_for(down, block.y));
    compare_weave_repeats<<<grid, block>>>(image, defects, pitch, repeat, across, down);
}

CASE(qr_run_penalties_57_modules) {
    const int symbol_count = 1900, side = 57, lines = symbol_count * side;
    Buffer<uint8_t> symbols(random_values<uint8_t>(lines * side, 2, 41));
    Buffer<int> penalties(lines);
    penalise_qr_runs<<<blocks_for(lines, 224), 224>>>(symbols, penalties, lines, side);
}

CASE(golf_handicaps_126_bytes) {
    static_assert(sizeof(Golfer) == 126);
    const int count = 100000;
    Buffer<int16_t> golfers(random_values<int16_t>(count * sizeof(Golfer) / 2, 400, 42)), handicaps(count);
    average_best_rounds<<<blocks_for(count), 256>>>(golfers.as<Golfer>(), handicaps, count, remembered_rounds, 8);
}

CASE(quadrotor_segments_200_bytes) {
    static_assert(sizeof(FlightSegment) == 200);
    const int count = 48000;
    Buffer<double> segments(count * sizeof(FlightSegment) / sizeof(double), Noise{});
    Buffer<float> peak_speeds(count);
    find_peak_speeds<<<blocks_for(count, 96), 96>>>(segments.as<FlightSegment>(), peak_speeds, count, 7, 9);
}
