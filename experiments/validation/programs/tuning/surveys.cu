// Kernels whose loops run for as long as each thread's data demands.
#include <cmath>

#include "../harness.cuh"

namespace {

// Offsets of ragged rows: most are near the shortest, and a few reach the longest.
std::vector<int> long_tailed_offsets(int rows, int shortest, int longest, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> offsets(rows + 1, 0);
    for (int row = 0; row < rows; ++row) {
        double share = (next() % 4096) / 4095.0;
        offsets[row + 1] = offsets[row] + shortest + int((longest - shortest) * share * share * share * share);
    }
    return offsets;
}

__device__ float next_uniform(uint32_t& state) {
    state = state * 747796405u + 2891336453u;
    uint32_t word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return (float(((word >> 22) ^ word) >> 9) + 0.5f) / 8388608.0f;
}

__global__ void composite_rays(const int* offsets, const float4* samples, float4* pixels, int rays) {
    int ray = thread_index();
    if (ray >= rays) return;
    float3 colour = {0, 0, 0};
    float transmittance = 1, step = 0.04f + 0.03f * (ray / 3 % 11);
    for (int at = offsets[ray], end = offsets[ray + 1]; at < end && transmittance > 1e-3f; ++at) {
        float4 sample = samples[at];
        float weight = transmittance * (1 - __expf(-sample.w * step));
        colour.x += weight * sample.x;
        colour.y += weight * sample.y;
        colour.z += weight * sample.z;
        transmittance -= weight;
    }
    pixels[ray] = make_float4(colour.x, colour.y, colour.z, 1 - transmittance);
}

__global__ void softmax_over_edges(const int* offsets, const float* scores, float* weights, int nodes) {
    int node = thread_index() / 32, lane = threadIdx.x % 32;
    if (node >= nodes) return;
    int begin = offsets[node], end = offsets[node + 1];
    float largest = -INFINITY, total = 0;
    for (int edge = begin + lane; edge < end; edge += 32) largest = fmaxf(largest, scores[edge]);
    for (int distance = 16; distance; distance /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, distance));
    for (int edge = begin + lane; edge < end; edge += 32) total += __expf(scores[edge] - largest);
    float scale = 1 / warp_sum(total);
    for (int edge = begin + lane; edge < end; edge += 32) weights[edge] = __expf(scores[edge] - largest) * scale;
}

// Best and Fisher's rejection sampler drives a correlated random walk until it leaves its range.
__global__ void walk_out_of_range(const float* concentrations, const float* radii, int* steps_taken, int animals) {
    int animal = thread_index();
    if (animal >= animals) return;
    float kappa = concentrations[animal], radius = 5 * radii[animals - 1 - animal];
    float tau = 1 + sqrtf(1 + 4 * kappa * kappa), rho = (tau - sqrtf(2 * tau)) / (2 * kappa);
    float envelope = (1 + rho * rho) / (2 * rho), x = 0, y = 0, heading = 0;
    uint32_t state = animal * 2654435761u;
    int steps = 0;
    for (; steps < 48 && x * x + y * y < radius * radius; ++steps) {
        float cosine = 1;
        for (int attempt = 0; attempt < 16; ++attempt) {
            float z = __cosf(3.14159265f * next_uniform(state));
            cosine = __fdividef(1 + envelope * z, envelope + z);
            float c = kappa * (envelope - cosine), u = next_uniform(state);
            if (u < c * (2 - c) || __logf(__fdividef(c, u)) + 1 >= c) break;
        }
        heading += copysignf(acosf(fminf(fmaxf(cosine, -1), 1)), next_uniform(state) - 0.5f);
        x += __cosf(heading);
        y += __sinf(heading);
    }
    steps_taken[animal] = steps;
}

__global__ void return_to_yield_surface(const double* trial, double* plastic_strain, double* stress, int points) {
    constexpr double stiffness = 2400, first_yield = 300, saturation = 260, hardening_rate = 40;
    for (int point = thread_index(); point < points; point += thread_count()) {
        double load = trial[point], equivalent = 420 * load * load * load;
        double before = 0.01 * (plastic_strain[point] - 0.5), increment = 0;
        for (int iteration = 0; iteration < 25; ++iteration) {
            double decay = exp(-hardening_rate * (before + increment));
            double excess = equivalent - stiffness * increment - first_yield - saturation * (1 - decay);
            if (excess < 1e-9) break;
            increment += excess / (stiffness + saturation * hardening_rate * decay);
        }
        plastic_strain[point] = before + increment;
        stress[point] = equivalent - stiffness * increment;
    }
}

constexpr int longest_read = 96;

__global__ void shortest_periods(const int* offsets, const uint8_t* bases, int* periods, int reads) {
    int read = thread_index();
    if (read >= reads) return;
    const uint8_t* text = bases + offsets[read];
    int length = offsets[read + 1] - offsets[read], matched = 0;
    uint8_t border[longest_read];
    border[0] = 0;
    for (int at = 1; at < length; ++at) {
        uint8_t base = text[at];
        while (matched > 0 && text[matched] != base) matched = border[matched - 1];
        if (text[matched] == base) ++matched;
        border[at] = matched;
    }
    periods[read] = length - matched;
}

// Each attribute is a type byte, a length byte that counts both, and a value.
__global__ void find_attribute(const int* offsets, const uint8_t* bytes, uint32_t* hashes, int packets, int wanted) {
    int packet = thread_index();
    if (packet >= packets) return;
    uint32_t hash = 0;
    for (int at = offsets[packet], end = offsets[packet + 1]; at + 2 <= end;) {
        int type = bytes[at], length = bytes[at + 1];
        if (length < 2 || at + length > end) break;
        if (type == wanted) {
            hash = 2166136261u;
            for (int index = 2; index < length; ++index) hash = (hash ^ bytes[at + index]) * 16777619u;
            break;
        }
        at += length;
    }
    hashes[packet] = hash;
}

__device__ float reaction_rate(float conversion, float heat) {
    return (1 - conversion) * __expf(__fdividef(heat * conversion, 1 + 0.15f * conversion));
}

__global__ void integrate_reactors(const float* heats, float2* results, int reactors) {
    int reactor = thread_index();
    if (reactor >= reactors) return;
    float heat = 2.5f * heats[reactor] * heats[reactor], conversion = 0, time = 0, step = 0.002f;
    for (int attempt = 0; attempt < 300 && time < 0.45f && conversion < 0.995f; ++attempt) {
        float first = reaction_rate(conversion, heat), second = reaction_rate(conversion + step * first, heat);
        float error = 0.5f * step * fabsf(second - first);
        if (error <= 2e-4f) {
            conversion += 0.5f * step * (first + second);
            time += step;
        }
        step *= fminf(2, fmaxf(0.2f, 0.9f * rsqrtf(error / 2e-4f + 1e-6f)));
    }
    results[reactor] = make_float2(time, conversion);
}

}  // namespace

CASE(radiance_field_ray_compositing) {
    constexpr int rays = 320 * 180;
    std::vector<int> starts = long_tailed_offsets(rays, 1, 72, 11);
    Buffer<int> offsets(starts);
    Buffer<float> samples(size_t(starts.back()) * 4, Noise{});
    Buffer<float4> pixels(rays);
    composite_rays<<<blocks_for(rays, 128), 128>>>(offsets, samples.as<float4>(), pixels, rays);
}

CASE(graph_attention_edge_softmax) {
    constexpr int nodes = 28000;
    std::vector<int> starts = long_tailed_offsets(nodes, 3, 800, 12);
    Buffer<int> offsets(starts);
    Buffer<float> scores(starts.back(), Noise{}), weights(starts.back());
    softmax_over_edges<<<blocks_for(nodes * 32), 256>>>(offsets, scores, weights, nodes);
}

CASE(foraging_range_exit_times) {
    constexpr int animals = 24000;
    Buffer<float> concentrations(animals, Noise{}), radii(animals, Noise{});
    Buffer<int> steps(animals);
    walk_out_of_range<<<blocks_for(animals, 96), 96>>>(concentrations, radii, steps, animals);
}

CASE(plasticity_return_mapping) {
    constexpr int points = 420000;
    Buffer<double> trial(points, Noise{}), plastic_strain(points, Noise{}), stress(points);
    return_to_yield_surface<<<400, 192>>>(trial, plastic_strain, stress, points);
}

CASE(tandem_repeat_periods) {
    constexpr int reads = 14000;
    std::vector<int> starts = long_tailed_offsets(reads, 12, longest_read, 13);
    std::vector<uint8_t> letters(starts.back());
    std::mt19937 next(14);
    for (int read = 0; read < reads; ++read) {
        int motif = 2 + next() % 9;
        for (int at = starts[read]; at < starts[read + 1]; ++at)
            letters[at] = at - starts[read] >= motif && next() % 24 ? letters[at - motif] : "ACGT"[next() % 4];
    }
    Buffer<int> offsets(starts), periods(reads);
    Buffer<uint8_t> bases(letters);
    shortest_periods<<<blocks_for(reads, 64), 64>>>(offsets, bases, periods, reads);
}

CASE(radius_attribute_search) {
    constexpr int packets = 40000;
    std::vector<int> starts = long_tailed_offsets(packets, 40, 900, 15);
    std::vector<uint8_t> payload(starts.back(), 'a');
    std::mt19937 next(16);
    for (int packet = 0; packet < packets; ++packet)
        for (int at = starts[packet]; at + 2 <= starts[packet + 1];) {
            int length = std::min(next() % 3 ? 6 : int(8 + next() % 48), starts[packet + 1] - at);
            payload[at] = 1 + next() % 32;
            payload[at + 1] = length;
            at += length;
        }
    Buffer<int> offsets(starts);
    Buffer<uint8_t> bytes(payload);
    Buffer<uint32_t> hashes(packets);
    find_attribute<<<blocks_for(packets), 256>>>(offsets, bytes, hashes, packets, 31);
}

CASE(batch_reactor_adaptive_steps) {
    constexpr int reactors = 60000;
    Buffer<float> heats(reactors, Noise{});
    Buffer<float2> results(reactors);
    integrate_reactors<<<blocks_for(reactors, 160), 160>>>(heats, results, reactors);
}
