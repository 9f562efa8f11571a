// Kernels that differ in where their data lives and in how they touch it.
#include "../harness.cuh"

namespace {

// Runs each stream of two-bit symbols, 16 to a word, through an automaton of 256 states.
__global__ void run_automaton(const uint8_t* transitions, const unsigned* streams, int* final_states, int words) {
    unsigned state = 0;
    for (int word = 0; word < words; ++word) {
        unsigned symbols = streams[word * thread_count() + thread_index()];
        for (int i = 0; i < 16; ++i, symbols >>= 2) state = transitions[state * 4 + (symbols & 3)];
    }
    final_states[thread_index()] = state;
}

// Copies out the sampled words of a memory arena.
__global__ void sample_words(const int* arena, const int* positions, int* samples, int count) {
    const int i = thread_index();
    if (i < count) samples[i] = arena[positions[i]];
}

// Counts how many of each client's keys are missing from a direct-mapped cache.
__global__ void count_misses(const int* tags, const int* keys, int* misses, unsigned slots, int requests) {
    int missed = 0;
#pragma unroll 4
    for (int request = 0; request < requests; ++request) {
        const int key = keys[request * thread_count() + thread_index()];
        missed += tags[key % slots] != key;
    }
    misses[thread_index()] = missed;
}

// Marks the card that each written address falls in as dirty.
__global__ void mark_cards(const int* addresses, uint8_t* cards, int count) {
    const int i = thread_index();
    if (i < count) cards[addresses[i] / 16] = 1;
}

// Folds one new reading into the count, sum, least and greatest of each reporting meter.
__global__ void update_meters(const int* meters, const float* readings, float4* summaries, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const int meter = meters[i];
        const float reading = readings[i];
        const float4 old = summaries[meter];
        summaries[meter] = make_float4(old.x + 1, old.y + reading, fminf(old.z, reading), fmaxf(old.w, reading));
    }
}

// Adds each viewing's seconds to the total of its video.
__global__ void add_watch_time(const int* videos, const int* seconds, int* totals, int count) {
    const int i = thread_index();
    if (i < count) atomicAdd(&totals[videos[i]], seconds[i]);
}

// Reserves room for each write at the end of its file, and notes the offset that it was given.
__global__ void reserve_appends(const int* files, const int* sizes, unsigned long long* ends,
                                unsigned long long* offsets, int count) {
    const int i = thread_index();
    if (i < count) offsets[i] = atomicAdd(&ends[files[i]], (unsigned long long)sizes[i]);
}

// Flags each 512-byte disk sector whose first and last words disagree.
__global__ void find_torn_sectors(const int* image, uint8_t* torn) {
    const int* sector = image + size_t(thread_index()) * 128;
    torn[thread_index()] = sector[0] != sector[127];
}

// Replaces one channel of an interleaved 16-bit recording.
__global__ void replace_channel(const float* take, short* recording, int frames, int channels, int channel) {
    for (int frame = thread_index(); frame < frames; frame += thread_count())
        recording[frame * channels + channel] = short((take[frame] - 1) * 32767);
}

// Swaps the fastest and slowest axes of a volume, one input row per block.
__global__ void swap_axes(const float* volume, float* swapped, int width) {
    const int y = blockIdx.x, z = blockIdx.y, height = gridDim.x, depth = gridDim.y;
    for (int x = threadIdx.x; x < width; x += blockDim.x)
        swapped[(x * height + y) * depth + z] = volume[(z * height + y) * width + x];
}

struct Ray {
    float origin[3], direction[3], reach;
    int pixel;
    short bounces;
    uint8_t medium, alive;
};

// Starts one camera ray for each pixel.
__global__ void start_rays(Ray* rays, float3 eye, int width, int height) {
    const int pixel = thread_index();
    if (pixel >= width * height) return;
    const float u = float(pixel % width) / width - 0.5f, v = float(pixel / width) / height - 0.5f;
    const float scale = rsqrtf(u * u + v * v + 1);
    Ray& ray = rays[pixel];
    ray.origin[0] = eye.x;
    ray.origin[1] = eye.y;
    ray.origin[2] = eye.z;
    ray.direction[0] = u * scale;
    ray.direction[1] = v * scale;
    ray.direction[2] = scale;
    ray.reach = 1e30f;
    ray.pixel = pixel;
    ray.bounces = 0;
    ray.alive = 1;
}

// Counts the losses above one threshold per row of blocks, each row reading the whole table past L1.
__global__ void count_exceedances(const float4* losses, float* counts, int quads) {
    const float threshold = 0.6f + 0.1f * blockIdx.y;
    float above = 0;
    for (int i = thread_index(); i < quads; i += thread_count()) {
        const float4 loss = __ldcg(&losses[i]);
        above += (loss.x > threshold) + (loss.y > threshold) + (loss.z > threshold) + (loss.w > threshold);
    }
    above = warp_sum(above);
    if (threadIdx.x % 32 == 0) counts[(blockIdx.y * thread_count() + thread_index()) / 32] = above;
}

// Relaxes a field towards its ambient level in place, last cell first, with streaming loads and stores.
__global__ void relax_field(float2* field, float ambient, int pairs) {
    const int i = pairs - 1 - thread_index();
    if (i < 0) return;
    const float2 old = __ldcs(&field[i]);
    __stcs(&field[i], make_float2(0.9f * old.x + 0.1f * ambient, 0.9f * old.y + 0.1f * ambient));
}

// Copies the chosen rows of a feature table into a batch, one row per block.
__global__ void fetch_rows(const float4* table, const int* chosen, float4* batch, int quads_per_row) {
    if (threadIdx.x >= quads_per_row) return;
    const float4* row = table + size_t(chosen[blockIdx.x]) * quads_per_row;
    batch[blockIdx.x * quads_per_row + threadIdx.x] = row[threadIdx.x];
}

// One key from each run of `spacing` keys, in shuffled order, so that no two are equal.
std::vector<int> distinct_keys(int count, int spacing) {
    std::mt19937 next(3);
    std::vector<int> keys(count);
    for (int i = 0; i < count; ++i) keys[i] = i * spacing + int(next() % spacing);
    for (int i = count - 1; i > 0; --i) std::swap(keys[i], keys[next() % (i + 1)]);
    return keys;
}

// Keys below 2^bits whose popularity falls off about as 1 / rank, with the popular ones spread out.
std::vector<int> skewed_keys(int count, int bits) {
    std::mt19937 next(4);
    std::vector<int> keys(count);
    for (int& key : keys) {
        const uint32_t octave = 1u << next() % bits;
        const uint32_t rank = octave + next() % octave;
        key = int(rank * 2654435761u % (1u << bits));
    }
    return keys;
}

}  // namespace

CASE(automaton_1k_table) {
    const int blocks = 26, streams = blocks * 32, words = 40;
    const std::vector<int> targets = random_integers(K, 256);
    Buffer<uint8_t> transitions(std::vector<uint8_t>(targets.begin(), targets.end()));
    Buffer<int> symbols(random_integers(streams * words, ~0u, 2)), final_states(streams);
    run_automaton<<<blocks, 32>>>(transitions, symbols.as<unsigned>(), final_states, words);
}

CASE(untouched_arena_samples) {
    const int words = 50000000, count = 560000;
    Buffer<int> arena(words), positions(random_integers(count, words)), samples(count);
    sample_words<<<blocks_for(count, 512), 512>>>(arena, positions, samples, count);
}

CASE(cleared_cache_misses) {
    const int slots = 3500017, blocks = 60, clients = blocks * 64, requests = 144;
    Buffer<int> keys(random_integers(clients * requests, 1 << 30)), misses(clients), tags(slots, Zeros{});
    count_misses<<<blocks, 64>>>(tags, keys, misses, slots, requests);
}

CASE(dirty_card_bytes) {
    const int card_count = 90 * M, count = 580000;
    Buffer<uint8_t> cards(card_count, Zeros{});
    Buffer<int> addresses(random_integers(count, card_count * 16));
    mark_cards<<<blocks_for(count, 128), 128>>>(addresses, cards, count);
}

CASE(meter_summary_updates) {
    const int count = 290000, spacing = 15;
    Buffer<int> meters(distinct_keys(count, spacing));
    Buffer<float> readings(count, Noise{}), summaries(size_t(count) * spacing * 4, Noise{});
    update_meters<<<100, 224>>>(meters, readings, summaries.as<float4>(), count);
}

CASE(viral_video_watch_time) {
    const int bits = 18, count = 590000;
    Buffer<int> videos(skewed_keys(count, bits)), seconds(random_integers(count, 600)), totals(1 << bits, Zeros{});
    add_watch_time<<<blocks_for(count, 768), 768>>>(videos, seconds, totals, count);
}

CASE(file_append_offsets) {
    const int file_count = 15 * M, count = 450000;
    Buffer<int> files(random_integers(count, file_count)), sizes(random_integers(count, 65536, 2));
    Buffer<unsigned long long> ends(file_count, Zeros{}), offsets(count);
    reserve_appends<<<blocks_for(count), 256>>>(files, sizes, ends, offsets, count);
}

CASE(torn_sectors_512_stride) {
    const int blocks = 352, sectors = blocks * 1024;
    Buffer<int> image(size_t(sectors) * 128, Zeros{});
    Buffer<uint8_t> torn(sectors);
    find_torn_sectors<<<blocks, 1024>>>(image, torn);
}

CASE(overdub_one_of_13_channels) {
    const int frames = 1400000, channels = 13;
    Buffer<float> take(frames, Noise{});
    Buffer<short> recording(frames * channels, Noise{});
    replace_channel<<<700, 448>>>(take, recording, frames, channels, 5);
}

CASE(volume_axis_swap) {
    const int width = 173, height = 128, depth = 90;
    Buffer<float> volume(width * height * depth, Noise{}), swapped(width * height * depth);
    swap_axes<<<dim3(height, depth), 96>>>(volume, swapped, width);
}

CASE(camera_ray_records) {
    const int width = 720, height = 405;
    Buffer<Ray> rays(width * height);
    start_rays<<<blocks_for(width * height, 192), 192>>>(rays, make_float3(0, 1.7f, -4), width, height);
}

CASE(loss_exceedance_rereads) {
    const int quads = 720 * K, blocks = 70, thresholds = 8;
    Buffer<float> losses(quads * 4, Noise{}), counts(thresholds * blocks * 256 / 32);
    count_exceedances<<<dim3(blocks, thresholds), 256>>>(losses.as<float4>(), counts, quads);
}

CASE(backward_streaming_relaxation) {
    const int pairs = 5500000;
    Buffer<float2> field(pairs, Zeros{});
    relax_field<<<blocks_for(pairs, 160), 160>>>(field, 293.0f, pairs);
}

CASE(minibatch_rows_400_bytes) {
    const int rows = 150000, quads_per_row = 25, batch_rows = 22000;
    Buffer<float> table(size_t(rows) * quads_per_row * 4, Noise{});
    Buffer<int> chosen(random_integers(batch_rows, rows));
    Buffer<float4> batch(batch_rows * quads_per_row);
    fetch_rows<<<batch_rows, 32>>>(table.as<float4>(), chosen, batch, quads_per_row);
}
