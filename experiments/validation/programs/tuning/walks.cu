// Loops whose length depends on the data, and ordinary kernels, two of which stream more than the L2 holds.
#include "../harness.cuh"

#include <cuda_fp16.h>

#include <cmath>

namespace {

// Follows the steepest descent from each cell to a pit or the map's edge. Height falls at each step, so it ends.
__global__ void trace_drainage(const float* __restrict__ height, int width, int rows, int* outlet, float* length) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= rows) return;
    const int start = y * width + x;
    float travelled = 0;
    while (x > 0 && y > 0 && x < width - 1 && y < rows - 1) {
        const float* here = height + y * width + x;
        float steepest = 0;
        int step_x = 0, step_y = 0;
        for (int dy = -1; dy <= 1; ++dy)
            for (int dx = -1; dx <= 1; ++dx) {
                if (!dx && !dy) continue;
                float slope = (*here - here[dy * width + dx]) * (dx && dy ? 0.7071f : 1.0f);
                if (slope > steepest) steepest = slope, step_x = dx, step_y = dy;
            }
        if (!step_x && !step_y) break;
        x += step_x, y += step_y;
        travelled += step_x && step_y ? 1.4142f : 1.0f;
    }
    outlet[start] = y * width + x;
    length[start] = travelled;
}

struct alignas(8) Name {
    unsigned char length, letters[23];
};

// Jaro similarity of candidate pairs in record linkage, with the matched letters kept as bit masks.
__global__ void jaro_similarity(const Name* left, const Name* right, int pairs, float* similarity) {
    int pair = thread_index();
    if (pair >= pairs) return;
    const Name a = left[pair], b = right[pair];
    const int reach = max(max(int(a.length), int(b.length)) / 2 - 1, 0);
    unsigned matched_a = 0, matched_b = 0;
    for (int i = 0; i < a.length; ++i) {
        const int last = min(i + reach, b.length - 1);
        for (int j = max(i - reach, 0); j <= last; ++j)
            if (!(matched_b >> j & 1) && a.letters[i] == b.letters[j]) {
                matched_a |= 1u << i, matched_b |= 1u << j;
                break;
            }
    }
    const float matches = __popc(matched_a);
    int swapped = 0;
    for (; matched_a; matched_a &= matched_a - 1, matched_b &= matched_b - 1)
        swapped += a.letters[__ffs(matched_a) - 1] != b.letters[__ffs(matched_b) - 1];
    similarity[pair] = matches ? (matches / a.length + matches / b.length + 1 - 0.5f * swapped / matches) / 3 : 0;
}

// Uniform on (0, 1], so that its logarithm is finite.
__device__ float next_uniform(unsigned& state) {
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return ((state >> 8) + 1) * (1.0f / (1 << 24));
}

// Scatters a photon through two layers of tissue until it leaves or fades, which takes at most 129 steps.
__global__ void walk_photons(const unsigned* seeds, int photons, float skin, float thickness, float4* endings) {
    int photon = thread_index();
    if (photon >= photons) return;
    unsigned state = seeds[photon] | 1;
    float x = 0, y = 0, depth = 0, weight = 1;
    float3 heading = {0, 0, 1};
    while (weight > 0.02f) {
        const bool in_skin = depth < skin;
        float flight = -__logf(next_uniform(state)) * (in_skin ? 0.6f : 1.0f);
        x += flight * heading.x, y += flight * heading.y, depth += flight * heading.z;
        if (depth < 0 || depth > thickness) break;
        weight *= in_skin ? 0.93f : 0.97f;
        float sine, cosine;
        __sincosf(6.2831853f * next_uniform(state), &sine, &cosine);
        heading.z = 2 * next_uniform(state) - 1;
        float across = sqrtf(fmaxf(1 - heading.z * heading.z, 0.0f));
        heading.x = across * cosine, heading.y = across * sine;
    }
    endings[photon] = make_float4(x, y, depth, weight);
}

struct alignas(16) RouteNode {
    int zero, one, next_hop;  // 0 means none
};

// Longest-prefix match of IPv4 addresses in a binary trie.
__global__ void look_up_routes(const RouteNode* __restrict__ trie, const unsigned* addresses, int count,
                               unsigned short* hops) {
    int packet = thread_index();
    if (packet >= count) return;
    unsigned address = addresses[packet];
    int at = 0, best = 0;
    do {
        const RouteNode node = trie[at];
        if (node.next_hop) best = node.next_hop;
        at = address >> 31 ? node.one : node.zero;
        address <<= 1;
    } while (at);
    hops[packet] = best;
}

// Volume-weighted price over a trailing span of time, which holds many more trades during a burst.
__global__ void trailing_price(const long long* times, const float2* trades, int count, long long span, float* mean) {
    int trade = thread_index();
    if (trade >= count) return;
    const long long oldest = times[trade] - span;
    float value = 0, volume = 0;
    for (int i = trade; i >= 0 && times[i] >= oldest; --i) {
        float2 price_and_size = trades[i];
        value += price_and_size.x * price_and_size.y;
        volume += price_and_size.y;
    }
    mean[trade] = value / volume;
}

// Zeroes the off-diagonal element pq of a symmetric 3 x 3 matrix, unless it is negligible already.
__device__ bool jacobi_rotate(double& pp, double& qq, double& pq, double& rp, double& rq) {
    if (fabs(pq) < 1e-13) return false;
    double theta = (qq - pp) / (2 * pq);
    double tangent = copysign(1.0, theta) / (fabs(theta) + sqrt(theta * theta + 1));
    double cosine = rsqrt(tangent * tangent + 1), sine = tangent * cosine, old_rp = rp;
    pp -= tangent * pq, qq += tangent * pq, pq = 0;
    rp = cosine * old_rp - sine * rq, rq = sine * old_rp + cosine * rq;
    return true;
}

// Eigenvalues of MRI diffusion tensors by Jacobi sweeps. Background voxels are diagonal and need none.
__global__ void diagonalise_tensors(const double* tensors, int voxels, double* eigenvalues) {
    int voxel = thread_index();
    if (voxel >= voxels) return;
    const double* in = tensors + voxel;
    double xx = in[0], yy = in[voxels], zz = in[2 * voxels];
    double xy = in[3 * voxels], xz = in[4 * voxels], yz = in[5 * voxels];
    for (int sweep = 0; sweep < 12; ++sweep) {
        bool changed = jacobi_rotate(xx, yy, xy, xz, yz);
        changed |= jacobi_rotate(xx, zz, xz, xy, yz);
        changed |= jacobi_rotate(yy, zz, yz, xy, xz);
        if (!changed) break;
    }
    eigenvalues[voxel] = xx, eigenvalues[voxels + voxel] = yy, eigenvalues[2 * voxels + voxel] = zz;
}

// How many pixels in one direction, up to `room`, resemble the centre.
__device__ int arm_length(const uchar4* centre, int step, int room) {
    const uchar4 own = *centre;
    int length = 0;
    for (; length < min(room, 24); ++length) {
        uchar4 other = centre[(length + 1) * step];
        if (max(abs(other.x - own.x), max(abs(other.y - own.y), abs(other.z - own.z))) > 20) break;
    }
    return length;
}

// The cross-shaped support region of each pixel, over which a stereo matcher later sums its costs.
__global__ void grow_support_arms(const uchar4* __restrict__ image, int width, int height, uchar4* arms) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const uchar4* centre = image + y * width + x;
    arms[y * width + x] = make_uchar4(arm_length(centre, -1, x), arm_length(centre, 1, width - 1 - x),
                                      arm_length(centre, -width, y), arm_length(centre, width, height - 1 - y));
}

struct alignas(16) EightHalves {
    __half2 pairs[4];
};

// A transformer's gated activation, silu(gate) * up, with 16-byte accesses.
__global__ void swiglu(const EightHalves* __restrict__ gate, const EightHalves* __restrict__ up, int count,
                       EightHalves* __restrict__ out) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        EightHalves gates = gate[i], ups = up[i], result;
        for (int pair = 0; pair < 4; ++pair) {
            float2 g = __half22float2(gates.pairs[pair]), u = __half22float2(ups.pairs[pair]);
            result.pairs[pair] = __floats2half2_rn(__fdividef(g.x * u.x, 1 + __expf(-g.x)),
                                                   __fdividef(g.y * u.y, 1 + __expf(-g.y)));
        }
        out[i] = result;
    }
}

// Averages exposures two pixels at a time, leaving out the brightest, which may be a cosmic ray.
__global__ void stack_exposures(const ushort2* frames, int exposures, int pairs, const float2* flat, float2* stacked) {
    int pair = thread_index();
    if (pair >= pairs) return;
    int sum_x = 0, sum_y = 0, peak_x = 0, peak_y = 0;
    for (int exposure = 0; exposure < exposures; ++exposure) {
        ushort2 counts = frames[size_t(exposure) * pairs + pair];
        sum_x += counts.x, sum_y += counts.y;
        peak_x = max(peak_x, int(counts.x)), peak_y = max(peak_y, int(counts.y));
    }
    const float2 gain = flat[pair];
    const float scale = 1.0f / (exposures - 1);
    stacked[pair] = make_float2((sum_x - peak_x) * scale * gain.x, (sum_y - peak_y) * scale * gain.y);
}

__constant__ unsigned sha_round_constants[64], sha_initial_state[8];

__device__ unsigned rotate_right(unsigned word, int by) { return __funnelshift_r(word, word, by); }

// One level of a Merkle tree: a parent is the SHA-256 compression of its two children.
__global__ void hash_merkle_level(const uint4* children, int count, uint4* parents) {
    int parent = thread_index();
    if (parent >= count) return;
    unsigned w[16];
    for (int i = 0; i < 4; ++i) {
        uint4 words = children[4 * parent + i];
        w[4 * i] = words.x, w[4 * i + 1] = words.y, w[4 * i + 2] = words.z, w[4 * i + 3] = words.w;
    }
    const unsigned* first = sha_initial_state;
    unsigned a = first[0], b = first[1], c = first[2], d = first[3];
    unsigned e = first[4], f = first[5], g = first[6], h = first[7];
#pragma unroll
    for (int round = 0; round < 64; ++round) {
        if (round >= 16) {
            unsigned early = w[(round + 1) % 16], late = w[(round + 14) % 16];
            w[round % 16] += (rotate_right(early, 7) ^ rotate_right(early, 18) ^ early >> 3) + w[(round + 9) % 16] +
                             (rotate_right(late, 17) ^ rotate_right(late, 19) ^ late >> 10);
        }
        unsigned choice = h + (rotate_right(e, 6) ^ rotate_right(e, 11) ^ rotate_right(e, 25)) +
                          ((e & f) ^ (~e & g)) + sha_round_constants[round] + w[round % 16];
        unsigned majority =
            (rotate_right(a, 2) ^ rotate_right(a, 13) ^ rotate_right(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + choice, d = c, c = b, b = a, a = choice + majority;
    }
    parents[2 * parent] = make_uint4(a + first[0], b + first[1], c + first[2], d + first[3]);
    parents[2 * parent + 1] = make_uint4(e + first[4], f + first[5], g + first[6], h + first[7]);
}

// Euler steps of the Hodgkin-Huxley membrane, one neuron to a thread, recording every tenth voltage.
__global__ void integrate_neurons(const float* stimulus, int neurons, int steps, float dt, float* voltages) {
    int neuron = thread_index();
    if (neuron >= neurons) return;
    const float current = 10 * stimulus[neuron];
    float v = -65, m = 0.053f, h = 0.596f, n = 0.318f;
    for (int step = 0; step < steps; ++step) {
        float open_m = 0.1f * (v + 40) / -expm1f(-0.1f * (v + 40)), close_m = 4 * expf(-0.0556f * (v + 65));
        float open_h = 0.07f * expf(-0.05f * (v + 65)), close_h = 1 / (1 + expf(-0.1f * (v + 35)));
        float open_n = 0.01f * (v + 55) / -expm1f(-0.1f * (v + 55)), close_n = 0.125f * expf(-0.0125f * (v + 65));
        m += dt * (open_m * (1 - m) - close_m * m);
        h += dt * (open_h * (1 - h) - close_h * h);
        n += dt * (open_n * (1 - n) - close_n * n);
        v += dt * (current - 120 * m * m * m * h * (v - 50) - 36 * n * n * n * n * (v + 77) - 0.3f * (v + 54.4f));
        if (step % 10 == 0) voltages[step / 10 * neurons + neuron] = v;
    }
}

constexpr int scan_views = 180, scan_detectors = 367, slice_side = 256;  // the detector spans the slice's diagonal
__constant__ float2 view_directions[scan_views];

// Parallel-beam CT backprojection with linear interpolation.
__global__ void backproject(const float* __restrict__ sinogram, float* slice) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    const float x = column - 0.5f * (slice_side - 1), y = row - 0.5f * (slice_side - 1);
    float sum = 0;
    for (int view = 0; view < scan_views; ++view) {
        float position = x * view_directions[view].x + y * view_directions[view].y + scan_detectors / 2;
        int detector = int(position);
        const float* readings = sinogram + view * scan_detectors + detector;
        sum += readings[0] + (position - detector) * (readings[1] - readings[0]);
    }
    slice[row * slice_side + column] = sum * (3.14159265f / scan_views);
}

}  // namespace

CASE(drainage_paths) {
    const int width = 400, rows = 320;
    std::vector<float> terrain(width * rows);
    for (int y = 0; y < rows; ++y)
        for (int x = 0; x < width; ++x)
            terrain[y * width + x] = 30 * std::sin(0.15f * x + 0.03f * y) + 24 * std::sin(0.17f * y) +
                                     9 * std::sin(0.07f * x - 0.23f * y) + noise<float>()[y * width + x];
    Buffer<float> height(terrain), length(width * rows);
    Buffer<int> outlet(width * rows);
    trace_drainage<<<dim3(width / 16, rows / 16), dim3(16, 16)>>>(height, width, rows, outlet, length);
}

CASE(jaro_name_matching) {
    const int pairs = 60000;
    std::mt19937 next(11);
    auto random_name = [&] {
        Name name{};
        name.length = 5 + next() % 9;
        if (next() % 4 == 0) name.length += next() % 10;  // double-barrelled
        for (int i = 0; i < name.length; ++i) name.letters[i] = 'a' + next() % 18;
        return name;
    };
    std::vector<Name> firsts(pairs), seconds(pairs);
    for (int i = 0; i < pairs; ++i) {
        firsts[i] = random_name();
        seconds[i] = next() % 3 ? random_name() : firsts[i];
        std::swap(seconds[i].letters[2], seconds[i].letters[3]);  // a typing error
    }
    Buffer<Name> left(firsts), right(seconds);
    Buffer<float> similarity(pairs);
    jaro_similarity<<<blocks_for(pairs, 128), 128>>>(left, right, pairs, similarity);
}

CASE(tissue_photon_walks) {
    const int photons = 40000;
    Buffer<int> seeds(random_integers(photons, 1u << 31, 12));
    Buffer<float4> endings(photons);
    walk_photons<<<blocks_for(photons, 64), 64>>>(seeds.as<unsigned>(), photons, 1.0f, 14.0f, endings);
}

CASE(route_prefix_trie) {
    const int routes = 40000, packets = 160000;
    std::mt19937 next(13);
    std::vector<RouteNode> nodes(1);
    std::vector<unsigned> prefixes(routes), destinations(packets);
    for (unsigned& prefix : prefixes) {
        prefix = next();
        int bits = next() % 2 ? 24 : 12 + next() % 12, at = 0;
        for (int bit = 0; bit < bits; ++bit) {
            int& child = prefix << bit >> 31 ? nodes[at].one : nodes[at].zero;
            if (!child) child = int(nodes.size());
            at = child;
            if (at == int(nodes.size())) nodes.push_back({});
        }
        nodes[at].next_hop = 1 + next() % 200;
    }
    for (unsigned& address : destinations) {
        address = next();
        if (next() % 4) address = prefixes[next() % routes] ^ (address & 255);  // most traffic has a route
    }
    Buffer<RouteNode> trie(nodes);
    Buffer<unsigned> addresses(destinations);
    Buffer<unsigned short> hops(packets);
    look_up_routes<<<blocks_for(packets, 192), 192>>>(trie, addresses, packets, hops);
}

CASE(trailing_window_prices) {
    const int count = 180000;
    const unsigned longest_gaps[] = {6, 20, 60, 200};
    std::mt19937 next(14);
    std::vector<long long> stamps(count);
    long long now = 1700000000000;
    unsigned longest_gap = 60;
    for (long long& stamp : stamps) {
        if (next() % 100 == 0) longest_gap = longest_gaps[next() % 4];
        stamp = now += 1 + next() % longest_gap;
    }
    Buffer<long long> times(stamps);
    Buffer<float> trades(2 * count, Noise{}), mean(count);
    trailing_price<<<blocks_for(count), 256>>>(times, trades.as<float2>(), count, 1000, mean);
}

CASE(diffusion_tensor_jacobi) {
    const int voxels = 64 * 64 * 40;
    std::vector<double> components(6 * voxels);
    const std::vector<int> random = random_integers(6 * voxels, 1000, 15);
    for (int voxel = 0; voxel < voxels; ++voxel) {
        const int x = voxel % 64 - 32, y = voxel / 64 % 64 - 32;
        const double coupling = x * x + y * y > 29 * 29 ? 0 : voxel % 7 < 3 ? 6e-4 : 1e-6;
        for (int part = 0; part < 6; ++part) {
            const int at = part * voxels + voxel;
            components[at] = part < 3 ? 1 + 1e-3 * random[at] : coupling * (random[at] - 500);
        }
    }
    Buffer<double> tensors(components), eigenvalues(3 * voxels);
    diagonalise_tensors<<<blocks_for(voxels, 160), 160>>>(tensors, voxels, eigenvalues);
}

CASE(stereo_support_arms) {
    const int width = 512, height = 288;
    const std::vector<int> colours = random_integers(4096, 1 << 24, 16), grain = random_integers(width * height, 23);
    std::vector<uchar4> pixels(width * height);
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < width; ++x) {
            // Slanted patches, small on the left and large on the right.
            const int side = 7 + x / 128 * 11, colour = colours[((x + y / 3) / side * 67 + (y + x / 5) / side) % 4096];
            pixels[y * width + x] =
                make_uchar4((colour & 127) + grain[y * width + x], colour >> 8 & 255, colour >> 16, 255);
        }
    Buffer<uchar4> image(pixels), arms(width * height);
    grow_support_arms<<<dim3(width / 32, height / 4), dim3(32, 4)>>>(image, width, height, arms);
}

CASE(swiglu_activation) {
    const int values = 1024 * 14336;
    Buffer<__half> gate(values, Noise{}), up(values, Noise{}), out(values);
    swiglu<<<132 * 8, 512>>>(gate.as<EightHalves>(), up.as<EightHalves>(), values / 8, out.as<EightHalves>());
}

CASE(telescope_frame_stacking) {
    const int pixels = 2048 * 1024, exposures = 16;
    Buffer<float> frames(size_t(exposures) * pixels / 2, Noise{});  // any bits will do as counts
    Buffer<float> flat(pixels, Noise{}), stacked(pixels);
    stack_exposures<<<blocks_for(pixels / 2), 256>>>(frames.as<ushort2>(), exposures, pixels / 2, flat.as<float2>(),
                                                     stacked.as<float2>());
}

CASE(sha256_merkle_level) {
    const int count = 160 * K;
    // SHA-256's constants are the fractional parts of the roots of the first primes.
    auto fraction = [](double root) { return unsigned((root - std::floor(root)) * 4294967296.0); };
    unsigned rounds[64], initial[8];
    for (int candidate = 2, found = 0; found < 64; ++candidate) {
        int divisor = 2;
        while (candidate % divisor) ++divisor;
        if (divisor < candidate) continue;
        if (found < 8) initial[found] = fraction(std::sqrt(double(candidate)));
        rounds[found++] = fraction(std::cbrt(double(candidate)));
    }
    check(cudaMemcpyToSymbol(sha_round_constants, rounds, sizeof rounds));
    check(cudaMemcpyToSymbol(sha_initial_state, initial, sizeof initial));
    Buffer<float> children(16 * count, Noise{});
    Buffer<uint4> parents(2 * count);
    hash_merkle_level<<<blocks_for(count, 128), 128>>>(children.as<uint4>(), count, parents);
}

CASE(hodgkin_huxley_neurons) {
    const int neurons = 10000, steps = 100;
    Buffer<float> stimulus(neurons, Noise{}), voltages(steps / 10 * neurons);
    integrate_neurons<<<blocks_for(neurons, 128), 128>>>(stimulus, neurons, steps, 0.02f, voltages);
}

CASE(ct_backprojection) {
    float2 directions[scan_views];
    for (int view = 0; view < scan_views; ++view) {
        const float angle = 3.14159265f * view / scan_views;
        directions[view] = make_float2(std::cos(angle), std::sin(angle));
    }
    check(cudaMemcpyToSymbol(view_directions, directions, sizeof directions));
    Buffer<float> sinogram(scan_views * scan_detectors, Noise{}), slice(slice_side * slice_side);
    backproject<<<dim3(slice_side / 16, slice_side / 8), dim3(16, 8)>>>(sinogram, slice);
}
