// Kernels that hit in the L1 often: rows per thread, odd record sizes, odd pitches and narrow types.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

template <typename T>
std::vector<T> random_values(size_t count, uint32_t below, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(next() % below);
    return values;
}

struct DentalChart {
    uint8_t age, smoker, visits;
    uint8_t pocket_depths[32];
};

__global__ void score_gums(const DentalChart* charts, float* risks, int patients) {
    int patient = thread_index();
    if (patient >= patients) return;
    const DentalChart& chart = charts[patient];
    int total = 0, deep = 0;
    for (int tooth = 0; tooth < 32; ++tooth) {
        total += chart.pocket_depths[tooth];
        deep += chart.pocket_depths[tooth] >= 5;
    }
    risks[patient] = total / 32.f + 0.3f * deep + 0.02f * chart.age + (chart.smoker & 1) - 0.1f * chart.visits;
}

constexpr int TREAD_POINTS = 122;

__global__ void measure_treads(const uint16_t* profiles, int2* wear, int tyres) {
    int tyre = thread_index();
    if (tyre >= tyres) return;
    const uint16_t* profile = profiles + tyre * TREAD_POINTS;
    int shallowest = 65535, imbalance = 0;
    for (int point = 0; point < TREAD_POINTS / 2; ++point) {
        int inner = profile[point], outer = profile[TREAD_POINTS - 1 - point];
        shallowest = min(shallowest, min(inner, outer));
        imbalance += abs(inner - outer);
    }
    wear[tyre] = make_int2(shallowest, imbalance);
}

struct Zone {
    float setpoint, gain, integral_gain, derivative_gain, integral, last_error, vent;
    float recent[4];
};

__global__ void control_zones(Zone* zones, const float* temperatures, int total) {
    int index = thread_index();
    if (index >= total) return;
    Zone& zone = zones[index];
    float reading = temperatures[index], sum = reading;
    for (int age = 3; age > 0; --age) sum += zone.recent[age] = zone.recent[age - 1];
    zone.recent[0] = reading;
    float error = 0.25f * sum - zone.setpoint;
    zone.integral = fminf(fmaxf(zone.integral + error, -5.f), 5.f);
    zone.vent = __saturatef(zone.gain * error + zone.integral_gain * zone.integral +
                            zone.derivative_gain * (error - zone.last_error));
    zone.last_error = error;
}

constexpr int STITCHES = 83;

// Wrong-side rows run backwards, with knits and purls swapped.
__global__ void chart_to_needle_order(const uint8_t* __restrict__ chart, uint8_t* __restrict__ needles, int rows) {
    int row = thread_index();
    if (row >= rows) return;
    int wrong_side = row & 1;
    for (int stitch = 0; stitch < STITCHES; ++stitch) {
        int source = wrong_side ? STITCHES - 1 - stitch : stitch;
        needles[row * STITCHES + stitch] = chart[row * STITCHES + source] ^ wrong_side;
    }
}

__global__ void repair_hot_pixels(const uint16_t* frame, uint16_t* repaired, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 2, y = blockIdx.y * blockDim.y + threadIdx.y + 2;
    if (x >= width - 2 || y >= height - 2) return;
    int centre = frame[y * width + x], sum = 0, highest = 0;
    for (int dy = -2; dy <= 2; ++dy) {
        for (int dx = -2; dx <= 2; ++dx) {
            if (dx == 0 && dy == 0) continue;
            int value = frame[(y + dy) * width + x + dx];
            sum += value;
            highest = max(highest, value);
        }
    }
    repaired[y * width + x] = uint16_t(centre > highest + 200 ? sum / 24 : centre);
}

__global__ void accumulate_splits(double* times, const float* drag_factors, int splits, int crews) {
    int crew = thread_index();
    if (crew >= crews) return;
    double* row = times + crew * splits;
    double factor = drag_factors[crew], elapsed = 0.;
    for (int split = 0; split < splits; ++split) row[split] = elapsed += factor * row[split];
}

constexpr int BREATH_SAMPLES = 75;

// Four threads share a breath, and each fits one term of a cosine series.
__global__ void fit_breaths(const __half* flows, const float* basis, float* terms, int breaths) {
    int breath = thread_index() / 4, term = threadIdx.x % 4;
    if (breath >= breaths) return;
    float sum = 0.f;
    for (int sample = 0; sample < BREATH_SAMPLES; ++sample)
        sum += __half2float(flows[breath * BREATH_SAMPLES + sample]) * basis[term * BREATH_SAMPLES + sample];
    terms[breath * 4 + term] = sum * (2.f / BREATH_SAMPLES);
}

}  // namespace

CASE(dental_charts_35_bytes) {
    const int patients = 270000;
    Buffer<uint8_t> charts(random_values<uint8_t>(patients * sizeof(DentalChart), 9, 41));
    Buffer<float> risks(patients);
    score_gums<<<blocks_for(patients), 256>>>(charts.as<DentalChart>(), risks, patients);
}

CASE(tyre_treads_122_points) {
    const int tyres = 46000;
    Buffer<uint16_t> profiles(random_values<uint16_t>(tyres * TREAD_POINTS, 8000, 42));
    Buffer<int2> wear(tyres);
    measure_treads<<<blocks_for(tyres, 128), 128>>>(profiles, wear, tyres);
}

CASE(greenhouse_controllers_11_floats) {
    const int total = 210000;
    Buffer<float> zones(total * sizeof(Zone) / sizeof(float), Noise{}), temperatures(total, Noise{});
    control_zones<<<blocks_for(total, 320), 320>>>(zones.as<Zone>(), temperatures, total);
}

CASE(knitting_rows_83_stitches) {
    const int rows = 21000;
    Buffer<uint8_t> chart(random_values<uint8_t>(rows * STITCHES, 16, 43)), needles(rows * STITCHES);
    chart_to_needle_order<<<blocks_for(rows, 64), 64>>>(chart, needles, rows);
}

CASE(thermal_hot_pixels_1283_wide) {
    const int width = 1283, height = 1027;
    std::vector<uint16_t> pixels = random_values<uint16_t>(width * height, 600, 44);
    for (int pixel : random_integers(2000, width * height, 45)) pixels[pixel] = 16383;
    Buffer<uint16_t> frame(pixels), repaired(width * height, Zeros{});
    dim3 grid(blocks_for(width - 4, 8), blocks_for(height - 4, 24));
    repair_hot_pixels<<<grid, dim3(8, 24)>>>(frame, repaired, width, height);
}

CASE(rowing_splits_21_doubles) {
    const int crews = 56000, splits = 21;
    Buffer<double> times(crews * splits, Noise{});
    Buffer<float> drag_factors(crews, Noise{});
    accumulate_splits<<<blocks_for(crews, 96), 96>>>(times, drag_factors, splits, crews);
}

CASE(spirometry_breaths_75_halves) {
    const int breaths = 84000;
    std::mt19937 next(46);
    std::vector<uint16_t> half_bits(breaths * BREATH_SAMPLES);
    for (uint16_t& bits : half_bits) bits = uint16_t(0x3400 + next() % 0x1400);
    std::vector<float> cosines(4 * BREATH_SAMPLES);
    for (int i = 0; i < 4 * BREATH_SAMPLES; ++i)
        cosines[i] = cosf(3.14159265f * (i / BREATH_SAMPLES) * (i % BREATH_SAMPLES + 0.5f) / BREATH_SAMPLES);
    Buffer<uint16_t> flows(half_bits);
    Buffer<float> basis(cosines), terms(breaths * 4);
    fit_breaths<<<blocks_for(breaths * 4, 512), 512>>>(flows.as<__half>(), basis, terms, breaths);
}
