// Scattered integer atomics, scattered and partial stores, then awkward strides and a stream larger than the L2.
#include "../harness.cuh"

namespace {

using Wide = unsigned long long;

// Keys below 2^bits. Ranks fall evenly into octaves from 2^flat_bits up, and are then spread over the whole range.
std::vector<int> skewed_keys(size_t count, int bits, int flat_bits, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> keys(count);
    for (int& key : keys) {
        int octave = flat_bits + int(next() % (bits - flat_bits + 1));
        uint32_t rank = uint32_t(next()) % (1u << octave);
        key = int(rank * 2654435761u % (1u << bits));
    }
    return keys;
}

// Replays a write log: each key keeps the value that carries the latest timestamp.
__global__ void keep_latest(const int* keys, const int* timestamps, const int* values, Wide* table, int count) {
    int i = thread_index();
    if (i >= count) return;
    Wide stamped = Wide(timestamps[i]) << 32 | unsigned(values[i]);
    atomicMax(&table[keys[i]], stamped);
}

// Posts each reading to its sensor's mailbox and notes how far it is from the reading that it displaced.
__global__ void post_readings(const int* sensors, const int* readings, int* mailboxes, int* changes, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        int reading = readings[i];
        changes[i] = reading - atomicExch(&mailboxes[sensors[i]], reading);
    }
}

// Each flow tries once to claim its slot of a direct-mapped table, and learns whether another flow holds it.
__global__ void claim_slots(const int* sources, const int* ports, Wide* slots, uint8_t* collided, int bits, int count) {
    int i = thread_index();
    if (i >= count) return;
    Wide flow = Wide(sources[i] + 1) << 16 | unsigned(ports[i]);
    Wide holder = atomicCAS(&slots[flow * 0x9E3779B97F4A7C15ull >> (64 - bits)], 0ull, flow);
    collided[i] = holder != 0 && holder != flow;
}

// Totals the bytes sent and finds the slowest response for each of a few status codes.
__global__ void tally_responses(const int* codes, const int* sizes, const int* latencies, Wide* bytes, int* slowest) {
    int i = thread_index(), code = codes[i];
    atomicAdd(&bytes[code], Wide(sizes[i]));
    atomicMax(&slowest[code], latencies[i]);
}

constexpr int signature_bins = 256;

// A block makes one document's one-permutation MinHash signature in shared memory.
__global__ void minhash(const int* tokens, unsigned* signatures, int length) {
    __shared__ unsigned smallest[signature_bins];
    if (threadIdx.x < signature_bins) smallest[threadIdx.x] = ~0u;
    __syncthreads();
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
        unsigned hash = (tokens[blockIdx.x * length + i] + 1) * 0x85EBCA6Bu;
        hash = (hash ^ hash >> 15) * 0xC2B2AE35u;
        atomicMin(&smallest[hash >> 24], hash & 0xFFFFFF);
    }
    __syncthreads();
    if (threadIdx.x < signature_bins) signatures[blockIdx.x * signature_bins + threadIdx.x] = smallest[threadIdx.x];
}

// Marks each packet in its stream's 64-bit window of sequence numbers and counts, per warp, those seen before.
__global__ void detect_replays(const int* streams, const int* sequences, Wide* windows, int* replays) {
    int i = thread_index();
    Wide bit = 1ull << (sequences[i] & 63);
    unsigned seen = __ballot_sync(~0u, (atomicOr(&windows[streams[i]], bit) & bit) != 0);
    if (threadIdx.x % 32 == 0) replays[i / 32] = __popc(seen);
}

constexpr int calorimeter_cells = 1024;

// A block sums one event's fixed-point energy deposits by cell, in 64-bit words of shared memory.
__global__ void sum_deposits(const int* cells, const int* energies, Wide* totals, int hits) {
    __shared__ Wide sums[calorimeter_cells];
    for (int cell = threadIdx.x; cell < calorimeter_cells; cell += blockDim.x) sums[cell] = 0;
    __syncthreads();
    for (int hit = threadIdx.x; hit < hits; hit += blockDim.x) {
        int at = blockIdx.x * hits + hit;
        atomicAdd(&sums[cells[at]], Wide(energies[at]) << 8);
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < calorimeter_cells; cell += blockDim.x)
        totals[blockIdx.x * calorimeter_cells + cell] = sums[cell];
}

struct Product {
    int price;
    char name[34];
    uint16_t revision;
    char supplier[23];
    uint8_t on_sale;
};
static_assert(sizeof(Product) == 64);

// Writes a new price, revision and flag into scattered catalogue records, leaving their other members alone.
__global__ void patch_products(const int* rows, const int* prices, Product* catalogue, int revision, int count) {
    int i = thread_index();
    if (i >= count) return;
    int price = prices[i];
    Product& product = catalogue[rows[i]];
    product.price = price;
    product.revision = revision;
    product.on_sale = price % 100 == 99;
}

// Writes a default into the entries of a column that its bitmap marks as missing, a bitmap word to a thread.
__global__ void fill_missing(const unsigned* missing, float* column, float fallback, int words) {
    int word = thread_index();
    if (word >= words) return;
    for (unsigned bits = missing[word]; bits; bits &= bits - 1) column[word * 32 + __ffs(bits) - 1] = fallback;
}

// A warp finds the strongest echo in one column of a radar frame, its lanes walking down different rows.
__global__ void strongest_echoes(const uint16_t* frame, unsigned* peaks, int width, int height) {
    int column = thread_index() / 32, lane = threadIdx.x % 32;
    unsigned best = 0;
    for (int row = lane; row < height; row += 32) best = max(best, unsigned(frame[row * width + column]) << 16 | row);
    best = __reduce_max_sync(~0u, best);
    if (lane == 0) peaks[column] = best;
}

// Restricts a cubic grid to one half as fine with the 27-point full-weighting stencil, a coarse row to a block.
__global__ void restrict_grid(const float* fine, float* coarse, int coarse_side) {
    int side = 2 * coarse_side + 1, x = threadIdx.x, y = blockIdx.x, z = blockIdx.y;
    const float* centre = fine + ((2 * z + 1) * side + 2 * y + 1) * side + 2 * x + 1;
    float sum = 0;
    for (int dz = -1; dz <= 1; ++dz)
        for (int dy = -1; dy <= 1; ++dy)
            for (int dx = -1; dx <= 1; ++dx)
                sum += centre[(dz * side + dy) * side + dx] * float(8 >> (dx * dx + dy * dy + dz * dz));
    coarse[(z * coarse_side + y) * coarse_side + x] = sum / 64;
}

// A thread takes the Adler-32 checksum of one chunk, byte by byte. Chunks are short enough to reduce only once.
__global__ void adler_checksums(const uint8_t* data, unsigned* checksums, int length) {
    const uint8_t* chunk = data + thread_index() * length;
    unsigned low = 1, high = 0;
    for (int i = 0; i < length; ++i) {
        low += chunk[i];
        high += low;
    }
    checksums[thread_index()] = high % 65521 << 16 | low % 65521;
}

// Writes the bits in which the state differs from the last checkpoint, and brings the checkpoint up to date.
__global__ void checkpoint_delta(const uint4* state, uint4* checkpoint, uint4* delta, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        uint4 now = state[i], then = checkpoint[i];
        delta[i] = make_uint4(now.x ^ then.x, now.y ^ then.y, now.z ^ then.z, now.w ^ then.w);
        checkpoint[i] = now;
    }
}

}  // namespace

CASE(last_writer_wins_replay) {
    constexpr int count = 700000, entries = 5 * M;
    Buffer<int> keys(random_integers(count, entries, 301)), timestamps(random_integers(count, 1 << 30, 302));
    Buffer<int> values(random_integers(count, 1 << 30, 303));
    Buffer<Wide> table(entries, Zeros{});
    keep_latest<<<blocks_for(count, 1024), 1024>>>(keys, timestamps, values, table, count);
}

CASE(sensor_mailbox_exchanges) {
    constexpr int count = 400000, bits = 16;
    Buffer<int> sensors(skewed_keys(count, bits, 8, 304)), readings(random_integers(count, 4096, 305));
    Buffer<int> mailboxes(1 << bits, Zeros{}), changes(count);
    post_readings<<<96, 192>>>(sensors, readings, mailboxes, changes, count);
}

CASE(flow_table_slot_claims) {
    constexpr int count = 600000, bits = 20;
    Buffer<int> sources(random_integers(count, 60000, 306)), ports(random_integers(count, 8, 307));
    Buffer<Wide> slots(1 << bits, Zeros{});
    Buffer<uint8_t> collided(count);
    claim_slots<<<blocks_for(count, 64), 64>>>(sources, ports, slots, collided, bits, count);
}

CASE(status_code_tallies) {
    constexpr int count = 40 * K, bits = 4;
    Buffer<int> codes(skewed_keys(count, bits, 0, 308)), sizes(random_integers(count, 1 << 20, 309));
    Buffer<int> latencies(random_integers(count, 30000, 310)), slowest(1 << bits, Zeros{});
    Buffer<Wide> bytes(1 << bits, Zeros{});
    tally_responses<<<count / 256, 256>>>(codes, sizes, latencies, bytes, slowest);
}

CASE(minhash_document_signatures) {
    constexpr int documents = 18, length = 40000;
    Buffer<int> tokens(skewed_keys(documents * length, 16, 2, 311));
    Buffer<unsigned> signatures(documents * signature_bins);
    minhash<<<documents, 512>>>(tokens, signatures, length);
}

CASE(anti_replay_windows) {
    constexpr int count = 12000 * 32, bits = 21;
    Buffer<int> streams(skewed_keys(count, bits, 3, 312)), sequences(random_integers(count, 1 << 20, 313));
    Buffer<Wide> windows(1 << bits, Zeros{});
    Buffer<int> replays(count / 32);
    detect_replays<<<count / 32, 32>>>(streams, sequences, windows, replays);
}

CASE(calorimeter_cell_sums) {
    constexpr int events = 2400, hits = 150;
    Buffer<int> cells(random_integers(events * hits, calorimeter_cells, 314));
    Buffer<int> energies(random_integers(events * hits, 1 << 28, 315));
    Buffer<Wide> totals(events * calorimeter_cells);
    sum_deposits<<<events, 64>>>(cells, energies, totals, hits);
}

CASE(catalogue_price_patches) {
    constexpr int count = 240000, products = 900000;
    std::mt19937 next(316);
    std::vector<int> chosen(products);
    for (int i = 0; i < products; ++i) chosen[i] = i;
    for (int i = 0; i < count; ++i) std::swap(chosen[i], chosen[i + next() % (products - i)]);
    chosen.resize(count);
    Buffer<int> rows(chosen), prices(random_integers(count, 100000, 317));
    Buffer<Product> catalogue(products, Zeros{});
    patch_products<<<blocks_for(count, 160), 160>>>(rows, prices, catalogue, 7, count);
}

CASE(null_bitmap_defaults) {
    constexpr int words = 180000;
    std::mt19937 next(318);
    std::vector<unsigned> bitmap(words, ~0u);
    for (unsigned& word : bitmap)
        for (int thinnings = next() % 16 == 0 ? 1 : 4; thinnings > 0; --thinnings) word &= unsigned(next());
    Buffer<unsigned> missing(bitmap);
    Buffer<float> column(words * 32, Noise{});
    fill_missing<<<blocks_for(words, 768), 768>>>(missing, column, -1.0f, words);
}

CASE(radar_column_peaks_2048_wide) {
    constexpr int width = 2048, height = 2000;
    Buffer<float> frame(width * height / 2, Noise{});
    Buffer<unsigned> peaks(width);
    strongest_echoes<<<width / 16, 16 * 32>>>(frame.as<uint16_t>(), peaks, width, height);
}

CASE(multigrid_full_weighting) {
    constexpr int coarse_side = 100, side = 2 * coarse_side + 1;
    Buffer<float> fine(side * side * side, Noise{}), coarse(coarse_side * coarse_side * coarse_side);
    restrict_grid<<<dim3(coarse_side, coarse_side), coarse_side>>>(fine, coarse, coarse_side);
}

CASE(adler_chunks_347_bytes) {
    constexpr int chunks = 260 * 128, length = 347;
    Buffer<float> data(chunks * length / sizeof(float), Noise{});
    Buffer<unsigned> checksums(chunks);
    adler_checksums<<<chunks / 128, 128>>>(data.as<uint8_t>(), checksums, length);
}

CASE(checkpoint_xor_delta) {
    constexpr int count = 2 * M;
    Buffer<float> state(4 * count, Noise{});
    Buffer<uint4> checkpoint(count, Zeros{}), delta(count);
    checkpoint_delta<<<120, 1024>>>(state.as<uint4>(), checkpoint, delta, count);
}
