// Kernels that hit in the L1 often: rows per thread, odd record sizes, odd pitches and narrow types.
#include "../harness.cuh"

namespace {

template <typename T>
std::vector<T> random_values(size_t count, int low, int high, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(low + int(next() % (high - low + 1)));
    return values;
}

constexpr int OVERS = 20, INNINGS_BYTES = 3 + 6 * OVERS;

// Three header bytes, the first the bowling side, then a byte a ball: runs in the low bits, 31 for a wicket.
__global__ void score_innings(const uint8_t* innings, int4* cards, int count) {
    int i = thread_index();
    if (i >= count) return;
    const uint8_t* record = innings + i * INNINGS_BYTES;
    int total = 0, wickets = 0, best_over = 0;
    for (int over = 0; over < OVERS; ++over) {
        int runs = 0;
        for (int ball = 0; ball < 6; ++ball) {
            int code = record[3 + 6 * over + ball];
            wickets += code == 31;
            runs += code == 31 ? 0 : code & 3;
        }
        total += runs;
        best_over = max(best_over, runs);
    }
    cards[i] = make_int4(record[0], total, wickets, best_over);
}

__global__ void fit_lactations(const float* yields, float4* curves, int cows, int weeks) {
    int cow = thread_index();
    if (cow >= cows) return;
    const float* row = yields + cow * weeks;
    float total = 0, moment = 0, peak = 0, middle = 0.5f * (weeks - 1);
    for (int week = 0; week < weeks; ++week) {
        total += row[week];
        moment += (week - middle) * row[week];
        peak = fmaxf(peak, row[week]);
    }
    float mean = total / weeks, slope = 12 * moment / (weeks * (weeks * weeks - 1)), scatter = 0;
    for (int week = 0; week < weeks; ++week) scatter += fabsf(row[week] - mean - slope * (week - middle));
    curves[cow] = make_float4(total, peak, slope, scatter);
}

constexpr int KEYS = 88, TUNING_PITCH = KEYS + 1;

// A row holds the concert pitch offset, then each key's deviation in tenths of a cent.
__global__ void smooth_tunings(int16_t* tunings, int pianos) {
    int piano = thread_index();
    if (piano >= pianos) return;
    int16_t* keys = tunings + piano * TUNING_PITCH + 1;
    int offset = keys[-1], below = keys[0], here = below;
    for (int key = 0; key < KEYS; ++key) {
        int above = keys[min(key + 1, KEYS - 1)];
        keys[key] = int16_t((below + 2 * here + above) / 4 - offset);
        below = here;
        here = above;
    }
}

constexpr int CELL_WIDTH = 9, CELL_HEIGHT = 13;

// An embossed dot is lit on its upper edge and shadowed on its lower.
__global__ void read_braille(const uint8_t* scan, uint8_t* cells, int pitch, int columns, int rows) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= columns || row >= rows) return;
    const uint8_t* cell = scan + row * CELL_HEIGHT * pitch + column * CELL_WIDTH;
    int pattern = 0;
    for (int dot = 0; dot < 6; ++dot) {
        const uint8_t* corner = cell + (1 + dot % 3 * 4) * pitch + 1 + dot / 3 * 4;
        int relief = 0;
        for (int x = 0; x < 3; ++x) relief += corner[x] - corner[2 * pitch + x];
        pattern |= (relief > 60) << dot;
    }
    cells[row * columns + column] = uint8_t(pattern);
}

struct SkiPass {
    uint8_t serial[5], days_left, rides_today[8], season_rides[2], zones_used, tier, checksum;
};
static_assert(sizeof(SkiPass) == 19);

__global__ void close_ski_day(SkiPass* passes, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        SkiPass& pass = passes[i];
        int rides = 0, zones = pass.zones_used, checksum = pass.tier;
        for (int zone = 0; zone < 8; ++zone) {
            rides += pass.rides_today[zone];
            zones |= (pass.rides_today[zone] != 0) << zone;
            pass.rides_today[zone] = 0;
        }
        int season = pass.season_rides[0] + 256 * pass.season_rides[1] + rides;
        pass.season_rides[0] = uint8_t(season);
        pass.season_rides[1] = uint8_t(season >> 8);
        pass.zones_used = uint8_t(zones);
        if (rides && pass.days_left) --pass.days_left;
        for (int digit = 0; digit < 5; ++digit) checksum = checksum * 31 + pass.serial[digit];
        pass.checksum = uint8_t(checksum + season);
    }
}

constexpr int LEDS = 25;

__global__ void drive_strips(const uint8_t* __restrict__ rgb, uchar4* __restrict__ grbw, int strips, int budget) {
    int strip = thread_index();
    if (strip >= strips) return;
    const uint8_t* colours = rgb + strip * LEDS * 3;
    int demand = 1;
    for (int i = 0; i < LEDS * 3; ++i) demand += colours[i];
    int gain = min(256, 256 * budget / demand);
    for (int led = 0; led < LEDS; ++led) {
        int red = colours[3 * led] * gain >> 8, green = colours[3 * led + 1] * gain >> 8;
        int blue = colours[3 * led + 2] * gain >> 8, white = min(red, min(green, blue));
        grbw[strip * LEDS + led] = make_uchar4(green - white, red - white, blue - white, white);
    }
}

__global__ void to_mole_fractions(const double* weights, const double* moles_per_gram, double* fractions, int samples,
                                  int oxides) {
    int sample = thread_index();
    if (sample >= samples) return;
    const double* row = weights + sample * oxides;
    double moles = 0;
    for (int oxide = 0; oxide < oxides; ++oxide) moles += row[oxide] * moles_per_gram[oxide];
    double scale = 1 / moles;
    for (int oxide = 0; oxide < oxides; ++oxide)
        fractions[sample * oxides + oxide] = row[oxide] * moles_per_gram[oxide] * scale;
}

}  // namespace

CASE(cricket_innings_123_bytes) {
    const int count = 90000;
    Buffer<uint8_t> innings(random_values<uint8_t>(count * INNINGS_BYTES, 0, 31, 421));
    Buffer<int4> cards(count);
    score_innings<<<blocks_for(count, 128), 128>>>(innings, cards, count);
}

CASE(dairy_lactations_43_weeks) {
    const int cows = 120000, weeks = 43;
    Buffer<float> yields(cows * weeks, Noise{});
    Buffer<float4> curves(cows);
    fit_lactations<<<blocks_for(cows), 256>>>(yields, curves, cows, weeks);
}

CASE(piano_tunings_89_shorts) {
    const int pianos = 21000;
    Buffer<int16_t> tunings(random_values<int16_t>(pianos * TUNING_PITCH, -200, 200, 423));
    smooth_tunings<<<blocks_for(pianos, 64), 64>>>(tunings, pianos);
}

CASE(braille_scans_2713_wide) {
    const int pitch = 2713, columns = pitch / CELL_WIDTH, rows = 780;
    const size_t bytes = size_t(pitch) * rows * CELL_HEIGHT;
    std::vector<uint32_t> words((bytes + 3) / 4);
    std::mt19937 next(424);
    for (uint32_t& word : words) word = uint32_t(next());
    Buffer<uint32_t> scan(words);
    Buffer<uint8_t> cells(columns * rows);
    dim3 block(32, 6), grid(blocks_for(columns, block.x), blocks_for(rows, block.y));
    read_braille<<<grid, block>>>(scan.as<uint8_t>(), cells, pitch, columns, rows);
}

CASE(ski_passes_19_bytes) {
    const int count = 300000;
    Buffer<uint8_t> passes(random_values<uint8_t>(count * sizeof(SkiPass), 0, 6, 425));
    close_ski_day<<<396, 320>>>(passes.as<SkiPass>(), count);
}

CASE(led_strips_75_bytes_to_grbw) {
    const int strips = 56000;
    Buffer<uint8_t> rgb(random_values<uint8_t>(strips * LEDS * 3, 0, 255, 426));
    Buffer<uchar4> grbw(strips * LEDS);
    drive_strips<<<blocks_for(strips, 96), 96>>>(rgb, grbw, strips, 9000);
}

CASE(rock_oxides_11_doubles) {
    std::vector<double> per_gram = {60.08, 79.87, 101.96, 159.69, 71.84, 70.94, 40.30, 56.08, 61.98, 94.20, 141.94};
    for (double& value : per_gram) value = 1 / value;
    const int samples = 130000, oxides = int(per_gram.size());
    Buffer<double> weights(samples * oxides, Noise{}), moles_per_gram(per_gram), fractions(samples * oxides);
    to_mole_fractions<<<blocks_for(samples, 512), 512>>>(weights, moles_per_gram, fractions, samples, oxides);
}
