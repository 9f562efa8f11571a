// Stages of numerical, media and learning pipelines: tiles, tensor cores, packed and wide arithmetic, odd grids.
#include "../harness.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

namespace {

using u64 = unsigned long long;
using bf16 = __nv_bfloat16;
namespace wmma = nvcuda::wmma;
constexpr unsigned ALL_LANES = ~0u;

// Random words that repeat after four megabytes.
std::vector<unsigned> random_words(size_t count, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<unsigned> words(count);
    for (size_t i = 0; i < count; ++i) words[i] = i < M ? unsigned(next()) : words[i - M];
    return words;
}

constexpr int TOKENS = 64, HEAD = 32;

// Attention inside one window of 64 tokens per block; each of four warps takes 16 queries.
__global__ void __launch_bounds__(128) attend(const bf16* queries, const bf16* keys, const bf16* values, float* out) {
    constexpr int SCORE_PITCH = TOKENS + 4, WEIGHT_PITCH = TOKENS + 8;
    __shared__ __align__(32) float scores[4][16 * SCORE_PITCH];
    __shared__ __align__(32) bf16 weights[4][16 * WEIGHT_PITCH];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int window = blockIdx.x * TOKENS * HEAD, rows = window + warp * 16 * HEAD;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, bf16, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, bf16, wmma::col_major> key;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, bf16, wmma::row_major> value;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    for (int token = 0; token < TOKENS; token += 16) {
        wmma::fill_fragment(sum, 0.0f);
        for (int feature = 0; feature < HEAD; feature += 16) {
            wmma::load_matrix_sync(left, queries + rows + feature, HEAD);
            wmma::load_matrix_sync(key, keys + window + token * HEAD + feature, HEAD);
            wmma::mma_sync(sum, left, key, sum);
        }
        wmma::store_matrix_sync(scores[warp] + token, sum, SCORE_PITCH, wmma::mem_row_major);
    }
    __syncwarp();
    const float* row = scores[warp] + lane / 2 * SCORE_PITCH + lane % 2;
    float mine[TOKENS / 2], largest = -1e30f, total = 0;
    for (int i = 0; i < TOKENS / 2; ++i) largest = fmaxf(largest, mine[i] = row[2 * i]);
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
    for (float& score : mine) total += score = __expf((score - largest) * 0.17678f);
    const float scale = 1 / (total + __shfl_xor_sync(ALL_LANES, total, 1));
    for (int i = 0; i < TOKENS / 2; ++i)
        weights[warp][lane / 2 * WEIGHT_PITCH + lane % 2 + 2 * i] = __float2bfloat16(mine[i] * scale);
    __syncwarp();
    for (int feature = 0; feature < HEAD; feature += 16) {
        wmma::fill_fragment(sum, 0.0f);
        for (int token = 0; token < TOKENS; token += 16) {
            wmma::load_matrix_sync(left, weights[warp] + token, WEIGHT_PITCH);
            wmma::load_matrix_sync(value, values + window + token * HEAD + feature, HEAD);
            wmma::mma_sync(sum, left, value, sum);
        }
        wmma::store_matrix_sync(out + rows + feature, sum, HEAD, wmma::mem_row_major);
    }
}

constexpr int ANTENNAS = 64, BEAMS = 6, BEAM_THREADS = 128;
__constant__ float2 steering[ANTENNAS][BEAMS];

// Forms the power of six beams from 64 antennas, streaming eight antennas at a time through a three-stage pipeline.
__global__ void form_beams(const float2* voltages, int samples, float* powers) {
    constexpr int GROUP = 8, GROUPS = ANTENNAS / GROUP, STAGES = 3, PAIRS = BEAM_THREADS / 2;
    __shared__ __align__(16) float2 staged[STAGES][GROUP][BEAM_THREADS];
    const auto prefetch = [&](int group) {
        if (group < GROUPS)
            for (int piece = threadIdx.x; piece < GROUP * PAIRS; piece += BEAM_THREADS) {
                const int row = piece / PAIRS, column = piece % PAIRS * 2;
                const float2* source = voltages + (group * GROUP + row) * samples + blockIdx.x * BEAM_THREADS + column;
                __pipeline_memcpy_async(&staged[group % STAGES][row][column], source, 16);
            }
        __pipeline_commit();
    };
    for (int group = 0; group < STAGES - 1; ++group) prefetch(group);
    float real[BEAMS] = {}, imaginary[BEAMS] = {};
#pragma unroll 1
    for (int group = 0; group < GROUPS; ++group) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();
        prefetch(group + STAGES - 1);
        for (int row = 0; row < GROUP; ++row) {
            const float2 voltage = staged[group % STAGES][row][threadIdx.x];
            for (int beam = 0; beam < BEAMS; ++beam) {
                const float2 weight = steering[group * GROUP + row][beam];
                real[beam] += voltage.x * weight.x - voltage.y * weight.y;
                imaginary[beam] += voltage.x * weight.y + voltage.y * weight.x;
            }
        }
    }
    for (int beam = 0; beam < BEAMS; ++beam)
        powers[beam * samples + thread_index()] = real[beam] * real[beam] + imaginary[beam] * imaginary[beam];
}

constexpr int SCAN_THREADS = 256, SCAN_ITEMS = 7, DAYS = SCAN_THREADS * SCAN_ITEMS;

struct ComposeAffine {
    __device__ float2 operator()(float2 first, float2 second) const {
        return make_float2(first.x * second.x, first.y * second.x + second.y);
    }
};

// Solves storage[day] = retention[day] * storage[day - 1] + rain[day] for one catchment per block, as a scan.
__global__ void __launch_bounds__(SCAN_THREADS) route_rain(const float* drainage, const float* rain, float* storage) {
    using Load = cub::BlockLoad<float, SCAN_THREADS, SCAN_ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<float2, SCAN_THREADS>;
    using Store = cub::BlockStore<float, SCAN_THREADS, SCAN_ITEMS, cub::BLOCK_STORE_WARP_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } scratch;
    const int first = blockIdx.x * DAYS;
    float rates[SCAN_ITEMS], water[SCAN_ITEMS];
    Load(scratch.load).Load(drainage + first, rates);
    __syncthreads();
    Load(scratch.load).Load(rain + first, water);
    __syncthreads();
    float2 steps[SCAN_ITEMS];
    for (int i = 0; i < SCAN_ITEMS; ++i) steps[i] = make_float2(__expf(-0.05f * rates[i]), water[i]);
    Scan(scratch.scan).InclusiveScan(steps, steps, ComposeAffine{});
    __syncthreads();
    for (int i = 0; i < SCAN_ITEMS; ++i) water[i] = steps[i].y;
    Store(scratch.store).Store(storage + first, water);
}

constexpr int PROBES = 24, VOICE_QUADS = 13;

// Scores each enrolled 208-byte voiceprint against 24 probes with dp4a and keeps each probe's best match.
__global__ void match_voiceprints(const int4* __restrict__ enrolled, const int4* __restrict__ probes, u64* best) {
    __shared__ int4 staged[VOICE_QUADS * PROBES];
    __shared__ u64 block_best[PROBES];
    for (int i = threadIdx.x; i < VOICE_QUADS * PROBES; i += blockDim.x) staged[i] = probes[i];
    if (threadIdx.x < PROBES) block_best[threadIdx.x] = 0;
    __syncthreads();
    int scores[PROBES] = {};
#pragma unroll 1
    for (int quad = 0; quad < VOICE_QUADS; ++quad) {
        const int4 mine = enrolled[thread_index() * VOICE_QUADS + quad];
        for (int probe = 0; probe < PROBES; ++probe) {
            const int4 other = staged[quad * PROBES + probe];
            scores[probe] = __dp4a(mine.x, other.x, __dp4a(mine.y, other.y, scores[probe]));
            scores[probe] = __dp4a(mine.z, other.z, __dp4a(mine.w, other.w, scores[probe]));
        }
    }
    const int lane = threadIdx.x % 32;
    unsigned kept = 0;
#pragma unroll
    for (int probe = 0; probe < PROBES; ++probe) {
        const unsigned winner = __reduce_max_sync(ALL_LANES, unsigned(scores[probe] + (1 << 22)) * 32 + lane);
        if (lane == probe) kept = winner;
    }
    if (lane < PROBES) atomicMax(&block_best[lane], u64(kept / 32) << 32 | (thread_index() - lane + kept % 32));
    __syncthreads();
    if (threadIdx.x < PROBES) atomicMax(&best[threadIdx.x], block_best[threadIdx.x]);
}

constexpr int CHECK_DEGREE = 19, LIFTING = 384;
__constant__ short circulant_shifts[CHECK_DEGREE] = {307, 19, 50,  369, 181, 216, 317, 288, 109, 17,
                                                     357, 215, 106, 242, 180, 330, 346, 1,   0};

// Updates one layer of a quasi-cyclic LDPC code by normalised min-sum, two codewords to a half2.
__global__ void __launch_bounds__(LIFTING) update_checks(half2* beliefs, half2* messages) {
    const int first = blockIdx.x * CHECK_DEGREE * LIFTING;
    const half2 zero = __float2half2_rn(0), one = __float2half2_rn(1), minus_two = __float2half2_rn(-2);
    half2 incoming[CHECK_DEGREE], least = __float2half2_rn(1000), second = least, parity = one;
    const auto variable = [&](int edge) {
        return first + edge * LIFTING + (threadIdx.x + circulant_shifts[edge]) % LIFTING;
    };
    const auto sign = [&](half2 value) { return __hfma2(__hlt2(value, zero), minus_two, one); };
#pragma unroll
    for (int edge = 0; edge < CHECK_DEGREE; ++edge) {
        incoming[edge] = beliefs[variable(edge)] - messages[first + edge * LIFTING + threadIdx.x];
        const half2 size = __habs2(incoming[edge]);
        second = __hmin2(second, __hmax2(least, size));
        least = __hmin2(least, size);
        parity *= sign(incoming[edge]);
    }
    parity *= __float2half2_rn(0.75f);
#pragma unroll
    for (int edge = 0; edge < CHECK_DEGREE; ++edge) {
        const half2 size = __hfma2(__heq2(__habs2(incoming[edge]), least), second - least, least);
        const half2 reply = size * parity * sign(incoming[edge]);
        messages[first + edge * LIFTING + threadIdx.x] = reply;
        beliefs[variable(edge)] = incoming[edge] + reply;
    }
}

constexpr int LINKS = 5;

// Builds a five-link arm's joint-space inertia from its Jacobian, for a full 6 by 6 spatial inertia at the tool.
__global__ void __launch_bounds__(256, 2) project_inertia(const double* __restrict__ jacobians,
                                                          const double* __restrict__ inertias, double* projected) {
    const int arm = thread_index(), arms = thread_count();
    double jacobian[6][LINKS], result[LINKS][LINKS] = {};
#pragma unroll
    for (int row = 0; row < 6; ++row)
        for (int link = 0; link < LINKS; ++link) jacobian[row][link] = jacobians[(row * LINKS + link) * arms + arm];
#pragma unroll
    for (int row = 0; row < 6; ++row) {
        double momentum[LINKS] = {};
        for (int column = 0; column < 6; ++column) {
            const double inertia = inertias[(row * 6 + column) * arms + arm];
            for (int link = 0; link < LINKS; ++link) momentum[link] += inertia * jacobian[column][link];
        }
        for (int i = 0; i < LINKS; ++i)
            for (int j = 0; j <= i; ++j) result[i][j] += jacobian[row][i] * momentum[j];
    }
#pragma unroll
    for (int i = 0; i < LINKS; ++i)
        for (int j = 0; j <= i; ++j) projected[(i * (i + 1) / 2 + j) * arms + arm] = result[i][j];
}

__device__ __noinline__ double colebrook_friction(double reynolds, double roughness) {
    double inverse_root = 7;
    for (int round = 0; round < 24; ++round) {
        const double better = -2 * log10(roughness / 3.7 + 2.51 * inverse_root / reynolds);
        const bool close = fabs(better - inverse_root) < 1e-9;
        inverse_root = better;
        if (close) break;
    }
    return 1 / (inverse_root * inverse_root);
}

__device__ __noinline__ double transitional_friction(double reynolds, double roughness) {
    const double share = (reynolds - 2000) / 2000;
    return (1 - share) * 0.032 + share * colebrook_friction(4000, roughness);
}

// Finds each pipe's pressure loss per metre in laminar, transitional or turbulent flow.
__global__ void find_pipe_losses(const double2* reynolds_and_roughness, const double* diameters, double* losses) {
    const int pipe = thread_index();
    const double2 flow = reynolds_and_roughness[pipe];
    const double friction = flow.x < 2000   ? 64 / flow.x
                            : flow.x < 4000 ? transitional_friction(flow.x, flow.y)
                                            : colebrook_friction(flow.x, flow.y);
    const double speed = flow.x * 1e-6 / diameters[pipe];
    losses[pipe] = friction * 500 * speed * speed / diameters[pipe];
}

struct Montgomery {
    u64 modulus, inverse;
    __device__ explicit Montgomery(u64 odd) : modulus(odd), inverse(odd) {
        for (int round = 0; round < 5; ++round) inverse *= 2 - odd * inverse;
    }
    __device__ u64 square(u64 value) const {
        const u64 high = __umul64hi(value, value), excess = __umul64hi(value * value * inverse, modulus);
        return high < excess ? high - excess + modulus : high - excess;
    }
};

// Tests odd candidates below 2^62 for being strong probable primes to base two.
__global__ void test_primes(const u64* candidates, uint8_t* probably_prime) {
    const u64 candidate = candidates[thread_index()];
    const Montgomery field(candidate);
    const u64 one = (0 - candidate) % candidate, minus_one = candidate - one;
    const int twos = __ffsll(candidate - 1) - 1;
    const u64 exponent = (candidate - 1) >> twos;
    u64 power = one;
    for (int bit = 63 - __clzll(exponent); bit >= 0; --bit) {
        power = field.square(power) << (exponent >> bit & 1);
        if (power >= candidate) power -= candidate;
    }
    bool passed = power == one || power == minus_one;
    for (int round = 1; round < twos && !passed; ++round) {
        power = field.square(power);
        passed = power == minus_one;
    }
    probably_prime[thread_index()] = passed;
}

// Packs two neighbouring 4 by 4 tiles of a height map per block, each as two end values and 16 three-bit levels.
__global__ void pack_height_tiles(const uint8_t* heights, int width, u64* packed) {
    const int side = threadIdx.x / 16, texel = threadIdx.x % 16, tile = blockIdx.x * 2 + side;
    const unsigned peers = 0xFFFFu << 16 * side;
    const unsigned height = heights[(blockIdx.y * 4 + texel / 4) * width + tile * 4 + texel % 4];
    const unsigned low = __reduce_min_sync(peers, height), high = __reduce_max_sync(peers, height);
    const u64 level = __float2uint_rn(7 * float(height - low) / float(max(high - low, 1u)));
    const u64 field = level << (16 + 3 * texel);
    const unsigned lower = __reduce_or_sync(peers, unsigned(field));
    const unsigned upper = __reduce_or_sync(peers, unsigned(field >> 32));
    if (texel == 0) packed[blockIdx.y * (width / 4) + tile] = u64(upper) << 32 | lower | low << 8 | high;
}

constexpr int PLACES = 96, PLACE_PITCH = PLACES + 1, BALANCING_ROUNDS = 12;

// Balances a 96 by 96 trip matrix to its row and column totals, one block of 1024 threads per matrix.
__global__ void __launch_bounds__(1024) balance_trips(float* trips, const float* departures, const float* arrivals) {
    __shared__ float table[PLACES * PLACE_PITCH];
    float* mine = trips + blockIdx.x * PLACES * PLACES;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int i = threadIdx.x; i < PLACES * PLACES; i += 1024) table[i / PLACES * PLACE_PITCH + i % PLACES] = mine[i];
    __syncthreads();
    const auto rescale = [&](const float* targets, int between, int along) {
        for (int line = warp; line < PLACES; line += 32) {
            float* cells = table + line * between + lane * along;
            const float a = cells[0], b = cells[32 * along], c = cells[64 * along];
            const float scale = __fdividef(targets[blockIdx.x * PLACES + line], warp_sum(a + b + c));
            cells[0] = a * scale, cells[32 * along] = b * scale, cells[64 * along] = c * scale;
        }
        __syncthreads();
    };
    for (int round = 0; round < BALANCING_ROUNDS; ++round) {
        rescale(departures, PLACE_PITCH, 1);
        rescale(arrivals, 1, PLACE_PITCH);
    }
    for (int i = threadIdx.x; i < PLACES * PLACES; i += 1024) mine[i] = table[i / PLACES * PLACE_PITCH + i % PLACES];
}

__device__ unsigned correct_sample(unsigned sample, float4 balance, float2 offset) {
    const float in_phase = float(short(sample)) - offset.x, quadrature = float(short(sample >> 16)) - offset.y;
    const int i = __float2int_rn(balance.x * in_phase + balance.y * quadrature);
    const int q = __float2int_rn(balance.z * in_phase + balance.w * quadrature);
    return (max(-127, min(127, i)) & 255) | (max(-127, min(127, q)) & 255) << 8;
}

// Removes the offset and imbalance from a long capture of 16-bit I/Q samples and requantises it to eight bits.
__global__ void requantise_capture(const uint4* capture, int quads, float4 balance, float2 offset, uint2* narrow) {
    for (int at = thread_index(); at < quads; at += thread_count()) {
        const uint4 wide = __ldcs(capture + at);
        const auto pair = [&](unsigned first, unsigned second) {
            return correct_sample(first, balance, offset) | correct_sample(second, balance, offset) << 16;
        };
        narrow[at] = make_uint2(pair(wide.x, wide.y), pair(wide.z, wide.w));
    }
}

constexpr int QUBITS = 11, AMPLITUDES = 1 << QUBITS;

// Applies a rotation to each qubit of an 11-qubit state in shared memory and stores the outcome probabilities.
__global__ void rotate_qubits(const float2* states, const float* angles, float* probabilities) {
    __shared__ float2 state[AMPLITUDES];
    for (int i = threadIdx.x; i < AMPLITUDES; i += blockDim.x) state[i] = states[blockIdx.x * AMPLITUDES + i];
    __syncthreads();
    for (int qubit = 0; qubit < QUBITS; ++qubit) {
        float sine, cosine;
        __sincosf(angles[blockIdx.x * QUBITS + qubit], &sine, &cosine);
        for (int pair = threadIdx.x; pair < AMPLITUDES / 2; pair += blockDim.x) {
            const int off = pair + (pair >> qubit << qubit), on = off + (1 << qubit);
            const float2 a = state[off], b = state[on];
            state[off] = make_float2(cosine * a.x + sine * b.y, cosine * a.y - sine * b.x);
            state[on] = make_float2(cosine * b.x + sine * a.y, cosine * b.y - sine * a.x);
        }
        __syncthreads();
    }
    for (int i = threadIdx.x; i < AMPLITUDES; i += blockDim.x)
        probabilities[blockIdx.x * AMPLITUDES + i] = state[i].x * state[i].x + state[i].y * state[i].y;
}

// Folds a light curve at each trial period, one block per period and one thread per phase, to show transits.
__global__ void fold_light_curves(const float* __restrict__ flux, int samples, int shortest, float* depths) {
    const int period = shortest + blockIdx.x, phase = threadIdx.x * period / blockDim.x;
    const float* curve = flux + blockIdx.y * samples;
    float during = 0, around = 0;
    int orbits = 0;
    for (int at = phase; at + 8 < samples; at += period, ++orbits) {
        during += curve[at + 3] + curve[at + 5];
        around += curve[at] + curve[at + 8];
    }
    depths[blockIdx.y * thread_count() + thread_index()] = (around - during) / float(2 * orbits);
}

}  // namespace

CASE(window_attention_bf16) {
    const int windows = 1280, count = windows * TOKENS * HEAD;
    Buffer<bf16> queries(count, Noise{}), keys(count, Noise{}), values(count, Noise{});
    Buffer<float> out(count);
    attend<<<windows, 128>>>(queries, keys, values, out);
}

CASE(antenna_beam_pipeline) {
    const int samples = 80 * K;
    check(cudaMemcpyToSymbol(steering, noise<float>().data(), sizeof(float2) * ANTENNAS * BEAMS));
    Buffer<float> voltages(2 * ANTENNAS * samples, Noise{}), powers(BEAMS * samples);
    form_beams<<<samples / BEAM_THREADS, BEAM_THREADS>>>(voltages.as<float2>(), samples, powers);
}

CASE(catchment_storage_recurrence) {
    const int catchments = 2000;
    Buffer<float> drainage(catchments * DAYS, Noise{}), rain(catchments * DAYS, Noise{}), storage(catchments * DAYS);
    route_rain<<<catchments, SCAN_THREADS>>>(drainage, rain, storage);
}

CASE(voiceprint_int8_search) {
    const int speakers = 90 * K;
    Buffer<unsigned> enrolled(random_words(speakers * VOICE_QUADS * 4, 1));
    Buffer<unsigned> probes(random_words(PROBES * VOICE_QUADS * 4, 2));
    Buffer<u64> best(PROBES, Zeros{});
    match_voiceprints<<<speakers / 256, 256>>>(enrolled.as<int4>(), probes.as<int4>(), best);
}

CASE(ldpc_min_sum_layer) {
    const int codeword_pairs = 520, count = 2 * codeword_pairs * CHECK_DEGREE * LIFTING;
    Buffer<half> beliefs(count, Noise{}), messages(count, Noise{});
    update_checks<<<codeword_pairs, LIFTING>>>(beliefs.as<half2>(), messages.as<half2>());
}

CASE(robot_arm_joint_inertia) {
    const int arms = 56 * K;
    Buffer<double> jacobians(arms * 6 * LINKS, Noise{}), inertias(arms * 36, Noise{});
    Buffer<double> projected(arms * LINKS * (LINKS + 1) / 2);
    project_inertia<<<arms / 256, 256>>>(jacobians, inertias, projected);
}

CASE(colebrook_pipe_losses) {
    const int pipes = 64 * K;
    std::mt19937 next(3);
    std::vector<double2> drawn(pipes);
    for (double2& flow : drawn) {
        const unsigned base = 500 + unsigned(next() % 500);
        flow.x = double(base << next() % 14);
        flow.y = 1e-6 * double(1 << next() % 15);
    }
    Buffer<double2> flows(drawn);
    Buffer<double> diameters(pipes, Noise{}), losses(pipes);
    find_pipe_losses<<<pipes / 128, 128>>>(flows, diameters, losses);
}

CASE(strong_probable_primes) {
    const int count = 96 * K;
    std::mt19937 next(4);
    std::vector<u64> drawn(count);
    for (u64& candidate : drawn) {
        const u64 upper = next(), lower = next();
        candidate = (1ull << 63 | upper << 32 | lower) >> (2 + next() % 30) | 1;
    }
    Buffer<u64> candidates(drawn);
    Buffer<uint8_t> probably_prime(count);
    test_primes<<<count / 192, 192>>>(candidates, probably_prime);
}

CASE(height_map_tile_packing) {
    const int width = 1280, height = 720;
    Buffer<unsigned> heights(random_words(width * height / 4, 5));
    Buffer<u64> packed(width * height / 16);
    pack_height_tiles<<<dim3(width / 8, height / 4), 32>>>(heights.as<uint8_t>(), width, packed);
}

CASE(trip_matrix_balancing) {
    const int matrices = 24;
    Buffer<float> trips(matrices * PLACES * PLACES, Noise{});
    Buffer<float> departures(matrices * PLACES, Noise{}), arrivals(matrices * PLACES, Noise{});
    balance_trips<<<matrices, 1024>>>(trips, departures, arrivals);
}

CASE(iq_capture_requantisation) {
    const int quads = 3 * M;
    Buffer<unsigned> capture(random_words(4 * quads, 6));
    Buffer<uint2> narrow(quads);
    const float4 balance = make_float4(0.0041f, 0.0f, -0.0002f, 0.0043f);
    requantise_capture<<<1056, 256>>>(capture.as<uint4>(), quads, balance, make_float2(37.5f, -12.25f), narrow);
}

CASE(qubit_rotation_layer) {
    const int circuits = 700;
    Buffer<float> states(2 * circuits * AMPLITUDES, Noise{}), angles(circuits * QUBITS, Noise{});
    Buffer<float> probabilities(circuits * AMPLITUDES);
    rotate_qubits<<<circuits, 256>>>(states.as<float2>(), angles, probabilities);
}

CASE(exoplanet_period_folding) {
    const int stars = 3, samples = 30000, shortest = 450, periods = 900, phases = 96;
    Buffer<float> flux(stars * samples, Noise{}), depths(stars * periods * phases);
    fold_light_curves<<<dim3(periods, stars), phases>>>(flux, samples, shortest, depths);
}
