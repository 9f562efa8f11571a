// Data read again and again from the L1 at awkward strides, and two ordinary kernels.
#include "../harness.cuh"

namespace {

// Each thread steps a distribution through its own 6 x 6 transition matrix.
__global__ void advance_chains(const float* transitions, int steps, float* history) {
    const float* matrix = transitions + 36 * thread_index();
    float state[6] = {1, 0, 0, 0, 0, 0};
    for (int step = 0; step < steps; ++step) {
        float next[6] = {}, total = 0;
        for (int from = 0; from < 6; ++from)
            for (int to = 0; to < 6; ++to) next[to] += state[from] * matrix[6 * from + to];
        for (float share : next) total += share;
        for (int to = 0; to < 6; ++to) state[to] = __fdividef(next[to], total);
        history[step * thread_count() + thread_index()] = state[0];
    }
}

// The rank of each score in a student's row.
__global__ void rank_scores(const float* scores, int subjects, int* ranks) {
    const float* row = scores + subjects * thread_index();
    for (int subject = 0; subject < subjects; ++subject) {
        int better = 0;
        for (int other = 0; other < subjects; ++other) better += row[other] > row[subject];
        ranks[subject * thread_count() + thread_index()] = better;
    }
}

// Maximum over overlapping square windows of a single-channel image.
__global__ void pool_windows(const float* image, int pitch, int window, int stride, float* pooled) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    const float* corner = image + (y * pitch + x) * stride;
    float largest = 0;
    for (int row = 0; row < window; ++row)
        for (int column = 0; column < window; ++column) largest = fmaxf(largest, corner[row * pitch + column]);
    pooled[y * gridDim.x * blockDim.x + x] = largest;
}

// Each thread counts the crossings of a ray from each probe with its own polygon.
__global__ void test_fences(const float2* vertices, int corners, const float2* probes, int probe_count, int* inside) {
    const float2* polygon = vertices + corners * thread_index();
    int held = 0;
    for (int i = 0; i < probe_count; ++i) {
        float2 probe = probes[i], from = polygon[corners - 1];
        bool odd = false;
        for (int corner = 0; corner < corners; ++corner) {
            float2 to = polygon[corner];
            float side = (to.x - from.x) * (probe.y - from.y) - (to.y - from.y) * (probe.x - from.x);
            odd ^= ((from.y > probe.y) != (to.y > probe.y)) & ((side > 0) == (to.y > from.y));
            from = to;
        }
        held += odd;
    }
    inside[thread_index()] = held;
}

// Each thread evaluates its own Chebyshev series at several times, by Clenshaw's recurrence.
__global__ void evaluate_orbits(const double* coefficients, int terms, int times, double* positions) {
    const double* series = coefficients + terms * thread_index();
    for (int tick = 0; tick < times; ++tick) {
        double time = -0.9 + 0.1 * tick, last = 0, before_last = 0;
        for (int term = terms - 1; term > 0; --term) {
            double next = 2 * time * last - before_last + series[term];
            before_last = last;
            last = next;
        }
        positions[tick * thread_count() + thread_index()] = time * last - before_last + series[0];
    }
}

// Lanes take different gallery rows, and a block compares them all with its own few queries.
__global__ void compare_fingerprints(const unsigned* gallery, const unsigned* queries, int words, int per_block,
                                     float* similarity) {
    const unsigned* candidate = gallery + words * threadIdx.x;
    for (int query = blockIdx.x * per_block; query < (blockIdx.x + 1) * per_block; ++query) {
        int both = 0, either = 1;
        for (int word = 0; word < words; ++word) {
            unsigned left = candidate[word], right = queries[query * words + word];
            both += __popc(left & right);
            either += __popc(left | right);
        }
        similarity[query * blockDim.x + threadIdx.x] = float(both) / either;
    }
}

// A full Haar decomposition of each run of 1,024 samples, in shared memory.
__global__ void haar_transform(const float* samples, float* coefficients) {
    __shared__ float averages[1024];
    int first = blockIdx.x * 1024, i = threadIdx.x;
    averages[i] = samples[first + i];
    averages[i + 512] = samples[first + i + 512];
    for (int half = 512; half; half /= 2) {
        __syncthreads();
        float even = 0, odd = 0;
        if (i < half) even = averages[2 * i], odd = averages[2 * i + 1];
        __syncthreads();
        if (i < half) {
            averages[i] = 0.70710678f * (even + odd);
            coefficients[first + half + i] = 0.70710678f * (even - odd);
        }
    }
    if (i == 0) coefficients[first] = averages[0];
}

// Composites a premultiplied layer over a background and maps the result to 8 bits a channel.
__global__ void composite_layers(const float4* front, const float4* back, uchar4* screen) {
    float4 top = front[thread_index()], bottom = back[thread_index()];
    float through = 1 - __saturatef(top.w - 0.5f);
    auto shown = [through](float upper, float lower) {
        float light = upper + through * lower;
        return (unsigned char)(255 * __powf(__fdividef(light, 1 + light), 0.4545f));
    };
    screen[thread_index()] = {shown(top.x, bottom.x), shown(top.y, bottom.y), shown(top.z, bottom.z), 255};
}

}  // namespace

CASE(markov_chains_6_states) {
    constexpr size_t chains = 24 * K, steps = 20;
    Buffer<float> transitions(36 * chains, Noise{}), history(steps * chains);
    advance_chains<<<chains / 96, 96>>>(transitions, steps, history);
}

CASE(score_ranks_26_subjects) {
    constexpr size_t students = 32 * K, subjects = 26;
    Buffer<float> scores(students * subjects, Noise{});
    Buffer<int> ranks(students * subjects);
    rank_scores<<<students / 128, 128>>>(scores, subjects, ranks);
}

CASE(max_pool_stride_6) {
    constexpr size_t width = 256, height = 192, window = 18, stride = 6, pitch = width * stride + window + 1;
    Buffer<float> image(pitch * (height * stride + window), Noise{}), pooled(width * height);
    pool_windows<<<dim3(width / 32, height / 4), dim3(32, 4)>>>(image, pitch, window, stride, pooled);
}

CASE(geofences_22_corners) {
    constexpr size_t fences = 16 * K, corners = 22, probe_count = 20;
    Buffer<float> vertices(2 * fences * corners, Noise{}), probes(2 * probe_count, Noise{});
    Buffer<int> inside(fences);
    test_fences<<<fences / 64, 64>>>(vertices.as<float2>(), corners, probes.as<float2>(), probe_count, inside);
}

CASE(chebyshev_ephemeris) {
    constexpr size_t series = 30 * K, terms = 28, times = 18;
    Buffer<double> coefficients(series * terms, Noise{}), positions(series * times);
    evaluate_orbits<<<series / 128, 128>>>(coefficients, terms, times, positions);
}

CASE(tanimoto_fingerprints) {
    constexpr size_t candidates = 256, words = 40, blocks = 250, per_block = 5;
    Buffer<int> gallery(random_integers(candidates * words, 1u << 31, 301));
    Buffer<int> queries(random_integers(blocks * per_block * words, 1u << 31, 302));
    Buffer<float> similarity(blocks * per_block * candidates);
    compare_fingerprints<<<blocks, candidates>>>(gallery.as<unsigned>(), queries.as<unsigned>(), words, per_block,
                                                 similarity);
}

CASE(haar_wavelets) {
    constexpr size_t runs = 1536;
    Buffer<float> samples(runs * K, Noise{}), coefficients(runs * K);
    haar_transform<<<runs, 512>>>(samples, coefficients);
}

CASE(layer_compositing) {
    constexpr size_t pixels = 1280 * 960;
    Buffer<float> front(4 * pixels, Noise{}), back(4 * pixels, Noise{});
    Buffer<uchar4> screen(pixels);
    composite_layers<<<pixels / 256, 256>>>(front.as<float4>(), back.as<float4>(), screen);
}
