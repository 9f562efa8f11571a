// Kernels in which each thread walks its own row or odd-sized record, so that most loads hit in L1.
#include "../harness.cuh"

namespace {

std::vector<uint8_t> random_bytes(size_t count, int lowest, int choices, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<uint8_t> block(65521), bytes(count);
    for (uint8_t& byte : block) byte = lowest + next() % choices;
    for (size_t done = 0; done < count; done += block.size())
        std::copy_n(block.begin(), std::min(block.size(), count - done), bytes.begin() + done);
    return bytes;
}

__global__ void normalise_spectra(const float* spectra, float* normalised, int samples, int bands) {
    int sample = thread_index();
    if (sample >= samples) return;
    const float* row = spectra + sample * bands;
    float mean = 0, squares = 0;
    for (int band = 0; band < bands; ++band) mean += row[band];
    mean /= bands;
    for (int band = 0; band < bands; ++band) squares += (row[band] - mean) * (row[band] - mean);
    float scale = rsqrtf(squares / (bands - 1));
    for (int band = 0; band < bands; ++band) normalised[band * samples + sample] = (row[band] - mean) * scale;
}

constexpr int passport_line = 44, passport_record = 2 * passport_line + 1;

__global__ void check_passports(const uint8_t* records, uint8_t* digits, int passports) {
    int passport = thread_index();
    if (passport >= passports) return;
    const uint8_t* line = records + passport * passport_record + passport_line + 1;
    int total = 0;
#pragma unroll
    for (int at = 0; at < passport_line - 1; ++at) {
        int symbol = line[at], value = symbol >= 'A' ? symbol - 'A' + 10 : symbol <= '9' ? symbol - '0' : 0;
        total += value * (at % 3 == 0 ? 7 : at % 3 == 1 ? 3 : 1);
    }
    digits[passport] = '0' + total % 10;
}

__global__ void measure_parcels(const double2* corners, double3* measures, int parcels, int sides) {
    int parcel = thread_index();
    if (parcel >= parcels) return;
    const double2* ring = corners + parcel * sides;
    double2 from = ring[sides - 1];
    double twice_area = 0, moment_x = 0, moment_y = 0;
    for (int side = 0; side < sides; ++side) {
        double2 to = ring[side];
        double cross = from.x * to.y - to.x * from.y;
        twice_area += cross;
        moment_x += (from.x + to.x) * cross;
        moment_y += (from.y + to.y) * cross;
        from = to;
    }
    measures[parcel] = make_double3(twice_area / 2, moment_x / (3 * twice_area), moment_y / (3 * twice_area));
}

__global__ void mean_differences(const float* readings, float* differences, int patients, int length, int lags) {
    int patient = thread_index();
    if (patient >= patients) return;
    const float* day = readings + patient * length;
    for (int lag = 1; lag <= lags; ++lag) {
        int gap = 4 * lag;
        float total = 0;
        for (int at = gap; at < length; ++at) total += fabsf(day[at] - day[at - gap]);
        differences[(lag - 1) * patients + patient] = total / (length - gap);
    }
}

constexpr int subcarriers = 57;

struct ChannelReport {
    uint16_t station, noise_floor, sequence;
    int16_t response[subcarriers][2];
};

__global__ void channel_coherence(const ChannelReport* reports, float* coherence, int count) {
    for (int index = thread_index(); index < count; index += thread_count()) {
        const ChannelReport& report = reports[index];
        float power = report.noise_floor, real = 0, imaginary = 0;
#pragma unroll 8
        for (int tone = 1; tone < subcarriers; ++tone) {
            float i = report.response[tone][0], q = report.response[tone][1];
            float last_i = report.response[tone - 1][0], last_q = report.response[tone - 1][1];
            power += i * i + q * q;
            real += i * last_i + q * last_q;
            imaginary += q * last_i - i * last_q;
        }
        coherence[index] = sqrtf(real * real + imaginary * imaginary) / power;
    }
}

__global__ void quadratic_risk(const float* covariances, const float* holdings, float* risks, int books, int assets) {
    int book = thread_index();
    if (book >= books) return;
    const float *covariance = covariances + book * assets * assets, *holding = holdings + book * assets;
    float variance = 0;
    for (int row = 0; row < assets; ++row) {
        float exposure = 0;
        for (int column = 0; column < assets; ++column) exposure += covariance[row * assets + column] * holding[column];
        variance += holding[row] * exposure;
    }
    risks[book] = sqrtf(variance);
}

__global__ void drain_soil_columns(float* moisture, const float* rain, float* runoff, int columns, int layers) {
    int column = thread_index();
    if (column >= columns) return;
    float* water = moisture + column * layers;
    float drained = 0;
    for (int hour = 0; hour < 3; ++hour) {
        float inflow = 0.1f * rain[hour * columns + column];
        for (int layer = 0; layer < layers; ++layer) {
            float held = water[layer] + inflow;
            inflow = 0.3f * fmaxf(held - 0.9f, 0);
            water[layer] = held - inflow;
        }
        drained += inflow;
    }
    runoff[column] = drained;
}

}  // namespace

CASE(grain_spectra_101_bands) {
    constexpr int samples = 52000, bands = 101;
    Buffer<float> spectra(samples * bands, Noise{}), normalised(samples * bands);
    normalise_spectra<<<blocks_for(samples, 128), 128>>>(spectra, normalised, samples, bands);
}

CASE(passport_zones_89_bytes) {
    constexpr int passports = 450000;
    Buffer<uint8_t> records(random_bytes(passports * passport_record, '0', 43, 41)), digits(passports);
    check_passports<<<blocks_for(passports), 256>>>(records, digits, passports);
}

CASE(land_parcel_centroids_11_corners) {
    constexpr int parcels = 270000, sides = 11;
    Buffer<double> corners(parcels * sides * 2, Noise{});
    Buffer<double3> measures(parcels);
    measure_parcels<<<blocks_for(parcels, 192), 192>>>(corners.as<double2>(), measures, parcels, sides);
}

CASE(glucose_variability_92_readings) {
    constexpr int patients = 25000, length = 92, lags = 6;
    Buffer<float> readings(patients * length, Noise{}), differences(patients * lags);
    mean_differences<<<blocks_for(patients, 64), 64>>>(readings, differences, patients, length, lags);
}

CASE(wifi_channel_reports_234_bytes) {
    constexpr int count = 110000;
    Buffer<uint8_t> reports(random_bytes(count * sizeof(ChannelReport), 0, 256, 42));
    Buffer<float> coherence(count);
    channel_coherence<<<360, 160>>>(reports.as<ChannelReport>(), coherence, count);
}

CASE(portfolio_risk_10_assets) {
    constexpr int books = 84000, assets = 10;
    Buffer<float> covariances(books * assets * assets, Noise{}), holdings(books * assets, Noise{}), risks(books);
    quadratic_risk<<<blocks_for(books, 96), 96>>>(covariances, holdings, risks, books, assets);
}

CASE(soil_drainage_15_layers) {
    constexpr int columns = 130000, layers = 15;
    Buffer<float> moisture(columns * layers, Noise{}), rain(3 * columns, Noise{}), runoff(columns);
    drain_soil_columns<<<blocks_for(columns, 512), 512>>>(moisture, rain, runoff, columns, layers);
}
