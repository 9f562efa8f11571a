// Six kernels with scattered integer atomics, then six that hit the L1 at awkward strides and alignments.
#include "../harness.cuh"

#include <cuda_fp16.h>

#include <cmath>

namespace {

// Random values from 0 up to `below`. They repeat every 256 Ki, so that making large inputs takes no time.
template <typename T>
std::vector<T> repeating_random(size_t count, uint32_t below, uint32_t seed) {
    std::vector<int> drawn = random_integers(std::min(count, 256 * K), below, seed);
    std::vector<T> pattern(drawn.begin(), drawn.end()), values(count);
    for (size_t done = 0; done < count; done += pattern.size())
        std::copy_n(pattern.begin(), std::min(pattern.size(), count - done), values.begin() + done);
    return values;
}

constexpr int READ_LENGTH = 101;

// A warp adds one aligned read to the A, C, G and T counts of the positions under it, skipping doubtful bases.
__global__ void pile_up_reads(const int* starts, const unsigned char* calls, unsigned* counts, int reads) {
    int read = thread_index() / 32;
    if (read >= reads) return;
    int start = starts[read];
    for (int offset = threadIdx.x % 32; offset < READ_LENGTH; offset += 32) {
        int call = calls[read * READ_LENGTH + offset];  // The quality sits above two bits of base.
        if (call >> 2 >= 8) atomicAdd(&counts[(start + offset) * 4 + (call & 3)], 1);
    }
}

// A round of Boruvka's spanning tree: every component keeps its lightest outgoing edge, as weight then number.
__global__ void find_cheapest_edges(const int2* ends, const unsigned* weights, const int* __restrict__ component,
                                    unsigned long long* cheapest, int edges) {
    for (int edge = thread_index(); edge < edges; edge += thread_count()) {
        int2 pair = ends[edge];
        int from = component[pair.x], to = component[pair.y];
        if (from == to) continue;
        unsigned long long offer = static_cast<unsigned long long>(weights[edge]) << 32 | edge;
        atomicMin(&cheapest[from], offer);
        atomicMin(&cheapest[to], offer);
    }
}

// One step of a garbage collector's marking. Whoever sets an object's bit first counts it as live.
__global__ void mark_references(const int* frontier, const int4* references, unsigned* marks, unsigned* live,
                                int count) {
    int i = thread_index();
    unsigned found = 0;
    if (i < count) {
        int4 fields = references[frontier[i]];
        const int targets[4] = {fields.x, fields.y, fields.z, fields.w};
        for (int target : targets) {
            if (target < 0) continue;
            unsigned bit = 1u << (target & 31);
            found += !(atomicOr(&marks[target >> 5], bit) & bit);
        }
    }
    found = __reduce_add_sync(~0u, found);
    if (threadIdx.x % 32 == 0) atomicAdd(live, found);
}

constexpr int TILES_ACROSS = 240, TILES_DOWN = 135, LIGHTS_PER_TILE = 48;

// Tiled shading: a light (x, y, radius, power, in tiles) takes a slot in the list of every tile that it may reach.
__global__ void bin_lights(const float4* lights, int* list_sizes, int* lists, int count) {
    int i = thread_index();
    if (i >= count) return;
    float4 light = lights[i];
    int left = max(0, int(light.x - light.z)), right = min(TILES_ACROSS - 1, int(light.x + light.z));
    int top = max(0, int(light.y - light.z)), bottom = min(TILES_DOWN - 1, int(light.y + light.z));
    for (int y = top; y <= bottom; ++y)
        for (int x = left; x <= right; ++x) {
            int tile = y * TILES_ACROSS + x, slot = atomicAdd(&list_sizes[tile], 1);
            if (slot < LIGHTS_PER_TILE) lists[tile * LIGHTS_PER_TILE + slot] = i;
        }
}

constexpr int FEATURES = 16, FEATURE_BINS = 64, SPLIT_BINS = FEATURES * FEATURE_BINS;

// Gradient boosting: sums quantized gradients and hessians by feature and bin, in shared memory first.
__global__ void sum_gradients(const uint4* binned_rows, const short2* derivatives, int* totals, int rows) {
    __shared__ int sums[2 * SPLIT_BINS];
    for (int i = threadIdx.x; i < 2 * SPLIT_BINS; i += blockDim.x) sums[i] = 0;
    __syncthreads();
    for (int row = thread_index(); row < rows; row += thread_count()) {
        uint4 packed = binned_rows[row];
        short2 derivative = derivatives[row];
        const unsigned words[4] = {packed.x, packed.y, packed.z, packed.w};
#pragma unroll
        for (int feature = 0; feature < FEATURES; ++feature) {
            int bin = feature * FEATURE_BINS + (words[feature / 4] >> (feature % 4 * 8) & (FEATURE_BINS - 1));
            atomicAdd(&sums[bin], derivative.x);
            atomicAdd(&sums[SPLIT_BINS + bin], derivative.y);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * SPLIT_BINS; i += blockDim.x) atomicAdd(&totals[i], sums[i]);
}

constexpr int PAGE_VALUES = 4096, DICTIONARY_SLOTS = 2048;

// A block replaces a column page's values by their slots in a shared dictionary. Zero marks an empty slot.
__global__ void encode_pages(const unsigned* values, unsigned short* codes, unsigned* dictionaries) {
    __shared__ unsigned dictionary[DICTIONARY_SLOTS];
    for (int i = threadIdx.x; i < DICTIONARY_SLOTS; i += blockDim.x) dictionary[i] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < PAGE_VALUES; i += blockDim.x) {
        unsigned value = values[blockIdx.x * PAGE_VALUES + i], slot = value * 2654435761u >> 21;
        for (int probe = 0; probe < DICTIONARY_SLOTS; ++probe) {
            unsigned held = atomicCAS(&dictionary[slot], 0, value);
            if (held == 0 || held == value) break;
            slot = (slot + 1) % DICTIONARY_SLOTS;
        }
        codes[blockIdx.x * PAGE_VALUES + i] = slot;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < DICTIONARY_SLOTS; i += blockDim.x)
        dictionaries[blockIdx.x * DICTIONARY_SLOTS + i] = dictionary[i];
}

// A camera's RAW10 packs four pixels in five bytes, the low bits last. This widens them and removes the black level.
__global__ void unpack_raw10(const unsigned char* packed, unsigned short* pixels, int groups, int height, int black) {
    int group = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (group >= groups || y >= height) return;
    const unsigned char* in = packed + (y * groups + group) * 5;
    unsigned short* out = pixels + (y * groups + group) * 4;
    int low_bits = in[4];
    for (int k = 0; k < 4; ++k) out[k] = max(0, (in[k] << 2 | (low_bits >> 2 * k & 3)) - black);
}

constexpr int IBAN_LENGTH = 27;

__device__ unsigned append_mod_97(unsigned remainder, unsigned char symbol) {
    return (symbol <= '9' ? remainder * 10 + symbol - '0' : remainder * 100 + symbol - 'A' + 10) % 97;
}

// Writes the two check digits into each 27-character account number, in place.
__global__ void fill_check_digits(unsigned char* accounts, int count) {
    int i = thread_index();
    if (i >= count) return;
    unsigned char* iban = accounts + i * IBAN_LENGTH;
    unsigned remainder = 0;
    for (int k = 4; k < IBAN_LENGTH; ++k) remainder = append_mod_97(remainder, iban[k]);
    remainder = append_mod_97(append_mod_97(remainder, iban[0]), iban[1]);
    unsigned digits = 98 - remainder * 100 % 97;
    iban[2] = '0' + digits / 10;
    iban[3] = '0' + digits % 10;
}

struct Track {
    float state[5], covariance[5][5];
};
struct StripHit {
    float position, cosine, sine;
};

// A Kalman update of each particle track from one silicon strip hit, on the structures that the CPU code used.
__global__ void update_tracks(Track* tracks, const StripHit* hits, float strip_variance, int count) {
    int i = thread_index();
    if (i >= count) return;
    Track& track = tracks[i];
    StripHit hit = hits[i];
    float coupling[5];
    for (int r = 0; r < 5; ++r) coupling[r] = track.covariance[r][0] * hit.cosine + track.covariance[r][1] * hit.sine;
    float weight = 1 / (coupling[0] * hit.cosine + coupling[1] * hit.sine + strip_variance);
    float residual = hit.position - track.state[0] * hit.cosine - track.state[1] * hit.sine;
    for (int r = 0; r < 5; ++r) {
        float gain = coupling[r] * weight;
        track.state[r] += gain * residual;
        for (int c = 0; c < 5; ++c) track.covariance[r][c] -= gain * coupling[c];
    }
}

constexpr int LANCZOS_TAPS = 23, ROWS_PER_THREAD = 4;

// The horizontal pass of a Lanczos downscale by 3.69. Four rows share each column's weights.
__global__ void downscale_rows(const float* __restrict__ source, const int* __restrict__ first_tap,
                               const float* __restrict__ weights, float* __restrict__ scaled, int source_width,
                               int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS_PER_THREAD;
    if (x >= width || y + ROWS_PER_THREAD > height) return;
    const float* window = source + y * source_width + first_tap[x];
    float sums[ROWS_PER_THREAD] = {};
    for (int tap = 0; tap < LANCZOS_TAPS; ++tap) {
        float weight = weights[x * LANCZOS_TAPS + tap];
        for (int row = 0; row < ROWS_PER_THREAD; ++row) sums[row] += weight * window[row * source_width + tap];
    }
    for (int row = 0; row < ROWS_PER_THREAD; ++row) scaled[(y + row) * width + x] = sums[row];
}

constexpr int CHANNELS = 19;
__constant__ float depthwise_weights[CHANNELS][3][3];

// A naive 3 x 3 depthwise layer with ReLU, a pixel a thread, on channels-last halves with a one-pixel border.
__global__ void depthwise_layer(const __half* __restrict__ padded, __half* __restrict__ output, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    for (int channel = 0; channel < CHANNELS; ++channel) {
        float sum = 0;
        for (int dy = 0; dy < 3; ++dy)
            for (int dx = 0; dx < 3; ++dx)
                sum += depthwise_weights[channel][dy][dx] *
                       __half2float(padded[((y + dy) * (side + 2) + x + dx) * CHANNELS + channel]);
        output[(y * side + x) * CHANNELS + channel] = __float2half(fmaxf(sum, 0));
    }
}

constexpr int PALLET_SPACES = 22, OFFERS = 10;

// A knapsack a lorry: the best revenue for every number of pallet spaces, built in place in the lorry's output row.
__global__ void plan_loads(const uchar2* __restrict__ offers, unsigned short* revenue, int lorries) {
    int lorry = thread_index();
    if (lorry >= lorries) return;
    unsigned short* best = revenue + lorry * (PALLET_SPACES + 1);
    for (int spaces = 0; spaces <= PALLET_SPACES; ++spaces) best[spaces] = 0;
    for (int k = 0; k < OFFERS; ++k) {
        uchar2 offer = offers[lorry * OFFERS + k];
        int pallets = offer.x, price = offer.y;
        for (int spaces = PALLET_SPACES; spaces >= pallets; --spaces)
            best[spaces] = max(int(best[spaces]), best[spaces - pallets] + price);
    }
}

}  // namespace

CASE(read_pileup_counts) {
    const int reads = 26000, positions = 500000;
    Buffer<int> starts(random_integers(reads, positions - READ_LENGTH, 31));
    Buffer<unsigned char> calls(repeating_random<unsigned char>(reads * READ_LENGTH, 256, 32));
    Buffer<unsigned> counts(4 * positions, Zeros{});
    pile_up_reads<<<blocks_for(reads * 32, 128), 128>>>(starts, calls, counts, reads);
}

CASE(boruvka_cheapest_edges) {
    const int vertices = 200000, components = 45000, edges = 550000;
    Buffer<int> ends(random_integers(2 * edges, vertices, 33)), component(random_integers(vertices, components, 34));
    Buffer<unsigned> weights(repeating_random<unsigned>(edges, 1000000, 35));
    Buffer<unsigned long long> cheapest(std::vector<unsigned long long>(components, ~0ull));
    find_cheapest_edges<<<132 * 4, 256>>>(ends.as<int2>(), weights, component, cheapest, edges);
}

CASE(garbage_collector_marking) {
    const int objects = 600000, count = 240000;
    std::vector<int> fields = random_integers(4 * objects, objects + objects / 4, 36);
    for (int& field : fields)
        if (field >= objects) field = -1;  // A fifth of the references are null.
    Buffer<int> references(fields), frontier(random_integers(count, objects, 37));
    Buffer<unsigned> marks(objects / 32 + 1, Zeros{}), live(1, Zeros{});
    mark_references<<<blocks_for(count, 320), 320>>>(frontier, references.as<int4>(), marks, live, count);
}

CASE(light_tile_lists) {
    const int count = 60000, tiles = TILES_ACROSS * TILES_DOWN;
    std::vector<float4> placed(count);
    for (int i = 0; i < count; ++i) {
        const float* drawn = &noise<float>()[4 * i];
        placed[i] = {(drawn[0] - 0.5f) * TILES_ACROSS, (drawn[1] - 0.5f) * TILES_DOWN, drawn[2] - 0.1f, drawn[3]};
    }
    Buffer<float4> lights(placed);
    Buffer<int> list_sizes(tiles, Zeros{}), lists(tiles * LIGHTS_PER_TILE);
    bin_lights<<<blocks_for(count, 96), 96>>>(lights, list_sizes, lists, count);
}

CASE(boosting_gradient_histograms) {
    const int rows = 600000;
    std::vector<unsigned char> bins = repeating_random<unsigned char>(rows * FEATURES, FEATURE_BINS, 38);
    for (size_t i = 3; i < bins.size(); i += 4) bins[i] %= 7;  // Every fourth feature is a small category.
    Buffer<unsigned char> binned_rows(bins);
    Buffer<short> derivatives(repeating_random<short>(2 * rows, 128, 39));
    Buffer<int> totals(2 * SPLIT_BINS, Zeros{});
    sum_gradients<<<120, 1024>>>(binned_rows.as<uint4>(), derivatives.as<short2>(), totals, rows);
}

CASE(column_page_dictionaries) {
    const int pages = 600, products = 800;
    std::vector<int> product_codes = random_integers(products, 1 << 30, 40);
    std::vector<unsigned> column = repeating_random<unsigned>(pages * PAGE_VALUES, products, 41);
    for (unsigned& value : column) value = product_codes[value * value / products] + 1;  // A few sell the most.
    Buffer<unsigned> values(column), dictionaries(pages * DICTIONARY_SLOTS);
    Buffer<unsigned short> codes(pages * PAGE_VALUES);
    encode_pages<<<pages, 256>>>(values, codes, dictionaries);
}

CASE(raw10_sensor_unpacking) {
    const int groups = 3280 / 4, height = 2464;
    Buffer<unsigned char> packed(repeating_random<unsigned char>(groups * height * 5, 256, 42));
    Buffer<unsigned short> pixels(groups * height * 4);
    unpack_raw10<<<dim3(blocks_for(groups, 32), blocks_for(height, 8)), dim3(32, 8)>>>(packed, pixels, groups,
                                                                                       height, 64);
}

CASE(iban_check_digits) {
    const int count = 500000;
    std::vector<unsigned char> text = repeating_random<unsigned char>(count * IBAN_LENGTH, 10, 43);
    for (unsigned char& symbol : text) symbol += '0';
    for (int i = 0; i < count; ++i) {
        text[i * IBAN_LENGTH] = 'F';
        text[i * IBAN_LENGTH + 1] = 'R';
        if (i % 5 == 0) text[i * IBAN_LENGTH + 21] = 'A' + i % 26;  // Some banks put a letter in the number.
    }
    Buffer<unsigned char> accounts(text);
    fill_check_digits<<<blocks_for(count), 256>>>(accounts, count);
}

CASE(kalman_track_updates) {
    const int count = 70000;
    Buffer<float> tracks(count * sizeof(Track) / sizeof(float), Noise{}), hits(3 * count, Noise{});
    update_tracks<<<blocks_for(count, 128), 128>>>(tracks.as<Track>(), hits.as<StripHit>(), 0.01f, count);
}

CASE(lanczos_row_downscale) {
    const int source_width = 3840, width = 1040, height = 720;
    const double ratio = double(source_width) / width;
    auto sinc = [](double x) { return x == 0 ? 1 : std::sin(M_PI * x) / (M_PI * x); };
    std::vector<int> firsts(width);
    std::vector<float> taps(width * LANCZOS_TAPS);
    for (int x = 0; x < width; ++x) {
        double centre = (x + 0.5) * ratio;
        firsts[x] = std::clamp(int(centre) - LANCZOS_TAPS / 2, 0, source_width - LANCZOS_TAPS);
        for (int tap = 0; tap < LANCZOS_TAPS; ++tap) {
            double offset = (firsts[x] + tap + 0.5 - centre) / ratio;
            taps[x * LANCZOS_TAPS + tap] = std::abs(offset) < 3 ? float(sinc(offset) * sinc(offset / 3) / ratio) : 0;
        }
    }
    Buffer<int> first_tap(firsts);
    Buffer<float> source(source_width * height, Noise{}), weights(taps), scaled(width * height);
    downscale_rows<<<dim3(blocks_for(width, 64), blocks_for(height / ROWS_PER_THREAD, 4)), dim3(64, 4)>>>(
        source, first_tap, weights, scaled, source_width, width, height);
}

CASE(depthwise_19_channels) {
    const int side = 384;
    // As halves, these bit patterns run from 0 to 1.
    Buffer<unsigned short> padded(repeating_random<unsigned short>((side + 2) * (side + 2) * CHANNELS, 0x3c00, 44));
    Buffer<__half> output(side * side * CHANNELS);
    check(cudaMemcpyToSymbol(depthwise_weights, noise<float>().data(), CHANNELS * 9 * sizeof(float)));
    depthwise_layer<<<dim3(side / 16, side / 8), dim3(16, 8)>>>(padded.as<__half>(), output, side);
}

CASE(lorry_load_knapsacks) {
    const int lorries = 20000;
    std::vector<unsigned char> pallets_and_prices = repeating_random<unsigned char>(2 * lorries * OFFERS, 240, 45);
    for (size_t i = 0; i < pallets_and_prices.size(); i += 2) pallets_and_prices[i] = 2 + pallets_and_prices[i] % 6;
    Buffer<unsigned char> offers(pallets_and_prices);
    Buffer<unsigned short> revenue(lorries * (PALLET_SPACES + 1));
    plan_loads<<<blocks_for(lorries, 160), 160>>>(offers.as<uchar2>(), revenue, lorries);
}
