// Kernels whose trip counts depend on the data, and so differ between lanes, warps or blocks.
#include "../harness.cuh"

#include <cuda_fp16.h>

#include <cmath>

namespace {

// Never 0 or 1, so that its logarithm is safe.
double uniform(std::mt19937& next) { return ((next() >> 8) + 0.5) / (1 << 24); }

// Mostly short with a long tail, as real lists are.
int tailed_length(std::mt19937& next, double mean, int longest) {
    return std::min(longest, 1 + int(-mean * std::log(uniform(next))));
}

struct alignas(16) LineItem {
    int order, next, quantity, cents;
};

__host__ __device__ unsigned bucket_of(int order, int bits) { return unsigned(order) * 2654435761u >> (32 - bits); }

// Keys repeat on the build side, so a probe cannot stop at its first match.
__global__ void probe_line_items(const int* orders, int count, const int* heads, int bits, const LineItem* items,
                                 long long* totals) {
    int i = thread_index();
    if (i >= count) return;
    int order = orders[i];
    long long total = 0;
    for (int at = heads[bucket_of(order, bits)]; at >= 0;) {
        LineItem item = items[at];
        if (item.order == order) total += (long long)item.quantity * item.cents;
        at = item.next;
    }
    totals[i] = total;
}

// Newton's method, with bisection where vega is too small to trust. Prices and strikes are relative to the forward.
__global__ void solve_volatilities(const double* strikes, const double* years, const double* prices, int count,
                                   double* volatilities) {
    int i = thread_index();
    if (i >= count) return;
    double strike = strikes[i], price = prices[i], root_time = sqrt(years[i]), moneyness = -log(strike);
    double low = 0.01, high = 2.0, volatility = 0.3;
    for (int step = 0; step < 24; ++step) {
        double spread = volatility * root_time, d1 = moneyness / spread + 0.5 * spread;
        double error = normcdf(d1) - strike * normcdf(d1 - spread) - price;
        if (fabs(error) < 1e-9) break;
        if (error > 0) high = volatility;
        else low = volatility;
        double guess = volatility - error / (0.3989422804014327 * exp(-0.5 * d1 * d1) * root_time + 1e-30);
        volatility = guess > low && guess < high ? guess : 0.5 * (low + high);
    }
    volatilities[i] = volatility;
}

// `reach` is the running maximum of the ends, which says when no earlier exon can overlap.
__global__ void overlap_exons(const int2* variants, int count, const int* starts, const int* ends, const int* reach,
                              int exons, int2* overlaps) {
    int i = thread_index();
    if (i >= count) return;
    int2 variant = variants[i];
    int low = 0, high = exons;
    while (low < high) {
        int middle = (low + high) / 2;
        if (starts[middle] < variant.y) low = middle + 1;
        else high = middle;
    }
    int hits = 0, bases = 0;
    for (int exon = low - 1; exon >= 0 && reach[exon] > variant.x; --exon) {
        int common = min(ends[exon], variant.y) - max(starts[exon], variant.x);
        if (common > 0) {
            ++hits;
            bases += common;
        }
    }
    overlaps[i] = make_int2(hits, bases);
}

constexpr int LETTERS = 26;

// A word has at most one token per letter, so the text's offsets serve for the output too.
__global__ void split_words(const uint8_t* text, const int* offsets, int words, const uint16_t* children,
                            const uint16_t* token_at, uint16_t* tokens, uint8_t* token_counts) {
    int word = thread_index();
    if (word >= words) return;
    int first = offsets[word], end = offsets[word + 1], made = 0;
    for (int start = first; start < end;) {
        int node = 0, token = 0, token_end = start + 1;
        for (int at = start; at < end; ++at) {
            node = children[node * LETTERS + text[at] - 'a'];
            if (node == 0) break;
            if (int found = token_at[node]) {
                token = found;
                token_end = at + 1;
            }
        }
        tokens[first + made++] = uint16_t(token);
        start = token_end;
    }
    token_counts[word] = uint8_t(made);
}

constexpr int BINS = 7;

// Channels come last, so a block reads whole cells and only the box's size sets its work.
__global__ void pool_regions(const float4* features, int width, const int4* boxes, float4* pooled) {
    int4 box = boxes[blockIdx.z];
    int column = blockIdx.x, row = blockIdx.y, quads = blockDim.x;
    int left = box.x + column * box.z / BINS, right = box.x + ((column + 1) * box.z + BINS - 1) / BINS;
    int top = box.y + row * box.w / BINS, bottom = box.y + ((row + 1) * box.w + BINS - 1) / BINS;
    float4 best = make_float4(-INFINITY, -INFINITY, -INFINITY, -INFINITY);
    for (int y = top; y < bottom; ++y)
        for (int x = left; x < right; ++x) {
            float4 cell = features[(y * width + x) * quads + threadIdx.x];
            best = make_float4(fmaxf(best.x, cell.x), fmaxf(best.y, cell.y), fmaxf(best.z, cell.z),
                               fmaxf(best.w, cell.w));
        }
    pooled[((blockIdx.z * BINS + row) * BINS + column) * quads + threadIdx.x] = best;
}

constexpr int CLOUD = 128;

__device__ float next_fraction(unsigned& state) {
    state = state * 747796405u + 2891336453u;
    return float(state >> 9) / float(1 << 23);
}

// Russian roulette ends the rays that are nearly opaque, and keeps the estimate unbiased.
__global__ void track_sunlight(const uint8_t* density, float3 sun, float free_path, float* shadow) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int side = gridDim.x * blockDim.x, pixel = y * side + x;
    unsigned state = unsigned(pixel) * 2654435761u;
    state ^= state >> 15;
    float from_x = (x + 0.5f) * CLOUD / side, from_y = (y + 0.5f) * CLOUD / side, distance = 0, light = 1;
    for (int step = 0; step < 128; ++step) {
        distance -= free_path * __logf(1 - next_fraction(state));
        unsigned i = int(from_x + sun.x * distance), j = int(from_y + sun.y * distance), k = int(sun.z * distance);
        if (i >= CLOUD || j >= CLOUD || k >= CLOUD) break;
        light *= 1 - density[(k * CLOUD + j) * CLOUD + i] * (1.f / 255);
        if (light < 0.1f) {
            if (next_fraction(state) < 0.5f) {
                light = 0;
                break;
            }
            light *= 2;
        }
    }
    shadow[pixel] = light;
}

// A warp per page: tags must be read in order, but the bytes of one tag can be copied together.
__global__ void decode_pages(const uint8_t* packed, const int* packed_at, const int* plain_at, int pages,
                             uint8_t* plain) {
    int page = thread_index() / 32, lane = threadIdx.x % 32;
    if (page >= pages) return;
    int in = packed_at[page], end = packed_at[page + 1], out = plain_at[page];
    while (in < end) {
        int tag = packed[in++], length = (tag >> 2) + 1;
        if (tag % 4 == 0) {
            for (int i = lane; i < length; i += 32) plain[out + i] = packed[in + i];
            in += length;
        } else {
            int back = packed[in] | packed[in + 1] << 8;
            // A copy that overlaps its source repeats it.
            for (int i = lane; i < length; i += 32) plain[out + i] = plain[out - back + (i < back ? i : i % back)];
            in += 2;
        }
        out += length;
        __syncwarp();
    }
}

// The softmax is kept running, so each history is read once whatever its length.
__global__ void attend_to_history(const __half2* candidates, const __half2* history, const int* offsets, int users,
                                  __half2* interests) {
    int user = thread_index() / 32, lane = threadIdx.x % 32;
    if (user >= users) return;
    float2 query = __half22float2(candidates[user * 32 + lane]), sum = make_float2(0, 0);
    float highest = -1e30f, total = 0;
    for (int item = offsets[user], end = offsets[user + 1]; item < end; ++item) {
        float2 seen = __half22float2(history[item * 32 + lane]);
        float score = 0.125f * warp_sum(query.x * seen.x + query.y * seen.y);
        float raised = fmaxf(highest, score), fade = __expf(highest - raised), weight = __expf(score - raised);
        sum = make_float2(sum.x * fade + weight * seen.x, sum.y * fade + weight * seen.y);
        total = total * fade + weight;
        highest = raised;
    }
    interests[user * 32 + lane] = __floats2half2_rn(sum.x / total, sum.y / total);
}

}  // namespace

CASE(hash_join_duplicate_chains) {
    const int orders = 150000, probes = 300000, bits = 17;
    std::mt19937 next(11);
    std::vector<LineItem> items;
    for (int order = 0; order < orders; ++order)
        for (int left = tailed_length(next, 3, 40); left; --left)
            items.push_back({order, -1, 1 + int(next() % 20), int(next() % 50000)});
    for (size_t i = items.size() - 1; i; --i) std::swap(items[i], items[next() % (i + 1)]);
    std::vector<int> heads(1 << bits, -1);
    for (int i = 0; i < int(items.size()); ++i) {
        int& head = heads[bucket_of(items[i].order, bits)];
        items[i].next = head;
        head = i;
    }
    Buffer<int> wanted(random_integers(probes, orders * 5 / 4, 12)), table(heads);
    Buffer<LineItem> rows(items);
    Buffer<long long> totals(probes);
    probe_line_items<<<blocks_for(probes), 256>>>(wanted, probes, table, bits, rows, totals);
}

CASE(implied_volatility_quotes) {
    const int count = 48000;
    std::mt19937 next(13);
    std::vector<double> strikes(count), years(count), prices(count);
    auto below = [](double d) { return 0.5 * std::erfc(-d / std::sqrt(2.0)); };
    for (int i = 0; i < count; ++i) {
        strikes[i] = 0.7 + 0.7 * uniform(next);
        years[i] = 0.05 + 2 * std::pow(uniform(next), 2);
        double spread = (0.12 + 0.6 * uniform(next)) * std::sqrt(years[i]);
        double d1 = -std::log(strikes[i]) / spread + 0.5 * spread;
        prices[i] = below(d1) - strikes[i] * below(d1 - spread);
    }
    Buffer<double> strike(strikes), expiry(years), price(prices), volatilities(count);
    solve_volatilities<<<blocks_for(count, 128), 128>>>(strike, expiry, price, count, volatilities);
}

CASE(structural_variant_exon_overlaps) {
    const int exons = 240000, count = 110000;
    std::mt19937 next(14);
    std::vector<int> starts(exons), ends(exons), reach(exons);
    int position = 0, furthest = 0;
    for (int i = 0; i < exons; ++i) {
        position += next() % 9 ? tailed_length(next, 1500, 20000) : tailed_length(next, 30000, 200000);
        starts[i] = position;
        ends[i] = position + 50 + tailed_length(next, 400, 8000);
        reach[i] = furthest = std::max(furthest, ends[i]);
    }
    std::vector<int2> variants(count);
    for (int2& variant : variants) {
        variant.x = int(next() % position);
        variant.y = variant.x + (next() % 6 ? tailed_length(next, 4000, 50000) : tailed_length(next, 80000, 400000));
    }
    Buffer<int> start(starts), end(ends), reached(reach);
    Buffer<int2> calls(variants), overlaps(count);
    overlap_exons<<<blocks_for(count, 192), 192>>>(calls, count, start, end, reached, exons, overlaps);
}

CASE(wordpiece_longest_matches) {
    const int vocabulary = 6000, words = 200000;
    std::mt19937 next(15);
    std::vector<std::string> pieces(vocabulary);
    // Node 0 is the root and token 0 is "unknown". At 8 letters a piece, 16 bits number every node.
    std::vector<uint16_t> children(LETTERS), token_at(1);
    for (int piece = 0; piece < vocabulary; ++piece) {
        if (piece < LETTERS) pieces[piece] += char('a' + piece);
        else
            for (int left = 2 + next() % 7; left; --left)
                pieces[piece] += char('a' + int(LETTERS * std::pow(uniform(next), 2)));
        int node = 0;
        for (char letter : pieces[piece]) {
            int edge = node * LETTERS + letter - 'a';
            if (!children[edge]) {
                children[edge] = uint16_t(token_at.size());
                token_at.push_back(0);
                children.resize(children.size() + LETTERS);
            }
            node = children[edge];
        }
        token_at[node] = uint16_t(piece + 1);
    }
    std::vector<uint8_t> text;
    std::vector<int> offsets{0};
    for (int word = 0; word < words; ++word) {
        for (int left = tailed_length(next, 0.9, 5); left; --left) {
            double rank = uniform(next);
            for (char letter : pieces[int(vocabulary * rank * rank)]) text.push_back(letter);
        }
        offsets.push_back(int(text.size()));
    }
    Buffer<uint8_t> letters(text), token_counts(words);
    Buffer<int> starts(offsets);
    Buffer<uint16_t> trie(children), ids(token_at), tokens(text.size());
    split_words<<<blocks_for(words, 128), 128>>>(letters, starts, words, trie, ids, tokens, token_counts);
}

CASE(region_of_interest_pooling) {
    const int width = 152, height = 100, channels = 256, regions = 200;
    std::mt19937 next(16);
    std::vector<int4> boxes(regions);
    for (int4& box : boxes) {
        int size = 3 + tailed_length(next, 13, 60);
        box.z = int(size * (0.6 + 0.8 * uniform(next)));
        box.w = int(size * (0.6 + 0.8 * uniform(next)));
        box.x = int(next() % (width - box.z));
        box.y = int(next() % (height - box.w));
    }
    Buffer<float> features(width * height * channels, Noise{});
    Buffer<int4> proposals(boxes);
    Buffer<float4> pooled(regions * BINS * BINS * channels / 4);
    pool_regions<<<dim3(BINS, BINS, regions), channels / 4>>>(features.as<float4>(), width, proposals, pooled);
}

CASE(cloud_shadow_ratio_tracking) {
    const int side = 320;
    std::mt19937 next(17);
    std::vector<uint8_t> density(CLOUD * CLOUD * CLOUD);
    for (int puff = 0; puff < 40; ++puff) {
        int radius = 8 + next() % 13, room = CLOUD - 2 * radius;
        int x = radius + next() % room, y = radius + next() % room, z = radius + next() % room;
        for (int k = -radius; k <= radius; ++k)
            for (int j = -radius; j <= radius; ++j)
                for (int i = -radius; i <= radius; ++i) {
                    int thickness = 220 - 220 * (i * i + j * j + k * k) / (radius * radius);
                    uint8_t& voxel = density[((z + k) * CLOUD + y + j) * CLOUD + x + i];
                    voxel = uint8_t(std::max<int>(voxel, thickness));
                }
    }
    Buffer<uint8_t> cloud(density);
    Buffer<float> shadow(side * side);
    track_sunlight<<<dim3(side / 16, side / 8), dim3(16, 8)>>>(cloud, make_float3(0.36f, 0.23f, 0.9f), 4.5f, shadow);
}

CASE(snappy_page_decoding) {
    const int pages = 1000;
    std::mt19937 next(18);
    std::vector<uint8_t> packed;
    std::vector<int> packed_at{0}, plain_at{0};
    for (int page = 0; page < pages; ++page) {
        int written = 0;
        for (int tags = 16 + next() % 96; tags; --tags) {
            bool literal = written == 0 || next() % 5 < 2;
            int length = literal ? tailed_length(next, 12, 60) : 3 + tailed_length(next, 18, 61);
            packed.push_back(uint8_t((length - 1) << 2 | (literal ? 0 : 2)));
            if (literal) {
                for (int i = 0; i < length; ++i) packed.push_back(uint8_t(next()));
            } else {
                int back = 1 + next() % written;
                packed.push_back(uint8_t(back));
                packed.push_back(uint8_t(back >> 8));
            }
            written += length;
        }
        packed_at.push_back(int(packed.size()));
        plain_at.push_back(plain_at.back() + written);
    }
    Buffer<uint8_t> input(packed), plain(size_t(plain_at.back()));
    Buffer<int> input_at(packed_at), output_at(plain_at);
    decode_pages<<<blocks_for(pages * 32, 64), 64>>>(input, input_at, output_at, pages, plain);
}

CASE(shopper_history_attention) {
    const int users = 4000, dimensions = 64;
    std::mt19937 next(19);
    std::vector<int> offsets{0};
    for (int user = 0; user < users; ++user) offsets.push_back(offsets.back() + tailed_length(next, 28, 150));
    Buffer<__half> candidates(users * dimensions, Noise{}), history(size_t(offsets.back()) * dimensions, Noise{});
    Buffer<int> starts(offsets);
    Buffer<__half2> interests(users * dimensions / 2);
    attend_to_history<<<blocks_for(users * 32), 256>>>(candidates.as<__half2>(), history.as<__half2>(), starts, users,
                                                       interests);
}
