// Scattered integer atomics, in global and shared memory, of several kinds, contentions and footprints.
#include "../harness.cuh"

namespace {

using Word64 = unsigned long long;

// Low numbers are the popular ones.
unsigned skewed_below(std::mt19937& next, unsigned limit) {
    double fraction = double(next() >> 8) / (1 << 24);
    return unsigned(limit * fraction * fraction);
}

__host__ __device__ unsigned mix(unsigned value) {
    value = (value ^ value >> 16) * 0x85ebca6bu;
    value = (value ^ value >> 13) * 0xc2b2ae35u;
    return value ^ value >> 16;
}

// An edge may collapse only if it wins both its ends. Positive floats order like their bits, and the index breaks ties.
__global__ void claim_edge_ends(const int2* edges, const float* costs, int count, float limit, Word64* claims) {
    int edge = thread_index();
    if (edge >= count) return;
    float cost = costs[edge];
    if (cost > limit) return;
    Word64 bid = Word64(__float_as_uint(cost)) << 32 | unsigned(edge);
    int2 ends = edges[edge];
    atomicMin(&claims[ends.x], bid);
    atomicMin(&claims[ends.y], bid);
}

constexpr int LEVELS = 256, TILE_QUADS = 60, TILE_ROWS = 135;

// Clipping stops flat areas from having their noise amplified. What is clipped is spread over all levels.
__global__ void clip_tile_histograms(const uchar4* image, int pitch, unsigned limit, unsigned* histograms) {
    __shared__ unsigned counts[LEVELS], excess;
    counts[threadIdx.x] = 0;
    if (threadIdx.x == 0) excess = 0;
    __syncthreads();
    const uchar4* tile = image + blockIdx.y * TILE_ROWS * pitch + blockIdx.x * TILE_QUADS;
    for (int i = threadIdx.x; i < TILE_QUADS * TILE_ROWS; i += LEVELS) {
        uchar4 pixels = tile[i / TILE_QUADS * pitch + i % TILE_QUADS];
        atomicAdd(&counts[pixels.x], 1u);
        atomicAdd(&counts[pixels.y], 1u);
        atomicAdd(&counts[pixels.z], 1u);
        atomicAdd(&counts[pixels.w], 1u);
    }
    __syncthreads();
    unsigned count = counts[threadIdx.x];
    if (count > limit) atomicAdd(&excess, count - limit);
    __syncthreads();
    histograms[(blockIdx.y * gridDim.x + blockIdx.x) * LEVELS + threadIdx.x] = min(count, limit) + excess / LEVELS;
}

constexpr int LOW_PORTS = 1024;

// The old word tells whether this packet is the first from its host to its port.
__global__ void count_distinct_ports(const unsigned* hosts, const uint16_t* ports, int count, unsigned* seen,
                                     unsigned* distinct) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        unsigned host = hosts[i], port = ports[i], bit = 1u << port % 32;
        if (port >= LOW_PORTS) continue;
        if (!(atomicOr(&seen[host * (LOW_PORTS / 32) + port / 32], bit) & bit)) atomicAdd(&distinct[host], 1u);
    }
}

// Pushing onto a list per cell needs no sort and no count. Links are one-based, so that zero ends a list.
__global__ void link_pellets(const float4* pellets, int count, int side, int* heads, int* links) {
    int i = thread_index();
    if (i >= count) return;
    float4 pellet = pellets[i];
    int x = min(int(pellet.x * side), side - 1), y = min(int(pellet.y * side), side - 1);
    int z = min(int(pellet.z * side), side - 1);
    links[i] = atomicExch(&heads[(z * side + y) * side + x], i + 1);
}

// Four-bit counters must stop at 15 and not carry into their neighbours, which a plain add cannot promise.
__global__ void record_cache_accesses(const unsigned* keys, int count, unsigned row_words, unsigned* sketch) {
    int i = thread_index();
    if (i >= count) return;
    unsigned key = keys[i];
    for (unsigned row = 0; row < 4; ++row) {
        unsigned hash = mix(key + row * 0x9e3779b9u), shift = hash % 8 * 4;
        unsigned* word = &sketch[row * row_words + (hash / 8 & (row_words - 1))];
        unsigned expected = *word;
        while ((expected >> shift & 15) != 15) {
            unsigned found = atomicCAS(word, expected, expected + (1u << shift));
            if (found == expected) break;
            expected = found;
        }
    }
}

constexpr int RANGES = 1024;

// XOR ignores order, so two replicas get the same digests however their rows are stored.
__global__ void digest_key_ranges(const int* keys, const int* versions, int count, unsigned* digests, int* newest) {
    __shared__ unsigned own_digests[RANGES];
    __shared__ int own_newest[RANGES];
    for (int range = threadIdx.x; range < RANGES; range += blockDim.x) {
        own_digests[range] = 0;
        own_newest[range] = -1;
    }
    __syncthreads();
    for (int row = thread_index(); row < count; row += thread_count()) {
        unsigned token = mix(keys[row]);
        int version = versions[row];
        atomicXor(&own_digests[token % RANGES], mix(token + version));
        atomicMax(&own_newest[token % RANGES], version);
    }
    __syncthreads();
    for (int range = threadIdx.x; range < RANGES; range += blockDim.x) {
        if (own_newest[range] < 0) continue;
        atomicXor(&digests[range], own_digests[range]);
        atomicMax(&newest[range], own_newest[range]);
    }
}

constexpr unsigned RING = 24;

// atomicInc wraps by itself, so a busy card overwrites its own older payments.
__global__ void remember_payments(const uint2* payments, int count, unsigned* cursors, uint2* rings) {
    int i = thread_index();
    if (i >= count) return;
    uint2 payment = payments[i];
    unsigned slot = atomicInc(&cursors[payment.x], RING - 1);
    rings[payment.x * RING + slot] = make_uint2(i, payment.y);
}

}  // namespace

CASE(mesh_edge_collapse_claims) {
    const int side = 640, vertices = side * side, window = 2048;
    std::mt19937 next(21);
    // Earlier rounds of simplification leave neighbours only roughly together in memory.
    std::vector<int> number(vertices);
    for (int i = 0; i < vertices; ++i) {
        number[i] = i;
        std::swap(number[i], number[i - next() % (i % window + 1)]);
    }
    std::vector<int2> edges;
    edges.reserve(3 * vertices);
    for (int y = 0; y + 1 < side; ++y)
        for (int x = 0; x + 1 < side; ++x)
            for (int step : {1, side, side + 1})
                edges.push_back(make_int2(number[y * side + x], number[y * side + x + step]));
    const int count = int(edges.size());
    Buffer<int2> mesh(edges);
    Buffer<float> costs(count, Noise{});
    Buffer<Word64> claims(std::vector<Word64>(vertices, ~0ull));
    claim_edge_ends<<<blocks_for(count), 256>>>(mesh, costs, count, 1.2f, claims);
}

CASE(clahe_tile_histograms) {
    const int tiles = 16, pitch = tiles * TILE_QUADS, height = tiles * TILE_ROWS;
    std::mt19937 next(22);
    std::vector<uchar4> pixels(pitch * height);
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < pitch; ++x) {
            // A smooth sky above textured ground: the upper tiles crowd into a few levels.
            bool sky = y < height / 3;
            unsigned base = sky ? 200 + y / 24 : 30 + (x / 7 + y / 19) % 110, spread = sky ? 3 : 63, bits = next();
            pixels[y * pitch + x] = make_uchar4(base + (bits & spread), base + (bits >> 8 & spread),
                                                base + (bits >> 16 & spread), base + (bits >> 24 & spread));
        }
    Buffer<uchar4> image(pixels);
    Buffer<unsigned> histograms(tiles * tiles * LEVELS);
    clip_tile_histograms<<<dim3(tiles, tiles), LEVELS>>>(image, pitch, 380, histograms);
}

CASE(port_scan_distinct_targets) {
    const int packets = 1200000, host_count = 50000;
    const uint16_t usual[8] = {443, 443, 443, 80, 53, 22, 993, 8080};
    std::mt19937 next(23);
    std::vector<unsigned> hosts(packets);
    std::vector<uint16_t> ports(packets);
    for (int i = 0; i < packets; ++i) {
        bool scanner = next() % 16 == 0;
        hosts[i] = scanner ? mix(next() % 60) % host_count : skewed_below(next, host_count);
        ports[i] = scanner ? uint16_t(next() % 1200) : usual[next() % 8];
    }
    Buffer<unsigned> sources(hosts), seen(host_count * (LOW_PORTS / 32), Zeros{}), distinct(host_count, Zeros{});
    Buffer<uint16_t> targets(ports);
    count_distinct_ports<<<1056, 128>>>(sources, targets, packets, seen, distinct);
}

CASE(silo_pellet_cell_lists) {
    const int count = 800000, side = 176;
    std::mt19937 next(24);
    auto fraction = [&] { return float(next() >> 8) / (1 << 24); };
    std::vector<float4> pellets(count);
    // They settle, so the low cells are the crowded ones.
    for (float4& pellet : pellets) {
        float x = fraction(), y = fraction(), z = fraction();
        pellet = make_float4(x, y, z * z, 0.5f / side);
    }
    Buffer<float4> positions(pellets);
    Buffer<int> heads(side * side * side, Zeros{}), links(count);
    link_pellets<<<blocks_for(count, 512), 512>>>(positions, count, side, heads, links);
}

CASE(cache_admission_nibble_counters) {
    const int count = 220000;
    const unsigned row_words = 32 * K;
    std::mt19937 next(25);
    std::vector<unsigned> keys(count);
    for (unsigned& key : keys) key = skewed_below(next, 400000);
    Buffer<unsigned> accesses(keys), sketch(4 * row_words, Zeros{});
    record_cache_accesses<<<blocks_for(count, 160), 160>>>(accesses, count, row_words, sketch);
}

CASE(replica_range_digests) {
    const int rows = 2500000;
    Buffer<int> keys(random_integers(rows, 1u << 31, 26)), versions(random_integers(rows, 1000000, 27));
    Buffer<unsigned> digests(RANGES, Zeros{});
    Buffer<int> newest(RANGES, Zeros{});
    digest_key_ranges<<<264, 768>>>(keys, versions, rows, digests, newest);
}

CASE(recent_card_payment_rings) {
    const int count = 500000, cards = 70000;
    std::mt19937 next(28);
    std::vector<uint2> payments(count);
    for (uint2& payment : payments) {
        payment.x = skewed_below(next, cards) * 7919 % cards;
        payment.y = skewed_below(next, 40000);
    }
    Buffer<uint2> batch(payments), rings(cards * RING, Zeros{});
    Buffer<int> cursors(random_integers(cards, RING, 29));
    remember_payments<<<blocks_for(count, 384), 384>>>(batch, count, cursors.as<unsigned>(), rings);
}
