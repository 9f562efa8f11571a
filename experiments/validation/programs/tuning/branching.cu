// Loops whose lengths depend on the data, then awkward strides and a stream larger than the L2 cache.
#include "../harness.cuh"

namespace {

// Sizes from `least` to `most`, with the chance of exceeding x falling as 1 / x.
std::vector<int> heavy_tailed(size_t count, int least, int most, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> sizes(count);
    for (int& size : sizes) size = int(std::min<uint64_t>(most, uint64_t(least) * 65536 / (next() % 65536 + 1)));
    return sizes;
}

// Where each item begins when they are laid end to end, followed by the total.
std::vector<int> starts_of(const std::vector<int>& sizes) {
    std::vector<int> starts(1, 0);
    for (int size : sizes) starts.push_back(starts.back() + size);
    return starts;
}

__device__ inline unsigned advance(unsigned& state) { return state = state * 1664525u + 1013904223u; }

__device__ inline unsigned seed_for(unsigned index) {
    index = (index + 1) * 0x9e3779b1u;
    return (index ^ index >> 15) * 0x85ebca6bu;
}

// Counts the round trips each transfer needs under slow start, additive increase and random loss.
__global__ void transfer_rounds(const int* packets, int* rounds) {
    int flow = thread_index(), left = packets[flow], window = 1, threshold = 32, taken = 0;
    unsigned state = seed_for(flow);
    while (left > 0) {
        if (advance(state) >> 24 < unsigned(2 * window)) {
            window = threshold = max(window / 2, 2);
            left -= 1;
        } else {
            left -= window;
            window = min(window < threshold ? 2 * window : window + 1, 64);
        }
        ++taken;
    }
    rounds[flow] = taken;
}

// Plays a best-of-three tennis match per thread and records the winner and the number of points.
__global__ void play_matches(const int* serve_skill, int2* results) {
    int match = thread_index(), sets_a = 0, sets_b = 0, played = 0;
    unsigned state = seed_for(match), skill_a = 128 + serve_skill[2 * match];
    unsigned skill_b = 128 + serve_skill[2 * match + 1];
    while (sets_a < 2 && sets_b < 2) {
        int games_a = 0, games_b = 0;
        while (max(games_a, games_b) < 7 && (max(games_a, games_b) < 6 || abs(games_a - games_b) < 2)) {
            unsigned chance = (games_a + games_b) & 1 ? 256 - skill_b : skill_a;
            int lead = 0, points = 0;
            while (points < 25 && (abs(lead) < 2 || points + abs(lead) < 8)) {
                lead += advance(state) >> 24 < chance ? 1 : -1;
                ++points;
            }
            played += points;
            if (lead > 0) ++games_a;
            else ++games_b;
        }
        if (games_a > games_b) ++sets_a;
        else ++sets_b;
    }
    results[match] = make_int2(sets_a > sets_b, played);
}

constexpr int MOST_ITEMS = 44;

// Puts each item of an order into the first carton that has room for it.
__global__ void pack_first_fit(const int* starts, const int* volumes, int* carton_of) {
    int order = thread_index(), room[MOST_ITEMS], opened = 0;
    for (int item = starts[order], end = starts[order + 1]; item < end; ++item) {
        int volume = volumes[item] + 1, carton = 0;
        while (carton < opened && room[carton] < volume) ++carton;
        if (carton == opened) room[opened++] = 100;
        room[carton] -= volume;
        carton_of[item] = carton;
    }
}

// Decodes one UTF-8 message per thread and counts the terminal columns it fills.
__global__ void display_widths(const int* starts, const uint8_t* text, int* widths) {
    int message = thread_index(), width = 0;
    for (int at = starts[message], end = starts[message + 1]; at < end;) {
        unsigned lead = text[at];
        if (lead < 0x80) {
            width = lead == '\t' ? (width + 8) & ~7 : width + 1;
            at += 1;
        } else if (lead < 0xe0) {
            unsigned code = (lead & 31) << 6 | (text[at + 1] & 63);
            width += code < 0x300 || code > 0x36f;
            at += 2;
        } else {
            unsigned code = (lead & 15) << 12 | (text[at + 1] & 63) << 6 | (text[at + 2] & 63);
            width += code >= 0x2e80 && code < 0xa4d0 ? 2 : 1;
            at += 3;
        }
    }
    widths[message] = width;
}

constexpr int CLIP_SAMPLES = 2048;

// Finds the first loud sample of each clip; a warp scans one clip and stops as soon as it hears something.
__global__ void find_onsets(const short* samples, int* onsets) {
    int clip = thread_index() / 32, lane = threadIdx.x % 32, onset = CLIP_SAMPLES;
    for (int at = 0; at < CLIP_SAMPLES; at += 32) {
        unsigned loud = __ballot_sync(~0u, abs(samples[clip * CLIP_SAMPLES + at + lane]) > 500);
        if (loud) {
            onset = at + __ffs(loud) - 1;
            break;
        }
    }
    if (lane == 0) onsets[clip] = onset;
}

// Computes the Euclidean norm of each tensor of a model, one block per tensor whatever its size.
__global__ void tensor_norms(const int* starts, const float* gradients, float* norms) {
    __shared__ float partial[32];
    float sum = 0;
    for (int at = starts[blockIdx.x] + threadIdx.x, end = starts[blockIdx.x + 1]; at < end; at += blockDim.x)
        sum += gradients[at] * gradients[at];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    sum = warp_sum(threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0.0f);
    if (threadIdx.x == 0) norms[blockIdx.x] = sqrtf(sum);
}

constexpr unsigned SURFACES = 64 * K;

// Follows a sound ray from surface to surface; walls, panels and windows each read their own properties.
__global__ void trace_echoes(const int* kinds, const float* walls, const float2* panels, const float4* windows,
                             float2* echoes) {
    unsigned state = seed_for(thread_index());
    float energy = 1, delay = 0;
    for (int bounce = 0; bounce < 20; ++bounce) {
        unsigned surface = advance(state) >> 16;
        int kind = kinds[surface];
        if (kind < 2) break;
        if (kind < 6) {
            energy *= 0.6f * walls[surface];
        } else if (kind < 9) {
            float2 panel = panels[surface];
            energy *= __expf(-panel.x * panel.y);
            delay += panel.y;
        } else {
            float4 window = windows[surface];
            energy *= window.x / (window.x + window.y);
            delay += sqrtf(window.z * window.z + window.w * window.w);
        }
    }
    echoes[thread_index()] = make_float2(energy, delay);
}

constexpr int SERIES_PER_BLOCK = 64, LONGEST_SERIES = 112;

// Measures each series' longest increasing subsequence by patience sorting, with the piles in shared memory.
__global__ void patience_sort(const int* starts, const int* values, int* lengths) {
    __shared__ int tops[LONGEST_SERIES][SERIES_PER_BLOCK];
    int series = thread_index(), piles = 0;
    for (int at = starts[series], end = starts[series + 1]; at < end; ++at) {
        int value = values[at], low = 0, high = piles;
        while (low < high) {
            int middle = (low + high) / 2;
            if (tops[middle][threadIdx.x] < value) low = middle + 1;
            else high = middle;
        }
        tops[low][threadIdx.x] = value;
        piles = max(piles, low + 1);
    }
    lengths[series] = piles;
}

// Advances the pendulums of each island by the steps it is owed; most islands are asleep and owe none.
__global__ void swing_islands(const int* steps_owed, float2* pendulums) {
    int steps = steps_owed[blockIdx.x];
    if (steps == 0) return;
    float2 pendulum = pendulums[thread_index()];
    for (int step = 0; step < steps; ++step) {
        pendulum.y -= 0.01f * (9.81f * __sinf(pendulum.x) + 0.1f * pendulum.y);
        pendulum.x += 0.01f * pendulum.y;
    }
    pendulums[thread_index()] = pendulum;
}

// Computes the centroid and the rising flux of each spectrum, one thread per row.
__global__ void spectral_features(const float* spectra, int bins, float2* features) {
    const float* row = spectra + thread_index() * bins;
    float total = 0, moment = 0, rise = 0, previous = row[0];
    for (int bin = 0; bin < bins; ++bin) {
        float power = row[bin];
        total += power;
        moment += power * bin;
        rise += fmaxf(power - previous, 0.0f);
        previous = power;
    }
    features[thread_index()] = make_float2(moment / total, rise);
}

struct StockRecord {
    short on_hand, on_order, delivered, reorder_level, batch, forecast, sold[7];
};

// Closes the week for each stock record: books sales and deliveries, updates the forecast and reorders.
__global__ void close_week(StockRecord* records, int count) {
    if (thread_index() >= count) return;
    StockRecord& record = records[thread_index()];
    int sold = 0;
    for (int day = 0; day < 7; ++day) sold += record.sold[day];
    int on_hand = max(record.on_hand + record.delivered - sold, 0);
    record.on_order += (on_hand < record.reorder_level) * record.batch - record.delivered;
    record.forecast = (3 * record.forecast + sold) / 4;
    record.on_hand = on_hand;
    record.delivered = 0;
}

// Advances Conway's Life by one generation on a board of bytes whose rows are not aligned.
__global__ void life_step(const uint8_t* board, int width, int height, uint8_t* next) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (x >= width - 1 || y >= height - 1) return;
    int alive = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx) alive += board[(y + dy) * width + x + dx];
    next[y * width + x] = alive == 3 + (alive == 4) * board[y * width + x];
}

// Applies a byte-per-element dropout mask to activations and adds the residual.
__global__ void dropout_add(const float* activations, const uint8_t* keep, const float* residual, int count,
                            float* sums) {
    for (int at = thread_index(); at < count; at += thread_count())
        sums[at] = activations[at] * keep[at] * 2.0f + residual[at];
}

// Bytes that are 0 or 1 with equal chance.
std::vector<uint8_t> coin_flips(size_t count, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<uint8_t> flips(count);
    uint32_t bits = 0;
    for (size_t at = 0; at < count; ++at, bits >>= 1) {
        if (at % 32 == 0) bits = uint32_t(next());
        flips[at] = bits & 1;
    }
    return flips;
}

}  // namespace

CASE(congestion_window_rounds) {
    const size_t flows = 40 * K;
    Buffer<int> packets(heavy_tailed(flows, 40, 7000, 11)), rounds(flows);
    transfer_rounds<<<blocks_for(flows, 128), 128>>>(packets, rounds);
}

CASE(tennis_match_outcomes) {
    const int blocks = 80, block = 384;
    Buffer<int> serve_skill(random_integers(2 * blocks * block, 64, 12));
    Buffer<int2> results(blocks * block);
    play_matches<<<blocks, block>>>(serve_skill, results);
}

CASE(first_fit_cartons) {
    const int orders = 110 * 32;
    std::vector<int> items = random_integers(orders, MOST_ITEMS, 13);
    for (int& count : items) count += 1;
    const std::vector<int> offsets = starts_of(items);
    Buffer<int> starts(offsets), volumes(random_integers(offsets.back(), 70, 14)), carton_of(offsets.back());
    pack_first_fit<<<orders / 32, 32>>>(starts, volumes, carton_of);
}

CASE(utf8_display_widths) {
    const int messages = 96 * 96;
    std::mt19937 next(15);
    std::vector<int> offsets(1, 0);
    std::vector<uint8_t> bytes;
    for (int characters : heavy_tailed(messages, 10, 200, 16)) {
        const int script = next() % 4;
        for (int character = 0; character < characters; ++character) {
            const int extra = script < 2 || next() % 5 == 0 ? 0 : script - 1;
            const uint32_t draw = next();
            if (extra == 0) bytes.push_back(uint8_t(draw % 50 == 0 ? '\t' : 32 + draw % 95));
            else bytes.push_back(uint8_t(extra == 1 ? 0xc2 + draw % 30 : 0xe1 + draw % 12));
            for (int more = 0; more < extra; ++more) bytes.push_back(uint8_t(0x80 + next() % 64));
        }
        offsets.push_back(int(bytes.size()));
    }
    Buffer<int> starts(offsets), widths(messages);
    Buffer<uint8_t> text(bytes);
    display_widths<<<messages / 96, 96>>>(starts, text, widths);
}

CASE(voicemail_speech_onsets) {
    const int clips = 2560;
    const std::vector<int> silences = heavy_tailed(clips, 48, CLIP_SAMPLES, 17);
    std::vector<short> audio(size_t(clips) * CLIP_SAMPLES);
    for (int clip = 0; clip < clips; ++clip)
        for (int at = 0; at < CLIP_SAMPLES; ++at)
            audio[clip * CLIP_SAMPLES + at] = short((at * 37 % 101 - 50) * (at < silences[clip] ? 1 : 200));
    Buffer<short> samples(audio);
    Buffer<int> onsets(clips);
    find_onsets<<<clips / 8, 256>>>(samples, onsets);
}

CASE(per_tensor_gradient_norms) {
    const int tensors = 420;
    const std::vector<int> offsets = starts_of(heavy_tailed(tensors, 2500, 160000, 18));
    Buffer<int> starts(offsets);
    Buffer<float> gradients(offsets.back(), Noise{}), norms(tensors);
    tensor_norms<<<tensors, 512>>>(starts, gradients, norms);
}

CASE(concert_hall_echoes) {
    const int blocks = 400, block = 192;
    Buffer<int> kinds(random_integers(SURFACES, 10, 19));
    Buffer<float> walls(SURFACES, Noise{}), panels(2 * SURFACES, Noise{}), windows(4 * SURFACES, Noise{});
    Buffer<float2> echoes(blocks * block);
    trace_echoes<<<blocks, block>>>(kinds, walls, panels.as<float2>(), windows.as<float4>(), echoes);
}

CASE(longest_rising_subsequences) {
    const int series = 32 * SERIES_PER_BLOCK;
    std::vector<int> sizes = random_integers(series, LONGEST_SERIES - 7, 20);
    for (int& size : sizes) size += 8;
    const std::vector<int> offsets = starts_of(sizes);
    Buffer<int> starts(offsets), values(random_integers(offsets.back(), 100000, 21)), lengths(series);
    patience_sort<<<series / SERIES_PER_BLOCK, SERIES_PER_BLOCK>>>(starts, values, lengths);
}

CASE(sleeping_pendulum_islands) {
    const int islands = 30000, block = 64;
    std::vector<int> steps = heavy_tailed(islands, 8, 400, 22);
    const std::vector<int> draws = random_integers(islands, 6, 23);
    for (int island = 0; island < islands; ++island)
        if (draws[island] != 0) steps[island] = 0;
    Buffer<int> steps_owed(steps);
    Buffer<float> pendulums(2 * islands * block, Noise{});
    swing_islands<<<islands, block>>>(steps_owed, pendulums.as<float2>());
}

CASE(spectral_centroids_256_bins) {
    const int frames = 20 * K, bins = 256;
    Buffer<float> spectra(frames * bins, Noise{});
    Buffer<float2> features(frames);
    spectral_features<<<frames / 64, 64>>>(spectra, bins, features);
}

CASE(stock_records_26_bytes) {
    const int count = 700000;
    std::mt19937 next(24);
    std::vector<StockRecord> stock(count);
    for (StockRecord& record : stock) {
        const uint32_t levels = next(), sales = next();
        record = {short(levels & 255), 64, short(levels >> 8 & 63), short(levels >> 16 & 127), 48, 50, {}};
        for (int day = 0; day < 7; ++day) record.sold[day] = short(sales >> 4 * day & 15);
    }
    Buffer<StockRecord> records(stock);
    close_week<<<blocks_for(count, 1024), 1024>>>(records, count);
}

CASE(life_board_1531_wide) {
    const int width = 1531, height = 3001;
    Buffer<uint8_t> board(coin_flips(width * height, 25)), next(width * height);
    const dim3 block(16, 16), grid(blocks_for(width - 2, 16), blocks_for(height - 2, 16));
    life_step<<<grid, block>>>(board, width, height, next);
}

CASE(dropout_with_residual) {
    const int count = 7 * M;
    Buffer<float> activations(count, Noise{}), residual(count, Noise{}), sums(count);
    Buffer<uint8_t> keep(coin_flips(count, 26));
    dropout_add<<<1000, 640>>>(activations, keep, residual, count, sums);
}
