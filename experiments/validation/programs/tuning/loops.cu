// Seven kernels whose loops run as long as their data says, then five ordinary ones, two of which outgrow the L2.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

// Large inputs repeat a pattern, so that making them takes no time.
template <typename T>
void fill_repeating(T* device, size_t count, const std::vector<T>& pattern) {
    for (size_t done = 0; done < count; done += pattern.size()) {
        size_t bytes = std::min(pattern.size(), count - done) * sizeof(T);
        check(cudaMemcpy(device + done, pattern.data(), bytes, cudaMemcpyHostToDevice));
    }
}

template <typename T>
std::vector<T> random_as(size_t count, uint32_t below, uint32_t seed) {
    std::vector<int> values = random_integers(count, below, seed);
    return std::vector<T>(values.begin(), values.end());
}

constexpr int REVERSALS = 80;

// Four-point rainflow counting, a strain gauge a thread: each new peak closes as many load cycles as it encloses.
__global__ void count_rainflow(const short* __restrict__ peaks, float* damage, int gauges) {
    int gauge = thread_index();
    if (gauge >= gauges) return;
    float open[REVERSALS];
    int depth = 0;
    float total = 0;
    for (int t = 0; t < REVERSALS; ++t) {
        float peak = peaks[t * gauges + gauge];
        while (depth >= 3) {
            float last = open[depth - 1], before = open[depth - 2];
            float range = fabsf(last - before);
            if (range > fabsf(peak - last) || range > fabsf(before - open[depth - 3])) break;
            total += range * range * range;
            depth -= 2;
        }
        open[depth++] = peak;
    }
    damage[gauge] = total;
}

// The upper incomplete gamma function: a series below the mean, a continued fraction above, each until it converges.
__global__ void chi_square_tail(const double* statistic, const int* freedom, double* p_value, int tests) {
    int test = thread_index();
    if (test >= tests) return;
    double a = 0.5 * freedom[test], x = 0.5 * statistic[test];
    double scale = exp(a * log(x) - x - lgamma(a));
    if (x < a + 1) {
        double term = 1 / a, sum = term;
        for (int n = 1; n < 200 && term > sum * 1e-12; ++n) {
            term *= x / (a + n);
            sum += term;
        }
        p_value[test] = 1 - sum * scale;
    } else {
        double b = x + 1 - a, c = 1e30, d = 1 / b, fraction = d;
        for (int n = 1; n < 200; ++n) {
            double numerator = n * (a - n);
            b += 2;
            d = 1 / (numerator * d + b);
            c = b + numerator / c;
            fraction *= c * d;
            if (fabs(c * d - 1) < 1e-12) break;
        }
        p_value[test] = fraction * scale;
    }
}

// The lowest taxon above both hits of a read. Parents have lower numbers, so the higher of the two always climbs.
__global__ void climb_taxonomy(const int* __restrict__ parent, const int2* hits, int* ancestor, int reads) {
    int read = thread_index();
    if (read >= reads) return;
    int2 pair = hits[read];
    int low = min(pair.x, pair.y), high = max(pair.x, pair.y);
    while (low != high) {
        int above = parent[high];
        high = max(low, above);
        low = min(low, above);
    }
    ancestor[read] = low;
}

constexpr int ROUTES_PER_BLOCK = 4;

__device__ float leg_length(float2 from, float2 to) {
    float dx = from.x - to.x, dy = from.y - to.y;
    return sqrtf(dx * dx + dy * dy);
}

// A warp improves one delivery round by its best 2-opt move, until no move shortens it.
__global__ void untangle_routes(float2* stops, const int* stop_counts, int routes) {
    __shared__ float2 tours[ROUTES_PER_BLOCK][32];
    int lane = threadIdx.x, route = blockIdx.x * ROUTES_PER_BLOCK + threadIdx.y;
    if (route >= routes) return;
    float2* tour = tours[threadIdx.y];
    int count = stop_counts[route];
    tour[lane] = stops[route * 32 + lane];
    __syncwarp();
    for (int pass = 0; pass < 40; ++pass) {
        float2 mine = tour[lane], next = tour[lane + 1 < count ? lane + 1 : 0];
        float my_leg = leg_length(mine, next);
        int best = 0;  // The gain sits above both leg numbers, so that one reduction finds the move.
        for (int leg = 0; leg + 2 < count; ++leg) {
            float other_leg = __shfl_sync(~0u, my_leg, leg);
            if (lane < leg + 2 || lane >= count) continue;
            float gain = my_leg + other_leg - leg_length(tour[leg], mine) - leg_length(tour[leg + 1], next);
            if (gain > 0.1f) best = max(best, int(gain * 64) << 10 | leg << 5 | lane);
        }
        best = __reduce_max_sync(~0u, best);
        if (best == 0) break;
        int first = (best >> 5 & 31) + 1, last = best & 31;
        __syncwarp();
        if (lane >= first && lane <= last) tour[first + last - lane] = mine;
        __syncwarp();
    }
    stops[route * 32 + lane] = tour[lane];
}

struct FirewallRule {
    unsigned source, source_mask, target, target_mask, first_port, last_port;
};
constexpr int RULES = 192;
__constant__ FirewallRule firewall_rules[RULES];

// Each packet (source, target, port, length) goes down the access list as far as the first rule that it matches.
__global__ void match_firewall(const uint4* packets, unsigned char* matched_rule, int count) {
    int i = thread_index();
    if (i >= count) return;
    uint4 packet = packets[i];
    int r = 0;
    for (; r < RULES; ++r) {
        const FirewallRule& rule = firewall_rules[r];
        if ((packet.x & rule.source_mask) == rule.source && (packet.y & rule.target_mask) == rule.target &&
            packet.z >= rule.first_port && packet.z <= rule.last_port)
            break;
    }
    matched_rule[i] = r;
}

constexpr int SPLAT_BATCH = 64;

// Blends a 16 x 16 tile's Gaussians (x, y, falloff, opacity) front to back. A pixel stops once it is opaque.
__global__ void blend_gaussians(const int* tile_start, const float4* shapes, const float4* colours, float4* image) {
    __shared__ float4 shape[SPLAT_BATCH], colour[SPLAT_BATCH];
    int tile = blockIdx.y * gridDim.x + blockIdx.x, rank = threadIdx.y * 16 + threadIdx.x;
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    int end = tile_start[tile + 1];
    float4 pixel = {0, 0, 0, 1};  // w is the light that still gets through.
    for (int start = tile_start[tile]; start < end; start += SPLAT_BATCH) {
        if (__syncthreads_and(pixel.w < 0.01f)) break;
        int batch = min(SPLAT_BATCH, end - start);
        if (rank < batch) {
            shape[rank] = shapes[start + rank];
            colour[rank] = colours[start + rank];
        }
        __syncthreads();
        for (int s = 0; s < batch && pixel.w >= 0.01f; ++s) {
            float dx = shape[s].x - x, dy = shape[s].y - y;
            float alpha = shape[s].w * __expf(-shape[s].z * (dx * dx + dy * dy));
            if (alpha < 1.f / 255) continue;
            float weight = alpha * pixel.w;
            pixel.x += weight * colour[s].x;
            pixel.y += weight * colour[s].y;
            pixel.z += weight * colour[s].z;
            pixel.w -= weight;
        }
    }
    image[y * gridDim.x * 16 + x] = pixel;
}

__device__ float next_uniform(unsigned& state) {
    state = state * 747796405u + 2891336453u;
    unsigned word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return ((word >> 8) + 1) * (1.f / (1 << 24));
}

// Gillespie's method for an SIR outbreak: some die out at once, and none takes over two events a person.
__global__ void simulate_outbreaks(const float* contact_rate, float2* size_and_days, int population, int runs) {
    int run = thread_index();
    if (run >= runs) return;
    unsigned state = run * 2654435761u + 1;
    float per_pair = 1.6f * contact_rate[run] / population, days = 0;
    int susceptible = population - 2, infected = 2;
    while (infected > 0) {
        float infection = per_pair * susceptible * infected, any_event = infection + infected;
        days -= __logf(next_uniform(state)) / any_event;
        if (susceptible > 0 && next_uniform(state) * any_event < infection) {
            --susceptible;
            ++infected;
        } else {
            --infected;
        }
    }
    size_and_days[run] = make_float2(population - susceptible, days);
}

constexpr int DATA_DISKS = 8;

// Doubles four bytes at once in GF(256).
__device__ unsigned double_bytes(unsigned word) {
    return ((word & 0x7f7f7f7fu) << 1) ^ ((word >> 7 & 0x01010101u) * 0x1d);
}

// RAID-6 parity: P is the XOR of the disks, and Q their Reed-Solomon sum by Horner's rule.
__global__ void compute_parity(const uint4* __restrict__ disks, uint4* p_disk, uint4* q_disk, int vectors) {
    int i = thread_index();
    if (i >= vectors) return;
    uint4 p = {}, q = {};
#pragma unroll
    for (int disk = DATA_DISKS - 1; disk >= 0; --disk) {
        uint4 data = disks[size_t(disk) * vectors + i];
        p = make_uint4(p.x ^ data.x, p.y ^ data.y, p.z ^ data.z, p.w ^ data.w);
        q = make_uint4(double_bytes(q.x) ^ data.x, double_bytes(q.y) ^ data.y, double_bytes(q.z) ^ data.z,
                       double_bytes(q.w) ^ data.w);
    }
    p_disk[i] = p;
    q_disk[i] = q;
}

__device__ float greenness(float red, float infrared, int cloud_percent) {
    return cloud_percent > 80 ? -1.f : __fdividef(infrared - red, infrared + red + 1);
}

// The vegetation index of a satellite scene, two pixels a step, with cloudy pixels masked.
__global__ void vegetation_index(const ushort2* __restrict__ red, const ushort2* __restrict__ infrared,
                                 const uchar2* __restrict__ cloud, __half2* __restrict__ index, int pairs) {
    for (int i = thread_index(); i < pairs; i += thread_count()) {
        ushort2 r = red[i], n = infrared[i];
        uchar2 c = cloud[i];
        index[i] = __floats2half2_rn(greenness(r.x, n.x, c.x), greenness(r.y, n.y, c.y));
    }
}

constexpr int VOCABULARY = 8192, LOSS_THREADS = 512, LOSS_WARPS = LOSS_THREADS / 32;

// A block finds one token's cross-entropy loss, and keeps its logits in registers between the maximum and the sum.
__global__ void token_loss(const __half* logits, const int* labels, float* loss) {
    constexpr int PAIRS = VOCABULARY / 2 / LOSS_THREADS;
    __shared__ float warp_peaks[LOSS_WARPS], warp_totals[LOSS_WARPS];
    const __half* row = logits + size_t(blockIdx.x) * VOCABULARY;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float2 mine[PAIRS];
    float peak = -1e30f, total = 0;
    for (int k = 0; k < PAIRS; ++k) {
        mine[k] = __half22float2(reinterpret_cast<const __half2*>(row)[k * LOSS_THREADS + threadIdx.x]);
        peak = fmaxf(peak, fmaxf(mine[k].x, mine[k].y));
    }
    for (int distance = 16; distance; distance /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
    if (lane == 0) warp_peaks[warp] = peak;
    __syncthreads();
    for (int w = 0; w < LOSS_WARPS; ++w) peak = fmaxf(peak, warp_peaks[w]);
    for (int k = 0; k < PAIRS; ++k) total += __expf(mine[k].x - peak) + __expf(mine[k].y - peak);
    total = warp_sum(total);
    if (lane == 0) warp_totals[warp] = total;
    __syncthreads();
    if (warp != 0) return;
    total = warp_sum(lane < LOSS_WARPS ? warp_totals[lane] : 0);
    if (lane == 0) loss[blockIdx.x] = logf(total) + peak - __half2float(row[labels[blockIdx.x]]);
}

constexpr int KYBER_PRIME = 3329;
__constant__ short kyber_twiddles[128];

__device__ short montgomery_product(short a, short b) {
    int product = a * b;
    return (product - short(short(product) * -3327) * KYBER_PRIME) >> 16;
}

// Kyber's number-theoretic transform: a block a polynomial, and a butterfly a thread in each of seven layers.
__global__ void kyber_transform(short* polynomials) {
    __shared__ short terms[256];
    short* polynomial = polynomials + blockIdx.x * 256;
    int t = threadIdx.x;
    terms[t] = polynomial[t];
    terms[t + 128] = polynomial[t + 128];
    __syncthreads();
    for (int span = 128; span >= 2; span /= 2) {
        int group = t / span, low = 2 * group * span + t % span;
        short kept = terms[low], turned = montgomery_product(kyber_twiddles[128 / span + group], terms[low + span]);
        terms[low] = kept + turned;
        terms[low + span] = kept - turned;
        __syncthreads();
    }
    polynomial[t] = terms[t];
    polynomial[t + 128] = terms[t + 128];
}

// Haversine kilometres from every depot to every customer; places are (latitude, longitude) in radians.
__global__ void haversine_matrix(const double2* depots, const double2* customers, double* kilometres, int rows,
                                 int columns) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || column >= columns) return;
    double2 from = depots[row], to = customers[column];
    double north = sin(0.5 * (to.x - from.x)), east = sin(0.5 * (to.y - from.y));
    kilometres[row * columns + column] = 12742 * asin(sqrt(north * north + cos(from.x) * cos(to.x) * east * east));
}

}  // namespace

CASE(rainflow_fatigue_damage) {
    const int gauges = 18000;
    std::vector<short> strain = random_as<short>(REVERSALS * gauges, 2000, 11);
    for (int t = 1; t < REVERSALS; t += 2)  // Peaks and valleys alternate.
        for (int gauge = 0; gauge < gauges; ++gauge) strain[t * gauges + gauge] *= -1;
    Buffer<short> peaks(strain);
    Buffer<float> damage(gauges);
    count_rainflow<<<blocks_for(gauges, 64), 64>>>(peaks, damage, gauges);
}

CASE(chi_square_p_values) {
    const int tests = 90000;
    std::vector<int> degrees = random_integers(tests, 60, 12);
    std::vector<double> observed(tests);
    for (int i = 0; i < tests; ++i) observed[i] = ++degrees[i] * noise<double>()[i];
    Buffer<int> freedom(degrees);
    Buffer<double> statistic(observed), p_value(tests);
    chi_square_tail<<<blocks_for(tests, 192), 192>>>(statistic, freedom, p_value, tests);
}

CASE(taxonomy_common_ancestors) {
    const int taxa = 400000, reads = 100000;
    std::vector<int> above = random_integers(taxa, 1 << 30, 13);
    above[0] = 0;
    for (int taxon = 1; taxon < taxa; ++taxon) above[taxon] %= taxon;
    Buffer<int> parent(above), hits(random_integers(2 * reads, taxa, 14)), ancestor(reads);
    climb_taxonomy<<<blocks_for(reads), 256>>>(parent, hits.as<int2>(), ancestor, reads);
}

CASE(courier_two_opt) {
    const int routes = 900;
    std::vector<int> counts = random_integers(routes, 16, 15);
    for (int& count : counts) count += 6;
    Buffer<int> stop_counts(counts);
    Buffer<float> stops(random_as<float>(routes * 32 * 2, 1000, 16));
    untangle_routes<<<blocks_for(routes, ROUTES_PER_BLOCK), dim3(32, ROUTES_PER_BLOCK)>>>(stops.as<float2>(),
                                                                                          stop_counts, routes);
}

CASE(firewall_first_match) {
    const int count = 160 * K;
    std::mt19937 next(17);
    std::vector<FirewallRule> rules(RULES);
    for (FirewallRule& rule : rules) {
        rule.source_mask = ~0u << (8 + next() % 20);
        rule.target_mask = ~0u << (next() % 16);
        rule.source = next() & rule.source_mask;
        rule.target = next() & rule.target_mask;
        rule.first_port = next() % 9000;
        rule.last_port = rule.first_port + next() % 100;
    }
    std::vector<uint4> traffic;
    while (traffic.size() < count) {  // Packets come in bursts, and the busiest rules are listed first.
        unsigned position = next() % RULES;
        const FirewallRule& rule = rules[position * position / RULES];
        unsigned source = rule.source | (next() & ~rule.source_mask);
        traffic.insert(traffic.end(), 1 + next() % 14, make_uint4(source, rule.target, rule.first_port, 1500));
    }
    check(cudaMemcpyToSymbol(firewall_rules, rules.data(), RULES * sizeof(FirewallRule)));
    Buffer<uint4> packets(traffic);
    Buffer<unsigned char> matched_rule(count);
    match_firewall<<<blocks_for(count, 512), 512>>>(packets, matched_rule, count);
}

CASE(gaussian_tile_blending) {
    const int across = 40, down = 23;
    std::mt19937 next(18);
    auto uniform = [&] { return float(next() >> 8) / float(1 << 24); };
    std::vector<int> starts = {0};
    std::vector<float4> gaussians;
    for (int tile = 0; tile < across * down; ++tile) {
        float detail = uniform();  // Most tiles show sky or wall, and a few show foliage.
        for (int left = 4 + int(170 * detail * detail * detail); left > 0; --left)
            gaussians.push_back({16 * (tile % across + uniform()), 16 * (tile / across + uniform()),
                                 0.01f + 0.1f * uniform(), 0.1f + 0.8f * uniform()});
        starts.push_back(int(gaussians.size()));
    }
    Buffer<int> tile_start(starts);
    Buffer<float4> shapes(gaussians), image(across * down * 256);
    Buffer<float> colours(4 * gaussians.size(), Noise{});
    blend_gaussians<<<dim3(across, down), dim3(16, 16)>>>(tile_start, shapes, colours.as<float4>(), image);
}

CASE(gillespie_outbreaks) {
    const int runs = 12800, population = 180;
    Buffer<float> contact_rate(runs, Noise{});
    Buffer<float2> size_and_days(runs);
    simulate_outbreaks<<<blocks_for(runs, 128), 128>>>(contact_rate, size_and_days, population, runs);
}

CASE(raid6_stripe_parity) {
    const int vectors = 10 * M / sizeof(uint4);
    Buffer<float> disks(size_t(DATA_DISKS) * vectors * 4, Noise{});
    Buffer<uint4> p_disk(vectors), q_disk(vectors);
    compute_parity<<<blocks_for(vectors), 256>>>(disks.as<uint4>(), p_disk, q_disk, vectors);
}

CASE(satellite_vegetation_index) {
    const int pixels = 12 * M;
    Buffer<unsigned short> red(pixels), infrared(pixels);
    Buffer<unsigned char> cloud(pixels);
    Buffer<__half2> index(pixels / 2);
    fill_repeating<unsigned short>(red, pixels, random_as<unsigned short>(512 * K, 3000, 19));
    fill_repeating<unsigned short>(infrared, pixels, random_as<unsigned short>(512 * K, 8000, 20));
    fill_repeating<unsigned char>(cloud, pixels, random_as<unsigned char>(512 * K, 100, 21));
    vegetation_index<<<132 * 8, 512>>>(red.as<ushort2>(), infrared.as<ushort2>(), cloud.as<uchar2>(), index,
                                       pixels / 2);
}

CASE(vocabulary_cross_entropy) {
    const int tokens = 1536;
    std::vector<__half> pattern(256 * K);
    for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = __float2half(12 * (noise<float>()[i] - 1));
    Buffer<__half> logits(tokens * VOCABULARY);
    fill_repeating<__half>(logits, tokens * VOCABULARY, pattern);
    Buffer<int> labels(random_integers(tokens, VOCABULARY, 22));
    Buffer<float> loss(tokens);
    token_loss<<<tokens, LOSS_THREADS>>>(logits, labels, loss);
}

CASE(kyber_polynomial_transforms) {
    const int count = 6144;
    short twiddles[128];
    int power = 65536 % KYBER_PRIME;  // Powers of 17 in Montgomery form, in bit-reversed order.
    for (int exponent = 0; exponent < 128; ++exponent, power = power * 17 % KYBER_PRIME) {
        int reversed = 0;
        for (int bit = 0; bit < 7; ++bit) reversed |= (exponent >> bit & 1) << (6 - bit);
        twiddles[reversed] = short(power);
    }
    check(cudaMemcpyToSymbol(kyber_twiddles, twiddles, sizeof twiddles));
    Buffer<short> polynomials(random_as<short>(count * 256, KYBER_PRIME, 23));
    kyber_transform<<<count, 128>>>(polynomials);
}

CASE(great_circle_matrix) {
    const int rows = 600, columns = 1400;
    Buffer<double> places(2 * (rows + columns), Noise{}), kilometres(rows * columns);
    haversine_matrix<<<dim3(blocks_for(columns, 32), blocks_for(rows, 12)), dim3(32, 12)>>>(
        places.as<double2>(), places.as<double2>() + rows, kilometres, rows, columns);
}
