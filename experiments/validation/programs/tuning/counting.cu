// Scattered integer atomics and partial stores, then awkward strides and streams larger than the L2 cache.
#include "../harness.cuh"

namespace {

using Wide = unsigned long long;

// Keys below 2^bits in which every doubling of the rank is equally likely; ranks are spread over the table.
std::vector<int> skewed_keys(size_t count, int bits, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> keys(count);
    for (int& key : keys) {
        const uint32_t octave = 1u << next() % bits;
        const uint32_t rank = octave + next() % octave;
        key = int(rank * 0x9e3779b1u & ((1u << bits) - 1));
    }
    return keys;
}

// Raises each device's newest timestamp and flags the readings that arrive after a newer one.
__global__ void raise_watermarks(const int* devices, const int* seconds, int count, Wide* newest, uint8_t* late) {
    int reading = thread_index();
    if (reading >= count) return;
    Wide stamp = Wide(seconds[reading]) << 32 | unsigned(reading);
    late[reading] = atomicMax(&newest[devices[reading]], stamp) > stamp;
}

// Records which of 32 features each account has used; a few accounts send most of the events.
__global__ void mark_features(const int* accounts, const int* features, int count, unsigned* used) {
    for (int event = thread_index(); event < count; event += thread_count())
        atomicOr(&used[accounts[event]], 1u << features[event]);
}

// Adds each receipt's tax, in thousandths of a cent, to the total of one of five rate bands.
__global__ void total_tax(const int* bands, const int* cents, int count, Wide* totals) {
    int receipt = thread_index();
    if (receipt >= count) return;
    int band = bands[receipt];
    atomicAdd(&totals[band], Wide(cents[receipt]) * (25 + 50 * band));
}

constexpr int SEGMENTS = 2048;

// Finds the best time on each road segment, first within the block in shared memory and then globally.
__global__ void best_times(const int* segments, const int* times, int count, int* records) {
    __shared__ int best[SEGMENTS];
    for (int segment = threadIdx.x; segment < SEGMENTS; segment += blockDim.x) best[segment] = INT32_MAX;
    __syncthreads();
    for (int ride = thread_index(); ride < count; ride += thread_count())
        atomicMin(&best[segments[ride]], times[ride]);
    __syncthreads();
    for (int segment = threadIdx.x; segment < SEGMENTS; segment += blockDim.x)
        atomicMin(&records[segment], best[segment]);
}

// Offers each chunk's fingerprint to one index slot, and notes whether it was new, a duplicate or a collision.
__global__ void index_chunks(const Wide* fingerprints, int count, int slot_bits, Wide* index, int* verdicts) {
    int chunk = thread_index();
    if (chunk >= count) return;
    Wide fingerprint = fingerprints[chunk];
    Wide found = atomicCAS(&index[fingerprint >> (64 - slot_bits)], 0ull, fingerprint);
    verdicts[chunk] = found == 0 ? 0 : found == fingerprint ? 1 : 2;
}

constexpr int ROUTES = 1024;

// Sums the gaps between visits to the same route; each block swaps one log's positions through shared memory.
__global__ void revisit_gaps(const int* routes, int log_length, int* gap_sums) {
    __shared__ int last_seen[ROUTES];
    for (int route = threadIdx.x; route < ROUTES; route += blockDim.x) last_seen[route] = 0;
    __syncthreads();
    int gaps = 0;
    for (int at = threadIdx.x; at < log_length; at += blockDim.x)
        gaps += abs(at - atomicExch(&last_seen[routes[blockIdx.x * log_length + at]], at));
    gap_sums[thread_index()] = gaps;
}

// Plots each star as three colour bytes in a packed RGB frame.
__global__ void plot_stars(const int* pixels, const float* temperatures, int count, uint8_t* frame) {
    int star = thread_index();
    if (star >= count) return;
    float warmth = temperatures[star] - 0.5f;
    uint8_t* pixel = frame + 3 * pixels[star];
    pixel[0] = uint8_t(255 - 100 * warmth);
    pixel[1] = uint8_t(200 + 40 * warmth);
    pixel[2] = uint8_t(140 + 115 * warmth);
}

constexpr int COARSEST_LEVEL = 3, FINEST_LEVEL = 7;

// Counts the points under each node of five octree levels; level n starts at element 8^n of the table.
__global__ void count_octree(const int* morton_codes, int count, int* populations) {
    int point = thread_index();
    if (point >= count) return;
    int code = morton_codes[point];
    for (int level = COARSEST_LEVEL; level <= FINEST_LEVEL; ++level)
        atomicAdd(&populations[(1 << 3 * level) + (code >> 3 * (FINEST_LEVEL - level))], 1);
}

struct HeapObject {
    int references, payload[15];
};

// Drops one reference per thread, and appends the objects that lose their last one to a free list.
__global__ void drop_references(const int* targets, int count, HeapObject* heap, int* free_count, int* free_list) {
    if (thread_index() >= count) return;
    int object = targets[thread_index()];
    if (atomicSub(&heap[object].references, 1) == 1) free_list[atomicAdd(free_count, 1)] = object;
}

constexpr int ROWS_PER_BLOCK = 256;

// Correlates every column of a row-major table with the last one; a warp walks down one column at a time.
__global__ void correlate_columns(const float* table, int columns, float* products) {
    const float* rows = table + blockIdx.x * ROWS_PER_BLOCK * columns;
    int lane = threadIdx.x % 32;
    for (int column = threadIdx.x / 32; column < columns; column += blockDim.x / 32) {
        float sum = 0;
        for (int row = lane; row < ROWS_PER_BLOCK; row += 32)
            sum += rows[row * columns + column] * rows[row * columns + columns - 1];
        sum = warp_sum(sum);
        if (lane == 0) products[blockIdx.x * columns + column] = sum;
    }
}

// Rewrites fixed-width name fields in title case, one thread per field and one byte at a time.
__global__ void title_case(uint8_t* names, int count, int width) {
    if (thread_index() >= count) return;
    uint8_t* name = names + thread_index() * width;
    unsigned previous = ' ';
    for (int at = 0; at < width; ++at) {
        unsigned letter = name[at];
        name[at] = letter - 32 * (previous == ' ' && letter - 'a' < 26);
        previous = letter;
    }
}

// Takes the curl of a velocity field stored as three floats per cell, by central differences.
__global__ void curl(const float3* velocity, int side, float3* vorticity) {
    int x = threadIdx.x + 1, y = blockIdx.x + 1, z = blockIdx.y + 1;
    if (x >= side - 1) return;
    int plane = side * side, cell = z * plane + y * side + x;
    const float3* v = velocity + cell;
    vorticity[cell] = make_float3((v[side].z - v[-side].z) - (v[plane].y - v[-plane].y),
                                  (v[plane].x - v[-plane].x) - (v[1].z - v[-1].z),
                                  (v[1].y - v[-1].y) - (v[side].x - v[-side].x));
}

struct TraceEvent {
    long long start;
    int duration, process, thread, category;
    long long arguments[2];
};

// Corrects the clock of a long trace in place, touching only the first 12 bytes of each 40-byte event.
__global__ void correct_clock(TraceEvent* events, int count, long long offset) {
    if (thread_index() >= count) return;
    TraceEvent& event = events[thread_index()];
    event.start += offset + (event.start >> 14);
    event.duration += event.duration >> 14;
}

}  // namespace

CASE(device_timestamp_watermarks) {
    const int readings = 560000, fleet = 5 * M;
    Buffer<int> devices(random_integers(readings, fleet, 31)), seconds(random_integers(readings, 86400, 32));
    Buffer<Wide> newest(fleet, Zeros{});
    Buffer<uint8_t> late(readings);
    raise_watermarks<<<blocks_for(readings, 512), 512>>>(devices, seconds, readings, newest, late);
}

CASE(feature_usage_masks) {
    const int events = 360000, account_bits = 19;
    Buffer<int> accounts(skewed_keys(events, account_bits, 33)), features(random_integers(events, 32, 34));
    Buffer<unsigned> used(size_t(1) << account_bits, Zeros{});
    mark_features<<<264, 256>>>(accounts, features, events, used);
}

CASE(tax_band_totals) {
    const int receipts = 56000;
    Buffer<int> bands(random_integers(receipts, 5, 35)), cents(random_integers(receipts, 50000, 36));
    Buffer<Wide> totals(5, Zeros{});
    total_tax<<<blocks_for(receipts, 96), 96>>>(bands, cents, receipts, totals);
}

CASE(road_segment_records) {
    const int rides = 700000;
    Buffer<int> segments(skewed_keys(rides, 11, 37)), times(random_integers(rides, 3600000, 38));
    Buffer<int> records(std::vector<int>(SEGMENTS, INT32_MAX));
    best_times<<<12, 1024>>>(segments, times, rides, records);
}

CASE(backup_chunk_index) {
    const int chunks = 640000, slot_bits = 20;
    std::vector<Wide> prints;
    for (int content : random_integers(chunks, 400000, 39)) prints.push_back((content + 1) * 0x9e3779b97f4a7c15ull);
    Buffer<Wide> fingerprints(prints), index(size_t(1) << slot_bits, Zeros{});
    Buffer<int> verdicts(chunks);
    index_chunks<<<blocks_for(chunks, 32), 32>>>(fingerprints, chunks, slot_bits, index, verdicts);
}

CASE(route_revisit_gaps) {
    const int logs = 48, log_length = 15000, block = 128;
    Buffer<int> routes(skewed_keys(logs * log_length, 10, 40)), gap_sums(logs * block);
    revisit_gaps<<<logs, block>>>(routes, log_length, gap_sums);
}

CASE(star_field_rgb_plot) {
    const int stars = 260000, frame_pixels = 5120 * 2880;
    Buffer<int> pixels(random_integers(stars, frame_pixels, 41));
    Buffer<float> temperatures(stars, Noise{});
    Buffer<uint8_t> frame(3 * frame_pixels, Zeros{});
    plot_stars<<<blocks_for(stars, 160), 160>>>(pixels, temperatures, stars, frame);
}

CASE(octree_level_populations) {
    const int points = 150000;
    Buffer<int> morton_codes(random_integers(points, 1 << 3 * FINEST_LEVEL, 42));
    Buffer<int> populations(size_t(2) << 3 * FINEST_LEVEL, Zeros{});
    count_octree<<<blocks_for(points, 768), 768>>>(morton_codes, points, populations);
}

CASE(reference_count_releases) {
    const int drops = 440000, objects = 300000;
    const std::vector<int> dropped = random_integers(drops, objects, 43);
    const std::vector<int> still_held = random_integers(objects, 2, 44);
    std::vector<HeapObject> contents(objects);
    for (int object = 0; object < objects; ++object) contents[object].references = still_held[object];
    for (int object : dropped) ++contents[object].references;
    Buffer<HeapObject> heap(contents);
    Buffer<int> targets(dropped), free_count(1, Zeros{}), free_list(objects);
    drop_references<<<blocks_for(drops), 256>>>(targets, drops, heap, free_count, free_list);
}

CASE(label_correlations_48_columns) {
    const int blocks = 400, columns = 48;
    Buffer<float> table(blocks * ROWS_PER_BLOCK * columns, Noise{}), products(blocks * columns);
    correlate_columns<<<blocks, 512>>>(table, columns, products);
}

CASE(title_case_37_byte_names) {
    const int count = 72000, width = 37;
    std::vector<uint8_t> letters;
    for (int draw : random_integers(count * width, 31, 45)) letters.push_back(uint8_t(draw < 26 ? 'a' + draw : ' '));
    Buffer<uint8_t> names(letters);
    title_case<<<blocks_for(count, 128), 128>>>(names, count, width);
}

CASE(vorticity_139_cubed) {
    const int side = 139, cells = side * side * side;
    Buffer<float> velocity(3 * cells, Noise{});
    Buffer<float3> vorticity(cells);
    curl<<<dim3(side - 2, side - 2), 160>>>(velocity.as<float3>(), side, vorticity);
}

CASE(trace_clock_correction) {
    const int count = 1600000;
    Buffer<TraceEvent> events(count, Zeros{});
    correct_clock<<<blocks_for(count, 128), 128>>>(events, count, 1234567);
}
