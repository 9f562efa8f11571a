// Kernels that each spend their time on one less common operation.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

// Numbers each key among the equal keys of its group of 32.
__global__ void rank_duplicates(const int* keys, uint8_t* ranks, int count) {
    const unsigned earlier_lanes = (1u << threadIdx.x % 32) - 1;
    for (int i = thread_index(); i < count; i += thread_count())
        ranks[i] = __popc(__match_any_sync(~0u, keys[i]) & earlier_lanes);
}

// Orders each heat of 32 runners by taking out the fastest one left, again and again.
__global__ void order_heats(const int* times, int* finishers) {
    const int lane = threadIdx.x % 32;
    unsigned entry = times[thread_index()] * 32 + lane, placed = 0;
    for (int place = 0; place < 32; ++place) {
        const unsigned fastest = __reduce_min_sync(~0u, entry);
        if (entry == fastest) entry = ~0u;
        if (lane == place) placed = fastest;
    }
    finishers[thread_index()] = placed % 32;
}

// Finds the median of each block's 30-bit readings, one bit at a time.
__global__ void select_medians(const int* readings, int* medians) {
    const int reading = readings[thread_index()];
    int median = 0;
    for (int bit = 29; bit >= 0; --bit) {
        const int trial = median | 1 << bit;
        if (__syncthreads_count(reading < trial) <= int(blockDim.x / 2)) median = trial;
    }
    if (threadIdx.x == 0) medians[blockIdx.x] = median;
}

constexpr int GLYPHS = 5000;
__constant__ int glyph_advances[GLYPHS];

// Measures each label by adding up the advances of its glyphs.
__global__ void measure_labels(const int* glyphs, int* widths, int length) {
    int width = 0;
    for (int i = 0; i < length; ++i) width += glyph_advances[glyphs[i * thread_count() + thread_index()]];
    widths[thread_index()] = width;
}

// Runs each thread's own program, eight four-bit opcodes to a word, on a two-register machine.
__global__ void run_programs(const unsigned* programs, unsigned* results, int words) {
    unsigned a = thread_index(), b = 0x9e3779b9;
    for (int word = 0; word < words; ++word) {
        unsigned code = programs[word * thread_count() + thread_index()];
#pragma unroll 1
        for (int step = 0; step < 8; ++step, code >>= 4) {
            switch (code & 15) {
                case 0: a += b; break;
                case 1: b -= a; break;
                case 2: a *= b | 1; break;
                case 3: b ^= a >> 7; break;
                case 4: a = __brev(a); break;
                case 5: b += __popc(a); break;
                case 6: a = __funnelshift_l(a, a, b); break;
                case 7: b = __umulhi(a, b) + 1; break;
                case 8: a = min(a, b) + 3; break;
                case 9: b = max(a, b) ^ 0x55; break;
                case 10: a = __byte_perm(a, b, 0x6240); break;
                case 11: b += __clz(a); break;
                case 12: a ^= b << 11; break;
                case 13: b = b * 69069 + 1; break;
                case 14: a = __sad(a, b, 5); break;
                case 15: b += a / 10; break;
            }
        }
    }
    results[thread_index()] = a ^ b;
}

using Effect = float (*)(float, float);
__device__ float amplify(float sample, float amount) { return sample * amount; }
__device__ float clip(float sample, float amount) { return fminf(fmaxf(sample, -amount), amount); }
__device__ float fold(float sample, float amount) { return amount - fabsf(sample - amount); }
__device__ float soften(float sample, float amount) { return __fdividef(sample, amount + fabsf(sample)); }
__device__ float crush(float sample, float amount) { return rintf(sample * 64) * amount / 64; }
__device__ float overdrive(float sample, float amount) { return amount * __sinf(sample); }
__device__ Effect effects[] = {amplify, clip, fold, soften, crush, overdrive};

// Passes each block's samples through that block's chain of effects, called through pointers.
__global__ void apply_effects(const int* chains, const float* amounts, float* samples, int length) {
    __shared__ Effect chain[128];
    if (threadIdx.x < length) chain[threadIdx.x] = effects[chains[blockIdx.x * length + threadIdx.x]];
    __syncthreads();
    float sample = samples[thread_index()];
    for (int i = 0; i < length; ++i) sample = chain[i](sample, amounts[i]);
    samples[thread_index()] = sample;
}

// Stretches each key with passes of 800 unrolled rounds, each round with a constant of its own.
__global__ void stretch_keys(const int* keys, unsigned* stretched, int passes) {
    unsigned a = keys[thread_index()], b = thread_index(), c = ~a;
#pragma unroll 1
    for (int pass = 0; pass < passes; ++pass) {
#pragma unroll
        for (unsigned round = 0; round < 800; ++round) {
            a = a * (round * 0x9e3779b8u + 0x85ebca6bu) + c;
            b = __funnelshift_l(b, b, round % 29 + 1) ^ a;
            c = c * 5 + b;
        }
    }
    stretched[thread_index()] = a ^ b ^ c;
}

// Diffuses heat round each ring of 44 cells, under a register limit too small to hold the ring.
__global__ void __launch_bounds__(512, 4) diffuse_rings(float* rings, int steps) {
    constexpr int CELLS = 44;
    float heat[CELLS];
#pragma unroll
    for (int i = 0; i < CELLS; ++i) heat[i] = rings[i * thread_count() + thread_index()];
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
#pragma unroll
        for (int i = 0; i < CELLS; ++i)
            heat[i] = 0.5f * heat[i] + 0.25f * (heat[(i + CELLS - 1) % CELLS] + heat[(i + 1) % CELLS]);
    }
    float hottest = 0;
#pragma unroll
    for (int i = 0; i < CELLS; ++i) hottest = fmaxf(hottest, heat[i]);
    rings[thread_index()] = hottest;
}

// Appends running balances to each account's journal, making an entry visible before its sequence number.
__global__ void commit_entries(const float* amounts, float* journal, volatile int* committed, int entries) {
    float balance = 0;
    for (int entry = 0; entry < entries; ++entry) {
        const int slot = entry * thread_count() + thread_index();
        balance += amounts[slot];
        journal[slot] = balance;
        __threadfence();
        committed[thread_index()] = entry + 1;
    }
}

// Overlap-adds one grain of 32 taps per thread into the block's stretch of output.
__global__ void add_grains(const float* gains, const float* window, float* output) {
    constexpr int TAPS = 32, HOP = 6, SPAN = 256 * HOP + TAPS;
    __shared__ float mix[SPAN];
    for (int i = threadIdx.x; i < SPAN; i += blockDim.x) mix[i] = 0;
    __syncthreads();
    const float gain = gains[thread_index()];
    for (int tap = 0; tap < TAPS; ++tap) atomicAdd(&mix[threadIdx.x * HOP + tap], gain * window[tap]);
    __syncthreads();
    for (int i = threadIdx.x; i < SPAN; i += blockDim.x) output[blockIdx.x * SPAN + i] = mix[i];
}

// Adds one sample's outer product per row of blocks into a half-precision weight gradient.
__global__ void add_outer_products(const float2* inputs, const float* errors, __half2* gradient, int rows) {
    const float2 input = inputs[blockIdx.y * thread_count() + thread_index()];
    for (int row = 0; row < rows; ++row) {
        const float error = errors[blockIdx.y * rows + row] - 1;
        atomicAdd(&gradient[row * thread_count() + thread_index()],
                  __floats2half2_rn(input.x * error, input.y * error));
    }
}

// Compounds each balance at single-precision rates, rounding to whole cents every period.
__global__ void compound_cents(const int* deposits, const float* spreads, long long* balances, int periods) {
    long long cents = deposits[thread_index()];
    float rate = 0.002f * spreads[thread_index()];
    for (int period = 0; period < periods; ++period) {
        cents += __double2ll_rn(double(cents) * double(rate));
        rate *= 0.995f;
    }
    balances[thread_index()] = cents;
}

// Rescales evenly spaced 64-bit tick counts by each stream's own clock ratio, and sums them.
__global__ void rescale_ticks(const int* starts, const int* clock_rates, uint64_t* sums, int frames) {
    const uint64_t rate = uint64_t(clock_rates[thread_index()]) + 1000;
    uint64_t ticks = uint64_t(starts[thread_index()] + 1) << 16, sum = 0;
    for (int frame = 0; frame < frames; ++frame, ticks += 3003) sum += ticks * 90000 / (rate + frame);
    sums[thread_index()] = sum;
}

// Totals each basket's holdings, each valued from the market data that its kind calls for.
__global__ void value_baskets(const int* kinds, const float* prices, const double* yields, const int* lots,
                              const float2* quotes, float* totals, int holdings) {
    int remaining_kinds = kinds[thread_index()];
    float total = 0;
    for (int holding = 0; holding < holdings; ++holding, remaining_kinds >>= 2) {
        const int i = holding * thread_count() + thread_index(), kind = remaining_kinds & 3;
        if (kind == 0) total += sqrtf(prices[i]);
        else if (kind == 1) total += float(100 / (1 + yields[i]));
        else if (kind == 2) total += float(100000 / (lots[i] + 1));
        else total += quotes[i].x / quotes[i].y;
    }
    totals[thread_index()] = total;
}

}  // namespace

CASE(duplicate_ranks_by_match) {
    const int count = 1536 * K;
    Buffer<int> keys(random_integers(count, 40));
    Buffer<uint8_t> ranks(count);
    rank_duplicates<<<1024, 192>>>(keys, ranks, count);
}

CASE(heat_finishing_orders) {
    const int blocks = 9000, count = blocks * 128;
    Buffer<int> times(random_integers(count, 1 << 20)), finishers(count);
    order_heats<<<blocks, 128>>>(times, finishers);
}

CASE(block_medians_by_count) {
    const int blocks = 1400;
    Buffer<int> readings(random_integers(blocks * 1024, 1 << 30)), medians(blocks);
    select_medians<<<blocks, 1024>>>(readings, medians);
}

CASE(glyph_advance_widths) {
    const int blocks = 220, labels = blocks * 128, length = 20;
    check(cudaMemcpyToSymbol(glyph_advances, random_integers(GLYPHS, 2048, 2).data(), GLYPHS * sizeof(int)));
    Buffer<int> glyphs(random_integers(labels * length, GLYPHS)), widths(labels);
    measure_labels<<<blocks, 128>>>(glyphs, widths, length);
}

CASE(evolved_opcode_programs) {
    const int blocks = 500, programs = blocks * 64, words = 6;
    Buffer<int> code(random_integers(programs * words, ~0u));
    Buffer<unsigned> results(programs);
    run_programs<<<blocks, 64>>>(code.as<unsigned>(), results, words);
}

CASE(effect_chain_callbacks) {
    const int blocks = 600, length = 96;
    Buffer<int> chains(random_integers(blocks * length, 6));
    Buffer<float> amounts(length, Noise{}), samples(blocks * 256, Noise{});
    apply_effects<<<blocks, 256>>>(chains, amounts, samples, length);
}

CASE(unrolled_key_stretching) {
    const int blocks = 120, count = blocks * 160;
    Buffer<int> keys(random_integers(count, 1 << 30));
    Buffer<unsigned> stretched(count);
    stretch_keys<<<blocks, 160>>>(keys, stretched, 4);
}

CASE(spilled_ring_diffusion) {
    const int blocks = 200;
    Buffer<float> rings(blocks * 512 * 44, Noise{});
    diffuse_rings<<<blocks, 512>>>(rings, 16);
}

CASE(fenced_journal_commits) {
    const int blocks = 330, accounts = blocks * 96, entries = 24;
    Buffer<float> amounts(accounts * entries, Noise{}), journal(accounts * entries);
    Buffer<int> committed(accounts, Zeros{});
    commit_entries<<<blocks, 96>>>(amounts, journal, committed, entries);
}

CASE(grain_overlap_add) {
    const int blocks = 1800;
    Buffer<float> gains(blocks * 256, Noise{}), window(32, Noise{}), output(blocks * (256 * 6 + 32));
    add_grains<<<blocks, 256>>>(gains, window, output);
}

CASE(half_pair_weight_gradients) {
    const int pairs = 4 * 384, rows = 40, samples = 96;
    Buffer<float> inputs(samples * pairs * 2, Noise{}), errors(samples * rows, Noise{});
    Buffer<__half2> gradient(rows * pairs, Zeros{});
    add_outer_products<<<dim3(4, samples), 384>>>(inputs.as<float2>(), errors, gradient, rows);
}

CASE(whole_cent_compounding) {
    const int blocks = 390, count = blocks * 640;
    Buffer<int> deposits(random_integers(count, 100000000));
    Buffer<float> spreads(count, Noise{});
    Buffer<long long> balances(count);
    compound_cents<<<blocks, 640>>>(deposits, spreads, balances, 120);
}

CASE(clock_tick_rescaling) {
    const int blocks = 3500, count = blocks * 32;
    Buffer<int> starts(random_integers(count, 1 << 30)), clock_rates(random_integers(count, 27000000, 2));
    Buffer<uint64_t> sums(count);
    rescale_ticks<<<blocks, 32>>>(starts, clock_rates, sums, 32);
}

CASE(mixed_basket_valuation) {
    const int blocks = 110, baskets = blocks * 320, holdings = 15, count = baskets * holdings;
    Buffer<int> kinds(random_integers(baskets, 1 << 30)), lots(random_integers(count, 500, 2));
    Buffer<float> prices(count, Noise{}), quotes(2 * count, Noise{}), totals(baskets);
    Buffer<double> yields(count, Noise{});
    value_baskets<<<blocks, 320>>>(kinds, prices, yields, lots, quotes.as<float2>(), totals, holdings);
}
