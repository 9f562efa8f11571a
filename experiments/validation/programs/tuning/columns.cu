// Kernels that hit in the L1 often, through rows per thread, odd record sizes, odd pitches and narrow types.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

// Large inputs repeat one odd-sized stretch, so that making them takes no time.
template <typename T>
std::vector<T> narrow_values(size_t count, int lowest, int highest, uint32_t seed) {
    std::vector<int> stretch = random_integers(100003, highest - lowest + 1, seed);
    for (int& value : stretch) value += lowest;
    std::vector<T> values;
    values.reserve(count);
    while (values.size() < count)
        values.insert(values.end(), stretch.begin(), stretch.begin() + std::min(stretch.size(), count - values.size()));
    return values;
}

constexpr int rail_points = 59;

// Taking off the mean gap first removes the scanner's own bounce.
__global__ void measure_rail_wear(const int16_t* profiles, const int16_t* new_rail, int count, int2* area_and_peak) {
    int i = thread_index();
    if (i >= count) return;
    const int16_t* profile = profiles + i * rail_points;
    int bounce = 0;
    for (int point = 0; point < rail_points; ++point) bounce += new_rail[point] - profile[point];
    bounce /= rail_points;
    int area = 0, peak = 0;
    for (int point = 0; point < rail_points; ++point) {
        int wear = max(new_rail[point] - profile[point] - bounce, 0);
        area += wear;
        peak = max(peak, wear);
    }
    area_and_peak[i] = {area, peak};
}

constexpr int squitter_bytes = 14;

__device__ unsigned big_endian_24(const uint8_t* bytes) { return bytes[0] << 16 | bytes[1] << 8 | bytes[2]; }

// The last three bytes of an ADS-B message are a CRC of the other eleven.
__global__ void check_squitters(const uint8_t* messages, int count, unsigned* aircraft, unsigned* crc_errors) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const uint8_t* message = messages + i * squitter_bytes;
        unsigned crc = 0;
        for (int byte = 0; byte < squitter_bytes - 3; ++byte) {
            crc ^= message[byte] << 16;
            for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ (crc & 0x800000 ? 0x1fff409 : 0);
        }
        aircraft[i] = big_endian_24(message + 1);
        crc_errors[i] = crc ^ big_endian_24(message + squitter_bytes - 3);
    }
}

// Peak clipping (SNIP): each pass lowers a sample to the mean of two neighbours, which leaves the baseline.
__global__ void clip_to_baseline(float* traces, float* spare_traces, int count, int samples, int passes) {
    int i = thread_index();
    if (i >= count) return;
    float *from = traces + i * samples, *to = spare_traces + i * samples;
    for (int reach = passes; reach > 0; --reach) {
        for (int s = 0; s < samples; ++s)
            to[s] = fminf(from[s], 0.5f * (from[max(s - reach, 0)] + from[min(s + reach, samples - 1)]));
        float* finished = to;
        to = from;
        from = finished;
    }
}

// The even and odd fields are moments apart, so each missing line is filled along its smoothest direction.
__global__ void deinterlace(const uint8_t* __restrict__ field, int width, int lines, uint8_t* __restrict__ frame) {
    constexpr int channels = 3;
    int x = blockIdx.x * blockDim.x + threadIdx.x, line = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || line >= lines) return;
    int pitch = width * channels;
    const uint8_t* above = field + line * pitch + x * channels;
    const uint8_t* below = line + 1 < lines ? above + pitch : above;
    int least_change = 1 << 30, filled[channels] = {};
    for (int slant = -1; slant <= 1; ++slant) {
        int shift = x > 0 && x < width - 1 ? slant * channels : 0, change = 0, mean[channels];
        for (int c = 0; c < channels; ++c) {
            change += abs(above[c + shift] - below[c - shift]);
            mean[c] = (above[c + shift] + below[c - shift] + 1) / 2;
        }
        if (change >= least_change) continue;
        least_change = change;
        for (int c = 0; c < channels; ++c) filled[c] = mean[c];
    }
    uint8_t* out = frame + 2 * line * pitch + x * channels;
    for (int c = 0; c < channels; ++c) {
        out[c] = above[c];
        out[pitch + c] = filled[c];
    }
}

// Each row holds the chance of dying at each age. Working backwards gives the expectation of life at all of them.
__global__ void life_expectancies(const double* __restrict__ mortality, int populations, int ages,
                                  double* __restrict__ years_left) {
    int population = thread_index();
    if (population >= populations) return;
    double expected = 0.5;
    for (int age = ages - 1; age >= 0; --age) {
        double dying = mortality[population * ages + age];
        expected = 0.5 * dying + (1 - dying) * (1 + expected);
        years_left[population * ages + age] = expected;
    }
}

// Four two-bit genotypes to a byte, as PLINK packs them: 0 and 3 are homozygous, 2 heterozygous, 1 missing.
__global__ void test_equilibrium(const uint8_t* genotypes, int variants, int row_bytes, float* chi_squares) {
    int variant = thread_index();
    if (variant >= variants) return;
    int first_kind = 0, mixed = 0, second_kind = 0;
    for (int byte = 0; byte < row_bytes; ++byte) {
        unsigned packed = genotypes[variant * row_bytes + byte], low = packed & 0x55, high = packed >> 1 & 0x55;
        first_kind += 4 - __popc(low | high);
        mixed += __popc(high & ~low);
        second_kind += __popc(high & low);
    }
    float called = fmaxf(first_kind + mixed + second_kind, 1), frequency = (first_kind + 0.5f * mixed) / called;
    float inbreeding = 1 - mixed / fmaxf(2 * frequency * (1 - frequency) * called, 1e-6f);
    chi_squares[variant] = called * inbreeding * inbreeding;
}

constexpr int ad_factors = 5;

// A click model's interaction layer: the dot product of every pair of an impression's embeddings.
__global__ void interact_fields(const __half* __restrict__ embeddings, int impressions, int fields,
                                __half* __restrict__ products) {
    int i = thread_index();
    if (i >= impressions) return;
    const __half* record = embeddings + i * fields * ad_factors;
    for (int first = 1, pair = 0; first < fields; ++first) {
        for (int second = 0; second < first; ++second, ++pair) {
            float sum = 0;
            for (int f = 0; f < ad_factors; ++f)
                sum += __half2float(record[first * ad_factors + f]) * __half2float(record[second * ad_factors + f]);
            products[pair * impressions + i] = __float2half(sum);
        }
    }
}

}  // namespace

CASE(rail_wear_59_points) {
    const int count = 75000;
    Buffer<int16_t> profiles(narrow_values<int16_t>(count * rail_points, 15000, 15400, 41));
    Buffer<int16_t> new_rail(narrow_values<int16_t>(rail_points, 15350, 15400, 42));
    Buffer<int2> area_and_peak(count);
    measure_rail_wear<<<blocks_for(count, 192), 192>>>(profiles, new_rail, count, area_and_peak);
}

CASE(aircraft_squitters_14_bytes) {
    const int count = 400000;
    Buffer<uint8_t> messages(narrow_values<uint8_t>(count * squitter_bytes, 0, 255, 43));
    Buffer<unsigned> aircraft(count), crc_errors(count);
    check_squitters<<<396, 256>>>(messages, count, aircraft, crc_errors);
}

CASE(chromatogram_baselines_67_samples) {
    const int count = 4600, samples = 67, passes = 4;
    Buffer<float> traces(count * samples, Noise{}), spare_traces(count * samples);
    clip_to_baseline<<<blocks_for(count, 32), 32>>>(traces, spare_traces, count, samples, passes);
}

CASE(deinterlacing_1918_wide) {
    const int width = 1918, lines = 540;
    Buffer<uint8_t> field(narrow_values<uint8_t>(width * lines * 3, 16, 235, 44)), frame(width * lines * 6);
    deinterlace<<<dim3(blocks_for(width, 64), blocks_for(lines, 4)), dim3(64, 4)>>>(field, width, lines, frame);
}

CASE(life_tables_111_ages) {
    const int populations = 8400, ages = 111;
    std::vector<double> chances(populations * ages);
    for (int population = 0; population < populations; ++population) {
        double chance = 2e-5 * (1 + population % 97 / 30.0);
        for (int age = 0; age < ages; ++age, chance *= 1.095) chances[population * ages + age] = std::min(chance, 0.7);
    }
    Buffer<double> mortality(chances), years_left(chances.size());
    life_expectancies<<<blocks_for(populations, 64), 64>>>(mortality, populations, ages, years_left);
}

CASE(hardy_weinberg_273_byte_rows) {
    const int variants = 24000, row_bytes = 273;
    Buffer<uint8_t> genotypes(narrow_values<uint8_t>(variants * row_bytes, 0, 255, 45));
    Buffer<float> chi_squares(variants);
    test_equilibrium<<<blocks_for(variants, 96), 96>>>(genotypes, variants, row_bytes, chi_squares);
}

CASE(field_interactions_65_halves) {
    const int impressions = 20000, fields = 13, pairs = fields * (fields - 1) / 2;
    // These are the bits of the halves from 0.125 to 1.
    Buffer<uint16_t> embeddings(narrow_values<uint16_t>(impressions * fields * ad_factors, 0x3000, 0x3c00, 46));
    Buffer<__half> products(impressions * pairs);
    interact_fields<<<blocks_for(impressions, 160), 160>>>(embeddings.as<__half>(), impressions, fields, products);
}
