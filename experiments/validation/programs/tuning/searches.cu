// Searches and decoders whose loops depend on their data, and index builders that scatter integer atomics.
#include "../harness.cuh"

#include <cmath>
#include <numeric>

namespace {

// Adds a word and a space, early words more often than late ones.
void append_word(std::vector<char>& text, std::mt19937& next) {
    static const std::string words[] = {
        "the", "of", "and", "to", "final", "regular", "special", "requests", "orders", "ship", "quickly", "pending",
        "accounts", "express", "deposits", "above", "blue", "packages", "sleep", "carefully", "unusual", "ideas",
        "Monday", "freight", "even", "bold", "invoice", "42", "was", "held,", "by", "customs."};
    const uint32_t draw = uint32_t(next());
    const std::string& word = words[std::min(draw % 32, draw / 32 % 32)];
    text.insert(text.end(), word.begin(), word.end());
    text.push_back(' ');
}

std::vector<char> prose(size_t length, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<char> text;
    text.reserve(length + 16);
    while (text.size() < length) append_word(text, next);
    text.resize(length);
    return text;
}

__constant__ char like_pattern[] = "%special%re_uests%";

// SQL's LIKE, a thread a row. A mismatch goes back to the last % and lets it take one more letter.
__global__ void match_like(const char* text, const int* offsets, int rows, uint8_t* matches) {
    int row = thread_index();
    if (row >= rows) return;
    const int end = offsets[row + 1];
    int at = offsets[row], in_pattern = 0, after_wildcard = -1, resume = 0;
    while (at < end) {
        const char wanted = like_pattern[in_pattern];
        if (wanted == '%') {
            after_wildcard = ++in_pattern;
            resume = at;
        } else if (wanted != 0 && (wanted == '_' || wanted == text[at])) {
            ++in_pattern;
            ++at;
        } else if (after_wildcard >= 0) {
            in_pattern = after_wildcard;
            at = ++resume;
        } else {
            break;
        }
    }
    while (like_pattern[in_pattern] == '%') ++in_pattern;
    matches[row] = at == end && like_pattern[in_pattern] == 0;
}

constexpr int world_side = 128, world_height = 64;

// Walks each pixel's ray from voxel to voxel until it meets a solid one or leaves the world.
__global__ void cast_rays(const uint8_t* __restrict__ voxels, float3 eye, int width, int height, uchar4* image) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    const float across = (2 * column + 1 - width) / float(width), rise = (height / 2 - 2 * row - 1) / float(width);
    const float3 stride = {1 / fabsf(across), 1 / fabsf(rise), 1};
    const int step_x = across < 0 ? -1 : 1, step_y = rise < 0 ? -1 : 1;
    int x = int(eye.x), y = int(eye.y), z = int(eye.z), material = 0, light = 0;
    float next_x = (across < 0 ? eye.x - x : x + 1 - eye.x) * stride.x;
    float next_y = (rise < 0 ? eye.y - y : y + 1 - eye.y) * stride.y;
    float next_z = z + 1 - eye.z;
    while (unsigned(x) < world_side && unsigned(y) < world_height && z < world_side) {
        material = voxels[(z * world_height + y) * world_side + x];
        if (material) break;
        if (next_x < next_y && next_x < next_z) {
            x += step_x, next_x += stride.x, light = 40;
        } else if (next_y < next_z) {
            y += step_y, next_y += stride.y, light = 60;
        } else {
            z += 1, next_z += stride.z, light = 25;
        }
    }
    image[row * width + column] =
        material ? make_uchar4(material * light, 4 * light, z, 255) : make_uchar4(130, 180, 250, 255);
}

constexpr int kd_levels = 15, kd_nodes = 1 << kd_levels, kd_threads = 64;

// The root is node 1, and the children of n are 2n and 2n + 1.
void build_kd_tree(std::vector<float2>& tree, int node, float2* first, float2* last, bool by_y) {
    if (first == last) return;
    float2* middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, [by_y](float2 a, float2 b) { return by_y ? a.y < b.y : a.x < b.x; });
    tree[node] = *middle;
    build_kd_tree(tree, 2 * node, first, middle, !by_y);
    build_kd_tree(tree, 2 * node + 1, middle + 1, last, !by_y);
}

// Counts the points of a k-d tree inside each circle (x, y, radius), with the stack in shared memory.
__global__ void count_in_circles(const float2* __restrict__ tree, const float3* circles, int count, int* found) {
    __shared__ uint16_t postponed[kd_levels][kd_threads];  // At most one node of each level waits.
    int i = thread_index();
    if (i >= count) return;
    const float3 circle = circles[i];
    int node = 1, waiting = 0, inside = 0;
    while (true) {
        const float2 point = tree[node];
        const float dx = circle.x - point.x, dy = circle.y - point.y;
        inside += dx * dx + dy * dy <= circle.z * circle.z;
        if (2 * node < kd_nodes) {
            const float gap = (31 - __clz(node)) % 2 ? dy : dx;
            node = 2 * node + (gap > 0);
            if (fabsf(gap) <= circle.z) postponed[waiting++][threadIdx.x] = uint16_t(node ^ 1);
        } else if (waiting) {
            node = postponed[--waiting][threadIdx.x];
        } else {
            break;
        }
    }
    found[i] = inside;
}

// Decodes a search index's lists of LEB128 gaps into document numbers, a thread a term.
__global__ void decode_postings(const uint8_t* __restrict__ bytes, const int2* __restrict__ starts, int terms,
                                uint32_t* __restrict__ documents) {
    int term = thread_index();
    if (term >= terms) return;
    const int2 start = starts[term];  // First byte, first posting.
    const int end = starts[term + 1].y;
    uint32_t document = 0;
    for (int at = start.x, posting = start.y; posting < end; ++posting) {
        uint32_t byte, shift = 0;
        do {
            byte = bytes[at++];
            document += (byte & 127) << shift;
            shift += 7;
        } while (byte & 128);
        documents[posting] = document;
    }
}

constexpr int longest_extension = 2048;

// Extends seed matches without gaps until the mismatches run out, a warp a seed and 32 bases a step.
__global__ void extend_seeds(const uint8_t* reference, const uint8_t* query, const int2* seeds, int count,
                             int allowed, int* lengths) {
    const int index = thread_index() / 32, lane = threadIdx.x % 32;
    if (index >= count) return;
    const int2 seed = seeds[index];
    int length = 0;
    for (; length < longest_extension; length += 32) {
        unsigned differing = __ballot_sync(~0u, reference[seed.x + length + lane] != query[seed.y + length + lane]);
        if (__popc(differing) > allowed) {
            for (; allowed; --allowed) differing &= differing - 1;
            length += __ffs(differing) - 1;
            break;
        }
        allowed -= __popc(differing);
    }
    if (lane == 0) lengths[index] = length;
}

// Puts positive 64-bit fractions in lowest terms with Stein's binary GCD.
__global__ void reduce_fractions(ulonglong2* fractions, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const ulonglong2 fraction = fractions[i];
        unsigned long long odd = fraction.x >> (__ffsll(fraction.x) - 1), other = fraction.y;
        while (other) {
            other >>= __ffsll(other) - 1;
            const unsigned long long smaller = min(odd, other);
            other = max(odd, other) - smaller;
            odd = smaller;
        }
        const unsigned long long divisor = odd << (__ffsll(fraction.x | fraction.y) - 1);
        if (divisor > 1) fractions[i] = make_ulonglong2(fraction.x / divisor, fraction.y / divisor);
    }
}

constexpr int kmer_bits = 2 * 11;

// Counts the 11-mers of a 2-bit genome together with their reverse complements, a thread a word of 16 bases.
__global__ void count_kmers(const uint32_t* __restrict__ genome, int words, uint32_t* counts) {
    int i = thread_index();
    if (i >= words) return;
    const uint32_t low = genome[i], high = genome[i + 1];
    for (int base = 0; base < 16; ++base) {
        const uint32_t forward = __funnelshift_r(low, high, 2 * base) & ((1u << kmer_bits) - 1);
        uint32_t reverse = __brev(~forward);
        reverse = ((reverse & 0x55555555u) << 1 | (reverse >> 1 & 0x55555555u)) >> (32 - kmer_bits);
        atomicAdd(&counts[min(forward, reverse)], 1u);
    }
}

// The last step of turning an edge list into adjacency lists: each edge claims the next place in its vertex's.
__global__ void place_edges(const int2* edges, int count, int* cursors, int* neighbours) {
    int i = thread_index();
    if (i >= count) return;
    const int2 edge = edges[i];
    neighbours[atomicAdd(&cursors[edge.x], 1)] = edge.y;
}

struct SketchCell {
    unsigned long long key_xor;
    uint32_t check_xor, count;
};

__device__ uint64_t mix_bits(uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ull;
    value = (value ^ value >> 27) * 0x94d049bb133111ebull;
    return value ^ value >> 31;
}

// Adds keys to an invertible lookup table, from which two replicas can recover the rows that differ.
__global__ void sketch_keys(const unsigned long long* keys, int count, SketchCell* cells, uint32_t cells_per_part) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const unsigned long long key = keys[i];
        uint64_t hash = mix_bits(key);
        const uint32_t checksum = uint32_t(hash);
        for (int part = 0; part < 3; ++part) {
            hash = mix_bits(hash);
            SketchCell& cell = cells[part * cells_per_part + __umulhi(uint32_t(hash), cells_per_part)];
            atomicXor(&cell.key_xor, key);
            atomicXor(&cell.check_xor, checksum);
            atomicAdd(&cell.count, 1u);
        }
    }
}

constexpr int printable = 96, letter_pairs = printable * printable;

// Counts adjacent letters for a tokenizer's first merge, in a shared table a block. One byte follows the last group.
__global__ void count_pairs(const uint4* __restrict__ text, int groups, uint32_t* totals) {
    __shared__ uint32_t counts[letter_pairs];
    for (int pair = threadIdx.x; pair < letter_pairs; pair += blockDim.x) counts[pair] = 0;
    __syncthreads();
    for (int i = thread_index(); i < groups; i += thread_count()) {
        const uint4 group = text[i];
        const uint32_t words[5] = {group.x, group.y, group.z, group.w, *reinterpret_cast<const uint8_t*>(text + i + 1)};
#pragma unroll
        for (int k = 0; k < 16; ++k) {
            const uint32_t both = __funnelshift_r(words[k / 4], words[k / 4 + 1], k % 4 * 8);
            const uint32_t first = (both & 255) - ' ', second = (both >> 8 & 255) - ' ';
            if (first < printable && second < printable) atomicAdd(&counts[first * printable + second], 1u);
        }
    }
    __syncthreads();
    for (int pair = threadIdx.x; pair < letter_pairs; pair += blockDim.x)
        if (counts[pair]) atomicAdd(&totals[pair], counts[pair]);
}

constexpr int lz_chunk = 12 * 1024, lz_hash_bits = 12, lz_threads = 256;

// Links each position to a recent one with the same 3-byte hash, a block a chunk, for an LZ77 match finder.
__global__ void link_hash_chains(const char* __restrict__ text, uint16_t* __restrict__ previous) {
    __shared__ uint32_t heads[1 << lz_hash_bits];
    for (int slot = threadIdx.x; slot < 1 << lz_hash_bits; slot += lz_threads) heads[slot] = 0xffff;
    const int start = blockIdx.x * lz_chunk;
    for (int base = 0; base < lz_chunk; base += lz_threads) {
        const int position = base + threadIdx.x;
        const char* at = text + start + position;
        const uint32_t triple = uint8_t(at[0]) | uint8_t(at[1]) << 8 | uint8_t(at[2]) << 16;
        const uint32_t slot = triple * 2654435761u >> (32 - lz_hash_bits);
        __syncthreads();  // Keeps the chains in order from one round to the next.
        previous[start + position] = uint16_t(atomicExch(&heads[slot], position));
    }
}

}  // namespace

CASE(sql_like_filter) {
    const int rows = 36000;
    std::mt19937 next(31);
    std::vector<char> comments;
    std::vector<int> starts{0};
    for (int row = 0; row < rows; ++row) {
        const int words = next() % 50 == 0 ? 28 : 2 + next() % 12;
        for (int word = 0; word < words; ++word) append_word(comments, next);
        starts.push_back(int(comments.size()));
    }
    Buffer<char> text(comments);
    Buffer<int> offsets(starts);
    Buffer<uint8_t> matches(rows);
    match_like<<<blocks_for(rows, 128), 128>>>(text, offsets, rows, matches);
}

CASE(voxel_ray_casting) {
    const int width = 256, height = 192;
    std::mt19937 next(32);
    std::vector<uint8_t> world(world_side * world_height * world_side);
    for (int z = 0; z < world_side; ++z) {
        for (int x = 0; x < world_side; ++x) {
            int top = int(14 + 8 * std::sin(x * 0.09f) * std::cos(z * 0.07f) + z * 0.08f);
            if (z > 16 && next() % 150 == 0) top += 18;  // A tower, so that neighbouring rays end far apart.
            for (int y = 0; y < std::min(top, world_height); ++y)
                world[(z * world_height + y) * world_side + x] = uint8_t(1 + y / 16);
        }
    }
    Buffer<uint8_t> voxels(world);
    Buffer<uchar4> image(width * height);
    const float3 eye = {64.3f, 36.6f, 1.5f};
    cast_rays<<<dim3(width / 16, height / 8), dim3(16, 8)>>>(voxels, eye, width, height, image);
}

CASE(kd_tree_radius_counts) {
    const int count = 20000;
    std::mt19937 next(33);
    auto unit = [&next] { return float(next() >> 8) / float(1 << 24); };
    std::vector<float2> points(kd_nodes - 1), nodes(kd_nodes);
    for (float2& point : points) point = {unit(), unit()};
    build_kd_tree(nodes, 1, points.data(), points.data() + points.size(), false);
    std::vector<float3> queries(count);
    for (float3& query : queries) query = {unit(), unit(), 0.002f + 0.022f * unit() * unit()};
    Buffer<float2> tree(nodes);
    Buffer<float3> circles(queries);
    Buffer<int> found(count);
    count_in_circles<<<blocks_for(count, kd_threads), kd_threads>>>(tree, circles, count, found);
}

CASE(varint_posting_lists) {
    const int terms = 15000;
    std::mt19937 next(34);
    std::vector<uint8_t> encoded;
    std::vector<int2> firsts{{0, 0}};
    for (int term = 0; term < terms; ++term) {
        const int postings = 1 + 480 / (4 + int(next() % 60));
        for (int posting = 0; posting < postings; ++posting) {
            const uint32_t gap_bits = 3 + next() % 13;
            uint32_t gap = 1 + next() % (1u << gap_bits);
            for (; gap > 127; gap >>= 7) encoded.push_back(uint8_t(gap | 128));
            encoded.push_back(uint8_t(gap));
        }
        firsts.push_back({int(encoded.size()), firsts.back().y + postings});
    }
    Buffer<uint8_t> bytes(encoded);
    Buffer<int2> starts(firsts);
    Buffer<uint32_t> documents(firsts.back().y);
    decode_postings<<<blocks_for(terms, 160), 160>>>(bytes, starts, terms, documents);
}

CASE(ungapped_seed_extension) {
    const int bases = 3 * M, count = 24000, offset = 1237, region = 8192;
    std::mt19937 next(35);
    std::vector<uint8_t> genome(bases + offset);
    for (uint8_t& base : genome) base = uint8_t(next() % 4);
    std::vector<uint8_t> relative(genome.begin() + offset, genome.end());
    // Some regions are far better conserved than others.
    for (int at = 0; at < bases; at += 1 + next() % (8u << (at / region % 6))) relative[at] ^= 1;
    std::vector<int2> hits(count);
    for (int2& hit : hits) {
        hit.y = int(next() % (bases - longest_extension));
        hit.x = next() % 4 ? hit.y + offset : int(next() % (bases - longest_extension));  // Some hits are chance.
    }
    Buffer<uint8_t> reference(genome), query(relative);
    Buffer<int2> seeds(hits);
    Buffer<int> lengths(count);
    extend_seeds<<<blocks_for(count * 32), 256>>>(reference, query, seeds, count, 7, lengths);
}

CASE(fractions_to_lowest_terms) {
    const int count = 180000;
    std::mt19937_64 next(36);
    std::vector<ulonglong2> values(count);
    for (ulonglong2& value : values) {
        const int dropped_bits = 10 + int(next() % 44);
        const unsigned long long common = 1 + next() % 360;
        value = {(1 + (next() >> dropped_bits)) * common, (1 + (next() >> dropped_bits)) * common};
    }
    Buffer<ulonglong2> fractions(values);
    reduce_fractions<<<528, 128>>>(fractions, count);
}

CASE(canonical_kmer_counts) {
    const int words = 90000, repeat_words = 19;
    std::mt19937 next(37);
    std::vector<uint32_t> packed(words + 1);
    for (uint32_t& word : packed) word = uint32_t(next());
    // A tenth of the genome is copies of one element, whose counters are hot.
    for (int copy = 0; copy < words / 10 / repeat_words; ++copy)
        std::copy_n(packed.begin(), repeat_words, packed.begin() + repeat_words + next() % (words - 2 * repeat_words));
    Buffer<uint32_t> genome(packed), counts(size_t(1) << kmer_bits, Zeros{});
    count_kmers<<<blocks_for(words, 128), 128>>>(genome, words, counts);
}

CASE(edge_list_to_adjacency) {
    const int vertices = 150000, count = 800000;
    std::mt19937 next(38);
    std::vector<int2> list(count);
    std::vector<int> firsts(vertices + 1);
    for (int2& edge : list) {
        const uint32_t bound = 1 + next() % vertices;  // Older vertices have more edges.
        edge = {int(next() % bound), int(next() % vertices)};
        ++firsts[edge.x + 1];
    }
    std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
    Buffer<int2> edges(list);
    Buffer<int> cursors(firsts), neighbours(count);
    place_edges<<<blocks_for(count, 512), 512>>>(edges, count, cursors, neighbours);
}

CASE(set_reconciliation_sketch) {
    const int count = 170000, cells_per_part = 12007;
    std::mt19937_64 next(39);
    std::vector<unsigned long long> row_keys(count);
    for (unsigned long long& key : row_keys) key = next();
    Buffer<unsigned long long> keys(row_keys);
    Buffer<SketchCell> cells(3 * cells_per_part, Zeros{});
    sketch_keys<<<264, 256>>>(keys, count, cells, cells_per_part);
}

CASE(tokenizer_pair_counts) {
    const int groups = 280000;
    Buffer<char> text(prose(groups * 16 + 16, 40));
    Buffer<uint32_t> totals(letter_pairs, Zeros{});
    count_pairs<<<40, 1024>>>(text.as<uint4>(), groups, totals);
}

CASE(lz77_hash_chains) {
    const int chunks = 330;
    Buffer<char> text(prose(chunks * lz_chunk + 2, 41));  // The last position reads two bytes more.
    Buffer<uint16_t> previous(chunks * lz_chunk);
    link_hash_chains<<<chunks, lz_threads>>>(text, previous);
}
