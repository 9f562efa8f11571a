// Scattered integer atomics, and records whose awkward sizes make many strided or unaligned L1 accesses.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

constexpr int atom_tile = 128, distance_bins = 400;

// Radial distribution function in a periodic unit box: a block counts one pair of tiles in shared memory.
__global__ void count_pair_distances(const float4* atoms, unsigned* histogram) {
    if (blockIdx.x < blockIdx.y) return;  // each pair of tiles once
    __shared__ float4 tile[atom_tile];
    __shared__ unsigned counts[distance_bins];
    for (int bin = threadIdx.x; bin < distance_bins; bin += atom_tile) counts[bin] = 0;
    tile[threadIdx.x] = atoms[blockIdx.y * atom_tile + threadIdx.x];
    const float4 own = atoms[blockIdx.x * atom_tile + threadIdx.x];
    __syncthreads();
    const int partners = blockIdx.x == blockIdx.y ? threadIdx.x : atom_tile;
    for (int other = 0; other < partners; ++other) {
        float dx = own.x - tile[other].x, dy = own.y - tile[other].y, dz = own.z - tile[other].z;
        dx -= rintf(dx), dy -= rintf(dy), dz -= rintf(dz);
        int bin = int(sqrtf(dx * dx + dy * dy + dz * dz) * (2 * distance_bins));
        if (bin < distance_bins) atomicAdd(&counts[bin], 1u);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < distance_bins; bin += atom_tile)
        if (counts[bin]) atomicAdd(&histogram[bin], counts[bin]);
}

constexpr int ring_crystals = 504, scanner_rings = 24, radial_bins = 201;

struct alignas(8) Coincidence {
    unsigned short crystal_a, crystal_b;
    unsigned char ring_a, ring_b, delayed;
};

// Bins a PET scanner's event list. Delayed events estimate chance coincidences, so they are subtracted.
__global__ void bin_coincidences(const Coincidence* events, int count, int* sinogram) {
    int i = thread_index();
    if (i >= count) return;
    const Coincidence event = events[i];
    int view = (event.crystal_a + event.crystal_b) % ring_crystals / 2;
    int radial = abs(event.crystal_a - event.crystal_b) - ring_crystals / 2 + radial_bins / 2;
    if (radial < 0 || radial >= radial_bins) return;
    int plane = event.ring_a + event.ring_b;
    atomicAdd(&sinogram[(plane * (ring_crystals / 2) + view) * radial_bins + radial], event.delayed ? -1 : 1);
}

// A warp marks one test run's branch edges in the coverage bitmap and counts those that nobody had seen.
__global__ void count_new_edges(const unsigned* traces, int runs, int length, unsigned* coverage, int* novelty) {
    const int run = thread_index() / 32, lane = threadIdx.x % 32;
    if (run >= runs) return;
    const unsigned* trace = traces + run * length;
    int fresh = 0;
    for (int i = 1 + lane; i < length; i += 32) {
        unsigned edge = trace[i - 1] >> 1 ^ trace[i], bit = 1u << edge % 32;
        fresh += !(atomicOr(&coverage[edge / 32], bit) & bit);
    }
    fresh = __reduce_add_sync(~0u, fresh);
    if (lane == 0) novelty[run] = fresh;
}

constexpr int experts = 160;

// Gives each token a slot with each of its four experts: ranks in shared memory, then one reservation per block.
__global__ void dispatch_tokens(const uchar4* choices, int capacity, int* loads, int* slots) {
    __shared__ int counts[experts], bases[experts];
    if (threadIdx.x < experts) counts[threadIdx.x] = 0;
    __syncthreads();
    const int token = thread_index();
    const uchar4 packed = choices[token];
    const int chosen[4] = {packed.x, packed.y, packed.z, packed.w};
    int ranks[4];
    for (int i = 0; i < 4; ++i) ranks[i] = atomicAdd(&counts[chosen[i]], 1);
    __syncthreads();
    if (threadIdx.x < experts) bases[threadIdx.x] = atomicAdd(&loads[threadIdx.x], counts[threadIdx.x]);
    __syncthreads();
    for (int i = 0; i < 4; ++i) {
        int slot = bases[chosen[i]] + ranks[i];
        if (slot < capacity) slots[chosen[i] * capacity + slot] = token;
    }
}

// SAT propagation: 16 threads strike a falsified literal from its clauses and flag those left with one literal.
__global__ void strike_literals(const int* starts, const int* clauses, int literals, int* open_literals,
                                unsigned char* is_unit) {
    const int literal = blockIdx.x * blockDim.y + threadIdx.y;
    if (literal >= literals) return;
    const int end = starts[literal + 1];
    for (int i = starts[literal] + threadIdx.x; i < end; i += blockDim.x) {
        const int clause = clauses[i];
        if (atomicSub(&open_literals[clause], 1) == 2) is_unit[clause] = 1;
    }
}

constexpr int calendar_days = 384;

struct alignas(16) Stay {
    int hotel, arrival, nights, nightly_cents;
};

// Notes where each stay begins and ends, so that a later scan gives rooms and revenue for every night.
__global__ void post_stays(const Stay* stays, int count, int* room_changes, unsigned long long* revenue_changes) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const Stay stay = stays[i];
        const int first = stay.hotel * calendar_days + stay.arrival, after = first + stay.nights;
        const unsigned long long rate = stay.nightly_cents;
        atomicAdd(&room_changes[first], 1);
        atomicAdd(&room_changes[after], -1);
        atomicAdd(&revenue_changes[first], rate);
        atomicAdd(&revenue_changes[after], 0 - rate);
    }
}

constexpr int imu_channels = 9, smoothing_taps = 11;
__constant__ float smoothing_weights[smoothing_taps] = {-36, 9, 44, 69, 84, 89, 84, 69, 44, 9, -36};

// Savitzky-Golay smoothing of interleaved motion-sensor channels, one sample to a thread.
__global__ void smooth_motion(const float* raw, int samples, float* smooth) {
    int sample = thread_index();
    if (sample >= samples) return;
    for (int channel = 0; channel < imu_channels; ++channel) {
        float sum = 0;
        for (int tap = 0; tap < smoothing_taps; ++tap)
            sum += smoothing_weights[tap] * raw[(sample + tap) * imu_channels + channel];
        smooth[sample * imu_channels + channel] = sum * (1.0f / 429);
    }
}

constexpr int packet_bytes = 188, header_bytes = 4;

// Undoes a self-synchronising scrambler in the payload of each 188-byte transport packet, in place.
__global__ void descramble_packets(unsigned char* stream, int packets) {
    int index = thread_index();
    if (index >= packets) return;
    unsigned char* packet = stream + index * packet_bytes;
    unsigned history = packet[1] << 16 | packet[2] << 8 | packet[3];
    for (int i = header_bytes; i < packet_bytes; ++i) {
        const unsigned char received = packet[i];
        packet[i] = received ^ history >> 10 ^ history >> 15;
        history = history << 8 | received;
    }
}

struct Matrix3 {
    double at[3][3];
};

// Turns each rigid body's inertia tensor into the world frame: R I R^T on 72-byte matrices.
__global__ void rotate_inertia(const Matrix3* rotations, const Matrix3* local, int bodies, Matrix3* world) {
    int body = thread_index();
    if (body >= bodies) return;
    const Matrix3 &rotation = rotations[body], &inertia = local[body];
    double partial[3][3] = {};
    for (int row = 0; row < 3; ++row)
        for (int column = 0; column < 3; ++column)
            for (int k = 0; k < 3; ++k) partial[row][column] += rotation.at[row][k] * inertia.at[k][column];
    for (int row = 0; row < 3; ++row)
        for (int column = 0; column < 3; ++column) {
            double sum = 0;
            for (int k = 0; k < 3; ++k) sum += partial[row][k] * rotation.at[column][k];
            world[body].at[row][column] = sum;
        }
}

// 32 signed bytes and their scale. At 34 bytes, only 2-byte loads are aligned.
struct QuantisedGroup {
    __half scale;
    unsigned short pairs[16];
    __device__ int four_bytes(int i) const { return int(pairs[2 * i] | unsigned(pairs[2 * i + 1]) << 16); }
};

// A language model's 8-bit projection of one token: a warp to a row, a lane to a group.
__global__ void project_quantised(const QuantisedGroup* __restrict__ weights, const QuantisedGroup* __restrict__ input,
                                  int groups, float* output) {
    const int row = blockIdx.x * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int group = threadIdx.x; group < groups; group += 32) {
        const QuantisedGroup &w = weights[row * groups + group], &x = input[group];
        int dot = 0;
        for (int i = 0; i < 8; ++i) dot = __dp4a(w.four_bytes(i), x.four_bytes(i), dot);
        sum += dot * __half2float(w.scale) * __half2float(x.scale);
    }
    sum = warp_sum(sum);
    if (threadIdx.x == 0) output[row] = sum;
}

struct Detection {
    float left, top, right, bottom, score;
    int label;
};

// Reads an object detector's rows (box, objectness, class scores) and keeps the best class of each.
__global__ void decode_detections(const __half* predictions, int anchors, int classes, Detection* detections) {
    int anchor = thread_index();
    if (anchor >= anchors) return;
    const __half* row = predictions + anchor * (5 + classes);
    float best = 0;
    int label = 0;
    for (int i = 0; i < classes; ++i) {
        float score = __half2float(row[5 + i]);
        if (score > best) best = score, label = i;
    }
    const float x = __half2float(row[0]), y = __half2float(row[1]);
    const float reach_x = 0.5f * __half2float(row[2]), reach_y = 0.5f * __half2float(row[3]);
    detections[anchor] = {x - reach_x, y - reach_y, x + reach_x, y + reach_y, best * __half2float(row[4]), label};
}

// Relaxes the segments of a strand of hair towards their rest length, in place. The root stays fixed.
__global__ void relax_strands(float3* points, int strands, int joints, int passes, float rest) {
    int index = thread_index();
    if (index >= strands) return;
    float3* strand = points + index * joints;
    for (int pass = 0; pass < passes; ++pass)
        for (int joint = 1; joint < joints; ++joint) {
            const float3 a = strand[joint - 1], b = strand[joint];
            const float dx = b.x - a.x, dy = b.y - a.y, dz = b.z - a.z;
            const float pull = 0.5f * (1 - rest * rsqrtf(dx * dx + dy * dy + dz * dz + 1e-12f));
            if (joint > 1) strand[joint - 1] = make_float3(a.x + pull * dx, a.y + pull * dy, a.z + pull * dz);
            strand[joint] = make_float3(b.x - pull * dx, b.y - pull * dy, b.z - pull * dz);
        }
}

}  // namespace

CASE(pair_distance_histogram) {
    const int tiles = 23;
    Buffer<float> atoms(4 * tiles * atom_tile, Noise{});
    Buffer<unsigned> histogram(distance_bins, Zeros{});
    count_pair_distances<<<dim3(tiles, tiles), atom_tile>>>(atoms.as<float4>(), histogram);
}

CASE(pet_sinogram_binning) {
    const int count = 1200000;
    std::mt19937_64 next(21);
    std::vector<Coincidence> list(count);
    for (Coincidence& event : list) {
        uint64_t bits = next();
        auto below = [&](int limit) {
            const int value = int(bits % limit);
            bits /= limit;
            return value;
        };
        event.crystal_a = below(ring_crystals);
        int miss = below(110);
        miss -= below(110);  // most lines pass near the centre
        event.crystal_b = (event.crystal_a + ring_crystals / 2 + miss) % ring_crystals;
        event.ring_a = below(scanner_rings), event.ring_b = below(scanner_rings), event.delayed = below(6) == 0;
    }
    Buffer<Coincidence> events(list);
    Buffer<int> sinogram((2 * scanner_rings - 1) * (ring_crystals / 2) * radial_bins, Zeros{});
    bin_coincidences<<<blocks_for(count), 256>>>(events, count, sinogram);
}

CASE(coverage_edge_novelty) {
    const int runs = 3000, length = 300, basic_blocks = 30000, map_bits = 1 << 21;
    const std::vector<int> labels = random_integers(basic_blocks, map_bits, 22);
    const std::vector<int> successors = random_integers(3 * basic_blocks, basic_blocks, 23);
    std::mt19937 next(24);
    std::vector<unsigned> visited(runs * length);
    for (int run = 0; run < runs; ++run)
        for (int i = 0, block = run % 50; i < length; ++i) {
            visited[run * length + i] = labels[block];
            block = successors[3 * block + next() % 3];
        }
    Buffer<unsigned> traces(visited), coverage(map_bits / 32, Zeros{});
    Buffer<int> novelty(runs);
    count_new_edges<<<blocks_for(32 * runs, 128), 128>>>(traces, runs, length, coverage, novelty);
}

CASE(expert_token_dispatch) {
    const int tokens = 384 * K, quarter = experts / 4, capacity = 2 * tokens / quarter + 1000;
    std::mt19937 next(25);
    std::vector<unsigned char> picks(4 * tokens);
    for (int i = 0; i < 4 * tokens; ++i) {
        // One expert from each quarter, the early ones more often.
        const unsigned bits = next();
        picks[i] = i % 4 * quarter + std::min((bits & 0xffff) % quarter, (bits >> 16) % quarter);
    }
    Buffer<unsigned char> choices(picks);
    Buffer<int> loads(experts, Zeros{}), slots(experts * capacity);
    dispatch_tokens<<<tokens / 512, 512>>>(choices.as<uchar4>(), capacity, loads, slots);
}

CASE(sat_unit_propagation) {
    const int literals = 20000, clause_count = 700000;
    const std::vector<int> extra_uses = random_integers(literals, 64, 26);
    std::vector<int> offsets(literals + 1);
    for (int i = 0; i < literals; ++i) offsets[i + 1] = offsets[i] + 8 + extra_uses[i];
    const std::vector<int> uses = random_integers(offsets.back(), clause_count, 27);
    std::vector<int> sizes = random_integers(clause_count, 5, 28);
    for (int& size : sizes) ++size;  // no clause is left empty
    for (int clause : uses) ++sizes[clause];
    Buffer<int> starts(offsets), clauses(uses), open_literals(sizes);
    Buffer<unsigned char> is_unit(clause_count, Zeros{});
    strike_literals<<<blocks_for(literals, 16), dim3(16, 16)>>>(starts, clauses, literals, open_literals, is_unit);
}

CASE(hotel_stay_calendars) {
    const int count = 350000, hotels = 1500;
    std::mt19937 next(29);
    std::vector<Stay> bookings(count);
    for (Stay& stay : bookings) {
        const unsigned among = next() % 3 ? hotels : 60;  // a few large hotels take a third
        stay = {int(next() % among), int(next() % 365), int(1 + next() % 14), int(6000 + next() % 30000)};
    }
    Buffer<Stay> stays(bookings);
    Buffer<int> room_changes(hotels * calendar_days, Zeros{});
    Buffer<unsigned long long> revenue_changes(hotels * calendar_days, Zeros{});
    post_stays<<<96, 1024>>>(stays, count, room_changes, revenue_changes);
}

CASE(imu_smoothing_9_channels) {
    const int samples = 200000;
    Buffer<float> raw((samples + smoothing_taps - 1) * imu_channels, Noise{}), smooth(samples * imu_channels);
    smooth_motion<<<blocks_for(samples), 256>>>(raw, samples, smooth);
}

CASE(transport_packet_descrambling) {
    const int packets = 11000;
    Buffer<float> stream(packets * packet_bytes / 4, Noise{});  // any bits will do as payload
    descramble_packets<<<blocks_for(packets, 96), 96>>>(stream.as<unsigned char>(), packets);
}

CASE(world_inertia_tensors) {
    const int bodies = 100000;
    Buffer<double> rotations(9 * bodies, Noise{}), local(9 * bodies, Noise{});
    Buffer<Matrix3> world(bodies);
    rotate_inertia<<<blocks_for(bodies, 128), 128>>>(rotations.as<Matrix3>(), local.as<Matrix3>(), bodies, world);
}

CASE(quantised_34_byte_groups) {
    const int rows = 4096, groups = 128, halves = sizeof(QuantisedGroup) / sizeof(__half);
    Buffer<__half> weights(rows * groups * halves, Noise{}), input(groups * halves, Noise{});
    Buffer<float> output(rows);
    project_quantised<<<rows / 4, dim3(32, 4)>>>(weights.as<QuantisedGroup>(), input.as<QuantisedGroup>(), groups,
                                                 output);
}

CASE(detector_rows_85_halves) {
    const int anchors = 2 * 25200, classes = 80;
    Buffer<__half> predictions(anchors * (5 + classes), Noise{});
    Buffer<Detection> detections(anchors);
    decode_detections<<<blocks_for(anchors, 64), 64>>>(predictions, anchors, classes, detections);
}

CASE(hair_strands_7_joints) {
    const int strands = 30000, joints = 7;
    Buffer<float> points(3 * strands * joints, Noise{});
    relax_strands<<<blocks_for(strands, 320), 320>>>(points.as<float3>(), strands, joints, 3, 0.4f);
}
