// Loops whose lengths differ by lane, warp or block, then awkward strides and a stream larger than the L2.
#include "../harness.cuh"

namespace {

// Mostly from `low` to `usual`; one draw in `rarity` is from `usual` to `high` instead.
int long_tailed(std::mt19937& next, int low, int usual, int high, unsigned rarity) {
    if (next() % rarity == 0) return usual + int(next() % (high - usual + 1));
    return low + int(next() % (usual - low + 1));
}

// Where each of `count` lists of long-tailed length starts, followed by where the last one ends.
std::vector<int> list_starts(int count, int low, int usual, int high, unsigned rarity, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> starts(count + 1, 0);
    for (int i = 0; i < count; ++i) starts[i + 1] = starts[i] + long_tailed(next, low, usual, high, rarity);
    return starts;
}

constexpr int longest_loan = 480;

// Writes each loan's balance, month by month, until the loan is paid off.
__global__ void amortize(const double* principals, const double* rates, const double* payments, float* balances,
                         int* terms, int loans) {
    int loan = thread_index();
    if (loan >= loans) return;
    double balance = principals[loan], rate = rates[loan], payment = payments[loan];
    int month = 0;
    for (; balance > 0 && month < longest_loan; ++month) {
        balance += rint(balance * rate) - payment;
        balances[month * loans + loan] = float(fmax(balance, 0.0));
    }
    terms[loan] = month;
}

// Gives each id a distinct alias below `limit` by applying a 22-bit Feistel permutation until one comes out.
__global__ void pseudonymize(unsigned* aliases, int count, unsigned limit, unsigned key) {
    int id = thread_index();
    if (id >= count) return;
    unsigned left = id >> 11, right = id & 2047;
    do {
        for (unsigned round = 1; round <= 4; ++round) {
            unsigned mixed = left ^ (((right ^ (key * round)) * 0x9E3779B1u) >> 21);
            left = right;
            right = mixed;
        }
    } while ((left << 11 | right) >= limit);
    aliases[id] = left << 11 | right;
}

// A warp finds the first word at which two versions of a page differ.
__global__ void first_difference(const int* before, const int* after, int* positions, int words) {
    int page = thread_index() / 32, lane = threadIdx.x % 32, position = words;
    for (int start = 0; start < words; start += 32) {
        int at = page * words + start + lane;
        unsigned differing = __ballot_sync(~0u, before[at] != after[at]);
        if (differing) {
            position = start + __ffs(differing) - 1;
            break;
        }
    }
    if (lane == 0) positions[page] = position;
}

// A block advances one insulated 16 by 16 patch by as many heat steps as its refinement level asks for.
__global__ void subcycle_patches(float* temperatures, const int* substeps) {
    __shared__ float patch[2][16][17];
    int x = threadIdx.x % 16, y = threadIdx.x / 16, steps = substeps[blockIdx.x];
    float value = temperatures[thread_index()];
    for (int step = 0; step < steps; ++step) {
        auto& now = patch[step & 1];
        now[y][x] = value;
        __syncthreads();
        float around = now[y][max(x - 1, 0)] + now[y][min(x + 1, 15)] + now[max(y - 1, 0)][x] + now[min(y + 1, 15)][x];
        value += 0.2f * (around - 4 * value);
    }
    temperatures[thread_index()] = value;
}

constexpr int longest_profile = 64;

// Counts the corners of each height profile's upper convex hull, which is kept on a private stack.
__global__ void upper_hulls(const int* starts, const float* heights, int* corners) {
    int profile = thread_index(), first = starts[profile], length = starts[profile + 1] - first, size = 0;
    float2 hull[longest_profile];
    for (int i = 0; i < length; ++i) {
        float2 point = make_float2(float(i), heights[first + i]);
        while (size >= 2) {
            float2 a = hull[size - 2], b = hull[size - 1];
            if ((b.x - a.x) * (point.y - a.y) < (b.y - a.y) * (point.x - a.x)) break;
            --size;
        }
        hull[size++] = point;
    }
    corners[profile] = size;
}

constexpr int heap_size = 15, heap_block = 64;

// Finds each query's 15th best score with a min-heap of its own in shared memory.
__global__ void shortlist_cutoffs(const int* starts, const float* scores, float* cutoffs) {
    __shared__ float heaps[heap_size][heap_block];
    int query = thread_index(), own = threadIdx.x;
    for (int node = 0; node < heap_size; ++node) heaps[node][own] = 0;
    for (int i = starts[query], end = starts[query + 1]; i < end; ++i) {
        float score = scores[i];
        if (score <= heaps[0][own]) continue;
        int node = 0;
        while (2 * node + 2 < heap_size) {
            float left = heaps[2 * node + 1][own], right = heaps[2 * node + 2][own];
            if (score <= fminf(left, right)) break;
            heaps[node][own] = fminf(left, right);
            node = 2 * node + (left < right ? 1 : 2);
        }
        heaps[node][own] = score;
    }
    cutoffs[query] = heaps[0][own];
}

__device__ float next_uniform(unsigned& state) {
    state = state * 747796405u + 2891336453u;
    return float((state >> 8) + 1) * (1.0f / (1 << 24));
}

// Totals each policy's claims, drawing their sizes from a gamma distribution by two nested rejection loops.
__global__ void total_claims(const int* claim_counts, const float* shapes, float* totals) {
    int policy = thread_index();
    unsigned state = policy * 2654435761u + 17;
    float d = shapes[policy] + 2.0f / 3, c = rsqrtf(9 * d), total = 0;
    for (int left = claim_counts[policy]; left > 0;) {
        float u, radius;
        do {
            u = 2 * next_uniform(state) - 1;
            float v = 2 * next_uniform(state) - 1;
            radius = u * u + v * v;
        } while (radius >= 1 || radius == 0);
        float normal = u * sqrtf(-2 * __logf(radius) / radius), root = 1 + c * normal, cube = root * root * root;
        if (root > 0 && __logf(next_uniform(state)) < 0.5f * normal * normal + d * (1 - cube + __logf(cube))) {
            total += d * cube;
            --left;
        }
    }
    totals[policy] = total;
}

__device__ int edge_side(int2 from, int2 to, int x, int y) {
    return (to.x - from.x) * (y - from.y) - (to.y - from.y) * (x - from.x);
}

// Counts the pixels that each triangle covers, leaving a row of its bounding box once past the covered span.
__global__ void count_covered(const int2* vertices, int* covered, int triangles) {
    int triangle = thread_index(), count = 0;
    if (triangle >= triangles) return;
    int2 a = vertices[3 * triangle], b = vertices[3 * triangle + 1], c = vertices[3 * triangle + 2];
    int left = min(a.x, min(b.x, c.x)), right = max(a.x, max(b.x, c.x)), bottom = max(a.y, max(b.y, c.y));
    if (edge_side(a, b, c.x, c.y) > 0) {
        for (int y = min(a.y, min(b.y, c.y)); y <= bottom; ++y) {
            int before = count;
            for (int x = left; x <= right; ++x) {
                if ((edge_side(a, b, x, y) | edge_side(b, c, x, y) | edge_side(c, a, x, y)) >= 0) ++count;
                else if (count > before) break;
            }
        }
    }
    covered[triangle] = count;
}

// Percent-encodes each string into a slot three times as long as the string.
__global__ void percent_encode(const int* starts, const uint8_t* text, uint8_t* encoded, int* lengths) {
    int string = thread_index(), first = starts[string], end = starts[string + 1], out = 3 * first;
    for (int i = first; i < end; ++i) {
        int letter = text[i];
        if (letter >= 'a' && letter <= 'z') {
            encoded[out++] = letter;
        } else if (letter == ' ') {
            encoded[out++] = '+';
        } else {
            encoded[out++] = '%';
            for (int shift = 4; shift >= 0; shift -= 4) {
                int digit = letter >> shift & 15;
                encoded[out++] = digit < 10 ? '0' + digit : 'A' + digit - 10;
            }
        }
    }
    lengths[string] = out - 3 * first;
}

// A thread turns one row of weights into a cumulative distribution: one pass to total it and one to write it.
__global__ void cumulative_rows(const float* __restrict__ weights, float* __restrict__ cumulative, int width) {
    int first = thread_index() * width;
    float total = 0, running = 0;
    for (int i = 0; i < width; ++i) total += weights[first + i];
    float scale = 1 / total;
    for (int i = 0; i < width; ++i) {
        running += weights[first + i];
        cumulative[first + i] = running * scale;
    }
}

struct Parcel {
    float position[3], velocity[3], temperature, mass, drag;
    uint16_t age, cell;
    uint8_t phase, bounces, source, flags;
};
static_assert(sizeof(Parcel) == 44);

// Advances spray parcels in place, member by member.
__global__ void advance_parcels(Parcel* parcels, int count, float step) {
    int i = thread_index();
    if (i >= count) return;
    Parcel& parcel = parcels[i];
    for (int axis = 0; axis < 3; ++axis) {
        parcel.velocity[axis] *= 1 - step * parcel.drag;
        parcel.position[axis] += step * parcel.velocity[axis];
    }
    parcel.temperature += step * (2 - parcel.temperature);
    parcel.mass *= 1 - step * parcel.temperature;
    parcel.age += 1;
    parcel.phase = parcel.temperature > 1;
    parcel.bounces += parcel.position[2] > 1.4f;
}

// The largest less the smallest value in each 5 by 5 window of a byte image whose rows are not aligned.
__global__ void morphological_gradient(const uint8_t* image, uint8_t* gradient, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width - 4 || y >= height - 4) return;
    int lowest = 255, highest = 0;
    for (int down = 0; down < 5; ++down) {
        const uint8_t* row = image + (y + down) * width + x;
        for (int across = 0; across < 5; ++across) {
            lowest = min(lowest, int(row[across]));
            highest = max(highest, int(row[across]));
        }
    }
    gradient[(y + 2) * width + x + 2] = highest - lowest;
}

// Rounds floating-point samples to 16-bit PCM with a gain, four to a thread.
__global__ void to_pcm(const float4* samples, short4* pcm, float gain) {
    auto level = [gain](float sample) { return short(max(-32768, min(32767, __float2int_rn(sample * gain)))); };
    int i = thread_index();
    float4 four = samples[i];
    pcm[i] = make_short4(level(four.x), level(four.y), level(four.z), level(four.w));
}

}  // namespace

CASE(amortization_schedules) {
    constexpr int loans = 28000;
    std::mt19937 next(101);
    std::vector<double> cents(loans), monthly(loans), instalments(loans);
    for (int i = 0; i < loans; ++i) {
        int term = long_tailed(next, 4, 24, longest_loan, 32);
        cents[i] = 500000 + next() % 20000000;
        monthly[i] = (20 + next() % 60) / 10000.0;
        double growth = 1;
        for (int month = 0; month < term; ++month) growth *= 1 + monthly[i];
        instalments[i] = double(int(cents[i] * monthly[i] * growth / (growth - 1)) + 2);
    }
    Buffer<double> principals(cents), rates(monthly), payments(instalments);
    Buffer<float> balances(size_t(loans) * longest_loan);
    Buffer<int> terms(loans);
    amortize<<<blocks_for(loans, 128), 128>>>(principals, rates, payments, balances, terms, loans);
}

CASE(cycle_walking_pseudonyms) {
    constexpr int ids = 180000;
    Buffer<unsigned> aliases(ids);
    pseudonymize<<<blocks_for(ids, 512), 512>>>(aliases, ids, 250000, 0x5BD1E995u);
}

CASE(snapshot_first_differences) {
    constexpr int pages = 1200, words = 1536;
    std::mt19937 next(103);
    std::vector<int> old_words = random_integers(pages * words, 1 << 30, 203), new_words = old_words;
    for (int page = 0; page < pages; ++page) new_words[page * words + long_tailed(next, 0, 300, words - 1, 8)] ^= 1;
    Buffer<int> before(old_words), after(new_words), positions(pages);
    first_difference<<<pages / 6, 6 * 32>>>(before, after, positions, words);
}

CASE(subcycled_heat_patches) {
    constexpr int patches = 2600;
    std::mt19937 next(104);
    std::vector<int> steps(patches, 4);
    for (int& count : steps)
        while (count < 256 && next() % 5 < 2) count *= 2;
    Buffer<int> substeps(steps);
    Buffer<float> temperatures(patches * 256, Noise{});
    subcycle_patches<<<patches, 256>>>(temperatures, substeps);
}

CASE(profile_upper_hulls) {
    constexpr int profiles = 120 * 32;
    std::vector<int> offsets = list_starts(profiles, 8, 36, longest_profile, 6, 105);
    Buffer<int> starts(offsets), corners(profiles);
    Buffer<float> heights(offsets.back(), Noise{});
    upper_hulls<<<profiles / 32, 32>>>(starts, heights, corners);
}

CASE(shortlist_min_heaps) {
    constexpr int queries = 26 * heap_block;
    std::vector<int> offsets = list_starts(queries, 16, 60, 110, 8, 106);
    Buffer<int> starts(offsets);
    Buffer<float> scores(offsets.back(), Noise{}), cutoffs(queries);
    shortlist_cutoffs<<<queries / heap_block, heap_block>>>(starts, scores, cutoffs);
}

CASE(gamma_claim_totals) {
    constexpr int policies = 200 * 384;
    std::mt19937 next(107);
    std::vector<int> counts(policies);
    for (int& count : counts) count = long_tailed(next, 0, 6, 60, 50);
    Buffer<int> claim_counts(counts);
    Buffer<float> shapes(policies, Noise{}), totals(policies);
    total_claims<<<policies / 384, 384>>>(claim_counts, shapes, totals);
}

CASE(triangle_pixel_coverage) {
    constexpr int triangles = 100000;
    std::mt19937 next(108);
    std::vector<int2> points(3 * triangles);
    for (int i = 0; i < triangles; ++i) {
        int size = long_tailed(next, 3, 12, 44, 24), x = next() % 1920, y = next() % 1080;
        for (int corner = 0; corner < 3; ++corner) {
            points[3 * i + corner].x = x + next() % size;
            points[3 * i + corner].y = y + next() % size;
        }
    }
    Buffer<int2> vertices(points);
    Buffer<int> covered(triangles);
    count_covered<<<blocks_for(triangles), 256>>>(vertices, covered, triangles);
}

CASE(percent_encoded_queries) {
    constexpr int strings = 112 * 96;
    std::mt19937 next(109);
    std::vector<int> offsets = list_starts(strings, 4, 36, 200, 16, 209);
    std::vector<uint8_t> letters(offsets.back());
    for (uint8_t& letter : letters) {
        unsigned kind = next() % 100;
        letter = uint8_t(kind < 80 ? 'a' + next() % 26 : kind < 92 ? ' ' : 128 + next() % 128);
    }
    Buffer<int> starts(offsets), lengths(strings);
    Buffer<uint8_t> text(letters), encoded(3 * letters.size());
    percent_encode<<<strings / 96, 96>>>(starts, text, encoded, lengths);
}

CASE(cumulative_weights_64_wide) {
    constexpr int rows = 24 * K, width = 64;
    Buffer<float> weights(rows * width, Noise{}), cumulative(rows * width);
    cumulative_rows<<<rows / 64, 64>>>(weights, cumulative, width);
}

CASE(spray_parcels_44_bytes) {
    constexpr int count = 300000;
    Buffer<float> words(count * sizeof(Parcel) / sizeof(float), Noise{});
    advance_parcels<<<blocks_for(count, 320), 320>>>(words.as<Parcel>(), count, 0.01f);
}

CASE(morphological_gradient_2047_wide) {
    constexpr int width = 2047, height = 1403;
    Buffer<float> pixels(width * height / sizeof(float) + 1, Noise{});
    Buffer<uint8_t> gradient(width * height);
    dim3 grid(blocks_for(width - 4, 32), blocks_for(height - 4, 32));
    morphological_gradient<<<grid, dim3(32, 32)>>>(pixels.as<uint8_t>(), gradient, width, height);
}

CASE(float_audio_to_pcm) {
    constexpr size_t count = 20 * M;
    Buffer<float> samples(count, Noise{});
    Buffer<short4> pcm(count / 4);
    to_pcm<<<blocks_for(count / 4, 128), 128>>>(samples.as<float4>(), pcm, 24000.0f);
}
