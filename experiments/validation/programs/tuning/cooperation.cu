// Twelve jobs whose threads work together: shuffles, votes, shared tiles and atomics, barriers, wmma and cp.async.
#include "../harness.cuh"

#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

namespace {

constexpr unsigned ALL_LANES = ~0u;

float unit_float(std::mt19937& next) { return float(next() >> 8) / float(1 << 24); }

std::vector<unsigned> random_words(size_t count, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<unsigned> words(count);
    for (unsigned& word : words) word = unsigned(next());
    return words;
}

template <typename T>
__device__ T warp_running_sum(T value) {
    for (int distance = 1; distance < 32; distance *= 2) {
        T below = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % 32 >= distance) value += below;
    }
    return value;
}

struct alignas(16) HalfOctet {
    __half2 pairs[4];
};

// Applies a 256-point Hadamard rotation to each row of activations in place, a warp to a row.
__global__ void rotate_activations(HalfOctet* rows) {
    HalfOctet mine = rows[thread_index()];
    for (__half2& pair : mine.pairs) pair = __hfma2(__high2half2(pair), __floats2half2_rn(1, -1), __low2half2(pair));
    for (int distance = 1; distance < 4; distance *= 2) {
        for (int i = 0; i < 4; ++i) {
            if (i & distance) continue;
            __half2 low = mine.pairs[i], high = mine.pairs[i | distance];
            mine.pairs[i] = __hadd2(low, high);
            mine.pairs[i | distance] = __hsub2(low, high);
        }
    }
    for (int distance = 1; distance < 32; distance *= 2) {
        __half2 sign = __float2half2_rn(threadIdx.x & distance ? -1.0f : 1.0f);
        for (__half2& pair : mine.pairs) pair = __hfma2(pair, sign, __shfl_xor_sync(ALL_LANES, pair, distance));
    }
    for (__half2& pair : mine.pairs) pair = __hmul2(pair, __float2half2_rn(1.0f / 16));
    rows[thread_index()] = mine;
}

constexpr int IN_GROUPS = 8, OUT_GROUPS = 4, FRAGMENT = 16 * 16, CONVOLUTION_WARPS = 8;

// Runs an int8 1x1 convolution from 128 to 64 channels on tensor cores; data lie in 16 by 16 tiles.
__global__ void pointwise_convolution(const signed char* input, const uint4* weights, char4* output, float scale) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) signed char filters[OUT_GROUPS * IN_GROUPS * FRAGMENT];
    __shared__ alignas(32) int staged[CONVOLUTION_WARPS][FRAGMENT];
    for (int i = threadIdx.x; i < sizeof(filters) / 16; i += blockDim.x)
        reinterpret_cast<uint4*>(filters)[i] = weights[i];
    __syncthreads();
    int tile = thread_index() / 32, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    fragment<accumulator, 16, 16, 16, int> sums[OUT_GROUPS];
    for (auto& sum : sums) fill_fragment(sum, 0);
    for (int in = 0; in < IN_GROUPS; ++in) {
        fragment<matrix_a, 16, 16, 16, signed char, row_major> pixels;
        load_matrix_sync(pixels, input + (tile * IN_GROUPS + in) * FRAGMENT, 16);
#pragma unroll
        for (int out = 0; out < OUT_GROUPS; ++out) {
            fragment<matrix_b, 16, 16, 16, signed char, col_major> filter;
            load_matrix_sync(filter, filters + (out * IN_GROUPS + in) * FRAGMENT, 16);
            mma_sync(sums[out], pixels, filter, sums[out]);
        }
    }
    auto activate = [scale](int sum) { return (signed char)min(max(__float2int_rn(sum * scale), 0), 127); };
#pragma unroll
    for (int out = 0; out < OUT_GROUPS; ++out) {
        store_matrix_sync(staged[warp], sums[out], 16, mem_row_major);
        __syncwarp();
        for (int half = 0; half < 2; ++half) {
            int4 sum = reinterpret_cast<int4*>(staged[warp])[half * 32 + lane];
            output[(tile * OUT_GROUPS + out) * (FRAGMENT / 4) + half * 32 + lane] =
                make_char4(activate(sum.x), activate(sum.y), activate(sum.z), activate(sum.w));
        }
        __syncwarp();
    }
}

constexpr int STAGES = 3, CHUNK_QUADS = 256, HALO_QUADS = 4;

__constant__ float PREAMBLE[16] = {0.9f,  0.8f, -0.7f, 0.9f,  -0.6f, -0.8f, 0.7f,  0.5f,
                                   -0.9f, 0.6f, 0.8f,  -0.5f, -0.7f, 0.9f,  -0.8f, -0.6f};

// Finds the strongest match with a radio preamble in every 128 samples, staging chunks with asynchronous copies.
__global__ void detect_preambles(const float4* samples, float* peaks, int chunks) {
    __shared__ float4 stages[STAGES][CHUNK_QUADS + HALO_QUADS];
    auto fetch = [&](int chunk) {
        if (chunk < chunks) {
            const float4* source = samples + (blockIdx.x * chunks + chunk) * CHUNK_QUADS + threadIdx.x;
            float4* target = stages[chunk % STAGES] + threadIdx.x;
            __pipeline_memcpy_async(target, source, 16);
            if (threadIdx.x < HALO_QUADS) __pipeline_memcpy_async(target + CHUNK_QUADS, source + CHUNK_QUADS, 16);
        }
        __pipeline_commit();
    };
    for (int chunk = 0; chunk < STAGES - 1; ++chunk) fetch(chunk);
    for (int chunk = 0; chunk < chunks; ++chunk) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();
        fetch(chunk + STAGES - 1);
        float window[4 * (HALO_QUADS + 1)], peak = 0;
        for (int i = 0; i <= HALO_QUADS; ++i) {
            float4 quad = stages[chunk % STAGES][threadIdx.x + i];
            window[4 * i] = quad.x;
            window[4 * i + 1] = quad.y;
            window[4 * i + 2] = quad.z;
            window[4 * i + 3] = quad.w;
        }
        for (int start = 0; start < 4; ++start) {
            float match = 0;
            for (int tap = 0; tap < 16; ++tap) match += PREAMBLE[tap] * window[start + tap];
            peak = fmaxf(peak, fabsf(match));
        }
        peak = __uint_as_float(__reduce_max_sync(ALL_LANES, __float_as_uint(peak)));
        if (threadIdx.x % 32 == 0) peaks[((blockIdx.x * chunks + chunk) * CHUNK_QUADS + threadIdx.x) / 32] = peak;
    }
}

// Scans each row of sorted token probabilities, 256 at a time, until their sum reaches the row's target.
__global__ void find_nucleus_sizes(const float* probabilities, const float* targets, int* sizes, int vocabulary) {
    __shared__ float warp_totals[8];
    float target = targets[blockIdx.x], carried = 0;
    int warp = threadIdx.x / 32, size = 0;
    for (int start = 0; start < vocabulary; start += 256) {
        float running = warp_running_sum(probabilities[blockIdx.x * vocabulary + start + threadIdx.x]);
        if (threadIdx.x % 32 == 31) warp_totals[warp] = running;
        __syncthreads();
        float before = 0;
        for (int other = 0; other < 8; ++other) {
            if (other == warp) before = carried;
            carried += warp_totals[other];
        }
        int short_of_target = __syncthreads_count(before + running < target);
        size += short_of_target;
        if (short_of_target < 256) break;
    }
    if (threadIdx.x == 0) sizes[blockIdx.x] = size;
}

// Finds the magnitude of a given rank in each layer by radix selection, a byte a pass, with a shared histogram.
__global__ void select_pruning_thresholds(const unsigned* magnitudes, unsigned* thresholds, int length, int rank) {
    __shared__ int counts[256], warp_totals[8], chosen_digit, rank_in_digit;
    unsigned prefix = 0, known = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        counts[threadIdx.x] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < length; i += 256) {
            unsigned key = magnitudes[blockIdx.x * length + i];
            if ((key & known) == prefix) atomicAdd(&counts[key >> shift & 255], 1);
        }
        __syncthreads();
        int count = counts[threadIdx.x], through = warp_running_sum(count);
        if (threadIdx.x % 32 == 31) warp_totals[threadIdx.x / 32] = through;
        __syncthreads();
        for (int warp = 0; warp < threadIdx.x / 32; ++warp) through += warp_totals[warp];
        if (through - count <= rank && rank < through) {
            chosen_digit = threadIdx.x;
            rank_in_digit = rank - (through - count);
        }
        __syncthreads();
        prefix |= unsigned(chosen_digit) << shift;
        known |= 255u << shift;
        rank = rank_in_digit;
    }
    if (threadIdx.x == 0) thresholds[blockIdx.x] = prefix;
}

constexpr int BOX_ROUNDS = 4;

__device__ bool overlaps_much(float4 a, float4 b) {
    float common = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0) * fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0);
    return common > 0.4f * ((a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - common);
}

// Greedily suppresses overlapping detections; a warp holds one image's 128 boxes, best first, in registers.
__global__ void suppress_boxes(const float4* detections, unsigned* kept_masks) {
    int image = thread_index() / 32, lane = threadIdx.x % 32;
    float4 boxes[BOX_ROUNDS];
    bool open[BOX_ROUNDS];
    for (int round = 0; round < BOX_ROUNDS; ++round) {
        boxes[round] = detections[(image * BOX_ROUNDS + round) * 32 + lane];
        open[round] = true;
    }
#pragma unroll
    for (int round = 0; round < BOX_ROUNDS; ++round) {
        unsigned kept = 0;
        while (unsigned waiting = __ballot_sync(ALL_LANES, open[round])) {
            int leader = __ffs(waiting) - 1;
            float4 mine = boxes[round];
            float4 best = make_float4(__shfl_sync(ALL_LANES, mine.x, leader), __shfl_sync(ALL_LANES, mine.y, leader),
                                      __shfl_sync(ALL_LANES, mine.z, leader), __shfl_sync(ALL_LANES, mine.w, leader));
            kept |= 1u << leader;
            if (lane == leader) open[round] = false;
#pragma unroll
            for (int later = round; later < BOX_ROUNDS; ++later)
                open[later] = open[later] && !overlaps_much(best, boxes[later]);
        }
        if (lane == 0) kept_masks[image * BOX_ROUNDS + round] = kept;
    }
}

constexpr int POINTS_PER_THREAD = 4, CLOUD_POINTS = 1024 * POINTS_PER_THREAD;

// Picks points of a cloud one by one, each the farthest from those picked before; one large block to a cloud.
__global__ void __launch_bounds__(1024) sample_farthest_points(const float3* clouds, int* picks, int pick_count) {
    __shared__ unsigned warp_best[32];
    __shared__ float3 latest;
    float3 points[POINTS_PER_THREAD];
    float nearest[POINTS_PER_THREAD];
    for (int i = 0; i < POINTS_PER_THREAD; ++i) {
        points[i] = clouds[blockIdx.x * CLOUD_POINTS + i * 1024 + threadIdx.x];
        nearest[i] = 1e30f;
    }
    unsigned winner = 0;
    for (int pick = 0; pick < pick_count; ++pick) {
        for (int i = 0; i < POINTS_PER_THREAD; ++i)
            if (winner == i * 1024 + threadIdx.x) latest = points[i];
        if (threadIdx.x == 0) picks[blockIdx.x * pick_count + pick] = winner;
        __syncthreads();
        unsigned best = 0;
        for (int i = 0; i < POINTS_PER_THREAD; ++i) {
            float dx = points[i].x - latest.x, dy = points[i].y - latest.y, dz = points[i].z - latest.z;
            nearest[i] = fminf(nearest[i], dx * dx + dy * dy + dz * dz);
            // The point's index replaces the low bits of its distance.
            best = max(best, (__float_as_uint(nearest[i]) & ~(CLOUD_POINTS - 1)) | (i * 1024 + threadIdx.x));
        }
        best = __reduce_max_sync(ALL_LANES, best);
        if (threadIdx.x % 32 == 0) warp_best[threadIdx.x / 32] = best;
        __syncthreads();
        winner = __reduce_max_sync(ALL_LANES, warp_best[threadIdx.x % 32]) % CLOUD_POINTS;
    }
}

// Packs each group of 32 integers as bit planes above the group's minimum; one single-warp block to a group.
__global__ void pack_bit_planes(const unsigned* values, unsigned* planes, uint2* headers) {
    unsigned value = values[thread_index()], base = __reduce_min_sync(ALL_LANES, value), mine = 0;
    value -= base;
    int bits = 32 - __clz(__reduce_or_sync(ALL_LANES, value));
    for (int bit = 0; bit < bits; ++bit) {
        unsigned plane = __ballot_sync(ALL_LANES, value >> bit & 1);
        if (bit == threadIdx.x) mine = plane;
    }
    if (threadIdx.x < bits) planes[thread_index()] = mine;
    if (threadIdx.x == 0) headers[blockIdx.x] = make_uint2(base, bits);
}

constexpr int TABLE_SIDE = 40, TABLE_ROWS_AT_ONCE = 4;

// Builds the summed-area table of each 40 by 40 tile of an image, in an unpadded shared array.
__global__ void build_summed_areas(const uint8_t* image, int* tables, int width) {
    __shared__ int tile[TABLE_SIDE][TABLE_SIDE];
    int origin = (blockIdx.y * width + blockIdx.x) * TABLE_SIDE + threadIdx.x;
    for (int row = threadIdx.y; row < TABLE_SIDE; row += TABLE_ROWS_AT_ONCE)
        tile[row][threadIdx.x] = image[origin + row * width];
    __syncthreads();
    if (threadIdx.y == 0)
        for (int column = 1; column < TABLE_SIDE; ++column) tile[threadIdx.x][column] += tile[threadIdx.x][column - 1];
    __syncthreads();
    if (threadIdx.y == 0)
        for (int row = 1; row < TABLE_SIDE; ++row) tile[row][threadIdx.x] += tile[row - 1][threadIdx.x];
    __syncthreads();
    for (int row = threadIdx.y; row < TABLE_SIDE; row += TABLE_ROWS_AT_ONCE)
        tables[origin + row * width] = tile[row][threadIdx.x];
}

constexpr int TREE_LEVELS = 4, QUERIES_PER_WARP = 16;

// Counts profiler samples by symbol: a warp descends a 32-way tree of start addresses, one node a step.
__global__ void attribute_samples(const int* tree, const int* addresses, int* hits) {
    int lane = threadIdx.x % 32, symbol = 0;
    int mine = lane < QUERIES_PER_WARP ? addresses[thread_index() / 32 * QUERIES_PER_WARP + lane] : 0;
    for (int query = 0; query < QUERIES_PER_WARP; ++query) {
        int address = __shfl_sync(ALL_LANES, mine, query), node = 0, level_start = 0;
        for (int level = 0; level < TREE_LEVELS; ++level) {
            unsigned reached = __ballot_sync(ALL_LANES, tree[level_start + node * 32 + lane] <= address);
            node = node * 32 + max(__popc(reached) - 1, 0);
            level_start += 32 << 5 * level;
        }
        if (lane == query) symbol = node;
    }
    if (lane < QUERIES_PER_WARP) atomicAdd(&hits[symbol], 1);
}

// Delivers the spikes of 32 neurons a warp, sharing their uneven synapse lists evenly among the lanes.
__global__ void deliver_spikes(const int2* synapse_ranges, const int2* synapses, int* charges) {
    int2 range = synapse_ranges[thread_index()];
    int through = warp_running_sum(range.y), total = __shfl_sync(ALL_LANES, through, 31);
    int bias = range.x - (through - range.y);
    for (int done = 0; done < total; done += 32) {
        int item = done + threadIdx.x % 32, owner = 0;
        for (int step = 16; step; step /= 2)
            if (__shfl_sync(ALL_LANES, through, owner + step - 1) <= item) owner += step;
        int at = __shfl_sync(ALL_LANES, bias, owner) + item;
        if (item < total) {
            int2 synapse = synapses[at];
            atomicAdd(&charges[synapse.x], synapse.y);
        }
    }
}

constexpr int ORDER = 7, ELEMENT_NODES = ORDER * ORDER * ORDER;

// Takes the length of a field's gradient at the 343 nodes of each spectral element, in double precision.
__global__ void spectral_gradients(const double* field, const double* derivative, double* lengths) {
    __shared__ double values[ORDER][ORDER][ORDER], weights[ORDER][ORDER];
    int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    int node = blockIdx.x * ELEMENT_NODES + (z * ORDER + y) * ORDER + x;
    values[z][y][x] = field[node];
    if (z == 0) weights[y][x] = derivative[y * ORDER + x];
    __syncthreads();
    double along_x = 0, along_y = 0, along_z = 0;
    for (int k = 0; k < ORDER; ++k) {
        along_x += weights[x][k] * values[z][y][k];
        along_y += weights[y][k] * values[z][k][x];
        along_z += weights[z][k] * values[k][y][x];
    }
    lengths[node] = sqrt(along_x * along_x + along_y * along_y + along_z * along_z);
}

}  // namespace

CASE(hadamard_activation_rotation) {
    constexpr size_t rows = 64 * K;
    Buffer<__half> activations(rows * 256, Noise{});
    rotate_activations<<<rows / 4, 128>>>(activations.as<HalfOctet>());
}

CASE(pointwise_int8_convolution) {
    constexpr size_t tiles = 10 * K;
    Buffer<unsigned> input(random_words(tiles * IN_GROUPS * FRAGMENT / 4, 31));
    Buffer<unsigned> weights(random_words(OUT_GROUPS * IN_GROUPS * FRAGMENT / 4, 32));
    Buffer<char4> output(tiles * OUT_GROUPS * FRAGMENT / 4);
    pointwise_convolution<<<tiles / CONVOLUTION_WARPS, 32 * CONVOLUTION_WARPS>>>(
        input.as<signed char>(), weights.as<uint4>(), output, 1.0f / 1024);
}

CASE(staged_preamble_detection) {
    constexpr int blocks = 264, chunks = 30, quads = blocks * chunks * CHUNK_QUADS;
    Buffer<float> samples(4 * (quads + HALO_QUADS), Noise{}), peaks(quads / 32);
    detect_preambles<<<blocks, CHUNK_QUADS>>>(samples.as<float4>(), peaks, chunks);
}

CASE(nucleus_sampling_cutoffs) {
    constexpr int rows = 96, vocabulary = 16 * K;
    std::mt19937 next(33);
    std::vector<float> sorted(rows * vocabulary), wanted(rows);
    for (int row = 0; row < rows; ++row) {
        float spread = unit_float(next), probability = 1 / (100 + 3500 * spread * spread), decay = 1 - probability;
        for (int token = 0; token < vocabulary; ++token) {
            sorted[row * vocabulary + token] = probability;
            probability = std::max(probability * decay, 1e-20f);
        }
        wanted[row] = 0.8f + 0.15f * unit_float(next);
    }
    Buffer<float> probabilities(sorted), targets(wanted);
    Buffer<int> sizes(rows);
    find_nucleus_sizes<<<rows, 256>>>(probabilities, targets, sizes, vocabulary);
}

CASE(pruning_threshold_radix_select) {
    constexpr int layers = 20, length = 16 * K;
    std::vector<unsigned> skewed = random_words(layers * length, 34);
    for (unsigned& key : skewed) key = unsigned(uint64_t(key) * key >> 32);
    Buffer<unsigned> magnitudes(skewed), thresholds(layers);
    select_pruning_thresholds<<<layers, 256>>>(magnitudes, thresholds, length, length * 7 / 10);
}

CASE(detection_box_suppression) {
    constexpr int images = 1024;
    std::mt19937 next(35);
    std::vector<float4> boxes;
    for (int image = 0; image < images; ++image) {
        float field = 40 + 400 * unit_float(next);
        for (int box = 0; box < 32 * BOX_ROUNDS; ++box) {
            float x = field * unit_float(next), y = field * unit_float(next);
            float width = 40 + 40 * unit_float(next), height = 40 + 40 * unit_float(next);
            boxes.push_back(make_float4(x, y, x + width, y + height));
        }
    }
    Buffer<float4> detections(boxes);
    Buffer<unsigned> kept(images * BOX_ROUNDS);
    suppress_boxes<<<images / 2, 64>>>(detections, kept);
}

CASE(farthest_point_sampling) {
    constexpr int cloud_count = 24, pick_count = 64;
    Buffer<float> clouds(cloud_count * CLOUD_POINTS * 3, Noise{});
    Buffer<int> picks(cloud_count * pick_count);
    sample_farthest_points<<<cloud_count, 1024>>>(clouds.as<float3>(), picks, pick_count);
}

CASE(bit_plane_group_packing) {
    constexpr int groups = 18000;
    std::vector<unsigned> readings = random_words(groups * 32, 36);
    std::vector<int> widths = random_integers(groups, 28, 37);
    for (int i = 0; i < groups * 32; ++i) readings[i] = 1000 + (readings[i] >> (31 - widths[i / 32]));
    Buffer<unsigned> values(readings), planes(groups * 32);
    Buffer<uint2> headers(groups);
    pack_bit_planes<<<groups, 32>>>(values, planes, headers);
}

CASE(summed_area_tiles_40_wide) {
    constexpr int across = 64, down = 54, width = across * TABLE_SIDE, pixels = width * down * TABLE_SIDE;
    Buffer<unsigned> image(random_words(pixels / 4, 38));
    Buffer<int> tables(pixels);
    build_summed_areas<<<dim3(across, down), dim3(TABLE_SIDE, TABLE_ROWS_AT_ONCE)>>>(image.as<uint8_t>(), tables,
                                                                                    width);
}

CASE(profiler_symbol_tree_lookups) {
    constexpr int symbols = 1 << 5 * TREE_LEVELS, samples = 4 * K;
    std::vector<int> starts = random_integers(symbols, 500, 39), levels;
    starts[0] = 0;
    for (int symbol = 1; symbol < symbols; ++symbol) starts[symbol] += starts[symbol - 1] + 16;
    for (int stride = symbols / 32; stride > 0; stride /= 32)
        for (int symbol = 0; symbol < symbols; symbol += stride) levels.push_back(starts[symbol]);
    Buffer<int> tree(levels), addresses(random_integers(samples, starts.back(), 40)), hits(symbols, Zeros{});
    attribute_samples<<<samples / QUERIES_PER_WARP / 2, 64>>>(tree, addresses, hits);
}

CASE(spike_delivery_balanced) {
    constexpr int firing = 8 * K, neurons = 400000;
    std::mt19937 next(41);
    std::vector<int2> ranges(firing), connections;
    for (int2& range : ranges) {
        int longest = next() % 16 == 0 ? 400 : 36;
        range = make_int2(int(connections.size()), int(next() % longest));
        // The synapses of silent neurons lie between those of the firing ones.
        for (int left = range.y + int(next() % 128); left > 0; --left) {
            int target = int(next() % neurons);
            connections.push_back(make_int2(target, int(next() % 200) - 60));
        }
    }
    Buffer<int2> synapse_ranges(ranges), synapses(connections);
    Buffer<int> charges(neurons, Zeros{});
    deliver_spikes<<<firing / 64, 64>>>(synapse_ranges, synapses, charges);
}

CASE(spectral_element_gradients_order_7) {
    constexpr int elements = 5000;
    Buffer<double> field(elements * ELEMENT_NODES, Noise{}), derivative(ORDER * ORDER, Noise{});
    Buffer<double> lengths(elements * ELEMENT_NODES);
    spectral_gradients<<<elements, dim3(ORDER, ORDER, ORDER)>>>(field, derivative, lengths);
}
